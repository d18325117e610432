"""Updating a copy at two sizes of store, and moving a store to MongoDB under a busy writer.

With `--mongodb` it starts a replica set on loopback, and needs `mongod` on PATH. Linux only.
"""

import argparse
import random
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

from memory import Event, events_in, growth, heap_of, load
from timing import scratch

import lexkey

CHANGES = 1000


def filled(location, rows, engine="lmdb"):
    db = lexkey.open(location, engine, sync=False)
    load(db, rows, None)
    db.set_log(timedelta(days=1))
    return db


def change(db, rows):
    """Each in a commit of its own, and anywhere in the table."""
    events, chance = events_in(db), random.Random()
    for n in chance.sample(range(rows), CHANGES):
        events.put(Event(f"tenant{n * 10 // rows}", n, chance.randrange(1 << 40), 0, "changed"))


def update_once(directory):
    """Returns the heap from just before."""
    with lexkey.open(directory / "store") as db, lexkey.open(directory / "copy") as copy:
        before = heap_of("self")
        db.copy_to(copy, update=True)
    return before


def updating(engine, rows, rounds):
    with scratch() as directory:
        with (
            filled(directory / "store", rows, engine) as db,
            lexkey.open(directory / "copy", engine, sync=False) as copy,
        ):
            db.copy_to(copy, update=True)
            seconds = []
            for _ in range(rounds):
                change(db, rows)
                began = time.perf_counter()
                db.copy_to(copy, update=True)
                seconds.append(time.perf_counter() - began)
            assert db.log_position() == copy.log_position()
            change(db, rows)
        replayed = growth(update_once, directory)
        with lexkey.open(directory / "store", sync=False) as db:
            db.table("events", Event, key=("tenant", "id"), migrations=[lambda row: row])
        afresh = growth(update_once, directory)
    print(
        f"{engine}, {rows:,} rows: {CHANGES:,} changes in {1000 * min(seconds):.0f} ms and "
        f"{replayed / 2**20:.0f} MiB; afresh in {afresh / 2**20:.0f} MiB"
    )


def move(local, remote, rate):
    """Returns the writer's rate before the move, its pause, and how many rows it put in all."""
    pause, current, written, done = threading.Lock(), [events_in(local)], [], threading.Event()

    def write():
        began = time.perf_counter()
        while not done.is_set():
            with pause:
                current[0].put(Event("writer", len(written), 0, 0, ""))
                written.append(time.perf_counter())
            time.sleep(max(began + len(written) / rate - time.perf_counter(), 0))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        seconds = float("inf")
        while seconds > 0.25:
            began = time.perf_counter()
            local.copy_to(remote, update=True)
            seconds = time.perf_counter() - began
        with pause:
            local.copy_to(remote, update=True)
            current[0], before = events_in(remote), len(written)
        time.sleep(1)
    finally:
        done.set()
        writer.join()
    rate = before / (written[before - 1] - written[0])
    return rate, written[before] - written[before - 1], len(written)


def moving(rows, rate):
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.mongo_servers import Servers

    with Servers() as servers, scratch() as path:
        filled(path, rows).close()
        with lexkey.open(path) as local, lexkey.open(servers.replica_set().url("moved")) as remote:
            rate, paused, written = move(local, remote, rate)
            events = events_in(remote)
            assert [event.id for event in events.scan("writer")] == list(range(written))
            assert (events.scan().count(), remote.check()) == (rows + written, [])
    print(f"{rows:,} rows moved under {rate:.0f} puts a second, which paused for {paused:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--engines", nargs="*", default=["lmdb", "rocksdb", "leveldb"])
    parser.add_argument("--mongodb", action="store_true")
    parser.add_argument(
        "--rate", type=int, default=1000, help="puts a second; the copy must be faster"
    )
    args = parser.parse_args()
    for engine in args.engines:
        for rows in args.rows, 10 * args.rows:
            updating(engine, rows, args.rounds)
    if args.mongodb:
        moving(args.rows, args.rate)


if __name__ == "__main__":
    main()
