"""A set of keys, as ranges: those that a transaction has deleted."""

from collections.abc import Iterator

from lexkey.structures.byte_range import is_empty
from lexkey.structures.sorted_map import ABSENT, FrozenMap


class RangeSet:
    """`[start, stop)` ranges that neither overlap nor touch. It never changes."""

    __slots__ = ("_start_by_stop",)

    def __init__(self, start_by_stop: FrozenMap[bytes]) -> None:
        self._start_by_stop = start_by_stop

    def with_range(self, start: bytes, stop: bytes) -> "RangeSet":
        """A copy that also has this range, which is not empty."""
        changes = {}
        for high, low in self._start_by_stop.items(start, None, False):
            if low > stop:
                break
            changes[high] = ABSENT
            start, stop = min(start, low), max(stop, high)
        changes[stop] = start
        return RangeSet(self._start_by_stop.changed(changes))

    def ranges(self) -> list[tuple[bytes, bytes]]:
        return [(low, high) for high, low in self._start_by_stop.items(b"", None, False)]

    def covers(self, key: bytes) -> bool:
        found = self._start_by_stop.first_from(key + b"\0")
        return found is not None and found[1] <= key

    def overlaps(self, start: bytes, stop: bytes | None) -> bool:
        found = self._start_by_stop.first_from(start + b"\0")
        return found is not None and (stop is None or found[1] < stop)

    def gaps(
        self, start: bytes, stop: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, bytes | None]]:
        """The pieces of `[start, stop)` that no range covers, lazily."""
        ranges = self._start_by_stop
        if stop is not None and (across := ranges.first_from(stop)):
            stop = min(stop, across[1])
        for high, low in ranges.items(start + b"\0", stop, reverse):
            if reverse:
                yield high, stop
                stop = low
            else:
                if start < low:
                    yield start, low
                start = high
        if not is_empty(start, stop):
            yield start, stop


NO_RANGES = RangeSet(FrozenMap([], []))
