"""`Plan`: which keys a test lets a scan seek to, and what is left to filter.

There is no choice of index here. A plan depends only on the walked fields and the test.
"""

from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from lexkey.catalog.case_folding import fold
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout
from lexkey.conditions.evaluator import is_in_key, position_in
from lexkey.conditions.value_sets import (
    AFTER,
    ALWAYS,
    BEFORE,
    NEVER,
    KeyCuts,
    Test,
    ValueSet,
    implied,
    joined,
    required,
)
from lexkey.errors import EncodeError
from lexkey.keys.field import Field
from lexkey.keys.part_writer import write_part
from lexkey.structures.byte_range import ByteRange

MAX_COMBINATIONS = 10_000
"""Lists of values for two fields are multiplied out only up to this many ranges."""
MAX_TAILS = 64
"""With more ranges than this in each series, the span from the first to the last is filtered."""


class Skip(NamedTuple):
    """Seeks within each series: the keys that share their first `depth` fields, or *head*."""

    depth: int
    tails: list[tuple[bytes, bytes]]
    """A head followed by each of these pairs gives a range, in stored order."""
    pinned: int
    """How many leading fields have a single value within any one of those ranges."""
    fields: list[str]
    """The fields that the ranges narrow."""
    is_exact: bool = True
    """Whether the ranges hold only passing values of those fields."""
    from_top: bool | None = None
    """If only one row of each range is wanted, whether it is the one nearest to the top."""


def _listed_values(passing: ValueSet) -> list[object] | None:
    """The values other than None, if the set is a list of single ones."""
    firsts, lasts = passing.edges[::2], passing.edges[1::2]
    if passing.lowest or len(firsts) != len(lasts):
        return None
    values = [value for value, side in firsts if side == BEFORE]
    return values if lasts == tuple((value, AFTER) for value in values) else None


def _listed_parts(passing: ValueSet, field: Field) -> list[bytes] | None:
    """The parts of the passing values in stored order, if the set is a list of single ones."""
    if (values := _listed_values(passing)) is None:
        return None
    values += [None] * passing.null + [0.0, -0.0] * (field.is_float and 0 in values)
    parts, field = set(), field.plain
    for value in values:
        with suppress(EncodeError):  # No key holds it.
            parts.add(write_part(field, value))
    return sorted(parts)


def _folded(passing: ValueSet) -> ValueSet | None:
    """What the folded text must be, if the set is a list of single values."""
    if (values := _listed_values(passing)) is None:
        return None
    texts = sorted({fold(str(value)) for value in values})
    return replace(passing, edges=tuple((t, side) for t in texts for side in (BEFORE, AFTER)))


def whole_series(fields: tuple[Field, ...], depth: int) -> tuple[bytes, bytes]:
    """What follows a head, to give the range of all its keys."""
    return b"", b"\0" if fields[depth - 1].takes_the_rest else b"\1"


class Plan:
    """How to find the rows that pass `test`, among those that start with `fixed` given fields.

    `block` is the range of those rows. The keys to read are `ranges`, narrowed further by each of
    `skips` in turn. They hold every row that passes, and the two tests remove the others.
    """

    def __init__(
        self, layout: Layout, index: IndexLayout | None, block: ByteRange, fixed: int, test: Test
    ) -> None:
        self.keys = (index or layout).keys
        self.stored = stored_fields(layout, index)
        self._sets = [self._set_of(test, index, place) for place in range(len(self.stored))]
        spans, self.pinned, self.fields = self._expand(fixed, *block)
        self.ranges = [] if test == NEVER else [ByteRange(*span) for span in spans]
        self.skips: list[Skip] = []
        position = fixed + len(self.fields)
        while position < len(self._sets):
            if self._sets[position] is None:
                position += 1
            else:
                self.skips.append(skip := self._skip(position))
                position += len(skip.fields)

        parts = required(test)
        in_key = [part for part in parts if is_in_key(self.stored, part)]
        self.row_test = joined(True, [part for part in parts if not is_in_key(self.stored, part)])
        """What must be judged on the rows themselves."""
        if len(self.ranges) <= 1:  # Then nothing outside the range is ever read.
            in_key = [p for p in in_key if not (type(p) is ValueSet and p.field in self.fields)]
        self.key_test = joined(True, in_key)
        """What must be judged on the walked keys."""

    def _set_of(self, test: Test, index: IndexLayout | None, position: int) -> ValueSet | None:
        """What the walked field at this position must be, if the test narrows it."""
        if test is ALWAYS or (index is not None and position == index.each):
            return None
        field = self.keys.fields[position]
        passing = implied(test, field.name)
        if not isinstance(passing, ValueSet) or position_in([field], passing) is None:
            return None
        return passing if self.stored[position] else _folded(passing)

    def _expand(
        self, position: int, start: bytes, stop: bytes | None
    ) -> tuple[list[tuple[bytes, bytes | None]], int, list[str]]:
        """Narrow the range of the keys that have `start` and then the field at `position`.

        Each field with a list of values splits it, and the first with any other set ends that.
        Gives the ranges, and the `pinned` and `fields` that a `Skip` describes.
        """
        spans, fields = [(start, stop)], self.keys.fields
        names: list[str] = []
        while position < len(fields) and (passing := self._sets[position]):
            field = fields[position]
            if len(spans) > 1 and len(spans) * (len(passing.edges) // 2) > max(
                MAX_COMBINATIONS, len(spans)
            ):
                break
            names.append(field.name)
            parts = _listed_parts(passing, field) if position + 1 < len(fields) else None
            if parts is None:
                cuts = KeyCuts(field)(passing)
                pairs = list(zip_longest(cuts[::2], cuts[1::2]))
                spans = [
                    (head + low, end if high is None else head + high)
                    for head, end in spans
                    for low, high in pairs
                ]
                break
            spans = [(head + p + b"\0", head + p + b"\1") for head, _ in spans for p in parts]
            position += 1
        return spans, position, names

    def _skip(self, position: int) -> Skip:
        spans, pinned, names = self._expand(position, b"\0", b"\1")
        tails = [(low, high or b"\1") for low, high in spans]
        if len(tails) > MAX_TAILS:
            return Skip(position, [(tails[0][0], tails[-1][1])], position, names, is_exact=False)
        return Skip(position, tails, pinned, names)

    def skips_to_series(self, depth: int) -> list[Skip]:
        """Skips that end in ranges which each lie within one series of this depth."""
        if self.pinned >= depth:
            return []
        skips = [skip for skip in self.skips if skip.depth <= depth]
        if not skips or skips[-1].pinned < depth:
            skips.append(Skip(depth, [whole_series(self.keys.fields, depth)], depth, []))
        return skips


def stored_fields(layout: Layout, index: IndexLayout | None) -> list[Field | None]:
    """The walked fields, with None for each that holds an item or folded text."""
    if index is None:
        return list(layout.keys.fields)
    derived = (index.each, *index.folded)
    return [None if place in derived else field for place, field in enumerate(index.keys.fields)]
