"""Measures the heap that long jobs need, at two sizes of table. Linux only.

    python benchmarks/memory.py [--engine NAME ...] [--rows N ...]

Each job has a process of its own. Its figure is the peak of that process's anonymous resident
memory, above what it held with the store just opened. So the engine's caches and write buffers
count, and files mapped into memory, which the system can take back, do not.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec
from timing import scratch

import lexkey
from lexkey import Index

TENANTS = 10
BATCH_SIZE = 10_000
SAMPLE_SECONDS = 0.005


class Event(msgspec.Struct):
    tenant: str
    id: int
    at: int
    user: int
    note: str


def events_in(db, **more_indexes):
    indexes = {"by_time": Index("tenant", "at"), **more_indexes}
    return db.table("events", Event, key=("tenant", "id"), indexes=indexes)


def load(db, rows, _):
    events = (
        Event(f"tenant{n * TENANTS // rows}", n, 60 * n, n // 7, f"note {n:035}")
        for n in range(rows)
    )
    events_in(db).put_many(events, batch_size=BATCH_SIZE)


def scan(db, rows, _):
    assert sum(1 for _ in events_in(db).scan()) == rows


def scan_index(db, rows, _):
    assert sum(1 for _ in events_in(db).index("by_time").scan()) == rows


def copy(db, _, directory):
    with lexkey.open(directory / "copy", db.engine, sync=False) as target:
        db.copy_to(target)


def build_index(db, rows, _):
    assert events_in(db, by_user=Index("user")).index("by_user").scan().count() == rows


def migrate(db, rows, _):
    key, steps = ("user", "id"), [lambda row: row | {"note": row["note"].upper()}]
    assert db.table("events", Event, key=key, migrations=steps).scan().count() > rows // 2


def check(db, *_):
    assert db.check() == []


def purge(db, *_):
    db.purge({"tenant": "tenant3"})
    assert events_in(db).scan("tenant3").first() is None


# Each job with the store that it runs on. The copy lacks the index that a tenant does not lead.
JOBS = {
    f"`put_many(batch_size={BATCH_SIZE:_})`": (load, "store"),
    "Scan of the table": (scan, "store"),
    "Scan of an index": (scan_index, "store"),
    "`copy_to`": (copy, "store"),
    "Index build": (build_index, "store"),
    "`check`": (check, "store"),
    "`purge` of a tenth, by ranges": (purge, "copy"),
    "`purge` of a tenth, row by row": (purge, "store"),
    "Migration to another key": (migrate, "store"),
}


def heap_of(process) -> int:
    """Bytes of anonymous resident memory."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]) * 1024


def run_job(name, engine, rows, directory) -> int:
    """Returns the heap from just before the job."""
    job, store = JOBS[name]
    with lexkey.open(directory / store, engine, sync=False) as db:
        before = heap_of("self")
        job(db, rows, directory)
    return before


def growth(job, *arguments) -> int:
    """Sampled from outside, because a thread inside would wait while a binding holds the GIL."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        before = pool.submit(job, *arguments)
        [worker] = multiprocessing.active_children()
        peak = 0
        while not before.done():
            peak = max(peak, heap_of(worker.pid))
            time.sleep(SAMPLE_SECONDS)
        return max(peak - before.result(), 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engine", nargs="+", default=["lmdb", "rocksdb", "leveldb"])
    parser.add_argument("--rows", nargs="+", type=int, default=[500_000, 5_000_000])
    arguments = parser.parse_args()
    for engine in arguments.engine:
        for rows in arguments.rows:
            with scratch() as directory:
                for name in JOBS:
                    mebibytes = growth(run_job, name, engine, rows, directory) / 2**20
                    print(f"{engine:8}{rows:>11,} rows{mebibytes:6.0f} MiB  {name}", flush=True)


if __name__ == "__main__":
    main()
