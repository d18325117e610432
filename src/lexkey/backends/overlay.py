"""Reads a transaction's buffered changes on top of what the store holds."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import itemgetter

from lexkey.backends.contract import Chunk, View, is_empty, walk
from lexkey.backends.kernel import pump_iterator
from lexkey.backends.range_set import RangeSet
from lexkey.backends.sorted_map import ABSENT, MapView, ReadableMap


class Overlay(View):
    """`stored`, less the `deleted` ranges, with `writes` applied. A None there is a delete."""

    def __init__(self, stored: View, writes: ReadableMap[bytes | None], deleted: RangeSet) -> None:
        self._stored = stored
        self._writes = writes
        self._deleted = deleted

    def _buffered(self, key: bytes) -> bytes | None:
        """What the changes make of `key`, or `ABSENT` if they leave it alone."""
        value = self._writes.get(key)
        if value is ABSENT and self._deleted.ends and self._deleted.covers(key):
            return None
        return value

    def get(self, key: bytes) -> bytes | None:
        value = self._buffered(key)
        return self._stored.get(key) if value is ABSENT else value

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        values = list(map(self._buffered if self._deleted.ends else self._writes.get, keys))
        if values.count(ABSENT) == len(keys):
            return self._stored.get_many(keys)
        unknown = [key for key, value in zip(keys, values, strict=True) if value is ABSENT]
        stored = iter(self._stored.get_many(unknown))
        return [next(stored) if value is ABSENT else value for value in values]

    def _is_untouched(self, start: bytes, stop: bytes | None) -> bool:
        written = next(self._writes.items(start, stop, False), None)
        return written is None and not self._deleted.overlapping(start, stop)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        if is_empty(start, stop) or self._is_untouched(start, stop):
            return self._stored.read(start, stop, reverse, limit, with_values)

        def stored() -> Iterator[tuple[bytes, bytes | None]]:
            sizes = (limit, max(limit, 512))
            for gap in self._deleted.gaps(start, stop, reverse):
                for keys, values in walk(
                    self._stored, *gap, reverse=reverse, with_values=with_values, chunk_rows=sizes
                ):
                    yield from zip(keys, values or repeat(b""), strict=False)

        def merged() -> Iterator[bytes | tuple[bytes, bytes]]:
            # The merge is stable, so of two equal keys the buffered one comes first.
            written = self._writes.items(start, stop, reverse)
            previous = None
            for key, value in heapq.merge(written, stored(), key=itemgetter(0), reverse=reverse):
                if key != previous and value is not None:
                    yield (key, value) if with_values else key
                previous = key

        return pump_iterator(merged(), None, reverse, limit, with_values)

    def count(self, start: bytes, stop: bytes | None) -> int:
        if is_empty(start, stop) or self._is_untouched(start, stop):
            return self._stored.count(start, stop)
        return super().count(start, stop)

    def close(self) -> None:
        if isinstance(self._writes, MapView):
            self._writes.close()
