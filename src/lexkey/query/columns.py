"""A reading's rows as Arrow record batches. This loads pyarrow, so it is imported on first use."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from lexkey.arrow import Export
from lexkey.arrow.masks import Unsupported, batch_filter
from lexkey.catalog.resolver import Resolved
from lexkey.conditions.literals import check_field
from lexkey.conditions.value_sets import ALWAYS, joined, sets_in
from lexkey.errors import EncodeError
from lexkey.query.fields import needs_values
from lexkey.query.plan import Plan
from lexkey.query.reading import Reading
from lexkey.query.seeking import CHUNK_ROWS, Seeker, clipped
from lexkey.rows.access import packed_storage
from lexkey.structures.byte_range import ByteRange

# A value that Arrow cannot hold is no error if it is in a row that fails the test.
_NEEDS_ROWS = (Unsupported, EncodeError)


@lru_cache(maxsize=256)
def export_of(resolved: Resolved, names: tuple[str, ...] | None) -> Export:
    """The columns of these fields, or for None of the whole row as the handle has it."""
    for name in names or ():
        check_field(resolved.layout.flat, name)
    return Export(resolved, names)


def _spans(reading: Reading, plan: Plan) -> Iterator[ByteRange]:
    """Ranges that hold every row of the plan, in scan order."""
    query = reading.query
    seeker = Seeker(reading.view, reading.backend, plan.keys, query.reverse, False, CHUNK_ROWS)
    for found in seeker.visit(clipped(plan.ranges, query.selected), plan.skips):
        if isinstance(found, list):
            yield from (ByteRange(*each) for each in found)
        else:
            first, last = sorted((found[0][0], found[0][-1]))
            yield ByteRange(first, last + b"\0")


def _from_blocks(reading: Reading, names: list[str], is_encoded: bool) -> Iterator[Any]:
    """These columns, or without any the tested ones, with no row made on the way.

    Raises one of `_NEEDS_ROWS` where only rows will do.
    """
    query = reading.query
    test, steps = reading.leading_test(query.steps)
    if not reading.layout.has_blocks or steps or query.limit is not None:
        raise Unsupported
    plan, living = reading.plan(test)
    test = joined(True, [living, plan.key_test, plan.row_test])
    wanted = list(dict.fromkeys([*names, *(passing.field for passing in sets_in(test))]))
    export = export_of(reading.resolved, tuple(wanted) or (plan.keys.fields[0].name,))
    keep = None if test == ALWAYS else batch_filter(test, export.schema)
    for batch in packed_storage().read_batches(
        reading.view, export.schema, export.decode, _spans(reading, plan), query.reverse, is_encoded
    ):
        yield batch if keep is None else keep(batch, names or wanted[:1])


def batches_of(reading: Reading, export: Export, *, is_encoded: bool = False) -> Iterator[Any]:
    """With `is_encoded`, a column may be run-end or dictionary encoded."""
    query, given = reading.query, 0
    with suppress(*_NEEDS_ROWS):
        for batch in _from_blocks(reading, export.schema.names, is_encoded):
            given += batch.num_rows
            yield batch
        return
    with_values = needs_values(reading.resolved, export.schema.names)

    def chunks(skipped: int) -> Iterator[tuple[list[bytes], list[bytes]]]:
        for _, keys, values in reading.rows(query.selected, query.limit, with_values):
            if skipped < len(keys):
                yield (keys[skipped:], values[skipped:]) if skipped else (keys, values)
            skipped = max(skipped - len(keys), 0)

    yield from export.batches(chunks(given))


def count_in_blocks(reading: Reading) -> int:
    """`Reading.count` for a packed name, which reads only the columns that it tests."""
    with suppress(*_NEEDS_ROWS):
        return sum(batch.num_rows for batch in _from_blocks(reading, [], True))
    return reading.count()
