"""The annotations that declare a field's width, direction and escaping, and how one is read.

Widths are msgspec constraints, so a record class enforces them in fields outside the key too.
"""

import enum
from collections.abc import Mapping
from datetime import date, datetime
from enum import Enum
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from msgspec import Meta

from lexkey.errors import SchemaError, brief, described

KIND = "lexkey"
"""The key of `Meta.extra` that holds a field's kind."""

MAX_FIXED_LENGTH = 1 << 20

U8: TypeAlias = Annotated[int, Meta(ge=0, le=2**8 - 1, extra={KIND: "u8"})]
U16: TypeAlias = Annotated[int, Meta(ge=0, le=2**16 - 1, extra={KIND: "u16"})]
U32: TypeAlias = Annotated[int, Meta(ge=0, le=2**32 - 1, extra={KIND: "u32"})]
# msgspec takes no bound above 2**63 - 1, and MessagePack holds nothing above 2**64 - 1.
U64: TypeAlias = Annotated[int, Meta(ge=0, extra={KIND: "u64"})]
I8: TypeAlias = Annotated[int, Meta(ge=-(2**7), le=2**7 - 1, extra={KIND: "i8"})]
I16: TypeAlias = Annotated[int, Meta(ge=-(2**15), le=2**15 - 1, extra={KIND: "i16"})]
I32: TypeAlias = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1, extra={KIND: "i32"})]
I64: TypeAlias = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1, extra={KIND: "i64"})]
F32: TypeAlias = Annotated[float, Meta(extra={KIND: "f32"})]
F64: TypeAlias = float
NaiveDatetime: TypeAlias = Annotated[datetime, Meta(tz=False, extra={KIND: "naive"})]
UnixNanos: TypeAlias = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1, extra={KIND: "nanos"})]


class Flag(Enum):
    DESC = "Desc"
    ESCAPED = "Escaped"


_T = TypeVar("_T")

if TYPE_CHECKING:
    # mypy refuses a plain alias of a union, such as Desc[str | None], in an overloaded call.
    from typing_extensions import TypeAliasType

    Desc = TypeAliasType("Desc", _T, type_params=(_T,))
    Escaped = TypeAliasType("Escaped", _T, type_params=(_T,))
else:
    Desc = Annotated[_T, Flag.DESC]
    Escaped = Annotated[_T, Flag.ESCAPED]

    # An alias has no docstring of its own, so help() would describe `Annotated`.
    Desc.__doc__ = "`Desc[T]` sorts a key field from highest to lowest. Bounds keep their meaning."
    Escaped.__doc__ = "`Escaped[str]` and `Escaped[bytes]` hold anything, anywhere in a key."
    F32.__doc__ = "A float that is rounded to 32 bits in keys, indexes and conditions."
    NaiveDatetime.__doc__ = "A `datetime` without a time zone, such as a wall-clock time."
    UnixNanos.__doc__ = "An `int` of nanoseconds since 1970 UTC. Keys also take an aware datetime."
    for _bits, _unsigned, _signed in (8, U8, I8), (16, U16, I16), (32, U32, I32), (64, U64, I64):
        _unsigned.__doc__ = f"An unsigned `int` of {_bits} bits, which is its width in a key."
        _signed.__doc__ = f"A signed `int` of {_bits} bits, which is its width in a key."


def Fixed(n: int) -> object:
    """`Annotated[bytes, Fixed(n)]` is exactly `n` raw bytes, in any position of a key."""
    if type(n) is not int or not 1 <= n <= MAX_FIXED_LENGTH:
        raise SchemaError(f"Fixed takes a length from 1 to {MAX_FIXED_LENGTH}, got {described(n)}")
    return Meta(min_length=n, max_length=n, extra={KIND: "fixed"})


KIND_OF_MEMBERS: dict[type, str] = {str: "str", int: "i64"}


def value_of(member: Any) -> Any:
    return member._value_ if isinstance(member, enum.Enum) else member


def literal_text(values: tuple[Any, ...]) -> str:
    shown = [brief(value) for value in values[:16]] + ["..."] * (len(values) > 16)
    return f"Literal[{', '.join(shown)}]"


class Enumeration:
    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        is_class = isinstance(annotation, type)
        self.is_flag = is_class and issubclass(annotation, enum.Flag)
        """Whether any combination of the members is a value too."""
        members = tuple(annotation.__members__.values() if is_class else get_args(annotation))
        members = tuple(member for member in members if member is not None)
        self.label = annotation.__name__ if is_class else literal_text(members)
        types = {type(value_of(member)) for member in members}
        self.kind = KIND_OF_MEMBERS.get(types.pop()) if len(types) == 1 else None
        """None unless the values are all text or all integers."""
        self.by_value = {value_of(member): member for member in members} if self.kind else {}

    def find(self, value: Any) -> Any:
        """The member that has this value, or None."""
        if self.is_flag and value not in self.by_value:
            try:
                combined = self.annotation(value)
            except (ValueError, TypeError):
                return None
            # A Flag may drop unknown bits, or take a negative number for its complement.
            return combined if isinstance(combined, enum.Flag) and combined.value == value else None
        return self.by_value.get(value)


Enumerations: TypeAlias = Mapping[str, Enumeration]
"""By the name of the field."""


# These are marker classes, whose values are plain. Its other constrained types are `Annotated`.
_PYDANTIC_TYPES: dict[str, Any] = {
    "EmailStr": str,
    "NaiveDatetime": NaiveDatetime,
    **dict.fromkeys(("AwareDatetime", "PastDatetime", "FutureDatetime"), datetime),
    **dict.fromkeys(("PastDate", "FutureDate"), date),
}
_literal: Any = Literal


def unwrap(annotation: Any) -> tuple[set[Any], list[Any]]:
    """The plain types in an annotation, and all its `Annotated` metadata.

    An Enum or a Literal gives the type `Enumeration`, and an instance of it as metadata.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        types, metadata = unwrap(arguments[0])
        return types, metadata + list(arguments[1:])
    if origin in (Union, UnionType):
        return _unwrap_union(arguments)
    if origin is Literal:
        return {Enumeration, *[NoneType] * (None in arguments)}, [Enumeration(annotation)]
    if not isinstance(annotation, type):
        for alias_target in ("__supertype__", "__value__"):  # NewType, and the `type` statement
            if hasattr(annotation, alias_target):
                return unwrap(getattr(annotation, alias_target))
        return {object}, []
    if issubclass(annotation, Enum):
        return {Enumeration}, [Enumeration(annotation)]
    if annotation.__module__.startswith("pydantic.") and annotation.__name__ in _PYDANTIC_TYPES:
        return unwrap(_PYDANTIC_TYPES[annotation.__name__])
    return {annotation}, []


def _unwrap_union(arguments: tuple[Any, ...]) -> tuple[set[Any], list[Any]]:
    literals = tuple(each for each in arguments if get_origin(each) is Literal)
    members = [unwrap(each) for each in arguments if get_origin(each) is not Literal]
    if literals:
        members.append(unwrap(_literal[tuple(v for each in literals for v in get_args(each))]))
    types = {plain for member, _ in members for plain in member}
    # Two members of one plain type, as in U8 | U16, are no field type either.
    if sum(len(member - {NoneType}) for member, _ in members) > 1:
        types.add(Union)
    return types, [item for _, metadata in members for item in metadata]


def enumeration_in(annotation: Any) -> Enumeration | None:
    """The Enum or Literal that an annotation declares, if it declares one."""
    types, metadata = unwrap(annotation)
    if types - {NoneType} != {Enumeration}:
        return None
    return next(item for item in metadata if isinstance(item, Enumeration))
