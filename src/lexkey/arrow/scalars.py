"""The `ColumnType` of each type that has no columns inside it.

Offsets have 64 bits, so no column of strings is too large to combine. All times but `UnixNanos`
count microseconds, as Python's own types do.
"""

import math
from array import array as packed_array
from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID

import msgspec
import numpy as np
import pyarrow as pa

from lexkey.arrow.column_type import (
    Array,
    ColumnError,
    ColumnType,
    DataType,
    WrongType,
    is_binary,
    is_text,
    plain,
)
from lexkey.errors import brief
from lexkey.keys.bodies import EPOCH, MICROSECOND, NAIVE_EPOCH, unix_nanos
from lexkey.keys.kinds import KINDS

_DECIMAL_LABEL = {b"lexkey": b"decimal"}
"""The field metadata that tells a column of `Decimal` from one of `str`."""

_WHOLE_FLOATS = {16: 2**11, 32: 2**24, 64: 2**53}
"""By a float's width in bits, the least size at which two integers can round to one float."""


def holds_decimals(field: Any) -> bool:
    """Whether an Arrow field is labelled as the text of `Decimal`s."""
    return bool(_DECIMAL_LABEL.items() <= (field.metadata or {}).items())


def _floats(array: Array) -> list[Any]:
    values: list[Any] = array.cast(pa.float64()).to_pylist()
    return values


def _as_float32(values: list[Any]) -> list[float]:
    return packed_array("f", [value or 0.0 for value in values]).tolist()


class Bool(ColumnType):
    arrow, decoded, expected, kind = pa.bool_(), bool, "booleans", "bool"

    def _read(self, array: Array) -> list[Any] | None:
        return array.to_pylist() if array.type == self.arrow else None


class Integer(ColumnType):
    decoded, expected = int, "integers"

    def __init__(self, kind: str) -> None:
        self.kind = kind
        limits = np.iinfo(np.dtype(KINDS[kind].cell_type))
        self.arrow = pa.type_for_alias(limits.dtype.name)
        self._lowest, self._highest = limits.min, limits.max

    def _within_range(self, values: list[Any]) -> list[Any]:
        for extreme in (min, max):
            value = extreme(filter(None, values), default=0)
            if not self._lowest <= value <= self._highest:
                raise ColumnError(f"{value} is outside the range of {self.arrow}")
        return values

    def build(self, values: list[Any]) -> Array:
        return super().build(self._within_range(values))

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if pa.types.is_integer(given):
            values = array.to_pylist()
        elif pa.types.is_floating(given):
            limit = _WHOLE_FLOATS[given.bit_width]
            values = [_whole(value, limit) for value in _floats(array)]
        elif pa.types.is_decimal(given):
            values = [_whole(value, math.inf) for value in array.to_pylist()]
        else:
            return None
        return values if given == self.arrow else self._within_range(values)


def _whole(value: float | Decimal | None, limit: float) -> int | None:
    # pandas keeps integers with gaps as floats, with NaN in the gaps.
    if value is None or value != value:
        return None
    if not -limit < value < limit:
        raise ColumnError(f"the float {value} is too large to stand for one integer; give integers")
    if value != int(value):
        raise ColumnError(f"{value} is not a whole number")
    return int(value)


class Float(ColumnType):
    decoded, expected = float, "numbers"

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.arrow = pa.float32() if kind == "f32" else pa.float64()

    def build(self, values: list[Any]) -> Array:
        if self.kind == "f32":
            for value, rounded in zip(values, _as_float32(values), strict=True):
                if math.isinf(rounded) and rounded != value:
                    raise ColumnError(f"{value} is outside the range of F32")
        return super().build(values)

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if pa.types.is_floating(given):
            values = _floats(array)
        elif pa.types.is_integer(given) or pa.types.is_decimal(given):
            values = [_exact_float(value) for value in array.to_pylist()]
        else:
            return None
        if self.kind == "f32" and given != self.arrow:
            for value, rounded in zip(values, _as_float32(values), strict=True):
                if value and value == value and rounded != value:
                    raise ColumnError(
                        f"F32 would change {value} to {rounded}; to round, cast it to float32 first"
                    )
        return values


def _exact_float(value: int | Decimal | None) -> float | None:
    if value is None:
        return None
    nearest = float(value)
    # SQL makes a decimal of the literal 0.1. No digit is lost if the float prints as it does.
    if nearest != value and (isinstance(value, int) or Decimal(repr(nearest)) != value):
        raise ColumnError(f"a float would change {value} to {nearest}")
    return nearest


class DecimalText(ColumnType):
    """Arrow's decimals have one scale for a column, and a `Decimal` declares none."""

    arrow, decoded, expected = pa.large_string(), Decimal, "decimals, integers or their text"

    def arrow_field(self, name: str) -> Any:
        return super().arrow_field(name).with_metadata(_DECIMAL_LABEL)

    def build(self, values: list[Any]) -> Array:
        return super().build([None if value is None else str(value) for value in values])

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if not (pa.types.is_decimal(given) or pa.types.is_integer(given) or is_text(given)):
            return None
        return [None if value is None else _decimal(value) for value in array.to_pylist()]


def _decimal(value: str | int | Decimal) -> Decimal:
    try:
        return Decimal(value)
    except InvalidOperation:
        raise ColumnError(f"{brief(value)} is not a decimal number") from None


class Text(ColumnType):
    arrow, decoded, expected, kind = pa.large_string(), str, "text", "str"

    def _read(self, array: Array) -> list[Any] | None:
        return array.to_pylist() if is_text(array.type) else None


class Binary(ColumnType):
    decoded, expected = bytes, "binary data"

    def __init__(self, length: int = 0) -> None:
        self.length = length
        self.kind = "fixed" if length else "bytes"
        self.arrow = pa.binary(length) if length else pa.large_binary()

    def _read(self, array: Array) -> list[Any] | None:
        if not is_binary(array.type):
            return None
        values: list[Any] = array.to_pylist()
        if self.length and array.type != self.arrow:
            for value in values:
                if value is not None and len(value) != self.length:
                    raise ColumnError(f"expected exactly {self.length} bytes, got {brief(value)}")
        return values


class Uuid(ColumnType):
    arrow, decoded, expected, kind = pa.uuid(), UUID, "UUIDs, as text or as 16 bytes", "uuid"

    def build(self, values: list[Any]) -> Array:
        storage = pa.array([value and value.bytes for value in values], self.arrow.storage_type)
        return pa.ExtensionArray.from_storage(self.arrow, storage)

    def _read(self, array: Array) -> list[Any] | None:
        if not (is_binary(array.type) or is_text(array.type)):
            return None
        return [None if value is None else _uuid(value) for value in array.to_pylist()]


def _uuid(value: str | bytes) -> UUID:
    try:
        return UUID(value) if isinstance(value, str) else UUID(bytes=value)
    except ValueError:
        raise ColumnError(f"{brief(value)} is not a UUID") from None


_DAY = timedelta(days=1)


def _counts(array: Array, unit: DataType) -> list[Any]:
    """The array in `unit`. The cast raises if it would drop a fraction, or overflow."""
    counts: list[Any] = array.cast(unit).view(pa.int64()).to_pylist()
    return counts


def _since(start: Any, step: timedelta, counts: list[Any]) -> list[Any]:
    # Ten times as fast as pyarrow's own conversion, which may also hand out pandas' types.
    try:
        return [None if count is None else start + step * count for count in counts]
    except OverflowError:
        raise ColumnError(f"it is outside the range of Python's {type(start).__name__}") from None


def _refuse_other_kind(values: list[Any], *, aware: bool) -> None:
    """pyarrow would take a naive time for UTC, and drop the zone of an aware one."""
    for value in values:
        if value is not None and (value.tzinfo is not None) != aware:
            declared = f"Annotated[{type(value).__name__}, msgspec.Meta(tz={not aware})]"
            raise ColumnError(
                f"{value} has {'no' if aware else 'a'} time zone, unlike its column; "
                f"such values need the declared type {declared}"
            )


class Timestamp(ColumnType):
    decoded, expected = datetime, "timestamps"

    def __init__(self, *, aware: bool) -> None:
        self._aware = aware
        self.arrow = pa.timestamp("us", "UTC" if aware else None)
        self.kind = "datetime" if aware else None

    def build(self, values: list[Any]) -> Array:
        _refuse_other_kind(values, aware=self._aware)
        return super().build(values)

    def _read(self, array: Array) -> list[Any] | None:
        if not pa.types.is_timestamp(array.type):
            return None
        if bool(array.type.tz) != self._aware:
            raise WrongType(
                f"expected timestamps {'with' if self._aware else 'without'} a time zone, "
                f"got the Arrow type {array.type}"
            )
        start = EPOCH if self._aware else NAIVE_EPOCH
        return _since(start, MICROSECOND, _counts(array, self.arrow))


class Nanoseconds(ColumnType):
    """`UnixNanos`, whose values are integers."""

    arrow, decoded, kind = pa.timestamp("ns", "UTC"), int, "i64"
    expected = "timestamps with a time zone, or integers"

    def build(self, values: list[Any]) -> Array:
        return Integer("i64").build(values).view(self.arrow)

    def from_object(self, value: Any) -> Any:
        is_aware = isinstance(value, datetime) and value.utcoffset() is not None
        return unix_nanos(value) if is_aware else value

    def _read(self, array: Array) -> list[Any] | None:
        if pa.types.is_integer(array.type):
            return Integer("i64")._read(array)
        is_aware = pa.types.is_timestamp(array.type) and array.type.tz
        return _counts(array, self.arrow) if is_aware else None


class Date(ColumnType):
    arrow, decoded, expected, kind = pa.date32(), date, "dates", "date"

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        # pandas has no type for dates, and keeps them as naive midnights.
        if not (pa.types.is_date(given) or (pa.types.is_timestamp(given) and not given.tz)):
            return None
        days = array.cast(self.arrow)
        if days.cast(given) != array:
            raise ColumnError("it has a time of day, which a date would drop")
        return _since(EPOCH.date(), _DAY, days.view(pa.int32()).to_pylist())


class Duration(ColumnType):
    arrow, decoded, expected = pa.duration("us"), timedelta, "durations"

    def _read(self, array: Array) -> list[Any] | None:
        if array.type == pa.month_day_nano_interval():  # DuckDB's INTERVAL
            return [None if value is None else _span(*value) for value in array.to_pylist()]
        if not pa.types.is_duration(array.type):
            return None
        return _since(timedelta(0), MICROSECOND, _counts(array, self.arrow))


def _span(months: int, days: int, nanoseconds: int) -> timedelta:
    if months:
        raise ColumnError("an interval of months or years has no fixed length")
    if nanoseconds % 1000:
        raise ColumnError("it is finer than a microsecond")
    span: timedelta = _since(MICROSECOND * (nanoseconds // 1000), _DAY, [days])[0]
    return span


class TimeOfDay(ColumnType):
    arrow, decoded, expected = pa.time64("us"), time, "times of day"

    def build(self, values: list[Any]) -> Array:
        _refuse_other_kind(values, aware=False)
        return super().build(values)

    def _read(self, array: Array) -> list[Any] | None:
        if not pa.types.is_time(array.type):
            return None
        array.validate(full=True)  # DuckDB allows 24:00, which Python's time cannot be.
        moments = _since(datetime.min, MICROSECOND, _counts(array, self.arrow))
        return [moment and moment.time() for moment in moments]


_NIL = b"\xc0"
_one_message = msgspec.msgpack.Decoder(msgspec.Raw).decode
_PLAIN_TYPES = {
    "bool": pa.types.is_boolean,
    "int": pa.types.is_integer,
    "float": lambda given: given in (pa.float32(), pa.float64()),
    "str": is_text,
    "bytes": is_binary,
}


class Nothing(ColumnType):
    arrow, decoded, expected, nullable = pa.null(), None, "only nulls", True

    @property
    def annotation(self) -> Any:
        return None

    def _read(self, array: Array) -> None:
        return None


class Messages(ColumnType):
    """Each value's stored MessagePack.

    It is wrapped in a struct to tell it from a column of `bytes` values. Field metadata would not
    do, since some libraries drop it.
    """

    arrow = pa.struct([("msgpack", pa.large_binary())])

    def __init__(self, alternatives: Collection[str]) -> None:
        """`alternatives` names the types that a value may have; a column of one is taken too."""
        self._plain = [name for name in _PLAIN_TYPES if {name, "any"} & set(alternatives)]
        self.expected = " or ".join([*self._plain, "struct<msgpack: binary>"])

    @property
    def annotation(self) -> Any:
        return msgspec.Raw

    def build(self, values: list[Any]) -> Array:
        messages = [None if value is None else bytes(value) for value in values]
        if self.nullable:
            messages = [None if message == _NIL else message for message in messages]
        data = pa.array(messages, pa.large_binary())
        return pa.StructArray.from_arrays([data], fields=list(self.arrow), mask=data.is_null())

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if any(_PLAIN_TYPES[name](given) for name in self._plain):
            values: list[Any] = array.to_pylist()
            return values
        if not pa.types.is_struct(given) or [field.name for field in given] != ["msgpack"]:
            return None
        data = plain(array.flatten()[0])
        if not is_binary(data.type):
            return None
        return [None if message is None else _checked(message) for message in data.to_pylist()]


def _checked(message: bytes) -> msgspec.Raw:
    try:
        return _one_message(message)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ColumnError(f"{brief(message)} is not one MessagePack value: {error}") from None
