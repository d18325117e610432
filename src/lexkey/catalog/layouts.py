"""What a definition means: where a name's rows and index entries are, and how they decode.

Layouts need none of the user's classes. They are immutable, and shared by every handle.
"""

from functools import lru_cache
from weakref import WeakValueDictionary

from lexkey.catalog.definitions import (
    StoredDefinition,
    StoredKeyspace,
    StoredTable,
    damaged_definition,
    decode_definition,
    encode_definition,
)
from lexkey.catalog.expiry import Expiry
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.names import marks_prefix, starting_with, storage_name
from lexkey.errors import SchemaError
from lexkey.keys.field import check_key
from lexkey.keys.key_layout import KeyLayout
from lexkey.structures.byte_range import ByteRange
from lexkey.values.flat_row import FlatRow, values_getter


class Layout:
    """A keyspace or table. The unnamed keyspace has the name "" and is not stored."""

    def __init__(self, name: str, stored: bytes | None, definition: StoredDefinition) -> None:
        check_key(definition.key)
        self.name = name
        self.stored = stored
        self.definition = definition
        if definition.migrations in self.unused_versions:
            raise SchemaError("the version that holds the rows is listed as unused")
        self.storage_name = storage_name(name, definition.migrations)
        self.keys = KeyLayout(self.storage_name or None, definition.key)
        self.block_prefix = self.storage_name.encode() + b"\1"
        self.has_blocks = definition.packed or definition.unpacking
        """Whether rows may be in packed blocks."""
        self.rollup = definition.rollup if isinstance(definition, StoredTable) else None
        self.is_indirect = self.has_blocks or self.rollup is not None
        """Whether rows may be made from other keys, and must be reached through `rows_of`."""
        self.is_plain = not self.is_indirect and definition.expiry is None
        """Whether a row is there exactly when the engine has its key."""
        self.indexes: dict[str, IndexLayout] = {}
        self.flat = _flat_row(name, self.keys, definition)
        self.owner = self.flat.owner
        self.expiry = Expiry(definition.expiry, self.flat) if definition.expiry else None

    @property
    def ranges(self) -> list[ByteRange]:
        """The keys of the rows, the blocks, the index entries and a rollup's marks."""
        blocks = [starting_with(self.block_prefix)] * self.has_blocks
        entries = [index.keys.everything for index in self.indexes.values()]
        marks = [starting_with(marks_prefix(self.name))] * bool(self.rollup)
        return [self.keys.everything, *blocks, *entries, *marks]

    @property
    def unused_versions(self) -> tuple[int, ...]:
        """The versions that may have keys though nothing reads them: half built, or replaced."""
        building = self.definition.migrating
        return self.definition.leftovers + (building,) * bool(building)


class TableLayout(Layout):
    """A table's rows also have indexes, and hold their own key fields."""

    definition: StoredTable

    def __init__(self, name: str, stored: bytes | None, definition: StoredTable) -> None:
        super().__init__(name, stored, definition)
        self.key_values = values_getter(definition.key)
        self.fields = {field.name: field for field in definition.fields}
        self._check_fields()
        self.indexes = {
            index: IndexLayout(self.flat, self.storage_name, index, stored_index)
            for index, stored_index in definition.indexes.items()
        }
        indexed = [*definition.key, *(f for i in definition.indexes.values() for f in i.fields)]
        self.indexed = self.flat.reader_of({field.name for field in indexed})
        """Decodes just enough of a row to find its index entries."""

    def _check_fields(self) -> None:
        stored = self.definition
        if len(self.fields) < len(stored.fields):
            raise SchemaError("two fields have one name")
        # A declaration may plan to add a field again, and then first finishes dropping it.
        if self.stored is not None and (both := self.fields.keys() & stored.dropping):
            raise SchemaError(f"field {min(both)!r} is both kept and being dropped")
        for field in stored.key:
            in_record = self.flat.types[field.name].key_field(field.name)
            if (field.kind, field.length) != (in_record.kind, in_record.length):
                raise SchemaError(f"field {field.name!r} is of another type in the key")


def _flat_row(name: str, keys: KeyLayout, definition: StoredDefinition) -> FlatRow:
    if isinstance(definition, StoredKeyspace):
        owner = f"keyspace {name!r}" if name else "the unnamed keyspace"
        return FlatRow(owner, keys, definition.value, {})
    types = {field.name: field.type for field in definition.fields}
    defaults = {
        field.name: field.default for field in definition.fields if field.default is not None
    }
    return FlatRow(f"table {name!r}", keys, types, defaults)


def make_layout(name: str, stored: bytes | None, definition: StoredDefinition) -> Layout:
    """`stored` is the catalog's entry for as long as the layout applies, or None if it has none."""
    if isinstance(definition, StoredKeyspace):
        return Layout(name, stored, definition)
    return TableLayout(name, stored, definition)


# A store may have more names than the cache has room for, so layouts in use are shared as well.
_in_use: WeakValueDictionary[tuple[str, bytes], Layout] = WeakValueDictionary()


@lru_cache(maxsize=1024)
def layout_of(name: str, stored: bytes) -> Layout:
    """Raises `CorruptionError` unless `stored` is a usable definition."""
    if layout := _in_use.get((name, stored)):
        return layout
    definition = decode_definition(name, stored)
    try:
        return _in_use.setdefault((name, stored), make_layout(name, stored, definition))
    except Exception as error:  # Damaged type descriptions can make msgspec fail in any way.
        raise damaged_definition(name, error) from error


@lru_cache(maxsize=256)
def _planned_layout(name: str, encoded: bytes) -> Layout:
    return make_layout(name, None, decode_definition(name, encoded))


def new_layout(name: str, definition: StoredDefinition) -> Layout:
    """The layout of a definition that is not stored. `SchemaError` if its parts do not fit."""
    return _planned_layout(name, encode_definition(definition))
