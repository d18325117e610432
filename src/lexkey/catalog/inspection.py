"""What the catalog says about a name, and about a stored key, as plain immutable objects."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, final

from lexkey.backends.contract import View
from lexkey.catalog import definitions
from lexkey.catalog.layouts import KeyspaceLayout, Layout, TableLayout, all_layouts
from lexkey.errors import DecodeError, described
from lexkey.keys.field import Field
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.description import Description, type_text


@final
@dataclass(frozen=True, slots=True, kw_only=True)
class FieldInfo:
    """One named, typed field of a key, an index or a row."""

    name: str
    # Not compared, since a restored record type is a new class each time.
    type: Any = dataclasses.field(compare=False)
    """An annotation that needs none of the user's classes, as `db[name]` reads the field."""
    type_text: str
    """The type as a person would write it. It is for display, and may change between releases."""


@final
@dataclass(frozen=True, slots=True, kw_only=True)
class IndexInfo:
    """One index of a table."""

    name: str
    fields: tuple[FieldInfo, ...]
    """The indexed fields as the index stores them, so text is `Escaped`."""
    unique: bool
    ready: bool
    """False until its build has finished; it cannot be read before then."""


@final
@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    """What `Database.describe` returns: one keyspace or table, as it was at that moment."""

    name: str
    kind: Literal["keyspace", "table"]
    key: tuple[FieldInfo, ...]
    fields: tuple[FieldInfo, ...]
    """A flat row: every field of a table's record, or a keyspace's key and then its value.

    The value is called `value`, followed by as many `_` as make it differ from the key's fields.
    """
    indexes: tuple[IndexInfo, ...]


@final
@dataclass(frozen=True, slots=True, kw_only=True)
class KeyInfo:
    """What `Database.explain` returns: whose a stored key is, and its `(field, value)` pairs."""

    name: str
    """The keyspace or table."""
    index: str | None
    """The index, if the key is an entry of one."""
    indexed: tuple[tuple[str, Any], ...]
    """The indexed fields of an index entry; empty for a row."""
    key: tuple[tuple[str, Any], ...]
    """The primary key; empty for an entry of a unique index that keeps it in the value."""


def _key_fields(fields: tuple[Field, ...]) -> tuple[FieldInfo, ...]:
    return tuple(FieldInfo(name=f.name, type=f.annotation, type_text=f.type_text) for f in fields)


def _value_field(name: str, annotation: Any, description: Description) -> FieldInfo:
    """`annotation` is the layout's own: restoring it again would make classes that no row has."""
    return FieldInfo(name=name, type=annotation, type_text=type_text(description))


def value_name(key: tuple[Field, ...]) -> str:
    """What a keyspace's value is called in a flat row, beside the fields of this key."""
    name, taken = "value", {field.name for field in key}
    while name in taken:
        name += "_"
    return name


def definition_of(name: str, layout: Layout) -> Definition:
    key = _key_fields(layout.definition.key)
    if isinstance(layout, KeyspaceLayout):
        value = _value_field(
            value_name(layout.definition.key), layout.value_type, layout.definition.value
        )
        return Definition(name=name, kind="keyspace", key=key, fields=(*key, value), indexes=())
    fields = tuple(
        _value_field(f.name, layout.types[f.name], f.type) for f in layout.definition.fields
    )
    indexes = tuple(
        IndexInfo(name=n, fields=_key_fields(i.fields), unique=i.unique, ready=not i.building)
        for n, i in sorted(layout.definition.indexes.items())
    )
    return Definition(name=name, kind="table", key=key, fields=fields, indexes=indexes)


def _pairs(keys: KeyLayout, key: bytes) -> tuple[tuple[str, Any], ...]:
    return tuple(zip((f.name for f in keys.fields), keys.unpacker.unpack(key), strict=True))


def _explain_entry(table: TableLayout, name: str, key: bytes) -> KeyInfo:
    index = table.indexes[name]
    head = index.keys.without_tail(key)
    indexed = _pairs(index.keys, head)
    if index.definition.unique and all(value is not None for _, value in indexed):
        return KeyInfo(name=table.name, index=name, indexed=_pairs(index.keys, key), key=())
    if head == key:
        raise DecodeError(f"the key ends before the primary key that {index.owner} puts last")
    primary_key = _pairs(table.keys, table.keys.prefix + key[len(head) + 1 :])
    return KeyInfo(name=table.name, index=name, indexed=indexed, key=primary_key)


def explain(view: View, key: bytes) -> KeyInfo:
    if not isinstance(key, bytes | bytearray | memoryview):
        raise DecodeError(f"expected the bytes of a stored key, got {described(key)}")
    key = bytes(key)
    if key == definitions.MARKER_KEY or key.startswith(
        (definitions.DEFINITION_PREFIX, definitions.PROGRESS_PREFIX)
    ):
        raise DecodeError("the key is one of the catalog's own, and has no fields")
    for name, layout in all_layouts(view).items():
        if key.startswith(layout.keys.prefix):
            return KeyInfo(name=name, index=None, indexed=(), key=_pairs(layout.keys, key))
        if isinstance(layout, TableLayout):
            for index in layout.indexes.values():
                if key.startswith(index.keys.prefix):
                    return _explain_entry(layout, index.name, key)
    start = key.partition(b"\0")[0][: 2 * definitions.MAX_NAME_SIZE + 1]
    raise DecodeError(
        f"the key starts with {start!r}, and belongs to no keyspace, table or index in the catalog"
    )
