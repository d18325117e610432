"""Closing, forking, exiting and collecting while threads scan and write: no crash, hang or lock."""

import contextlib
import gc
import itertools
import multiprocessing
import os
import random
import signal
import sys
import threading
import time

import pytest
from robustness.child import EFFORT, posix_only, run, running
from support.orders import Order, orders_in

import lexkey
from lexkey import ClosedError, LockedError

ROWS = 600


def open_orders(path, engine, **settings):
    if engine in ("rocksdb", "leveldb"):  # Keep the engine's own threads flushing and compacting.
        settings["options"] = {"write_buffer_size": 1 << 16}
    db = lexkey.open(path, engine, sync=False, **settings)
    orders = orders_in(db)
    if orders.get(("still", 0)) is None:
        orders.put_many(Order("still", n) for n in range(ROWS))
    return db, orders


class Bustle:
    """Threads that use a database in every way until it is closed, and then end quietly."""

    def __init__(self, db, orders):
        numbers = itertools.count()

        def scan():
            assert len(list(orders.scan("still", reverse=True))) == ROWS

        def scan_index():
            with db.snapshot():
                assert len(list(orders.index("by_customer").scan("still"))) == ROWS

        def get_many():
            assert None not in orders.get_many(("still", n) for n in range(ROWS))
            assert orders["still", 1].id == 1

        def write():
            n = next(numbers)
            orders.put_many(Order("busy", n % 50 * 10 + k, receipt=f"{n}.{k}") for k in range(10))

        def transact():
            with db.transaction():
                orders.delete_range("busy", upper=99)
                assert orders.scan("busy", upper=99).count() == 0

        def compact():
            db.compact()
            time.sleep(0.02)

        jobs = scan, scan_index, get_many, write, transact, compact
        self._started = threading.Semaphore(0)
        self._threads = [threading.Thread(target=self._repeat, args=[j], daemon=True) for j in jobs]
        sys.setswitchinterval(1e-4)
        for thread in self._threads:
            thread.start()
        for _ in jobs:
            self._started.acquire()

    def _repeat(self, job):
        self._started.release()
        with contextlib.suppress(ClosedError):
            while True:
                job()

    def join(self):
        for thread in self._threads:
            thread.join()


def assert_sound(db):
    assert (db.check(), db["orders"].scan("still").count()) == ([], ROWS)
    assert db["orders"].scan("busy").count() % 10 == 0
    db["orders"].delete(("still", ROWS))


def close_under_threads(path, engine):
    chance = random.Random(1)
    for _ in range(10 * EFFORT):
        db, orders = open_orders(path, engine)
        assert_sound(db)
        bustle = Bustle(db, orders)
        time.sleep(chance.random() / 30)
        rival = threading.Thread(target=db.close)
        rival.start()
        db.close()
        lexkey.open(path, engine).close()  # The lock is free as soon as any close returns.
        rival.join()
        bustle.join()


def test_closing_under_threads_gives_them_closed_error(store):
    run(close_under_threads, store.location, store.engine)


def exit_under_threads(path, engine):
    db, orders = open_orders(path, engine)
    Bustle(db, orders)
    time.sleep(0.05)
    sys.kept = iter(orders.scan()), db.snapshot()
    sys.kept[1].__enter__()


def test_exiting_under_daemon_threads(disk_store):
    for _ in range(2 * EFFORT):
        run(exit_under_threads, disk_store.location, disk_store.engine)
        assert_sound(disk_store.open(timeout=0))
        disk_store.close()


def exit_in_a_transaction(path, engine):
    db, orders = open_orders(path, engine)
    sys.kept = db.transaction()
    sys.kept.__enter__()
    orders.delete_range("still")


def test_exiting_in_a_transaction_rolls_it_back(disk_store):
    run(exit_in_a_transaction, disk_store.location, disk_store.engine)
    assert_sound(disk_store.open(timeout=0))


def fork_under_threads(path, engine):
    db, orders = open_orders(path, engine)
    bustle = Bustle(db, orders)
    for number in range(4 * EFFORT):
        rows = iter(orders.scan("still"))
        next(rows)
        if os.fork() == 0:
            for use in (rows.__next__, orders.scan, lambda: orders.delete(("still", 1))):
                with pytest.raises(ClosedError, match="forked"):
                    use()
            if engine == "lmdb":
                assert_sound(lexkey.open(path, sync=False))
            elif engine is not None:
                with pytest.raises(LockedError):
                    lexkey.open(path)
            if number % 2:
                db.close()
                rows.close()
                gc.collect()
            sys.exit(7)  # A plain exit, with every finalizer.
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        assert len(list(rows)) == ROWS - 1
    assert_sound(db)
    db.close()
    bustle.join()


@posix_only
def test_a_forked_child_is_refused_and_exits_without_disturbing_its_parent(store):
    run(fork_under_threads, store.location, store.engine)


def drop_an_inherited_scan(path, engine):
    db, orders = open_orders(path, engine)
    db.compact()
    rows = iter(orders.scan("still"))
    next(rows)
    old_files = {name for name in os.listdir(path) if name.endswith((".sst", ".ldb", ".mdb"))}
    orders.delete_range("still")
    db.compact()  # Only the scan needs the old files now.
    # RocksDB may still be deleting newer files, which the compaction has made and used up.
    kept = old_files.intersection(os.listdir(path))
    assert kept
    if os.fork() == 0:
        del rows
        os._exit(0)
    assert os.wait()[1] == 0
    assert (kept.difference(os.listdir(path)), len(list(rows))) == (set(), ROWS - 1)


@posix_only
def test_a_child_that_drops_an_inherited_scan_deletes_no_file(disk_store):
    run(drop_an_inherited_scan, disk_store.location, disk_store.engine)


def fork_in_a_transaction(path, engine):
    db, orders = open_orders(path, engine)
    try:
        with db.transaction():
            orders.put(Order("forked", 1))
            if (child := os.fork()) != 0:
                assert os.wait()[1] == 0
                assert orders["forked", 1].id == 1
                raise LookupError
    except ClosedError:
        assert child == 0
    except LookupError:
        assert orders.get(("forked", 1)) is None
    else:
        pytest.fail("the child committed its parent's transaction")


@posix_only
def test_a_child_forked_in_a_transaction_cannot_commit_it(disk_store):
    run(fork_in_a_transaction, disk_store.location, disk_store.engine)


def use_a_store_of_its_own(path, engine):
    db, orders = open_orders(path, engine)
    for n in range(15):
        orders.put_many(Order("busy", k, receipt=f"{n}.{k}") for k in range(100))
    db.compact()
    assert_sound(db)
    db.close()


def miss_the_engines_threads(path, engine):
    with pytest.raises(lexkey.StoreError, match=r"forked.*spawn"):
        use_a_store_of_its_own(path, engine)
    if engine == "rocksdb":
        with lexkey.open(path, read_only=True) as db:
            assert db.check() == []


def fork_workers(path, engine):
    def in_a_worker(job):
        worker = multiprocessing.get_context("fork").Process(target=job, args=(path, engine))
        worker.start()
        worker.join()
        assert worker.exitcode == 0

    in_a_worker(use_a_store_of_its_own)
    use_a_store_of_its_own(path, engine)
    in_a_worker(use_a_store_of_its_own if engine == "lmdb" else miss_the_engines_threads)


@posix_only
def test_a_forked_worker_opens_a_store_or_is_told_why_it_would_hang(disk_store):
    run(fork_workers, disk_store.location, disk_store.engine)


def leave_a_child_running(path, engine):
    db, _ = open_orders(path, engine)
    child_is_ready, tell = os.pipe()
    if os.fork() == 0:
        os.write(tell, b".")
        sys.stdin.read()
        os._exit(0)
    os.read(child_is_ready, 1)
    with db.transaction():
        print("holding")
        signal.pause()


@posix_only
def test_a_child_that_outlives_its_killed_parent_holds_no_lock(disk_store):
    with running(leave_a_child_running, disk_store.location, disk_store.engine) as parent:
        parent.kill()
        parent.wait()
        assert_sound(disk_store.open(timeout=0))


def collect_at_every_turn(path, engine):
    def litter():
        db, orders = open_orders(path + "-litter", engine)
        cycle = [db, iter(orders.scan()), iter(orders.index("by_receipt").scan())]
        next(cycle[1])
        cycle.append(cycle)

    db, orders = open_orders(path, engine)
    gc.freeze()
    for threshold in range(1, 40, 3):
        gc.disable()
        litter()
        for _ in range(5):
            cycle = [iter(orders.scan())]
            next(cycle[0])
            cycle.append(cycle)
        del cycle
        gc.set_threshold(gc.get_count()[0] + threshold, 1, 1)
        gc.enable()
        orders.put(Order("still", 1, receipt=str(threshold)))
        assert_sound(db)
        gc.collect()


def test_the_collector_may_finalize_databases_and_scans_during_any_call(disk_store):
    run(collect_at_every_turn, disk_store.location, disk_store.engine)


def test_a_scan_or_keyspace_outlives_its_dropped_database(disk_store):
    orders = open_orders(disk_store.location, disk_store.engine)[1]
    rows = iter(orders.scan())
    del orders
    gc.collect()
    assert len(list(rows)) == ROWS
    del rows
    assert_sound(disk_store.open())  # Without the collector: no cycle keeps the lock.


def close_from_a_signal_handler(path, engine):
    for delay in range(1, 12 * EFFORT):
        db, orders = open_orders(path, engine)
        assert_sound(db)
        signal.signal(signal.SIGALRM, lambda *_, db=db: db.close())
        signal.setitimer(signal.ITIMER_REAL, delay % 50 / 3000 + 1e-4)
        with pytest.raises(ClosedError):
            while True:
                orders.put_many(Order("busy", n) for n in range(10))
                assert len(list(orders.scan("still"))) == ROWS


@posix_only
def test_a_signal_handler_may_close_the_database_during_a_call(disk_store):
    run(close_from_a_signal_handler, disk_store.location, disk_store.engine)


def test_closing_while_a_rocksdb_view_is_being_made_leaves_no_lock(store_on, monkeypatch):
    store = store_on("rocksdb")
    from lexkey.backends.rocksdb.store import RocksStore

    db, make_reader = store.open(), RocksStore.reader
    numbers = db.keyspace("k", key={"n": int})
    with monkeypatch.context() as patch, pytest.raises(ClosedError):
        # As a signal handler would, between the engine's call and the view's being listed.
        patch.setattr(RocksStore, "reader", lambda *given: (make_reader(*given), db.close())[0])
        numbers.scan().first()
    assert store.open()["k"].scan().first() is None
