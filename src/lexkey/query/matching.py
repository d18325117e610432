"""For jobs: the stored rows that match a condition, whether or not they have expired."""

from collections.abc import Iterator
from typing import NamedTuple

from lexkey.backends.contract import Backend, View
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout
from lexkey.conditions.predicates import StoredCondition, test_of
from lexkey.conditions.value_sets import ValueSet, sets_in
from lexkey.keys.field import MAX_KEY_FIELDS
from lexkey.query.plan import Plan
from lexkey.query.seeking import CHUNK_ROWS, Ranges, Seeker, clipped
from lexkey.query.sifting import Sifter, filter_of
from lexkey.structures.byte_range import ByteRange


class Matches(NamedTuple):
    """What a stretch of the walked keys holds. That may be nothing."""

    walked: list[bytes]
    """The keys that led to the rows: their own, or those of their index entries."""
    keys: list[bytes]
    values: list[bytes]
    ranges: Ranges
    """With `by_range`: ranges of rows that all match. They have not been read."""
    resume: bytes | None
    """The `start` that goes on after this stretch. None if nothing can follow."""


def index_for(layout: Layout, condition: StoredCondition) -> IndexLayout | None:
    """The index that has the tested fields earliest, or None if the key has them as early."""
    tested = {passing.field for passing in sets_in(test_of(condition, layout.flat))}

    def positions(index: IndexLayout | None) -> list[int]:
        fields = enumerate((index or layout).keys.fields)
        return [*(place for place, field in fields if field.name in tested), MAX_KEY_FIELDS]

    return min([None, *(i for i in layout.indexes.values() if i.is_exhaustive)], key=positions)


def matching_rows(
    rows: View,
    backend: Backend,
    layout: Layout,
    condition: StoredCondition,
    *,
    index: IndexLayout | None = None,
    start: bytes = b"",
    with_values: bool = True,
    by_range: bool = False,
    first_rows: int = CHUNK_ROWS,
) -> Iterator[Matches]:
    """Walks the name's keys, or the entries of an index without `each`, from `start` upward.

    `rows` is `rows_of` the layout. The caller may delete what it has been given, as it goes.
    A naive time never matches an aware one, where a scan would raise.
    """
    test = test_of(condition, layout.flat)
    plan = Plan(layout, index, (index or layout).keys.everything, 0, test)
    sift = Sifter(rows, layout, index, plan, with_values)
    sift.filters = [filter_of(plan.row_test, layout, is_lenient=True)]
    seeker = Seeker(rows, backend, plan.keys, False, sift.walks_values, first_rows)
    narrowed = [*plan.fields, *(name for skip in plan.skips for name in skip.fields)]
    is_exact = index is None and isinstance(test, ValueSet) and narrowed == [test.field]
    by_range = by_range and is_exact and all(skip.is_exact for skip in plan.skips)
    for found in seeker.visit(clipped(plan.ranges, ByteRange(start, None)), plan.skips):
        if isinstance(found, list) and by_range:
            yield Matches([], [], [], found, found[-1][1])
            continue
        for chunk in seeker.read(found) if isinstance(found, list) else [found]:
            for walked, keys, values in sift(*chunk):
                yield Matches(walked, keys, values, [], walked[-1] + b"\0")
            yield Matches([], [], [], [], chunk[0][-1] + b"\0")
        if isinstance(found, list):
            yield Matches([], [], [], [], found[-1][1])
