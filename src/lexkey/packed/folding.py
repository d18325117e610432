"""`Folding`: the changes to a name's blocks that writes and compaction are made of.

Where writers overlap, as on MongoDB, only two writes of one key conflict. A loose row has such a
key, and a row in a block has not. So a commit that adds a row to a block or removes one is
exclusive, unless it only moves rows that were already committed. Those commits all write the
name's guard key, so that no two of them make overlapping blocks.
"""

from collections.abc import Sequence
from itertools import accumulate, compress
from operator import add
from typing import NamedTuple

from lexkey.packed import sizes
from lexkey.packed.block import Block, Rows, encode_rows
from lexkey.packed.cutting import cuts
from lexkey.packed.reading import PackedRows
from lexkey.structures.kernel import longest, sort_rows
from lexkey.structures.sorted_rows import as_rows
from lexkey.transactions.transaction import Transaction

NO_ROWS: Rows = ([], [])


class Territory(NamedTuple):
    """A range whose loose rows are folded together: that of a block, or a gap between blocks."""

    blocks: list[Block]
    """That block, or none."""
    start: bytes
    stop: bytes


def chosen(rows: Rows, flags: list[bool]) -> Rows:
    return list(compress(rows[0], flags)), list(compress(rows[1], flags))


def count_packable(values: list[bytes]) -> int:
    if longest(values) <= sizes.LARGEST_VALUE:
        return len(values)
    return sum(len(value) <= sizes.LARGEST_VALUE for value in values)


class Folding(PackedRows):
    """It is made over a transaction."""

    _stored: Transaction

    def _claim(self, *, changes_rows: bool) -> None:
        """Make a change to blocks conflict with the overlapping writers that it must."""
        if not self._stored.backend.single_writer:
            self._stored.exclusive |= changes_rows
            self._stored.put_many({self._layout.block_prefix: b""}, self._layout.owner)

    def _loosen(self, keys: list[bytes], values: list[bytes]) -> None:
        """Store these rows as loose ones, but for those that a loose row hides."""
        is_shown = [loose is None for loose in self._stored.get_many(keys)]
        self._stored.put_many(as_rows(*chosen((keys, values), is_shown)), self._layout.owner)

    def _store(self, keys: list[bytes], values: list[bytes]) -> None:
        """Store sorted rows of one partition, which no block overlaps, in as few keys as may be."""
        if longest(values) > sizes.LARGEST_VALUE:
            is_large = [len(value) > sizes.LARGEST_VALUE for value in values]
            self._loosen(*chosen((keys, values), is_large))
            keys, values = chosen((keys, values), [not each for each in is_large])
        total_bytes = list(accumulate(map(add, map(len, keys), map(len, values)), initial=0))
        for start, stop in cuts(self.shape, keys, total_bytes, 0, len(keys)):
            rows = keys[start:stop], values[start:stop]
            if stop - start >= sizes.FEWEST_ROWS and (block := encode_rows(self.shape, *rows)):
                self._stored.put_many(dict([block]), self._layout.owner)
            else:
                self._loosen(*rows)

    def _fold(self, blocks: Sequence[Block], loose: Rows, new: Rows = NO_ROWS) -> None:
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

    def _territory(self, key: bytes) -> Territory:
        start, stop = self._own(*self.shape.partition(key))
        following = self._next_block(key, stop)
        if following and following.first <= key:
            return Territory([following], following.first, following.last + b"\0")
        before, _, _ = self._stored.read(*self._block_keys(start, key), True, 1, False)
        start = self.shape.last_key(before[0]) + b"\0" if before else start
        return Territory([], start, following.first if following else stop)
