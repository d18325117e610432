"""Which columns a keyspace or table has, and the `ColumnType` of each declared type."""

from collections.abc import Callable
from typing import Any

from lexkey.arrow.column_type import ColumnType
from lexkey.arrow.nested import List, Map, Struct
from lexkey.arrow.numbers import Bool, DecimalText, Float, Integer
from lexkey.arrow.opaque import Nothing, Packed
from lexkey.arrow.strings import Binary, Text, Uuid
from lexkey.arrow.times import Date, Duration, TimeOfDay, Timestamp
from lexkey.catalog.flat_row import value_name
from lexkey.catalog.layouts import KeyspaceLayout, Layout
from lexkey.keys.field import Field
from lexkey.values.description import Description, describe

_SCALARS: dict[str, Callable[[Description], ColumnType]] = {
    "bool": lambda _: Bool(),
    "int": lambda given: Integer(given.kind or "i64"),
    "float": lambda given: Float(given.kind or "f64"),
    "decimal": lambda _: DecimalText(),
    "str": lambda _: Text(),
    "bytes": lambda given: Binary((given.max_length or 0) if given.kind else 0),
    "bytearray": lambda _: Binary(),
    "memoryview": lambda _: Binary(),
    "uuid": lambda _: Uuid(),
    "datetime": lambda given: Timestamp(aware=given.tz is not False),
    "date": lambda _: Date(),
    "timedelta": lambda _: Duration(),
    "time": lambda given: Packed(()) if given.tz else TimeOfDay(),
}


def _container(description: Description) -> ColumnType | None:
    name = description.type
    parts = [column_type(part) for part in description.parts]
    if name in ("list", "vartuple", "set", "frozenset"):
        return List(parts[0], is_set=name.endswith("set"))
    if name == "dict":
        key, value = parts
        has_arrow_keys = not (key.nullable or key.arrow.num_fields)
        return Map(key, value) if has_arrow_keys else None
    # A null could not say whether a field is None or left out, and Parquet has no empty struct.
    if not parts or description.optional:
        return None
    names = description.fields or map(str, range(len(parts)))
    members = dict(zip(names, parts, strict=True))
    return Struct(members, as_tuple=name != "object", tag=description.tag)


def column_type(description: Description) -> ColumnType:
    alternatives = description.alternatives
    names = {each.base for each in alternatives}
    present = [each for each in alternatives if each.base != "none"]
    if not present:
        return Nothing()
    found = None
    if len(present) == 1:
        found = _SCALARS.get(present[0].base, _container)(present[0])
    found = found or Packed(names)
    found.nullable = bool(names & {"none", "any", "raw"})
    return found


def _key_type(field: Field) -> ColumnType:
    return column_type(describe(field.annotation))


def columns_of(layout: Layout, reader: Any) -> dict[str, ColumnType]:
    """A keyspace's key fields and then its value, or the fields of the records of `reader`."""
    if not isinstance(layout, KeyspaceLayout):
        return {name: column_type(description) for name, description in reader.types.items()}
    columns = {field.name: _key_type(field) for field in layout.definition.key}
    return columns | {value_name(layout.definition.key): column_type(layout.definition.value)}
