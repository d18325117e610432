"""Rounds times down to the start of their bucket, on UTC's clocks or a time zone's."""

from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from lexkey.aggregate.groups import runs_of
from lexkey.arrow.buffers import Numbers, numbers_array, numbers_of, valid_of
from lexkey.arrow.column_type import Array, ColumnError
from lexkey.conditions.measures import Bucket
from lexkey.keys.bodies import NAIVE_EPOCH

_SECOND, _DAY = timedelta(seconds=1), timedelta(days=1)
_DAY_SECONDS = _DAY // _SECOND
_ORIGIN_DAY = (datetime(2000, 1, 3) - NAIVE_EPOCH).days
"""Buckets of a fixed length count from this Monday, as those of DuckDB and TimescaleDB do."""
_FIRST_SECOND = (datetime.min + 2 * _DAY - NAIVE_EPOCH) // _SECOND
_LAST_SECOND = (datetime.max - 2 * _DAY - NAIVE_EPOCH) // _SECOND
_NUMPY_UNITS: dict[object, str] = {"month": "M", "year": "Y"}
_TICKS_A_SECOND = {"us": 10**6, "ns": 10**9}


def _floor(ticks: Numbers, width: int, origin: int = 0) -> Numbers:
    """Each tick, rounded down to `origin` plus a multiple of `width`. May raise `OverflowError`."""
    least = int(ticks.min())
    lowest = np.int64(least - (least - origin) % width)
    # As unsigned numbers, the distances from the lowest floor cannot overflow.
    floors = (ticks - lowest).view(np.uint64)
    floors //= width
    floors *= width
    floors += lowest.view(np.uint64)
    return floors.view(np.int64)


def _by_runs(ticks: Numbers, convert: Callable[[Numbers], Numbers]) -> Numbers:
    """`convert(ticks)` along its last axis, computed once for each distinct tick."""
    runs = runs_of([ticks], len(ticks))
    distinct, places = np.unique(ticks[runs.starts], return_inverse=True)
    return convert(distinct)[..., places].repeat(runs.sizes, axis=-1)


def _shifted(ticks: Numbers, offsets: Numbers) -> Numbers:
    sums = ticks + offsets
    if ((sums < ticks) != (offsets < 0)).any():
        raise OverflowError
    return sums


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

    def _changes(self, ticks: Numbers) -> Numbers:
        """`_find_change` for each time, as three arrays."""
        return _by_runs(
            ticks // (_DAY_SECONDS * self._ticks),
            lambda days: np.array([*map(self._around, days.tolist())], np.int64).T,
        )

    def wall_times(self, instants: Numbers) -> Numbers:
        before, change, after = self._changes(instants)
        return _shifted(instants, np.where(instants < change, before, after))

    def instants(self, walls: Numbers, not_after: Numbers | None) -> Numbers:
        """When the clocks first showed each time, or jumped over it.

        With `not_after`, a time that they showed twice is the second one, if that is no later.
        """
        before, change, after = self._changes(walls)
        first, later = _shifted(walls, -before), _shifted(walls, -after)
        second = np.maximum(later, change)
        is_second = first >= change
        if not_after is not None:
            is_second |= (later >= change) & (second <= not_after)
        return np.where(is_second & (before != after), second, first)


def _label(zone: tzinfo) -> str:
    """The zone as Arrow names it. One that Arrow has no name for is shown as UTC."""
    try:
        label: str = pa.scalar(NAIVE_EPOCH.replace(tzinfo=zone)).type.tz
        pa.scalar(0, pa.timestamp("s", label)).as_py()
    except (pa.ArrowException, ValueError, KeyError):
        return "UTC"
    return label


class Bucketing:
    """A `Bucket` for one column. Raises `ColumnError` if the two do not go together."""

    def __init__(self, bucket: Bucket, kind: Any) -> None:
        every, zone = bucket.every, bucket.zone()
        is_date = pa.types.is_date(kind)
        if not (is_date or pa.types.is_timestamp(kind)):
            raise ColumnError("only times and dates have buckets")
        if zone is not None and (is_date or kind.tz is None):
            raise ColumnError("its values are in no time zone, so tz does not apply")
        length = every if isinstance(every, timedelta) else _DAY * (7 if every == "week" else 1)
        self._is_whole_days = not length % _DAY
        if is_date and not self._is_whole_days:
            raise ColumnError(f"buckets of dates are whole days, not {length}")
        self._calendar_unit = _NUMPY_UNITS.get(every)
        self._day = 1 if is_date else _DAY_SECONDS * _TICKS_A_SECOND[kind.unit]
        self._width = length // timedelta.resolution * self._day // (_DAY // timedelta.resolution)
        self._clocks = None if zone is None else _Clocks(zone, _TICKS_A_SECOND[kind.unit])
        self.type = kind if zone is None else pa.timestamp(kind.unit, _label(zone))
        """The type of the buckets' starts."""

    def _calendar_starts(self, midnights: Numbers) -> Numbers:
        dates = (midnights // self._day).astype("datetime64[D]")
        days = dates.astype(f"datetime64[{self._calendar_unit}]").astype(dates.dtype).view(np.int64)
        if int(days.min()) * self._day < -(2**63):
            raise OverflowError
        return days * self._day

    def _wall_starts(self, walls: Numbers) -> Numbers:
        starts = _floor(walls, self._width, _ORIGIN_DAY * self._day)
        return _by_runs(starts, self._calendar_starts) if self._calendar_unit else starts

    def starts(self, times: Array) -> Array:
        """The start of each time's bucket, as `type`."""
        if not len(times):
            return pa.nulls(0, self.type)
        given, valid = numbers_of(times), valid_of(times)
        ticks = (given if valid is None else given * valid).astype(np.int64, copy=False)
        try:
            if self._clocks is None:
                starts = self._wall_starts(ticks)
            else:
                walls = self._wall_starts(self._clocks.wall_times(ticks))
                # An hour that the clocks repeat is two buckets, but a repeated midnight is one day.
                starts = self._clocks.instants(walls, None if self._is_whole_days else ticks)
        except OverflowError:
            raise ColumnError(f"a bucket reaches outside the range of {self.type}") from None
        return numbers_array(starts.astype(given.dtype, copy=False), valid, self.type)
