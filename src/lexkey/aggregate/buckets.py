"""Rounds times down to the start of their bucket, on UTC's clocks or a time zone's."""

from bisect import bisect_left
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.aggregate.arrays import (
    ZERO,
    as_64_bits,
    by_distinct,
    from_words,
    only_where,
    words,
)
from lexkey.arrow.column_type import Array, Misfit
from lexkey.arrow.kernel import runs
from lexkey.conditions.measures import Bucket
from lexkey.keys.times import NAIVE_EPOCH

_SECOND, _DAY = timedelta(seconds=1), timedelta(days=1)
_DAY_SECONDS = _DAY // _SECOND
_ORIGIN_DAY = (datetime(2000, 1, 3) - NAIVE_EPOCH).days
"""Buckets of a fixed length count from this Monday, as those of DuckDB and TimescaleDB do."""
_FIRST_SECOND = (datetime.min + 2 * _DAY - NAIVE_EPOCH) // _SECOND
_LAST_SECOND = (datetime.max - 2 * _DAY - NAIVE_EPOCH) // _SECOND
_TICKS_A_SECOND = {"us": 10**6, "ns": 10**9}


def _floor(ticks: Array, width: int, origin: int = 0) -> Array:
    return from_words(runs.floor_to(words(ticks), width, origin % width), pa.int64())


class _Clocks:
    """A time zone's clocks, which are taken to change at most once in three days.

    It asks the `tzinfo` itself, since Arrow's zones are only the named ones, and stop changing
    their clocks after 2037. An instant, and a wall-clock time, is a count of ticks since 1970.
    """

    def __init__(self, zone: tzinfo, ticks_a_second: int) -> None:
        self._zone, self._ticks = zone, ticks_a_second
        self._around = lru_cache(maxsize=1 << 16)(self._find_change)

    def _offset(self, second: int) -> int:
        utc = NAIVE_EPOCH + _SECOND * min(max(second, _FIRST_SECOND), _LAST_SECOND)
        wall = self._zone.fromutc(utc.replace(tzinfo=self._zone)).replace(tzinfo=None)
        return (wall - utc) // timedelta.resolution * self._ticks // 10**6

    def _find_change(self, day: int) -> tuple[int, int, int]:
        """The offset before the change on a day or next to it, its instant, and the one after."""
        seconds = range((day - 1) * _DAY_SECONDS, (day + 2) * _DAY_SECONDS)
        before, after = self._offset(seconds.start), self._offset(seconds.stop)
        if before == after:
            return before, 0, after
        place = bisect_left(seconds, True, key=lambda second: self._offset(second) != before)
        return before, (seconds.start + place) * self._ticks, after

    def _changes(self, ticks: Array) -> list[Array]:
        """`_find_change` for each time, as three arrays."""
        day = _DAY_SECONDS * self._ticks
        days = pc.dictionary_encode(_floor(ticks, day))
        found = [self._around(start // day) for start in days.dictionary.to_pylist()]
        return [pa.array(part, pa.int64()).take(days.indices) for part in zip(*found, strict=True)]

    def wall_times(self, instants: Array) -> Array:
        before, change, after = self._changes(instants)
        return pc.add_checked(instants, pc.if_else(pc.less(instants, change), before, after))

    def instants(self, walls: Array, not_after: Array | None) -> Array:
        """When the clocks first showed each time, or jumped over it.

        With `not_after`, a time that they showed twice is the second one, if that is no later.
        """
        before, change, after = self._changes(walls)
        first = pc.subtract_checked(walls, before)
        second = pc.max_element_wise(pc.subtract_checked(walls, after), change)
        is_second = pc.greater_equal(first, change)
        if not_after is not None:
            is_repeated = pc.greater_equal(pc.subtract(walls, after), change)
            is_second = pc.or_(is_second, pc.and_(is_repeated, pc.less_equal(second, not_after)))
        return pc.if_else(pc.and_(is_second, pc.not_equal(before, after)), second, first)


def _label(zone: tzinfo) -> str:
    """The zone as Arrow names it. One that Arrow has no name for is shown as UTC."""
    try:
        label: str = pa.scalar(NAIVE_EPOCH.replace(tzinfo=zone)).type.tz
        pa.scalar(0, pa.timestamp("s", label)).as_py()
    except (pa.ArrowException, ValueError, KeyError):
        return "UTC"
    return label


class Bucketing:
    """A `Bucket` for one column. Raises `Misfit` if the two do not go together."""

    def __init__(self, bucket: Bucket, kind: Any) -> None:
        every, zone = bucket.every, bucket.zone()
        is_date = pa.types.is_date(kind)
        if not (is_date or pa.types.is_timestamp(kind)):
            raise Misfit("only times and dates have buckets")
        if zone is not None and (is_date or kind.tz is None):
            raise Misfit("its values are in no time zone, so tz does not apply")
        length = every if isinstance(every, timedelta) else _DAY * (7 if every == "week" else 1)
        self._is_whole_days = not length % _DAY
        if is_date and not self._is_whole_days:
            raise Misfit(f"buckets of dates are whole days, not {length}")
        self._calendar_unit = every if every in ("month", "year") else None
        self._day = 1 if is_date else _DAY_SECONDS * _TICKS_A_SECOND[kind.unit]
        self._width = length // timedelta.resolution * self._day // (_DAY // timedelta.resolution)
        self._clocks = None if zone is None else _Clocks(zone, _TICKS_A_SECOND[kind.unit])
        self.type = kind if zone is None else pa.timestamp(kind.unit, _label(zone))
        """The type of the buckets' starts."""

    def _calendar_starts(self, midnights: Array) -> Array:
        dates = pc.divide(midnights, self._day).cast(pa.int32()).view(pa.date32())
        starts = pc.floor_temporal(dates, unit=self._calendar_unit)
        return pc.multiply_checked(as_64_bits(starts), self._day)

    def _wall_starts(self, walls: Array) -> Array:
        starts = _floor(walls, self._width, _ORIGIN_DAY * self._day)
        return by_distinct(starts, self._calendar_starts) if self._calendar_unit else starts

    def starts(self, times: Array) -> Array:
        """The start of each time's bucket, as `type`."""
        ticks = as_64_bits(times)
        if times.null_count:
            ticks = ticks.fill_null(ZERO)
        try:
            if self._clocks is None or not len(ticks):
                starts = self._wall_starts(ticks)
            else:
                walls = self._wall_starts(self._clocks.wall_times(ticks))
                # An hour that the clocks repeat is two buckets, but a repeated midnight is one day.
                starts = self._clocks.instants(walls, None if self._is_whole_days else ticks)
        except (OverflowError, pa.ArrowInvalid):
            raise Misfit(f"a bucket reaches outside the range of {self.type}") from None
        if times.null_count:
            starts = only_where(times.is_valid(), starts)
        return (starts.cast(pa.int32()) if pa.types.is_date(self.type) else starts).view(self.type)
