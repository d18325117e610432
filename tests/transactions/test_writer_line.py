"""Writers take turns in order, wait no longer than the timeout, and share commits."""

import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from support.concurrency import finish, in_one_line, start_python, wait_for_line
from support.orders import Order

from lexkey import ClosedError, EncodeError, LockedError, UniqueViolationError
from lexkey.transactions import group_commit


@pytest.fixture
def batches(db, monkeypatch):
    """Every batch that reaches the engine from now on."""
    backend, seen = db._router.backend, []
    begin = backend.begin

    def watched():
        writer = begin()
        commit = writer.commit
        writer.commit = lambda batch: seen.append(batch) or commit(batch)
        return writer

    monkeypatch.setattr(backend, "begin", watched)
    return seen


def test_calls_that_wait_together_share_a_commit_and_refusals_stay_apart(db, orders, batches):
    tx, taken = db.begin(), Order("acme", 3, receipt="one")
    tx[orders].put(Order("acme", 6))
    outcomes = in_one_line(
        db,
        lambda: orders.put(Order("acme", 1, receipt="one")),
        lambda: orders.put_many([Order("acme", 2), taken]),
        lambda: orders.put(Order("acme", 4, receipt="x" * (db.max_key_size + 1))),
        lambda: orders.put(Order("acme", 5)),
        lambda: orders.__delitem__(("acme", 2)),
        tx.commit,
        lambda: orders.delete(("acme", 5)),
    )
    kinds = [type(None), UniqueViolationError, EncodeError, type(None), KeyError]
    assert list(map(type, outcomes)) == kinds + [type(None)] * 2
    assert ([order.id for order in orders.scan()], len(batches), db.check()) == ([1, 6], 1, [])


def test_a_with_block_in_the_line_commits_alone(db, numbers, batches):
    def block():
        with db.transaction():
            numbers[2] = -2

    calls = lambda: numbers.put(1, -1), block, lambda: numbers.put(3, -3)
    assert in_one_line(db, *calls) == [None] * 3
    assert [len(batch.puts) for batch in batches] == [2, 1]


@pytest.fixture
def long_groups(monkeypatch):
    """A busy machine does not end a group early."""
    monkeypatch.setattr(group_commit, "GROUP_SECONDS", 60)


def test_functions_share_a_commit_each_on_its_own_thread(db, numbers, batches, long_groups):
    local, totals = threading.local(), {}

    def add(amount):
        def function():
            numbers[0] += local.amount
            return numbers[0], 1 / (amount - 100)

        local.amount = amount
        totals[amount] = db.transact(function)[0]

    calls = [partial(add, amount) for amount in (1, 10, 100, 1000)]
    outcomes = in_one_line(db, *calls, lambda: numbers.put(1, -1))
    assert type(outcomes.pop(2)) is ZeroDivisionError
    assert (outcomes, numbers[0], len(batches)) == ([None] * 4, 1011, 1)
    assert totals == {1: 1, 10: 11, 1000: 1011}


def test_slow_functions_do_not_put_off_a_commit(db, numbers, batches, monkeypatch):
    monkeypatch.setattr(group_commit, "GROUP_SECONDS", 0)
    calls = [partial(db.transact, partial(numbers.put, n, -1)) for n in range(4)]
    assert in_one_line(db, *calls) == [None] * 4
    assert [len(batch.puts) for batch in batches] == [2, 2]


def test_a_function_that_exits_fails_no_other(db, numbers):
    def leave():
        numbers[2] = -2
        raise SystemExit

    def exits():
        with pytest.raises(SystemExit):
            db.transact(leave)

    adds = partial(db.transact, lambda: numbers.put(0, numbers[0] + 1))
    assert in_one_line(db, adds, adds, exits, adds) == [None] * 4
    assert numbers.get_many([0, 2]) == [3, 4]


def test_a_leader_gives_up_on_a_function_that_waits_for_it(store_on):
    db, has_returned = store_on("memory").open(), threading.Event()
    rows = db.keyspace("rows", key={"n": int}, value=int)

    def leader():
        try:
            db.transact(lambda: setattr(db._router.engine, "timeout", 0.1) or rows.put(1, 1))
        finally:
            has_returned.set()

    def member():
        has_returned.wait()
        rows[2] = rows.get(1, 0)

    first, second = in_one_line(db, leader, partial(db.transact, member))
    assert (type(first), second, dict(rows.scan())) == (LockedError, None, {(2,): 0})


def test_no_call_returns_or_shows_before_the_shared_commit(db, numbers, monkeypatch):
    backend, returned, seen = db._router.backend, [], []
    begin = backend.begin

    def slow():
        writer = begin()
        commit = writer.commit

        def look_then_commit(batch):
            time.sleep(0.05)
            seen.append((list(returned), numbers.get_many([1, 2])))
            commit(batch)

        writer.commit = look_then_commit
        return writer

    monkeypatch.setattr(backend, "begin", slow)
    in_one_line(db, *(lambda n=n: returned.append(numbers.put(n, 0)) for n in (1, 2)))
    assert (seen, numbers.get_many([1, 2])) == ([([], [1, 4])], [0, 0])


def test_blocks_get_their_turns_in_the_order_of_arrival(db):
    order = []
    in_one_line(db, *(lambda n=n: db.transact(lambda: order.append(n)) for n in range(12)))
    assert order == list(range(12))


def test_each_of_many_waiters_gives_up_at_its_own_timeout(store_on):
    db = store_on("memory").open(timeout=0.2)
    rows = db.keyspace("rows", key={"n": int})

    def waited(n):
        began = time.monotonic()
        with pytest.raises(LockedError, match="thread"):
            rows[n] = b""
        return time.monotonic() - began

    with ThreadPoolExecutor(64) as pool, db.transaction():
        waits = list(pool.map(waited, range(64)))
    assert min(waits) >= 0.2 and max(waits) < 2  # One after another they would take 3.2 s.
    assert rows.scan().count() == 0


def test_closing_ends_every_wait(db, numbers):
    with ThreadPoolExecutor(3) as pool, pytest.raises(ClosedError), db.transaction():
        waiting = [pool.submit(numbers.put, n, 0) for n in range(3)]
        wait_for_line(db, 4)
        db.close()
        assert [type(each.exception(10)) for each in waiting] == [ClosedError] * 3


@pytest.mark.parametrize("rival", ["thread", "process"])
def test_a_job_lets_a_waiting_writer_in_between_its_steps(store_on, rival):
    store = store_on("lmdb")
    db = store.open()
    steps = db.keyspace("steps", key={"who": str}, value=int)
    steps["job"] = 0
    code = """
        steps, missed = db["steps"], []
        for _ in range(8):
            before = steps["job"]
            with db.transaction():
                missed.append(steps["job"] - before)
            while steps["job"] < before + missed[-1] + 1:
                __import__("time").sleep(0.001)
        steps["rival"] = sorted(missed)[-3]  # A busy machine may hold the rival up twice.
    """
    with ThreadPoolExecutor(1) as pool:
        if rival == "thread":
            other = pool.submit(exec, textwrap.dedent(code), {"db": db})
        else:
            other = pool.submit(finish, start_python(store, code))
        while not other.done():
            with db.transaction():
                time.sleep(0.06)  # A job with shorter steps may now and then get two turns.
                steps["job"] += 1
        other.result()
    assert steps["rival"] <= 2
