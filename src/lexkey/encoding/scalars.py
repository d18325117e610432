"""Single values as bytes whose unsigned order equals the order of the values.

A value of the wrong type or out of range raises `EncodeError`; nothing wraps or truncates.
"""

import struct
from collections.abc import Callable
from typing import Final, Protocol, SupportsFloat, SupportsIndex
from uuid import UUID

from lexkey.encoding.coercion import BytesLike, as_bool, as_bytes, as_float, as_int
from lexkey.errors import EncodeError, brief, described

SEPARATOR: Final = 0x00
END_MARKER: Final = 0xFF

INVERTED = bytes(range(255, -1, -1))
"""A `bytes.translate` table that inverts every bit."""

_UNSIGNED = {8: ">B", 16: ">H", 32: ">I", 64: ">Q"}
_FLOATING = {32: ">f", 64: ">d"}
_WITH_SIGN_SET = [bytes([byte | 0x80]) for byte in range(0x80)]


class _IntegerEncoder(Protocol):
    def __call__(self, value: SupportsIndex) -> bytes: ...


class _FloatEncoder(Protocol):
    def __call__(self, value: SupportsFloat) -> bytes: ...


def _publish(function: Callable[..., bytes], kind: str, contract: str) -> None:
    """Name a closure as the module does, for help(), tracebacks and pickle."""
    function.__name__ = function.__qualname__ = f"encode_{kind}"
    function.__doc__ = contract


def _integer_encoder(bits: int, *, signed: bool) -> _IntegerEncoder:
    kind = f"{'i' if signed else 'u'}{bits}"
    pack = struct.Struct(_UNSIGNED[bits]).pack
    # Adding half the range flips the sign bit, and leaves the range check to struct.
    bias = 1 << (bits - 1) if signed else 0
    expected = f"an integer from {-bias} to {(1 << bits) - 1 - bias} ({kind})"

    def encode(value: SupportsIndex) -> bytes:
        if type(value) is not int:
            value = as_int(value, expected)
        try:
            return pack(value + bias)
        except struct.error:
            raise EncodeError(f"expected {expected}, got {brief(value)}") from None

    flipped = " with the sign bit flipped" if signed else ""
    _publish(encode, kind, f"Encode {expected}, big-endian{flipped}. A bool is refused.")
    return encode


def _float_encoder(bits: int) -> _FloatEncoder:
    kind = f"f{bits}"
    pack = struct.Struct(_FLOATING[bits]).pack
    expected = f"a float ({kind})"

    def encode(value: SupportsFloat) -> bytes:
        if type(value) is not float:
            value = as_float(value, expected)
        if value != value:
            raise EncodeError(f"expected {expected}, got NaN, which has no place in an order")
        try:
            raw = pack(value)
        except OverflowError:
            raise EncodeError(f"expected {expected}, got {value}, which is too large") from None
        first = raw[0]
        return _WITH_SIGN_SET[first] + raw[1:] if first < 0x80 else raw.translate(INVERTED)

    _publish(
        encode,
        kind,
        f"Encode the nearest {bits}-bit float: all bits inverted if negative, else the sign bit "
        "flipped.\n\n-0.0 sorts before 0.0. NaN, overflow and an integer that Python's float "
        "cannot hold exactly are refused.",
    )
    return encode


encode_u8: Final = _integer_encoder(8, signed=False)
encode_u16: Final = _integer_encoder(16, signed=False)
encode_u32: Final = _integer_encoder(32, signed=False)
encode_u64: Final = _integer_encoder(64, signed=False)
encode_i8: Final = _integer_encoder(8, signed=True)
encode_i16: Final = _integer_encoder(16, signed=True)
encode_i32: Final = _integer_encoder(32, signed=True)
encode_i64: Final = _integer_encoder(64, signed=True)
encode_f32: Final = _float_encoder(32)
encode_f64: Final = _float_encoder(64)


def encode_time_unix_nanos(value: SupportsIndex) -> bytes:
    """Encode nanoseconds since 1970-01-01 UTC, as an i64."""
    return encode_i64(value)


def encode_string(value: str) -> bytes:
    """Encode text as UTF-8, with no length or terminator. A lone surrogate is refused.

    Warning: NUL is not escaped, and in a composite it looks like a separator.
    """
    try:
        return str.encode(value)
    except TypeError:
        raise EncodeError(f"expected a str, got {described(value)}") from None
    except UnicodeEncodeError as error:
        raise EncodeError(
            f"expected valid Unicode, got a lone surrogate at index {error.start} of {brief(value)}"
        ) from None


def encode_bytes(value: BytesLike) -> bytes:
    """Encode bytes as they are, with no length or terminator.

    Warning: `00` is not escaped, and in a composite it looks like a separator.
    """
    return value if type(value) is bytes else as_bytes(value)


def encode_bool(value: bool) -> bytes:
    """Encode False as `00` and True as `01`. The integers 0 and 1 are refused."""
    if type(value) is not bool:
        value = as_bool(value)
    return b"\x01" if value else b"\x00"


def encode_uuid(value: UUID | str) -> bytes:
    """Encode a UUID, or its text, as 16 bytes in network order."""
    if isinstance(value, UUID):
        return value.int.to_bytes(16)
    if isinstance(value, str):
        try:
            parsed = UUID(value)
        except ValueError:
            pass
        else:
            # UUID() parses with int(), which lets a sign, space or underscore stand for a digit.
            if parsed.hex in value.lower().replace("-", ""):
                return parsed.bytes
    raise EncodeError(f"expected a UUID or its text, got {described(value)}")


def encode_nil() -> bytes:
    """The null value, `00`."""
    return b"\x00"


def encode_end_marker() -> bytes:
    """The end marker, `ff`."""
    return b"\xff"
