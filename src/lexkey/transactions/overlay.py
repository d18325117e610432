"""Reads a transaction's buffered changes on top of what the store holds."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import itemgetter

from lexkey.backends.contract import Chunk, View, walk
from lexkey.backends.kernel import pump_iterator
from lexkey.structures.byte_range import is_empty
from lexkey.structures.range_set import RangeSet
from lexkey.structures.sorted_map import ABSENT, MapView, ReadableMap

_MANY_PASSED = 16


class Overlay(View):
    """`stored`, less the `deleted` ranges, with `writes` applied. A None there is a delete."""

    _empty_ranges: list[tuple[bytes, bytes]] | None = None

    def __init__(
        self,
        stored: View,
        writes: ReadableMap[bytes | None],
        deleted: RangeSet,
        empty_ranges: list[tuple[bytes, bytes]],
    ) -> None:
        """A read that has to pass many deleted keys appends the range to `empty_ranges`."""
        self._empty_ranges = empty_ranges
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
        written = next(self._writes.keys(start, stop, False), None)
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
            written = (
                (key, self._writes.get(key)) for key in self._writes.keys(start, stop, reverse)
            )
            previous = None
            for key, value in heapq.merge(written, stored(), key=itemgetter(0), reverse=reverse):
                if key == previous or value is ABSENT:
                    continue
                previous = key
                if value is None:
                    passed.append(key)
                else:
                    yield (key, value) if with_values else key

        passed: list[bytes] = []
        chunk = pump_iterator(merged(), None, reverse, limit, with_values)
        if len(passed) >= _MANY_PASSED and self._empty_ranges is not None:
            self._note_empty_range(start, stop, reverse, passed, chunk[0])
        return chunk

    def _note_empty_range(
        self,
        start: bytes,
        stop: bytes | None,
        reverse: bool,
        passed: list[bytes],
        found: list[bytes],
    ) -> None:
        """Record that there is no row from where a read began up to the first that it found."""
        assert self._empty_ranges is not None
        if reverse:
            start = found[0] + b"\0" if found else start
        else:
            stop = found[0] if found else stop
        if stop is None:
            stop = max(max(passed) + b"\0", *self._deleted.ends[-1:], start)
        if start < stop:
            self._empty_ranges.append((start, stop))

    def count(self, start: bytes, stop: bytes | None) -> int:
        if is_empty(start, stop) or self._is_untouched(start, stop):
            return self._stored.count(start, stop)
        return super().count(start, stop)

    def close(self) -> None:
        if isinstance(self._writes, MapView):
            self._writes.close()
