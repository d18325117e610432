"""Owns a backend, so that no adapter has to: calling it, closing it and translating its errors."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Iterator

from lexkey.backends.contract import Backend
from lexkey.errors import ClosedError, LexKeyError, LockedError, ReadOnlyError
from lexkey.structures.weak_group import WeakGroup
from lexkey.transactions.kernel import EngineCalls

_SHUTTING_SECONDS = 0.5
"""How long to wait for one thread's lock. That thread may be blocked by a lock that the waiter has
taken already, so the waiter then gives them all back and starts again."""

last_ending = [object()]
"""Its item is replaced whenever a database is closed or a scope ends. While the item is the same,
an iterator knows that its own database and scope are still open, without asking them."""


class _Lane(threading.local):
    """Each thread holds a lock of its own during a call, so holding them all keeps calls out.

    A shared counter would do the same, but Ctrl-C can strike between a count and its `try`,
    whereas `with` on a built-in lock always releases.
    """

    def __init__(self, lanes: "WeakGroup[threading.RLock]", joining: "threading.RLock") -> None:
        self.lock = threading.RLock()
        with joining:
            lanes.add(self.lock)


class Engine(EngineCalls):
    """The only way to a backend. Every method is thread-safe and raises only lexkey's errors."""

    _released = True  # Until `__init__` has finished.

    def __init__(self, backend: Backend, timeout: float) -> None:
        self._lanes: WeakGroup[threading.RLock] = WeakGroup()
        self._joining = threading.RLock()
        super().__init__(backend, _Lane(self._lanes, self._joining))
        self.timeout = timeout
        self._closing = threading.RLock()
        self._released = False
        _open_engines.add(self)

    def translated(self, error: Exception) -> Exception:
        if isinstance(error, LexKeyError | MemoryError):
            return error
        if self.closed_because is not None:
            translated: Exception = ClosedError(self.closed_because)
        else:
            translated = self.backend.translate(error)
        translated.__cause__ = error
        return translated

    def check_writable(self) -> None:
        if self.backend.read_only:
            self.check_open()
            raise ReadOnlyError("the database was opened with read_only=True")

    def shut(self, held: "list[threading.RLock]") -> bool:
        """Try to take every thread's lock, listing them in `held`. Always `_reopen` it later."""
        if not _take(self._joining, held):
            return False
        return all(_take(lock, held) for lock in self._lanes.members())

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """A `with` block in which no other thread is in a call. It waits up to the timeout."""
        deadline = time.monotonic() + self.timeout
        held: list[threading.RLock] = []
        try:
            while not self.shut(held):
                _reopen(held)
                self.check_open()
                if time.monotonic() >= deadline:
                    raise LockedError(
                        f"another thread has been inside the engine for over {self.timeout:g} s"
                    )
            yield
        finally:
            _reopen(held)

    def _refuse(self, reason: str) -> None:
        self.closed_because = self.closed_because or reason
        last_ending[0] = object()

    def close(self) -> None:
        """Wait for calls in flight, then free every view and the backend. Safe to repeat."""
        self._refuse("the database is closed")
        if self._released:
            return
        for lock in self._lanes.members():
            with lock:
                pass
        self._release()

    def _release(self) -> None:
        with self._closing:
            if self._released:
                return
            try:
                while self.views:
                    with contextlib.suppress(Exception):  # The backend's close frees it anyway.
                        self.views.popitem()[1].close()
                self.backend.close()
                self._released = True
            except Exception as error:
                self._released = True
                raise error if isinstance(error, LexKeyError) else self.backend.translate(error)  # noqa: B904

    def __del__(self) -> None:
        # No call can be in flight, and waiting for one inside the collector could deadlock.
        if not self._released:
            self.closed_because = "the database is closed"
            self._release()

    def abandon(self) -> None:
        """In a forked child: refuse every use, and leave the parent's store alone."""
        self._refuse("the database was opened before this process forked; open it again here")
        if not self._released:
            self._released = True
            self.backend.abandon()


def _take(lock: "threading.RLock", held: "list[threading.RLock]") -> bool:
    held.append(lock)  # First, so that Ctrl-C cannot leave it taken and unlisted.
    if lock.acquire(timeout=_SHUTTING_SECONDS):
        return True
    held.pop()
    return False


def _reopen(held: "list[threading.RLock]") -> None:
    while held:
        with contextlib.suppress(RuntimeError):  # Ctrl-C struck before it was taken.
            held.pop().release()


_open_engines: WeakGroup[Engine] = WeakGroup()
_forking = threading.RLock()
_held_for_fork: "list[threading.RLock]" = []


@atexit.register
def _close_all() -> None:
    # Daemon threads still run now. They must get errors before the engines are unloaded.
    with contextlib.ExitStack() as stack:
        for engine in _open_engines.members():
            stack.callback(engine.close)


def _before_fork() -> None:
    """Wait until no other thread is inside an engine, so that the child inherits a sound one."""
    _forking.acquire()
    while not all(engine.shut(_held_for_fork) for engine in _open_engines.members()):
        _reopen(_held_for_fork)


def _after_fork_in_parent() -> None:
    _reopen(_held_for_fork)
    _forking.release()


def _after_fork_in_child() -> None:
    _after_fork_in_parent()
    for engine in _open_engines.members():
        engine.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
