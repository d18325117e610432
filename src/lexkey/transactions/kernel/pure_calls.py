"""The steps that every call into an engine takes, in plain Python."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from lexkey.backends.contract import CHUNK_BYTES, Backend, Batch, Chunk, Range, Read, View, Writer
from lexkey.backends.kernel import read_ranges
from lexkey.errors import ClosedError, TransactionError
from lexkey.structures.byte_range import is_empty

_T = TypeVar("_T")

FEW_KEYS = 8
"""A view remembers the answer to a `get_many` of up to this many keys."""
REMEMBERED_OVERHEAD = 128
"""About the bytes that it takes to remember a row, apart from its key and value."""
VIEW_ENDED = "the transaction or snapshot has ended"


class EngineCalls:
    """The part of `Engine` that is compiled. `lane.lock` is the calling thread's own lock."""

    def __init__(self, backend: Backend, lane: Any) -> None:
        self.backend = backend
        self.lane = lane
        self.closed_because: str | None = None
        self.views: dict[int, View] = {}
        """The adapter's open views, by `id`. They are held here so that none is freed outside a
        lane: a binding that frees one while another thread closes the store can crash."""

    @abstractmethod
    def translated(self, error: Exception) -> Exception:
        """What to raise for an error from the backend."""

    def check_open(self) -> None:
        if self.closed_because is not None:
            raise ClosedError(self.closed_because)

    def call(self, method: Callable[..., _T], *arguments: Any) -> _T:
        """Run a method of the backend, unless it is closed; it will not be until this returns."""
        with self.lane.lock:
            self.check_open()
            try:
                return method(*arguments)
            except Exception as error:
                raise self.translated(error)  # noqa: B904

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The latest values of a few keys, at one moment."""
        return self.call(self.backend.get_many, keys)

    def snapshot(self, stop: bytes | None = None) -> "EngineView":
        """A view of this moment. `stop`, if given, promises no read at or above it."""
        return self.call(lambda: EngineView(self, self.backend.snapshot(stop)))

    def begin(self) -> "EngineView":
        """A view that can commit, and that remembers. The caller has the writer's lock."""
        view = self.call(lambda: EngineView(self, self.backend.begin()))
        view.remember()
        return view


class EngineView(Writer):
    """An adapter's view, made safe to share between threads, to drop, and to use once closed."""

    _view: View | None = None
    _remembered: dict[bytes, bytes | None] | None = None
    _remembered_bytes = 0
    is_lent = False
    """If true, `close` does nothing, and whoever lent the view calls `free`."""

    def __init__(self, engine: EngineCalls, view: View) -> None:
        self._engine = engine
        self._lock = threading.RLock()
        self._view = engine.views[id(view)] = view

    def remember(self) -> None:
        """From now on, keep the latest answers of `get`, and of `get_many` of a few keys."""
        self._remembered = {}

    def _call(self, work: Callable[[Writer], _T]) -> _T:
        engine = self._engine
        with engine.lane.lock, self._lock:
            engine.check_open()
            if self._view is None:
                raise TransactionError(VIEW_ENDED)
            try:
                return work(cast(Writer, self._view))
            except Exception as error:
                raise engine.translated(error)  # noqa: B904

    def _recall(self, view: View, keys: Sequence[bytes]) -> list[bytes | None]:
        remembered = self._remembered
        if remembered is None or len(keys) > FEW_KEYS:
            return view.get_many(keys)
        if unknown := [key for key in keys if key not in remembered]:
            for key, value in zip(unknown, view.get_many(unknown), strict=True):
                remembered[key] = value
                self._remembered_bytes += len(key) + len(value or b"") + REMEMBERED_OVERHEAD
        if self._remembered_bytes > CHUNK_BYTES:
            self._remembered, self._remembered_bytes = {}, 0
        return [remembered[key] for key in keys]

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._call(lambda view: self._recall(view, keys)) if keys else []

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._call(lambda view: view.get_some(keys)) if keys else []

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        if limit < 1 or is_empty(start, stop):
            return [], [], False
        return self._call(lambda view: view.read(start, stop, reverse, limit, with_values))

    def read_many(
        self, ranges: Sequence[Range], reverse: bool, limit: int, with_values: bool
    ) -> list[Chunk]:
        if limit < 1 or not ranges or any(is_empty(*each) for each in ranges):
            return read_ranges(self.read, ranges, reverse, limit, with_values)
        return self._call(lambda view: view.read_many(ranges, reverse, limit, with_values))

    def run_reads(self, job: Callable[[Read], _T]) -> _T:
        return self._call(lambda view: view.run_reads(job))

    def count(self, start: bytes, stop: bytes | None) -> int:
        return 0 if is_empty(start, stop) else self._call(lambda view: view.count(start, stop))

    def commit(self, batch: Batch) -> None:
        self._call(lambda view: view.commit(batch))

    def track(self) -> tuple[int, int]:
        return self._call(lambda view: view.track())

    def close(self) -> None:
        if not self.is_lent:
            self.free()

    def free(self) -> None:
        """Close the adapter's view, unless a closing engine will. Safe to repeat."""
        if self._view is None:
            return
        engine = self._engine
        with engine.lane.lock, self._lock:
            number, self._view, self._remembered = id(self._view), None, None
            if engine.closed_because is None and number in engine.views:
                try:
                    engine.views.pop(number).close()
                except Exception as error:
                    raise engine.translated(error)  # noqa: B904

    __del__ = free
