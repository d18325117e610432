"""Durable writes as a web service makes them: from threads, and from an event loop's tasks."""

import argparse
import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import aiosqlite
import report
import timing
from peers import ENGINES
from timing import Contender, race, scratch

import lexkey

THREADS, TASKS = 16, 64
SCHEMA = """PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;
    CREATE TABLE counts (id INTEGER PRIMARY KEY, value INTEGER)"""


@contextmanager
def new_counts(engine):
    with scratch() as path, lexkey.open(path, engine) as db:
        yield db, db.keyspace("counts", key={"id": int}, value=int)


def stored_counts(store, _):
    return list(store[1].scan().iter_values())


def increment(counts, key):
    counts[key] = counts.get(key, 0) + 1


def from_threads(count):
    def run(write, store):
        def work(thread):
            for key in range(thread, count, THREADS):
                write(*store, key)

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(work, range(THREADS)))

    ways = {
        "": lambda db, counts, key: db.transact(partial(increment, counts, key)),
        " put": lambda db, counts, key: counts.put(key, 1),
    }
    contenders = {
        engine + way: Contender(partial(run, write), partial(new_counts, engine), stored_counts)
        for engine in ENGINES
        for way, write in ways.items()
    }
    return race(f"transact, {THREADS} threads", "call", count, contenders)


async def requests(count, request):
    async def client(task):
        for number in range(task, count, TASKS):
            await request(number % 100)

    await asyncio.gather(*map(client, range(TASKS)))


def lexkey_requests(count, store):
    db, counts = store
    return requests(count, lambda key: db.transact_async(partial(increment, counts, key)))


async def sqlite_requests(count, path):
    """One connection behind a lock: tasks with their own would sleep in SQLite's busy handler."""
    async with aiosqlite.connect(path / "sqlite.db") as one:
        await one.executescript(SCHEMA)
        lock = asyncio.Lock()

        async def request(key):
            async with lock:
                found = await one.execute_fetchall("SELECT value FROM counts WHERE id = ?", [key])
                value = found[0][0] if found else 0
                await one.execute("INSERT OR REPLACE INTO counts VALUES (?, ?)", [key, value + 1])
                await one.commit()

        await requests(count, request)
        return [value for (value,) in await one.execute_fetchall("SELECT value FROM counts")]


def from_tasks(count):
    contenders = {
        engine: Contender(
            lambda store: asyncio.run(lexkey_requests(count, store)),
            partial(new_counts, engine),
            stored_counts,
        )
        for engine in ENGINES
    }
    contenders["aiosqlite"] = Contender(
        lambda path: asyncio.run(sqlite_requests(count, path)), scratch
    )
    return race(f"a read and a write, {TASKS} tasks", "call", count, contenders)


async def longest_pause(work):
    """The most milliseconds by which a task that sleeps for 1 ms wakes late, beside `work`."""
    task, longest = asyncio.ensure_future(work), 0
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start - 0.001)
    await task
    return longest * 1000


async def read_all(counts, rows):
    total = 0
    async for _, value in counts.scan():
        total += value
    assert total == rows


def pauses(engine, calls, rows):
    with new_counts(engine) as store:
        writing = asyncio.run(longest_pause(lexkey_requests(calls, store)))
        store[1].put_many(((key, 1) for key in range(rows)), batch_size=100_000)
        reading = asyncio.run(longest_pause(read_all(store[1], rows)))
    return f"| {engine} | {writing:.1f} | {reading:.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=4000)
    parser.add_argument("--rows", type=int, default=1_000_000, help="at least 100")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    timing.ROUNDS = args.rounds
    print(report.against_each([from_threads(args.calls)], "put"), end="\n\n")
    print(report.against_one([from_tasks(args.calls)], "aiosqlite"), end="\n\n")
    print("| The loop's longest pause, in ms | Beside those tasks | During `async for` |")
    print("|---|---|---|")
    for engine in ENGINES:
        print(pauses(engine, args.calls, args.rows))


if __name__ == "__main__":
    main()
