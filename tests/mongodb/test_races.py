"""Several clients at once: what conflicts, what does not, and what is left afterwards."""

import itertools
import random
from functools import partial

import pytest
from support.orders import INDEXES, Order, ids, orders_in
from support.waiting import wait_for

from lexkey import ConflictError, UniqueViolationError
from mongodb.clients import clients, is_wanted

pytestmark = pytest.mark.xdist_group("mongodb")

CLIENTS = 3
ROUNDS = 8


def counters_in(db):
    """The keys 0 and 1 are on one shard, and the keys from 2 on the other."""
    return db.keyspace("counters", key={"n": int}, value=int)


def count_up(db, _):
    counters = counters_in(db)
    attempts = 0

    def increment():
        nonlocal attempts
        attempts += 1
        counters[1] += 1
        counters[2] += 1
        return counters[1]

    return [db.transact(increment) for _ in range(ROUNDS)], attempts


def test_racing_processes_lose_no_update(cluster, store):
    counters = counters_in(store.open())
    counters.put_many({1: 0, 2: 0})
    assert cluster.rows_by_shard("spread") == [1, 1]
    with clients(store, CLIENTS, count_up) as results:
        seen, attempts = zip(*results(), strict=True)
    total = CLIENTS * ROUNDS
    assert counters.get_many([1, 2]) == [total, total]
    assert sorted(itertools.chain(*seen)) == list(range(1, total + 1))
    assert sum(attempts) > total, "the clients never met"


def claim_receipts(db, client):
    orders, won = orders_in(db), []
    for n in range(ROUNDS):
        try:
            db.transact(partial(orders.insert, Order(f"{'abc'[client]}cme", n, receipt=f"R{n}")))
        except UniqueViolationError:
            continue
        won.append(f"R{n}")
    return won


def test_a_unique_value_has_one_winner_among_processes(store):
    db = store.open()
    orders = orders_in(db)
    with clients(store, CLIENTS, claim_receipts) as results:
        claimed = {receipt: [] for receipt in map("R{}".format, range(ROUNDS))}
        for client, won in enumerate(results()):
            for receipt in won:
                claimed[receipt].append(f"{'abc'[client]}cme")
    assert claimed == {order.receipt: [order.tenant] for order in orders.scan()}
    assert (orders.scan().count(), db.check()) == (ROUNDS, [])


def test_of_two_overlapping_claims_the_later_commit_fails(store, other):
    db = store.open()
    orders, theirs = orders_in(db), orders_in(other())
    with pytest.raises(ConflictError, match="transact"), db.transaction():
        orders.insert(Order("acme", 1, receipt="R"))
        theirs.insert(Order("bolt", 1, receipt="R"))
    assert (list(orders.scan()), db.check()) == ([Order("bolt", 1, receipt="R")], [])


@pytest.mark.parametrize(
    ("call", "left"),
    [
        (lambda db, orders: orders.put(Order("acme", 1, "mine")), ["mine"]),
        (lambda db, orders: orders.put_many(iter([Order("acme", 1, "mine")])), ["mine"]),
        (lambda db, orders: orders.delete(("acme", 1)), []),
        (lambda db, orders: orders.delete_range("acme"), []),
        (lambda db, orders: db.purge({"tenant": "acme"}), []),
    ],
    ids=["put", "put_many", "delete", "delete_range", "purge"],
)
def test_a_single_call_retries_a_conflict_by_itself(store, other, commands, call, left):
    db = store.open(options=commands.options)
    orders, theirs = orders_in(db), orders_in(other())
    orders.put(Order("acme", 1, "first"))
    commands.clear()
    commands.after("update", lambda: theirs.put(Order("acme", 1, "theirs", receipt="R")))
    call(db, orders)
    assert sum("startTransaction" in command for command in commands) >= 2
    assert ([order.customer for order in orders.scan()], db.check()) == (left, [])


def test_writers_of_different_rows_share_no_document(store, other, commands):
    """One commits while the other has written everything and has yet to commit."""
    orders = orders_in(store.open(options=commands.options))
    db = other()
    theirs = orders_in(db)
    for table in (orders, theirs):
        table.put(Order("acme", 0))

    def write_with_no_retry():
        with db.transaction():
            theirs.put(Order("acme", 2, receipt="theirs"))

    commands.clear()
    commands.after("insert", write_with_no_retry)
    orders.put(Order("acme", 1, receipt="mine"))
    assert sum("startTransaction" in command for command in commands) == 1
    assert [order.receipt for order in orders.scan()] == [None, "mine", "theirs"]


def test_write_skew_commits_unless_both_write_what_they_read(store, other):
    db = store.open()
    counters, theirs = counters_in(db), counters_in(other())
    counters.put_many({1: 0, 2: 0})
    with db.transaction():
        counters[1] = counters[2] + 1
        theirs[2] = theirs[1] + 1
    assert counters.get_many([1, 2]) == [1, 1]
    with pytest.raises(ConflictError), db.transaction():
        counters[1], counters[2] = counters[2] + 1, counters[2]
        theirs[2] = theirs[1] + 1


def keep_counting(db, number):
    while is_wanted():
        count_up(db, number)


def test_a_snapshot_never_sees_half_of_a_commit_that_spans_shards(store):
    counters = counters_in(store.open())
    counters.put_many({1: 0, 2: 0})
    with clients(store, 1, keep_counting) as results:
        seen = set()

        def has_seen_enough():
            seen.add(tuple(counters.get_many([1, 2])))
            seen.add(tuple(counters.scan().iter_values()))
            return len(seen) > ROUNDS

        wait_for(has_seen_enough, "the writer", pause=0)
        results()
    assert all(one == two for one, two in seen), seen


def test_a_row_that_changes_under_a_step_of_a_build_gets_no_stale_entry(
    store, other, commands, small_commits
):
    db = store.open(options=commands.options)
    orders_in(db, {}).put_many(Order("acme", n) for n in range(500))
    change = partial(orders_in(other(), {}).put, Order("acme", 0, "ann"))
    # The first commit declares the index. The next renews its lease once it has read its rows.
    commands.after("commitTransaction", partial(commands.after, "update", change))
    by_customer = orders_in(db).index("by_customer")
    assert (ids(by_customer.scan(("acme", "ann"))), db.check()) == ([0], [])


ROWS = 600


def churn(db, client):
    """Change rows of its own in both tenants, knowing of no index. Returns what it last did."""
    orders, chance, last = orders_in(db, {}), random.Random(client), {}
    while is_wanted():
        tenant, n = chance.choice(["acme", "acme2"]), chance.randrange(client, ROWS + 50, 2)
        customer = chance.choice([None, "ann", "cy", "di"])
        if customer is None:
            orders.delete((tenant, n))
        else:
            orders.put(Order(tenant, n, customer, receipt=f"{tenant} {n} {customer}"))
        last[f"{tenant} {n}"] = customer
    return last


def beside_writers(store, indexes, job):
    """Run `job(db)` while two clients churn. Returns the customers there are, and would be."""
    db = store.open()
    orders = orders_in(db, indexes)
    expected = {f"{tenant} {n}": "bob" for tenant in ("acme", "acme2") for n in range(ROWS)}
    orders.put_many(Order(key.split()[0], int(key.split()[1]), receipt=key) for key in expected)

    def wait_for_writes():
        before = list(orders.scan("acme2"))
        wait_for(lambda: list(orders.scan("acme2")) != before, "the writers")

    with clients(store, 2, churn) as results:
        wait_for_writes()
        job(db)
        wait_for_writes()
        for last in results():
            expected |= last
    assert db.check() == []
    found = {f"{order.tenant} {order.id}": order.customer for order in orders.scan()}
    return found, {key: customer for key, customer in expected.items() if customer}


def test_indexes_built_beside_writers_are_whole(store, small_commits):
    found, expected = beside_writers(store, {}, orders_in)
    assert found == expected
    for name in INDEXES:
        assert orders_in(store.db).index(name).scan().count() == len(expected)


def test_an_index_dropped_beside_writers_leaves_no_entry(store, small_commits):
    def job(db):
        orders_in(db).drop_index("by_customer")

    found, expected = beside_writers(store, INDEXES, job)
    assert found == expected
    assert [index.name for index in store.db.describe("orders").indexes] == ["by_receipt"]


def test_a_tenant_purged_beside_writers_keeps_only_newer_rows(store, small_commits):
    found, expected = beside_writers(store, INDEXES, lambda db: db.purge({"tenant": "acme"}))
    assert found.items() <= expected.items()
    assert all(key in found for key in expected if key.startswith("acme2 "))
    assert "bob" not in {found[key] for key in found if key.startswith("acme ")}
