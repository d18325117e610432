"""The calls that an event loop awaits: what they share, and what a cancellation leaves."""

import asyncio
import contextvars
import itertools
import threading
from functools import partial

import pytest
from support.orders import Order

from lexkey import ClosedError, ConflictError, LockedError, TransactionError, UniqueViolationError
from lexkey.transactions import async_calls

AMOUNT = contextvars.ContextVar("amount")


def is_idle(db):
    router = db._router
    return not (
        router.writer_lock.line or router.scopes or router.engine.views or router.async_queues
    )


def test_tasks_share_a_commit_and_each_has_its_own_context_and_outcome(db, numbers, monkeypatch):
    monkeypatch.setattr(async_calls, "GROUP_SECONDS", 60)
    commits, begin = [], db._router.backend.begin
    monkeypatch.setattr(db._router.backend, "begin", lambda: commits.append(1) or begin())

    def add():
        assert threading.current_thread() is not threading.main_thread()
        numbers[0] += AMOUNT.get()
        if AMOUNT.get() == 100:
            raise KeyError("only this one")
        return numbers[0]

    async def request(amount):
        AMOUNT.set(amount)
        return await db.transact_async(add)

    async def main():
        return await asyncio.gather(*map(request, (1, 10, 100, 1000)), return_exceptions=True)

    outcomes = asyncio.run(main())
    assert type(outcomes.pop(2)) is KeyError
    assert (outcomes, numbers[0], len(commits), is_idle(db)) == ([1, 11, 1011], 1011, 1, True)


def test_a_refusal_that_rests_on_earlier_work_and_slow_functions(db, orders, monkeypatch):
    monkeypatch.setattr(async_calls, "GROUP_SECONDS", 0)

    async def main():
        inserts = [partial(orders.insert, Order("acme", n, receipt=str(n // 2))) for n in range(6)]
        return await asyncio.gather(*map(db.transact_async, inserts), return_exceptions=True)

    assert [*map(type, asyncio.run(main()))] == [type(None), UniqueViolationError] * 3
    assert ([order.id for order in orders.scan()], db.check()) == ([0, 2, 4], [])


def test_a_function_that_is_cancelled_before_it_starts_never_runs(db, numbers):
    has_started, may_end, ran = threading.Event(), threading.Event(), []

    def first():
        numbers[1] = -1
        has_started.set()
        may_end.wait()
        numbers[2] = -2

    async def main():
        calls = first, lambda: ran.append(2), lambda: ran.append(3)
        tasks = [asyncio.create_task(db.transact_async(call)) for call in calls]
        await asyncio.to_thread(has_started.wait)
        tasks[0].cancel()
        tasks[1].cancel()
        may_end.set()
        await tasks[2]

    asyncio.run(main())
    assert (ran, numbers.get_many([1, 2])) == ([3], [-1, -2])


def test_it_joins_the_callers_block_and_refuses_what_transact_does(db, numbers):
    async def body():
        numbers[1] = -1

    async def main():
        with pytest.raises(ZeroDivisionError), db.transaction():
            await db.transact_async(partial(numbers.put, 2, -2))
            numbers[3] = 1 / (numbers[2] + 2)
        with db.snapshot(), pytest.raises(TransactionError, match="snapshot"):
            await db.transact_async(list)
        with pytest.raises(TransactionError, match="plain function"):
            await db.transact_async(body)
        assert numbers.get_many([1, 2]) == [1, 4]
        db.close()
        with pytest.raises(ClosedError):
            await db.transact_async(list)

    asyncio.run(main())


def test_the_loop_runs_on_while_a_call_waits_and_the_timeout_holds(store_on):
    db = store_on("memory").open(timeout=0.1)

    async def main():
        with db.transaction():
            call = asyncio.create_task(db.transact_async(list), context=contextvars.Context())
            with pytest.raises(LockedError):
                await call

    asyncio.run(main())


def test_async_with_commits_rolls_back_and_conflicts_as_with_does(db, numbers):
    async def main():
        async with db.begin() as tx:
            tx[numbers][1] = -1
        with pytest.raises(ZeroDivisionError):
            async with db.begin() as tx:
                tx[numbers][2] = -2
                tx[numbers][3] = 1 // 0
        with pytest.raises(ConflictError):
            async with db.begin() as tx:
                tx[numbers][4] = tx[numbers][5]
                numbers[5] = -5

    asyncio.run(main())
    assert numbers.get_many([1, 2, 4]) == [-1, 4, 16] and is_idle(db)


@pytest.fixture
def few_rows(monkeypatch):
    monkeypatch.setattr(async_calls, "_ROWS_AT_ONCE", 5)


def test_async_for_reads_one_moment_off_the_loop_and_in_the_callers_block(db, numbers, few_rows):
    def is_off_the_loop(_):
        return threading.current_thread() is not threading.main_thread()

    async def main():
        scan, seen = numbers.scan().where(is_off_the_loop), []
        async for (key,), value in scan:
            seen.append(value)
            numbers[key + 1] = -1
        assert seen == [n * n for n in range(10)]
        with db.transaction():
            numbers.delete_range((), 2)
            assert [row async for row in scan] == [((0,), 0), ((1,), -1)]
        async with db.begin() as tx:
            tx[numbers][0] = 7
            assert [value async for (value,) in tx[numbers].scan().select("value")] == [7, -1]

    asyncio.run(main())
    assert is_idle(db)


def test_an_iteration_that_failed_does_not_seem_to_have_ended(numbers):
    async def main():
        rows = aiter(numbers.scan().where(lambda row: 1 / row[1]))
        with pytest.raises(ZeroDivisionError):
            await anext(rows)
        with pytest.raises(TransactionError, match="start another"):
            await anext(rows)

    asyncio.run(main())


class CancelledAt:
    """Awaits a coroutine, and cancels the task as that suspends for the `point`th time."""

    def __init__(self, coroutine, point, delay):
        self.coroutine, self.point, self.delay, self.struck = coroutine, point, delay, False

    def __await__(self):
        task, step = asyncio.current_task(), partial(self.coroutine.send, None)
        for count in itertools.count():
            try:
                awaited = step()
            except StopIteration:
                return
            if count == self.point:
                self.struck = True
                task.get_loop().call_later(self.delay, task.cancel)
            try:
                yield awaited
                step = partial(self.coroutine.send, None)
            except asyncio.CancelledError as error:
                step = partial(self.coroutine.throw, error)


def move_one(rows):
    rows[8] -= 1
    rows[9] += 1


async def by_transact(db, numbers):
    await db.transact_async(partial(move_one, numbers))


async def by_async_with(db, numbers):
    async with db.begin() as tx:
        await asyncio.sleep(0)
        move_one(tx[numbers])


async def by_commit_async(db, numbers):
    move_one((tx := db.begin())[numbers])
    await tx.commit_async()


async def by_async_for(db, numbers):
    async for key, _ in numbers.scan():
        if key == (7,):
            await by_transact(db, numbers)
            break


@pytest.mark.parametrize("use", [by_transact, by_async_with, by_commit_async, by_async_for])
def test_a_cancellation_at_any_await_leaves_whole_work_and_nothing_held(db, numbers, use, few_rows):
    async def main(awaited):
        async def task():
            await awaited

        [outcome] = await asyncio.gather(task(), return_exceptions=True)
        assert outcome is None or isinstance(outcome, asyncio.CancelledError)
        return outcome is None

    threads = set(threading.enumerate())
    for delay in (0, 0.0001, 0.0003, 0.001):
        for point in itertools.count():
            before = numbers[9]
            finished = asyncio.run(main(awaited := CancelledAt(use(db, numbers), point, delay)))
            assert numbers[8] + numbers[9] == 145 and numbers[9] - before in (finished, 1)
            assert is_idle(db), (point, db._router.async_queues, db._router.engine.views)
            assert set(threading.enumerate()) <= threads
            if not awaited.struck:
                break
        assert point > 0
