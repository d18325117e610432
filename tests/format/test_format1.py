"""A store of format 1 opens whole on each engine, and this release still writes the same bytes."""

from datetime import datetime

import msgspec
import pytest
from support import format1, format3
from support.format1 import KEYSPACES, NOON, NOTES, ORDERS, Note, orders_in
from support.stores import require

import lexkey
from lexkey import Index


@pytest.fixture
def db(store, bare):
    """The fixture, as each engine's own binding stores it."""
    if store.engine is None:
        store.db = lexkey.Database(format1.holding(format1.stored_rows()))
        return store.db
    bare.put(store, format1.stored_rows())
    return store.open()


def test_every_row_reads_through_its_classes(db):
    assert db.names() == sorted([*KEYSPACES, "orders", "notes"])
    assert db.check() == []
    for name, (key, value, rows) in KEYSPACES.items():
        assert list(db.keyspace(name, key=key, value=value).scan()) == list(rows.items())
    orders = orders_in(db)
    first, second, third = ORDERS
    assert repr(list(orders.scan())) == repr(ORDERS)  # repr tells -0.0 from 0.0.
    assert list(orders.index("by_time").scan("acme", NOON)) == [second, first]
    assert list(orders.index("by_total").scan((), 0.0)) == [first, second]
    assert list(orders.index("by_receipt").scan(None)) == [second, third]
    assert orders.index("by_receipt").get("R\0") == first


def test_every_row_reads_from_the_catalog_alone(db):
    plain = msgspec.to_builtins
    for name, (_, _, rows) in KEYSPACES.items():
        assert [(key, plain(value)) for key, value in db[name].scan()] == [
            (key, plain(value)) for key, value in rows.items()
        ]
    assert db["kinds"].scan().first()[1] == vars(format1.SCALARS)
    for name, records in (("orders", ORDERS), ("notes", NOTES)):
        assert list(db[name].scan()) == list(map(msgspec.structs.asdict, records))


def test_it_takes_a_log_and_a_rollup(db):
    require("pyarrow")
    visits = db.keyspace("visits", key={"at": datetime})
    visits.put_many((NOON.replace(second=n, microsecond=0), b"") for n in range(3))
    format3.check_it_takes_a_log_and_a_rollup(db, "visits")


def test_page_tokens_still_work(db):
    orders = orders_in(db)
    for scan, size, token, rest in (
        (orders.scan("acme"), 1, format1.TABLE_TOKEN, ORDERS[1]),
        (orders.index("by_total").scan(reverse=True), 2, format1.INDEX_TOKEN, ORDERS[2]),
    ):
        assert scan.page(5, token) == scan.page(5, scan.page(size).next) == ([rest], None)


def test_jobs_that_were_cut_short_can_be_finished(disk_store, bare):
    bare.put(disk_store, format1.stored_rows())
    db = disk_store.open()
    notes = db.table("notes", Note, key="id", indexes={"by_topic": Index("topic")})
    notes.drop_field("draft")
    assert list(notes.index("by_topic").scan()) == NOTES[::-1]
    assert db.check() == []
    left = b"".join(key + value for key, value in bare.walk(disk_store).items())
    assert b"progress" not in left
    assert b"draft" not in left


def test_a_field_whose_drop_was_cut_short_comes_back_empty(disk_store, bare):
    bare.put(disk_store, format1.stored_rows())
    db = disk_store.open()
    Drafted = msgspec.defstruct("Drafted", [("draft", str, "")], bases=(Note,))
    assert list(db.table("notes", Drafted, key="id").scan()) == [Drafted(1, "b"), Drafted(2, "a")]
    assert db.check() == []


def test_declaring_what_is_there_changes_no_byte(disk_store, bare):
    bare.put(disk_store, format1.stored_rows())
    db = disk_store.open()
    for name, (key, value, _) in KEYSPACES.items():
        db.keyspace(name, key=key, value=value)
    orders_in(db)
    assert bare.walk(disk_store) == format1.stored_rows()


def test_this_release_writes_the_same_bytes(disk_store, bare):
    format1.write_all_but_notes(disk_store.open())
    expected = {key: value for key, value in format1.stored_rows().items() if b"notes" not in key}
    assert bare.walk(disk_store) == expected
