"""`Index`, `desc`, `each` and `casefold`: how a table's indexes are declared."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, final, get_args, get_origin

import msgspec

from lexkey.catalog.definitions import StoredIndex
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.names import check_name
from lexkey.conditions.predicates import Predicate, to_stored
from lexkey.errors import SchemaError, described
from lexkey.keys.annotations import Flag, unwrap
from lexkey.keys.field import Field, check_key
from lexkey.values.description import type_text
from lexkey.values.flat_row import FlatRow
from lexkey.values.record_class import RecordClass

_MARKS = ("each", "casefold", "desc")


@dataclass(frozen=True)
class IndexedField:
    """A field's name, and how an index treats its values."""

    name: str
    each: bool = False
    casefold: bool = False
    desc: bool = False

    def __repr__(self) -> str:
        text = repr(self.name)
        for mark in _MARKS:
            text = f"{mark}({text})" if getattr(self, mark) else text
        return text


def _as_field(field: str | IndexedField) -> IndexedField:
    return IndexedField(field) if isinstance(field, str) else field


def _marked(mark: str, field: str | IndexedField) -> IndexedField:
    if not isinstance(field, str | IndexedField):
        raise SchemaError(f"{mark} takes a field's name, got {described(field)}")
    changes: dict[str, Any] = {mark: True}
    return replace(_as_field(field), **changes)


def desc(field: str | IndexedField) -> IndexedField:
    """In an `Index`, order this field from its highest value to its lowest."""
    return _marked("desc", field)


def each(field: str | IndexedField) -> IndexedField:
    """In an `Index`, give a row an entry for each distinct item of this list, set or tuple."""
    return _marked("each", field)


def casefold(field: str | IndexedField) -> IndexedField:
    """In an `Index`, ignore the case of this text, and of the arguments that select by it."""
    return _marked("casefold", field)


@final
@dataclass(frozen=True, init=False)
class Index:
    """An index on these fields of a record, in order.

    If it is `unique`, two rows cannot have the same values, unless one of those is None. With
    `where`, only the rows that meet the condition have entries.
    """

    __module__ = "lexkey"  # So that a pickle names no private module.

    fields: tuple[str | IndexedField, ...]
    unique: bool
    where: Any

    def __init__(
        self, *fields: str | IndexedField, unique: bool = False, where: Any = None
    ) -> None:
        if not fields or not all(isinstance(field, str | IndexedField) for field in fields):
            raise SchemaError(
                f'an Index takes field names, as in Index("a", desc("b")), got {described(fields)}'
            )
        if sum(_as_field(field).each for field in fields) > 1:
            raise SchemaError("an Index takes each() of one field at most")
        object.__setattr__(self, "fields", fields)
        object.__setattr__(self, "unique", bool(unique))
        object.__setattr__(self, "where", where)

    def __repr__(self) -> str:
        options = ", unique=True" * self.unique
        options += "" if self.where is None else f", where={self.where!r}"
        return f"Index({', '.join(map(repr, self.fields))}{options})"


def check_indexes(indexes: Any) -> dict[str, Index]:
    if not isinstance(indexes, Mapping | None):
        raise SchemaError(f"indexes maps names to Index objects, got {described(indexes)}")
    for name, index in (indexes or {}).items():
        check_name(name, "an index's name")
        if not isinstance(index, Index):
            raise SchemaError(f"index {name!r}: expected an Index, got {described(index)}")
    return dict(indexes or {})


def _is_marked_desc(annotation: Any, of_items: bool) -> bool:
    """Whether a field of a class, or else the items of that field, are declared as `Desc`."""
    if not of_items:
        return Flag.DESC in unwrap(annotation)[1]
    is_sequence = get_origin(annotation) in (list, set, frozenset, tuple)
    return any(_is_marked_desc(inner, not is_sequence) for inner in get_args(annotation))


def as_declared(index: Index, record_class: RecordClass) -> Index:
    """The index with `desc` on each `Desc` field, since a stored type does not keep that mark."""
    declared = record_class.annotations
    fields = [
        replace(field, desc=field.desc or _is_marked_desc(declared.get(field.name), field.each))
        for field in map(_as_field, index.fields)
    ]
    return Index(*fields, unique=index.unique, where=index.where)


def _stored_field(field: IndexedField, row: FlatRow) -> Field:
    if field.name not in row.types:
        raise SchemaError(
            f"an index takes fields of the record ({', '.join(row.types)}), "
            f"got {described(field.name)}"
        )
    whole = row.types[field.name]
    if (indexed := whole.item if field.each else whole) is None:
        raise SchemaError(
            f"each({field.name!r}) needs a list, set or tuple with one type of item, "
            f"got {type_text(whole)}"
        )
    stored = indexed.key_field(field.name)
    if field.casefold:
        if stored.kind != "str":
            raise SchemaError(f"casefold({field.name!r}) needs text, got {stored.type_text}")
        stored = Field(field.name, "str", nullable=stored.nullable)
    return stored.indexed(descending=field.desc)


def stored_index(row: FlatRow, index: Index) -> StoredIndex:
    """The index as the catalog keeps it, on the types of this row."""
    fields = list(map(_as_field, index.fields))
    stored = tuple(_stored_field(field, row) for field in fields)
    check_key(stored)
    return StoredIndex(
        stored,
        index.unique,
        each=next((field.name for field in fields if field.each), None),
        casefold=tuple(field.name for field in fields if field.casefold),
        where=None if index.where is None else to_stored(index.where, row),
    )


def declared_fields(index: StoredIndex) -> list[IndexedField]:
    return [
        IndexedField(f.name, f.name == index.each, f.name in index.casefold, f.descending)
        for f in index.fields
    ]


def widened_index(index: IndexLayout, row: FlatRow) -> StoredIndex:
    """The index on a row whose types have been widened. Raises if its entries would change."""
    fields = []
    for stored, field in zip(index.keys.fields, declared_fields(index.definition), strict=True):
        wider = _stored_field(field, row)
        if stored.widened(wider) is None:
            raise SchemaError(
                f"{index.owner} stores field {field.name!r} as {stored.type_text}, and cannot hold "
                f"{wider.type_text}; add a function to migrations=, or drop_index it first"
            )
        fields.append(wider)
    try:
        if index.definition.where is not None:
            Predicate(index.definition.where, row)
    except SchemaError as error:
        raise SchemaError(
            f"the condition of {index.owner} cannot follow the declared type, so drop_index it "
            f"first: {error}"
        ) from None
    return msgspec.structs.replace(index.definition, fields=tuple(fields))
