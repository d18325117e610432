"""Names, and the definitions that the store keeps under them."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import msgspec
import pytest
from support.orders import Order, orders_in

from lexkey import I64, U64, Desc, Escaped, Index, SchemaError

KEY = {"tenant": str, "n": int}


@pytest.mark.parametrize(
    "changed",
    [
        {"key": {"tenant": str}},
        {"key": {"n": int, "tenant": str}},
        {"key": {"customer": str, "n": int}},
        {"key": KEY | {"n": U64}},
        {"key": KEY | {"n": Desc[int]}},
        {"key": KEY | {"n": int | None}},
        {"key": KEY | {"tenant": Escaped[str]}},
        {"value": bytes},
        {"value": str},
        {"value": list[float]},
    ],
    ids=str,
)
def test_a_different_definition_is_refused(memory_db, changed):
    memory_db.keyspace("readings", key=KEY, value=float)["a", 1] = 1.5
    with pytest.raises(SchemaError, match="readings"):
        memory_db.keyspace("readings", **{"key": KEY, "value": float, **changed})
    assert memory_db.keyspace("readings", key=KEY | {"n": I64}, value=float)["a", 1] == 1.5


@pytest.mark.parametrize("name", ["", "a/b", "a\0", "a\n", "\x7f", "\x85", "\ud800", 5], ids=ascii)
def test_invalid_names(memory_db, name):
    for declare in (
        lambda: memory_db.keyspace(name, key=KEY),
        lambda: memory_db.table(name, Order, key=("id",)),
        lambda: orders_in(memory_db, {name: Index("customer")}),
    ):
        with pytest.raises(SchemaError):
            declare()
    assert memory_db.names() == []


def test_a_name_is_a_keyspace_or_a_table(memory_db):
    orders_in(memory_db)
    memory_db.keyspace("é k", key=KEY)
    with pytest.raises(SchemaError):
        memory_db.keyspace("orders", key={"tenant": str, "id": U64}, value=Order)
    with pytest.raises(SchemaError):
        memory_db.table("é k", Order, key=("tenant", "id"))
    assert memory_db.names() == ["orders", "é k"]


def test_an_unknown_name(memory_db):
    for use in (memory_db.__getitem__, memory_db.drop):
        with pytest.raises(KeyError, match="nothing"):
            use("nothing")


def test_records_come_back_from_the_catalog_as_dicts_with_their_types(store):
    class Line(msgspec.Struct):
        price: Decimal

    class Invoice(msgspec.Struct):
        id: UUID
        at: datetime
        lines: list[Line]

    at = datetime(2025, 1, 1, tzinfo=UTC)
    invoice = Invoice(UUID(int=1), at, [Line(Decimal("1.10"))])
    db = store.open()
    db.table("table", Invoice, key=("id",), indexes={"by_time": Index("at")}).put(invoice)
    db.keyspace("keyspace", key={"at": Desc[datetime]}, value=Invoice)[at] = invoice

    db = store.reopen()
    expected = {"id": invoice.id, "at": at, "lines": [{"price": Decimal("1.10")}]}
    assert dict(db["keyspace"].scan()) == {(at,): expected}
    assert list(db["table"].index("by_time").scan(at)) == [expected]
    db["table"].put(expected | {"id": UUID(int=2)})
    typed = db.table("table", Invoice, key=("id",))
    assert [each.lines for each in typed.index("by_time").scan()] == [invoice.lines] * 2


def test_a_handle_to_a_dropped_name_cannot_write(db, numbers):
    db.drop("numbers")
    assert db.names() == []
    for _ in range(2):  # Neither while the name is free, nor once it means something else.
        for write in (
            lambda: numbers.put(1, 1),
            lambda: numbers.put_many([(1, 1)]),
            lambda: numbers.delete(1),
            lambda: numbers.delete_range(()),
        ):
            with pytest.raises(SchemaError):
                write()
        assert db.keyspace("numbers", key={"name": str}).scan().count() == 0


def test_drop_leaves_nothing_and_spares_similar_names(disk_store, bare):
    db = disk_store.open()
    for name in ("order", "orders2", "orders.", "orders0"):
        db.keyspace(name, key=KEY)["a", 1] = b""
    before = bare.walk(disk_store)
    db = disk_store.open()
    orders_in(db).put(Order("acme", 1, receipt="R"))
    db.drop("orders")
    after = bare.walk(disk_store)
    assert after.keys() == before.keys()
    assert all(after[key] == before[key] for key in before if key[0])
