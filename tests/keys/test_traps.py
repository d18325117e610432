"""The wire format's three traps do not show through a keyspace."""

import pytest
from support.nycflights import records

import lexkey
from lexkey import Desc, EncodeError, Escaped

TEXT_TYPES = [str, Escaped[str], Desc[str], str | None]


@pytest.mark.parametrize("text", TEXT_TYPES)
def test_scanning_or_deleting_acme_never_touches_acme2(db, text):
    rows = db.keyspace("rows", key={"tenant": text, "id": int})
    others = [(tenant, 1) for tenant in ("acm", "acme\x01", "acme2")]
    rows.put_many((key, b"") for key in [("acme", 1), *others])
    assert list(rows.scan("acme").iter_keys()) == [("acme", 1)]
    rows.delete_range("acme")
    assert sorted(rows.scan().iter_keys()) == others


@pytest.mark.parametrize("text", TEXT_TYPES)
@pytest.mark.parametrize("after", [{}, {"id": int}])
def test_upper_bound_bob_never_yields_bobby(db, text, after):
    users = db.keyspace("users", key={"name": text, **after})
    users.put_many(((name, *[1] * len(after)), b"") for name in ("al", "bob", "bobby"))
    assert sorted(key[0] for key in users.scan(upper="bob").iter_keys()) == ["al", "bob"]


def test_an_inclusive_bound_keeps_a_suffix_that_starts_with_ff(db):
    blobs = db.keyspace("blobs", key={"name": str, "blob": bytes})
    blobs["bob", b"\xff\xff"] = b""
    assert blobs.scan(upper="bob").count() == blobs.scan("bob", b"\xff").count() == 1


def test_two_different_keys_never_share_bytes(db):
    keys = [("a", "b\0c"), ("a\0b", "c")]
    plain = db.keyspace("plain", key={"a": str, "b": str})
    escaped = db.keyspace("escaped", key={"a": Escaped[str], "b": Escaped[str]})
    for key in keys:
        escaped[key] = b""
        with pytest.raises(EncodeError, match="Escaped"):
            plain[key] = b""
    assert list(escaped.scan().iter_keys()) == keys


def test_airbus_is_336_planes_not_736(db):
    keys = [(row["manufacturer"], row["tailnum"]) for row in records("planes.csv")]
    start, end = lexkey.encode_range_bounds(b"AIRBUS")
    encoded = [lexkey.encode_composite(map(lexkey.encode_string, key)) for key in keys]
    assert sum(start <= key < end for key in encoded) == 736

    planes = db.keyspace("planes", key={"manufacturer": str, "tailnum": str})
    planes.put_many((key, b"") for key in keys)
    assert planes.scan("AIRBUS").count() == 336
    assert planes.scan(starts_with="AIRBUS").count() == 736
