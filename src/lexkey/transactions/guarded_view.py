"""An adapter's view, as the rest of lexkey gets it."""

import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lexkey.backends.contract import Batch, Chunk, View, Writer
from lexkey.errors import ClosedError, TransactionError
from lexkey.structures.byte_range import is_empty

if TYPE_CHECKING:
    from lexkey.transactions.engine import Engine


class GuardedView(Writer):
    """It is safe to share between threads and to use after it is closed."""

    def __init__(self, engine: "Engine", view: View) -> None:
        self._engine = engine
        self._view: View | None = view
        self._lock = threading.RLock()
        engine.views[weakref.ref(self, engine.free_view)] = view

    def _call(self, method: str, *arguments: Any) -> Any:
        engine = self._engine
        with engine.gate.lane.lock, self._lock:
            if engine.closed_because is not None:
                raise ClosedError(engine.closed_because)
            if self._view is None:
                raise TransactionError("the transaction or snapshot has ended")
            try:
                return getattr(self._view, method)(*arguments)
            except Exception as error:
                raise engine.translated(error)  # noqa: B904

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

    def close(self) -> None:
        if self._view is None:
            return
        engine = self._engine
        with engine.gate.lane.lock, self._lock:
            self._view = None
            engine.free_view(weakref.ref(self))
