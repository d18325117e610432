"""For jobs: the stored rows that match a condition, whether or not they have expired."""

from collections.abc import Iterator
from typing import NamedTuple

from lexkey.backends.contract import Backend, View
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout
from lexkey.conditions.predicates import StoredCondition, test_of
from lexkey.conditions.value_sets import sets_in
from lexkey.keys.field import MAX_KEY_FIELDS
from lexkey.query.kernel import CHUNK_ROWS, Plan, Ranges, RowFilter
from lexkey.query.seeking import Seeker, clipped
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
    plan = Plan(layout, index, 0, test, is_lenient=True)
    seeks = plan.bind(plan.keys.everything, test)
    with_values = with_values or seeks.needs_values
    keep = RowFilter(rows, index, with_values, seeks.key_filters, seeks.row_filters)
    seeker = Seeker(rows, backend, plan.keys, False, keep.walks_values, first_rows)
    by_range = by_range and index is None and not (seeks.row_tests or seeks.unsought(seeks.skips))
    for found in seeker.visit(clipped(seeks.ranges, ByteRange(start, None)), seeks.skips):
        if isinstance(found, list) and by_range:
            yield Matches([], [], [], found, found[-1][1])
            continue
        for chunk in seeker.read(found) if isinstance(found, list) else [found]:
            for walked, keys, values in keep(*chunk):
                yield Matches(walked, keys, values, [], walked[-1] + b"\0")
            yield Matches([], [], [], [], chunk[0][-1] + b"\0")
        if isinstance(found, list):
            yield Matches([], [], [], [], found[-1][1])
