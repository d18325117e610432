"""Columns of times. All but `UnixNanos` count microseconds, as Python's own types do."""

from datetime import date, datetime, time, timedelta
from typing import Any

import pyarrow as pa

from lexkey.arrow.column_type import Array, ColumnType, DataType, Misfit, WrongType
from lexkey.arrow.numbers import Integer
from lexkey.keys.bodies import EPOCH, MICROSECOND, NAIVE_EPOCH, unix_nanos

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
        raise Misfit(f"it is outside the range of Python's {type(start).__name__}") from None


def _refuse_other_kind(values: list[Any], *, aware: bool) -> None:
    """pyarrow would take a naive time for UTC, and drop the zone of an aware one."""
    for value in values:
        if value is not None and (value.tzinfo is not None) != aware:
            declared = f"Annotated[{type(value).__name__}, msgspec.Meta(tz={not aware})]"
            raise Misfit(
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
            raise Misfit("it has a time of day, which a date would drop")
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
        raise Misfit("an interval of months or years has no fixed length")
    if nanoseconds % 1000:
        raise Misfit("it is finer than a microsecond")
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
