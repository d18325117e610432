"""Compacts the ranges in which dead entries make reads slow.

A deleted or overwritten row stays in the engine until a compaction, and every scan that passes
steps over it. The engines compact by the bytes written, so that may take millions of small writes.
Neither binding tells how many entries a read stepped over, so the clock has to.
"""

import _thread
import contextlib
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from lexkey.backends.contract import Backend, Chunk, View

SLOW = 10e-6
"""No read that takes fewer seconds than this is worth a second look."""
_PER_ROW, _PER_BYTE = 1.5e-6, 2e-9
_LEAST_PATIENCE, _MOST_PATIENCE = 0.002, 10.0


def fair_time(chunk: Chunk, took: float) -> float:
    """The seconds that a chunk's rows explain. Their sizes are added up only if it `took` more."""
    keys, values, _ = chunk
    seconds = SLOW + len(keys) * _PER_ROW
    if took > seconds:
        seconds += (sum(map(len, keys)) + sum(map(len, values))) * _PER_BYTE
    return seconds


class SlowRead(NamedTuple):
    """Enough of a read to repeat it, without values, which could take much memory."""

    promised_stop: bytes | None
    """That of its view. Without one, RocksDB walks further."""
    start: bytes
    stop: bytes | None
    reverse: bool
    limit: int
    fair_time: float

    def _repeat(self, view: View) -> Chunk:
        return view.read(self.start, self.stop, self.reverse, self.limit, False)

    def time_on(self, backend: Backend) -> float:
        """Its least CPU time in three, which leaves out the disk and other threads."""
        least = float("inf")
        with contextlib.closing(backend.snapshot(self.promised_stop)) as view:
            for _ in range(3):
                began = time.thread_time()
                self._repeat(view)
                least = min(least, time.thread_time() - began)
        return least

    def keys_around(self, backend: Backend) -> tuple[bytes, bytes | None]:
        """The live keys on each side of the part of the range that it passes over."""
        with contextlib.closing(backend.snapshot()) as view:
            keys, _, more = self._repeat(view)
            start, stop = self.start, self.stop
            if more:
                start, stop = (keys[-1], stop) if self.reverse else (start, keys[-1] + b"\0")
            below = view.read(b"", start, True, 1, False)[0] if start else []
            above = [] if stop is None else view.read(stop, None, False, 1, False)[0]
        return below[0] if below else b"", above[0] if above else None


class Cleaner:
    """Once slow reads have lost about the time that a compaction takes, one runs on a thread."""

    def __init__(self) -> None:
        self.working = threading.RLock()
        """Held while the thread uses the store."""
        self.is_stopped = False
        self._is_started = False
        self._lost = 0.0
        self._patience = _LEAST_PATIENCE

    def stop(self) -> None:
        """Wait for a compaction under way, and start no other."""
        self.is_stopped = True
        with self.working:
            pass

    def is_due_after(self, seconds: float) -> bool:
        """Count a slow read."""
        self._lost += seconds
        return self._lost >= self._patience and not (self._is_started or self.is_stopped)

    def start(self, clean: Callable[[], bool]) -> None:
        """`clean` returns whether it made the read faster."""
        self._lost = 0.0
        # Unlike `Thread.start`, this does not wait, and so cannot be interrupted halfway.
        with contextlib.suppress(RuntimeError):  # The process may be ending.
            _thread.start_new_thread(self._run, (clean,))

    def _run(self, clean: Callable[[], bool]) -> None:
        self._is_started = True
        with self.working:
            began, has_helped = time.monotonic(), False
            # Whatever made it fail will be reported by the next read or write that it affects.
            with contextlib.suppress(Exception):
                has_helped = not self.is_stopped and clean()
            took = time.monotonic() - began
            # A cold disk, a busy thread or an old snapshot slows reads too, and nothing here helps.
            patience = took if has_helped else min(2 * self._patience, _MOST_PATIENCE) + took
            self._patience, self._lost = max(patience, _LEAST_PATIENCE), 0.0
            self._is_started = False
