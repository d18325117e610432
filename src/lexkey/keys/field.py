"""`Field`: what an annotation says about one part of a key."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import pairwise
from types import NoneType
from typing import Annotated, Any, Literal

import msgspec

from lexkey.errors import SchemaError, brief, described
from lexkey.keys.annotations import (
    KIND,
    KIND_OF_MEMBERS,
    MAX_FIXED_LENGTH,
    Enumeration,
    Enumerations,
    Fixed,
    Flag,
    enumeration_in,
    literal_text,
    unwrap,
)
from lexkey.keys.kinds import COMPARED_AS, KINDS, PLAIN_KINDS, Framing, Kind, Opcode

MAX_KEY_FIELDS = 64

_ENUM_FEATURE = "enum-keys"
FEATURES = frozenset(
    {_ENUM_FEATURE, *(kind.key_feature for kind in KINDS.values() if kind.key_feature)}
)
"""Every name that `Field.feature` can give."""

_literal: Any = Literal


def _can_store(member: Any, kind: str) -> bool:
    if KIND_OF_MEMBERS.get(type(member)) != kind:
        return False
    try:
        KINDS[kind].write(member)
    except ValueError:
        return False
    return True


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
    members: tuple[str | int, ...] = ()
    """The values of an Enum or a Literal, sorted. Without any, every value of the kind fits."""

    def __post_init__(self) -> None:
        # Fields also come from a stored catalog, and the compiled kernel trusts them.
        kind = KINDS.get(self.kind)
        if (
            kind is None
            or not 0 <= self.length <= MAX_FIXED_LENGTH
            or (self.length > 0) != (self.kind == "fixed")
            or (self.escaped and not kind.can_escape)
            or (self.descending and kind.can_escape and not self.escaped)
            or (self.one_zero and not self.is_float)
            or not all(_can_store(member, self.kind) for member in self.members)
            or any(left >= right for left, right in pairwise(self.members))  # type: ignore[operator]
        ):
            raise SchemaError(f"field {brief(self.name)} has an impossible definition")

    @property
    def traits(self) -> Kind:
        """The record of this field's kind."""
        return KINDS[self.kind]

    @property
    def width(self) -> int:
        """Bytes in a value's part, not counting a None marker; 0 if it varies."""
        return self.length or KINDS[self.kind].width

    @property
    def takes_the_rest(self) -> bool:
        """Whether the part runs to the end of the key, so that no other can follow it."""
        return KINDS[self.kind].framing is Framing.RAW and not self.escaped

    @property
    def feature(self) -> str | None:
        """What a definition with this field requires, if format 1 cannot express it."""
        return _ENUM_FEATURE if self.members else self.traits.key_feature

    @property
    def compared_as(self) -> str:
        """The `type` of the values in a condition on this field."""
        return COMPARED_AS[self.kind]

    @property
    def plain(self) -> "Field":
        """The field with the same bytes that holds every value of its kind, not only members."""
        return msgspec.structs.replace(self, members=()) if self.members else self

    def widened(self, declared: "Field") -> "Field | None":
        """The field that holds the values of both, or None if they are different types.

        Enums that share no value are different types, as are `int` and `UnixNanos`.
        """
        if self.plain != declared.plain:
            return None
        if not (self.members and declared.members):
            return self.plain
        union = {*self.members, *declared.members}
        if len(union) == len(self.members) + len(declared.members):
            return None
        return msgspec.structs.replace(self, members=tuple(sorted(union)))

    def lists(self, value: Any) -> bool:
        """Whether a value of this field's kind is one of its members."""
        place = bisect_left(self.members, value)
        return self.members[place : place + 1] == (value,)

    def member_table(self, declared: Enumeration | None) -> dict[Any, Any] | None:
        """What each listed value unpacks to, or None if the field is not limited to a list."""
        if declared is None:
            return {value: value for value in self.members} or None
        values = self.members or declared.by_value
        return {value: member for value in values if (member := declared.find(value)) is not None}

    @property
    def is_float(self) -> bool:
        return self.traits.opcode is Opcode.FLOAT

    @property
    def annotation(self) -> Any:
        """An annotation that parses back to this field."""
        result = _literal[self.members] if self.members else self.traits.annotation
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
        text = literal_text(self.members) if self.members else self.traits.label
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
            escaped=self.traits.can_escape,
            one_zero=self.is_float,
        )


def fields_text(fields: Sequence[Field]) -> str:
    return "(" + ", ".join(f"{field.name}: {field.type_text}" for field in fields) + ")"


def _enumerated(name: str, declared: Enumeration) -> tuple[str, tuple[Any, ...]]:
    """The kind and the members of a field that is an Enum or a Literal."""
    kind = declared.kind
    if kind is None or not all(_can_store(value, kind) for value in declared.by_value):
        raise SchemaError(
            f"field {name!r}: a key cannot hold {declared.label}; "
            "it needs values that are all valid text, or all signed 64-bit integers"
        )
    return kind, () if declared.is_flag else tuple(sorted(declared.by_value))


def unfit_for_keys(name: str, type_text: str) -> SchemaError:
    labels = dict.fromkeys(kind.label for kind in KINDS.values())
    return SchemaError(
        f"field {name!r}: a key cannot hold {type_text}; use {', '.join(labels)}, or an Enum or a "
        "Literal whose values are all text or all signed 64-bit integers"
    )


def parse_field(name: str, annotation: Any) -> Field:
    """The field that an annotation declares, or `SchemaError` if a key cannot hold it."""
    types, metadata = unwrap(annotation)
    plain = types - {NoneType}
    kind = PLAIN_KINDS.get(plain.pop()) if len(plain) == 1 else None
    members: tuple[Any, ...] = ()
    if declared := enumeration_in(annotation):
        kind, members = _enumerated(name, declared)
    if kind is None:
        raise unfit_for_keys(name, brief(annotation))
    marked = [
        (meta.extra[KIND], meta.max_length or 0)
        for meta in metadata
        if isinstance(meta, msgspec.Meta) and meta.extra and KIND in meta.extra
    ]
    length = 0
    if marked:
        if len(set(marked)) > 1 or (marked[0][0] == "fixed") != (kind == "bytes"):
            raise SchemaError(f"field {name!r}: Fixed(n) goes on bytes, and with one length")
        kind, length = marked[0]
    flags = {item for item in metadata if isinstance(item, Flag)}
    can_escape = kind in KINDS and KINDS[kind].can_escape
    if Flag.ESCAPED in flags and not can_escape:
        raise SchemaError(f"field {name!r}: Escaped goes on str or variable-width bytes only")
    nullable, descending = NoneType in types, Flag.DESC in flags
    return Field(
        name, kind, length, nullable, descending, can_escape and bool(flags), members=members
    )


def enumerations_of(fields: Sequence[Field], annotations: Mapping[str, Any]) -> Enumerations:
    """The Enums and Literals among `annotations` that say more than these fields do."""
    found = {}
    for field in fields:
        declared = enumeration_in(annotations.get(field.name))
        # An index may store a narrower class's integers at a width of its own, such as U8.
        if declared is None or declared.kind != field.kind:
            continue
        table = field.member_table(declared) or {}
        is_plain = all(type(member) in KIND_OF_MEMBERS for member in table.values())
        if not (field.members and is_plain and len(table) == len(field.members)):
            found[field.name] = declared
    return found


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_KEY_FIELDS:
        raise SchemaError(f"a key has 1 to {MAX_KEY_FIELDS} fields, got {count}")


def check_key(fields: Sequence[Field]) -> None:
    """Raise `SchemaError` unless different values of these fields always give different keys."""
    _check_count(len(fields))
    if len({field.name for field in fields}) < len(fields):
        raise SchemaError(f"a field appears twice in {fields_text(fields)}")
    for field in fields[:-1]:
        if field.takes_the_rest:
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
