"""What `Scan.aggregate` is asked for: measures of a field, and buckets of time."""

from dataclasses import dataclass
from datetime import timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from lexkey.errors import EncodeError, brief, described

FUNCTIONS = ("count", "sum", "mean", "min", "max", "first", "last")
CALENDAR_UNITS = ("day", "week", "month", "year")
_FIXED_UNITS = ("hour", "minute", "second")
LONGEST_BUCKET = timedelta(days=100_000)
"""About 270 years, which is near the most that 64 bits count in nanoseconds."""


@dataclass(frozen=True)
class Measure:
    """One of `FUNCTIONS`, over the values of a field that are not None."""

    field: str
    function: str

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS:
            raise EncodeError(
                f"a measure is one of {', '.join(FUNCTIONS)}, got {described(self.function)}"
            )


@dataclass(frozen=True)
class Bucket:
    """A field's time, rounded down to a multiple of `every` on the clocks of `tz`, or of UTC."""

    field: str
    every: timedelta | str
    tz: tzinfo | str | None = None

    def __post_init__(self) -> None:
        every = self.every
        if isinstance(every, timedelta):
            # A pandas Timedelta can hold nanoseconds.
            is_valid = timedelta(0) < every <= LONGEST_BUCKET and not every % timedelta.resolution
        else:
            is_valid = isinstance(every, str) and every in CALENDAR_UNITS
        if not is_valid:
            is_unit = isinstance(every, str) and every in _FIXED_UNITS
            advice = f"; write timedelta({every}s=1)" if is_unit else ""
            raise EncodeError(
                f"a bucket is {', '.join(map(repr, CALENDAR_UNITS))} or a timedelta of whole "
                f"microseconds, from one to {LONGEST_BUCKET.days:,} days, got {described(every)}"
                f"{advice}"
            )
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
