"""Changes that visit every row of a table: building an index, and removing a field.

The catalog changes first, so that other writers keep up from then on. Progress is stored with each
step, so any process can carry a job on, after a crash or beside the one that began it.
"""

from msgspec.structs import replace

from lexkey.backends.contract import walk
from lexkey.catalog import definitions
from lexkey.catalog.definitions import StoredIndex
from lexkey.catalog.layouts import IndexLayout, TableLayout, layout_of
from lexkey.catalog.records import split_fields
from lexkey.encoding import prefix_scan_bounds
from lexkey.errors import (
    DecodeError,
    EncodeError,
    SchemaError,
    UniqueViolationError,
    UnknownNameError,
    brief,
)
from lexkey.jobs.steps import clear_part, run_steps
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import Reader, pack_message
from lexkey.writes.put import index_rows


def current_table(transaction: Transaction, name: str) -> TableLayout:
    stored = transaction.get_often(definitions.definition_key(name))
    layout = stored and layout_of(name, stored)
    if not isinstance(layout, TableLayout):
        raise SchemaError(f"table {name!r} has been dropped")
    return layout


def _index_progress(table: str, index: str) -> bytes:
    return definitions.progress_prefix(table) + b"index\0" + index.encode()


def _field_progress(table: str) -> bytes:
    return definitions.progress_prefix(table) + b"fields"


def _next_rows(
    transaction: Transaction, table: TableLayout, progress: bytes, count: int
) -> tuple[list[bytes], list[bytes], bool]:
    """Read on from where a job stopped, and record how far it has now come."""
    rows, last = table.keys.everything, transaction.get(progress)
    keys, values, more = transaction.read(*(rows.after(last) if last else rows), False, count, True)
    if more:
        transaction.put_many({progress: keys[-1]}, table.owner)
    else:
        transaction.delete_many([progress])
    if not transaction.backend.single_writer:
        # Only writes conflict, and a row that changed meanwhile would leave the job's work stale.
        transaction.put_many(dict(zip(keys, values, strict=True)), table.owner)
    return keys, values, more


def rewind_past_deleted_rows(transaction: Transaction, table: TableLayout) -> None:
    """A job's progress is a row's key, which must not outlive a purge of that row."""
    if not table.definition.dropping and not any(
        i.building for i in table.definition.indexes.values()
    ):
        return
    for keys, lasts in walk(
        transaction, *prefix_scan_bounds(definitions.progress_prefix(table.name))
    ):
        for progress, last in zip(keys, lasts, strict=True):
            rows = table.keys.everything.start, last + b"\0"
            survivor, _, _ = transaction.read(*rows, True, 1, False)
            if survivor:  # Even if it is unchanged, to conflict with a purge of that row.
                transaction.put_many({progress: survivor[0]}, table.owner)
            else:
                transaction.delete_many([progress])


def _set_index(
    transaction: Transaction, table: TableLayout, name: str, index: StoredIndex | None
) -> None:
    indexes = {**table.definition.indexes, name: index}
    kept = {name: index for name, index in indexes.items() if index is not None}
    definitions.save_definition(transaction, table.name, replace(table.definition, indexes=kept))


def build_index(router: Router, table_name: str, name: str, definition: StoredIndex) -> None:
    """Finish an index that the catalog lists as building. If a row does not fit, remove it."""

    def step(transaction: Transaction, _: bool, count: int) -> bool | None:
        table = current_table(transaction, table_name)
        index = table.indexes.get(name)
        if index is None or replace(index.definition, building=False) != definition:
            raise SchemaError(f"index {name!r} of {table.owner} was dropped while it was built")
        if not index.definition.building:
            return None
        keys, values, more = _next_rows(
            transaction, table, _index_progress(table_name, name), count
        )
        index_rows(transaction, index, keys, table.indexed.decode_many(values))
        if more:
            return True
        _set_index(transaction, table, name, definition)
        return None

    try:
        run_steps(router, step, True)
    except (UniqueViolationError, EncodeError, DecodeError):
        drop_index(router, table_name, name, missing_ok=True)
        raise


def drop_index(router: Router, table_name: str, name: str, *, missing_ok: bool = False) -> None:
    def step(transaction: Transaction, rest: ByteRange, count: int) -> ByteRange | None:
        table = current_table(transaction, table_name)
        index = table.indexes.get(name) if isinstance(name, str) else None
        if index is None:
            if rest is EVERYTHING and not missing_ok:
                raise UnknownNameError(f"{table.owner} has no index called {brief(name)}")
            return None
        entries, progress = index.keys.everything, _index_progress(table_name, name)
        left = clear_part(transaction, entries.within(rest), count)
        if left is None and rest.start <= entries.start:
            transaction.delete_many([progress])
            _set_index(transaction, table, name, None)
            return None
        # An index with entries missing is one whose build has yet to start. Writing that down
        # also conflicts with a step of such a build.
        transaction.put_many({progress: b""}, table.owner)
        if not index.definition.building:
            _set_index(transaction, table, name, replace(index.definition, building=True))
        return left or entries  # Writers add entries behind each pass, until one is a single step.

    run_steps(router, step, EVERYTHING)


def drop_field(router: Router, table_name: str, name: str) -> None:
    def start(transaction: Transaction) -> None:
        table = current_table(transaction, table_name)
        entry = table.definition
        if name in entry.dropping:
            return
        if not isinstance(name, str) or name not in table.fields:
            raise UnknownNameError(f"{table.owner} has no field called {brief(name)}")
        users: list[TableLayout | IndexLayout] = [table, *table.indexes.values()]
        for user in users:
            if any(field.name == name for field in user.keys.fields):
                raise SchemaError(f"cannot drop the field {name!r}: it is a key of {user.owner}")
        fields = tuple(field for field in entry.fields if field.name != name)
        entry = replace(entry, fields=fields, dropping=(*entry.dropping, name))
        definitions.save_definition(transaction, table_name, entry)
        transaction.delete_many([_field_progress(table_name)])

    router.write(start)
    finish_dropping_fields(router, table_name)


def finish_dropping_fields(router: Router, table_name: str) -> None:
    def step(transaction: Transaction, _: bool, count: int) -> bool | None:
        table = current_table(transaction, table_name)
        dropping = set(table.definition.dropping)
        if not dropping:
            return None
        keys, values, more = _next_rows(transaction, table, _field_progress(table_name), count)
        rows = zip(keys, Reader(table.owner, split_fields).decode_many(values), strict=True)
        stripped = {
            key: pack_message({name: raw for name, raw in fields.items() if name not in dropping})
            for key, fields in rows
            if not dropping.isdisjoint(fields)
        }
        transaction.put_many(stripped, table.owner)
        if more:
            return True
        definitions.save_definition(transaction, table_name, replace(table.definition, dropping=()))
        return None

    run_steps(router, step, True)
