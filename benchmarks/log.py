"""The price of the log: the same writes with it and without, and how soon a waiting reader hears.

With `--mongodb` it starts a replica set on loopback, and needs `mongod` on PATH.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa
import report
import timing
from peers import ENGINES
from timing import Contender, race, scratch

import lexkey

VARIANTS = {"lexkey": None, "with the log": timedelta(days=7)}
_PROCESSES = multiprocessing.get_context("spawn")


class Reading(msgspec.Struct):
    sensor: str
    n: int
    value: float


def keyspace_in(db, packed=False):
    return db.keyspace("readings", key={"sensor": str, "n": int}, value=float, packed=packed)


def table_in(db):
    return db.table("readings", Reading, key=("sensor", "n"))


@contextmanager
def opened(engine, sync, keep, declare):
    with scratch() as path, lexkey.open(path, engine, sync=sync) as db:
        db.set_log(keep)
        yield declare(db)


def put_each(items, handle):
    for item in items:
        handle.put(*item)


def results(rows, engine="lmdb"):
    records = [Reading(f"sensor-{n * 10 // rows}", n, n / 7) for n in range(rows)]
    pairs = [((each.sensor, each.n), each.value) for each in records]
    columns = pa.Table.from_pylist(list(map(msgspec.structs.asdict, records)))
    some, few = rows // 10, rows // 200
    singly = [[record] for record in records[:some]]
    for job, units, sync, declare, run in [
        ("put, durable", few, True, keyspace_in, partial(put_each, pairs[:few])),
        ("put, no sync", some, False, keyspace_in, partial(put_each, pairs[:some])),
        ("put of a record, no sync", some, False, table_in, partial(put_each, singly)),
        ("put_many", rows, True, keyspace_in, lambda handle: handle.put_many(pairs)),
        ("put_many of records", rows, True, table_in, lambda handle: handle.put_many(records)),
        ("put_arrow", rows, True, keyspace_in, lambda handle: handle.put_arrow(columns)),
        (
            "put_arrow, packed",
            rows,
            True,
            partial(keyspace_in, packed=True),
            lambda h: h.put_arrow(columns),
        ),
    ]:
        contenders = {
            name: Contender(
                run, partial(opened, engine, sync, keep, declare), lambda h, _: h.scan().count()
            )
            for name, keep in VARIANTS.items()
        }
        yield race(f"{job}, on {engine}", "row", units, contenders)


def _listen(location, token, answers):
    with lexkey.open(location) as db:
        began = time.process_time()
        db.changes(token, wait=3)
        answers.put((time.process_time() - began) / 3)
        while True:
            token = db.changes(token, wait=60).next
            answers.put(time.time())


def waiting(location):
    """How long after a put returns another process has its change, and what waiting costs."""
    with lexkey.open(location) as db:
        db.set_log(timedelta(days=7))
        readings, answers, delays = keyspace_in(db), _PROCESSES.Queue(), []
        reader = _PROCESSES.Process(target=_listen, args=(location, db.log_position(), answers))
        reader.start()
        idle = answers.get()
        for n in range(40):
            time.sleep(0.05 + n / 1600)
            readings.put(("sensor", n), 0.0)
            written = time.time()
            delays.append(1000 * (answers.get() - written))
        reader.kill()
        middle, worst = statistics.median(delays), max(delays)
        print(f"{db.engine}: a change arrives in {middle:.0f} ms, and at worst in {worst:.0f}")
        print(f"{db.engine}: a waiting reader takes {idle:.1%} of a core")


def _write(location, sensor, ready, done):
    with lexkey.open(location) as db:
        readings = keyspace_in(db)
        readings.put((sensor, -1), 0.0)
        ready.wait()
        deadline, written = time.monotonic() + 3, 0
        while time.monotonic() < deadline:
            readings.put((sensor, written), 0.0)
            written += 1
        done.put(written)


def rate_of_writers(location, keep):
    """The puts a second of eight processes."""
    with lexkey.open(location) as db:
        db.set_log(keep)
        keyspace_in(db)
    ready, done = _PROCESSES.Barrier(8), _PROCESSES.Queue()
    for sensor in "abcdefgh":
        _PROCESSES.Process(target=_write, args=(location, sensor, ready, done)).start()
    return sum(done.get() for _ in range(8)) / 3


def on_mongodb():
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.mongo_servers import Servers

    with Servers() as servers:
        url = servers.replica_set().url
        rounds = [
            [rate_of_writers(url(f"store{n}{bool(keep)}"), keep) for keep in VARIANTS.values()]
            for n in range(3)
        ]
        plain, logged = map(max, zip(*rounds, strict=True))
        print(
            f"8 writers: {plain:.0f} puts a second, and {logged / plain:.2f} of that with the log"
        )
        waiting(url("waiting"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--engines", nargs="*", default=ENGINES)
    parser.add_argument("--mongodb", action="store_true")
    args = parser.parse_args()
    timing.ROUNDS = args.rounds
    for engine in args.engines:
        print(report.against_others(list(results(args.rows, engine))))
    with scratch() as path:
        waiting(path)
    if args.mongodb:
        on_mongodb()


if __name__ == "__main__":
    main()
