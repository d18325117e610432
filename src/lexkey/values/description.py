"""A value's type as plain JSON, for the catalog. Types that store alike are described alike."""

import enum
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from typing import Annotated, Any, NamedTuple, get_origin
from uuid import UUID

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from lexkey.errors import SchemaError, brief
from lexkey.keys.annotations import KIND
from lexkey.keys.kinds import KINDS
from lexkey.values.classes import constant_default, known_field_types
from lexkey.values.equality import is_same
from lexkey.values.map_class import prepare_keys
from lexkey.values.models import (
    CODEC_ERRORS,
    LIMITS,
    decoder_of,
    is_model,
    pack_message,
    struct_like,
)
from lexkey.values.tuple_unions import check_unions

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
CONSTRAINTS = (*LIMITS, "pattern", "tz")

_NAMES = {info: name for name, (info, _) in SCALARS.items()} | {
    inspect.ListType: "list",
    inspect.SetType: "set",
    inspect.FrozenSetType: "frozenset",
    inspect.VarTupleType: "vartuple",
    inspect.DictType: "dict",
}
_Object = inspect.StructType | inspect.DataclassType | inspect.TypedDictType


_KIND_FEATURES = {"naive": "naive-datetime-values", "nanos": "unix-nanos-values"}
_DEFAULTS_FEATURE = "nested-defaults"
FEATURES = frozenset({_DEFAULTS_FEATURE, *_KIND_FEATURES.values()})
"""Everything that `features_of` can give."""


class Description(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One type. docs/format.md describes each member, and fixes their order.

    `fields` and `of` are None where they do not apply, since an empty one is written out.
    """

    type: str
    tag: tuple[str, str | int] | None = None
    fields: tuple[str, ...] | None = None
    values: tuple[Any, ...] = ()
    depth: Annotated[int, msgspec.Meta(ge=0)] | None = None
    of: "tuple[Description, ...] | None" = None
    optional: tuple[str, ...] = ()
    gt: int | float | None = None
    ge: int | float | None = None
    lt: int | float | None = None
    le: int | float | None = None
    multiple_of: int | float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    tz: bool | None = None
    kind: str | None = None
    defaults: tuple[tuple[str, bytes], ...] = ()
    """Fields, each with the MessagePack of its value in the objects that lack it."""

    def __post_init__(self) -> None:
        if self.pattern and r"\z" in self.pattern:
            # Python 3.14 added this spelling of `\Z`, and the store may be opened by an older one.
            pattern = re.sub(r"\\.", lambda found: found[0].replace("z", "Z"), self.pattern)
            msgspec.structs.force_setattr(self, "pattern", pattern)

    @property
    def parts(self) -> "tuple[Description, ...]":
        """The types directly inside this one."""
        return self.of or ()

    @property
    def members(self) -> "dict[str, Description]":
        """The types of a class's fields, by their stored names."""
        return dict(zip(self.fields or (), self.parts, strict=True))

    @property
    def constraints(self) -> dict[str, Any]:
        """As the arguments of `msgspec.Meta`."""
        return {name: limit for name in CONSTRAINTS if (limit := getattr(self, name)) is not None}

    @property
    def alternatives(self) -> "list[Description]":
        """The types that a value may have: a union's members, and a literal for each class."""
        if self.type == "union":
            return [each for member in self.parts for each in member.alternatives]
        if self.type != "literal":
            return [self]
        return [
            NONE
            if cls is type(None)
            else Description("literal", values=tuple(v for v in self.values if type(v) is cls))
            for cls in dict.fromkeys(map(type, self.values))
        ]

    @property
    def base(self) -> str:
        """Of one of `alternatives`: its `type`, or for a literal that of its values."""
        return type(self.values[0]).__name__ if self.values else self.type

    def walk(self) -> "Iterator[Description]":
        """This type, and every one inside it."""
        yield self
        for part in self.parts:
            yield from part.walk()


NONE = Description("none")


def _in_stored_order(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(items, key=lambda item: json.dumps(msgspec.to_builtins(item))))


def union_of(members: Iterable[Description]) -> Description:
    ordered: tuple[Description, ...] = _in_stored_order(members)
    return ordered[0] if len(ordered) == 1 else Description("union", of=ordered)


def literal_of(values: Iterable[Any]) -> Description:
    return Description("literal", values=_in_stored_order(values))


class _Place(NamedTuple):
    """Where a part lies in the type that is being described."""

    numbers: Iterator[int]
    """Counts the parts of the whole type."""
    with_defaults: bool
    containers: int = 0
    classes: tuple[Any, ...] = ()

    def inside(self, *classes: Any) -> "_Place":
        return self._replace(containers=self.containers + 1, classes=(*self.classes, *classes))


def describe(annotation: Any, *, with_defaults: bool = False) -> Description:
    """Raises `SchemaError` for a type that cannot be stored.

    `with_defaults` adds the constant defaults of its classes. The catalog keeps only those of the
    fields that were added later.
    """
    try:
        check_unions(annotation)
        decoder_of(annotation)
        return _describe(inspect.type_info(annotation), _Place(count(1), with_defaults))
    except RecursionError:
        raise SchemaError(f"cannot store a type nested more than {MAX_NESTING} deep") from None
    except (TypeError, NameError, ValueError, NotImplementedError) as error:
        raise SchemaError(f"cannot store {brief(annotation)}: {error}") from error


def _describe(info: inspect.Type, place: _Place) -> Description:
    if place.containers > MAX_NESTING:
        raise RecursionError
    if isinstance(info, inspect.Metadata):
        inner = _describe(info.type, place)
        return replace(inner, kind=(info.extra or {}).get(KIND) or inner.kind)
    if next(place.numbers) > MAX_TYPE_PARTS:
        raise ValueError(f"written out in full, it has more than {MAX_TYPE_PARTS} parts")
    if isinstance(info, inspect.CustomType) and info.cls is object:
        return Description("any")
    if isinstance(info, inspect.CustomType) and is_model(info.cls):
        decoder_of(info.cls)
        info = inspect.type_info(struct_like(info.cls))
    if isinstance(info, inspect.UnionType):
        return union_of(_describe(member, place) for member in info.types)
    if isinstance(info, inspect.EnumType) and issubclass(info.cls, enum.Flag):
        return Description("int")
    if isinstance(info, inspect.EnumType | inspect.LiteralType):
        values = info.values if isinstance(info, inspect.LiteralType) else info.cls
        return literal_of(each.value if isinstance(each, enum.Enum) else each for each in values)
    if isinstance(info, inspect.TupleType):
        return Description("tuple", of=tuple(_describe(t, place.inside()) for t in info.item_types))
    if isinstance(info, _Object | inspect.NamedTupleType):
        return _describe_object(info, place)
    if type(info) not in _NAMES:
        raise TypeError(f"msgspec has no encoding for {brief(getattr(info, 'cls', info))}")
    inner_types: tuple[inspect.Type, ...] = ()
    if isinstance(info, inspect.CollectionType):
        inner_types = (info.item_type,)
    elif isinstance(info, inspect.DictType):
        inner_types = (info.key_type, info.value_type)
    parts = tuple(_describe(inner_type, place.inside()) for inner_type in inner_types)
    limits: dict[str, Any] = {name: getattr(info, name, None) for name in CONSTRAINTS}
    return Description(_NAMES[type(info)], of=parts or None, **limits)


def _describe_object(info: _Object | inspect.NamedTupleType, place: _Place) -> Description:
    for depth, outer in enumerate(place.classes):
        if outer == info.cls:
            return Description("recursion", depth=depth)
    shape = "namedtuple" if isinstance(info, inspect.NamedTupleType) else "object"
    omits_defaults, tag = False, None
    if isinstance(info, inspect.StructType):
        shape = "array" if info.array_like else shape
        omits_defaults = (get_origin(info.cls) or info.cls).__struct_config__.omit_defaults
        if info.tag_field is not None and info.tag is not None:
            tag = (info.tag_field, info.tag)
    fields = list(info.fields)
    prepare_keys(field.encode_name for field in fields)
    if shape == "object":
        fields.sort(key=lambda field: field.encode_name)
    inside = place.inside(info.cls)
    return Description(
        shape,
        tag=tag,
        fields=tuple(field.encode_name for field in fields),
        of=tuple(_describe(field.type, inside) for field in fields),
        optional=tuple(
            field.encode_name
            for field in fields
            if not field.required
            and (omits_defaults or field.default is field.default_factory is msgspec.NODEFAULT)
        ),
        defaults=tuple(_defaults(info.cls, fields)) if place.with_defaults else (),
    )


def _defaults(cls: Any, fields: list[inspect.Field]) -> Iterator[tuple[str, bytes]]:
    """The defaults that are constant, and of their field's own type."""
    hints = known_field_types(get_origin(cls) or cls)
    for field in fields:
        if (default := constant_default(field)) is not msgspec.NODEFAULT:
            with suppress(*CODEC_ERRORS):
                data = pack_message(default)
                if is_same(default, decoder_of(hints.get(field.name, Any))(data)):
                    yield field.encode_name, data


def features_of(description: Description) -> Iterator[str]:
    """What a definition with this type requires, where format 1 cannot express it."""
    for part in description.walk():
        if part.kind in _KIND_FEATURES:
            yield _KIND_FEATURES[part.kind]
        if part.defaults:
            yield _DEFAULTS_FEATURE


def record_description(
    types: Mapping[str, Description], defaults: Mapping[str, bytes] | None = None
) -> Description:
    """The type of a record with these fields."""
    known = tuple(item for item in (defaults or {}).items() if item[0] in types)
    return Description("object", fields=tuple(types), of=tuple(types.values()), defaults=known)


def type_text(description: Description) -> str:
    """The type roughly as a user would write it."""
    name, inner = description.type, list(map(type_text, description.parts))
    if kind := description.kind:
        if kind == "fixed":
            return f"Annotated[bytes, Fixed({description.max_length})]"
        return "I64" if kind == "i64" else KINDS[kind].label
    if name == "union":
        return " | ".join(sorted(inner, key="None".__eq__))
    if name == "literal":
        return f"Literal{list(description.values)}"
    if description.fields is not None:
        pairs = zip(description.fields, inner, strict=True)
        return "{" + ", ".join(f"{field}: {text}" for field, text in pairs) + "}"
    if name == "vartuple":
        name, inner = "tuple", [*inner, "..."]
    text = {"any": "Any", "none": "None", "uuid": "UUID", "decimal": "Decimal"}.get(name, name)
    if inner:
        text += f"[{', '.join(inner)}]"
    limits = [f"{limit}={value!r}" for limit, value in description.constraints.items()]
    return f"Annotated[{text}, Meta({', '.join(limits)})]" if limits else text
