"""One part of a key to one value. This is the reference that the compiled unpacker follows."""

import struct
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any
from uuid import UUID

from lexkey.encoding.scalars import INVERTED
from lexkey.keys.field import Field
from lexkey.keys.part_writer import EPOCH, EPOCH_DAY


def _signed(body: bytes) -> int:
    return int.from_bytes(body) - (1 << (8 * len(body) - 1))


def _float(body: bytes) -> float:
    bits = bytes([body[0] ^ 0x80]) + body[1:] if body[0] & 0x80 else body.translate(INVERTED)
    value: float = struct.unpack(">f" if len(body) == 4 else ">d", bits)[0]
    if value != value:
        raise ValueError("it is NaN")
    return value


def _bool(body: bytes) -> bool:
    if body[0] > 1:
        raise ValueError("it is neither 00 nor 01")
    return body[0] == 1


def _timedelta(body: bytes) -> timedelta:
    microseconds, rest = divmod(_signed(body), 1000)
    if rest:
        raise ValueError("it is finer than a microsecond; declare int to read it")
    return timedelta(microseconds=microseconds)


def _date(body: bytes) -> date:
    ordinal = _signed(body) + EPOCH_DAY
    if not 1 <= ordinal <= date.max.toordinal():
        raise ValueError("it is outside the years 1 to 9999")
    return date.fromordinal(ordinal)


_READERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(("u8", "u16", "u32", "u64"), int.from_bytes),
    **dict.fromkeys(("i8", "i16", "i32", "i64"), _signed),
    **dict.fromkeys(("f32", "f64"), _float),
    **dict.fromkeys(("bytes", "fixed"), bytes),
    "bool": _bool,
    "uuid": lambda body: UUID(bytes=body),
    "datetime": lambda body: EPOCH + _timedelta(body),
    "timedelta": _timedelta,
    "date": _date,
    "str": bytes.decode,
}


def _unescape(body: bytes) -> bytes:
    plain = body.replace(b"\1\1", b"\0")
    if plain.count(1) != plain.count(b"\1\2"):
        raise ValueError("it has a bad escape")
    return plain.replace(b"\1\2", b"\1")


def find_part(field: Field, key: bytes, start: int) -> tuple[slice | None, int]:
    """Where the body of the part at `start` lies (None for a null), and where the part ends.

    Raises `ValueError` with the reason if the part is cut short or its None marker is wrong.
    """
    inversion = 0xFF if field.descending else 0
    if field.nullable:
        if start >= len(key):
            raise ValueError("it is cut short")
        marker = key[start] ^ inversion
        start += 1
        if marker == 0:
            return None, start
        if marker != 1:
            raise ValueError("its None marker is wrong")
    if field.width:
        end = start + field.width
        if end > len(key):
            raise ValueError("it is cut short")
        return slice(start, end), end
    end = -1 if field.kind == "bytes" and not field.escaped else key.find(inversion, start)
    if field.descending:
        if end < 0:
            raise ValueError("it is cut short")
        return slice(start, end), end + 1
    end = len(key) if end < 0 else end
    return slice(start, end), end


def read_body(field: Field, body: bytes) -> Any:
    """The value of a body that `find_part` located, or `ValueError` with the reason."""
    if field.descending:
        body = body.translate(INVERTED)
    return _READERS[field.kind](_unescape(body) if field.escaped else body)
