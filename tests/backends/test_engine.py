"""A view is freed inside the gate or by `close`, never by a thread that merely lets go of it."""

import threading
import time
import weakref

import pytest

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
    return snapshot, weakref.ref(snapshot._view)


def test_a_dropped_view_is_freed_at_once_but_waits_at_a_shut_gate(handle):
    snapshot, inner = watched_snapshot(handle)
    dropper = threading.Thread(target=[snapshot].clear)
    del snapshot
    assert handle.gate.shut(wait=1)
    dropper.start()
    dropper.join(0.1)
    survived = inner() is not None
    handle.gate.reopen()
    dropper.join()
    assert (survived, inner()) == (True, None)


@pytest.mark.parametrize("closed_first", [False, True])
def test_a_view_dropped_during_close_is_left_for_close_to_free(handle, closed_first):
    snapshot, inner = watched_snapshot(handle)
    closer = threading.Thread(target=handle.close)
    with handle.gate.lane.lock:  # As a call in flight does, this keeps `close` waiting.
        closer.start()
        while handle.closed_because is None:
            time.sleep(0.001)
        if closed_first:
            snapshot.close()
        del snapshot
        survived = inner() is not None
    closer.join()
    assert (survived, inner()) == (True, None)
