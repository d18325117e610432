"""Owns a backend, so that no adapter has to: closing, forking, exiting and error translation."""

import atexit
import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from lexkey.backends.contract import Backend, Batch, Chunk, View, Writer, is_empty
from lexkey.backends.gate import Gate
from lexkey.backends.kernel import Guard
from lexkey.backends.weak_group import WeakGroup
from lexkey.errors import ClosedError, LexKeyError, TransactionError

_T = TypeVar("_T")


class Revocable(Protocol):
    def revoke(self) -> None:
        """Drop whatever was read ahead, so that the next use finds the source gone."""


class Handle(Guard):
    """The only way to a backend. Every method is thread-safe and raises only lexkey's errors."""

    _released = True  # Until `__init__` has finished.

    def __init__(self, backend: Backend, timeout: float) -> None:
        self.gate = Gate()
        super().__init__(self.gate.lane, backend.get)
        self.backend = backend
        self.timeout = timeout
        self.iterations: WeakGroup[Revocable] = WeakGroup()
        self._views: WeakGroup[GuardedView] = WeakGroup()
        self._closing = threading.RLock()
        self._released = False
        _open_handles.add(self)

    def translated(self, error: Exception) -> Exception:
        if isinstance(error, LexKeyError | MemoryError):
            return error
        if self.closed_because is not None:
            translated: Exception = ClosedError(self.closed_because)
        else:
            translated = self.backend.translate(error)
        translated.__cause__ = error
        return translated

    def _guard(self, open_view: Callable[..., View], *arguments: Any) -> "GuardedView":
        view = GuardedView(self, open_view(*arguments))
        self._views.add(view)
        return view

    def snapshot(self, stop: bytes | None = None) -> "GuardedView":
        return self.call(self._guard, self.backend.snapshot, stop)

    def glance(self, work: Callable[[View], _T]) -> _T:
        """Run `work` on a bare snapshot, within one call. It must run none of the user's code."""
        result: _T = self.call(self._glance, work)
        return result

    def _glance(self, work: Callable[[View], _T]) -> _T:
        view = self.backend.snapshot()
        try:
            return work(view)
        finally:
            view.close()

    def begin(self) -> "GuardedView":
        return self.call(self._guard, self.backend.begin)

    def _refuse(self, reason: str) -> None:
        self.closed_because = self.closed_because or reason
        for iteration in self.iterations.members():
            iteration.revoke()

    def close(self) -> None:
        """Wait for calls in flight, then free every view and the backend. Safe to repeat."""
        self._refuse("the database is closed")
        if self._released:
            return
        self.gate.drain()
        self._release()

    def _release(self) -> None:
        with self._closing:
            if self._released:
                return
            try:
                for view in self._views.members():
                    with contextlib.suppress(Exception):  # The backend's close frees it anyway.
                        view.release()
                self.backend.close()
                self._released = True
            except Exception as error:
                self._released = True
                raise error if isinstance(error, LexKeyError) else self.backend.translate(error)  # noqa: B904

    def __del__(self) -> None:
        # No call can be in flight, and waiting for one inside the collector could deadlock.
        if not self._released:
            self._release()

    def abandon(self) -> None:
        """In a forked child: refuse every use, and leave the parent's store alone."""
        self._refuse("the database was opened before this process forked; open it again here")
        if not self._released:
            self._released = True
            self.backend.abandon()


class GuardedView(Writer):
    """An adapter's view, made safe to share between threads and to use after it is closed."""

    def __init__(self, handle: Handle, view: View) -> None:
        self._handle = handle
        self._view: View | None = view
        self._lock = threading.RLock()

    def _call(self, method: str, *arguments: Any) -> Any:
        handle = self._handle
        with handle.gate.lane.lock, self._lock:
            if handle.closed_because is not None:
                raise ClosedError(handle.closed_because)
            if self._view is None:
                raise TransactionError("the transaction or snapshot has ended")
            try:
                return getattr(self._view, method)(*arguments)
            except Exception as error:
                raise handle.translated(error)  # noqa: B904

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._call("get", key)
        return value

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._call("get_many", keys) if keys else []

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        if limit < 1 or is_empty(start, stop):
            return [], [], False
        chunk: Chunk = self._call("read", start, stop, reverse, limit, with_values)
        return chunk

    def count(self, start: bytes, stop: bytes | None) -> int:
        return 0 if is_empty(start, stop) else self._call("count", start, stop)

    def commit(self, batch: Batch) -> None:
        self._call("commit", batch)

    def release(self) -> None:
        view, self._view = self._view, None
        if view is not None:
            view.close()

    def close(self) -> None:
        if self._view is None:
            return
        handle = self._handle
        with handle.gate.lane.lock, self._lock:
            # Once the handle is closing, it frees its views itself.
            if handle.closed_because is None:
                try:
                    self.release()
                except Exception as error:
                    raise handle.translated(error)  # noqa: B904


_open_handles: WeakGroup[Handle] = WeakGroup()
_forking = threading.RLock()
_shut_for_fork: list[Handle] = []


@atexit.register
def _close_all() -> None:
    # Daemon threads still run now. They must get errors before the engines are unloaded.
    with contextlib.ExitStack() as stack:
        for handle in _open_handles.members():
            stack.callback(handle.close)


def _reopen_gates() -> None:
    while _shut_for_fork:
        _shut_for_fork.pop().gate.reopen()


def _before_fork() -> None:
    """Wait until no other thread is inside an engine, so that the child inherits a sound one."""
    _forking.acquire()
    while True:
        _shut_for_fork[:] = _open_handles.members()
        if all(handle.gate.shut(wait=0.5) for handle in _shut_for_fork):
            return
        _reopen_gates()  # The thread that we wait for may itself wait at a gate that we hold.


def _after_fork_in_parent() -> None:
    _reopen_gates()
    _forking.release()


def _after_fork_in_child() -> None:
    _after_fork_in_parent()
    for handle in _open_handles.members():
        handle.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
