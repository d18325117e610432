"""Dates and times in their common spellings, rewritten as ISO 8601 and read as values."""

import calendar
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any

from lexkey import NaiveDatetime, UnixNanos
from lexkey.cli.values.building import TIME_KINDS
from lexkey.cli.values.form import Misfit, sketch
from lexkey.cli.values.scalars import (
    DATE,
    DATETIME,
    FINER_THAN_MICROSECONDS,
    nanoseconds_of,
    unix_nanos,
)
from lexkey.cli.values.spellings import Spelling, is_number

_FLAGS = re.ASCII | re.IGNORECASE
_MONTHS = {"sept": 9} | {
    calendar.month_name[n][:length].lower(): n for n in range(1, 13) for length in (3, None)
}
_PARTS = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>\d\d?)",
    "%d": r"(?P<day>\d\d?)",
    "%b": r"(?P<month>[a-z]{3,9})\.?",
}
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_CLOCK = (
    r"((T|,? +(at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,](?P<fraction>\d+))?)?"
    r"(( |\u202f)?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>Z|UTC|GMT)?((?P<offset>[+-]\d\d)(:?(?P<offset_minutes>[0-5]\d))?)?)?"
)
_split_clock = re.compile(rf"(?P<date>.{{1,60}}?){_CLOCK}", _FLAGS).fullmatch
_SECONDS = len("2025-01-31T09:30:00")
_DAY = len("2025-01-31")
_IN_ANY_MONTH = r"[12]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])"
_COMMON_TIME = rf"{_IN_ANY_MONTH}[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{{1,6}})?"
EPOCHS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1, "excel": 86400 * 10**9}
"""What `--epoch` takes, with the nanoseconds in each unit."""


def _with_clock(day: date, found: re.Match[str]) -> str:
    """Raises `ValueError` for a time that no clock shows."""
    if found["hour"] is None:
        return day.isoformat()
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + 12 * (found["half"] in "pP")
    text = f"{day}T{time(hour, int(found['minute']), int(found['second'] or 0))}"
    if found["fraction"]:
        text += f".{found['fraction']}"
    if found["offset"]:
        return f"{text}{found['offset']}:{found['offset_minutes'] or '00'}"
    return f"{text}Z" if found["utc"] else text


def _spelling(name: str, pattern: str | None = None) -> Spelling:
    pattern = re.sub("%.", lambda part: _PARTS[part[0]], pattern or re.escape(name))
    matches = re.compile(_WEEKDAY + pattern + _CLOCK, _FLAGS).fullmatch
    century = 2000 if "%y" in name else 0

    def read(text: str) -> str | None:
        if not (found := matches(text)):
            return None
        try:
            month = _MONTHS.get(found["month"].lower()) or int(found["month"])
            return _with_clock(date(century + int(found["year"]), month, int(found["day"])), found)
        except ValueError:
            return None

    option = f"--date-format {name!r}" if " " in name else f"--date-format {name}"
    return Spelling("time", option, read, doubt="has no century" if century else "")


def _by_format(date_format: str, first_year: int | None) -> list[Spelling]:
    """A `strptime` format. One without a time of day may still be followed by one."""
    has_clock, is_short = re.search("%[HIcX]", date_format), re.search("%[yx]", date_format)
    this_year = date.today().year

    def parse(text: str) -> datetime:
        moment = datetime.strptime(text, date_format)
        if "%Z" in date_format and moment.tzinfo is None:
            # strptime drops the zone's name, and accepts that of this machine's own zone too.
            if not re.search("UTC|GMT", text, _FLAGS):
                raise ValueError
            moment = moment.replace(tzinfo=UTC)
        if is_short and first_year:
            return moment.replace(year=first_year + (moment.year - first_year) % 100)
        return moment

    def read(text: str) -> str | None:
        with suppress(ValueError):
            if has_clock or "%z" in date_format.lower():
                return parse(text).isoformat()
            if found := _split_clock(text):
                return _with_clock(parse(found["date"]).date(), found)
        return None

    def read_past(text: str) -> str | None:
        standard = read(text)
        return standard if standard and int(standard[:4]) <= this_year else None

    given = Spelling("time", f"--date-format {date_format}", read)
    if first_year or not is_short:
        return [given]
    advice = f"--first-year {this_year - 99} or --first-year 2000"
    unsure = Spelling("time", advice, read, doubt="could be in this century or the last")
    return [given._replace(read=read_past), unsure]


def _by_epoch(unit: str) -> Spelling:
    start, zone = (datetime(1899, 12, 30), "") if unit == "excel" else (datetime(1970, 1, 1), "Z")

    def read(text: str) -> str | None:
        if not is_number(text) or not abs(float(text)) < 2**64:
            return None
        if unit == "excel" and float(text) < 61:  # Spreadsheets disagree before March 1900.
            return None
        # The fraction of a spreadsheet's day is exact only to about a millisecond.
        count = round(int(Decimal(text) * EPOCHS[unit]), -6 if unit == "excel" else 0)
        seconds, rest = divmod(count, 10**9)
        with suppress(OverflowError):
            return f"{(start + timedelta(seconds=seconds)).isoformat()}.{rest:09}{zone}"
        return None

    return Spelling("time", f"--epoch {unit}", read)


def _unless(preferred: Spelling, other: Spelling) -> Spelling:
    """`other`, for only those cells that `preferred` does not read."""
    return other._replace(read=lambda t: None if preferred.read(t) else other.read(t), common=())


ISO = _spelling("%Y-%m-%d")._replace(
    common=(
        ("day", _IN_ANY_MONTH),
        ("naive", _COMMON_TIME),
        ("aware", rf"{_COMMON_TIME}(Z|[+-][01]\d:[0-5]\d)"),
    )
)
_UNMISTAKABLE = [
    ISO,
    *map(_spelling, ["%Y/%m/%d", "%Y.%m.%d"]),
    _spelling("%Y%m%d", r"%Y(?P<month>\d\d)(?P<day>\d\d)"),
    _spelling("%b %d %Y", "%b[ -]+%d(st|nd|rd|th)?,?[ -]+%Y"),
    _spelling("%d %b %Y", r"%d(st|nd|rd|th|\.)?[ /-]*%b,?[ /-]*%Y"),
]
# Where dots are the custom, the day comes first.
_YEAR_LAST = list(map(_spelling, ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"]))
_SHORT_YEAR = [
    *map(_spelling, ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"]),
    *map(_spelling, ["%d-%b-%y", "%d %b %y"]),
    _spelling("%d.%m.%y", r"(?P<day>\d\d)\.(?P<month>\d\d)\.%y"),  # Not the version 1.2.10.
]
_NANOS = _by_epoch("ns")
_UNITS = "--epoch s (for Unix seconds), ms, us, ns or excel"
_is_nanoseconds = re.compile(r"0|-?\d{18,19}", _FLAGS).fullmatch


def spellings(date_format: str | None = None, first_year: int | None = None) -> list[Spelling]:
    """A given format comes first. Dates in another order of day and month are then refused."""
    if date_format is None:
        return [*_UNMISTAKABLE, *_YEAR_LAST, *_SHORT_YEAR]
    given, doubt = _by_format(date_format, first_year), f"does not fit {date_format}"
    others = [each._replace(doubt=doubt) for each in (*_YEAR_LAST, *_SHORT_YEAR)]
    return [*given, *(_unless(given[-1], each) for each in _UNMISTAKABLE), *others]


def counts(epoch: str | None) -> list[Spelling]:
    """The spellings of a time as a number. With no unit, 18 or 19 digits are nanoseconds."""
    if epoch:
        return [_by_epoch(epoch)]
    long = _NANOS._replace(read=lambda text: _NANOS.read(text) if _is_nanoseconds(text) else None)
    return [long, _NANOS._replace(option=_UNITS, doubt="is a number with no unit")]


def time_of_day(text: str) -> str | None:
    """A time such as 9:00 or 8:30 PM in standard spelling."""
    standard = ISO.read(f"2000-01-01T{text}")
    return standard and standard[_DAY + 1 :]


def _has_zone(text: str) -> bool:
    return text.endswith("Z") or "+" in text[_SECONDS:] or "-" in text[_SECONDS:]


def time_trait(text: str) -> str:
    """What a time in standard spelling asks of its column's type."""
    if len(text) <= _DAY:
        return "day"
    zone = "aware" if _has_zone(text) else "naive"
    return f"{zone} nanoseconds" if FINER_THAN_MICROSECONDS.search(text) else zone


def time_type(traits: Collection[str | None], zone: tzinfo | None) -> Any:
    if set(traits) == {"day"}:
        return date
    if "aware nanoseconds" in traits or "naive nanoseconds" in traits:
        return UnixNanos
    return datetime if zone or "aware" in traits else NaiveDatetime


class TimeReader:
    """Reads times in standard spelling as the values of a field of one of `TIME_KINDS`.

    `repeated_hour` is the value of that option, or None in a command that has no such option.
    """

    def __init__(self, kind: str, zone: tzinfo | None, repeated_hour: str | None = None) -> None:
        self._kind, self._zone, self._repeated_hour = kind, zone, repeated_hour
        self._previous: datetime | None = None

    def _offset(self, given: str, clock: datetime) -> tzinfo:
        if self._zone is None:
            raise Misfit(f"{sketch(given)} has no time zone; name one with --timezone")
        before, after = (self._zone.utcoffset(clock.replace(fold=fold)) for fold in (0, 1))
        assert before is not None and after is not None
        offsets = [timezone(before), timezone(after)]
        # Midnight at the earlier offset is a day's first moment, even if the clocks skip it.
        if before == after or len(given) <= _DAY:
            return offsets[0]
        choice, advice = self._repeated_hour, "write its offset after it"
        if before > after and choice in ("first", "second"):
            return offsets[choice == "second"]
        if before > after and choice == "in-order":
            for offset in offsets:
                if self._previous is None or clock.replace(tzinfo=offset) > self._previous:
                    return offset
            advice = "it is not later than the row above, so sort the rows or write its offset"
        elif before > after and choice:
            advice = "use --repeated-hour in-order if the rows are in order, or first or second"
        problem = "comes twice" if before > after else "is skipped"
        raise Misfit(f"{sketch(given)} {problem} in {self._zone}, as the clocks change; {advice}")

    def read(self, given: str) -> Any:
        """Raises `Misfit`. The range of the field's type is left to the store."""
        if self._kind == "date":
            return DATE.read(re.sub(r"T00:00:00(\.0+)?Z?$", "", given))
        text = given if len(given) > _DAY else f"{given}T00:00:00"
        nanoseconds = 0
        if self._kind == "nanos":
            text, nanoseconds = nanoseconds_of(text)
        moment = DATETIME.read(text)
        if self._kind == "naive" and moment.tzinfo:
            raise Misfit(f"{sketch(given)} has a time zone, and the field holds times without one")
        if self._kind != "naive" and not moment.tzinfo:
            moment = moment.replace(tzinfo=self._offset(given, moment))
        self._previous = moment
        if self._kind == "nanos":
            return unix_nanos(moment, nanoseconds)
        return moment


def moment_of(kind: str, word: str, zone: tzinfo | None) -> Any:
    """An argument as the value of a field of times, or else None. A date's default zone is UTC."""
    if kind not in TIME_KINDS or not (standard := ISO.read(word)):
        return None
    return TimeReader(kind, zone or (UTC if time_trait(standard) == "day" else None)).read(standard)
