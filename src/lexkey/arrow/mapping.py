"""The `ColumnType` of each declared type."""

from collections.abc import Callable

from lexkey.arrow import scalars
from lexkey.arrow.column_type import ColumnType
from lexkey.arrow.nested import List, Map, Struct
from lexkey.values.description import Description

_SCALARS: dict[str, Callable[[Description], ColumnType]] = {
    "bool": lambda _: scalars.Bool(),
    "int": lambda given: (
        scalars.Nanoseconds() if given.kind == "nanos" else scalars.Integer(given.kind or "i64")
    ),
    "float": lambda given: scalars.Float(given.kind or "f64"),
    "decimal": lambda _: scalars.DecimalText(),
    "str": lambda _: scalars.Text(),
    "bytes": lambda given: scalars.Binary((given.max_length or 0) if given.kind else 0),
    "bytearray": lambda _: scalars.Binary(),
    "memoryview": lambda _: scalars.Binary(),
    "uuid": lambda _: scalars.Uuid(),
    "datetime": lambda given: scalars.Timestamp(aware=given.tz is not False),
    "date": lambda _: scalars.Date(),
    "timedelta": lambda _: scalars.Duration(),
    "time": lambda given: scalars.Messages(()) if given.tz else scalars.TimeOfDay(),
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
        return scalars.Nothing()
    found = None
    if len(present) == 1:
        found = _SCALARS.get(present[0].base, _container)(present[0])
    found = found or scalars.Messages(names)
    found.nullable = bool(names & {"none", "any", "raw"})
    return found
