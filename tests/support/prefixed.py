"""The unnamed keyspace behind a prefix, with JSON values, on any engine."""

import pytest

from lexkey import I32, DecodeError, col, encode_i32
from support.stores import require


def check_prefixed_json(db):
    raw, prefix = db.keyspace(None, key={"key": bytes}), b"p\xff"
    beside = {(b"p\xfe",): b"x", (b"q",): b"x"}
    raw.put_many(beside)
    key = {"tenant": str, "id": I32}
    rows = db.keyspace(None, key=key, value=int, codec="json", prefix=prefix)
    rows.put_many({(tenant, n): n for tenant in ("acme", "acme2") for n in range(5)})
    assert raw[prefix + b"acme\0" + encode_i32(3)] == b"3"

    first = rows.scan("acme").page(2)
    back = rows.scan("acme").page(2, before=rows.scan("acme").page(2, first.next).prev)
    assert (back.items, back.prev) == ([(("acme", 0), 0), (("acme", 1), 1)], None)

    with pytest.raises(DecodeError):
        db.keyspace(None, key={"tenant": str}, prefix=prefix).delete_range("acme")
    with db.begin() as transaction:
        transaction[rows].delete_range("acme")
        transaction[rows]["zeta", 1] = 7
        assert (transaction[rows].scan().count(), rows.scan().count()) == (6, 10)

    require("pyarrow")
    assert rows.scan("zeta").to_arrow().to_pylist() == [{"tenant": "zeta", "id": 1, "value": 7}]
    sums = rows.scan().aggregate("tenant", total=col("value").sum()).to_pydict()
    assert sums == {"tenant": ["acme2", "zeta"], "total": [10, 7]}
    rows.delete_range(())
    assert dict(raw.scan()) == beside
