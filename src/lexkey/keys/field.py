"""`Field`: what an annotation says about one part of a key."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin
from uuid import UUID

import msgspec

from lexkey.errors import SchemaError, brief, described
from lexkey.keys import annotations
from lexkey.keys.annotations import KIND, MAX_FIXED_LENGTH, Fixed, Flag

MAX_KEY_FIELDS = 64


class Kind(NamedTuple):
    label: str
    annotation: Any
    width: int
    """Bytes in the part; 0 where the value or the field decides."""


KINDS = {
    "u8": Kind("U8", annotations.U8, 1),
    "u16": Kind("U16", annotations.U16, 2),
    "u32": Kind("U32", annotations.U32, 4),
    "u64": Kind("U64", annotations.U64, 8),
    "i8": Kind("I8", annotations.I8, 1),
    "i16": Kind("I16", annotations.I16, 2),
    "i32": Kind("I32", annotations.I32, 4),
    "i64": Kind("int", annotations.I64, 8),
    "f32": Kind("F32", annotations.F32, 4),
    "f64": Kind("float", float, 8),
    "bool": Kind("bool", bool, 1),
    "uuid": Kind("UUID", UUID, 16),
    "datetime": Kind("datetime", datetime, 8),
    "timedelta": Kind("timedelta", timedelta, 8),
    "date": Kind("date", date, 4),
    "str": Kind("str", str, 0),
    "bytes": Kind("bytes", bytes, 0),
    "fixed": Kind("bytes", bytes, 0),
}
_PLAIN_TYPES = {int: "i64"} | {
    kind.annotation: name
    for name, kind in KINDS.items()
    if isinstance(kind.annotation, type) and name != "fixed"
}


class Field(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One field of a key. Fields that write the same bytes under one name are equal."""

    name: str
    kind: str
    length: int = 0
    """The `n` of `Fixed(n)`."""
    nullable: bool = False
    descending: bool = False
    escaped: bool = False
    one_zero: bool = False
    """Whether -0.0 is written as 0.0, as it is in an index."""

    def __post_init__(self) -> None:
        # Fields also come from a stored catalog, and the compiled kernel trusts them.
        if (
            self.kind not in KINDS
            or not 0 <= self.length <= MAX_FIXED_LENGTH
            or (self.length > 0) != (self.kind == "fixed")
            or (self.escaped and self.width > 0)
            or (self.descending and self.width == 0 and not self.escaped)
            or (self.one_zero and not self.is_float)
        ):
            raise SchemaError(f"field {brief(self.name)} has an impossible definition")

    @property
    def width(self) -> int:
        """Bytes in a value's part, not counting a None marker; 0 if it varies."""
        return self.length or KINDS[self.kind].width

    @property
    def feature(self) -> str | None:
        """What a definition with this field requires, if format 1 cannot express it."""
        return None

    def widened(self, declared: "Field") -> "Field | None":
        """The field that holds the values of both, or None if their bytes differ."""
        return self if declared == self else None

    @property
    def is_float(self) -> bool:
        return self.kind in ("f32", "f64")

    @property
    def annotation(self) -> Any:
        """An annotation that parses back to this field."""
        result = KINDS[self.kind].annotation
        if self.length:
            result = Annotated[bytes, Fixed(self.length)]
        if self.nullable:
            result = result | None
        if self.descending:
            return Annotated[result, Flag.DESC]
        return Annotated[result, Flag.ESCAPED] if self.escaped else result

    @property
    def type_text(self) -> str:
        """The type as a user would write it, such as `Desc[U32 | None]`."""
        text = KINDS[self.kind].label
        if self.length:
            text = f"Annotated[bytes, Fixed({self.length})]"
        if self.escaped and not self.descending:
            text = f"Escaped[{text}]"
        if self.nullable:
            text += " | None"
        return f"Desc[{text}]" if self.descending else text

    def indexed(self, *, descending: bool) -> "Field":
        """This field as an index stores it."""
        return msgspec.structs.replace(
            self,
            descending=self.descending or descending,
            escaped=self.width == 0,
            one_zero=self.is_float,
        )


def fields_text(fields: Sequence[Field]) -> str:
    return "(" + ", ".join(f"{field.name}: {field.type_text}" for field in fields) + ")"


def _unwrap(annotation: Any) -> tuple[set[Any], list[Any]]:
    """The plain types in an annotation, and all its `Annotated` metadata."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        types, metadata = _unwrap(arguments[0])
        return types, metadata + list(arguments[1:])
    if origin in (Union, UnionType):
        members = [_unwrap(argument) for argument in arguments]
        types = {plain for member, _ in members for plain in member}
        # Two members of one plain type, as in U8 | U16, are no field type either.
        if sum(len(member - {NoneType}) for member, _ in members) > 1:
            types.add(Union)
        return types, [item for _, metadata in members for item in metadata]
    for alias_target in ("__supertype__", "__value__"):  # NewType, and the `type` statement
        if not isinstance(annotation, type) and hasattr(annotation, alias_target):
            return _unwrap(getattr(annotation, alias_target))
    return {annotation if isinstance(annotation, type) else object}, []


def parse_field(name: str, annotation: Any) -> Field:
    """The field that an annotation declares, or `SchemaError` if a key cannot hold it."""
    types, metadata = _unwrap(annotation)
    plain = types - {NoneType}
    kind = _PLAIN_TYPES.get(plain.pop()) if len(plain) == 1 else None
    if kind is None:
        raise SchemaError(
            f"field {name!r}: a key cannot hold {brief(annotation)}; use int, float, bool, str, "
            "bytes, UUID, datetime, timedelta, date or a width such as U32"
        )
    sized = [
        (meta.extra[KIND], meta.max_length or 0)
        for meta in metadata
        if isinstance(meta, msgspec.Meta) and meta.extra and KIND in meta.extra
    ]
    length = 0
    if sized:
        if len(set(sized)) > 1 or (sized[0][0] == "fixed") != (kind == "bytes"):
            raise SchemaError(f"field {name!r}: Fixed(n) goes on bytes, and with one length")
        kind, length = sized[0]
    flags = {item for item in metadata if isinstance(item, Flag)}
    varies = kind in ("str", "bytes")
    if Flag.ESCAPED in flags and not varies:
        raise SchemaError(f"field {name!r}: Escaped goes on str or variable-width bytes only")
    return Field(name, kind, length, NoneType in types, Flag.DESC in flags, varies and bool(flags))


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_KEY_FIELDS:
        raise SchemaError(f"a key has 1 to {MAX_KEY_FIELDS} fields, got {count}")


def check_key(fields: Sequence[Field]) -> None:
    """Raise `SchemaError` unless different values of these fields always give different keys."""
    _check_count(len(fields))
    if len({field.name for field in fields}) < len(fields):
        raise SchemaError(f"a field appears twice in {fields_text(fields)}")
    for field in fields[:-1]:
        if field.kind == "bytes" and not field.escaped:
            raise SchemaError(
                f"field {field.name!r}: raw bytes can only be the last field of a key; "
                "declare Escaped[bytes] or Annotated[bytes, Fixed(n)]"
            )


def parse_key(declared: Mapping[str, Any]) -> tuple[Field, ...]:
    """The fields of a `{name: annotation}` mapping, in order."""
    if not isinstance(declared, Mapping):
        raise SchemaError(f"a key is a mapping of field names to types, got {described(declared)}")
    _check_count(len(declared))
    for name in declared:
        if not (isinstance(name, str) and name and name.isprintable()):
            raise SchemaError(f"a field's name is printable, non-empty text, got {described(name)}")
    fields = tuple(parse_field(name, annotation) for name, annotation in declared.items())
    check_key(fields)
    return fields
