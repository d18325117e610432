"""Bounds the cost of dead entries, by skipping empty ranges and compacting slow ones.

A deleted or overwritten row stays in the engine until a compaction, and every scan that passes
steps over it. The engines compact by the bytes written, so that may take millions of small writes.
Neither binding tells how many entries a read stepped over, so reads are timed.
"""

import _thread
import contextlib
import threading
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from lexkey.backends.contract import Backend, Chunk, View

SLOW = 10e-6
"""No read that takes fewer seconds than this is worth a second look."""
_PER_ROW, _PER_BYTE = 1.5e-6, 2e-9
_LEAST_PATIENCE, _MOST_PATIENCE = 0.002, 10.0


def fair_time(chunk: Chunk, took: float) -> float:
    """The seconds that reading this chunk should take. Bytes are summed only if it `took` more."""
    keys, values, _ = chunk
    seconds = SLOW + len(keys) * _PER_ROW
    if took > seconds:
        seconds += (sum(map(len, keys)) + sum(map(len, values))) * _PER_BYTE
    return seconds


class SlowRead(NamedTuple):
    """Enough of a read to repeat it, without values, which could take much memory."""

    promised_stop: bytes | None
    """The `stop` that its snapshot was given. Without one, RocksDB steps over more entries."""
    start: bytes
    stop: bytes | None
    reverse: bool
    limit: int
    fair_time: float

    def _repeat(self, view: View) -> Chunk:
        return view.read(self.start, self.stop, self.reverse, self.limit, False)

    def time_on(self, backend: Backend) -> float:
        """The least CPU time of three tries. CPU time leaves out the disk and other threads."""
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
            # Back off if it did not help: a cold disk or an old snapshot may be the cause.
            patience = took if has_helped else min(2 * self._patience, _MOST_PATIENCE) + took
            self._patience, self._lost = max(patience, _LEAST_PATIENCE), 0.0
            self._is_started = False


_MOST_SPANS = 4096
_START, _STOP = attrgetter("start"), attrgetter("stop")


class Span(NamedTuple):
    """No version of the store from `since` on has a row in `[start, stop)`."""

    start: bytes
    stop: bytes
    since: int
    reverse: bool
    """Whether the read that found it came from above."""


class EmptySpans:
    """Ranges that have no rows, such as the front of a queue, which a read can seek past.

    Any thread may `propose` or `skip`. Only the writer changes the spans, so none takes a lock.
    """

    def __init__(self) -> None:
        self.spans: list[Span] = []
        """Disjoint, in key order."""
        self.proposed: deque[Span] = deque(maxlen=64)

    def propose(self, span: Span) -> None:
        """Offer a span that a read of version `since` found empty. The next commit decides."""
        if span.start < span.stop:
            self.proposed.append(span)

    def skip(
        self, start: bytes, stop: bytes | None, reverse: bool, version: int
    ) -> tuple[bytes, bytes | None]:
        """The range without a span at the end where its read begins. It may be empty or crossed."""
        try:
            if not reverse:
                span = self.spans[bisect_right(self.spans, start, key=_STOP)]
                if span.start <= start < span.stop and span.since <= version:
                    return span.stop, stop
            elif stop is not None:
                span = self.spans[bisect_left(self.spans, stop, key=_STOP)]
                if span.start < stop <= span.stop and span.since <= version:
                    return start, span.start
        except IndexError:  # No span lies that far up, or the writer has just removed one.
            pass
        return start, stop

    def before_commit(self, version: int, keys: list[bytes]) -> None:
        """Make the spans of `version` hold for a commit that puts these keys, which are sorted."""
        while self.proposed:
            if (span := self.proposed.popleft()).since == version:
                self._add(span)
        spans, position = self.spans, 0
        while position < len(keys):
            number = bisect_right(spans, keys[position], key=_STOP)
            if number == len(spans):
                return
            span = spans[number]
            first = bisect_left(keys, span.start, position)
            position = bisect_left(keys, span.stop, first)
            if first < position:  # Keep the side on which reads begin.
                if span.reverse:
                    span = span._replace(start=keys[position - 1] + b"\0")
                else:
                    span = span._replace(stop=keys[first])
                spans[number : number + 1] = [span] if span.start < span.stop else []

    def _add(self, span: Span) -> None:
        if len(self.spans) >= _MOST_SPANS:
            self.spans.clear()
        first = bisect_right(self.spans, span.start, key=_STOP)
        end = bisect_left(self.spans, span.stop, key=_START)
        if first < end:
            start, stop = self.spans[first].start, self.spans[end - 1].stop
            span = span._replace(start=min(start, span.start), stop=max(stop, span.stop))
        self.spans[first:end] = [span]
