"""`Encoder`: a reusable buffer for building keys a part at a time."""

from collections.abc import Iterable
from typing import Self, SupportsFloat, SupportsIndex
from uuid import UUID

from lexkey.encoding import composite, scalars
from lexkey.encoding.coercion import BytesLike
from lexkey.encoding.key import LexKey


class Encoder:
    """Builds one key at a time: `Encoder().write_string("a").write_separator().write_i64(5)`.

    No separator is written unless asked for, and nothing is escaped. A write that raises
    `EncodeError` leaves the buffer as it was. An encoder is not thread-safe.
    """

    __slots__ = ("_buffer",)

    def __init__(self) -> None:
        self._buffer = bytearray()

    def __len__(self) -> int:
        return len(self._buffer)

    def clear(self) -> None:
        """Discard what was written."""
        self._buffer.clear()

    def as_bytes(self) -> bytes:
        """A copy of what was written so far."""
        return bytes(self._buffer)

    def freeze(self) -> LexKey:
        """Return what was written, and leave the encoder empty."""
        key = bytes.__new__(LexKey, self._buffer)
        self._buffer.clear()
        return key

    def write_byte(self, value: SupportsIndex) -> Self:
        """Append one raw byte, from 0 to 255."""
        self._buffer += scalars.encode_u8(value)
        return self

    def write_separator(self) -> Self:
        """Append `00`, which goes between parts."""
        self._buffer.append(scalars.SEPARATOR)
        return self

    def write_end_marker(self) -> Self:
        """Append `ff`."""
        self._buffer += scalars.encode_end_marker()
        return self

    def write_nil(self) -> Self:
        """Append the null value, `00`."""
        self._buffer += scalars.encode_nil()
        return self

    def write_string(self, value: str) -> Self:
        """Append `encode_string(value)`."""
        self._buffer += scalars.encode_string(value)
        return self

    def write_bytes(self, value: BytesLike) -> Self:
        """Append `encode_bytes(value)`."""
        self._buffer += scalars.encode_bytes(value)
        return self

    def write_u8(self, value: SupportsIndex) -> Self:
        """Append `encode_u8(value)`."""
        self._buffer += scalars.encode_u8(value)
        return self

    def write_u16(self, value: SupportsIndex) -> Self:
        """Append `encode_u16(value)`."""
        self._buffer += scalars.encode_u16(value)
        return self

    def write_u32(self, value: SupportsIndex) -> Self:
        """Append `encode_u32(value)`."""
        self._buffer += scalars.encode_u32(value)
        return self

    def write_u64(self, value: SupportsIndex) -> Self:
        """Append `encode_u64(value)`."""
        self._buffer += scalars.encode_u64(value)
        return self

    def write_i8(self, value: SupportsIndex) -> Self:
        """Append `encode_i8(value)`."""
        self._buffer += scalars.encode_i8(value)
        return self

    def write_i16(self, value: SupportsIndex) -> Self:
        """Append `encode_i16(value)`."""
        self._buffer += scalars.encode_i16(value)
        return self

    def write_i32(self, value: SupportsIndex) -> Self:
        """Append `encode_i32(value)`."""
        self._buffer += scalars.encode_i32(value)
        return self

    def write_i64(self, value: SupportsIndex) -> Self:
        """Append `encode_i64(value)`."""
        self._buffer += scalars.encode_i64(value)
        return self

    def write_f32(self, value: SupportsFloat) -> Self:
        """Append `encode_f32(value)`."""
        self._buffer += scalars.encode_f32(value)
        return self

    def write_f64(self, value: SupportsFloat) -> Self:
        """Append `encode_f64(value)`."""
        self._buffer += scalars.encode_f64(value)
        return self

    def write_bool(self, value: bool) -> Self:
        """Append `encode_bool(value)`."""
        self._buffer += scalars.encode_bool(value)
        return self

    def write_uuid(self, value: UUID | str) -> Self:
        """Append `encode_uuid(value)`."""
        self._buffer += scalars.encode_uuid(value)
        return self

    def write_time_unix_nanos(self, value: SupportsIndex) -> Self:
        """Append `encode_time_unix_nanos(value)`."""
        self._buffer += scalars.encode_time_unix_nanos(value)
        return self

    def write_composite(self, parts: Iterable[BytesLike]) -> Self:
        """Append `encode_composite(parts)`."""
        self._buffer += composite.encode_composite(parts)
        return self

    def write_first(self, parts: Iterable[BytesLike]) -> Self:
        """Append `encode_first(parts)`."""
        self._buffer += composite.encode_first(parts)
        return self

    def write_last(self, parts: Iterable[BytesLike]) -> Self:
        """Append `encode_last(parts)`."""
        self._buffer += composite.encode_last(parts)
        return self
