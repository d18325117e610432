"""The ranges that a transaction has deleted."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from lexkey.backends.contract import is_empty


class RangeSet(NamedTuple):
    """Disjoint, sorted `[start, stop)` ranges. It is immutable, so a snapshot just keeps one."""

    starts: tuple[bytes, ...] = ()
    stops: tuple[bytes, ...] = ()

    def including(self, start: bytes, stop: bytes) -> "RangeSet":
        first, end = bisect_left(self.stops, start), bisect_right(self.starts, stop)
        if first < end:
            start, stop = min(start, self.starts[first]), max(stop, self.stops[end - 1])
        return RangeSet(
            (*self.starts[:first], start, *self.starts[end:]),
            (*self.stops[:first], stop, *self.stops[end:]),
        )

    def covers(self, key: bytes) -> bool:
        index = bisect_right(self.stops, key)
        return index < len(self.starts) and self.starts[index] <= key

    def overlapping(self, start: bytes, stop: bytes | None) -> range:
        """The positions of the ranges that share a key with `[start, stop)`."""
        end = len(self.starts) if stop is None else bisect_left(self.starts, stop)
        return range(bisect_right(self.stops, start), end)

    def gaps(
        self, start: bytes, stop: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, bytes | None]]:
        """The pieces of `[start, stop)` that no range covers."""
        inside = self.overlapping(start, stop)
        positions = range(inside.start, inside.stop + 1)
        for position in reversed(positions) if reverse else positions:
            low = start if position == inside.start else self.stops[position - 1]
            high = stop if position == inside.stop else self.starts[position]
            if not is_empty(low, high):
                yield low, high
