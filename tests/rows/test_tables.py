"""Records, and what a table refuses."""

import math
from dataclasses import dataclass
from datetime import datetime

import msgspec
import pytest
from support.orders import Order, ids, orders_in

from lexkey import F32, Desc, EncodeError, Index, SchemaError, UniqueViolationError


def test_a_table_reads_and_deletes_as_a_keyspace_does(orders):
    one, two = Order("acme", 1, receipt="R"), Order("acme", 2)
    orders.put_many([one, two])
    assert orders["acme", 1] == orders.scan().first() == one
    assert orders.get_many([("acme", 2), ("acme", 3)]) == [two, None]
    assert list(orders.scan().iter_values()) == [one, two]
    del orders["acme", 1]
    assert ("acme", 1) not in orders
    assert orders.index("by_receipt").get("R") is None
    for use in (orders.__getitem__, orders.__delitem__):
        with pytest.raises(KeyError):
            use(("acme", 1))


class RushOrder(Order):
    deadline: int = 0


@pytest.mark.parametrize(
    ("error", "verb", "argument"),
    [
        (UniqueViolationError, "insert", Order("acme", 1, "eve")),
        (UniqueViolationError, "put", Order("acme", 2, "eve", receipt="R")),
        (UniqueViolationError, "put_many", [Order("acme", n, receipt="S") for n in (1, 2)]),
        (EncodeError, "put_many", [Order("acme", 2), Order("acme", -1)]),
        (EncodeError, "put", Order("acme", 1, placed=datetime(2025, 1, 1))),
        (EncodeError, "put", Order("acme", 1, customer=5)),
        (EncodeError, "put", RushOrder("acme", 1)),
        (EncodeError, "put", msgspec.structs.asdict(Order("acme", 1))),
        (EncodeError, "put", None),
    ],
)
def test_a_refused_write_changes_nothing_even_inside_a_transaction(
    db, orders, error, verb, argument
):
    kept = Order("acme", 1, receipt="R")
    with db.transaction():
        orders.put(kept)
        with pytest.raises(error):
            getattr(orders, verb)(argument)
    assert (list(orders.scan()), db.check()) == ([kept], [])


def test_a_long_batch_is_atomic(db, orders):
    batch = [Order("acme", n, receipt=str(n % 2999)) for n in range(3000)]
    with db.transaction(), pytest.raises(UniqueViolationError, match="by_receipt"):
        orders.put_many(batch)
    assert orders.scan().count() == 0
    with pytest.raises(UniqueViolationError):
        orders.put_many(batch, batch_size=1000)
    assert (orders.scan().count(), db.check()) == (2000, [])


def test_an_index_entry_longer_than_the_engine_allows(store_on):
    orders = orders_in(store_on("lmdb").open())
    with pytest.raises(EncodeError, match="511") as raised:
        orders.put(Order("acme", 1, "x" * 500))
    assert "by_customer" in str(raised.value)
    assert orders.scan().count() == 0


def test_an_index_scan_reads_rows_of_the_same_moment(orders):
    orders.put_many(Order("acme", n) for n in range(700))
    scan = iter(orders.index("by_customer").scan("acme"))
    assert next(scan).id == 0
    orders.delete_range("acme")
    assert ids(scan) == list(range(1, 700))


def test_only_a_unique_index_has_get(orders):
    orders.put(Order("acme", 1))
    with pytest.raises((SchemaError, TypeError), match="unique"):
        orders.index("by_customer").get(("acme", "bob", Order("", 0).placed))
    with pytest.raises(KeyError, match="nothing"):
        orders.index("nothing")


def test_field_flags_of_a_record_order_its_key_and_indexes(memory_db):
    @dataclass(frozen=True, slots=True)
    class Sample:
        n: Desc[int]
        level: F32
        blob: bytes

    indexes = {"by_level": Index("level"), "by_blob": Index("blob", "level")}
    samples = memory_db.table("samples", Sample, key=("n",), indexes=indexes)
    samples.put_many([Sample(1, -0.0, b"\0"), Sample(2, 0.0, b""), Sample(3, 0.1, b"\0\0")])
    assert list(samples.scan().iter_keys()) == [(3,), (2,), (1,)]
    for zero in (0.0, -0.0):
        assert list(samples.index("by_level").scan(zero).iter_keys()) == [(2,), (1,)]
    assert list(samples.index("by_blob").scan(starts_with=b"\0").iter_keys()) == [(1,), (3,)]
    assert math.copysign(1, samples[1].level) == -1
    with pytest.raises(EncodeError, match="level"):
        samples.put(Sample(4, math.nan, b""))
    assert memory_db.check() == []


@pytest.mark.parametrize(
    "option", [{"array_like": True}, {"rename": "upper"}, {"omit_defaults": True}], ids=str
)
def test_struct_options_that_change_the_stored_shape_are_refused(memory_db, option):
    with pytest.raises(SchemaError, match=next(iter(option))):
        memory_db.table("t", msgspec.defstruct("Record", [("id", int)], **option), key=("id",))


class Tagged(msgspec.Struct):
    id: int
    tags: list[str]


@pytest.mark.parametrize(
    "declare",
    [
        lambda db: db.table("t", dict, key=("id",)),
        lambda db: db.table("t", Tagged, key=()),
        lambda db: db.table("t", Tagged, key=("absent",)),
        lambda db: db.table("t", Tagged, key=("id", "id")),
        lambda db: db.table("t", Tagged, key=("tags",)),
        lambda db: db.table("t", Tagged, key=("id",), indexes={"i": Index()}),
        lambda db: db.table("t", Tagged, key=("id",), indexes={"i": Index("absent")}),
        lambda db: db.table("t", Tagged, key=("id",), indexes={"i": Index("tags")}),
        lambda db: db.table("t", Tagged, key=("id",), indexes={"i": "id"}),
    ],
)
def test_invalid_definitions_leave_no_table(memory_db, declare):
    with pytest.raises(SchemaError):
        declare(memory_db)
    assert memory_db.names() == []
