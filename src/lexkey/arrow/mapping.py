"""Which columns a keyspace or table has, and the `ColumnType` of each declared type."""

from collections.abc import Callable

from lexkey.arrow.column_type import ColumnType
from lexkey.arrow.nested import List, Map, Struct
from lexkey.arrow.scalars import (
    Binary,
    Bool,
    Date,
    DecimalText,
    Duration,
    Float,
    Integer,
    Messages,
    Nanoseconds,
    Nothing,
    Text,
    TimeOfDay,
    Timestamp,
    Uuid,
)
from lexkey.catalog.layouts import Layout
from lexkey.catalog.records import Codec
from lexkey.values.description import Description

_SCALARS: dict[str, Callable[[Description], ColumnType]] = {
    "bool": lambda _: Bool(),
    "int": lambda given: Nanoseconds() if given.kind == "nanos" else Integer(given.kind or "i64"),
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
    "time": lambda given: Messages(()) if given.tz else TimeOfDay(),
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
    # In a struct, a field that is left out would look like None. Parquet has no empty struct.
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
    found = found or Messages(names)
    found.nullable = bool(names & {"none", "any", "raw"})
    return found


def columns_of(layout: Layout, codec: Codec) -> dict[str, ColumnType]:
    """The fields of the flat row that the codec has, in the catalog's types, which fit any row."""
    return {name: column_type(layout.flat.types[name]) for name in codec.types}
