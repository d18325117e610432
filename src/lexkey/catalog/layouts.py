"""What a catalog entry means: where a name's rows and index entries are, and how they decode.

Layouts need none of the user's classes. They are immutable, and shared by every handle.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from lexkey.backends.contract import View
from lexkey.catalog import definitions
from lexkey.catalog.definitions import StoredIndex, StoredKeyspace, StoredTable
from lexkey.errors import EncodeError, UnknownNameError, brief
from lexkey.keys.field import Field, check_key
from lexkey.keys.kernel import Packer
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.codec import Reader, value_codec
from lexkey.values.description import type_text
from lexkey.values.restoration import restore


def values_getter(fields: Iterable[Field]) -> Callable[[Any], Any]:
    """Takes these fields from a record: as a tuple, or as a bare value if there is one."""
    return attrgetter(*(field.name for field in fields))


class KeyspaceLayout:
    def __init__(self, name: str | None, stored: bytes | None, entry: StoredKeyspace) -> None:
        check_key(entry.key)
        type_text(entry.value)  # So that a damaged entry fails now, and not in a later message.
        self.name = name
        self.stored = stored
        self.definition = entry
        self.owner = "the unnamed keyspace" if name is None else f"keyspace {name!r}"
        self.keys = KeyLayout(name, entry.key)
        self.value_type = restore(entry.value)
        self.values = value_codec(self.owner, self.value_type, entry.value)


class IndexLayout:
    def __init__(self, table: "TableLayout", name: str, entry: StoredIndex) -> None:
        check_key(entry.fields)
        self.name = definitions.check_name(name)
        self.definition = entry
        self.owner = f"index {name!r} of {table.owner}"
        self.keys = KeyLayout(
            f"{table.name}/{name}", entry.fields, "after_none" if entry.unique else "always"
        )
        self._without_row_prefix = itemgetter(slice(len(table.keys.prefix), None))
        self.indexed_values = values_getter(entry.fields)
        with_primary_key = (*entry.fields, *table.definition.key)
        self._full_values = values_getter(with_primary_key)
        self._full_packer = Packer(with_primary_key, self.keys.prefix)
        self._is_nullable = any(field.nullable for field in entry.fields)

    def entries(
        self, row_keys: Iterable[bytes], records: Iterable[Any]
    ) -> tuple[list[bytes], list[bytes]]:
        """The keys and the values of these rows' entries, one for each row."""
        try:
            if not self.definition.unique:
                keys = self._full_packer.pack_many(map(self._full_values, records))
                return keys, [b""] * len(keys)
            values = list(map(self.indexed_values, records))
            keys = self.keys.packer.pack_many(values)
        except EncodeError as error:
            raise EncodeError(f"{self.owner}: {error}") from None
        primary_keys = list(map(self._without_row_prefix, row_keys))
        if self._is_nullable:
            for position, value in enumerate(values):
                if value is None or (type(value) is tuple and None in value):
                    keys[position] += b"\0" + primary_keys[position]
                    primary_keys[position] = b""
        return keys, primary_keys

    def entry_of(self, row_key: bytes, record: Any) -> tuple[bytes, bytes]:
        [key], [value] = self.entries([row_key], [record])
        return key, value


class TableLayout:
    def __init__(self, name: str, stored: bytes, entry: StoredTable) -> None:
        check_key(entry.key)
        self.name = name
        self.stored = stored
        self.definition = entry
        self.owner = f"table {name!r}"
        self.keys = KeyLayout(name, entry.key)
        self.key_values = values_getter(entry.key)
        self.fields = {field.name: field for field in entry.fields}
        self.types = {field.name: restore(field.type) for field in entry.fields}
        for field in entry.fields:
            type_text(field.type)  # So that a damaged entry fails now.
        self.indexes = {
            index: IndexLayout(self, index, definition)
            for index, definition in entry.indexes.items()
        }
        self.record_type = self._struct_of(self.fields)
        self.values = self.reader_of(self.fields)
        indexed = [*entry.key, *(f for index in entry.indexes.values() for f in index.fields)]
        self.indexed = self.reader_of({field.name for field in indexed})
        """Decodes just enough of a row to find its index entries."""

    def _struct_of(self, names: Iterable[str]) -> type[msgspec.Struct]:
        specifications: list[Any] = []
        for name in names:
            annotation, default = self.types[name], self.fields[name].default
            if default is None:
                specifications.append((name, annotation))
            else:
                make_default = partial(msgspec.msgpack.Decoder(annotation).decode, default)
                make_default()  # So that a damaged default fails now.
                specifications.append(
                    (name, annotation, msgspec.field(default_factory=make_default))
                )
        return msgspec.defstruct("Record", specifications, kw_only=True, gc=False)

    def reader_of(self, names: Iterable[str]) -> Reader:
        """Decodes rows to objects that have these fields as attributes."""
        return Reader(self.owner, msgspec.msgpack.Decoder(self._struct_of(names)).decode)


Layout = KeyspaceLayout | TableLayout


@lru_cache(maxsize=1024)
def layout_of(name: str, stored: bytes) -> Layout:
    """Raises `CorruptionError` unless `stored` is a usable definition."""
    entry = definitions.decode_definition(name, stored)
    try:
        if isinstance(entry, StoredKeyspace):
            return KeyspaceLayout(name, stored, entry)
        return TableLayout(name, stored, entry)
    except Exception as error:  # Type descriptions are free-form JSON, and can fail in any way.
        raise definitions.damaged_definition(name, error) from error


def find_layout(view: View, name: str) -> Layout | None:
    """What `name`, which must be valid, is now."""
    marker, stored = view.get_many([definitions.MARKER_KEY, definitions.definition_key(name)])
    return None if marker is None or stored is None else layout_of(name, stored)


def unknown_name(name: object) -> UnknownNameError:
    return UnknownNameError(f"there is no keyspace or table called {brief(name)}")


def all_layouts(view: View) -> dict[str, Layout]:
    return {
        name: layout_of(name, stored)
        for name, stored in definitions.stored_definitions(view).items()
    }
