"""Reads a transaction's buffered changes on top of what the store holds."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import itemgetter

from lexkey.backends.contract import CHUNK_BYTES, Chunk, Range, View, walk
from lexkey.backends.kernel import pump_iterator
from lexkey.structures.byte_range import is_empty
from lexkey.structures.range_set import NO_RANGES, RangeSet
from lexkey.structures.sorted_map import ABSENT, FrozenMap

_MANY_PASSED = 16


def fill_in(
    keys: Sequence[bytes], buffered: list[bytes | None], deleted: RangeSet, stored: View
) -> list[bytes | None]:
    """The value of each key, given its `buffered` one, which may be `ABSENT`."""
    if deleted is not NO_RANGES:
        pairs = zip(keys, buffered, strict=True)
        buffered = [None if v is ABSENT and deleted.covers(key) else v for key, v in pairs]
    if buffered.count(ABSENT) == len(keys):
        return stored.get_many(keys)
    unknown = [key for key, value in zip(keys, buffered, strict=True) if value is ABSENT]
    found = iter(stored.get_many(unknown))
    return [next(found) if value is ABSENT else value for value in buffered]


class Overlay(View):
    """`stored`, less the `deleted` ranges, with `writes` applied. A None there is a delete.

    A read that has to pass many deletes between two rows appends that range to `found_empty`.
    """

    def __init__(
        self,
        stored: View,
        writes: FrozenMap[bytes | None],
        deleted: RangeSet,
        found_empty: list[tuple[bytes, bytes]],
    ) -> None:
        self.stored = stored
        self._writes = writes
        self._deleted = deleted
        self._found_empty = found_empty

    def get(self, key: bytes) -> bytes | None:
        value = self._writes.get(key)
        if value is not ABSENT:
            return value
        return None if self._deleted.covers(key) else self.stored.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if not keys or self._is_untouched(min(keys), max(keys) + b"\0"):
            return self.stored.get_many(keys)
        return fill_in(keys, list(map(self._writes.get, keys)), self._deleted, self.stored)

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        stored = self.stored.get_some(keys)
        if not keys or self._is_untouched(min(keys), max(keys) + b"\0"):
            return stored
        values: list[bytes | None] = []
        size = 0
        for key, below in zip(keys, stored, strict=False):
            if (value := self._writes.get(key)) is ABSENT:
                value = None if self._deleted.covers(key) else below
            values.append(value)
            if (size := size + len(value or b"")) >= CHUNK_BYTES:
                break
        return values

    def _is_untouched(self, start: bytes, stop: bytes | None) -> bool:
        written = self._writes.first_from(start)
        if written is not None and (stop is None or written[0] < stop):
            return False
        return not self._deleted.overlaps(start, stop)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        if limit < 1 or is_empty(start, stop) or self._is_untouched(start, stop):
            return self.stored.read(start, stop, reverse, limit, with_values)
        # Keys at which the read has met a delete, since the last row that it found.
        passed: list[bytes] = []

        def stored() -> Iterator[tuple[bytes, bytes | None]]:
            sizes = (limit, max(limit, 512))
            for low, high in self._deleted.gaps(start, stop, reverse):
                for keys, values in walk(
                    self.stored, low, high, reverse=reverse, with_values=with_values,
                    chunk_rows=sizes,
                ):  # fmt: skip
                    yield from zip(keys, values or repeat(b""), strict=False)
                # Report the deleted range after this gap as one delete, so that it is counted.
                if (low != start) if reverse else (high != stop):
                    yield low if reverse or high is None else high, None

        def merged() -> Iterator[bytes | tuple[bytes, bytes]]:
            # The merge is stable, so of two equal keys the buffered one comes first.
            written = self._writes.items(start, stop, reverse)
            previous = last_row = None
            for key, value in heapq.merge(written, stored(), key=itemgetter(0), reverse=reverse):
                if key == previous:
                    continue
                previous = key
                if value is None:
                    passed.append(key)
                    continue
                if passed:
                    note_empty(last_row, key)
                last_row = key
                yield (key, value) if with_values else key
            note_empty(last_row, None)

        def note_empty(before: bytes | None, after: bytes | None) -> None:
            """Note that no row lies between these two keys. None stands for the range's end."""
            if len(passed) >= _MANY_PASSED:
                low, high = (after, before) if reverse else (before, after)
                if high is None:
                    high = max(passed) + b"\0" if stop is None else stop
                self._found_empty.append((start if low is None else low + b"\0", high))
            passed.clear()

        return pump_iterator(merged(), None, reverse, limit, with_values)

    def read_many(
        self, ranges: Sequence[Range], reverse: bool, limit: int, with_values: bool
    ) -> list[Chunk]:
        if all(self._is_untouched(*each) for each in ranges):
            return self.stored.read_many(ranges, reverse, limit, with_values)
        return super().read_many(ranges, reverse, limit, with_values)

    def count(self, start: bytes, stop: bytes | None) -> int:
        if is_empty(start, stop) or self._is_untouched(start, stop):
            return self.stored.count(start, stop)
        return super().count(start, stop)
