"""The bodies of parts, where the wire format's own functions are not enough.

A body is a value's own bytes in a key, before any escapes, None marker or inversion.
"""

import struct
from datetime import UTC, date, datetime, timedelta
from typing import Any
from uuid import UUID

from lexkey.encoding.scalars import INVERTED, encode_i32, encode_i64


class UnfitValue(Exception):
    """Says what a field expected in place of the value that it got."""


def read_signed(body: bytes) -> int:
    return int.from_bytes(body) - (1 << (8 * len(body) - 1))


def read_float(body: bytes) -> float:
    bits = bytes([body[0] ^ 0x80]) + body[1:] if body[0] & 0x80 else body.translate(INVERTED)
    value: float = struct.unpack(">f" if len(body) == 4 else ">d", bits)[0]
    if value != value:
        raise ValueError("it is NaN")
    return value


def read_bool(body: bytes) -> bool:
    if body[0] > 1:
        raise ValueError("it is neither 00 nor 01")
    return body[0] == 1


def write_uuid(value: Any) -> bytes:
    if not isinstance(value, UUID):
        raise UnfitValue("a UUID")
    return value.bytes


def read_uuid(body: bytes) -> UUID:
    return UUID(bytes=body)


EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NAIVE_EPOCH = datetime(1970, 1, 1)
EPOCH_DAY = EPOCH.toordinal()
MICROSECOND = timedelta(microseconds=1)

_NANOSECOND_YEARS = "a datetime with a time zone, from 1677-09-22 to 2262-04-11"


def _is_datetime(value: Any) -> bool:
    return isinstance(value, datetime) and value == value  # pandas.NaT is a datetime


def _write_count(nanoseconds: int, limits: str) -> bytes:
    if not -(2**63) <= nanoseconds < 2**63:
        raise UnfitValue(limits)
    return encode_i64(nanoseconds)


def _microseconds(span: timedelta, finer_type: str) -> int:
    if span % MICROSECOND:
        raise UnfitValue(f"whole microseconds (declare {finer_type} to keep nanoseconds)")
    return span // MICROSECOND


def unix_nanos(moment: datetime) -> int:
    """Nanoseconds since 1970 UTC, of an aware datetime or pandas Timestamp."""
    finer: int = getattr(moment, "nanosecond", 0)
    return datetime.__sub__(moment, EPOCH) // MICROSECOND * 1000 + finer


def write_datetime(value: Any) -> bytes:
    if not _is_datetime(value):
        raise UnfitValue(_NANOSECOND_YEARS)
    if value.utcoffset() is None:
        raise UnfitValue(
            "a datetime with a time zone (in text, Z or an offset; "
            "declare lexkey.NaiveDatetime for naive times)"
        )
    return _write_count(_microseconds(value - EPOCH, "UnixNanos") * 1000, _NANOSECOND_YEARS)


def read_datetime(body: bytes) -> datetime:
    return EPOCH + read_timedelta(body)


def write_naive(value: Any) -> bytes:
    if not _is_datetime(value):
        raise UnfitValue("a datetime without a time zone, in the years 1 to 9999")
    if value.tzinfo is not None:
        raise UnfitValue("a datetime without a time zone (declare datetime for aware times)")
    return encode_i64(_microseconds(value - NAIVE_EPOCH, "UnixNanos"))


def read_naive(body: bytes) -> datetime:
    try:
        return NAIVE_EPOCH + timedelta(microseconds=read_signed(body))
    except OverflowError:
        raise ValueError("it is outside the years 1 to 9999") from None


def write_nanos(value: Any) -> bytes:
    if _is_datetime(value) and value.utcoffset() is not None:
        return _write_count(unix_nanos(value), _NANOSECOND_YEARS)
    if not isinstance(value, int) or isinstance(value, bool):
        raise UnfitValue(f"nanoseconds since 1970 as an int, or {_NANOSECOND_YEARS}")
    return encode_i64(value)


def write_timedelta(value: Any) -> bytes:
    if not isinstance(value, timedelta):
        raise UnfitValue("a timedelta of whole microseconds (declare int to keep nanoseconds)")
    return _write_count(_microseconds(value, "int") * 1000, "a timedelta within 292 years")


def read_timedelta(body: bytes) -> timedelta:
    microseconds, rest = divmod(read_signed(body), 1000)
    if rest:
        raise ValueError("it is finer than a microsecond; declare UnixNanos or int to read it")
    return timedelta(microseconds=microseconds)


def write_date(value: Any) -> bytes:
    if not isinstance(value, date) or isinstance(value, datetime):
        raise UnfitValue("a date")
    return encode_i32(value.toordinal() - EPOCH_DAY)


def read_date(body: bytes) -> date:
    ordinal = read_signed(body) + EPOCH_DAY
    if not 1 <= ordinal <= date.max.toordinal():
        raise ValueError("it is outside the years 1 to 9999")
    return date.fromordinal(ordinal)
