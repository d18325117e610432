"""Threads call an engine at once, and nothing is closed or freed under one of their calls."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from lexkey import LockedError, TransactionError
from lexkey.backends.contract import CHUNK_BYTES, Batch
from lexkey.backends.memory import MemoryBackend
from lexkey.backends.opening import open_backend
from lexkey.backends.settings import Settings
from lexkey.transactions.engine import Engine


@pytest.fixture
def handle(disk_store):
    handle = Engine(open_backend(disk_store.location, disk_store.engine, Settings(sync=False)), 30)
    yield handle
    handle.close()


def watched_snapshot(handle):
    """A snapshot, and a weak reference to the adapter's view inside it."""
    snapshot = handle.snapshot()
    [inner] = handle.views.values()
    return snapshot, weakref.ref(inner)


def test_a_dropped_view_is_freed_at_once_unless_another_thread_is_alone(handle):
    snapshot, inner = watched_snapshot(handle)
    dropper = threading.Thread(target=[snapshot].clear)
    del snapshot
    with handle.alone():
        dropper.start()
        dropper.join(0.1)
        survived = inner() is not None
    dropper.join()
    assert (survived, inner()) == (True, None)


@pytest.mark.parametrize("closed_first", [False, True])
def test_a_view_dropped_during_close_is_left_for_close_to_free(handle, closed_first):
    snapshot, inner = watched_snapshot(handle)
    closer = threading.Thread(target=handle.close)
    with handle.lane.lock:  # As a call in flight does, this keeps `close` waiting.
        closer.start()
        while handle.closed_because is None:
            time.sleep(0.001)
        if closed_first:
            snapshot.close()
        del snapshot
        survived = inner() is not None
    closer.join()
    assert (survived, inner()) == (True, None)


def test_threads_call_at_the_same_time():
    both_inside, engine = threading.Barrier(2, timeout=10), Engine(MemoryBackend(), 30)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            assert sorted(pool.map(engine.call, [both_inside.wait] * 2)) == [0, 1]


def test_being_alone_and_closing_wait_for_a_call_by_a_later_thread():
    inside, may_leave, engine = threading.Event(), threading.Event(), Engine(MemoryBackend(), 0.1)
    engine.get_many([b"key"])
    with ThreadPoolExecutor(2) as pool:
        slow = pool.submit(engine.call, lambda: inside.set() or may_leave.wait(10))
        assert inside.wait(10)
        with pytest.raises(LockedError), engine.alone():
            pass
        closing = pool.submit(engine.close)
        assert not wait([closing], timeout=0.1).done
        may_leave.set()
        assert (slow.result(10), closing.result(10)) == (True, None)


def test_threads_take_turns_on_one_view():
    engine, users = Engine(MemoryBackend(), 30), []
    view = engine.snapshot()

    def get(key):
        users.append(key)
        time.sleep(0.0005)
        return b"%d" % len(users), users.pop()

    next(iter(engine.views.values())).get = lambda key: b"".join(get(key))
    keys = [b"%d" % n for n in range(200)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(view.get, keys)) == [b"1" + key for key in keys]
    view.close()
    with pytest.raises(TransactionError):
        view.get(b"0")


def test_a_writer_remembers_a_bounded_amount_of_what_it_reads():
    engine, asked = Engine(MemoryBackend(), 30), []
    engine.begin().commit(Batch(puts={b"small": b"1", b"large": bytes(CHUNK_BYTES)}))
    writer = engine.begin()
    [inner] = engine.views.values()
    inner.get_many = lambda keys: asked.extend(keys) or engine.get_many(keys)
    for _ in range(2):
        assert writer.get_many([b"small", b"absent"]) == [b"1", None]
    assert writer.get_many([b"large", b"small"]) == [bytes(CHUNK_BYTES), b"1"]
    assert writer.get_many([b"large"]) == [bytes(CHUNK_BYTES)]
    assert asked == [b"small", b"absent", b"large", b"large"]
