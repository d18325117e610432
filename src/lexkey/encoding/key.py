"""`LexKey`: the wire format under the names that the other LexKey libraries use."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, Final, ParamSpec

from lexkey.encoding import bounds, composite, scalars
from lexkey.encoding.coercion import BytesLike, as_bytes
from lexkey.errors import DecodeError, EncodeError, described

_P = ParamSpec("_P")


def _as_key(encode: Callable[_P, bytes]) -> Callable[_P, LexKey]:
    @wraps(encode, assigned=("__name__", "__doc__"))
    def encode_key(*args: _P.args, **kwargs: _P.kwargs) -> LexKey:
        return bytes.__new__(LexKey, encode(*args, **kwargs))

    return encode_key


def _into(encode: Callable[_P, bytes]) -> Callable[Concatenate[bytearray, _P], int]:
    def encode_into(buffer: bytearray, /, *args: _P.args, **kwargs: _P.kwargs) -> int:
        """Append the encoding to `buffer` and return its length. An error appends nothing."""
        if not isinstance(buffer, bytearray):
            raise EncodeError(f"expected a bytearray to append to, got {described(buffer)}")
        encoded = encode(*args, **kwargs)
        buffer += encoded
        return len(encoded)

    return encode_into


class LexKey(bytes):
    """An encoded key: immutable `bytes`, which compare, hash and sort as any others.

    Each static method does what the `lexkey` function of its name does, with the same warnings,
    and returns `LexKey`s. Some engine bindings refuse a subclass: give those `as_bytes()`.
    """

    __slots__ = ()

    SEPARATOR: Final = scalars.SEPARATOR
    END_MARKER: Final = scalars.END_MARKER

    def __new__(cls, data: BytesLike = b"") -> LexKey:
        # bytes(5) would be five zeros.
        return super().__new__(cls, as_bytes(data))

    def __repr__(self) -> str:
        return f"LexKey.from_hex({self.hex()!r})"

    @classmethod
    def empty(cls) -> LexKey:
        """The key of no bytes, which sorts before every other."""
        return cls()

    @classmethod
    def from_bytes(cls, data: BytesLike) -> LexKey:
        """A copy of bytes that are already encoded."""
        return cls(data)

    @classmethod
    def from_hex(cls, text: str) -> LexKey:
        """The inverse of `to_hex_string`. Anything but pairs of hex digits is a `DecodeError`."""
        try:
            return cls(bytes.fromhex(text))
        except (TypeError, ValueError):
            raise DecodeError(f"expected pairs of hex digits, got {described(text)}") from None

    def as_bytes(self) -> bytes:
        """The key as plain `bytes`."""
        return as_bytes(self)

    def is_empty(self) -> bool:
        """Whether the key has no bytes."""
        return not self

    def to_hex_string(self) -> str:
        """Two lower-case hex digits for each byte."""
        return self.hex()

    def compare_to(self, other: BytesLike) -> int:
        """-1, 0 or 1 as this key sorts before, with or after `other`."""
        other = as_bytes(other, " to compare with")
        return (self > other) - (self < other)

    def equals(self, other: object) -> bool:
        """Whether `other` holds the same bytes."""
        return isinstance(other, BytesLike) and self == as_bytes(other)

    encode_string = staticmethod(_as_key(scalars.encode_string))
    encode_bytes = staticmethod(_as_key(scalars.encode_bytes))
    encode_u8 = staticmethod(_as_key(scalars.encode_u8))
    encode_u16 = staticmethod(_as_key(scalars.encode_u16))
    encode_u32 = staticmethod(_as_key(scalars.encode_u32))
    encode_u64 = staticmethod(_as_key(scalars.encode_u64))
    encode_i8 = staticmethod(_as_key(scalars.encode_i8))
    encode_i16 = staticmethod(_as_key(scalars.encode_i16))
    encode_i32 = staticmethod(_as_key(scalars.encode_i32))
    encode_i64 = staticmethod(_as_key(scalars.encode_i64))
    encode_f32 = staticmethod(_as_key(scalars.encode_f32))
    encode_f64 = staticmethod(_as_key(scalars.encode_f64))
    encode_bool = staticmethod(_as_key(scalars.encode_bool))
    encode_uuid = staticmethod(_as_key(scalars.encode_uuid))
    encode_time_unix_nanos = staticmethod(_as_key(scalars.encode_time_unix_nanos))
    encode_nil = staticmethod(_as_key(scalars.encode_nil))
    encode_end_marker = staticmethod(_as_key(scalars.encode_end_marker))
    encode_composite = staticmethod(_as_key(composite.encode_composite))
    encode_first = staticmethod(_as_key(composite.encode_first))
    encode_last = staticmethod(_as_key(composite.encode_last))
    encode_range_lower = staticmethod(_as_key(bounds.encode_range_lower))
    encode_range_upper = staticmethod(_as_key(bounds.encode_range_upper))
    prefix_end = staticmethod(_as_key(bounds.prefix_end))

    encode_string_into = staticmethod(_into(scalars.encode_string))
    encode_bytes_into = staticmethod(_into(scalars.encode_bytes))
    encode_u8_into = staticmethod(_into(scalars.encode_u8))
    encode_u16_into = staticmethod(_into(scalars.encode_u16))
    encode_u32_into = staticmethod(_into(scalars.encode_u32))
    encode_u64_into = staticmethod(_into(scalars.encode_u64))
    encode_i8_into = staticmethod(_into(scalars.encode_i8))
    encode_i16_into = staticmethod(_into(scalars.encode_i16))
    encode_i32_into = staticmethod(_into(scalars.encode_i32))
    encode_i64_into = staticmethod(_into(scalars.encode_i64))
    encode_f32_into = staticmethod(_into(scalars.encode_f32))
    encode_f64_into = staticmethod(_into(scalars.encode_f64))
    encode_bool_into = staticmethod(_into(scalars.encode_bool))
    encode_uuid_into = staticmethod(_into(scalars.encode_uuid))
    encode_time_unix_nanos_into = staticmethod(_into(scalars.encode_time_unix_nanos))
    encode_nil_into = staticmethod(_into(scalars.encode_nil))
    encode_end_marker_into = staticmethod(_into(scalars.encode_end_marker))
    encode_composite_into = staticmethod(_into(composite.encode_composite))
    encode_first_into = staticmethod(_into(composite.encode_first))
    encode_last_into = staticmethod(_into(composite.encode_last))
    encode_range_lower_into = staticmethod(_into(bounds.encode_range_lower))
    encode_range_upper_into = staticmethod(_into(bounds.encode_range_upper))

    @staticmethod
    def encode_range_bounds(partition: BytesLike) -> tuple[LexKey, LexKey]:
        """`(partition 00, partition ff)`. Warning: for `acme` it also holds `acme2`."""
        start, end = bounds.encode_range_bounds(partition)
        return LexKey(start), LexKey(end)

    @staticmethod
    def prefix_range_bounds(prefix: BytesLike) -> tuple[LexKey, LexKey]:
        """`(prefix 00, prefix ff)`. Warning: for `acme` it also holds `acme2`."""
        start, end = bounds.prefix_range_bounds(prefix)
        return LexKey(start), LexKey(end)

    @staticmethod
    def prefix_successor(prefix: BytesLike) -> LexKey | None:
        """The lowest key above all that start with `prefix`, or None if there is none."""
        successor = bounds.prefix_successor(prefix)
        return None if successor is None else LexKey(successor)

    @staticmethod
    def prefix_scan_bounds(prefix: BytesLike) -> tuple[LexKey, LexKey | None]:
        """The range of exactly the keys that start with `prefix`. None is no end."""
        return LexKey(prefix), LexKey.prefix_successor(prefix)
