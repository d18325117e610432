"""`Database.table_from`: a table that is defined by its data, and appears whole or not at all."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

from lexkey.api.handles import Table
from lexkey.catalog.definitions import RecordField, StoredTable
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import check_name
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolver
from lexkey.declare.declarations import check_packed, key_names, with_indexes
from lexkey.declare.indexes import check_indexes
from lexkey.errors import EncodeError, SchemaError, UniqueViolationError, brief, described
from lexkey.jobs.declare import create_loaded
from lexkey.jobs.packing import fold_name
from lexkey.jobs.steps import step_rows
from lexkey.keys.annotations import Escaped
from lexkey.keys.field import check_key, parse_field
from lexkey.rows.changes import OnConflict
from lexkey.rows.refusals import check_on_conflict, counted_from
from lexkey.transactions.router import Router
from lexkey.values.description import describe
from lexkey.values.record_class import MAX_RECORD_FIELDS

_escaped: Any = Escaped
_BATCH_BYTES = 16 << 20
_SAMPLED = 32
"""`_batches` measures the first record of each run of this many."""


def _check_known(owner: str, argument: str, names: Iterable[Any], types: Mapping[str, Any]) -> None:
    for name in names:
        if not isinstance(name, str) or name not in types:
            raise SchemaError(
                f"{owner}: {argument} names {brief(name)}, but the data has {brief(tuple(types))}"
            )


def _definition(owner: str, types: Mapping[str, Any], key: Sequence[str], packed: bool) -> Any:
    if len(types) > MAX_RECORD_FIELDS:
        raise SchemaError(
            f"{owner}: a record has at most {MAX_RECORD_FIELDS} fields, and the data has "
            f"{len(types)}"
        )
    _check_known(owner, "key", key, types)
    types = dict(types)
    for name, annotation in types.items():
        if name not in key:
            types[name] = annotation | None
        elif annotation is bytes and name != key[-1]:
            types[name] = _escaped[bytes]  # Raw bytes could not be told from the next field.
    key_fields = tuple(parse_field(name, types[name]) for name in key)
    check_key(key_fields)
    fields = tuple(RecordField(name, describe(annotation)) for name, annotation in types.items())
    return StoredTable(key_fields, fields, packed=packed)


def _batches(records: Iterator[Any], most: int) -> Iterator[list[Any]]:
    """Lists of at most `most` records, or fewer if a sample of them shows that they are large."""
    while True:
        batch: list[Any] = []
        size = 0
        while size < _BATCH_BYTES and (
            run := list(islice(records, min(_SAMPLED, most - len(batch))))
        ):
            batch += run
            if isinstance(run[0], Mapping):
                size += len(run) * sum(map(sys.getsizeof, run[0].values()))
        if not batch:
            return
        yield batch


def _put_all(table: Table[Any], records: Iterator[Any], size: int, on_conflict: OnConflict) -> None:
    count = 0
    for batch in _batches(records, size):
        with counted_from(count):
            table.put_many(batch, on_conflict=on_conflict)
        count += len(batch)


def _fill(table: Table[Any], data: Any, size: int, on_conflict: OnConflict) -> None:
    """Put the data, at most `size` rows to a commit."""
    resolved = table._resolver.latest
    if not hasattr(data, "__arrow_c_stream__"):
        _put_all(table, iter(data), size, on_conflict)
    elif resolved.layout.definition.packed:
        table.put_arrow(data, batch_size=size, on_conflict=on_conflict)
    else:
        from lexkey.arrow import column_refusals, read_items

        with column_refusals():
            _put_all(table, read_items(resolved, data, None), size, on_conflict)


def _typed(owner: str, data: Any, types: Any) -> AbstractContextManager[tuple[Any, Any]]:
    if not isinstance(types, Mapping | None) or not all(isinstance(n, str) for n in types or ()):
        raise SchemaError(f"types maps the names of fields to types, got {described(types)}")
    if hasattr(data, "__arrow_c_stream__"):
        from lexkey.arrow.inference import inferred

        return inferred(owner, data, types or {})
    if types is None or not isinstance(data, Iterable) or isinstance(data, Mapping | str | bytes):
        raise EncodeError(
            f"{owner}: expected a dataframe, anything else with __arrow_c_stream__, or dicts "
            f"together with types=, got a {type(data).__name__}"
        )
    return nullcontext((types, data))


def table_from(
    router: Router,
    name: str,
    data: Any,
    key: Any,
    indexes: Any,
    packed: Any,
    types: Any,
    on_conflict: OnConflict,
) -> None:
    """Create the table and load it, in steps."""
    owner, key, indexes = f"table {check_name(name)!r}", key_names(key), check_indexes(indexes)
    check_on_conflict(on_conflict)
    check_packed(packed)

    def load(layout: Layout) -> None:
        table: Table[Any] = Table(router, Resolver(layout, catalog_codec))
        size = max(step_rows(router) // (1 + len(indexes)), 1)
        try:
            _fill(table, data, size, on_conflict)
        except (EncodeError, UniqueViolationError) as refusal:
            if refusal.row is not None and f"row {refusal.row}:" not in str(refusal):
                refusal.add_note(f"It is row {refusal.row} of the data, counted from 0.")
            raise
        fold_name(router, name)

    with _typed(owner, data, types) as (found, data):
        _check_known(owner, "types", types or (), found)
        definition = with_indexes(name, _definition(owner, found, key, bool(packed)), indexes)
        create_loaded(router, name, definition, load)
