"""A block belongs to the thread, the asyncio task and the context that entered it."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.stores import require

from lexkey import TransactionError


def test_another_task_neither_joins_nor_deadlocks(db, numbers):
    async def bystander():
        assert numbers[1] == 1
        with pytest.raises(TransactionError):
            numbers[2] = -2
        with pytest.raises(TransactionError):
            db.transact(lambda: None)

    async def main():
        with db.transaction():
            numbers[1] = -1
            await asyncio.create_task(bystander())  # It inherits a copy of this context.
            numbers[3] = numbers[1]

    asyncio.run(main())
    assert numbers.get_many([1, 2, 3]) == [-1, 4, -1]


def test_a_worker_thread_with_the_tasks_context_does_not_join(db, numbers):
    async def main():
        with db.transaction():
            numbers[1] = -1
            return await asyncio.to_thread(numbers.get, 1)

    assert asyncio.run(main()) == 1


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


def test_a_generator_shares_its_block_and_warns_if_it_is_closed_on_writes(db, numbers):
    def in_block():
        with db.transaction():
            yield

    with contextmanager(in_block)():
        numbers[1] = -1
    next(in_block())  # It has no writes, and so nothing to say.
    generator = in_block()
    next(generator)
    numbers[2] = -2
    with pytest.warns(RuntimeWarning, match="begin"):
        generator.close()
    assert numbers.get_many([1, 2]) == [-1, 4]


def test_a_context_does_not_collect_the_blocks_that_have_ended(memory_db):
    context = contextvars.Context()
    for _ in range(50):
        context.run(memory_db.transact, list)
    assert [len(blocks) for blocks in context.values()] == [1]
