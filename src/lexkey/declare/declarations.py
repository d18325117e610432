"""What the arguments of `Database.keyspace` and `Database.table` ask of the catalog."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from lexkey.catalog.definitions import StoredDefinition, StoredIndex, StoredKeyspace, StoredTable
from lexkey.catalog.expiry import Expiry
from lexkey.catalog.layouts import KeyspaceLayout, Layout, TableLayout, make_layout, new_layout
from lexkey.catalog.names import check_name
from lexkey.catalog.records import ClassRecords, Codec, Values
from lexkey.declare.evolution import (
    added_and_lacked,
    first_fields,
    rename_refusal,
    revised_fields,
    revised_value,
)
from lexkey.declare.indexes import (
    Index,
    as_declared,
    check_indexes,
    stored_index,
    widened_index,
)
from lexkey.errors import SchemaError, described
from lexkey.keys.field import Field, check_key, fields_text, parse_key
from lexkey.values.description import Description, describe
from lexkey.values.flat_row import FlatRow, value_name
from lexkey.values.record_class import RecordClass

Migration = Callable[[dict[str, Any]], Mapping[str, Any]]

MAX_INDEXES = 64


def key_names(key: Any) -> Sequence[Any]:
    if not isinstance(key, str | tuple | list):
        raise SchemaError(f"a table's key is a tuple of field names, got {described(key)}")
    return [key] if isinstance(key, str) else key


def check_packed(packed: object) -> bool | None:
    if not isinstance(packed, bool | None):
        raise SchemaError(f"packed is True, False or None, got {described(packed)}")
    return packed


def with_indexes(name: str, table: StoredTable, indexes: Mapping[str, Index]) -> StoredTable:
    """The table with these indexes too, on its own types."""
    flat = new_layout(name, replace(table, indexes={})).flat
    stored = {index: stored_index(flat, declared) for index, declared in indexes.items()}
    table = replace(table, indexes={**table.indexes, **stored})
    if len(table.indexes) > MAX_INDEXES:
        raise SchemaError(f"a table has at most {MAX_INDEXES} indexes")
    if table.indexes and (table.packed or table.unpacking):
        raise SchemaError(
            f"table {name!r} cannot be packed and have indexes; call set_packed(False), or do "
            "without the indexes"
        )
    return table


def _widened_row(layout: Layout, definition: StoredDefinition) -> FlatRow:
    """The row of a widened definition. Raises `SchemaError` if rows could no longer expire."""
    bare = replace(definition, indexes={}) if isinstance(definition, StoredTable) else definition
    flat = new_layout(layout.name, replace(bare, expiry=None)).flat
    try:
        if definition.expiry:
            Expiry(definition.expiry, flat)
    except SchemaError as error:
        raise SchemaError(
            f"the expiry of {layout.owner} cannot follow the declared type: {error}; call "
            "set_expiry(None) first"
        ) from None
    return flat


class Declaration(ABC):
    key: tuple[Field, ...]
    types: Mapping[str, Description]
    """Those of a table's fields, or of a keyspace's value, by their names in the flat row."""

    def __init__(self, name: str, migrations: Any, packed: Any, retired: Any) -> None:
        self.name = name
        if not isinstance(retired, list | tuple | set | frozenset | None) or not all(
            isinstance(path, str) for path in retired or ()
        ):
            raise SchemaError(f"retired is a list of field names, got {described(retired)}")
        self._retired = frozenset(retired or ())
        if not isinstance(migrations, list | tuple | None) or not all(
            map(callable, migrations or ())
        ):
            raise SchemaError(f"migrations is a list of functions, got {described(migrations)}")
        self.migrations: tuple[Migration, ...] = tuple(migrations or ())
        self.packed = check_packed(packed)

    @abstractmethod
    def first(self) -> StoredDefinition:
        """The definition that a new name gets."""

    @abstractmethod
    def revised(self, layout: Layout) -> StoredDefinition:
        """The stored definition, widened to fit. Raises `SchemaError` if that needs a migration."""

    @abstractmethod
    def codec(self, layout: Any) -> Codec:
        """Raises `SchemaError` unless the layout fits."""

    def check_renames(self, layout: Layout) -> bool:
        """Whether this adds a field, at any depth, to a layout for which `revised` succeeds.

        If it does, it may lack no stored field but the retired ones: a renamed field would read as
        its default in every stored row. Old code, which lacks fields but adds none, passes.
        """
        added, lacked = added_and_lacked(layout, self.types)
        if added and not self._retired.issuperset(lacked):
            raise rename_refusal(layout, added, sorted(lacked, key=self._retired.__contains__))
        return bool(added)

    def widened(self, layout: Layout) -> Layout:
        """The layout as `revised` would leave it, for a reader that cannot store the change."""
        return make_layout(layout.name, layout.stored, self.revised(layout))

    def check_kind(self, layout: Layout) -> None:
        """Raise `SchemaError` for a difference that no migration could mend."""
        if isinstance(layout, TableLayout) != isinstance(self, TableDeclaration):
            stored, declared = "table", "keyspace"
            if isinstance(self, TableDeclaration):
                stored, declared = declared, stored
            raise SchemaError(f"{self.name!r} is a {stored}, not a {declared}")
        if (applied := layout.definition.migrations) > len(self.migrations):
            raise SchemaError(
                f"{layout.owner} has had {applied} migration{'s' * (applied > 1)}, and migrations= "
                f"lists {len(self.migrations)}: this code is older than the store"
            )
        if self.packed not in (None, layout.definition.packed):
            raise SchemaError(
                f"{layout.owner} is {'not ' * self.packed}packed; open it without packed=, and "
                f"call set_packed({self.packed}) to convert it"
            )

    def _revised_key(self, layout: Layout) -> tuple[Field, ...]:
        self.check_kind(layout)
        stored = layout.definition.key
        wider = tuple(filter(None, map(Field.widened, stored, self.key)))
        if not len(wider) == len(stored) == len(self.key):
            raise SchemaError(
                f"{layout.owner} has the key {fields_text(stored)}, not {fields_text(self.key)}; "
                "to change it, add a function to migrations="
            )
        return wider


class KeyspaceDeclaration(Declaration):
    def __init__(
        self, name: Any, key: Any, value: Any, migrations: Any, packed: Any, retired: Any
    ) -> None:
        self.key, self._value = parse_key(key), describe(value)
        super().__init__("" if name is None else check_name(name), migrations, packed, retired)
        self._declared, self.types = (dict(key), value), {value_name(self.key): self._value}
        if name is None and (self.migrations or packed):
            raise SchemaError("the unnamed keyspace has no catalog, so no migrations or packing")

    def first(self) -> StoredKeyspace:
        applied = len(self.migrations)
        return StoredKeyspace(self.key, self._value, packed=bool(self.packed), migrations=applied)

    def revised(self, layout: Layout) -> StoredKeyspace:
        key = self._revised_key(layout)
        assert isinstance(layout, KeyspaceLayout)
        value = revised_value(layout, self._declared[1])
        keyspace = replace(layout.definition, key=key, value=value)
        if keyspace.expiry:
            _widened_row(layout, keyspace)
        return keyspace

    def codec(self, layout: KeyspaceLayout) -> Codec:
        return Values(layout, self._declared)


class TableDeclaration(Declaration):
    def __init__(
        self,
        name: Any,
        record: Any,
        key: Any,
        indexes: Any,
        migrations: Any,
        packed: Any,
        retired: Any,
    ) -> None:
        super().__init__(check_name(name), migrations, packed, retired)
        self.record_class = RecordClass(record)
        self.types = self.record_class.types
        self.key = tuple(map(self.record_class.key_field, key_names(key)))
        check_key(self.key)
        self.indexes = {
            name: as_declared(index, self.record_class)
            for name, index in check_indexes(indexes).items()
        }
        fields, applied = first_fields(self.record_class), len(self.migrations)
        table = StoredTable(self.key, fields, packed=bool(packed), migrations=applied)
        self._first = with_indexes(name, table, self.indexes)

    def first(self) -> StoredTable:
        return self._first

    def revised(self, layout: Layout) -> StoredTable:
        key = self._revised_key(layout)
        assert isinstance(layout, TableLayout)
        table = replace(layout.definition, key=key)
        table = replace(table, fields=revised_fields(layout, self.record_class))
        flat = _widened_row(layout, table)
        declared = with_indexes(self.name, table, self.indexes).indexes
        indexes = {}
        for name, index in layout.indexes.items():
            wider = widened_index(index, flat)
            if name in self.indexes and declared[name] != replace(wider, building=False):
                fitted = new_layout(self.name, replace(table, indexes={name: declared[name]}))
                raise SchemaError(
                    f"{index.owner} is {index}, not {fitted.indexes[name]}; drop_index it first, "
                    "or use another name"
                )
            indexes[name] = wider
        return replace(table, indexes=indexes)

    def missing_indexes(self, layout: Layout) -> dict[str, StoredIndex]:
        """The declared indexes that the table lacks, of those that its types are ready for."""
        if self.indexes.keys() <= layout.indexes.keys():
            return {}
        wanted = with_indexes(self.name, self.revised(layout), self.indexes)
        later = new_layout(self.name, wanted)
        return {
            name: wanted.indexes[name]
            for name in self.indexes
            if name not in layout.indexes
            and all(
                layout.flat.types.get(field) == later.flat.types[field]
                for field in later.indexes[name].fields_read
            )
        }

    def codec(self, layout: TableLayout) -> Codec:
        return ClassRecords(layout, self.record_class)
