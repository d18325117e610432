"""`Plan`: which keys a test lets a scan seek to, and what is left to filter.

There is no choice of index here. A plan depends only on the walked fields and the shape of the
test, and each call binds its own values to it.
"""

from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from lexkey.catalog.indexes import IndexLayout, fold
from lexkey.catalog.layouts import Layout
from lexkey.conditions.evaluator import Filter, Prepared, is_in_key, prepare_filter
from lexkey.conditions.kernel.cuts import KeyCuts
from lexkey.conditions.value_sets import AFTER, BEFORE, NEVER, Test, ValueSet, implied, required
from lexkey.errors import EncodeError
from lexkey.keys.field import Field
from lexkey.keys.key_layout import KeyLayout
from lexkey.structures.byte_range import ByteRange

Ranges = list[tuple[bytes, bytes | None]]
"""Ranges of keys, each as its start and its stop. None of them is empty."""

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


def _listed_parts(passing: ValueSet, field: Field, cuts: KeyCuts) -> list[bytes] | None:
    """The parts of the passing values in stored order, if the set is a list of single ones."""
    if (values := _listed_values(passing)) is None:
        return None
    values += [None] * passing.null + [0.0, -0.0] * (field.is_float and 0 in values)
    parts = set()
    for value in values:
        with suppress(EncodeError):  # No key holds it.
            parts.add(cuts.part((value,)))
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


@lru_cache(maxsize=1024)
def stored_fields(layout: Layout, index: IndexLayout | None) -> list[Field | None]:
    """The walked fields, with None for each that holds an item or folded text."""
    if index is None:
        return list(layout.keys.fields)
    derived = (index.each, *index.folded)
    return [None if place in derived else field for place, field in enumerate(index.keys.fields)]


def _between_cuts(spans: Ranges, cuts: list[bytes]) -> Ranges:
    """The parts of these ranges, which each start with a head, where the next field passes."""
    found: Ranges = []
    for head, stop in spans:
        for n in range(0, len(cuts), 2):
            found.append((head + cuts[n], head + cuts[n + 1] if n + 1 < len(cuts) else stop))
    return found


class Seeks:
    """A plan with the values of one test in it.

    The keys to read are `ranges`, narrowed further by each of `skips` in turn. They hold every row
    that passes, and the filters remove the others.
    """

    def __init__(self, keys: KeyLayout, ranges: Ranges, pinned: int, fields: list[str]) -> None:
        self.keys, self.ranges = keys, ranges
        self.pinned = pinned
        """How many leading fields have a single value within any one of the ranges."""
        self.fields = fields
        """The fields that the ranges narrow."""
        self.skips: list[Skip] = []
        self.key_tests: list[Test] = []
        """What must still be judged on the walked keys, by `key_filters`."""
        self.key_filters: list[Filter] = []
        self.row_tests: list[Test] = []
        """What must be judged on the rows themselves, by `row_filters`."""
        self.row_filters: list[Filter] = []
        self.needs_values = False
        """Whether the row filters look at more than the rows' keys."""

    def skips_to_series(self, depth: int) -> list[Skip]:
        """Skips that end in ranges which each lie within one series of this depth."""
        if self.pinned >= depth:
            return []
        skips = [skip for skip in self.skips if skip.depth <= depth]
        if not skips or skips[-1].pinned < depth:
            skips.append(Skip(depth, [whole_series(self.keys.fields, depth)], depth, []))
        return skips

    def unsought(self, skips: list[Skip]) -> list[Test]:
        """The key tests that a row can still fail inside the ranges, and inside these skips."""
        sought = [*self.fields, *(name for skip in skips if skip.is_exact for name in skip.fields)]
        return [t for t in self.key_tests if not (isinstance(t, ValueSet) and t.field in sought)]


class Plan:
    """How to find the rows that pass any test shaped like `test`, given `fixed` leading fields.

    It holds none of the test's values, and never changes, so calls and threads share it.
    """

    def __init__(
        self,
        layout: Layout,
        index: IndexLayout | None,
        fixed: int,
        test: Test,
        is_lenient: bool = False,
    ) -> None:
        self.keys = keys = (index or layout).keys
        self._stored = stored = stored_fields(layout, index)
        self._fields, self._fixed = keys.fields, fixed
        self._cuts: dict[int, KeyCuts] = {}
        """For the position of each walked field that the test narrows."""
        for position, field in enumerate(keys.fields[fixed:], fixed):
            passing = implied(test, field.name)
            is_item = index is not None and position == index.each
            if isinstance(passing, ValueSet) and not is_item and is_in_key([field], passing):
                self._cuts[position] = KeyCuts(field)
        self._key_parts: list[tuple[int, Prepared]] = []
        self._row_parts: list[tuple[int, Prepared]] = []
        flat, own, parts = layout.flat, layout.keys, required(test)
        for place, part in enumerate(parts):
            if is_in_key(stored, part):
                self._key_parts.append((place, prepare_filter(part, flat, keys, stored, False)))
            else:
                make = prepare_filter(part, flat, own, own.fields, is_lenient)
                self._row_parts.append((place, make))
        self._needs_values = not all(is_in_key(own.fields, parts[p]) for p, _ in self._row_parts)
        self._is_empty = test == NEVER

    def bind(self, span: ByteRange, test: Test) -> Seeks:
        """`span` is the range of the rows that have the fixed fields."""
        is_single = isinstance(test, ValueSet)
        parts = (test,) if is_single else required(test)
        sets: dict[int, ValueSet] = {}
        for position in self._cuts:
            passing: Any = test if is_single else implied(test, self._fields[position].name)
            if self._stored[position] is not None or (passing := _folded(passing)) is not None:
                sets[position] = passing
        seeks = self._expand(sets, self._fixed, span)
        if self._is_empty:
            seeks.ranges = []
        while sets:
            seeks.skips.append(self._skip(sets, min(sets)))
        seeks.needs_values = self._needs_values
        # A `Seeker` may read the keys between several ranges, so only a single range saves filters.
        settled = seeks.fields if len(seeks.ranges) <= 1 else ()
        for place, make in self._key_parts:
            part = parts[place]
            if not (isinstance(part, ValueSet) and part.field in settled):
                seeks.key_tests.append(part)
                seeks.key_filters.append(make(part))
        for place, make in self._row_parts:
            seeks.row_tests.append(parts[place])
            seeks.row_filters.append(make(parts[place]))
        return seeks

    def _expand(
        self, sets: dict[int, ValueSet], position: int, span: tuple[bytes, bytes | None]
    ) -> Seeks:
        """Narrow a range whose keys go on with the field at `position`, and remove the sets used.

        Each field with a list of values splits it, and the first with any other set ends that.
        """
        spans, names, fields = [span], [], self._fields
        while position in sets:
            count = len(spans)
            if count > 1 and count * (len(sets[position].edges) // 2) > max(
                MAX_COMBINATIONS, count
            ):
                break
            passing, field, cuts = sets.pop(position), fields[position], self._cuts[position]
            names.append(field.name)
            parts = _listed_parts(passing, field, cuts) if position + 1 < len(fields) else None
            if parts is None:
                spans = _between_cuts(spans, cuts.of(passing))
                break
            spans = [(head + p + b"\0", head + p + b"\1") for head, _ in spans for p in parts]
            position += 1
        return Seeks(self.keys, spans, position, names)

    def _skip(self, sets: dict[int, ValueSet], position: int) -> Skip:
        seeks = self._expand(sets, position, (b"\0", b"\1"))
        tails = [(low, high or b"\1") for low, high in seeks.ranges]
        if len(tails) > MAX_TAILS:
            return Skip(position, [(tails[0][0], tails[-1][1])], position, seeks.fields, False)
        return Skip(position, tails, seeks.pinned, seeks.fields)
