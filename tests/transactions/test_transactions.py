"""Transactions and snapshots, on one thread and across several."""

import pickle
import random
import sys
from contextlib import suppress

import pytest
from support.concurrency import finish, on_another_thread, race, start_python
from support.orders import orders_in
from support.selection_model import RollBack

from lexkey import ConflictError, LockedError, SchemaError, TransactionError


@pytest.mark.parametrize("failure", [RollBack, KeyboardInterrupt])
def test_keyspaces_commit_together_or_not_at_all(db, numbers, failure):
    other = db.keyspace("other", key={"n": int}, value=int)
    with pytest.raises(failure), db.transaction():
        numbers[1] = other[1] = -1
        raise failure
    assert (numbers[1], other.get(1)) == (1, None)
    with db.transaction():
        numbers[1] = other[1] = -1
        assert on_another_thread(lambda: (numbers[1], other.get(1))) == (1, None)
    assert (numbers[1], other[1]) == (-1, -1)


def test_an_inner_block_joins_the_outer(db, numbers):
    with suppress(RollBack), db.transaction():
        with db.transaction():
            numbers[1] = -1
        assert numbers[1] == -1
        raise RollBack
    assert numbers[1] == 1


def test_the_outer_block_cannot_commit_after_an_inner_one_failed(db, numbers):
    with pytest.raises(TransactionError), db.transaction():
        numbers[1] = -1
        with suppress(RollBack), db.transaction():
            raise RollBack
    assert numbers[1] == 1


def test_a_transaction_belongs_to_one_database(db, numbers, new_store):
    elsewhere = new_store().open().keyspace("numbers", key={"n": int}, value=int)
    with suppress(RollBack), db.transaction():
        numbers[1] = elsewhere[1] = -1
        raise RollBack
    assert (numbers[1], elsewhere[1]) == (1, -1)


def test_a_keyspace_declared_in_a_failed_transaction_does_not_take_stray_rows(db):
    with suppress(RollBack), db.transaction():
        keyspace = db.keyspace("k", key={"n": int})
        raise RollBack
    assert db.names() == []
    with pytest.raises(SchemaError):
        keyspace[1] = b""


def test_transact_retries_conflicts_only(db, numbers):
    failures = [ConflictError("again"), ConflictError("again")]

    def add_one():
        numbers[0] += 1
        if failures:
            raise failures.pop()
        return numbers[0]

    assert db.transact(add_one) == numbers[0] == 1
    failures.append(RollBack())
    with pytest.raises(RollBack):
        db.transact(add_one)
    assert numbers[0] == 1


def test_threads_are_serialized(db, numbers):
    def append():
        numbers[numbers.scan().count()] = 0

    race(4, lambda _: [db.transact(append) for _ in range(40)])
    assert list(numbers.scan().iter_keys()) == [(n,) for n in range(170)]


def test_processes_are_serialized_on_lmdb(store_on):
    store = store_on("lmdb")
    code = """
        counter = db.keyspace("counter", key={"n": int}, value=int)
        print("ready")
        input()
        for _ in range(300):
            with db.transaction():
                counter[0] = counter.get(0, 0) + 1
    """
    processes = [start_python(store, code) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        finish(process)
    assert store.open()["counter"][0] == 900


def test_a_writer_waits_no_longer_than_the_timeout(store):
    db = store.open(timeout=0.05)
    keyspace = db.keyspace("k", key={"n": int})
    with db.transaction():
        keyspace[1] = b""
        with pytest.raises(LockedError):
            on_another_thread(keyspace.put, 2, b"")
    assert list(keyspace.scan().iter_keys()) == [(1,)]


def test_leaving_on_another_thread_rolls_back_and_frees_the_lock(db, numbers):
    block = db.transaction()
    block.__enter__()
    numbers[1] = -1
    with pytest.raises(TransactionError):
        on_another_thread(block.__exit__, None, None, None)
    on_another_thread(numbers.put, 2, -2)
    numbers[3] = -3
    assert numbers.get_many([1, 2, 3]) == [1, -2, -3]


def test_a_snapshot_sees_one_moment(db, numbers):
    with db.snapshot():
        on_another_thread(numbers.delete_range, ())
        assert (numbers[3], numbers.get_many([4]), numbers.scan().count()) == (9, [16], 10)
        with db.snapshot():
            assert list(numbers.partitions()) == list(range(10))
        assert 3 in numbers
    assert numbers.scan().count() == 0


def test_a_snapshot_refuses_writes_and_transactions(db, numbers):
    with db.snapshot():
        for write in (
            lambda: numbers.put(1, 0),
            lambda: numbers.put_many([(1, 0)]),
            lambda: numbers.delete(1),
            lambda: numbers.delete_range(()),
            lambda: db.transact(lambda: None),
            lambda: db.purge({"n": 1}),
            lambda: db.drop("numbers"),
            lambda: db.keyspace("new", key={"n": int}),
        ):
            with pytest.raises(TransactionError):
                write()
        assert db.keyspace("numbers", key={"n": int}, value=int)[1] == 1
    assert numbers[1] == 1


def test_a_snapshot_inside_a_transaction_changes_nothing(db, numbers):
    with db.transaction():
        numbers[1] = -1
        with db.snapshot():
            numbers[2] = numbers[1]
    assert numbers[2] == -1


@pytest.mark.parametrize("block", ["transaction", "snapshot"])
def test_a_scan_does_not_outlive_its_block(db, numbers, block):
    numbers.put_many((n, 0) for n in range(2000))
    with getattr(db, block)():
        scan = numbers.scan()
        begun = iter(scan)
        next(begun)
    for use in (lambda: list(scan), scan.count, scan.first, lambda: scan.page(1)):
        with pytest.raises(TransactionError):
            use()
    with pytest.raises(TransactionError):
        list(begun)


def test_a_scan_made_earlier_reads_in_the_block_where_it_is_used(db, numbers):
    scan = numbers.scan()
    with db.transaction():
        numbers.delete(1)
        assert scan.count() == 9
    with db.snapshot():
        on_another_thread(numbers.delete, 2)
        assert scan.count() == 9
    assert scan.count() == 8


def test_an_open_scan_keeps_the_rows_of_ranges_deleted_after_it_began(db):
    numbers = db.keyspace("numbers", key={"n": int}, value=int)
    numbers.put_many((n, n) for n in range(300))
    with db.transaction():
        numbers.delete_range((), 0, 9)
        earlier = numbers.scan().iter_values()
        numbers.delete_range((), 100, 199)
        later = numbers.scan().iter_values()
        numbers.delete_range((), 5, 250)
        assert list(earlier) == list(range(10, 300))
        assert list(later) == [*range(10, 100), *range(200, 300)]


@pytest.mark.parametrize("name", ["queue", None])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_queue_drained_in_a_transaction_loses_only_what_was_taken(db, name, reverse):
    queue = db.keyspace(name, key={"n": int}, value=int, codec=None if name else "msgpack")
    model = {(n,): n for n in range(0, 900, 3)}
    queue.put_many(model)
    chance = random.Random(0)
    with db.transaction():
        earlier, before = iter(queue.scan()), sorted(model.items())
        for step in range(260):
            key = (max if reverse else min)(model)
            assert queue.scan(reverse=reverse).first() == (key, model.pop(key))
            del queue[key]
            if chance.random() < 0.1:
                key = (chance.randrange(900),)
                queue[key] = model[key] = -step
            if step == 100:
                assert list(earlier) == before
        assert dict(queue.scan()) == model
    assert dict(queue.scan()) == model


def lines_run(work):
    """A measure of effort that, unlike time, is the same in every run."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


def take_first(queue, n):
    del queue[queue.scan().first()[0]]


PATTERNS = {
    "take the first": take_first,
    "take the last": lambda queue, n: queue.delete(queue.scan(reverse=True).first()[0]),
    "take the second": lambda queue, n: queue.delete(list(queue.scan(limit=2))[-1][0]),
    "add and take": lambda queue, n: (queue.put(10**6 + n, 0), take_first(queue, n)),
    "take by range": lambda queue, n: (queue.delete_range((), n, n), queue.scan().first()),
    "add and clear": lambda queue, n: (
        queue.put(-n, 0),
        queue.delete_range((), upper=0),
        queue.scan().first(),
    ),
    "overwrite": lambda queue, n: queue.put(n, queue.scan().first()[1]),
}


@pytest.mark.parametrize("begun", [False, True], ids=["block", "begin"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_work_in_a_transaction_stays_linear_with_iterators_open(memory_db, pattern, begun):
    def effort(size):
        queue = memory_db.keyspace(f"queue{size}", key={"n": int}, value=int)
        queue.put_many((n, n) for n in range(size + 2))
        with memory_db.begin() if begun else memory_db.transaction() as tx:
            queue, iterators = tx[queue] if begun else queue, []

            def work():
                for n in range(size):
                    iterators.append(iter(queue.scan()))
                    PATTERNS[pattern](queue, n)

            lines = lines_run(work)
            assert len(list(iterators[0])) == size + 2
            return lines

    assert effort(600) < 8 * effort(100)


def test_what_a_failed_call_deleted_is_not_remembered_as_empty(memory_db):
    rows = memory_db.keyspace(None, key={"n": int})
    rows.put_many((n, b"") for n in range(100))

    def delete_read_and_fail(transaction):
        transaction.delete_many(transaction.read(b"", None, False, 50, False)[0])
        transaction.read(b"", None, False, 1, False)
        raise RollBack

    with memory_db.transaction():
        with pytest.raises(RollBack):
            memory_db._router.write(delete_read_and_fail)
        rows[100] = b""
        assert rows.scan().count() == 101


def test_pickling_says_what_to_do_instead(memory_db):
    orders = orders_in(memory_db)
    held = [memory_db, orders, orders.index("by_receipt"), orders.scan(), memory_db.begin()]
    for each in (*held, orders.put, orders.get, memory_db.keyspace("k", key={"n": int})):
        with pytest.raises(TypeError, match=r"lexkey\.open"):
            pickle.dumps(each)
