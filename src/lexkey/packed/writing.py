"""`WritablePackedRows`: puts, deletes and folds the rows of a packed name, in one transaction.

Where writers overlap, as on MongoDB, only two writes of one key conflict. A row that is loose has
such a key, and a row in a block has not. So a commit that adds a row to a block or removes one is
exclusive, unless it only moves rows that were already committed. Those commits all write the
name's guard key, so that no two of them make overlapping blocks.
"""

import zlib
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, compress
from operator import add

from lexkey.backends.contract import walk
from lexkey.catalog.layouts import Layout
from lexkey.errors import DecodeError
from lexkey.packed import sizes
from lexkey.packed.block import Block, Rows, encode_rows, open_block
from lexkey.packed.cutting import cuts
from lexkey.packed.reading import PackedRows
from lexkey.structures.kernel import longest, sort_rows
from lexkey.structures.sorted_rows import as_rows, in_order
from lexkey.transactions.sizes import check_sizes
from lexkey.transactions.transaction import Transaction, WritableView


def _may_fold(key: bytes) -> bool:
    """Whether putting this row alone may do more than store it as a loose one."""
    return not zlib.crc32(key) % sizes.LOOK_EVERY


def _chosen(rows: Rows, flags: list[bool]) -> Rows:
    return list(compress(rows[0], flags)), list(compress(rows[1], flags))


class WritablePackedRows(PackedRows, WritableView):
    _stored: Transaction

    def __init__(self, transaction: Transaction, layout: Layout) -> None:
        super().__init__(transaction, layout)
        self._layout = layout

    def _claim(self, *, changes_rows: bool) -> None:
        """Make a change to blocks conflict with the overlapping writers that it must."""
        if not self._stored.backend.single_writer:
            self._stored.exclusive |= changes_rows
            self._stored.put_many({self._layout.block_prefix: b""}, self._layout.owner)

    def _loosen(self, keys: list[bytes], values: list[bytes]) -> None:
        """Store these rows as loose ones, but for those that a loose row hides."""
        is_shown = [loose is None for loose in self._stored.get_many(keys)]
        self._stored.put_many(as_rows(*_chosen((keys, values), is_shown)), self._layout.owner)

    def _store(self, keys: list[bytes], values: list[bytes]) -> None:
        """Store sorted rows of one partition, which no block overlaps, in as few keys as may be."""
        if longest(values) > sizes.LARGEST_VALUE:
            is_large = [len(value) > sizes.LARGEST_VALUE for value in values]
            self._loosen(*_chosen((keys, values), is_large))
            keys, values = _chosen((keys, values), [not each for each in is_large])
        total_bytes = list(accumulate(map(add, map(len, keys), map(len, values)), initial=0))
        for start, stop in cuts(self.shape, keys, total_bytes, 0, len(keys)):
            rows = keys[start:stop], values[start:stop]
            if stop - start >= sizes.FEWEST_ROWS and (block := encode_rows(self.shape, *rows)):
                self._stored.put_many(dict([block]), self._layout.owner)
            else:
                self._loosen(*rows)

    def _fold(self, blocks: Sequence[Block], loose: Rows, new: Rows = ([], [])) -> None:
        """Replace neighbouring blocks and consecutive loose rows, with the new rows added."""
        span = (loose[0][0], loose[0][-1] + b"\0") if loose[0] else None
        self._claim(changes_rows=bool(new[0] or (span and self._stored.has_written(*span))))
        keys: list[bytes] = []
        values: list[bytes] = []
        for more_keys, more_values in (*(block.rows() for block in blocks), loose, new):
            keys += more_keys
            values += more_values
        self._stored.delete_many([block.key for block in blocks])
        if span:
            self._stored.delete_range(*span)
        if new[0] and self._stored.read(new[0][0], new[0][-1] + b"\0", False, 1, False)[0]:
            self._stored.delete_many(new[0])  # Loose rows beyond the span would hide them.
        self._store(*sort_rows(keys, values))

    def territory(self, key: bytes) -> tuple[Block | None, bytes, bytes]:
        """The block that a key lies within, and its range; or None, and the gap between blocks."""
        start, stop = self._own(*self.shape.partition(key))
        following = self._next_block(key, stop)
        if following and following.first <= key:
            return following, following.first, following.last + b"\0"
        before, _, _ = self._stored.read(*self._block_keys(start, key), True, 1, False)
        start = self.shape.last_key(before[0]) + b"\0" if before else start
        return None, start, following.first if following else stop

    def _last_loose(self, start: bytes, stop: bytes) -> tuple[Rows, int]:
        """A bounded number of loose rows from the end of a range, and the bytes that could pack."""
        keys: list[bytes] = []
        values: list[bytes] = []
        size = packable = 0
        for chunk in walk(self._stored, start, stop, reverse=True, limit=2 * sizes.BLOCK_ROWS):
            keys += chunk[0]
            values += chunk[1]
            lengths = list(map(len, chunk[1]))
            size += sum(lengths)
            packable += sum(filter(sizes.LARGEST_VALUE.__ge__, lengths))
            if size >= sizes.LOOK_EVERY * sizes.LARGEST_VALUE:
                break
        return (keys[::-1], values[::-1]), packable

    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        """No count of loose rows is kept. Each write looks around a few keys, picked by a hash."""
        if not self._layout.definition.packed or not rows:
            return self._stored.put_many(rows, owner)
        if len(rows) == 1 and not _may_fold(next(iter(rows))):
            return self._stored.put_many(rows, owner)
        check_sizes(self._stored.backend, rows, owner)
        keys, values = in_order(rows)
        first, end = bisect_left(keys, self._start), bisect_left(keys, self._stop)
        seed = zlib.crc32(keys[len(keys) // 2] + keys[-1] if len(keys) > 1 else keys[0])
        left: Rows = ([], [])
        taken = seen = 0
        for place in range(first + seed % sizes.LOOK_EVERY, end, sizes.LOOK_EVERY):
            if place < seen:
                continue
            block, start, stop = self.territory(keys[place])
            low, seen = max(bisect_left(keys, start), seen), bisect_left(keys, stop)
            loose, size = self._last_loose(start, stop)
            blocks = [block] if block else []
            if len(loose[0]) >= sizes.FOLD_ROWS or size >= sizes.BLOCK_BYTES:
                if seen - low < sizes.FOLD_ROWS:
                    self._fold(blocks, loose)
                    continue
            elif seen - low < sizes.FOLD_ROWS:
                continue
            self._fold(blocks, loose, (keys[low:seen], values[low:seen]))
            left[0].extend(keys[taken:low])
            left[1].extend(values[taken:low])
            taken = seen
        if taken:
            rows = as_rows(left[0] + keys[taken:], left[1] + values[taken:])
        self._stored.put_many(rows, owner)

    def is_vacant(self, start: bytes, stop: bytes) -> bool:
        """Whether a range has no loose row, and no block overlaps it."""
        loose, _, _ = self._stored.read(start, stop, False, 1, False)
        return not loose and self._next_block(start, stop) is None

    def put_blocks(self, blocks: Mapping[bytes, bytes]) -> None:
        """Store blocks of new rows, each in a range that `is_vacant`."""
        if blocks:
            self._claim(changes_rows=True)
            self._stored.put_many(blocks, self._layout.owner)

    def _keep_only(self, block: Block, is_kept: list[bool]) -> None:
        if not all(is_kept):
            self._claim(changes_rows=True)
            self._stored.delete_many([block.key])
            self._store(*_chosen(block.rows(), is_kept))

    def delete_many(self, keys: Iterable[bytes]) -> None:
        """A block that holds one of the keys is written again, so that no byte of the row stays."""
        doomed = sorted(keys)
        for block, within in self._holders(doomed):
            gone = set(within)
            self._keep_only(block, [key not in gone for key in block.keys(0, block.count)])
        self._stored.delete_many(doomed)

    def delete_range(self, start: bytes, stop: bytes | None) -> None:
        """Only blocks across an end of the range are decoded, so the others may be damaged."""
        low, high = self._own(start, stop)
        if low < high:
            for bound in (low, high):
                if not self._is_between_partitions(bound) and (
                    block := self._next_block(bound, bound)
                ):
                    keys = block.keys(0, block.count)
                    self._keep_only(block, [not low <= key < high for key in keys])
            ending = self._block_keys(low, high)
            if self._stored.read(*ending, False, 1, False)[0]:
                self._claim(changes_rows=True)
                self._stored.delete_range(*ending)
        self._stored.delete_range(start, stop)

    def _is_between_partitions(self, bound: bytes) -> bool:
        """Whether the keys of the blocks show that none has rows on both sides of a bound."""
        if bound in (self._start, self._stop):
            return True
        following, _, _ = self._stored.read(*self._block_keys(bound, self._stop), False, 1, False)
        try:
            return (
                not following or bound <= self.shape.partition(self.shape.last_key(following[0]))[0]
            )
        except DecodeError:
            return False

    def fold_some(self, start: bytes, budget: int) -> bytes | None:
        """Fold the loose rows from `start` on, until about `budget` rows have been handled.

        Returns where to go on, or None at the end.
        """
        while budget > 0:
            found, _, _ = self._stored.read(start, self._stop, False, 1, False)
            if not found:
                return None
            block, begin, stop = self.territory(found[0])
            keys, values, more = self._stored.read(
                found[0], stop, False, 2 * sizes.BLOCK_ROWS, True
            )
            if block is None:
                block = self._roomy_block_before(begin, len(keys))
            packable = sum(len(value) <= sizes.LARGEST_VALUE for value in values)
            hides = block is not None and keys[0] <= block.last
            if hides or packable >= (1 if block else sizes.FEWEST_ROWS):
                self._fold([block] if block else [], (keys, values))
                budget -= block.count if block else 0
            budget -= len(keys)
            start = keys[-1] + b"\0" if more else stop
        return start

    def _roomy_block_before(self, gap: bytes, rows: int) -> Block | None:
        """The block that ends where a gap begins, if the rows are too few for their own."""
        if rows >= sizes.FOLD_ROWS or not gap.endswith(b"\0") or gap <= self._start + b"\0":
            return None
        key = self.shape.block_key(gap[:-1])
        stored = self._stored.get(key)
        return None if stored is None else open_block(self.shape, key, stored)

    def _belong_together(self, run: list[Block], block: Block) -> bool:
        rows, weight = sum(each.count for each in run), sum(each.weight for each in run)
        if rows + block.count > sizes.BLOCK_ROWS or weight + block.weight > sizes.BLOCK_BYTES // 2:
            return False
        is_small = rows < sizes.FOLD_ROWS
        shared = (self.shape.partition if is_small else self.shape.series)(block.first)
        return shared.start <= (run[-1].last if is_small else run[0].first)

    def join_some(self, start: bytes, budget: int) -> bytes | None:
        """Join neighbouring blocks that fit in one. Otherwise it is as `fold_some`."""
        runs: list[list[Block]] = []
        resume = None
        for block in self.blocks(start, None):
            if runs and self._belong_together(runs[-1], block):
                budget -= block.count + (runs[-1][0].count if len(runs[-1]) == 1 else 0)
                runs[-1].append(block)
            elif runs and budget <= 0:
                resume = block.first
                break
            else:
                if runs and len(runs[-1]) == 1:
                    runs.pop()
                runs.append([block])
                budget -= 1
        for run in runs:
            if len(run) > 1:
                self._fold(run, ([], []))
        return resume

    def unfold_some(self, start: bytes, budget: int) -> bytes | None:
        """Make the rows of blocks loose. Otherwise it is as `fold_some`."""
        while budget > 0:
            if (block := self._next_block(start, self._stop)) is None:
                return None
            self._claim(changes_rows=False)
            self._stored.delete_many([block.key])
            self._loosen(*block.rows())
            start, budget = block.last + b"\0", budget - max(block.count, block.weight >> 8)
        return start
