"""Builds the form of an annotation that `Database.describe` gave, and tells its kind."""

from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any, Literal, NamedTuple

from msgspec import inspect, structs

from lexkey import UnixNanos
from lexkey.cli.values import scalars
from lexkey.cli.values.containers import Choice, Entries, Fields, Items, Positions, Variants
from lexkey.cli.values.form import Form

_SCALARS: dict[type, Form] = {
    inspect.NoneType: scalars.NONE,
    inspect.BoolType: scalars.BOOL,
    inspect.IntType: scalars.INT,
    inspect.FloatType: scalars.FLOAT,
    inspect.StrType: scalars.STR,
    inspect.BytesType: scalars.BYTES,
    inspect.ByteArrayType: scalars.BYTEARRAY,
    inspect.MemoryViewType: scalars.MEMORYVIEW,
    inspect.RawType: scalars.RAW,
    inspect.DateTimeType: scalars.DATETIME,
    inspect.DateType: scalars.DATE,
    inspect.TimeType: scalars.TIME,
    inspect.TimeDeltaType: scalars.TIMEDELTA,
    inspect.UUIDType: scalars.UUID_FORM,
    inspect.DecimalType: scalars.DECIMAL,
    inspect.ExtType: scalars.EXT,
}
_COLLECTIONS: dict[type, type] = {
    inspect.ListType: list,
    inspect.VarTupleType: tuple,
    inspect.SetType: set,
    inspect.FrozenSetType: frozenset,
}
_JSON_SCALARS = (scalars.NONE, scalars.BOOL, scalars.INT, scalars.FLOAT, scalars.STR)


def _anything(sequence: type, keys: Form | None) -> Form:
    """All that MessagePack holds without a declared type."""
    choice, items, entries = Choice(), Items(sequence), Entries()
    others = scalars.BYTES, scalars.DATETIME, scalars.EXT
    choice.set_members([*_JSON_SCALARS, items, entries, *others], "any value")
    items.item = choice
    entries.set_parts(keys or choice, choice)
    return choice


_ANY_KEY = _anything(tuple, None)  # In a dict's key, msgspec reads an array as a tuple.
_ANY = _anything(list, _ANY_KEY)


def info_of(annotation: Any) -> inspect.Type:
    """An annotation as msgspec describes it. A part of such a description stays as it is."""
    return annotation if isinstance(annotation, inspect.Type) else inspect.type_info(annotation)


_UNIX_NANOS: Any = info_of(UnixNanos)


def is_unix_nanos(info: inspect.Type) -> bool:
    return isinstance(info, inspect.Metadata) and info.extra == _UNIX_NANOS.extra


def alternatives(info: inspect.Type) -> list[inspect.Type]:
    """The members of a union, or else the one type."""
    if isinstance(info, inspect.Metadata) and not is_unix_nanos(info):
        return alternatives(info.type)
    if isinstance(info, inspect.UnionType):
        members = [each for member in info.types for each in alternatives(member)]
        # msgspec never decodes to a Raw that is in a union.
        return [each for each in members if not isinstance(each, inspect.RawType)]
    return [info]


class _Builder:
    def __init__(self) -> None:
        self._classes: dict[tuple[type, bool], Form] = {}

    def form(self, info: inspect.Type, in_key: bool) -> Form:
        members: list[Form] = []
        variants: dict[str | int, Variants] = {}
        for each in alternatives(info):
            if isinstance(each, inspect.AnyType):
                return _ANY_KEY if in_key else _ANY
            if isinstance(each, inspect.LiteralType):
                members += [f for f in _JSON_SCALARS if f.holds[0] in map(type, each.values)]
            elif isinstance(each, inspect.StructType) and each.tag_field is not None:
                place = 0 if each.array_like else each.tag_field
                variants.setdefault(place, Variants(place)).add(each.tag, self._one(each, in_key))
            else:
                members.append(self._one(each, in_key))
        members = [*dict.fromkeys(members), *variants.values()]
        if len(members) == 1:
            return members[0]
        choice = Choice()
        choice.set_members(members)
        return choice

    def _one(self, info: inspect.Type, in_key: bool) -> Form:
        if isinstance(info, inspect.CollectionType):
            items = Items(_COLLECTIONS[type(info)])
            items.item = self.form(info.item_type, in_key)
            return items
        if isinstance(info, inspect.TupleType):
            positions = Positions(tuple, len(info.item_types))
            positions.parts = [self.form(item, in_key) for item in info.item_types]
            return positions
        if isinstance(info, inspect.DictType):
            entries = Entries()
            entries.set_parts(self.form(info.key_type, True), self.form(info.value_type, in_key))
            return entries
        if isinstance(info, inspect.TypedDictType | inspect.NamedTupleType | inspect.StructType):
            return self._classes.get((info.cls, in_key)) or self._of_class(info, in_key)
        return scalars.UNIX_NANOS if is_unix_nanos(info) else _SCALARS[type(info)]

    def _of_class(
        self,
        info: inspect.TypedDictType | inspect.NamedTupleType | inspect.StructType,
        in_key: bool,
    ) -> Form:
        cls = info.cls
        optional = [field.encode_name for field in info.fields if not field.required]
        required = len(info.fields) - len(optional)
        attributes = {field.encode_name: field.name for field in info.fields}
        form: Fields | Positions
        if isinstance(info, inspect.TypedDictType):
            form = Fields(dict, optional)
        elif isinstance(info, inspect.NamedTupleType):
            form = Positions(cls, required, tuple, lambda items: cls(*items))
        elif info.array_like:
            form = Positions(cls, required, structs.astuple, lambda items: cls(*items))
        else:
            form = Fields(
                cls,
                optional,
                lambda value: dict(zip(attributes, structs.astuple(value), strict=True)),
                lambda fields: cls(**{attributes[name]: item for name, item in fields.items()}),
            )
        self._classes[cls, in_key] = form
        parts = {field.encode_name: self.form(field.type, in_key) for field in info.fields}
        if isinstance(form, Fields):
            form.parts = parts
        else:
            form.parts = list(parts.values())
        return form


def form_of(annotation: Any) -> Form:
    return _Builder().form(info_of(annotation), False)


Kind = Literal[
    "text", "number", "bool", "date", "aware", "naive", "nanos", "clock", "mixed", "other"
]
TIME_KINDS = "date", "aware", "naive", "nanos"
_KINDS: dict[type, Kind] = {
    str: "text",
    int: "number",
    float: "number",
    Decimal: "number",
    bool: "bool",
    date: "date",
    datetime: "aware",
    time: "clock",
}


class Nature(NamedTuple):
    kind: Kind
    nullable: bool
    form: Form


def nature_of(annotation: Any) -> Nature:
    form = form_of(annotation)
    holders = set(form.holds) - {NoneType}
    kind: Kind = "number" if holders == {int, float} else "mixed" if holders else "other"
    if len(holders) == 1:
        kind = _KINDS.get(holders.pop(), "other")
    members = alternatives(info_of(annotation))
    if kind == "number" and any(map(is_unix_nanos, members)):
        kind = "nanos"
    if kind == "aware" and any(getattr(member, "tz", None) is False for member in members):
        kind = "naive"
    return Nature(kind, NoneType in form.holds, form)


def item_type(annotation: Any) -> inspect.Type | None:
    """The type of the items of a list, a set or a tuple. None for any other type."""
    for member in alternatives(info_of(annotation)):
        if isinstance(member, inspect.CollectionType):
            return member.item_type
        if isinstance(member, inspect.TupleType):
            return inspect.UnionType(member.item_types)
    return None
