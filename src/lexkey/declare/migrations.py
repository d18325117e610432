"""What a list of migrations makes of a name's definition. `rename_fields` makes one of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace as replace_field
from typing import Any

from msgspec.structs import replace

from lexkey.catalog.definitions import StoredDefinition, StoredTable
from lexkey.catalog.layouts import Layout, new_layout
from lexkey.conditions.predicates import renamed
from lexkey.declare.declarations import Declaration, Migration, TableDeclaration, with_indexes
from lexkey.declare.indexes import Index, declared_fields, stored_index
from lexkey.errors import SchemaError, described
from lexkey.values.description import type_text
from lexkey.values.flat_row import FlatRow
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
    names = later_names(source, declaration.migrations[stored.migrations :])
    target = replace(declaration.first(), packed=stored.packed)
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
