"""One value to one part of a key. This is the reference that the compiled packer follows."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any
from uuid import UUID

from lexkey import encoding
from lexkey.encoding.scalars import INVERTED
from lexkey.errors import EncodeError, described
from lexkey.keys.field import Field
from lexkey.keys.foreign_scalars import to_builtin

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH_DAY = EPOCH.toordinal()

_MICROSECOND = timedelta(microseconds=1)
_BUILTIN = frozenset({int, float, bool, str, bytes, UUID, datetime, timedelta, date})


class _Misfit(Exception):
    """Says what a field expected in place of the value that it got."""


def _nanoseconds(span: timedelta, limits: str) -> bytes:
    if span % _MICROSECOND:
        raise _Misfit("whole microseconds (declare int to keep nanoseconds)")
    count = span // _MICROSECOND * 1000
    if not -(2**63) <= count < 2**63:
        raise _Misfit(limits)
    return encoding.encode_i64(count)


def _write_datetime(value: Any) -> bytes:
    if not isinstance(value, datetime) or value != value:  # pandas.NaT is a datetime
        raise _Misfit("a datetime with a time zone")
    if value.utcoffset() is None:
        raise _Misfit(
            "a datetime with a time zone (in text, Z or an offset; declare int for naive times)"
        )
    return _nanoseconds(value - EPOCH, "a datetime from 1677-09-22 to 2262-04-11")


def _write_timedelta(value: Any) -> bytes:
    if not isinstance(value, timedelta):
        raise _Misfit("a timedelta of whole microseconds (declare int to keep nanoseconds)")
    return _nanoseconds(value, "a timedelta within 292 years")


def _write_date(value: Any) -> bytes:
    if not isinstance(value, date) or isinstance(value, datetime):
        raise _Misfit("a date")
    return encoding.encode_i32(value.toordinal() - EPOCH_DAY)


def _write_uuid(value: Any) -> bytes:
    if not isinstance(value, UUID):
        raise _Misfit("a UUID")
    return value.bytes


_WRITERS: dict[str, Callable[[Any], bytes]] = {
    "u8": encoding.encode_u8,
    "u16": encoding.encode_u16,
    "u32": encoding.encode_u32,
    "u64": encoding.encode_u64,
    "i8": encoding.encode_i8,
    "i16": encoding.encode_i16,
    "i32": encoding.encode_i32,
    "i64": encoding.encode_i64,
    "f32": encoding.encode_f32,
    "f64": encoding.encode_f64,
    "bool": encoding.encode_bool,
    "uuid": _write_uuid,
    "datetime": _write_datetime,
    "timedelta": _write_timedelta,
    "date": _write_date,
    "str": encoding.encode_string,
    "bytes": encoding.encode_bytes,
    "fixed": encoding.encode_bytes,
}


def _write(field: Field, value: Any, *, whole: bool) -> bytes:
    try:
        body = _WRITERS[field.kind](value if type(value) in _BUILTIN else to_builtin(value))
        if field.escaped:
            body = body.replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")
            if field.descending and whole:
                body += b"\0"
        elif field.kind == "str" and 0 in body:
            raise _Misfit("text without NUL (declare Escaped[str] to allow it)")
        elif field.length and (len(body) != field.length if whole else len(body) > field.length):
            raise _Misfit(f"{'exactly' if whole else 'at most'} {field.length} bytes")
    except _Misfit as wanted:
        problem = f"expected {wanted}, got {described(value)}"
    except EncodeError as error:
        problem = str(error)
    else:
        if field.one_zero and body == b"\x7f".ljust(len(body), b"\xff"):
            body = b"\x80".ljust(len(body), b"\0")
        if field.nullable:
            body = b"\1" + body
        return body.translate(INVERTED) if field.descending else body
    raise EncodeError(f"field {field.name!r} ({field.type_text}): {problem}")


def write_part(field: Field, value: Any) -> bytes:
    """The bytes of `value` in `field`, or an `EncodeError` that names the field."""
    if value is None and field.nullable:
        return b"\xff" if field.descending else b"\0"
    return _write(field, value, whole=True)


def write_part_prefix(field: Field, prefix: Any) -> bytes:
    """The bytes that begin the part of every value that starts with `prefix`, and no other."""
    if field.kind not in ("str", "bytes", "fixed"):
        raise EncodeError(
            f"starts_with needs a text or bytes field, and {field.name!r} is {field.type_text}"
        )
    return _write(field, prefix, whole=False)
