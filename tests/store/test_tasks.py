"""A transaction belongs to the asyncio task that began it."""

import asyncio

import pytest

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
