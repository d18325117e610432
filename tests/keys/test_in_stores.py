"""The key types of format 2 in tables, indexes and the catalog. Keyspaces have their own model."""

import enum
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

import msgspec
import pandas as pd
import pytest
from support.fields import FIELDS, KINDS, Field, in_stored_order, plain

from lexkey import (
    DecodeError,
    EncodeError,
    Index,
    NaiveDatetime,
    SchemaError,
    UniqueViolationError,
    UnixNanos,
    desc,
)

NEWER = ["Decimal", "NaiveDatetime", "UnixNanos", "Colour", "Level", "Words", "Numbers"]
each_field = pytest.mark.parametrize("field", [f for f in FIELDS if f.kind in NEWER], ids=repr)
MARKER = b"\0lexkey\0format"

Old = enum.Enum("Old", {"OPEN": "open", "DONE": "done"})
New = enum.Enum("New", {"OPEN": "open", "HELD": "held", "DONE": "done"})


def record(**annotations):
    return msgspec.defstruct("Row", list(annotations.items()))


def in_order(field):
    return [value for (value,) in in_stored_order([field], [(value,) for value in field.edges])]


def assert_selects(source, field, read):
    """`source` has a row for each edge value, by which it is ordered. `read` gives a row's."""
    values = in_order(field)
    assert list(map(read, source.scan())) == list(source.partitions()) == values
    for value in values:
        assert list(map(read, source.scan((value,)))) == [value]
        below = [each for each in values if () < field.rank(each) < field.rank(value)]
        assert list(map(read, source.scan(upper=(value,), inclusive="left"))) == below


@each_field
def test_as_the_key_of_a_table(memory_db, field):
    row = record(it=field.annotation, n=int)
    table = memory_db.table("t", row, key=("it", "n"))
    table.put_many(row(value, 1) for value in field.edges)
    assert_selects(table, field, lambda found: found.it)
    for value in field.edges:
        assert table.get((value, 1)) == row(value, 1)
        assert memory_db["t"].get((plain(value), 1)) == {"it": plain(value), "n": 1}
    assert list(memory_db["t"].partitions()) == list(map(plain, in_order(field)))
    assert not memory_db.check()


@each_field
@pytest.mark.parametrize("built_later", [False, True])
def test_in_an_index(memory_db, field, built_later):
    row = record(n=int, it=Field(field.kind, field.escaped, field.nullable).annotation)
    indexes = {"by_it": Index(desc("it") if field.descending else "it", unique=True)}
    table = memory_db.table("t", row, key="n", indexes=None if built_later else indexes)
    table.put_many(row(*each) for each in enumerate(field.edges))
    table = memory_db.table("t", row, key="n", indexes=indexes)
    assert_selects(table.index("by_it"), field, lambda found: found.it)
    with pytest.raises(UniqueViolationError):
        memory_db["t"].put({"n": -1, "it": plain(field.edges[-1])})
    assert not memory_db.check()


@pytest.mark.parametrize("kind", NEWER)
def test_a_table_crosses_arrow_both_ways(memory_db, kind):
    field = Field(kind, descending=True)
    row = record(it=field.annotation, other=Field(kind, nullable=True).annotation)
    source, target = (memory_db.table(name, row, key="it") for name in ("source", "target"))
    rows = [row(value, value if n % 2 else None) for n, value in enumerate(in_order(field))]
    source.put_many(rows)
    assert memory_db["source"].scan().to_arrow() == source.scan().to_arrow()
    target.put_arrow(source.scan().to_arrow())
    assert list(target.scan()) == rows
    assert not memory_db.check()


def test_every_type_is_read_from_the_catalog_alone_after_reopening(store):
    keys = {kind: KINDS[kind].annotation for kind in NEWER}
    key = tuple(KINDS[kind].edges[0] for kind in NEWER)
    store.open().keyspace("k", key=keys, value=int).put(key, 1)
    db = store.reopen()
    assert list(db["k"].scan()) == [(tuple(map(plain, key)), 1)]
    assert list(db.keyspace("k", key=keys, value=int).scan()) == [(key, 1)]
    described = {field.name: field.type for field in db.describe("k").key}
    assert db.keyspace("k", key=described, value=int).get(tuple(map(plain, key))) == 1


def test_a_record_keeps_its_spelling_of_a_decimal_key(db):
    row = record(price=Decimal)
    table = db.table("t", row, key="price")
    table.put(row(Decimal("1.0")))
    table.put(row(Decimal("1.00")))
    assert [str(each.price) for each in table.scan()] == [str(table.get(1).price)] == ["1.00"]


def test_nanoseconds_are_selected_by_aware_times(db):
    ticks = db.keyspace("ticks", key={"at": UnixNanos}, value=int)
    ticks.put_many((pd.Timestamp(n, tz="Asia/Tokyo"), n) for n in (999, 1000, 1001, 1002))
    microsecond = datetime(1970, 1, 1, 0, 0, 0, 1, UTC)
    found = ticks.scan(lower=microsecond, upper=pd.Timestamp(1001, tz="UTC"))
    assert list(found) == [((1000,), 1000), ((1001,), 1001)]


def test_an_enum_in_a_key_widens_under_a_live_handle(db):
    old = db.keyspace("k", key={"state": Old, "n": int}, value=int)
    old.put((Old.OPEN, 1), 1)
    bare, begun = db["k"], iter(old.scan())
    assert next(begun) == ((Old.OPEN, 1), 1)
    with ThreadPoolExecutor(1) as other, db.snapshot():
        new = other.submit(db.keyspace, "k", key={"state": New, "n": int}, value=int).result()
        other.submit(new.put, (New.HELD, 2), 2).result()
        assert list(old.scan()) == [((Old.OPEN, 1), 1)]
    old.put((Old.DONE, 3), 3)
    assert list(begun) == []
    assert list(bare.scan("held")) == [(("held", 2), 2)]
    bare.put(("held", 4), 4)
    assert list(new.partitions()) == [New.DONE, New.HELD, New.OPEN]
    assert list(old.scan(Old.DONE)) == [((Old.DONE, 3), 3)]
    with pytest.raises(DecodeError, match="held"):
        list(old.scan())
    with pytest.raises(EncodeError, match="Old"):
        old.put(("held", 5), 5)
    # Rolling back to the older declaration takes no member away.
    db.keyspace("k", key={"state": Old, "n": int}, value=int)
    assert db["k"].get(("held", 2)) == 2
    assert not db.check()


@pytest.mark.parametrize("key", [("n",), ("state", "n")])
def test_an_enum_in_a_table_widens_under_a_live_handle(db, key):
    before, after = record(n=int, state=Old), record(n=int, state=New)
    old = db.table("t", before, key=key, indexes={"by_state": Index("state")})
    old.put(before(1, Old.OPEN))
    new = db.table("t", after, key=key)
    new.put(after(2, New.HELD))
    old.put(before(3, Old.DONE))
    assert [row.n for row in new.index("by_state").scan()] == [3, 2, 1]
    assert list(old.index("by_state").scan(Old.OPEN)) == [before(1, Old.OPEN)]
    assert not db.check()
    db.purge({"state": New.HELD})
    assert [row.n for row in old.index("by_state").scan()] == [3, 1]
    assert not db.check()


@pytest.mark.parametrize(
    ("stored", "declared"),
    [(int, UnixNanos), (datetime, NaiveDatetime), (str, Decimal), (Old, Literal["lost"])],
)
def test_another_key_type_is_no_widening(memory_db, stored, declared):
    memory_db.keyspace("k", key={"it": stored})
    with pytest.raises(SchemaError):
        memory_db.keyspace("k", key={"it": declared})


@pytest.mark.parametrize("kind", NEWER)
def test_the_format_rises_with_the_first_newer_key_type(store_on, bare, kind):
    store = store_on("lmdb")
    db = store.open()
    db.keyspace("k", key={"state": str, "at": datetime})
    # An enum over keys that are stored as plain text asks nothing new of the store.
    db.keyspace("k", key={"state": Old, "at": datetime}).put((Old.OPEN, datetime.now(UTC)), b"")
    assert bare.walk(store)[MARKER] == b'{"format":1}'
    store.open().keyspace("newer", key={"it": KINDS[kind].annotation})
    assert bare.walk(store)[MARKER] == b'{"format":2}'
