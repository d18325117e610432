"""`Compaction`: one step of a job that goes through all of a name's loose rows or blocks.

Each step starts at a row's key, handles about `budget` rows, and returns where the next should
start, or None at the end.
"""

from lexkey.packed import sizes
from lexkey.packed.block import Block, open_block
from lexkey.packed.folding import NO_ROWS, Folding, count_packable

_BYTES_LIKE_A_ROW = 256
"""A block of large rows counts against the budget as more rows, to bound a step's memory."""


def _cost(block: Block) -> int:
    return max(block.count, block.weight // _BYTES_LIKE_A_ROW)


class Compaction(Folding):
    def _block_before(self, gap: bytes) -> list[Block]:
        """The block that ends where a gap begins, unless the gap begins a partition."""
        key = self.shape.block_key(gap[:-1])
        stored = self._stored.get(key) if gap > self._start + b"\0" else None
        return [] if stored is None else [open_block(self.shape, key, stored)]

    def fold_some(self, start: bytes, budget: int) -> bytes | None:
        """Fold loose rows. A few are added to the block before them, if there is one."""
        while budget > 0:
            found, _, _ = self._stored.read(start, self._stop, False, 1, False)
            if not found:
                return None
            within, gap, stop = self._territory(found[0])
            keys, values, more = self._stored.read(
                found[0], stop, False, 2 * sizes.BLOCK_ROWS, True
            )
            blocks = within or (self._block_before(gap) if len(keys) < sizes.FOLD_ROWS else [])
            if within or count_packable(values) >= (1 if blocks else sizes.FEWEST_ROWS):
                self._fold(blocks, (keys, values))
                budget -= sum(map(_cost, blocks))
            budget -= max(len(keys), sum(map(len, values)) // _BYTES_LIKE_A_ROW)
            start = keys[-1] + b"\0" if more else stop
        return start

    def _belongs_with(self, run: list[Block], block: Block) -> bool:
        rows, weight = sum(each.count for each in run), sum(each.weight for each in run)
        if rows + block.count > sizes.BLOCK_ROWS or weight + block.weight > sizes.BLOCK_BYTES:
            return False
        last = run[-1].last
        series = self.shape.series(last)
        is_long_series = rows >= sizes.FOLD_ROWS and series.start <= run[-1].first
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
            self._fold(run, NO_ROWS)
        return resume

    def unfold_some(self, start: bytes, budget: int) -> bytes | None:
        """Make the rows of blocks loose."""
        while budget > 0:
            if (block := self._next_block(start, self._stop)) is None:
                return None
            self._claim(changes_rows=False)
            self._stored.delete_many([block.key])
            self._loosen(*block.rows())
            start, budget = block.last + b"\0", budget - _cost(block)
        return start
