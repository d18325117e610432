"""`db.begin()`: a transaction that is an object, takes no lock, and checks what it read."""

import asyncio
import gc
import threading
import time
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from support.concurrency import on_another_thread
from support.orders import Order, orders_in
from support.packing import blocks_of, use_tiny_blocks
from support.selection_model import RollBack
from support.stores import require

import lexkey
from lexkey import (
    ClosedError,
    ConflictError,
    Index,
    ReadOnlyError,
    SchemaError,
    TransactionError,
    UniqueViolationError,
)
from lexkey.rows.write import save_definition
from lexkey.transactions.read_set import ReadSet


def test_it_sees_its_moment_and_its_own_writes_and_nobody_else_sees_them(db, numbers, orders):
    with db.begin() as tx:
        assert isinstance(tx, lexkey.Transaction)
        assert (type(tx[numbers]), type(tx[orders])) == (lexkey.Keyspace, lexkey.Table)
        tx[numbers][1] = -1
        tx[orders].put(Order("acme", 1, receipt="r"))
        assert (tx[numbers][1], tx[orders].index("by_receipt").get("r").id) == (-1, 1)
        assert (numbers[1], orders.scan().count()) == (1, 0)
    assert (numbers[1], orders.scan().count()) == (-1, 1)
    with db.begin() as tx:
        numbers.delete_range(())
        assert (tx[numbers][3], tx[numbers].scan().count()) == (9, 10)


def test_an_exception_rolls_back_and_a_refused_call_changes_nothing(db, orders):
    with suppress(RollBack), db.begin() as tx:
        tx[orders].put(Order("acme", 1))
        raise RollBack
    with db.begin() as tx:
        tx[orders].put(Order("acme", 2, receipt="r"))
        with pytest.raises(UniqueViolationError):
            tx[orders].put_many([Order("acme", 3), Order("acme", 4, receipt="r")])
    assert ([order.id for order in orders.scan()], db.check()) == ([2], [])


READS = {
    "get": (lambda rows: rows.get(30), 30, 40),
    "get of an absent row": (lambda rows: rows.get(35), 35, 36),
    "contains": (lambda rows: 35 in rows, 35, 30),
    "get_many": (lambda rows: rows.get_many(range(30, 50)), 49, 50),
    "scan": (lambda rows: list(rows.scan((), 20, 40)), 35, 41),
    "count": (lambda rows: rows.scan((), 20, 40).count(), 21, 19),
    "first": (lambda rows: rows.scan((), 15).first(), 16, 21),
    "last": (lambda rows: rows.scan(reverse=True).first(), 1000, 89),
    "page": (lambda rows: rows.scan().page(2), 5, 21),
    "arrow": (lambda rows: rows.scan((), 20, 40).to_arrow(), 40, 50),
    "partitions": (lambda rows: rows.partitions(), 95, None),
}


@pytest.mark.parametrize("read", READS)
def test_it_conflicts_only_with_a_change_to_what_it_read(db, read):
    use, inside, outside = READS[read]
    rows = db.keyspace("rows", key={"n": int}, value=int)
    result = db.keyspace("result", key={"n": int}, value=int)
    for changed in filter(None, (inside, outside)):
        rows.delete_range(())
        rows.put_many((n, n) for n in range(0, 100, 10))
        tx = db.begin()
        use(tx[rows])
        tx[result][changed] = 0
        rows[changed] = -1
        if changed == inside:
            with pytest.raises(ConflictError):
                tx.commit()
        else:
            tx.commit()
        assert (changed in result) == (changed == outside)


def test_a_row_that_was_changed_back_or_only_written_is_no_conflict(db, numbers):
    with db.begin() as tx:
        tx[numbers][2] = tx[numbers][1]
        numbers[1] = numbers[2] = 100
        numbers[1] = 1
    assert numbers[2] == 1


def test_two_cannot_take_one_unique_value(db, orders):
    first, second = db.begin(), db.begin()
    first[orders].put(Order("acme", 1, receipt="r"))
    second[orders].put(Order("zeta", 2, receipt="r"))
    first.commit()
    with pytest.raises(ConflictError):
        second.commit()
    assert (orders.scan().count(), db.check()) == (1, [])


@pytest.mark.parametrize(
    "change", [lambda db: db.drop("orders"), lambda db: orders_in(db, {"late": Index("id")})]
)
def test_a_changed_definition_conflicts(db, orders, change):
    tx = db.begin()
    change(db)
    tx[orders].put(Order("acme", 1))
    with pytest.raises(ConflictError):
        tx.commit()
    assert db.check() == []


def test_a_name_created_later_is_not_in_its_moment(db):
    with db.begin() as tx, pytest.raises(SchemaError):
        tx[orders_in(db)].get(("acme", 1))


def test_it_can_change_a_definition(db, orders):
    orders.put(Order("acme", 1, receipt="r"))
    with db.begin() as tx:
        tx[orders].drop_index("by_receipt")
        assert orders.index("by_receipt").get("r").id == 1
    assert ("by_receipt" in db.describe("orders").indexes, db.check()) == (False, [])


def test_folding_is_no_change(db, monkeypatch):
    monkeypatch.setattr("lexkey.packed.folding.FEWEST_ROWS", 2)
    series = [db.keyspace(name, key={"n": int}, value=int, packed=True) for name in "ab"]
    for rows in series:
        for n in range(12):
            rows[n] = n
    with db.begin() as tx:
        for rows in series:
            tx[rows][20] = tx[rows][3] + sum(tx[rows].scan().iter_values())
            tx[rows].delete_range((), 4, 10)
        assert not blocks_of(db, "a")
        db.compact()
        assert blocks_of(db, "a") and blocks_of(db, "b")
        with pytest.raises(TransactionError):
            tx[series[0]].set_packed(False)
    expected = {(n,): n for n in (0, 1, 2, 3, 11)} | {(20,): 69}
    assert ([dict(rows.scan()) for rows in series], db.check()) == ([expected] * 2, [])


def test_a_change_inside_a_block_of_packed_rows_conflicts(db, monkeypatch):
    use_tiny_blocks(monkeypatch)
    rows = db.keyspace("rows", key={"n": int}, value=int, packed=True)
    rows.put_many((n, n) for n in range(12))
    with pytest.raises(ConflictError), db.begin() as tx:
        tx[rows][100] = tx[rows][3]
        rows[3] = -1
        db.compact()


def test_it_reads_the_clock_once(db, monkeypatch):
    sessions = db.keyspace("sessions", key={"at": datetime})
    sessions.set_expiry("at", after=timedelta(hours=1))
    sessions[now := datetime.now(UTC)] = b"open"
    with db.begin() as tx:
        assert now in tx[sessions]
        later = time.time_ns() + 7200 * 10**9
        monkeypatch.setattr(time, "time_ns", lambda: later)
        assert (now in tx[sessions], tx[sessions].scan().count(), now in sessions) == (
            True,
            1,
            False,
        )


@pytest.mark.parametrize("read", ["get", "count", "index", "refusal"])
def test_a_row_that_it_read_must_not_have_expired_by_the_commit(db, orders, monkeypatch, read):
    orders.set_expiry("placed", after=timedelta(hours=1))
    orders.put(Order("acme", 1, placed=datetime.now(UTC), receipt="r"))
    reader, bystander = db.begin(), db.begin()
    seen = reader[orders]
    if read == "refusal":
        with pytest.raises(UniqueViolationError):
            seen.put(Order("acme", 2, receipt="r"))
    elif read == "get":
        assert seen.get(("acme", 1))
    else:
        assert (seen.index("by_customer") if read == "index" else seen).scan("acme").count()
    seen.put(Order("other", 1))
    bystander[orders].put(Order("other", 2))
    later = time.time_ns() + 7200 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    bystander.commit()
    with pytest.raises(ConflictError, match="expired"):
        reader.commit()


def test_a_rollback_cannot_stop_a_commit_that_another_thread_has_begun(db, numbers, monkeypatch):
    tx, parts = db.begin(), ReadSet.parts
    tx[numbers][1] = -tx[numbers][2]

    def parts_after_a_rollback(read_set):
        (cancelled := threading.Thread(target=tx.rollback)).start()
        cancelled.join()
        return parts(read_set)

    monkeypatch.setattr(ReadSet, "parts", parts_after_a_rollback)
    tx.commit()
    assert numbers[1] == -4


def test_a_write_that_depends_on_the_stored_row_has_read_it(db, numbers):
    with pytest.raises(ConflictError), db.begin() as tx:
        tx[numbers].put_many({50: 1}, on_conflict="ignore")
        tx[numbers][51] = tx[numbers][50]
        numbers[50] = 2


@pytest.mark.parametrize("state", ["plain", "packed", "unpacking"])
def test_no_job_loses_its_rows_or_its_deletes(db, monkeypatch, state):
    use_tiny_blocks(monkeypatch)
    rows = [{"n": n, "spare": n, "at": None} for n in range(12)]
    types = {"n": int, "spare": int, "at": datetime}
    table = db.table_from("t", rows, key="n", types=types, packed=state != "plain")
    if state == "unpacking":  # As a `set_packed(False)` leaves it when it is killed.
        definition = replace(db._layout("t").definition, packed=False, unpacking=True)
        db._router.write(lambda transaction: save_definition(transaction, "t", definition))
    with db.begin() as tx:
        tx[table].delete_range((), 2, 5)
        tx[table].set_expiry("at", timedelta(days=1))
        with suppress(TransactionError):
            tx[table].drop_field("spare")
            assert state == "plain"
        tx[table].delete(7)
    if state != "plain":
        table.drop_field("spare")
    expected = [{"n": n, "at": None} for n in (0, 1, 6, 8, 9, 10, 11)]
    assert (list(table.scan()), db.describe("t").expiry is None, db.check()) == (
        expected,
        False,
        [],
    )


def test_it_takes_more_packed_names_than_calls_can_nest(memory_db):
    require("pcodec")
    arguments = {"key": {"n": int}, "value": int, "packed": True}
    names = [memory_db.keyspace(f"k{number}", **arguments) for number in range(1100)]
    with memory_db.begin() as tx:
        for rows in names:
            tx[rows][1] = tx[rows].get(1, 0) + 1
    assert all(rows[1] == 1 for rows in names)


def test_it_moves_between_threads_and_tasks(db, numbers):
    async def main():
        with db.begin() as tx:
            tx[numbers][1] = -1
            await asyncio.to_thread(tx[numbers].put, 2, -2)
            await asyncio.create_task(bystander())
            await asyncio.to_thread(tx.commit)

    async def bystander():
        numbers[3] = -numbers[2]

    asyncio.run(main())
    assert numbers.get_many([1, 2, 3]) == [-1, -2, -4]


def test_500_open_transactions_block_nobody(store):
    db = store.open(timeout=0)
    rows = db.keyspace("rows", key={"n": int}, value=int)
    running = [db.begin() for _ in range(500)]
    for n, tx in enumerate(running):
        tx[rows][n] = tx[rows].get(n, n)
    on_another_thread(db.transact, lambda: rows.put(-1, -1))
    for tx in running:
        tx.commit()
    assert list(rows.scan().iter_values()) == list(range(-1, 500))


@pytest.mark.parametrize("block", ["transaction", "snapshot"])
def test_a_block_is_outside_it_and_refuses_its_commit(db, numbers, block):
    tx = db.begin()
    with getattr(db, block)():
        tx[numbers][1] = -1
        assert numbers[1] == 1
        with pytest.raises(TransactionError, match="block"):
            tx.commit()
    tx.commit()
    assert numbers[1] == -1


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_nothing_of_it_works_after_its_end(db, numbers, end):
    tx = db.begin()
    inside = tx[numbers]
    inside[1] = -1
    scan, begun = inside.scan(), iter(inside.scan())
    next(begun)
    getattr(tx, end)()
    uses = [tx.commit, tx.__enter__, scan.count, begun.__next__, inside.scan, inside.partitions]
    for use in (*uses, lambda: tx[numbers], lambda: inside[1], lambda: inside.put(2, 0)):
        with pytest.raises(TransactionError, match="ended"):
            use()
    tx.rollback()
    assert numbers[1] == (-1 if end == "commit" else 1)


def test_dropping_it_warns_only_if_writes_are_lost(db, numbers):
    def abandoned():
        with db.begin() as tx:
            yield tx[numbers].put(1, -1)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert db.begin()[numbers][1] == 1
        assert not caught
        db.begin()[numbers].put(1, -1)
        tx = db.begin()
        inside = tx[numbers]
        inside[1] = -1
        del tx
        next(abandoned())
        gc.collect()
    assert [(w.category, "rolled back" in str(w.message)) for w in caught] == [
        (RuntimeWarning, True)
    ] * 3
    assert (numbers[1], db._router.engine.views) == (1, {})


def test_it_takes_only_handles_of_its_own_database(db, orders, new_store):
    with db.begin() as tx:
        for wrong in ("orders", orders.index("by_receipt"), orders_in(new_store().open())):
            with pytest.raises(TransactionError):
                tx[wrong]


def test_a_read_only_or_closed_database(disk_store):
    orders_in(disk_store.open()).put(Order("acme", 1))
    db = disk_store.reopen(read_only=True)
    with db.begin() as tx:
        assert tx[db["orders"]].scan().count() == 1
        with pytest.raises(ReadOnlyError):
            tx[db["orders"]].delete(("acme", 1))
    db = disk_store.reopen()
    with pytest.raises(ClosedError), db.begin() as tx:
        tx[db["orders"]].delete(("acme", 1))
        db.close()
    assert disk_store.reopen()["orders"].scan().count() == 1


def test_its_commit_can_grow_the_map_of_lmdb(store_on):
    db = store_on("lmdb").open(options={"map_size": 1 << 20})
    blobs = db.keyspace("blobs", key={"n": int})
    with db.begin() as tx:
        tx[blobs][1] = tx[blobs].get(1, b"") + bytes(4 << 20)
    assert len(blobs[1]) == 4 << 20
