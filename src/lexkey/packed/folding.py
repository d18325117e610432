"""Writes to a packed name: it *folds* loose rows into blocks, and deletes rows from blocks.

Where writers overlap, as on MongoDB, only two writes of one key conflict. A loose row has such a
key, and a row in a block has not. So a commit that adds a row to a block or removes one is
exclusive, unless it only moves rows that were already committed. All commits that change blocks
also write the name's guard key, so that no two of them make blocks that overlap.
"""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, compress
from operator import add
from typing import NamedTuple

from lexkey.arrow.export import Rows, measure_rows
from lexkey.errors import CorruptionError, DecodeError
from lexkey.packed.block import Block, open_block
from lexkey.packed.parts import Loose, Part, encode_parts, merged, rows_of_parts
from lexkey.packed.reading import PackedRows
from lexkey.packed.shape import Shape
from lexkey.structures.byte_range import ByteRange
from lexkey.structures.kernel import longest, sort_rows
from lexkey.structures.sorted_rows import as_rows, in_order
from lexkey.transactions.sizes import check_sizes
from lexkey.transactions.transaction import Transaction, WritableView

# Readers rely on none of these sizes.
BLOCK_ROWS = 4096
BLOCK_BYTES = 1 << 20
"""The most that a block's rows may take as ordinary keys and values."""
FEWEST_ROWS = 8
"""Fewer rows stay loose, since a block of them would be larger and slower. It is at least 2."""
LARGEST_VALUE = 64 << 10
"""A row with a larger value stays loose. The engine's cost for each row is nothing beside it."""
FOLD_ROWS = 56
"""Writers fold about this many loose rows. More would take space, and fewer would take time."""
LONG_SERIES = 1024
"""A series with this many rows gets blocks of its own."""

_LIGHT_WEIGHT = 256 << 10
"""A heavier block is too slow to write again each time that a few rows are appended to it."""
_REWRITTEN = 16
"""A block is rewritten for the loose rows within it once it has at most this many rows for each."""
_BYTES_LIKE_A_ROW = 256
"""In a job's budget, this many bytes count as one row."""
_NO_ROWS: Rows = ([], [])


def short_run() -> int:
    """The fewest rows that are given a block of their own, where there is a choice."""
    return max(LONG_SERIES // 4, FEWEST_ROWS)


def cuts(
    shape: Shape,
    keys: Sequence[bytes],
    total_bytes: Sequence[int],
    start: int,
    stop: int,
    growing: bool = False,
) -> Iterator[tuple[int, int]]:
    """Divides sorted rows of one partition. `total_bytes[n]` is the size of the first n rows.

    Pieces are of about equal size. A piece ends where a long series does, if that leaves it large
    enough, so that appending to that series does not rewrite the start of the next one. If the
    series are known to be `growing`, shorter ones are cut apart too.
    """
    fewest = short_run() if growing else LONG_SERIES
    while start < stop:
        size = total_bytes[stop] - total_bytes[start]
        pieces = max(-((start - stop) // BLOCK_ROWS), -(-size // BLOCK_BYTES))
        fitting = bisect_right(total_bytes, total_bytes[start] + BLOCK_BYTES, start, stop + 1)
        end = max(min(start - (start - stop) // pieces, fitting - 1), start + 1)
        if start + fewest <= end:
            series = shape.series(keys[start + fewest - 1])
            first, after = (bisect_left(keys, bound, start, stop) for bound in series)  # type: ignore[type-var]
            if after < end and min(after - first, stop - after) >= short_run():
                end = after
        yield start, end
        start = end


def _chosen(rows: Rows, flags: list[bool]) -> Rows:
    return list(compress(rows[0], flags)), list(compress(rows[1], flags))


def _count_packable(values: list[bytes]) -> int:
    if longest(values) <= LARGEST_VALUE:
        return len(values)
    return sum(len(value) <= LARGEST_VALUE for value in values)


def _fills_a_block(rows: Rows) -> bool:
    return measure_rows(rows)[1] >= BLOCK_BYTES


def _staggered(enough: int, series: ByteRange) -> int:
    """From half to one and a half times `enough`, so series that grow alike do not fold at once."""
    return max(enough // 2 + zlib.crc32(series.start) % enough, FEWEST_ROWS)


def _cost(block: Block) -> int:
    """The work and memory of rewriting a block, in rows. Large rows count as several."""
    return max(block.count, block.weight // _BYTES_LIKE_A_ROW)


class _Territory(NamedTuple):
    """A range whose loose rows are folded together: that of a block, or a gap between blocks."""

    start: bytes
    stop: bytes
    blocks: list[Block]
    """That block, or none."""
    beside: list[Block]
    """The blocks of the same partition on either side of the gap, in key order."""


class WritablePackedRows(PackedRows, WritableView):
    """A transaction's `PackedRows`, whose writes also fold loose rows and rewrite blocks."""

    _stored: Transaction

    def _first_key(self, start: bytes, stop: bytes) -> bytes | None:
        """The first key that is stored in a range. It sees no row inside a block."""
        keys, _, _ = self._stored.read(start, stop, False, 1, False)
        return keys[0] if keys else None

    def _guard(self, *, changes_rows: bool) -> None:
        """Call this before changing blocks. The module's docstring says which writers conflict."""
        if not self._stored.backend.single_writer:
            self._stored.exclusive |= changes_rows
            self._stored.put_many({self._layout.block_prefix: b""}, self._layout.owner)

    def _loosen(self, keys: list[bytes], values: list[bytes]) -> None:
        """Store these rows as loose ones, but for those that a loose row hides."""
        is_shown = [loose is None for loose in self._stored.get_many(keys)]
        self._stored.put_many(as_rows(*_chosen((keys, values), is_shown)), self._layout.owner)

    def _store(self, keys: list[bytes], values: list[bytes], growing: bool = False) -> None:
        """Store sorted rows of one partition, which no block overlaps, in as few keys as may be."""
        if longest(values) > LARGEST_VALUE:
            is_large = [len(value) > LARGEST_VALUE for value in values]
            self._loosen(*_chosen((keys, values), is_large))
            keys, values = _chosen((keys, values), [not each for each in is_large])
        total_bytes = list(accumulate(map(add, map(len, keys), map(len, values)), initial=0))
        for start, stop in cuts(self.shape, keys, total_bytes, 0, len(keys), growing):
            rows = keys[start:stop], values[start:stop]
            if not self._store_parts([Part(Loose(self.shape, *rows), 0, stop - start)]):
                self._loosen(*rows)

    def _store_parts(self, parts: list[Part]) -> bool:
        """Store the rows as one block, if they are enough and the format can hold them."""
        is_enough = sum(stop - start for _, start, stop in parts) >= FEWEST_ROWS
        if block := is_enough and encode_parts(self.shape, parts):
            self._stored.put_many(dict([block]), self._layout.owner)
        return bool(block)

    def _fold(
        self, blocks: Sequence[Block], loose: Rows, new: Rows = _NO_ROWS, growing: bool = False
    ) -> None:
        """Replace neighbouring blocks and consecutive loose rows, with the new rows added."""
        span = (loose[0][0], loose[0][-1] + b"\0") if loose[0] else None
        self._guard(changes_rows=bool(new[0] or (span and self._stored.has_written(*span))))
        self._stored.delete_many([block.key for block in blocks])
        if span:
            self._stored.delete_range(*span)
        if new[0]:
            if self._first_key(new[0][0], new[0][-1] + b"\0"):
                self._stored.delete_many(new[0])  # Loose rows beyond the span would hide them.
            loose = sort_rows(loose[0] + new[0], loose[1] + new[1])
        parts = list(merged(blocks, Loose(self.shape, *loose), self._start, self._stop, False))
        # Joining the columns is several times as quick as putting each row together again.
        if not (blocks and self._fit_one_block(blocks, loose) and self._store_parts(parts)):
            self._store(*rows_of_parts(parts), growing)

    def _fit_one_block(self, blocks: Sequence[Block], loose: Rows) -> bool:
        """Whether `cuts` would leave these rows in one piece. If in doubt, it says no."""
        rows, size = measure_rows(loose)
        for block in blocks:
            rows, size = rows + block.count, size + block.weight + block.count * len(block.key)
        if rows > BLOCK_ROWS or size > BLOCK_BYTES or longest(loose[1]) > LARGEST_VALUE:
            return False
        ends = [blocks[0].first, blocks[-1].last, *loose[0][:1], *loose[0][-1:]]
        return rows < 2 * short_run() or self._is_one_series(ends)

    def _is_one_series(self, keys: list[bytes]) -> bool:
        return self.shape.series(min(keys)) == self.shape.series(max(keys))

    def _nearest(self, start: bytes, stop: bytes, reverse: bool) -> list[tuple[bytes, bytes]]:
        """The stored key and value of the first block that ends within a range, if any does."""
        keys, values, _ = self._stored.read(*self._block_keys(start, stop), reverse, 1, True)
        return list(zip(keys, values, strict=True))

    def _territory(self, key: bytes) -> _Territory:
        start, stop = self._own(*self.shape.partition(key))
        beside = [open_block(self.shape, *each) for each in self._nearest(key, stop, False)]
        if beside and (stop := beside[0].first) <= key:
            return _Territory(beside[0].first, beside[0].last + b"\0", beside, [])
        for before, stored in self._nearest(start, key, True):
            start = self.shape.last_key(before) + b"\0"
            with suppress(CorruptionError):  # A damaged block must not stop appends after it.
                beside.insert(0, open_block(self.shape, before, stored))
        return _Territory(start, stop, [], beside)

    def _loose_rows(self, start: bytes, stop: bytes) -> tuple[Rows, bool]:
        """The first loose rows of a range, in bounded memory, and whether more may follow."""
        keys, values, more = self._stored.read(start, stop, False, 2 * BLOCK_ROWS, True)
        return (keys, values), more

    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        """No count of loose rows is kept. Instead a write counts them around some of its keys.

        A hash picks those keys, so that processes that each write a single row do their share.
        """
        backend, enough = self._stored.backend, FOLD_ROWS
        if not backend.single_writer:  # Any two folds conflict, and each takes round trips.
            enough = LONG_SERIES
        elif backend.keeps_dead_entries:  # Each fold steps over the rows that earlier ones deleted.
            enough = max(short_run(), enough)
        stride = max(enough // 4, 2)
        if len(rows) == 1 and zlib.crc32(next(iter(rows))) % stride:
            return self._stored.put_many(rows, owner)
        if rows and self._layout.definition.packed:
            check_sizes(self._stored.backend, rows, owner)
            rows = self._fold_around(*in_order(rows), enough, stride)
        self._stored.put_many(rows, owner)

    def _fold_around(
        self, keys: list[bytes], values: list[bytes], enough: int, stride: int
    ) -> Mapping[bytes, bytes]:
        """Fold where every `stride`th key finds `enough` rows. Returns the new rows left loose."""
        first, end = bisect_left(keys, self._start), bisect_left(keys, self._stop)
        seed = zlib.crc32(keys[-1] if len(keys) == 1 else keys[len(keys) // 2] + keys[-1])
        left: Rows = ([], [])
        settled = passed = 0
        places: Iterable[int] = range(first + seed % stride, end, stride)
        for place in self._worth_a_look(keys, places) if enough == FOLD_ROWS else places:
            if place < passed:
                continue
            territory = self._territory(keys[place])
            start = max(bisect_left(keys, territory.start), passed)
            passed = bisect_left(keys, territory.stop)
            loose, _ = self._loose_rows(territory.start, territory.stop)
            rewritten = sum(block.count for block in territory.blocks)
            needed = max(
                _staggered(enough, self.shape.series(keys[place])), rewritten // _REWRITTEN
            )
            if passed - start >= needed:
                self._fold_into(territory, loose, (keys[start:passed], values[start:passed]))
                left[0].extend(keys[settled:start])
                left[1].extend(values[settled:start])
                settled = passed
            elif _count_packable(loose[1]) >= (FEWEST_ROWS if _fills_a_block(loose) else needed):
                self._fold_into(territory, loose, _NO_ROWS)
        return as_rows(left[0] + keys[settled:], left[1] + values[settled:])

    def _worth_a_look(self, keys: list[bytes], places: Iterable[int]) -> Iterator[int]:
        """The places whose series have enough loose and new rows, which one read shows.

        Several short series may have enough rows together, so a fifth of the other places pass too.
        """
        before, stop, is_worth = self._stored.frozen(), b"", False
        may_share = len(self.shape.key_fields) > 2
        for place in places:
            if keys[place] >= stop:
                series = self.shape.series(keys[place])
                start, stop = self._own(*series)
                new = bisect_left(keys, stop) - bisect_left(keys, start)
                lacking = max(_staggered(FOLD_ROWS, series) - new, 0)
                is_worth = len(before.read(start, stop, False, lacking, False)[0]) == lacking
            if is_worth or (may_share and zlib.crc32(keys[place]) % 5 == 0):
                yield place

    def _fold_into(self, territory: _Territory, loose: Rows, new: Rows) -> None:
        """Fold a territory's rows. Those in a gap join the blocks beside it that have room."""
        start, stop, blocks, beside = territory
        keys = loose[0] + new[0]
        # A block that held two long series would be written again for both, so they stay apart.
        low, high = self._own(*self.shape.series(keys[0]))
        rows, weight, is_one_series = len(keys), 0, self._is_one_series(keys)
        for block in beside:
            has_room = rows + block.count <= BLOCK_ROWS and weight + block.weight <= _LIGHT_WEIGHT
            if has_room and (not is_one_series or (low <= block.last and block.first < high)):
                blocks, rows, weight = [*blocks, block], rows + block.count, weight + block.weight
                start, stop = min(start, block.first), max(stop, block.last + b"\0")
        if weight:
            loose, _ = self._loose_rows(start, stop)
        self._fold(blocks, loose, new, growing=bool(territory.blocks))

    def is_vacant(self, start: bytes, stop: bytes) -> bool:
        """Whether a range has no loose row, and no block overlaps it."""
        return not self._first_key(start, stop) and self._next_block(start, stop) is None

    def put_blocks(self, blocks: Mapping[bytes, bytes]) -> None:
        """Store blocks of new rows, each in a range that `is_vacant`."""
        if blocks:
            self._guard(changes_rows=True)
            self._stored.put_many(blocks, self._layout.owner)

    def _keep_only(self, block: Block, is_kept: list[bool]) -> None:
        if not all(is_kept):
            self._guard(changes_rows=True)
            self._stored.delete_many([block.key])
            self._store(*_chosen(block.rows(), is_kept))

    def delete_many(self, keys: Iterable[bytes]) -> None:
        """A block that holds one of the keys is written again, so that no byte of the row stays."""
        doomed = sorted(keys)
        for block, within in self._holders(doomed):
            gone = set(within)
            self._keep_only(block, [key not in gone for key in block.keys(0, block.count)])
        self._stored.delete_many(doomed)

    def _block_across(self, bound: bytes) -> Block | None:
        """The block with rows on both sides of a bound.

        No block spans the start of a partition, so none is opened there: it may be damaged.
        """
        if bound in (self._start, self._stop):
            return None
        following = self._first_key(*self._block_keys(bound, self._stop))
        with suppress(DecodeError):
            if not following or bound <= self.shape.partition(self.shape.last_key(following))[0]:
                return None
        return self._next_block(bound, bound)

    def delete_range(self, start: bytes, stop: bytes | None) -> None:
        """Only blocks across an end of the range are decoded, so the others may be damaged."""
        low, high = self._own(start, stop)
        if low < high:
            for bound in (low, high):
                if block := self._block_across(bound):
                    keys = block.keys(0, block.count)
                    self._keep_only(block, [not low <= key < high for key in keys])
            within = self._block_keys(low, high)
            if self._first_key(*within):
                self._guard(changes_rows=True)
                self._stored.delete_range(*within)
        self._stored.delete_range(start, stop)


class Compaction(WritablePackedRows):
    """The steps of the jobs that go through all of a name's loose rows or blocks.

    Each starts at a row's key, handles about `budget` rows, and returns where the next step should
    start, or None at the end.
    """

    def fold_some(self, start: bytes, budget: int) -> bytes | None:
        """Fold loose rows. A few are added to a block beside them, if there is one."""
        while budget > 0:
            if (first := self._first_key(start, self._stop)) is None:
                return None
            _, stop, within, beside = self._territory(first)
            (keys, values), more = self._loose_rows(first, stop)
            blocks = within or (beside[:1] if len(keys) < LONG_SERIES else [])
            if within or _count_packable(values) >= (1 if blocks else FEWEST_ROWS):
                self._fold(blocks, (keys, values))
                budget -= sum(map(_cost, blocks))
            budget -= max(len(keys), sum(map(len, values)) // _BYTES_LIKE_A_ROW)
            start = keys[-1] + b"\0" if more else stop
        return start

    def _belongs_with(self, run: list[Block], block: Block) -> bool:
        rows, weight = sum(each.count for each in run), sum(each.weight for each in run)
        if rows + block.count > BLOCK_ROWS or weight + block.weight > BLOCK_BYTES:
            return False
        last = run[-1].last
        series = self.shape.series(last)
        is_long_series = rows >= LONG_SERIES and series.start <= run[-1].first
        stop = (series if is_long_series else self.shape.partition(last)).stop
        return stop is None or block.first < stop

    def join_some(self, start: bytes, budget: int) -> bytes | None:
        """Join neighbouring blocks that fit in one."""
        runs: list[list[Block]] = []
        run: list[Block] = []
        resume = None
        for block in self.blocks(start, None):
            if run and self._belongs_with(run, block):
                if len(run) == 1:
                    runs.append(run)
                    budget -= _cost(run[0])
                run.append(block)
                budget -= _cost(block)
            elif run and budget <= 0:
                resume = block.first
                break
            else:
                run = [block]
                budget -= 1
        for run in runs:
            self._fold(run, _NO_ROWS)
        return resume

    def unfold_some(self, start: bytes, budget: int) -> bytes | None:
        """Make the rows of blocks loose."""
        while budget > 0:
            if (block := self._next_block(start, self._stop)) is None:
                return None
            self._guard(changes_rows=False)
            self._stored.delete_many([block.key])
            self._loosen(*block.rows())
            start, budget = block.last + b"\0", budget - _cost(block)
        return start
