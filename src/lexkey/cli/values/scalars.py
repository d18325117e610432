"""The forms of the types that hold no other values."""

import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec

from lexkey.cli.values.form import NUMBER, Form, Misfit, sketch

_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(:\d\d([.,]\d+)?)?( ?(Z|[+-]\d\d(:?\d\d)?))?"
FINER_THAN_MICROSECONDS = re.compile(r"[.,]\d{6}0*[1-9]")
_FRACTION = re.compile(r"[.,](\d+)")
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DOUBLE = struct.Struct(">d")
_NANS = {"7ff8000000000000": "NaN", "fff8000000000000": "-NaN"}


def _same(value: Any) -> Any:
    return value


@dataclass(eq=False)
class Scalar(Form):
    label: str
    expected: str
    holds: tuple[type, ...]
    shapes: tuple[type, ...]
    to_plain: Callable[[Any], Any] = _same
    from_plain: Callable[[Any], Any] = _same
    spelling: str | None = None
    """A pattern for its text. Python's parsers take much else, and misread some of it."""

    def __post_init__(self) -> None:
        flags = re.ASCII | re.IGNORECASE
        self._matches = re.compile(self.spelling, flags).fullmatch if self.spelling else None

    def write(self, value: Any) -> Any:
        return self.to_plain(value)

    def read(self, plain: Any) -> Any:
        shape = type(plain)
        if shape not in self.shapes or (
            shape is str and self._matches and not self._matches(plain)
        ):
            raise self.misfit(plain)
        try:
            return self.from_plain(plain)
        except Misfit:
            raise
        except (ValueError, ArithmeticError):
            raise self.misfit(plain) from None


def _read_int(number: int | Decimal) -> int:
    if isinstance(number, int):
        return number
    # Dataframes write 7 as 7.0, but past 2**53 the float has already lost digits.
    if not -(2**53) < number < 2**53 or number != int(number):
        raise ValueError
    return int(number)


def _write_float(value: float) -> float | str:
    if math.isfinite(value):
        return value
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    bits = _DOUBLE.pack(value).hex()
    return _NANS.get(bits, f"NaN:{bits}")


def _read_float(plain: int | Decimal | str) -> float:
    if isinstance(plain, str):
        bits = plain.partition(":")[2]
        value: float = _DOUBLE.unpack(bytes.fromhex(bits))[0] if bits else float(plain)
        if math.isfinite(value):
            raise ValueError
        return value
    value = float(plain)
    if isinstance(plain, int):
        # JavaScript writes a large float as its shortest digits and then zeros.
        is_held = value == plain or Decimal(repr(value)) == plain
    else:
        is_held = 0 < abs(value) < math.inf or not plain or not plain.is_finite()
    if not is_held:
        raise Misfit(f"a float cannot hold {sketch(plain)}")
    return value


def _whole_microseconds(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        if FINER_THAN_MICROSECONDS.search(text):
            raise Misfit(f"{sketch(text)} is finer than a microsecond")
        return parse(text.upper())

    return read


def _write_nanos(value: int) -> str:
    seconds, nanoseconds = divmod(value, 10**9)
    fraction = f".{nanoseconds:09}" if nanoseconds else ""
    return f"{UNIX_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}{fraction}Z"


def nanoseconds_of(text: str) -> tuple[str, int]:
    """A time without the fraction of its second, and that fraction in nanoseconds."""
    digits = found[1].rstrip("0") if (found := _FRACTION.search(text)) else ""
    if len(digits) > 9:
        raise Misfit(f"{sketch(text)} is finer than a nanosecond")
    return _FRACTION.sub("", text), int(digits.ljust(9, "0"))


def unix_nanos(moment: datetime, nanoseconds: int) -> int:
    """`nanoseconds` is the whole fraction of a second."""
    return (moment - UNIX_EPOCH) // timedelta(seconds=1) * 10**9 + nanoseconds


def storable_nanos(value: int, text: str) -> int:
    if not -(2**63) <= value < 2**63:
        raise Misfit(f"{sketch(text)} is outside the years 1677 to 2262, which UnixNanos holds")
    return value


def _read_nanos(plain: int | str) -> int:
    if isinstance(plain, int):
        return plain
    seconds, nanoseconds = nanoseconds_of(plain)
    moment = datetime.fromisoformat(seconds.upper())
    if moment.tzinfo is None:
        raise Misfit(f"{sketch(plain)} has no time zone")
    return storable_nanos(unix_nanos(moment, nanoseconds), plain)


def _read_ext(plain: list[Any]) -> msgspec.msgpack.Ext:
    code, data = plain
    return msgspec.msgpack.Ext(INT.read(code), BYTES.read(data))


def _hex(holder: Any) -> Scalar:
    return Scalar(
        "bytes",
        'bytes in hex, such as "00ff"',
        (holder,),
        (str,),
        lambda value: memoryview(value).hex(),
        lambda text: holder(bytes.fromhex(text)),
    )


NONE = Scalar("none", "null", (NoneType,), (NoneType,))
BOOL = Scalar("bool", "true or false", (bool,), (bool,))
INT = Scalar("int", "an integer", (int,), (int, Decimal), from_plain=_read_int)
FLOAT = Scalar(
    "float",
    "a number",
    (float,),
    (Decimal, int, str),
    _write_float,
    _read_float,
    r"[+-]?(inf|infinity|nan)|nan:[0-9a-f]{16}",
)
STR = Scalar("str", "text", (str,), (str,))
BYTES, BYTEARRAY, MEMORYVIEW, RAW = map(_hex, (bytes, bytearray, memoryview, msgspec.Raw))
DATETIME = Scalar(
    "datetime",
    'a date and time such as "2025-01-31T09:30:00Z"',
    (datetime,),
    (str,),
    msgspec.to_builtins,
    _whole_microseconds(datetime.fromisoformat),
    f"{_DAY}[T ]{_CLOCK}",
)
UNIX_NANOS = Scalar(
    "nanos",
    'a date and time such as "2025-01-31T09:30:00.123456789Z"',
    (int,),
    (str, int),
    _write_nanos,
    _read_nanos,
    f"{_DAY}[T ]{_CLOCK}",
)
DATE = Scalar(
    "date", 'a date such as "2025-01-31"', (date,), (str,), date.isoformat, date.fromisoformat, _DAY
)
TIME = Scalar(
    "time",
    'a time such as "09:30:00"',
    (time,),
    (str,),
    msgspec.to_builtins,
    _whole_microseconds(time.fromisoformat),
    _CLOCK,
)
TIMEDELTA = Scalar(
    "timedelta",
    'an ISO 8601 duration such as "P1DT2H30M"',
    (timedelta,),
    (str,),
    msgspec.to_builtins,
    _whole_microseconds(lambda text: msgspec.convert(text, timedelta)),
)
UUID_FORM = Scalar("uuid", "a UUID", (UUID,), (str,), str, UUID, r"(urn:uuid:)?\{?[0-9a-f-]+\}?")
DECIMAL = Scalar(
    "decimal",
    "a decimal number",
    (Decimal,),
    (str, Decimal, int),
    str,
    Decimal,
    rf"{NUMBER}|[+-]?(inf|infinity|s?nan\d*)",
)
EXT = Scalar(
    "ext",
    'a MessagePack extension such as [1, "00ff"]',
    (msgspec.msgpack.Ext,),
    (list,),
    lambda value: [value.code, BYTES.write(value.data)],
    _read_ext,
)
