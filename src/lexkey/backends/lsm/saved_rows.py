"""Keeps a view's rows for it after a vacuum has removed the files that held them."""

import marshal
import tempfile
import threading
import weakref
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

from lexkey.backends.contract import Chunk
from lexkey.backends.kernel import pump_iterator


class SavedRows:
    """A `Reader` on a file without a name, which the system frees with the last view of it."""

    def __init__(self, directory: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.RLock()
        self._last_keys: list[bytes] = []
        self._offsets = [0]
        self._cached: tuple[int, list[bytes], list[bytes]] = (-1, [], [])

    def append(self, keys: list[bytes], values: list[bytes]) -> None:
        """Add a block of rows that lie above all the earlier ones."""
        if keys:
            self._file.write(marshal.dumps((keys, values)))
            self._file.flush()
            self._last_keys.append(keys[-1])
            self._offsets.append(self._file.tell())

    def _block(self, number: int) -> tuple[list[bytes], list[bytes]]:
        with self._lock:
            if self._cached[0] != number:
                self._file.seek(self._offsets[number])
                size = self._offsets[number + 1] - self._offsets[number]
                keys, values = marshal.loads(self._file.read(size))
                self._cached = number, keys, values
            return self._cached[1:]

    def _rows(
        self, start: bytes, stop: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, bytes]]:
        count = len(self._last_keys)
        end = count if stop is None else min(bisect_left(self._last_keys, stop) + 1, count)
        numbers = range(bisect_left(self._last_keys, start), end)
        for number in reversed(numbers) if reverse else numbers:
            keys, values = self._block(number)
            inside = range(
                bisect_left(keys, start), len(keys) if stop is None else bisect_left(keys, stop)
            )
            for position in reversed(inside) if reverse else inside:
                yield keys[position], values[position]

    def get(self, key: bytes) -> bytes | None:
        return next((value for _, value in self._rows(key, key + b"\0", False)), None)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        items = self._rows(start, stop, reverse)
        rows = items if with_values else (key for key, _ in items)
        return pump_iterator(rows, None, reverse, limit, with_values)

    def close(self) -> None:
        """Other views may share it."""
