"""What the catalog says about a name, and about a stored key, as plain immutable objects."""

import dataclasses
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, final

import msgspec

from lexkey.backends.contract import View
from lexkey.catalog import names
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout
from lexkey.catalog.storing import find_layout
from lexkey.errors import DecodeError, described
from lexkey.keys.field import Field
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.description import type_text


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
    has_default: bool = False
    """Whether the catalog holds a value for the rows that were stored without this field."""
    default: Any = dataclasses.field(default=None, compare=False)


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
    each: str | None = None
    """The field whose items are indexed, if any."""
    casefold: tuple[str, ...] = ()
    """The fields whose text is folded."""
    where: str | None = None
    """The condition of a partial index, for display."""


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
    prefix: bytes = b""
    """What the stored key of each row starts with. A migration changes it."""
    packed: bool = False
    expiry: tuple[str, timedelta] | None = None
    """The arguments of `set_expiry`, if rows expire."""
    migrations: int = 0
    """How many have been applied."""
    rollups: tuple[str, ...] = ()
    """The names of its rollups."""
    rollup: str | None = None
    """If it is a rollup, its measures, source and buckets, for display."""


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


def _flat_field(layout: Layout, name: str) -> FieldInfo:
    # The layout's own annotation: restoring the type again would make classes that no row has.
    annotation, default = layout.flat.annotations[name], layout.flat.defaults.get(name)
    return FieldInfo(
        name=name,
        type=annotation,
        type_text=type_text(layout.flat.types[name]),
        has_default=default is not None,
        default=None if default is None else msgspec.msgpack.decode(default, type=annotation),
    )


def _index_info(index: IndexLayout) -> IndexInfo:
    return IndexInfo(
        name=index.name,
        fields=_key_fields(index.definition.fields),
        unique=index.definition.unique,
        ready=not index.definition.building,
        each=index.definition.each,
        casefold=index.definition.casefold,
        where=None if index.where is None else str(index.where),
    )


def definition_of(layout: Layout) -> Definition:
    stored, value_name = layout.definition, layout.flat.value_name
    key, expiry = _key_fields(stored.key), layout.expiry
    if value_name is None:
        fields = tuple(_flat_field(layout, name) for name in layout.flat.types)
    else:
        fields = (*key, _flat_field(layout, value_name))
    return Definition(
        name=layout.name,
        kind="table" if value_name is None else "keyspace",
        key=key,
        fields=fields,
        indexes=tuple(_index_info(layout.indexes[name]) for name in sorted(layout.indexes)),
        prefix=layout.keys.prefix,
        packed=stored.packed,
        expiry=(expiry.field, expiry.after) if expiry else None,
        migrations=stored.migrations,
        rollups=stored.rollups,
        rollup=None if layout.rollup is None else str(layout.rollup),
    )


def _pairs(keys: KeyLayout, key: bytes) -> tuple[tuple[str, Any], ...]:
    return tuple(zip((f.name for f in keys.fields), keys.unpacker.unpack(key), strict=True))


def _explain_entry(table: Layout, index: IndexLayout, key: bytes) -> KeyInfo:
    name = index.name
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
    prefixes = names.DEFINITION_PREFIX, names.PROGRESS_PREFIX, names.COPY_KEY
    if key == names.MARKER_KEY or key.startswith(prefixes):
        raise DecodeError("the key is one of the catalog's own, and has no fields")
    if key.startswith(names.LOG_PREFIX):
        raise DecodeError("the key is one of the log's, and has no fields; changes reads the log")
    start = key.partition(b"\0")[0][: 2 * names.MAX_NAME_SIZE + 8]
    name = re.split(b"[/\1-\3]", start)[0].decode(errors="replace")
    if layout := find_layout(view, name):
        if key.startswith(layout.keys.prefix):
            return KeyInfo(name=name, index=None, indexed=(), key=_pairs(layout.keys, key))
        for index in layout.indexes.values():
            if key.startswith(index.keys.prefix):
                return _explain_entry(layout, index, key)
        if key.startswith(layout.block_prefix):
            raise DecodeError(f"the key is that of a packed block of {layout.owner}, not of a row")
        notes = names.notes_range(layout.storage_name)
        if notes.start <= key < (notes.stop or b""):
            raise DecodeError(
                f"the key is a note that a rollup or a migration keeps beside {layout.owner}"
            )
    raise DecodeError(
        f"the key starts with {start!r}, and belongs to no keyspace, table or index in the catalog"
    )
