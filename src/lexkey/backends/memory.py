"""The engine behind `":memory:"`: a sorted dict that lasts as long as its handle."""

from collections.abc import Sequence

from lexkey.backends.contract import Alone, Backend, Batch, Chunk, Writer
from lexkey.backends.kernel import pump_iterator
from lexkey.structures.sorted_map import ABSENT, SortedMap


class _MemoryView(Writer):
    def __init__(self, rows: SortedMap[bytes]) -> None:
        self._rows = rows
        self._moment = rows.view()

    def get(self, key: bytes) -> bytes | None:
        value = self._moment.get(key)
        return None if value is ABSENT else value

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        items = self._moment.items(start, stop, reverse)
        rows = items if with_values else (key for key, _ in items)
        return pump_iterator(rows, None, reverse, limit, with_values)

    def commit(self, batch: Batch) -> None:
        with self._rows.lock:
            try:
                for start, stop in batch.ranges:
                    self._rows.remove(list(self._rows.keys(start, stop, False)))
                self._rows.remove(batch.deletes)
                self._rows.update(batch.puts)
            except BaseException:
                self._rows.restore(self._moment)
                raise

    def close(self) -> None:
        self._moment.close()


class MemoryBackend(Backend):
    engine = "memory"

    def __init__(self, *, read_only: bool = False) -> None:
        self.read_only = read_only
        self._rows: SortedMap[bytes] = SortedMap()

    def get(self, key: bytes) -> bytes | None:
        with self._rows.lock:
            value = self._rows.get(key)
        return None if value is ABSENT else value

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._rows.lock:
            return [None if value is ABSENT else value for value in map(self._rows.get, keys)]

    def snapshot(self, stop: bytes | None = None) -> Writer:
        return _MemoryView(self._rows)

    def begin(self) -> Writer:
        return _MemoryView(self._rows)

    def vacuum(self, alone: Alone) -> None:
        """There are no files, and a deleted row is freed when the last view of it closes."""

    def close(self) -> None:
        self._rows = SortedMap()
