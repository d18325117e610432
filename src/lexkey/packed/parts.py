"""Merges blocks and loose rows in key order, a run of rows at a time, for reads and for folds."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from lexkey.arrow.export import Rows, joined_rows
from lexkey.arrow.kernel import total_size
from lexkey.errors import DecodeError
from lexkey.packed.block import Block, encode_block
from lexkey.packed.column import Column, joined
from lexkey.packed.kernel import Assembled
from lexkey.packed.shape import Shape, Values, as_given


class Loose:
    """Sorted rows that are in no block, with the methods of one. Columns are made when needed."""

    def __init__(self, shape: Shape, keys: list[bytes], values: list[bytes]) -> None:
        self._shape, self.rows = shape, (keys, values)
        self.count, self.weight = len(keys), total_size(keys) + total_size(values)

    @cached_property
    def _key_columns(self) -> list[Column]:
        return self._shape.key_columns(self.rows[0])

    @cached_property
    def _values(self) -> Values:
        return self._shape.value_columns(self.rows[1])

    @property
    def members(self) -> tuple[str, ...] | None:
        return self._values.members

    @property
    def kinds(self) -> tuple[str, ...]:
        return self._values.kinds

    @cached_property
    def verbatim(self) -> Column | None:
        given, again = self.rows[1], self._values.assembled()[:]
        if again == given:
            return None
        return as_given([None if a == b else a for a, b in zip(given, again, strict=True)])

    def has_sound_keys(self) -> bool:
        """Whether their columns give the keys back byte for byte. A damaged key stays loose."""
        try:
            columns = self._key_columns
        except DecodeError:
            return False
        return Assembled(self._shape.key_template, columns, self.count)[:] == self.rows[0]

    def key_column(self, place: int) -> Column:
        return self._key_columns[place]

    def value_column(self, place: int) -> Column:
        return self._values.columns[place]

    def keys(self, start: int, stop: int) -> list[bytes]:
        return self.rows[0][start:stop]

    def values(self, start: int, stop: int) -> list[bytes]:
        return self.rows[1][start:stop]


class Part(NamedTuple):
    """Consecutive rows of one source. It is never empty."""

    source: Block | Loose
    start: int
    stop: int


def _around(block: Block, start: int, stop: int, loose: Loose, first: int, end: int) -> list[Part]:
    """Some rows of a block and some loose rows, in key order, less the rows that those replace."""
    keys, parts = loose.rows[0], []
    while first < end and start < stop:
        place = block.place_of(keys[first])
        if start < place:
            parts.append(Part(block, start, place))
        if (start := place) < stop:
            [following] = block.keys(place, place + 1)
            after = bisect_right(keys, following, first, end)
            parts.append(Part(loose, first, after))
            first, start = after, place + (keys[after - 1] == following)
    if start < stop:
        parts.append(Part(block, start, stop))
    if first < end:
        parts.append(Part(loose, first, end))
    return parts


def merged(
    blocks: Iterable[Block], loose: Loose, low: bytes, high: bytes, reverse: bool
) -> Iterator[Part]:
    """The rows from `low` to `high`, given the blocks there, in scan order, and loose rows."""
    keys = loose.rows[0]
    first, end = 0, loose.count  # The loose rows that are still to come.
    for block in blocks:
        span = block.place_of(low), block.place_of(high)
        if reverse:
            edge = bisect_left(keys, block.first, first, end)
            yield from reversed(_around(block, *span, loose, edge, end))
            end = edge
        else:
            edge = bisect_right(keys, block.last, first, end)
            yield from _around(block, *span, loose, first, edge)
            first = edge
    if first < end:
        yield Part(loose, first, end)


def rows_of_parts(parts: Sequence[Part]) -> Rows:
    return joined_rows([(source.keys(*span), source.values(*span)) for source, *span in parts])


def key_column(parts: Sequence[Part], place: int) -> Column:
    return joined([(source.key_column(place), start, stop) for source, start, stop in parts])


def encode_parts(shape: Shape, parts: Sequence[Part]) -> tuple[bytes, bytes] | None:
    """`encode_block` of the rows. It is also None if their sources have different columns."""
    sources = {part.source for part in parts}
    (members, kinds), *others = {(source.members, source.kinds) for source in sources}
    if others or not all(each.has_sound_keys() for each in sources if isinstance(each, Loose)):
        return None
    keys = [key_column(parts, place) for place in range(len(shape.key_fields))]
    columns = [
        joined([(source.value_column(place), start, stop) for source, start, stop in parts])
        for place in range(len(kinds))
    ]
    verbatim = None
    if any(source.verbatim for source in sources):
        odd = {each: each.verbatim or as_given([None] * each.count) for each in sources}
        verbatim = joined([(odd[source], start, stop) for source, start, stop in parts])
    return encode_block(shape, keys, Values(members, kinds, columns, verbatim))
