"""A call through one router sees every commit that has returned through another."""

import pytest
from support.orders import Order, orders_in

import lexkey

pytestmark = pytest.mark.xdist_group("mongodb")

# The rows of the first are on the shard that holds the leases, and those of the second are not.
TENANTS = ("acme", "acme2")


@pytest.fixture
def far(cluster, store):
    """The store through the second router."""
    store.open()
    with lexkey.open(cluster.routers[1].url("spread")) as db:
        yield db


def rows_in(db):
    return db.keyspace("t", key={"tenant": str, "n": int}, value=int)


def in_a_snapshot(db, rows, key):
    with db.snapshot():
        return rows.get(key)


READS = {
    "get": lambda db, rows, key: rows.get(key),
    "get_many": lambda db, rows, key: rows.get_many([key])[0],
    "scan": lambda db, rows, key: dict(rows.scan(key[0])).get(key),
    "count": lambda db, rows, key: rows.scan(key[0]).count(),
    "snapshot": in_a_snapshot,
    "transaction": lambda db, rows, key: db.transact(lambda: rows.get(key)),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_read_sees_the_last_commit(cluster, store, far, read):
    here, there = rows_in(store.db), rows_in(far)
    for n in (1, 2, 3):
        for tenant in TENANTS:
            here[tenant, n] = n
            assert read(far, there, (tenant, n)) == n
    assert cluster.rows_by_shard("spread") == [3, 3]


DELETES = {
    "delete": lambda db, rows, tenant: rows.delete((tenant, 0)),
    "delete_range": lambda db, rows, tenant: rows.delete_range(tenant),
    "purge": lambda db, rows, tenant: db.purge({"tenant": tenant}),
}


@pytest.mark.parametrize("delete", DELETES.values(), ids=DELETES)
def test_a_delete_misses_no_committed_row(cluster, store, far, delete):
    here, there = rows_in(store.db), rows_in(far)
    for tenant in TENANTS * 3:
        here[tenant, 0] = 0
        delete(far, there, tenant)
        assert cluster.rows_by_shard("spread") == [0, 0]


def test_a_new_name_and_its_index_are_seen_at_once(store, far):
    assert far.names() == []
    orders_in(store.db).put(Order("acme", 1, receipt="R"))
    assert far.names() == ["orders"]
    assert orders_in(far).index("by_receipt").get("R") == Order("acme", 1, receipt="R")
