"""Keeps one row of each series."""

from collections.abc import Iterable, Iterator
from itertools import chain
from operator import ne

from lexkey.backends.contract import CHUNK_BYTES, GROWTH, Chunk
from lexkey.keys.key_layout import KeyLayout
from lexkey.query.kernel.filtering import RowFilter, Rows, kept
from lexkey.query.kernel.plan import Ranges, Seeks
from lexkey.query.kernel.series import Ends, heads_of
from lexkey.query.query import Latest
from lexkey.query.seeking import Seeker
from lexkey.structures.byte_range import ByteRange, is_empty


def one_of_each_series(
    chunks: Iterable[Rows], keys: KeyLayout, depth: int, *, takes_last: bool
) -> Iterator[Rows]:
    """The first row of each series among these, or the last."""
    previous = None
    held: Rows = [], [], []
    for rows in chunks:
        heads: list[bytes | None] = [*heads_of(keys, rows[0], depth)]
        if not takes_last:
            rows = kept(rows, bytes(map(ne, heads, [previous, *heads])))
        else:
            # The last row of a chunk must wait until the next shows whether its series goes on.
            last = rows[0][-1:], rows[1][-1:], rows[2][-1:]
            if previous is not None and previous != heads[0]:
                yield held
            held, rows = last, kept(rows, bytes(map(ne, heads, [*heads[1:], heads[-1]])))
        previous = heads[-1]
        if rows[0]:
            yield rows
    if held[0]:
        yield held


def candidates(
    seeker: Seeker, keep: RowFilter, seeks: Seeks, ranges: Ranges, latest: Latest
) -> Iterator[Rows]:
    """Rows that pass, among which is the latest of each series."""
    for found in seeker.visit_ends(ranges, seeks.skips_to_series(latest.depth), latest.from_top):
        if isinstance(found, list):
            yield from _ends_of_ranges(seeker, keep, found, latest.from_top)
        elif isinstance(found, Ends):
            yield from _passing_ends(seeker, keep, found, latest.from_top)
        else:
            yield from keep(*found)


def _ends_of_ranges(
    seeker: Seeker, keep: RowFilter, ranges: Ranges, from_top: bool
) -> Iterator[Rows]:
    """For each range in turn, the row nearest to its top, or to its bottom, that passes."""
    done = 0
    while done < len(ranges):
        chunks = seeker.view.read_many(ranges[done:], from_top, 1, seeker.with_values)
        some, done = ranges[done : done + len(chunks)], done + len(chunks)
        ends = Ends(
            [each for each, chunk in zip(some, chunks, strict=True) if chunk[0]],
            [chunk[0][0] for chunk in chunks if chunk[0]],
            [chunk[1][0] for chunk in chunks if chunk[1]],
        )
        yield from _passing_ends(seeker, keep, ends, from_top)


def _passing_ends(seeker: Seeker, keep: RowFilter, ends: Ends, from_top: bool) -> Iterator[Rows]:
    """Each of these rows if it passes, or else the nearest in its range that does."""
    passed = keep(ends.keys, ends.values)
    first = next(passed, None)
    if first is not None and len(first[0]) == len(ends.keys):
        yield first
        return
    search = _Search(seeker, keep, ends.ranges, from_top)
    chunks: list[Chunk] = [([key], [], True) for key in ends.keys]
    search.note(range(len(chunks)), chunks, () if first is None else chain([first], passed))
    yield from search.finish()


class _Search:
    """Reads further into the ranges that have yet to give a row, all of them together."""

    def __init__(self, seeker: Seeker, keep: RowFilter, ranges: Ranges, from_top: bool) -> None:
        self._seeker = seeker
        self._keep = keep
        self._from_top = from_top
        self._left = {place: ByteRange(*each) for place, each in enumerate(ranges)}
        self._found: dict[int, tuple[bytes, bytes, list[bytes]]] = {}
        self._bytes = 0
        """The size of the values found. Past `CHUNK_BYTES` none is kept, and all are read again."""

    def note(self, places: Iterable[int], chunks: list[Chunk], passed: Iterable[Rows]) -> None:
        """Record a chunk from each range at these places. A range ends at its first passing row."""
        owners: dict[bytes, int] = {}
        for place, (keys, _, more) in zip(places, chunks, strict=False):
            owners |= dict.fromkeys(keys, place)
            rest = self._left.pop(place)
            if more and not is_empty(*(rest := rest.after(keys[-1], self._from_top))):
                self._left[place] = rest
        for walked, keys, values in passed:
            for row, key in enumerate(walked):
                if (place := owners[key]) not in self._found:
                    value = values[row : row + 1]
                    self._bytes += sum(map(len, value))
                    self._found[place] = key, keys[row], value * (self._bytes <= CHUNK_BYTES)
                    self._left.pop(place, None)

    def finish(self) -> Iterator[Rows]:
        seeker, size = self._seeker, 1
        while self._left:
            size = min(size * GROWTH, seeker.most_rows)
            places = list(self._left)
            while places:
                ranges = [self._left[place] for place in places]
                chunks = seeker.view.read_many(ranges, self._from_top, size, seeker.with_values)
                walked = [key for chunk in chunks for key in chunk[0]]
                values = [value for chunk in chunks for value in chunk[1]]
                self.note(places, chunks, self._keep(walked, values))
                del places[: len(chunks)]
        found = [self._found[place] for place in sorted(self._found)]
        walked, keys = [row[0] for row in found], [row[1] for row in found]
        if self._bytes > CHUNK_BYTES:
            yield from self._keep.with_their_values(walked, keys)
        elif found:
            yield walked, keys, [value for row in found for value in row[2]]
