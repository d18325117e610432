"""Passes over the blocks whose least and greatest values show that no row can meet a condition."""

from bisect import bisect_left
from collections.abc import Iterator

from lexkey.backends.contract import Chunk, View
from lexkey.conditions.literals import as_f32
from lexkey.conditions.value_sets import ALWAYS, AT, Test, ValueSet
from lexkey.packed.block import Block
from lexkey.packed.reading import PackedRows, combined


def _may_pass(test: Test, block: Block) -> bool:
    """False only if every row of the block fails the test."""
    if not isinstance(test, ValueSet):
        return (all if test.needs_all else any)(_may_pass(part, block) for part in test.parts)
    found = block.summary(test.field)
    if found is None or test.type not in ("", found.type) or test.items is not None:
        return True
    least, greatest = found.least, found.greatest
    if (test.null and found.has_null) or (test.nan and found.type == "float"):
        return True  # A block does not say whether it holds a NaN.
    if test.narrow:
        least, greatest = as_f32(least), as_f32(greatest)
    edges_below = bisect_left(test.edges, (least, AT))
    return edges_below % 2 != test.lowest or edges_below != bisect_left(test.edges, (greatest, AT))


class _SkippingRows(PackedRows):
    def __init__(self, rows: PackedRows, test: Test) -> None:
        super().__init__(rows._stored, rows._layout)
        self._test = test

    def blocks(self, start: bytes, stop: bytes | None, reverse: bool = False) -> Iterator[Block]:
        return (
            each for each in super().blocks(start, stop, reverse) if _may_pass(self._test, each)
        )

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        """Loose rows come first, or each chunk of them would search all the blocks still ahead."""
        keys, _, more = loose = self._stored.read(start, stop, reverse, limit, with_values)
        if limit < 1:
            return loose
        if more and keys:
            start, stop = (keys[-1], stop) if reverse else (start, keys[-1] + b"\0")
        packed = self._packed_rows(start, stop, reverse, limit, with_values)
        return combined(packed, loose, reverse, limit)


def skipping(rows: View, test: Test) -> View:
    """A view whose ranges have every row that passes the test, and may lack any that fails it."""
    return _SkippingRows(rows, test) if isinstance(rows, PackedRows) and test != ALWAYS else rows
