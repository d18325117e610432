"""The ranges that a transaction has deleted."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from lexkey.structures.byte_range import is_empty


class RangeSet:
    """Disjoint `[start, stop)` ranges. Additions can be undone, last first."""

    __slots__ = ("_journal", "ends")

    def __init__(self) -> None:
        self.ends: list[bytes] = []
        """Each range's start and stop in turn, rising. So an odd position lies inside a range."""
        # For each addition, how many ends it kept before and after, and those that it replaced.
        self._journal: list[tuple[int, int, list[bytes]]] = []

    def copy(self) -> "RangeSet":
        other = RangeSet()
        other.ends, other._journal = self.ends.copy(), self._journal.copy()
        return other

    def add(self, start: bytes, stop: bytes) -> None:
        ends = self.ends
        first, end = bisect_left(ends, start), bisect_right(ends, stop)
        self._journal.append((first, len(ends) - end, ends[first:end]))
        ends[first:end] = [start][first % 2 :] + [stop][end % 2 :]

    def additions(self) -> int:
        return len(self._journal)

    def undo(self, kept: int) -> None:
        """Go back to when there had been this many `additions`."""
        while len(self._journal) > kept:
            before, after, replaced = self._journal[-1]
            self.ends[before : len(self.ends) - after] = replaced
            del self._journal[-1]

    def ranges(self) -> Sequence[tuple[bytes, bytes]]:
        return list(zip(self.ends[::2], self.ends[1::2], strict=True)) if self.ends else ()

    def covers(self, key: bytes) -> bool:
        return bisect_right(self.ends, key) % 2 == 1

    def overlapping(self, start: bytes, stop: bytes | None) -> range:
        """The numbers of the ranges that share a key with `[start, stop)`."""
        end = len(self.ends) if stop is None else bisect_left(self.ends, stop)
        return range(bisect_right(self.ends, start) // 2, (end + 1) // 2)

    def gaps(
        self, start: bytes, stop: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, bytes | None]]:
        """The pieces of `[start, stop)` that no range covers."""
        inside = self.overlapping(start, stop)
        numbers = range(inside.start, inside.stop + 1)
        for number in reversed(numbers) if reverse else numbers:
            low = start if number == inside.start else self.ends[2 * number - 1]
            high = stop if number == inside.stop else self.ends[2 * number]
            if not is_empty(low, high):
                yield low, high
