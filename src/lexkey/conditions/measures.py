"""What `Scan.aggregate` is asked for: measures of a field, and buckets of time."""

import re
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from numbers import Real
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from lexkey.errors import EncodeError, brief, described

FUNCTIONS = ("count", "sum", "mean", "min", "max", "first", "last", "std", "quantile")
CALENDAR_UNITS = ("day", "week", "month", "year")
LONGEST_BUCKET = timedelta(days=100_000)
"""About 270 years, which is near the most that 64 bits count in nanoseconds."""

_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": 86400, "day": 86400}
# There is no "m", which could mean minutes or months.
_LENGTH = re.compile(r"([1-9][0-9]{0,7})? ?(?:([shd])|(second|min|minute|hour|day)s?)")


@dataclass(frozen=True)
class Measure:
    """One of `FUNCTIONS`, over the values of a field that are not None."""

    field: str
    function: str
    q: float | None = None
    """For a quantile, the share of the values that lie below it."""

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS:
            raise EncodeError(
                f"a measure is one of {', '.join(FUNCTIONS)}, got {described(self.function)}"
            )
        if self.function == "quantile":
            q: object = self.q
            if isinstance(q, bool) or not isinstance(q, Real) or not 0 <= float(q) <= 1:
                raise EncodeError(f"a quantile is from 0 to 1, such as 0.95, got {described(q)}")
            object.__setattr__(self, "q", float(q))


@dataclass(frozen=True)
class Bucket:
    """A field's time, rounded down to a multiple of `every` on the clocks of `tz`, or of UTC."""

    field: str
    every: timedelta | str
    """A length that was given in words is kept as a timedelta, so text is a calendar's unit."""
    tz: tzinfo | str | None = None

    def __post_init__(self) -> None:
        every = self.every
        is_unit = isinstance(every, str) and every in CALENDAR_UNITS
        if isinstance(every, str) and not is_unit and (words := _LENGTH.fullmatch(every)):
            every = timedelta(seconds=int(words[1] or 1) * _SECONDS[words[2] or words[3]])
        is_length = isinstance(every, timedelta) and (
            # A pandas Timedelta can hold nanoseconds.
            timedelta(0) < every <= LONGEST_BUCKET and not every % timedelta.resolution
        )
        if not (is_unit or is_length):
            raise EncodeError(
                "a bucket is hour, day, week, month, year, a length such as 30s, 15min, 6h or 7d, "
                f"or a timedelta of whole microseconds, up to {LONGEST_BUCKET.days:,} days; "
                f"got {described(self.every)}"
            )
        object.__setattr__(self, "every", every)
        self.zone()

    def zone(self) -> tzinfo | None:
        if self.tz is None or isinstance(self.tz, tzinfo):
            return self.tz
        if not isinstance(self.tz, str):
            raise EncodeError(f"tz is a time zone's name or a tzinfo, got {described(self.tz)}")
        try:
            return ZoneInfo(self.tz)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise EncodeError(
                f"no time zone is named {brief(self.tz)}; names look like 'America/New_York'"
            ) from None
