"""`Buckets`: which bucket a stored key is in, and which keys a bucket has, as bytes.

A bucket is known by its *parts*: the key of its row, without the name before it. A *tick* is the
integer that the time at the end of a key stands for.
"""

from collections.abc import Iterable
from datetime import UTC, timedelta
from math import gcd

import numpy as np
import pyarrow as pa

from lexkey.aggregate.buckets import Bucketing
from lexkey.arrow.buffers import numbers_array, numbers_of
from lexkey.arrow.column_type import ColumnError
from lexkey.catalog.layouts import Layout
from lexkey.conditions.measures import Bucket
from lexkey.errors import EncodeError
from lexkey.keys.bodies import EPOCH, MICROSECOND
from lexkey.structures.byte_range import ByteRange

_DAY = timedelta(days=1)
_MOST_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}
_NANOSECONDS = pa.timestamp("ns", "UTC"), _DAY // MICROSECOND * 1000
_TICKS = {
    "datetime": _NANOSECONDS,
    "nanos": _NANOSECONDS,
    "naive": (pa.timestamp("us"), _DAY // MICROSECOND),
    "date": (pa.date32(), 1),
}
"""For each kind of key field, the Arrow type that counts its ticks, and how many make a day."""
_REMEMBERED = 4096


class Buckets:
    def __init__(self, source: Layout, bucket: Bucket) -> None:
        field, every = source.keys.fields[-1], bucket.every
        self._source, self._prefix, self._zone = source, source.keys.prefix, bucket.zone()
        self.width, self.is_descending = field.width, field.descending
        self._half = 1 << (8 * self.width - 1)
        self._type, self._day = _TICKS[field.kind]
        try:
            self._bucketing = Bucketing(bucket, self._type)
        except ColumnError as error:
            raise EncodeError(f"cannot group by {field.name!r}: {error}") from None
        longest = every if isinstance(every, timedelta) else _DAY * _MOST_DAYS[every]
        self._longest = self._ticks_in(longest)
        # Every bucket starts at a multiple of this, so the times between two share their bucket.
        self._grain = gcd(self._longest, self._day // 86_400 if self._zone else self._day)
        self._known: dict[int, bytes] = {}

    def _ticks_in(self, length: timedelta) -> int:
        return length // MICROSECOND * self._day // (_DAY // MICROSECOND)

    def tick(self, key: bytes) -> int:
        """The time at the end of a key, or of a bucket's parts."""
        tick = int.from_bytes(key[-self.width :]) - self._half
        return ~tick if self.is_descending else tick

    def _part(self, tick: int) -> bytes:
        tick = min(max(tick, -self._half), self._half - 1)
        return ((~tick if self.is_descending else tick) + self._half).to_bytes(self.width)

    def starts(self, ticks: list[int]) -> list[int]:
        """Where the bucket of each time starts."""
        try:
            times = np.array(ticks, f"i{self.width}")
            starts = self._bucketing.starts(numbers_array(times, None, self._type))
        except (ColumnError, OverflowError):
            raise EncodeError(
                f"{self._source.owner} has a rollup, and the bucket of this time would start "
                "before the earliest that a key can hold",
                field=self._source.keys.fields[-1].name,
            ) from None
        return numbers_of(starts).tolist()  # type: ignore[no-any-return]

    def of(self, keys: Iterable[bytes]) -> list[bytes]:
        """The bucket of each of the source's keys."""
        first, last, keys = len(self._prefix), -self.width, list(keys)
        grains = {time: self.tick(time) // self._grain for time in {key[last:] for key in keys}}
        known = self._known
        if missing := list(set(grains.values()).difference(known)):
            starts = self.starts([grain * self._grain for grain in missing])
            found = dict(zip(missing, map(self._part, starts), strict=True))
            known = known | found  # Threads share the old one, so it is not changed.
            self._known = known if len(known) <= _REMEMBERED else {}
        parts = {time: known[grain] for time, grain in grains.items()}
        return [key[first:last] + parts[key[last:]] for key in keys]

    def _reach(self, start: int) -> int:
        """A time that no row of the bucket reaches. Clocks that go back make a bucket longer."""
        stop = start + self._longest
        if self._zone is None:
            return stop
        moments = (EPOCH + tick // 1000 * MICROSECOND for tick in (start, stop, stop + self._day))
        first, *later = (m.astimezone(self._zone).replace(tzinfo=UTC) - m for m in moments)
        return stop + self._ticks_in(first - min(first, *later))

    def ranges(self, buckets: list[bytes]) -> list[ByteRange]:
        """Ranges of the source, in order and apart, that hold these buckets and perhaps more."""
        ends: dict[bytes, list[bytes]] = {}
        ranges: list[ByteRange] = []
        for bucket in sorted(buckets):
            series, time = self._prefix + bucket[: -self.width], bucket[-self.width :]
            if time not in ends:
                ends[time] = sorted((time, self._part(self._reach(self.tick(time)) - 1)))
            start, stop = series + ends[time][0], series + ends[time][1] + b"\0"
            if ranges and self._touches(ranges[-1], start):
                start, stop = min(start, ranges[-1].start), max(stop, ranges.pop().stop or b"")
            ranges.append(ByteRange(start, stop))
        return ranges

    def _touches(self, before: ByteRange, start: bytes) -> bool:
        last = (before.stop or b"")[:-1]
        return len(last) == len(start) and int.from_bytes(start) <= int.from_bytes(last) + 1
