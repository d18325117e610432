"""Who is in a `with` block: threads, asyncio tasks, contexts and generators."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager

import pytest
from support.stores import require

from lexkey import TransactionError


def test_another_task_neither_joins_nor_deadlocks(db, numbers):
    async def bystander():
        with pytest.raises(TransactionError, match="begin"):
            numbers[2] = -2
        with pytest.raises(TransactionError, match="begin"):
            db.transact(lambda: None)
        return numbers[1]

    async def main():
        with db.transaction():
            numbers[1] = -1
            assert await asyncio.create_task(bystander(), context=contextvars.Context()) == 1
            numbers[3] = numbers[1]

    asyncio.run(main())
    assert numbers.get_many([1, 2, 3]) == [-1, 4, -1]


async def in_a_task(function, *arguments):
    async def call():
        return function(*arguments)

    return await asyncio.create_task(call())


elsewhere = pytest.mark.parametrize("elsewhere", [asyncio.to_thread, in_a_task])


def write_from_outside(rows, key, value):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(contextvars.Context().run, rows.put, key, value).result()


@elsewhere
def test_work_that_leaves_a_transactions_task_is_refused_and_begin_allows_it(
    db, numbers, elsewhere
):
    async def main():
        with db.transaction():
            numbers[1] = -1
            scan = numbers.scan(lower=1)
            assert await elsewhere(scan.first) == ((1,), -1)
            for call in [(numbers.get, 1), (numbers.scan,), (db.names,), (numbers.put, 2, -2)]:
                with pytest.raises(TransactionError, match="begin"):
                    await elsewhere(*call)
        with db.begin() as tx:
            tx[numbers][3] = -3
            assert await elsewhere(tx[numbers].get, 3) == -3

    asyncio.run(main())
    assert numbers.get_many([1, 2, 3]) == [-1, 4, -3]


@elsewhere
def test_a_snapshot_follows_its_context(db, numbers, elsewhere):
    async def main():
        with db.snapshot():
            write_from_outside(numbers, 1, -1)
            assert await elsewhere(numbers.get, 1) == 1
            assert await elsewhere(lambda: dict(numbers.scan())[1,]) == 1
            with pytest.raises(TransactionError, match="snapshot"):
                await elsewhere(numbers.put, 2, -2)
        assert await elsewhere(numbers.get, 1) == -1

    asyncio.run(main())


def test_a_tasks_snapshot_outlasts_the_one_that_it_was_started_in(db, numbers):
    async def report(go):
        with db.snapshot():
            await go.wait()
            return numbers[1]

    async def main():
        with db.snapshot():
            task = asyncio.create_task(report(go := asyncio.Event()))
            await asyncio.sleep(0)
        numbers[1] = -1
        go.set()
        assert (await task, numbers[1]) == (1, -1)

    asyncio.run(main())
    assert not db._router.engine.views


def test_a_task_begun_inside_a_transaction_writes_freely_after_it(db, numbers):
    async def later():
        numbers[2] = numbers[1]

    async def main():
        with db.transaction():
            numbers[1] = -1
            task = asyncio.create_task(later())
        await task

    asyncio.run(main())
    assert numbers[2] == -1


def test_each_task_has_its_own_snapshot(db, numbers):
    async def write_then_watch(value):
        numbers[0] = value
        with db.snapshot():
            await asyncio.sleep(0)
            return numbers[0]

    async def main():
        return await asyncio.gather(*map(write_then_watch, range(3)))

    assert asyncio.run(main()) == [0, 1, 2]


def test_cancelling_or_leaving_on_another_task_rolls_back(db, numbers):
    async def stall():
        with db.transaction():
            numbers[1] = -1
            await asyncio.Event().wait()

    async def leave(block):
        block.__exit__(None, None, None)

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stall(), 0.01)
        block = db.transaction()
        block.__enter__()
        numbers[2] = -2
        with pytest.raises(TransactionError):
            await asyncio.create_task(leave(block))
        numbers[3] = -3

    asyncio.run(main())
    assert numbers.get_many([1, 2, 3]) == [1, 4, -3]


def test_another_request_on_the_same_pool_thread_does_not_join(db, numbers):
    """A framework runs each step of a request on some pool thread, in a copy of its context."""
    with ThreadPoolExecutor(1) as pool:

        def step(*call):
            return pool.submit(contextvars.copy_context().run, *call).result()

        block = db.transaction()
        step(lambda: (block.__enter__(), numbers.put(1, -1)))
        assert step(numbers.get, 1) == 1
        with pytest.raises(TransactionError, match="begin"):
            step(numbers.put, 2, -2)
        with pytest.raises(TransactionError, match="begin"):
            step(block.__exit__, None, None, None)
        step(numbers.put, 3, -3)
    assert numbers.get_many([1, 2, 3]) == [1, 4, -3]


def test_only_a_context_copied_inside_the_block_joins_it(db, numbers):
    earlier = contextvars.copy_context()
    with db.transaction():
        later = contextvars.copy_context()
        later.run(numbers.put, 1, -1)
        assert (numbers[1], earlier.run(numbers.get, 1)) == (-1, 1)
    later.run(numbers.put, 2, -2)
    with db.snapshot():
        earlier.run(numbers.put, 3, -3)
        assert (numbers[3], earlier.run(numbers.get, 3)) == (9, -3)
    assert numbers.get_many([1, 2, 3]) == [-1, -2, -3]


def test_another_greenlet_does_not_join(db, numbers):
    def bystander():
        with pytest.raises(TransactionError):
            numbers[2] = -2
        return numbers[1]

    with db.transaction():
        numbers[1] = -1
        assert require("greenlet").greenlet(bystander).switch() == 1


@contextmanager
def wrapped(block):
    with block:
        yield


@contextmanager
def delegating(block):
    yield from wrapped.__wrapped__(block)


class Stacked(ExitStack):
    def __init__(self, block):
        super().__init__()
        self.block = block

    def __enter__(self):
        return self.enter_context(self.block)


def opened_by_a_helper(block):
    stack = ExitStack()
    list(stack.enter_context(each) for each in [wrapped(block)])  # noqa: C400
    return stack


class UnitOfWork(Stacked):
    def begin(self):
        self.block.__enter__()
        self.push(self.block)

    def __enter__(self):
        self.begin()


spellings = pytest.mark.parametrize(
    "spelled", [lambda block: block, wrapped, delegating, Stacked, opened_by_a_helper, UnitOfWork]
)


@spellings
def test_a_context_manager_gives_its_block_to_the_body(memory_db, spelled):
    rows = memory_db.keyspace("rows", key={"n": int}, value=int)
    with spelled(memory_db.transaction()):
        rows[1] = 1
    with pytest.raises(ZeroDivisionError), spelled(memory_db.transaction()):
        rows[2] = 2
        rows[3] = 1 // 0
    assert dict(rows.scan()) == {(1,): 1}


@spellings
def test_a_callers_write_never_joins_a_generators_transaction(db, numbers, spelled):
    def in_block():
        with spelled(db.transaction()):
            numbers[1] = -1
            yield numbers[1]
            numbers[2] = numbers[1]

    for seen in in_block():
        assert (seen, numbers[1]) == (-1, 1)
        with pytest.raises(TransactionError, match="begin"):
            numbers[3] = -3
    assert numbers.get_many([1, 2, 3]) == [-1, -1, 9]


def test_a_generator_that_is_closed_rolls_its_writes_back(db, numbers):
    def in_block():
        with db.transaction():
            numbers[2] = -2
            yield

    generator = in_block()
    next(generator)
    with pytest.warns(RuntimeWarning, match="begin"):
        generator.close()
    numbers[1] = -1
    assert numbers.get_many([1, 2]) == [-1, 4]


def test_a_generator_keeps_its_snapshot_on_any_thread_and_its_caller_is_outside(db, numbers):
    def read(key):
        with db.snapshot():
            return numbers[key]

    def export():
        with db.snapshot():
            yield from map(read, range(4))

    rows, seen = export(), []
    with ThreadPoolExecutor(1) as pool:
        for key in range(4):  # As a framework streams a response, each step in a new context.
            step = pool.submit(contextvars.Context().run, next, rows) if key else None
            seen.append(step.result() if step else next(rows))
            numbers[key + 1] = -1
            assert numbers[key + 1] == -1
    assert (seen, list(rows), db._router.engine.views) == ([0, 1, 4, 9], [], {})


def test_an_async_generators_snapshot_reaches_its_own_threads_only(db, numbers):
    async def freeze(stack):
        stack.enter_context(db.snapshot())

    @asynccontextmanager
    async def frozen():
        with ExitStack() as stack:
            await freeze(stack)
            yield

    async def export():
        async with frozen():
            for key in range(3):
                yield await asyncio.to_thread(numbers.get, key)

    async def main():
        seen = []
        async for value in export():
            seen.append(value)
            await asyncio.to_thread(numbers.put, len(seen), -1)
            assert await asyncio.to_thread(numbers.get, len(seen)) == numbers[len(seen)] == -1
        return seen

    assert asyncio.run(main()) == [0, 1, 4]


def test_a_generator_that_outlasts_the_transaction_that_it_joined_is_told(db, numbers):
    def in_block():
        with db.transaction():
            yield

    with db.transaction():
        next(generator := in_block())
    with pytest.raises(TransactionError, match="ended first"):
        next(generator)


def test_a_context_does_not_collect_the_blocks_that_have_ended(memory_db):
    context = contextvars.Context()
    for _ in range(50):
        context.run(memory_db.transact, list)
    assert [len(blocks) for blocks in context.values()] == [1]
