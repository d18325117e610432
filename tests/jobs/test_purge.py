"""`purge`, seen through the bare engine. Its model is in test_models.py."""

from contextlib import suppress

import pytest
from support.orders import INDEXES, Order, orders_in
from support.selection_model import RollBack

from lexkey import EncodeError, Index, LexKeyError, SchemaError, encode_u64

NAMES = ["by_id", "events", "hits", "orders"]


def populate(db, tenants):
    events = db.keyspace("events", key={"tenant": str, "n": int}, value=str)
    hits = db.keyspace("hits", key={"n": int, "tenant": str}, value=str)
    by_id = db.table("by_id", Order, key=("id",), indexes={"by_customer": Index("customer")})
    orders = orders_in(db)
    for tenant, first in tenants.items():
        marks = {n: f"{tenant}'s {n}" for n in range(first, first + 700)}
        events.put_many(((tenant, n), mark) for n, mark in marks.items())
        hits.put_many(((n, tenant), mark) for n, mark in marks.items())
        for table in (orders, by_id):
            table.put_many(
                Order(tenant, n, mark, receipt=mark if n % 2 else None) for n, mark in marks.items()
            )


def data(rows):
    return {key: value for key, value in rows.items() if key[0]}


def test_nothing_of_acme_is_left_and_acme2_is_unchanged(disk_store, bare):
    populate(disk_store.open(), {"acme2": 1000})
    without_acme = bare.walk(disk_store)
    populate(disk_store.open(), {"acme": 0})
    assert len(data(bare.walk(disk_store))) == 2 * len(data(without_acme))

    assert disk_store.open().purge({"tenant": "acme"}) == NAMES  # It has opened no table.
    left = bare.walk(disk_store)
    assert left == without_acme
    assert not any(b"acme" in (key + value).replace(b"acme2", b"") for key, value in left.items())


def test_no_row_is_decoded_where_the_tenant_leads_the_key_and_every_index(disk_store, bare):
    orders = orders_in(disk_store.open(), {"by_customer": INDEXES["by_customer"]})
    orders.put_many(Order("acme", n) for n in range(3))
    bare.put(disk_store, {b"orders\0acme\0" + encode_u64(n): b"\xc1" for n in range(3)})
    disk_store.open().purge({"tenant": "acme"})
    assert data(bare.walk(disk_store)) == {}


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({}, LexKeyError),
        ("tenant", LexKeyError),
        ({"tennant": "acme"}, SchemaError),
        ({"tenant": "acme", "absent": 1}, SchemaError),
        ({"tenant": 5}, EncodeError),
        ({"tenant": None}, EncodeError),
        ({"customer": 5}, EncodeError),
        ({"id": "1"}, EncodeError),  # It fits the first and the last keyspace, but not the table.
    ],
    ids=str,
)
def test_a_mistaken_purge_deletes_nothing(db, orders, fields, error):
    orders.put(Order("acme", 1))
    keyspaces = [db.keyspace(name, key={"id": str}) for name in "az"]
    for keyspace in keyspaces:
        keyspace["1"] = b""
    for dry_run in (True, False):
        with pytest.raises(error):
            db.purge(fields, dry_run=dry_run)
    assert [each.scan().count() for each in (orders, *keyspaces)] == [1, 1, 1]


def test_a_purge_is_part_of_the_transaction_around_it(db, orders):
    orders.put(Order("acme", 1))
    with suppress(RollBack), db.transaction():
        orders.put(Order("acme", 2))
        db.purge({"tenant": "acme"})
        assert orders.index("by_receipt").scan().count() == 0
        raise RollBack
    assert list(orders.scan().iter_keys()) == [("acme", 1)]
