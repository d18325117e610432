"""Ctrl-C at every point where Python can deliver it leaves no lock held and no half commit."""

import _thread
import contextlib
import gc
import itertools
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from robustness.child import EFFORT, finish, posix_only, run, start
from support.concurrency import wait_for_line
from support.orders import INDEXES, Order, orders_in

import lexkey
from lexkey import Index


class _Trip:
    # A subscript, unlike a call, is not followed by a check for signals.
    __getitem__ = staticmethod(_thread.interrupt_main)


def interrupt(action, point):
    """Run `action` with a real SIGINT at the `point`th place that checks for one.

    Returns whether it got that far, and the KeyboardInterrupt if one came out.
    """
    left, trip, is_over = point + 1, _Trip(), False

    def handler(*_):
        nonlocal left
        if not is_over:
            left -= 1
            if left == 0:
                raise KeyboardInterrupt
            trip[signal.SIGINT]

    signal.signal(signal.SIGINT, handler)
    try:
        trip[signal.SIGINT]
        action()
        is_over = True
    except KeyboardInterrupt as error:
        return True, error
    finally:
        is_over = True
    return left == 0, None


def ignore_interrupted_finalizers():
    """Python reports and drops whatever a finalizer raises, Ctrl-C included."""
    sys.unraisablehook = lambda event: (
        event.exc_type is KeyboardInterrupt or sys.__unraisablehook__(event)
    )


def interrupt_every_use(location, engine):
    ignore_interrupted_finalizers()
    warnings.filterwarnings("ignore", "a db.begin.. transaction was dropped")
    options = {"max_readers": 16} if engine == "lmdb" else None  # So that leaked readers show.
    db = lexkey.open(location, engine, sync=False, timeout=0.5, options=options)
    orders = orders_in(db)
    notes = db.keyspace("notes", key={"tenant": str}, value=int)
    beats = db.keyspace("beats", key={"thread": str}, value=int)
    other_thread = ThreadPoolExecutor(1)

    def reset():
        with db.transaction():
            db.purge({"tenant": "acme"})
            orders.put_many(Order("acme", n, receipt=str(n)) for n in (1, 2))
            notes["acme"] = 0

    def state():
        return list(orders.scan()), list(notes.scan())

    def transaction():
        with db.transaction():
            notes["acme"] = 1
            with db.transaction():
                notes["acme"] += notes.scan().count()

    def begin():
        with db.begin() as tx:
            tx[notes]["acme"] += tx[notes].scan().count()

    def snapshot():
        with db.snapshot():
            return notes["acme"], list(notes.scan())

    def build_index():
        orders_in(db, {"late": Index("id")}).drop_index("late")

    uses = {
        "put": lambda: notes.put("acme", 1),
        "indexed put": lambda: orders.put(Order("acme", 1, receipt="new")),
        "transaction": transaction,
        "begin": begin,
        "purge": lambda: db.purge({"tenant": "acme"}),
        "snapshot": snapshot,
        "index scan": lambda: list(orders.index("by_receipt").scan()),
        "page": lambda: orders.scan().page(1),
        "build_index": build_index,
    }
    for name, use in uses.items():
        reset()
        before = state()
        use()
        after = state()
        reset()
        # The long ones pass through the same locking as the short ones, many times over.
        stride = 1 if EFFORT > 1 else {"begin": 3, "purge": 5, "build_index": 97}.get(name, 1)
        for point in itertools.count(0, stride):
            # The error stays alive meanwhile, with its frames, as it does at a prompt.
            struck, error = interrupt(use, point)
            try:
                beats["main"] = point
                assert other_thread.submit(beats.get, "main").result() == point
                other_thread.submit(beats.put, "other", point).result()
                now = state()
                assert now in (before, after) if error else now == after
                if now != before or name == "build_index":
                    assert db.check() == []
                    with contextlib.suppress(KeyError):
                        orders.drop_index("late")
                    reset()
            except Exception as failure:
                raise AssertionError(f"after Ctrl-C at point {point} of {name}") from (
                    error or failure
                )
            if not struck:
                break
        assert point > 20, (name, point)
        print(name, point)
    assert db["orders"].index("by_customer").scan().count() == len(INDEXES)
    db.close()
    lexkey.open(location, engine).close()


def test_ctrl_c_anywhere_in_a_write_transaction_or_scan(store):
    run(interrupt_every_use, store.location, store.engine)


def interrupt_opening_and_closing(path, engine):
    ignore_interrupted_finalizers()

    def open_numbers():
        db = lexkey.open(path, engine, sync=False)
        return db, db.keyspace("numbers", key={"n": int}, value=int)

    open_numbers()[1][1] = 1
    gc.freeze()
    stride = 1 if EFFORT > 1 or engine == "lmdb" else 7
    for point in itertools.count(0, stride):
        struck = interrupt(lambda: lexkey.open(path, engine, sync=False).close(), point)[0]
        gc.collect()
        db, numbers = open_numbers()
        assert numbers[1] == 1
        db.close()
        if not struck:
            break
    for point in itertools.count(0, stride):
        db, numbers = open_numbers()
        rows = iter(numbers.scan())
        struck, _error = interrupt(db.close, point)
        db.close()
        with contextlib.suppress(lexkey.ClosedError):
            assert next(rows) == ((1,), 1)
        if not struck:
            break


def test_ctrl_c_anywhere_in_open_or_close(disk_store):
    run(interrupt_opening_and_closing, disk_store.location, disk_store.engine)


def wait_for_the_lock(path, rival):
    db = lexkey.open(path, sync=False, timeout=3600)
    numbers = db.keyspace("numbers", key={"n": int}, value=int)
    holding, done = threading.Event(), threading.Event()

    def hold():
        with db.transaction():
            holding.set()
            done.wait()

    if rival == "thread":
        threading.Thread(target=hold).start()
        holding.wait()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        print("waiting")
        numbers[1] = 1
    print("interrupted")
    done.set()
    numbers[2] = 2


@posix_only
@pytest.mark.parametrize("rival", ["thread", "process"])
def test_ctrl_c_ends_a_wait_for_another_writer(store_on, rival):
    store = store_on("lmdb")
    numbers = store.open().keyspace("numbers", key={"n": int}, value=int)
    with store.db.transaction() if rival == "process" else contextlib.nullcontext():
        waiter = start(wait_for_the_lock, store.location, rival)
        assert waiter.stdout.readline() == "waiting\n"
        time.sleep(0.1)
        waiter.send_signal(signal.SIGINT)
        assert waiter.stdout.readline() == "interrupted\n"
    finish(waiter)
    assert dict(numbers.scan()) == {(2,): 2}


def signal_compiled_loops(path):
    """`interrupt_main` wakes no system call, so a loop sees it only if it looks."""
    ignore_interrupted_finalizers()
    db = lexkey.open(path, sync=False, timeout=20)
    numbers = db.keyspace("numbers", key={"n": int}, value=int)
    numbers.put_many((n, n) for n in range(50_000))

    def places_to_stop(rows):
        scan = numbers.scan(upper=rows).where(lexkey.col("value") < 0)
        scan.count()  # The first use prepares its plan.
        return next(point for point in itertools.count() if not interrupt(scan.count, point)[0])

    assert places_to_stop(50_000) > places_to_stop(10_000)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    has_given_up = threading.Event()

    def hold_until_it_gives_up():
        with db.transaction():
            wait_for_line(db, 2)
            _thread.interrupt_main()
            return has_given_up.wait(10)

    holder = ThreadPoolExecutor(1).submit(hold_until_it_gives_up)
    wait_for_line(db, 1)
    with pytest.raises(KeyboardInterrupt):
        numbers[1] = -1
    has_given_up.set()
    assert holder.result() and numbers[1] == 1


def test_ctrl_c_reaches_a_long_filter_and_a_wait_that_it_does_not_wake(tmp_path):
    run(signal_compiled_loops, tmp_path / "store")
