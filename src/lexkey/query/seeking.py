"""`Seeker`: goes through the keys of a plan, seeking where that pays and reading on where not.

A *series* is the keys that share their first few fields, and its *head* is those fields' bytes.
`SeriesFinder` lists the heads in a range without reading through their keys.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import cast

from lexkey.backends.contract import GROWTH, Backend, View, walk
from lexkey.keys.key_layout import KeyLayout
from lexkey.query.kernel.filtering import CHUNK_ROWS
from lexkey.query.kernel.plan import Ranges, Skip, whole_series
from lexkey.query.kernel.series import Ends, heads_of, read_ends
from lexkey.structures.byte_range import NOTHING, ByteRange, is_empty

Walked = tuple[list[bytes], list[bytes]]
"""Some keys in scan order, and their values if those were asked for."""
Found = Walked | Ranges | Ends

_FEW_RANGES = 64
_FIRST_SEEKS, _MOST_SEEKS = 32, 1024

_start = itemgetter(0)


def clipped(ranges: Sequence[tuple[bytes, bytes | None]], bounds: ByteRange) -> Ranges:
    """What these ranges, which are in stored order, have within the bounds."""
    first = max(bisect_right(ranges, bounds.start, key=_start) - 1, 0)
    end = len(ranges) if bounds.stop is None else bisect_left(ranges, bounds.stop, key=_start)
    inside = list(ranges[first:end])
    for place in (-1, 0):
        if inside:
            inside[place] = bounds.within(ByteRange(*inside[place]))
            if is_empty(*inside[place]):
                del inside[place]
    return inside


def beyond_series(
    rest: ByteRange, layout: KeyLayout, key: bytes, depth: int, reverse: bool
) -> ByteRange:
    """What is left of a range once a scan has passed the series of a key, or of a head."""
    head = key[: layout.unpacker.end_of(key, depth)]
    after = head + whole_series(layout.fields, depth)[1]
    return rest.within(ByteRange(b"", head) if reverse else ByteRange(after, None))


def _middle(start: bytes, stop: bytes | None) -> bytes:
    """Bytes about halfway between two keys."""
    size = max(len(start), len(stop or b"")) + 1
    low = int.from_bytes(start.ljust(size, b"\0"))
    high = 256**size - 1 if stop is None else int.from_bytes(stop.ljust(size, b"\0"))
    return max(start, ((low + high) // 2).to_bytes(size))


class SeriesFinder:
    """Lists heads of `depth` fields in scan order, with up to `at_once` seeks in each request."""

    def __init__(
        self, view: View, keys: KeyLayout, depth: int, reverse: bool, at_once: int
    ) -> None:
        self._view = view
        self._keys = keys
        self._end_of = keys.unpacker.end_of
        self._depth = depth
        self._whole = whole_series(keys.fields, depth)
        self._reverse = reverse
        self._at_once = at_once

    def beyond(self, rest: ByteRange, head: bytes) -> ByteRange:
        return beyond_series(rest, self._keys, head, self._depth, self._reverse)

    def ends(
        self,
        rest: ByteRange,
        count: int,
        tail: tuple[bytes, bytes],
        from_top: bool,
        with_values: bool,
    ) -> tuple[Ends, ByteRange]:
        """`read_ends` of its series, one seek after another."""
        series = self._end_of, self._depth, self._whole, tail, self._reverse
        return self._view.run_reads(partial(read_ends, *series, from_top, with_values, rest, count))

    def heads(self, rest: ByteRange, count: int) -> list[bytes]:
        """The first `count` heads that have a key in the range; fewer only if there are no more."""
        if self._at_once > 1:
            return self._bisected(rest, count)
        heads: list[bytes] = []
        while len(heads) < count and not is_empty(*rest):
            ends, rest = self.ends(rest, count - len(heads), self._whole, self._reverse, False)
            heads += heads_of(self._keys, ends.keys, self._depth)
        return heads

    def _halves(self, gap: ByteRange) -> list[ByteRange]:
        middle = _middle(*gap)
        halves = [gap.within(ByteRange(b"", middle)), gap.within(ByteRange(middle, None))]
        return [half for half in halves[:: -1 if self._reverse else 1] if not is_empty(*half)]

    def _searched(self, known: list[bytes | ByteRange]) -> Iterator[bytes | ByteRange]:
        """The same heads and unsearched gaps, after one request has looked into the first gaps."""
        gaps = [each for each in known if isinstance(each, ByteRange)][: self._at_once]
        chunks = dict(zip(gaps, self._view.read_many(gaps, self._reverse, 1, False), strict=False))
        for each in known:
            if not isinstance(each, ByteRange) or each not in chunks:
                yield each
            elif keys := chunks[each][0]:
                yield (head := keys[0][: self._end_of(keys[0], self._depth)])
                yield from self._halves(self.beyond(each, head))

    def _bisected(self, rest: ByteRange, count: int) -> list[bytes]:
        """`heads`, with many seeks in each request.

        A seek from one head to the next must wait for the seek before it. So the range beyond each
        head is halved, and all the halves are searched together, for about two seeks a head.
        """
        if is_empty(*rest) or not (far := self._view.read(*rest, not self._reverse, 1, False)[0]):
            return []
        up_to_far = ByteRange(far[0], None) if self._reverse else ByteRange(b"", far[0] + b"\0")
        heads: list[bytes] = []  # Settled: no unsearched gap lies before them.
        known: list[bytes | ByteRange] = [rest.within(up_to_far)]
        while known:
            searched, known = self._searched(known), []
            found, previous = len(heads), heads[-1] if heads else None
            for each in searched:
                if found == count:
                    break
                if isinstance(each, ByteRange):
                    known.append(each)
                elif each != previous:  # Two halves may each have part of one series.
                    (known if known else heads).append(each)
                    found, previous = found + 1, each
        return heads


class Seeker:
    """Reads the ranges and skips of `Seeks`. Its reads ask for `first_rows` rows, then more."""

    def __init__(
        self,
        view: View,
        backend: Backend,
        keys: KeyLayout,
        reverse: bool,
        with_values: bool,
        first_rows: int,
    ) -> None:
        self.view = view
        self.reverse = reverse
        self.with_values = with_values
        self.most_rows = max(backend.chunk_rows[1], CHUNK_ROWS)
        self._backend = backend
        self._keys = keys
        self._rows = min(first_rows, self.most_rows)
        self._order = -1 if reverse else 1

    def visit(self, ranges: Ranges, skips: Sequence[Skip]) -> Iterator[Walked | Ranges]:
        """In scan order: tuples of rows that it read on its way, and lists of ranges to read.

        `ranges` are in stored order. The rows may include ones that lie between the ranges.
        """
        return cast("Iterator[Walked | Ranges]", self._visit(ranges, skips))

    def visit_ends(self, ranges: Ranges, skips: Sequence[Skip], from_top: bool) -> Iterator[Found]:
        """`visit`, where only the top or bottom row of each range is wanted.

        In place of a list of ranges it may give `Ends`, in which those rows are read already.
        """
        last = [skip._replace(from_top=from_top) for skip in skips[-1:]]
        return self._visit(ranges, [*skips[:-1], *last])

    def _visit(self, ranges: Ranges, skips: Sequence[Skip]) -> Iterator[Found]:
        if len(ranges) <= _FEW_RANGES:
            return self._inside(ranges[:: self._order], skips)

        def seeks_among(keys: list[bytes]) -> int:
            ends = [bisect_right(ranges, key, key=_start) for key in (keys[0], keys[-1])]
            return abs(ends[1] - ends[0])

        def next_ranges(rest: ByteRange, count: int) -> tuple[Ranges, ByteRange]:
            if self.reverse:
                end = bisect_left(ranges, rest.stop or b"", key=_start)
                some = ranges[max(end - count, 0) : end]
                left = ByteRange(rest.start, some[0][0]) if some else NOTHING
            else:
                first = max(bisect_right(ranges, rest.start, key=_start) - 1, 0)
                some = ranges[first : first + count]
                stop = some[-1][1]
                left = NOTHING if stop is None else rest.within(ByteRange(stop, None))
            return clipped(some, rest), left

        return self._alternate(
            ByteRange(ranges[0][0], ranges[-1][1]), seeks_among, next_ranges, skips
        )

    def _inside(self, ranges: Ranges, skips: Sequence[Skip]) -> Iterator[Found]:
        """Narrows each of these ranges, which are in scan order, by the skips."""
        if skips:
            for each in ranges:
                yield from self._skip(ByteRange(*each), skips[0], skips[1:])
        elif ranges:
            yield ranges

    def _skip(self, keys: ByteRange, skip: Skip, later: Sequence[Skip]) -> Iterator[Found]:
        depth, tails = skip.depth, skip.tails
        finder = SeriesFinder(
            self.view, self._keys, depth, self.reverse, self._backend.seeks_at_once
        )

        def seeks_among(keys: list[bytes]) -> int:
            return (len(set(heads_of(self._keys, keys, depth))) - 1) * len(tails)

        def next_ranges(rest: ByteRange, count: int) -> tuple[Ranges | Ends, ByteRange]:
            if skip.from_top is not None and len(tails) == 1 and self._backend.seeks_at_once == 1:
                # An embedded engine gains nothing from batching seeks. So each series is read as
                # soon as it is found, while the engine's cursor is near its rows.
                return finder.ends(rest, count, tails[0], skip.from_top, self.with_values)
            heads = finder.heads(rest, count)
            ranges = [(h + low, h + high) for h in heads[:: self._order] for low, high in tails]
            left = finder.beyond(rest, heads[-1]) if len(heads) == count else NOTHING
            return clipped(ranges, rest), left

        return self._alternate(keys if tails else NOTHING, seeks_among, next_ranges, later)

    def _alternate(
        self,
        rest: ByteRange,
        seeks_among: Callable[[list[bytes]], int],
        next_ranges: Callable[[ByteRange, int], tuple[Ranges | Ends, ByteRange]],
        skips: Sequence[Skip],
    ) -> Iterator[Found]:
        """Read a few rows. If seeking would have passed them for less, seek for a while.

        Either way goes on for longer each time that it proves right, so a wrong choice costs
        little, and so does checking.
        """
        seek_rows = self._backend.seek_rows
        rows = sample = 3 * seek_rows
        seeks = _FIRST_SEEKS
        while not is_empty(*rest):
            keys, values, more = self.view.read(*rest, self.reverse, rows, self.with_values)
            if keys:
                yield keys, values
            if not more:
                return
            rest = rest.after(keys[-1], self.reverse)
            recent = keys[-sample:]
            if seeks_among(recent) * seek_rows >= len(recent):
                rows, seeks = min(rows * GROWTH, self.most_rows), _FIRST_SEEKS
            elif not is_empty(*rest):
                found, rest = next_ranges(rest, seeks)
                if isinstance(found, Ends):
                    yield found
                else:
                    yield from self._inside(found[:: self._order], skips)
                rows, seeks = sample, min(seeks * GROWTH, _MOST_SEEKS)

    def read(self, ranges: Ranges) -> Iterator[Walked]:
        """The rows of the ranges, in chunks that are not empty."""
        done = 0
        while done < len(ranges):
            size, self._rows = self._rows, min(self._rows * GROWTH, self.most_rows)
            some = ranges[done : done + min(size, _MOST_SEEKS)]
            if len(some) == 1:
                chunks = [self.view.read(*some[0], self.reverse, size, self.with_values)]
            else:
                chunks = self.view.read_many(some, self.reverse, size, self.with_values)
            done += len(chunks)
            keys: list[bytes] = []
            values: list[bytes] = []
            for each, (more_keys, more_values, more) in zip(some, chunks, strict=False):
                keys += more_keys
                values += more_values
                if more:
                    rest = ByteRange(*each).after(keys[-1], self.reverse)
                    yield keys, values
                    keys, values = [], []
                    yield from walk(
                        self.view,
                        *rest,
                        reverse=self.reverse,
                        with_values=self.with_values,
                        chunk_rows=(self._rows, self.most_rows),
                    )
                elif len(keys) >= CHUNK_ROWS:
                    yield keys, values
                    keys, values = [], []
            if keys:
                yield keys, values

    def walk(self, ranges: Ranges, skips: Sequence[Skip]) -> Iterator[Walked]:
        """Every row that `visit` leads to."""
        for found in self.visit(ranges, skips):
            if isinstance(found, list):
                yield from self.read(found)
            else:
                yield found
