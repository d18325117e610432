"""Durable writes of one row at a time, from one thread and from many."""

import random
import sqlite3
import threading
from contextlib import closing, contextmanager
from functools import partial

import readings
from peers import ENGINES
from timing import Contender, race, scratch

import lexkey


@contextmanager
def durable_lexkey(engine):
    with scratch() as path, lexkey.open(path, engine, sync=True) as db:
        rows = db.keyspace("readings", key=readings.KEY)
        yield rows.put, lambda: list(rows.scan())


@contextmanager
def durable_sqlite():
    """One connection behind a lock: threads with their own would sleep in SQLite's busy handler."""
    with scratch() as path:
        file = path / "sqlite.db"
        with closing(sqlite3.connect(file, isolation_level=None, check_same_thread=False)) as one:
            one.executescript(
                f"PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; {readings.SCHEMA}"
            )
            lock, execute = threading.Lock(), one.cursor().execute

            def put(key, value):
                with lock:
                    execute("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?)", (*key, value))

            yield put, lambda: readings.Sqlite.pairs(execute("SELECT * FROM readings"))


def durable_puts(count, threads):
    pairs = random.Random(2).sample(readings.readings(count * 50), count)

    def put_each(put, share):
        for key, value in share:
            put(key, value)

    def put_from_threads(store):
        writers = [
            threading.Thread(target=put_each, args=(store[0], pairs[n::threads]))
            for n in range(threads)
        ]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()

    stores = {engine: partial(durable_lexkey, engine) for engine in ENGINES}
    contenders = {
        name: Contender(put_from_threads, opened, lambda store, _: store[1]())
        for name, opened in {**stores, "sqlite3": durable_sqlite}.items()
    }
    return race(f"durable put, {threads} thread{'s' * (threads > 1)}", "call", count, contenders)


def results(count):
    yield durable_puts(count // 200, threads=1)
    yield durable_puts(count // 25, threads=32)
