"""The marker and each definition say what a reader must know, and no more."""

import json
import pickle
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

import pytest
from msgspec import Struct
from support import format1
from support.migrating import every_key

import lexkey
from lexkey import CorruptionError, Index, StoreError, casefold, col, each

MARKER = b"\0lexkey\0format"


class Row(Struct):
    id: int
    text: str
    tags: list[str]
    at: datetime


def table(db, **options):
    return db.table("t", Row, key="id", **options)


USES = {
    "casefold": lambda db: table(db, indexes={"i": Index(casefold("text"))}),
    "each": lambda db: table(db, indexes={"i": Index(each("tags"))}),
    "where": lambda db: table(db, indexes={"i": Index("text", where=col("id") > 0)}),
    "expiry": lambda db: table(db).set_expiry("at", timedelta(days=1)),
    "migrations": lambda db: table(db, migrations=[dict]),
    "packed": lambda db: table(db).set_packed(True),
    "decimal": lambda db: db.keyspace("t2", key={"n": Decimal}),
    "enum": lambda db: db.keyspace("t2", key={"n": Literal["a"]}),
    "naive": lambda db: db.keyspace("t2", key={"n": lexkey.NaiveDatetime}),
    "nanos": lambda db: db.keyspace("t2", key={"n": int}, value=lexkey.UnixNanos),
}


def requirements(db):
    definitions = [value for key, value in every_key(db).items() if b"\0name\0" in key]
    return [feature for each in definitions for feature in json.loads(each).get("requires", [])]


@pytest.mark.parametrize(("word", "use"), USES.items(), ids=USES)
def test_the_marker_rises_with_the_first_use_of_something_new(memory_db, word, use):
    table(memory_db, indexes={"plain": Index("text")}).drop_index("plain")
    assert (every_key(memory_db)[MARKER], requirements(memory_db)) == (b'{"format":1}', [])
    use(memory_db)
    [feature] = requirements(memory_db)
    assert every_key(memory_db)[MARKER] == b'{"format":2}' and word in feature


def test_a_name_that_needs_an_unknown_feature_asks_for_a_newer_lexkey(store_on):
    rows = format1.stored_rows() | {MARKER: b'{"format":2}'}
    entry = b"\0lexkey\0name\0widths"
    rows[entry] = rows[entry].replace(b"{", b'{"shards":[4],"requires":["shards"],', 1)
    with lexkey.Database(format1.holding(rows)) as db:
        for use in (
            lambda: db["widths"],
            lambda: db.describe("widths"),
            lambda: db.keyspace("widths", key={"n": int}),
            lambda: db.drop("widths"),
            lambda: db.purge({"tenant": "acme"}),
            lambda: db.purge({"tenant": "acme"}, dry_run=True),
            lambda: db.usage(matching={"tenant": "acme"}),
            lambda: db.copy_to(store_on("memory").open(), matching={"tenant": "acme"}),
        ):
            with pytest.raises(StoreError, match=r"'shards'.*newer lexkey") as refusal:
                use()
            assert not isinstance(refusal.value, CorruptionError)
        [problem] = db.check()
        assert "newer lexkey" in problem and "damaged" not in problem
        assert list(format1.orders_in(db).scan()) == format1.ORDERS and "widths" in db.names()
        assert db.explain(next(key for key in rows if key.startswith(b"orders\0"))).name == "orders"
        db.copy_to(copy := store_on("memory").open())
        assert every_key(db) == rows
        without_progress = {key: row for key, row in rows.items() if b"\0progress\0" not in key}
        assert every_key(copy) == without_progress


def test_an_index_can_be_pickled():
    index = Index("a", lexkey.desc("b"), unique=True)
    assert pickle.loads(pickle.dumps(index)) == index
