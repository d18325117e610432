"""How many requests each call makes, and which shards they reach."""

import pytest
from support.orders import Order, orders_in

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
        "short scan": 2,
        "scan": 3,
        "count": 2,
        "unique lookup": 4,
        "index scan": 6,
        "delete_range": 5,
    }
    assert requests(db.check, []) < ROWS / 50


@pytest.fixture
def shards_reached(cluster):
    """`shards_reached(call)` says, for each shard, whether the call read its rows' collection."""

    def reads():
        tops = (shard.primary().client.admin.command("top") for shard in cluster.shards)
        return [top["totals"]["spread.lexkey_rows"]["readLock"]["count"] for top in tops]

    def reached(call):
        before = reads()
        call()
        return [now > then for now, then in zip(reads(), before, strict=True)]

    return reached


def test_a_scan_of_one_tenant_reaches_only_its_shard(cluster, store, shards_reached):
    rows = store.open().keyspace("t", key={"tenant": str, "n": int})
    rows.put_many(((tenant, n), b"") for tenant in ("acme", "acme2") for n in range(1500))
    assert cluster.rows_by_shard("spread") == [1500, 1500]
    rows.get(("acme", 0))  # The first read after a change of the catalog looks at that too.
    for tenant, holders in [("acme", [True, False]), ("acme2", [False, True]), ((), [True, True])]:
        scans = rows.scan(tenant), rows.scan(tenant, reverse=True)
        assert shards_reached(lambda: [(list(s), s.count()) for s in scans]) == holders  # noqa: B023
