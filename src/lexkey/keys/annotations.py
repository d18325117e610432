"""The annotations that declare a field's width, direction and escaping.

Widths are msgspec constraints, so a record class enforces them in fields outside the key too.
"""

from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING, Annotated, TypeAlias, TypeVar

from msgspec import Meta

from lexkey.errors import SchemaError, described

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

# Desc[T] stores a field from its highest value to its lowest.
# Escaped[str] and Escaped[bytes] hold any content, NUL included, in any position.
if TYPE_CHECKING:
    # mypy refuses a plain alias of a union, such as Desc[str | None], in an overloaded call.
    from typing_extensions import TypeAliasType

    Desc = TypeAliasType("Desc", _T, type_params=(_T,))
    Escaped = TypeAliasType("Escaped", _T, type_params=(_T,))
else:
    Desc = Annotated[_T, Flag.DESC]
    Escaped = Annotated[_T, Flag.ESCAPED]


def Fixed(n: int) -> object:
    """`Annotated[bytes, Fixed(n)]` is exactly `n` raw bytes, in any position of a key."""
    if type(n) is not int or not 1 <= n <= MAX_FIXED_LENGTH:
        raise SchemaError(f"Fixed takes a length from 1 to {MAX_FIXED_LENGTH}, got {described(n)}")
    return Meta(min_length=n, max_length=n, extra={KIND: "fixed"})
