"""A value's type as plain JSON, for the catalog. Types that store alike are described alike."""

import enum
import json
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

import msgspec
from msgspec import inspect

from lexkey.errors import SchemaError, brief
from lexkey.keys.annotations import KIND
from lexkey.keys.field import KINDS

Description: TypeAlias = dict[str, Any]

MAX_NESTING = 100
MAX_TYPE_PARTS = 20_000
"""A description repeats a class wherever it is used, so a few classes can make a vast one."""

SCALARS: dict[str, tuple[type[inspect.Type], Any]] = {
    "any": (inspect.AnyType, Any),
    "none": (inspect.NoneType, None),
    "bool": (inspect.BoolType, bool),
    "int": (inspect.IntType, int),
    "float": (inspect.FloatType, float),
    "str": (inspect.StrType, str),
    "bytes": (inspect.BytesType, bytes),
    "bytearray": (inspect.ByteArrayType, bytearray),
    "memoryview": (inspect.MemoryViewType, memoryview),
    "datetime": (inspect.DateTimeType, datetime),
    "time": (inspect.TimeType, time),
    "date": (inspect.DateType, date),
    "timedelta": (inspect.TimeDeltaType, timedelta),
    "uuid": (inspect.UUIDType, UUID),
    "decimal": (inspect.DecimalType, Decimal),
    "ext": (inspect.ExtType, msgspec.msgpack.Ext),
    "raw": (inspect.RawType, msgspec.Raw),
}
CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "tz")

_NAMES = {info: name for name, (info, _) in SCALARS.items()} | {
    inspect.ListType: "list",
    inspect.SetType: "set",
    inspect.FrozenSetType: "frozenset",
    inspect.VarTupleType: "vartuple",
    inspect.DictType: "dict",
}
_Object = inspect.StructType | inspect.DataclassType | inspect.TypedDictType


class _Place(NamedTuple):
    """Where a part lies in the type that is being described."""

    numbers: Iterator[int]
    """Counts the parts of the whole type."""
    containers: int = 0
    classes: tuple[inspect.Type, ...] = ()

    def inside(self, *classes: inspect.Type) -> "_Place":
        return _Place(self.numbers, self.containers + 1, (*self.classes, *classes))


def describe(annotation: Any) -> Description:
    """Raises `SchemaError` for a type that msgspec cannot store."""
    try:
        msgspec.msgpack.Decoder(annotation)
        return _describe(inspect.type_info(annotation), _Place(count(1)))
    except RecursionError:
        raise SchemaError(f"cannot store a type nested more than {MAX_NESTING} deep") from None
    except (TypeError, NameError, ValueError) as error:
        raise SchemaError(f"cannot store {brief(annotation)}: {error}") from error


def _describe(info: inspect.Type, place: _Place) -> Description:
    if place.containers > MAX_NESTING:
        raise RecursionError
    if isinstance(info, inspect.Metadata):
        kind = (info.extra or {}).get(KIND)
        return _describe(info.type, place) | ({"kind": kind} if kind else {})
    if next(place.numbers) > MAX_TYPE_PARTS:
        raise ValueError(f"written out in full, it has more than {MAX_TYPE_PARTS} parts")
    if isinstance(info, inspect.CustomType) and info.cls is object:
        return {"type": "any"}
    if isinstance(info, inspect.UnionType):
        members = [_describe(member, place) for member in info.types]
        return {"type": "union", "of": sorted(members, key=json.dumps)}
    if isinstance(info, inspect.EnumType) and issubclass(info.cls, enum.Flag):
        return {"type": "int"}
    if isinstance(info, inspect.EnumType | inspect.LiteralType):
        values = info.values if isinstance(info, inspect.LiteralType) else info.cls
        plain = [value.value if isinstance(value, enum.Enum) else value for value in values]
        return {"type": "literal", "values": sorted(plain, key=json.dumps)}
    if isinstance(info, inspect.TupleType):
        return {"type": "tuple", "of": [_describe(t, place.inside()) for t in info.item_types]}
    if isinstance(info, _Object | inspect.NamedTupleType):
        return _describe_object(info, place)
    if type(info) not in _NAMES:
        raise TypeError(f"msgspec has no encoding for {brief(getattr(info, 'cls', info))}")
    description: Description = {"type": _NAMES[type(info)]}
    if isinstance(info, inspect.CollectionType):
        description["of"] = [_describe(info.item_type, place.inside())]
    elif isinstance(info, inspect.DictType):
        description["of"] = [_describe(t, place.inside()) for t in (info.key_type, info.value_type)]
    limits = {name: getattr(info, name, None) for name in CONSTRAINTS}
    return description | {name: limit for name, limit in limits.items() if limit is not None}


def _describe_object(info: _Object | inspect.NamedTupleType, place: _Place) -> Description:
    for depth, outer in enumerate(place.classes):
        if outer is info:
            return {"type": "recursion", "depth": depth}
    shape = "namedtuple" if isinstance(info, inspect.NamedTupleType) else "object"
    omits_defaults = False
    description: Description = {}
    if isinstance(info, inspect.StructType):
        shape = "array" if info.array_like else shape
        omits_defaults = info.cls.__struct_config__.omit_defaults
        if info.tag is not None:
            description["tag"] = [info.tag_field, info.tag]
    fields = [(field.encode_name, field) for field in info.fields]
    if shape == "object":
        fields.sort(key=lambda pair: pair[0])
    inside = place.inside(info)
    description["fields"] = [name for name, _ in fields]
    description["of"] = [_describe(field.type, inside) for _, field in fields]
    optional = [
        name
        for name, field in fields
        if not field.required
        and (omits_defaults or field.default is field.default_factory is msgspec.NODEFAULT)
    ]
    return {"type": shape} | description | ({"optional": optional} if optional else {})


def parts_of(description: Description) -> Iterator[Description]:
    """The description and every one inside it."""
    yield description
    for part in description.get("of", ()):
        yield from parts_of(part)


FEATURES: frozenset[str] = frozenset()
"""Everything that `features_of` can give."""


def features_of(description: Description) -> Iterator[str]:
    """What a definition with this type requires, where format 1 cannot express it."""
    return iter(())


def record_description(types: Mapping[str, Description]) -> Description:
    """The type of a record with these fields."""
    return {"type": "object", "fields": list(types), "of": list(types.values())}


def type_text(description: Description) -> str:
    """The type roughly as a user would write it."""
    name: str = description["type"]
    inner = [type_text(part) for part in description.get("of", ())]
    if kind := description.get("kind"):
        if kind == "fixed":
            return f"Annotated[bytes, Fixed({description['max_length']})]"
        return "I64" if kind == "i64" else KINDS[kind].label
    if name == "union":
        return " | ".join(sorted(inner, key="None".__eq__))
    if name == "literal":
        return f"Literal{description['values']}"
    if "fields" in description:
        pairs = zip(description["fields"], inner, strict=True)
        return "{" + ", ".join(f"{field}: {text}" for field, text in pairs) + "}"
    if name == "vartuple":
        name, inner = "tuple", [*inner, "..."]
    text = {"any": "Any", "none": "None", "uuid": "UUID", "decimal": "Decimal"}.get(name, name)
    if inner:
        text += f"[{', '.join(inner)}]"
    limits = [f"{limit}={description[limit]!r}" for limit in CONSTRAINTS if limit in description]
    return f"Annotated[{text}, Meta({', '.join(limits)})]" if limits else text
