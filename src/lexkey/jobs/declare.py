"""Brings the catalog into line with what a program declares, or says why it cannot be."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from lexkey.catalog import definitions
from lexkey.catalog.definitions import (
    RecordField,
    StoredDefinition,
    StoredIndex,
    StoredKeyspace,
    StoredTable,
)
from lexkey.catalog.indexes import Descending, Index
from lexkey.catalog.layouts import KeyspaceLayout, Layout, TableLayout, find_layout, layout_of
from lexkey.catalog.records import check_types
from lexkey.errors import LexKeyError, SchemaError, described
from lexkey.jobs.indexes import build_index, finish_dropping_fields
from lexkey.keys.field import Field, check_key, fields_text
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.values.description import type_text
from lexkey.values.record_class import RecordClass

MAX_INDEXES = 64

_FIELDS_REMAIN = (
    "The class's new fields were added first, and remain: a class that lacks them cannot write "
    "until drop_field removes them."
)


def _settle(
    router: Router, name: str, revise: Callable[[Layout | None], StoredDefinition]
) -> Layout:
    """Store the revised definition. If nothing changes, this only reads."""
    layout = router.read(lambda view: find_layout(view, name))
    if layout is not None and revise(layout) == layout.definition:
        return layout

    def save(transaction: Transaction) -> Layout:
        entry = revise(find_layout(transaction, name))
        return layout_of(name, definitions.save_definition(transaction, name, entry))

    return router.write(save)


def _check_same_key(layout: Layout, declared: Sequence[Field]) -> None:
    if layout.definition.key != declared:
        raise SchemaError(
            f"{layout.owner} has the key {fields_text(layout.definition.key)}, "
            f"not {fields_text(declared)}"
        )


def define_keyspace(router: Router, name: str, declared: StoredKeyspace) -> KeyspaceLayout:
    def revise(layout: Layout | None) -> StoredDefinition:
        if isinstance(layout, TableLayout):
            raise SchemaError(f"{name!r} is a table, not a keyspace")
        if layout is not None:
            _check_same_key(layout, declared.key)
            if layout.definition.value != declared.value:
                raise SchemaError(
                    f"{layout.owner} holds values of type {type_text(layout.definition.value)}, "
                    f"not {type_text(declared.value)}"
                )
        return declared

    layout = _settle(router, name, revise)
    assert isinstance(layout, KeyspaceLayout)
    return layout


def _index_entry(record_class: RecordClass, name: str, index: Index) -> StoredIndex:
    definitions.check_name(name, "an index's name")
    if not isinstance(index, Index):
        raise SchemaError(f"index {name!r}: expected an Index, got {described(index)}")
    fields = tuple(
        record_class.key_field(field.name).indexed(descending=True)
        if isinstance(field, Descending)
        else record_class.key_field(field).indexed(descending=False)
        for field in index.fields
    )
    check_key(fields)
    return StoredIndex(fields, index.unique)


def _index_text(index: StoredIndex) -> str:
    return "unique " * index.unique + fields_text(index.fields)


class TableDeclaration:
    """The arguments of `Database.table`, checked."""

    def __init__(self, name: str, record: Any, key: Any, indexes: Any) -> None:
        self.name = definitions.check_name(name)
        self.record_class = RecordClass(record)
        if not isinstance(key, str | tuple | list):
            raise SchemaError(f"a table's key is a tuple of field names, got {described(key)}")
        self.key = tuple(map(self.record_class.key_field, [key] if isinstance(key, str) else key))
        check_key(self.key)
        if not isinstance(indexes, Mapping | None):
            raise SchemaError(f"indexes maps names to Index objects, got {described(indexes)}")
        self.indexes = {
            index: _index_entry(self.record_class, index, definition)
            for index, definition in (indexes or {}).items()
        }

    def _added_fields(self, table: TableLayout) -> list[RecordField]:
        """The fields that the class has gained. Any other difference is a `SchemaError`."""
        _check_same_key(table, self.key)
        check_types(table, self.record_class)
        for name, index in self.indexes.items():
            stored = replace(table.definition.indexes.get(name, index), building=False)
            if stored != index:
                raise SchemaError(
                    f"index {name!r} of {table.owner} is {_index_text(stored)}, not "
                    f"{_index_text(index)}; drop_index it first, or use another name"
                )
        added = []
        for name, description in self.record_class.types.items():
            if name not in table.fields:
                default = self.record_class.constant_default(name)
                if default is None:
                    raise SchemaError(
                        f"{table.owner} has no field {name!r}; to add it, give it a constant "
                        "default of its own type, for the rows that are stored already"
                    )
                added.append(RecordField(name, description, default))
        return added

    def _revise(self, table: Layout | None, *, add_fields: bool) -> StoredTable:
        if isinstance(table, KeyspaceLayout):
            raise SchemaError(f"{self.name!r} is a keyspace, not a table")
        if table is None:
            fields = tuple(RecordField(*field) for field in self.record_class.types.items())
            entry = StoredTable(self.key, fields, self.indexes)
        else:
            added, entry = self._added_fields(table), table.definition
            if add_fields and not any(field.name in entry.dropping for field in added):
                entry = replace(entry, fields=(*entry.fields, *added))
            known = {field.name for field in entry.fields}
            new_indexes = {
                name: replace(index, building=True)
                for name, index in self.indexes.items()
                if name not in entry.indexes and all(field.name in known for field in index.fields)
            }
            # One at a time, so that a build that fails leaves no other waiting behind it.
            if new_indexes and not self._unfinished(entry):
                name = next(iter(new_indexes))
                entry = replace(entry, indexes={**entry.indexes, name: new_indexes[name]})
        if len(entry.indexes.keys() | self.indexes.keys()) > MAX_INDEXES:
            raise SchemaError(f"a table has at most {MAX_INDEXES} indexes")
        return entry

    def _unfinished(self, entry: StoredTable) -> list[str]:
        return [n for n, index in entry.indexes.items() if index.building and n in self.indexes]

    def define(self, router: Router) -> TableLayout:
        """Create the table, or add the fields and build the indexes that it lacks."""
        # Fields come after the indexes that do not need them: a build can fail, and a new field
        # would already have stopped programs with the older class from writing.
        add_fields = False
        while True:
            table = _settle(router, self.name, partial(self._revise, add_fields=add_fields))
            assert isinstance(table, TableLayout)
            if unfinished := self._unfinished(table.definition):
                try:
                    build_index(router, self.name, unfinished[0], self.indexes[unfinished[0]])
                except LexKeyError as error:
                    if add_fields:
                        error.add_note(_FIELDS_REMAIN)
                    raise
            elif not self._added_fields(table):
                return table
            elif table.definition.dropping:
                finish_dropping_fields(router, self.name)
            else:
                add_fields = True
