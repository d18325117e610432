"""The engine behind `":memory:"`: a sorted dict that lasts as long as its handle."""

import threading
from collections.abc import Sequence
from operator import itemgetter

from lexkey.backends.contract import Alone, Backend, Batch, Chunk, View, Writer
from lexkey.backends.kernel import pump_iterator
from lexkey.structures.sorted_map import ABSENT, FrozenMap, SortedMap


class MapView(View):
    def __init__(self, rows: FrozenMap[bytes]) -> None:
        self._rows = rows

    def get(self, key: bytes) -> bytes | None:
        value = self._rows.get(key)
        return None if value is ABSENT else value

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        items = self._rows.items(start, stop, reverse)
        rows = items if with_values else map(itemgetter(0), items)
        return pump_iterator(rows, None, reverse, limit, with_values)


class _MemoryWriter(Writer):
    """It reads live rows, which cannot change while the only writer is this one."""

    def __init__(self, backend: "MemoryBackend") -> None:
        self._backend = backend

    def get(self, key: bytes) -> bytes | None:
        return self._backend.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._backend.get_many(keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        return self._backend.snapshot().read(start, stop, reverse, limit, with_values)

    def commit(self, batch: Batch) -> None:
        self._backend.apply(batch)


class MemoryBackend(Backend):
    engine = "memory"

    def __init__(self, *, read_only: bool = False) -> None:
        self.read_only = read_only
        self._rows: SortedMap[bytes] = SortedMap()
        self._lock = threading.RLock()

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            value = self._rows.get(key)
        return None if value is ABSENT else value

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._lock:
            values = self._rows.get_many(keys)
        return [None if value is ABSENT else value for value in values]

    def snapshot(self, stop: bytes | None = None) -> View:
        with self._lock:
            return MapView(self._rows.frozen())

    def begin(self) -> Writer:
        return _MemoryWriter(self)

    def apply(self, batch: Batch) -> None:
        with self._lock:
            self._rows.attempt(self._write, batch)

    def _write(self, batch: Batch) -> None:
        rows = self._rows
        for start, stop in batch.ranges:
            rows.remove([key for key, _ in rows.frozen().items(start, stop, False)])
        if batch.deletes:
            rows.remove(batch.deletes)
        rows.update(batch.puts)

    def vacuum(self, alone: Alone) -> None:
        """There are no files. A new snapshot replaces the cached one, which held deleted rows."""
        self.snapshot()

    def close(self) -> None:
        self._rows = SortedMap()
