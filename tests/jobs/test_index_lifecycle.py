"""Building, redeclaring and dropping indexes, with other writers about."""

from contextlib import suppress

import pytest
from support.concurrency import finish, race, start_python
from support.orders import INDEXES, Order, ids, orders_in

from lexkey import Index, SchemaError, UniqueViolationError, desc

SAME_ORDERS = """
        import datetime, msgspec
        class Order(msgspec.Struct):
            tenant: str
            id: lexkey.U64
            customer: str = "bob"
            placed: datetime.datetime = datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC)
            receipt: str | None = None
        def open_orders(**indexes):
            return db.table("orders", Order, key=("tenant", "id"), indexes=indexes)
"""


def fill(db, count):
    orders = orders_in(db, {})
    orders.put_many(Order("acme", n, receipt=f"R{n}") for n in range(count))
    return orders


def test_a_duplicate_leaves_no_index_and_the_build_can_be_tried_again(db):
    orders = fill(db, 3000)
    orders.put(Order("acme", 3000, receipt="R0"))
    with pytest.raises(UniqueViolationError, match="by_receipt"):
        orders_in(db, {"by_receipt": INDEXES["by_receipt"]})
    with pytest.raises(SchemaError):
        db["orders"].index("by_receipt")
    orders.put(Order("acme", 3000, receipt="R1"))  # Nothing is enforced.
    assert db.check() == []
    orders.delete(("acme", 3000))
    assert orders_in(db).index("by_receipt").scan().count() == 3000


@pytest.mark.parametrize(
    "changed", [Index("receipt"), Index(desc("receipt"), unique=True), Index("id", unique=True)]
)
def test_an_index_is_redefined_only_after_it_is_dropped(db, orders, changed):
    orders.put(Order("acme", 1, receipt="R"))
    with pytest.raises(SchemaError, match="by_receipt"):
        orders_in(db, {"by_receipt": changed})
    stale = orders.index("by_receipt")
    orders.drop_index("by_receipt")
    with pytest.raises(SchemaError):
        stale.get("R")  # None would be a wrong answer.
    assert ids(orders_in(db, {"by_receipt": changed}).index("by_receipt").scan()) == [1]
    assert db.check() == []


def test_writes_during_a_build_are_indexed(db):
    orders = fill(db, 5000)

    def build_or_write(role):
        if role == 0:
            orders_in(db)
            return
        for n in range(0, 5000, 20):
            orders.put(Order("acme", n, "eve", receipt=f"S{n}"))
            orders.delete(("acme", n + 1))

    race(2, build_or_write)
    assert orders_in(db).index("by_customer").scan(("acme", "eve")).count() == 250
    assert db.check() == []


def test_a_killed_build_is_not_used_and_is_finished_later(store_on):
    store = store_on("lmdb")
    db = store.open()
    orders = fill(db, 40_000)
    code = """
        import os, signal
        from lexkey.jobs import indexes
        index_rows, steps = indexes.index_rows, []
        def die_in_the_third_step(*arguments):
            index_rows(*arguments)
            steps.append(None)
            if len(steps) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
        indexes.index_rows = die_in_the_third_step
        open_orders(i=lexkey.Index("receipt"))
    """
    builder = start_python(store, SAME_ORDERS + code)
    builder.communicate()
    assert builder.returncode == -9
    with pytest.raises(SchemaError, match="not finished"):
        db["orders"].index("i")
    orders.put(Order("acme", 0, receipt="changed"))
    index = orders_in(db, {"i": Index("receipt")}).index("i")
    assert (index.scan().count(), ids(index.scan("changed")), db.check()) == (40_000, [0], [])


def test_a_process_maintains_an_index_added_after_it_opened_the_table(store_on):
    store = store_on("lmdb")
    db = store.open()
    code = """
        orders = open_orders()
        orders.put(Order("acme", 1, receipt="old"))
        print("opened")
        input()
        orders.put(Order("acme", 1, receipt="new"))
        orders.put(Order("acme", 2, receipt="other"))
    """
    with start_python(store, SAME_ORDERS + code) as writer:
        assert writer.stdout.readline() == "opened\n"
        by_receipt = orders_in(db).index("by_receipt")
        print(file=writer.stdin)
        finish(writer)
    assert (list(by_receipt.partitions()), db.check()) == (["new", "other"], [])


def test_threads_racing_for_a_unique_value_have_one_winner(db, orders):
    def claim_all(racer):
        won = []
        for n in range(50):
            with suppress(UniqueViolationError):
                orders.put(Order(f"racer{racer}", n, receipt=f"R{n}"))
                won.append(n)
        return won

    assert sorted(n for won in race(6, claim_all) for n in won) == list(range(50))
    assert (orders.scan().count(), db.check()) == (50, [])


def test_processes_racing_for_a_unique_value_have_one_winner_on_lmdb(store_on):
    store = store_on("lmdb")
    code = """
        orders = open_orders(by_receipt=lexkey.Index("receipt", unique=True))
        print("ready")
        input()
        for n in range(300):
            try:
                orders.put(Order(sys.argv[1], n, receipt=f"R{n}"))
                print(n)
            except lexkey.UniqueViolationError:
                pass
    """
    db = store.open()
    racers = [start_python(store, SAME_ORDERS + code, f"racer{n}") for n in range(3)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert sorted(int(n) for racer in racers for n in finish(racer).split()) == list(range(300))
    assert (db["orders"].scan().count(), db.check()) == (300, [])
