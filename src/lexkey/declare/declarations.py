"""What the arguments of `Database.keyspace` and `Database.table` ask of the catalog."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from lexkey.catalog.definitions import (
    RecordField,
    StoredDefinition,
    StoredIndex,
    StoredKeyspace,
    StoredTable,
)
from lexkey.catalog.expiry import Expiry
from lexkey.catalog.layouts import Layout, TableLayout, make_layout, new_layout
from lexkey.catalog.names import check_name
from lexkey.catalog.records import ClassRecords, Codec, Values
from lexkey.declare.evolution import adds_fields, widened_type
from lexkey.declare.indexes import Index, as_declared, check_indexes, stored_index, widened_index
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
    """Making one raises `SchemaError` if the arguments are wrong in themselves."""

    _first: StoredDefinition
    _offered: Description
    """The type of the record or value, with the constant defaults of its classes."""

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

    def first(self) -> StoredDefinition:
        """The definition that a new keyspace or table gets."""
        return self._first

    @abstractmethod
    def revised(self, layout: Layout) -> StoredDefinition:
        """The stored definition, widened to fit. Raises `SchemaError` if that needs a migration."""

    @abstractmethod
    def codec(self, layout: Layout) -> Codec:
        """Raises `SchemaError` unless the layout fits."""

    def check_renames(self, layout: Layout) -> bool:
        """Whether this adds a field. Raises `SchemaError` if that looks like a rename.

        Call it only once `revised` has accepted the layout.
        """
        return adds_fields(layout, self._offered, self._retired)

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
        stored, declared = layout.definition.key, self._first.key
        wider = tuple(filter(None, map(Field.widened, stored, declared)))
        if not len(wider) == len(stored) == len(declared):
            raise SchemaError(
                f"{layout.owner} has the key {fields_text(stored)}, not {fields_text(declared)}; "
                "to change it, add a function to migrations="
            )
        return wider


class KeyspaceDeclaration(Declaration):
    def __init__(
        self, name: Any, key: Any, value: Any, migrations: Any, packed: Any, retired: Any
    ) -> None:
        fields, stored = parse_key(key), describe(value)
        super().__init__(check_name(name), migrations, packed, retired)
        self._annotations = {**key, value_name(fields): value}
        self._offered = describe(value, with_defaults=True)
        applied = len(self.migrations)
        self._first = StoredKeyspace(fields, stored, packed=bool(packed), migrations=applied)

    def revised(self, layout: Layout) -> StoredDefinition:
        key = self._revised_key(layout)
        value = widened_type(layout, value_name(key), self._offered, "")
        keyspace = replace(layout.definition, key=key, value=value)
        if keyspace.expiry:
            _widened_row(layout, keyspace)
        return keyspace

    def codec(self, layout: Layout) -> Codec:
        return Values(layout, self._annotations)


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
        self.types, self._offered = self.record_class.types, self.record_class.offered
        key = tuple(map(self.record_class.key_field, key_names(key)))
        check_key(key)
        self.indexes = {
            name: as_declared(index, self.record_class)
            for name, index in check_indexes(indexes).items()
        }
        fields = tuple(RecordField(*field) for field in self.types.items())
        table = StoredTable(key, fields, packed=bool(packed), migrations=len(self.migrations))
        self._first = with_indexes(name, table, self.indexes)

    def _revised_fields(self, table: TableLayout) -> tuple[RecordField, ...]:
        """The table's fields, widened, and then those that the class adds."""
        fields, record_class = dict(table.fields), self.record_class
        for name, declared in self._offered.members.items():
            if name in fields:
                wider = widened_type(table, name, declared, record_class.name)
                fields[name] = replace(fields[name], type=wider)
            elif (default := record_class.constant_default(name)) is not None:
                fields[name] = RecordField(name, self.types[name], default)
            else:
                raise SchemaError(
                    f"{table.owner} has no field {name!r}; to add it, give it a constant "
                    "default of its own type, for the rows that are stored already, or add a "
                    "function to migrations=, such as rename_fields if it had another name"
                )
        return tuple(fields.values())

    def revised(self, layout: Layout) -> StoredTable:
        key = self._revised_key(layout)
        assert isinstance(layout, TableLayout)
        table = replace(layout.definition, key=key, fields=self._revised_fields(layout))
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
        """The declared indexes that the table lacks, less those whose fields must change first."""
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

    def codec(self, layout: Layout) -> Codec:
        return ClassRecords(layout, self.record_class)
