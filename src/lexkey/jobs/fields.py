"""Removes a field: from the catalog at once, and then from every row."""

from msgspec.structs import replace

from lexkey.catalog.layouts import TableLayout
from lexkey.catalog.records import Records
from lexkey.catalog.resolver import Resolver
from lexkey.errors import SchemaError, UnknownNameError, brief
from lexkey.jobs.packing import fold_name
from lexkey.jobs.steps import Step, next_rows, progress_key, resumable, run_steps
from lexkey.rows.changes import Reset
from lexkey.rows.write import apply, save_definition
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import Reader, pack_message, split_fields

_JOB = "fields"


def _check_unused(table: TableLayout, name: str) -> None:
    if any(field.name == name for field in table.keys.fields):
        raise SchemaError(f"cannot drop the field {name!r}: it is a key of {table.owner}")
    for index in table.indexes.values():
        if name in index.fields_read:
            raise SchemaError(f"cannot drop the field {name!r}: it is a key of {index.owner}")
    if table.definition.expiry and table.definition.expiry.field == name:
        raise SchemaError(
            f"cannot drop the field {name!r}: the rows of {table.owner} expire by it; "
            "call set_expiry(None) first"
        )


def drop_field(router: Router, resolver: Resolver, name: str) -> None:
    def start(transaction: Transaction) -> None:
        table, records = resolver.table(transaction), resolver.latest.codec
        assert isinstance(records, Records)
        if table.has_blocks:  # Its blocks must be rewritten, and `begin` cannot see blocks.
            router.refuse_in_begin("drop_field on a packed table")
        if name in table.definition.dropping:
            return
        if not isinstance(name, str) or name not in table.fields:
            raise UnknownNameError(f"{table.owner} has no field called {brief(name)}")
        records.check_droppable(name)
        _check_unused(table, name)
        fields = tuple(field for field in table.definition.fields if field.name != name)
        dropping = (*table.definition.dropping, name)
        definition = replace(table.definition, fields=fields, dropping=dropping)
        narrower = save_definition(transaction, table.name, definition)
        apply(transaction, narrower, Reset("drop_field"))
        transaction.delete_many([progress_key(table, _JOB)])

    router.write(start)
    finish_dropping_fields(router, resolver)


def finish_dropping_fields(router: Router, resolver: Resolver) -> None:
    def strip_some(step: Step) -> bytes | None:
        transaction, table = step.transaction, resolver.table(step.transaction)
        dropping = set(table.definition.dropping)
        if not dropping:
            return None
        rows, resume = next_rows(step, table)
        split = Reader(table.owner, split_fields).decode_many(list(rows.values()))
        stripped = {
            key: pack_message({name: raw for name, raw in fields.items() if name not in dropping})
            for key, fields in zip(rows, split, strict=True)
            if not dropping.isdisjoint(fields)
        }
        if stripped:
            apply(transaction, table, Reset("drop_field", stripped))
        if resume is None:
            save_definition(transaction, table.name, replace(table.definition, dropping=()))
        return resume

    layout = resolver.latest.layout
    run_steps(router, resumable(progress_key(layout, _JOB), strip_some))
    fold_name(router, layout.name)  # Packed blocks keep the old rows until they are folded again.
