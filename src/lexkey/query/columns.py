"""A reading's rows as Arrow record batches. This loads pyarrow, so it is imported on first use."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from threading import Thread, current_thread
from traceback import walk_stack
from typing import Any
from weakref import WeakKeyDictionary, ref

from lexkey.arrow import Export
from lexkey.arrow.masks import Unsupported, batch_filter
from lexkey.catalog.resolver import Resolved
from lexkey.conditions.literals import check_field
from lexkey.conditions.value_sets import ALWAYS, joined, sets_in
from lexkey.errors import DecodeError, EncodeError, SchemaError, TransactionError
from lexkey.query.kernel.decoding import needs_values
from lexkey.query.kernel.filtering import CHUNK_ROWS
from lexkey.query.kernel.iteration import Iteration
from lexkey.query.kernel.plan import Seeks
from lexkey.query.query import Query
from lexkey.query.reading import Reading
from lexkey.query.seeking import Seeker, clipped
from lexkey.rows.access import packed_storage
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope

# A value that is damaged, or that Arrow cannot hold, is no error if its row fails the test or has
# been replaced by a loose row. Reading row by row finds out.
_NEEDS_ROWS = (Unsupported, EncodeError, DecodeError)


@lru_cache(maxsize=256)
def export_of(resolved: Resolved, names: tuple[str, ...] | None) -> Export:
    """The columns of these fields, or for None of the whole row as the handle has it."""
    for name in names or ():
        check_field(resolved.layout.flat, name)
    return Export(resolved, names)


def _spans(reading: Reading, seeks: Seeks) -> Iterator[ByteRange]:
    """Ranges that hold every row that passes, in scan order."""
    query = reading.query
    seeker = Seeker(reading.view, reading.backend, seeks.keys, query.reverse, False, CHUNK_ROWS)
    for found in seeker.visit(clipped(seeks.ranges, query.selected), seeks.skips):
        if isinstance(found, list):
            yield from (ByteRange(*each) for each in found)
        else:
            first, last = sorted((found[0][0], found[0][-1]))
            yield ByteRange(first, last + b"\0")


def _from_blocks(reading: Reading, names: list[str], is_encoded: bool) -> Iterator[Any]:
    """These columns, straight from packed blocks. With no `names`, the batches serve to count.

    Raises one of `_NEEDS_ROWS` where only rows will do.
    """
    query = reading.query
    if not reading.layout.has_blocks or query.steps or query.limit is not None:
        raise Unsupported
    seeks = reading.bind_plan()
    test = joined(True, [*seeks.key_tests, *seeks.row_tests])
    wanted = list(dict.fromkeys([*names, *(passing.field for passing in sets_in(test))]))
    export = export_of(reading.resolved, tuple(wanted) or (seeks.keys.fields[0].name,))
    keep = None if test == ALWAYS else batch_filter(test, export.schema)
    packed, spans = packed_storage(), _spans(reading, seeks)
    rows = packed.skipping(reading.view, test)
    for batch in packed.read_batches(rows, export, spans, query.reverse, is_encoded):
        yield batch if keep is None else keep(batch, names or wanted[:1])


def batches_of(reading: Reading, export: Export, *, is_encoded: bool = False) -> Iterator[Any]:
    """The result, from blocks for as long as they will do, and from then on row by row.

    With `is_encoded`, a column of strings may be dictionary encoded.
    """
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


_callers: WeakKeyDictionary[object, dict[Thread, Callable[[], Scope | None]]] = WeakKeyDictionary()
"""For each scan and Python thread, a weak reference to the scope of its last stream."""


def is_library_thread() -> bool:
    """Whether native code started this thread, and no code of the user's is running on it."""
    *_, (outermost, _) = walk_stack(sys._getframe())
    package = outermost.f_globals.get("__name__", "").partition(".")[0]
    return package in ("lexkey", "duckdb", "polars", "pyarrow")


def stream_scope(scan: object, router: Router) -> Scope | None:
    """The `with` block that a stream of a scan belongs to, if the scan was made outside any.

    DuckDB opens a stream on the caller's thread for its schema, and then another for the rows,
    often on a thread of its own. That thread is in no `with` block, so it takes the caller's.
    """
    callers = _callers.setdefault(scan, {})
    for thread in [each for each in list(callers) if not each.is_alive()]:
        callers.pop(thread, None)
    if not is_library_thread():
        scope = router.scope()
        callers[current_thread()] = (lambda: None) if scope is None else ref(scope)
        return scope
    found = [reference() for reference in list(callers.values())]
    scopes = {None if scope is None or scope.ended else scope for scope in found}
    if len(scopes) > 1:
        raise TransactionError(
            "several threads have streamed this scan and not all are in the same transaction or "
            "snapshot, so it is unknown which one this query belongs to; make the scan inside the "
            "`with` block"
        )
    return scopes.pop() if scopes else None


def promised_batches(
    router: Router, scope: Scope | None, query: Query, schema: Any
) -> Iterator[Any]:
    """Batches in a schema that was given out earlier. No snapshot is held until one is read."""
    with Reading(router, scope, query) as reading:
        export = export_of(reading.resolved, tuple(schema.names))
        if export.schema != schema:
            raise SchemaError(
                f"{reading.layout.owner}: its types changed after this stream was opened; "
                "hand the scan over again"
            )
        found = batches_of(reading, export)
        yield from Iteration(router.engine, scope, reading.moment, found, lambda each: [each])


def open_stream(router: Router, scope: Scope | None, query: Query, requested: object) -> object:
    """An Arrow C stream, which may never be read."""
    with Reading(router, scope, query) as reading:
        export = export_of(reading.resolved, query.fields)
    return export.stream(promised_batches(router, scope, query, export.schema), requested)
