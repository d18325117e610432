"""Owns a backend, so that no adapter has to: calling it, closing it and translating its errors."""

import contextlib
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from lexkey.backends.contract import Backend, View
from lexkey.errors import ClosedError, LexKeyError
from lexkey.structures.weak_group import WeakGroup
from lexkey.transactions.gate import Gate
from lexkey.transactions.guarded_view import GuardedView
from lexkey.transactions.kernel import Guard
from lexkey.transactions.process_hooks import open_engines


class Revocable(Protocol):
    def revoke(self) -> None:
        """Drop whatever was read ahead, so that the next use finds the source gone."""


class Engine(Guard):
    """The only way to a backend. Every method is thread-safe and raises only lexkey's errors."""

    _released = True  # Until `__init__` has finished.

    def __init__(self, backend: Backend, timeout: float) -> None:
        self.gate = Gate()
        super().__init__(self.gate.lane, backend.get)
        self.backend = backend
        self.timeout = timeout
        self.iterations: WeakGroup[Revocable] = WeakGroup()
        self.views: dict[weakref.ref[GuardedView], View] = {}
        """The open views. They are held here so that none is freed outside the gate: a binding
        that frees one while another thread closes the store can crash."""
        self._closing = threading.RLock()
        self._released = False
        open_engines.add(self)

    def translated(self, error: Exception) -> Exception:
        if isinstance(error, LexKeyError | MemoryError):
            return error
        if self.closed_because is not None:
            translated: Exception = ClosedError(self.closed_because)
        else:
            translated = self.backend.translate(error)
        translated.__cause__ = error
        return translated

    def _guard(self, open_view: Callable[..., View], *arguments: Any) -> GuardedView:
        return GuardedView(self, open_view(*arguments))

    def free_view(self, owner: weakref.ref[GuardedView]) -> None:
        """Close the view of an owner that was closed or dropped. A closing engine does it later."""
        with self.gate.lane.lock:
            if self.closed_because is None and (view := self.views.pop(owner, None)) is not None:
                try:
                    view.close()
                except Exception as error:
                    raise self.translated(error)  # noqa: B904

    def snapshot(self, stop: bytes | None = None) -> GuardedView:
        return self.call(self._guard, self.backend.snapshot, stop)

    def begin(self) -> GuardedView:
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
            self._release()

    def abandon(self) -> None:
        """In a forked child: refuse every use, and leave the parent's store alone."""
        self._refuse("the database was opened before this process forked; open it again here")
        if not self._released:
            self._released = True
            self.backend.abandon()
