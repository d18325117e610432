"""Migrations: what they make of a stored definition, and of each stored row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace as replace_field
from typing import Any

import msgspec
from msgspec.structs import replace

from lexkey.catalog.definitions import StoredDefinition, StoredTable
from lexkey.catalog.layouts import Layout, TableLayout, new_layout
from lexkey.catalog.records import DictRecords, Values, catalog_codec
from lexkey.conditions.predicates import renamed
from lexkey.declare.declarations import Declaration, Migration, TableDeclaration, with_indexes
from lexkey.declare.indexes import Index, declared_fields, stored_index
from lexkey.errors import (
    DecodeError,
    EncodeError,
    SchemaError,
    UniqueViolationError,
    brief,
    described,
)
from lexkey.keys.annotations import value_of
from lexkey.values.codec import fits, has_own_classes, pack_message, value_codec
from lexkey.values.description import Description, describe, type_text
from lexkey.values.flat_row import FlatRow
from lexkey.values.models import decoder_of, map_items
from lexkey.values.projection import Projection
from lexkey.values.restoration import restore
from lexkey.values.widening import widened


class _Renaming:
    def __init__(self, names: dict[str, str]) -> None:
        self.names = names

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        result = dict(zip(map(self.names.get, row, row), row.values(), strict=True))
        if len(result) < len(row):
            taken = next(new for new in self.names.values() if new in row.keys() - self.names)
            raise SchemaError(f"{self!r} would overwrite the field {taken!r}")
        return result

    def __repr__(self) -> str:
        return f"rename_fields({', '.join(f'{old}={new!r}' for old, new in self.names.items())})"


def rename_fields(**names: str) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """A migration that gives each `old="new"` field its new name. Indexes and expiry follow it."""
    new_names = list(names.values())
    if not names or not all(isinstance(name, str) for name in new_names):
        raise SchemaError(f'rename_fields takes old="new" pairs, got {described(names)}')
    if len(set(new_names)) < len(new_names):
        raise SchemaError(f"rename_fields would give two fields one name: {names}")
    return _Renaming(names)


def later_names(source: Layout, functions: Sequence[Migration]) -> dict[str, str]:
    """What each stored field is called afterwards, as far as `rename_fields` tells."""
    names = {name: name for name in source.flat.types}
    for function in functions:
        if isinstance(function, _Renaming):
            names = {first: function.names.get(name, name) for first, name in names.items()}
    return names


def _check_kept(source: Layout, target: FlatRow, old: str, new: str, user: str, cure: str) -> None:
    before, after = source.flat.types[old], target.types.get(new)
    if after is None or widened(before, after) is None:
        change = "removes" if after is None else f"changes from {type_text(before)}"
        change += "" if after is None else f" to {type_text(after)}"
        raise SchemaError(
            f"{user} uses the field {old!r}, which the migration {change}; {cure}, or use "
            "rename_fields if the field only has a new name"
        )


def target_of(source: Layout, declaration: Declaration) -> StoredDefinition:
    """The declared definition, with the packing, expiry and other indexes that `source` has.

    Raises `SchemaError` if one of those needs a field that the declaration has no place for.
    """
    stored = source.definition
    pending = declaration.migrations[stored.migrations :]
    names = later_names(source, pending)
    if source.rollup:
        raise SchemaError(
            f"{source.owner} is a rollup, which follows its source and has no migrations of its own"
        )
    if stored.rollups and not all(isinstance(function, _Renaming) for function in pending):
        raise SchemaError(
            f"{source.owner} has the rollups {brief(stored.rollups)}, which can follow only "
            "rename_fields; drop them first, and declare them again after the migration"
        )
    target = replace(declaration.first(), packed=stored.packed, rollups=stored.rollups)
    flat = new_layout(source.name, target).flat
    if expiry := stored.expiry:
        user, cure = f"the expiry of {source.owner}", "call set_expiry(None) first"
        _check_kept(source, flat, expiry.field, names[expiry.field], user, cure)
        target = replace(target, expiry=replace(expiry, field=names[expiry.field]))
    if not isinstance(target, StoredTable):
        return target
    assert isinstance(declaration, TableDeclaration)
    # A class that lacks an added field can still write rows, since the field keeps a default.
    original = {new for old, new in names.items() if old not in source.flat.defaults}
    default_of = declaration.record_class.constant_default
    target = replace(
        target,
        fields=tuple(
            field if field.name in original else replace(field, default=default_of(field.name))
            for field in target.fields
        ),
    )
    indexes = dict(target.indexes)
    for name, index in source.indexes.items():
        if name in indexes or index.definition.building:
            continue
        for field in sorted(index.fields_read):
            cure = "declare the index as it should be, drop_index it first"
            _check_kept(source, flat, field, names[field], index.owner, cure)
        fields = [replace_field(f, name=names[f.name]) for f in declared_fields(index.definition)]
        where = index.definition.where
        indexes[name] = replace(
            stored_index(flat, Index(*fields, unique=index.definition.unique)),
            where=None if where is None else renamed(where, names),
        )
    return with_indexes(source.name, replace(target, indexes=indexes), {})


def _filler(stored: Description, annotation: Any) -> Callable[[Any], Any] | None:
    """A function that gives a value the defaults of its new nested fields, if there are any.

    The function returns None for a value that a migration has changed from the stored type.
    """
    wider = widened(stored, describe(annotation, with_defaults=True))
    if wider is None or not wider.has_defaults:
        return None
    as_stored, fill = decoder_of(restore(stored)), Projection(wider, wider, "value").seen
    as_wider = decoder_of(restore(wider))
    return lambda value: as_wider(fill(pack_message(value))) if fits(as_stored, value) else None


class Conversion:
    """Turns stored rows of `source` into those of `target`, through the pending migrations."""

    def __init__(self, source: Layout, target: Layout, declaration: Declaration) -> None:
        self._source, self._target = source, target
        self._functions = declaration.migrations[source.definition.migrations :]
        self._reader, self._writer = catalog_codec(source), catalog_codec(target)
        self._declared = declaration.codec(target)
        self._fields = target.flat.types.keys()
        self._plain = {
            name: value_codec(f"field {name!r}", annotation, target.flat.types[name])
            for name, annotation in target.flat.annotations.items()
        }
        self._own = {
            name: value_codec(f"field {name!r}", annotation, target.flat.types[name])
            for name, annotation in self._declared.annotations.items()
        }
        names = later_names(source, self._functions)
        self._fillers = {
            new: filler
            for old, new in names.items()
            if new in self._own
            and (filler := _filler(source.flat.types[old], self._declared.annotations[new]))
        }
        self._defaults = {}
        if isinstance(declaration, TableDeclaration):
            for name in self._fields - names.values():
                if (default := declaration.record_class.constant_default(name)) is not None:
                    annotation = target.flat.annotations[name]
                    self._defaults[name] = msgspec.msgpack.decode(default, type=annotation)

    def _flat_row(self, stored: tuple[bytes, bytes]) -> Any:
        source, value = self._source, self._reader.decode(stored[1])
        if isinstance(source, TableLayout):
            return value
        parts = source.keys.unpacker.unpack(stored[0])
        return dict(zip(source.flat.types, (*parts, value), strict=True))

    def _migrated(self, row: Any) -> Any:
        for function in self._functions:
            row = function(row)
            if type(row) is not dict:
                if not isinstance(row, Mapping):
                    name = getattr(function, "__name__", brief(function))
                    raise SchemaError(f"{name} must return a dict of fields, got {described(row)}")
                row = dict(row)
        if row.keys() != self._fields:
            row = self._defaults | row
            if unknown := [name for name in row if name not in self._fields]:
                raise SchemaError(
                    f"the result has the field {brief(unknown[0])}, which is not declared; have "
                    "the migration rename it, or leave it out to delete its values"
                )
            if missing := [name for name in self._fields if name not in row]:
                raise SchemaError(
                    f"the result lacks the field {missing[0]!r}; only a field that is new gets "
                    "its default, which must be a constant"
                )
        return row

    def _as_plain(self, name: str, value: Any) -> Any:
        """A value in the catalog's type, though a migration may give the program's own classes."""
        plain = self._plain[name]
        without_enums = map_items(value_of, value)
        try:
            return plain.decode(plain.encode(without_enums))
        except EncodeError:
            if name in self._fillers and (filled := self._fillers[name](without_enums)) is not None:
                return filled
            if not has_own_classes(without_enums):
                raise
            return plain.decode(self._own[name].encode(value))

    def _encoded(self, rows: list[dict[str, Any]]) -> tuple[list[bytes], list[bytes]]:
        target, writer = self._target, self._writer
        if isinstance(writer, DictRecords):
            assert isinstance(target, TableLayout)
            values, copies = writer.round_trip_many(rows)
            return target.keys.packer.pack_many(map(target.key_values, copies)), values
        assert isinstance(writer, Values)
        *key, value = self._fields
        pairs = [(tuple(row[name] for name in key), row[value]) for row in rows]
        return target.keys.packer.pack_rows(pairs, writer.encode, False)

    def _plain_row(self, row: dict[str, Any]) -> dict[str, Any]:
        return {name: self._as_plain(name, value) for name, value in row.items()}

    def _check_declared(self, value: bytes) -> None:
        try:
            self._declared.decode(value)  # The class may have validators of its own.
        except DecodeError as error:
            raise EncodeError(f"the result does not fit the declaration: {error}") from error

    def blame(self, error: Exception, key: bytes) -> None:
        """Have an error name the row that could not be migrated."""
        text = brief(self._source.keys.unpacker.unpack(key))
        row = f"cannot migrate row {text} of {self._source.owner}"
        if isinstance(error, SchemaError | EncodeError | UniqueViolationError):
            error.args = (f"{row}: {error}",)
        else:
            error.add_note(row)

    def __call__(self, keys: list[bytes], values: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """The new key and value of each row. It raises whatever a migration raises."""

        def each(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
            results = []
            for key, item in zip(keys, items, strict=True):
                try:
                    results.append(function(item))
                except Exception as error:
                    self.blame(error, key)
                    raise
            return results

        rows = each(self._migrated, each(self._flat_row, zip(keys, values, strict=True)))
        try:
            new_keys, new_values = self._encoded(rows)
        except EncodeError:
            rows = each(self._plain_row, rows)
            try:
                new_keys, new_values = self._encoded(rows)
            except EncodeError as error:
                self.blame(error, keys[error.row or 0])
                raise
        each(self._check_declared, new_values)
        self._declared.check_hooks([(new_keys, new_values)], self._target.keys)
        return new_keys, new_values
