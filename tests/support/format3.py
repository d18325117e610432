"""A store that uses each lasting feature of format 3, as LMDB holds it, and what it means.

It is a copy that can be updated, so it has checksums, a secret, a log, a rollup and a copy's state.
`format3.txt` stands for the stores that users already have. If a test of it fails, the code is
wrong: add lines to it, but never change one.
"""

from collections import Counter
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import msgspec

import lexkey
from lexkey import col
from support import format1
from support.bare import unsealed
from support.replica import Replica, all_rows, flat_rows

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
"""When it was written."""
LATER = NOON.replace(year=2200)
POINTS = [(("a", LATER + timedelta(seconds=n)), n) for n in range(300)]
DAYS = [
    {"tenant": "a", "at": datetime(2025, 1, 29, 23, tzinfo=UTC), "n": 2, "median": 1.5},  # Sealed.
    {"tenant": "a", "at": datetime(2200, 2, 28, 23, tzinfo=UTC), "n": 300, "median": 149.5},
]
NOTES = [{"id": 0, "tenant": "b"}, {"id": 3, "tenant": "a"}]
LOG_TOKEN = "ksQI9Rqmved3dXiBAJIOxAQgSFdz-S7pBA"
"""From just before the last commit, which moved note 0 from tenant "a" and deleted note 1."""
PAGE_TOKEN = "AgW8uChEZb329PaXttzTfNXA6Se4hzIpefV3b_TAuepWX1pWCeyI"
"""What `page` gave for the first note."""


def lmdb_rows():
    return format1.read_pairs("format3.txt")


def stored_rows():
    return {key: unsealed(key, stored) for key, stored in lmdb_rows().items()}


def days_of(points):
    value = col("value")
    return points.rollup(
        "days", "day", tz="Europe/Paris", n=value.count(), median=value.quantile(0.5)
    )


def write(db):
    """Returns the two tokens."""
    import pyarrow as pa

    with patch("time.time_ns", lambda: int(NOON.timestamp()) * 10**9):
        db.set_log(timedelta(days=36_500), old_rows=True)
        db.table_from("dropped", pa.Table.from_pylist(NOTES), key="id")
        db.drop("dropped")
        points = db.keyspace("points", key={"tenant": str, "at": datetime}, value=int, packed=True)
        rows = [{"tenant": tenant, "at": at, "value": n} for (tenant, at), n in POINTS]
        points.put_arrow(pa.Table.from_pylist(rows))
        days_of(points)
        points.set_expiry("at", timedelta(days=1))
        points.put_many((("a", NOON - timedelta(days=30, hours=n)), n) for n in (1, 2))
        db.expire()
        points.put(*POINTS[7])  # This marks its bucket.
        db.table("notes", msgspec.defstruct("Note", [("id", int), ("tenant", str)]), key="id")
        (notes := db["notes"]).put_many({"id": n, "tenant": "abc"[n % 3]} for n in range(4))
        db.purge({"tenant": "c"})
        before = db.log_position()
        with db.transaction():
            notes.put(NOTES[0])
            notes.delete(1)
        return before, notes.scan().page(1).next


def check_it_takes_a_log_and_a_rollup(db, name):
    """`db` is of an earlier format, and the key of the keyspace `name` ends with a time."""
    db.set_log(timedelta(days=1))
    with lexkey.open(":memory:") as copy:
        expected, reader = all_rows(db), Replica(db)
        db.copy_to(copy)
        time = db.describe(name).key[-1].name
        minutes = db[name].rollup("minutes", "minute", n=col(time).count())
        assert all_rows(db) == expected | {"minutes": flat_rows(db, "minutes")}
        for each, rows in expected.items():
            db[each].delete(key := next(iter(rows)))
            del rows[key]
        expected = {each: rows for each, rows in expected.items() if rows}
        assert reader.catch_up(db) == expected
        counts = Counter((*key[:-1], key[-1].replace(second=0)) for key in expected[name])
        assert {tuple(row.values())[:-1]: row["n"] for row in minutes.scan()} == counts
        db.copy_to(copy, update=True)
        assert all_rows(copy) == all_rows(db) == expected | {"minutes": flat_rows(db, "minutes")}
        assert db.check() == copy.check() == []
