"""`WritablePackedRows`: puts and deletes the rows of a packed name, in one transaction."""

import zlib
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from contextlib import suppress

from lexkey.arrow.kernel import total_size
from lexkey.backends.contract import walk
from lexkey.errors import DecodeError
from lexkey.packed import sizes
from lexkey.packed.block import Block, Rows
from lexkey.packed.folding import Folding, Territory, chosen, count_packable
from lexkey.structures.sorted_rows import as_rows, in_order
from lexkey.transactions.sizes import check_sizes
from lexkey.transactions.transaction import WritableView


class WritablePackedRows(Folding, WritableView):
    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        """No count of loose rows is kept. Instead a write looks around one in so many of its keys.

        A hash picks those, so that processes that each write a single row do their share.
        """
        if len(rows) == 1 and zlib.crc32(next(iter(rows))) % sizes.LOOK_EVERY:
            return self._stored.put_many(rows, owner)
        if rows and self._layout.definition.packed:
            check_sizes(self._stored.backend, rows, owner)
            rows = self._fold_around(*in_order(rows))
        self._stored.put_many(rows, owner)

    def _fold_around(self, keys: list[bytes], values: list[bytes]) -> Mapping[bytes, bytes]:
        """Returns those of the new rows that are still to be stored."""
        first, end = bisect_left(keys, self._start), bisect_left(keys, self._stop)
        seed = zlib.crc32(keys[-1] if len(keys) == 1 else keys[len(keys) // 2] + keys[-1])
        left: Rows = ([], [])
        settled = passed = 0
        for place in range(first + seed % sizes.LOOK_EVERY, end, sizes.LOOK_EVERY):
            if place < passed:
                continue
            territory = self._territory(keys[place])
            start = max(bisect_left(keys, territory.start), passed)
            passed = bisect_left(keys, territory.stop)
            loose, are_enough = self._loose_rows(territory)
            if passed - start >= sizes.FOLD_ROWS:
                self._fold(territory.blocks, loose, (keys[start:passed], values[start:passed]))
                left[0].extend(keys[settled:start])
                left[1].extend(values[settled:start])
                settled = passed
            elif are_enough:
                self._fold(territory.blocks, loose)
        return as_rows(left[0] + keys[settled:], left[1] + values[settled:])

    def _loose_rows(self, territory: Territory) -> tuple[Rows, bool]:
        """A bounded number of a territory's first loose rows, and whether to fold them now."""
        keys: list[bytes] = []
        values: list[bytes] = []
        size = 0
        for chunk in walk(self._stored, *territory[1:], limit=2 * sizes.BLOCK_ROWS):
            keys += chunk[0]
            values += chunk[1]
            size += total_size(chunk[1])
            if size >= sizes.LOOK_EVERY * sizes.LARGEST_VALUE:
                break
        enough = sizes.FEWEST_ROWS if size >= sizes.BLOCK_BYTES else sizes.FOLD_ROWS
        return (keys, values), count_packable(values) >= enough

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
            self._store(*chosen(block.rows(), is_kept))

    def delete_many(self, keys: Iterable[bytes]) -> None:
        """A block that holds one of the keys is written again, so that no byte of the row stays."""
        doomed = sorted(keys)
        for block, within in self._holders(doomed):
            gone = set(within)
            self._keep_only(block, [key not in gone for key in block.keys(0, block.count)])
        self._stored.delete_many(doomed)

    def _block_across(self, bound: bytes) -> Block | None:
        """The block with rows on both sides of a bound. None is opened where a partition begins."""
        if bound in (self._start, self._stop):
            return None
        following, _, _ = self._stored.read(*self._block_keys(bound, self._stop), False, 1, False)
        with suppress(DecodeError):
            if not following or bound <= self.shape.partition(self.shape.last_key(following[0]))[0]:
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
            if self._stored.read(*within, False, 1, False)[0]:
                self._claim(changes_rows=True)
                self._stored.delete_range(*within)
        self._stored.delete_range(start, stop)
