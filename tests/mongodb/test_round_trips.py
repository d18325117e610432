"""How many requests each call makes, and which shards they reach."""

from functools import partial

import pytest
from support.orders import Order, orders_in

import lexkey

pytestmark = pytest.mark.xdist_group("mongodb")

ROWS = 3000


def test_bulk_calls_take_a_request_for_each_batch(store, commands):
    db = store.open(options=commands.options)
    orders, numbers = orders_in(db), db.keyspace("k", key={"n": int})
    records = [Order("acme", n, receipt=f"R{n}") for n in range(ROWS)]
    numbers[0] = b""

    def requests(call, result=None):
        commands.clear()
        assert call() == result
        return len(commands)

    pairs = [((n,), b"") for n in range(-ROWS, ROWS)]
    by_customer, by_receipt = orders.index("by_customer"), orders.index("by_receipt")
    assert {
        "put": requests(lambda: numbers.put(0, b"")),
        "put_many": requests(lambda: numbers.put_many(pairs)),
        "put_many of records": requests(lambda: orders.put_many(records)),
        "get": requests(lambda: numbers.get(0), b""),
        "get_many": requests(lambda: numbers.get_many(range(ROWS)), [b""] * ROWS),
        "short scan": requests(lambda: list(numbers.scan(limit=10)), pairs[:10]),
        "scan": requests(lambda: list(numbers.scan()), pairs),
        "count": requests(numbers.scan().count, len(pairs)),
        "unique lookup": requests(lambda: by_receipt.get("R7"), records[7]),
        "index scan": requests(lambda: list(by_customer.scan("acme")), records),
        "delete_range": requests(lambda: numbers.delete_range(())),
    } == {
        "put": 6,
        "put_many": 6,
        "put_many of records": 8,
        "get": 2,
        "get_many": 2,
        "short scan": 3,
        "scan": 4,
        "count": 3,
        "unique lookup": 3,
        "index scan": 6,
        "delete_range": 5,
    }
    assert requests(db.check, []) < ROWS / 50


def test_a_get_on_a_replica_set_is_one_request(replica_set, name, commands):
    with lexkey.open(replica_set.url(name), options=commands.options) as db:
        orders = orders_in(db)
        orders.put(Order("acme", 1))
        commands.clear()
        assert (orders.get(("acme", 1)), len(commands)) == (Order("acme", 1), 1)


@pytest.fixture
def reads_by_shard(cluster):
    """`reads_by_shard(call)` says how often the call read each shard's collection of rows."""

    def reads():
        tops = (shard.primary().client.admin.command("top") for shard in cluster.shards)
        return [top["totals"]["spread.lexkey_rows"]["readLock"]["count"] for top in tops]

    def reached(call):
        before = reads()
        call()
        return [now - then for now, then in zip(reads(), before, strict=True)]

    return reached


def test_a_scan_of_one_tenant_reaches_only_its_shard(cluster, store, reads_by_shard):
    rows = store.open().keyspace("t", key={"tenant": str, "n": int})
    rows.put_many(((tenant, n), b"") for tenant in ("acme", "acme2") for n in range(1500))
    assert cluster.rows_by_shard("spread") == [1500, 1500]
    for_definition = reads_by_shard(lambda: rows.get_many([]))
    assert for_definition[0] > 0 == for_definition[1]
    for tenant, holders in [("acme", [True, False]), ("acme2", [False, True]), ((), [True, True])]:
        scan = rows.scan(tenant)
        for call in (
            partial(list, scan),
            partial(list, rows.scan(tenant, reverse=True)),
            scan.count,
        ):
            reads = zip(reads_by_shard(call), for_definition, strict=True)
            assert [made > needed for made, needed in reads] == holders
