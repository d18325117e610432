"""Dates and times in their common spellings, rewritten as ISO 8601."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, tzinfo
from typing import Any

from lexkey import NaiveDatetime, UnixNanos
from lexkey.cli.cells.spelling import Spelling
from lexkey.cli.values.form import Misfit, sketch
from lexkey.cli.values.scalars import FINER_THAN_MICROSECONDS

_FLAGS = re.ASCII | re.IGNORECASE
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {"sept": 9} | {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, None)
}
_PARTS = {
    "%Y": r"(?P<year>\d{4})",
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

    def read(text: str) -> str | None:
        if not (found := matches(text)):
            return None
        try:
            month = _MONTHS.get(found["month"].lower()) or int(found["month"])
            return _with_clock(date(int(found["year"]), month, int(found["day"])), found)
        except ValueError:
            return None

    return Spelling(name, read)


def _by_format(date_format: str) -> Spelling:
    """A `strptime` format. One without a time of day may still be followed by one."""
    has_clock = re.search("%[HIcX]", date_format)

    def read(text: str) -> str | None:
        try:
            if has_clock:
                return datetime.strptime(text, date_format).isoformat()
            if not (found := _split_clock(text)):
                return None
            return _with_clock(datetime.strptime(found["date"], date_format).date(), found)
        except ValueError:
            return None

    return Spelling(date_format, read)


def _unless(preferred: Spelling, other: Spelling) -> Spelling:
    return Spelling(other.name, lambda text: None if preferred.read(text) else other.read(text))


_has_short_year = re.compile(
    rf"(\d\d?/\d\d?/|\d\d\.\d\d\.(?=\d\d )|\d\d?[ -]({'|'.join(_MONTHS)})[ -])\d\d{_CLOCK}", _FLAGS
).fullmatch

_IN_ANY_MONTH = r"[12]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])"
_COMMON_TIME = rf"{_IN_ANY_MONTH}[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{{1,6}})?"
ISO = _spelling("%Y-%m-%d")._replace(
    common=(
        ("day", _IN_ANY_MONTH),
        ("naive", _COMMON_TIME),
        ("aware", rf"{_COMMON_TIME}(Z|[+-][01]\d:[0-5]\d)"),
    )
)
SHORT_YEAR = Spelling("%d/%m/%y", lambda text: text if _has_short_year(text) else None)
"""Recognises a date whose century is unknown, so that it is refused and not taken for text."""
_is_count = re.compile(r"0|-?\d{9,19}", _FLAGS).fullmatch
NANOSECONDS = Spelling("nanoseconds", lambda text: text if _is_count(text) else None)
"""A `UnixNanos` as the integer that it is. Eight digits would be a date."""
_YEAR_FIRST_OR_NAMED = [
    _spelling("%Y/%m/%d"),
    _spelling("%Y.%m.%d"),
    _spelling("%Y%m%d", r"%Y(?P<month>\d\d)(?P<day>\d\d)"),
    _spelling("%b %d %Y", "%b[ -]+%d(st|nd|rd|th)?,?[ -]+%Y"),
    _spelling("%d %b %Y", r"%d(st|nd|rd|th|\.)?[ /-]*%b,?[ /-]*%Y"),
]
# Where dots are the custom, the day comes first.
_YEAR_LAST = list(map(_spelling, ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"]))


def spellings(date_format: str | None, *, only_iso: bool = False) -> list[Spelling]:
    """A format comes first, and rules out the spellings that put day and month in any order."""
    unmistakable = [ISO] if only_iso else [ISO, *_YEAR_FIRST_OR_NAMED]
    if date_format is None:
        return unmistakable if only_iso else [*unmistakable, *_YEAR_LAST, SHORT_YEAR]
    given = _by_format(date_format)
    return [given, *(_unless(given, other) for other in unmistakable)]


def _has_zone(text: str) -> bool:
    return text.endswith("Z") or "+" in text[_SECONDS:] or "-" in text[_SECONDS:]


def trait_of(text: str) -> str:
    """What a time in standard spelling asks of its column's type."""
    if len(text) <= _DAY:
        return "day"
    zone = "aware" if _has_zone(text) else "naive"
    return f"{zone} nanoseconds" if FINER_THAN_MICROSECONDS.search(text) else zone


def type_for(traits: set[str], zone: tzinfo | None) -> Any:
    if traits == {"day"}:
        return date
    if traits & {"aware nanoseconds", "naive nanoseconds"}:
        return UnixNanos
    return datetime if zone or "aware" in traits else NaiveDatetime


def _in_zone(text: str, zone: tzinfo) -> str:
    clock = datetime.fromisoformat(text[:_SECONDS])
    offset, second_offset = (zone.utcoffset(clock.replace(fold=fold)) for fold in (0, 1))
    assert offset is not None and second_offset is not None
    if offset != second_offset:
        problem = "comes twice" if offset > second_offset else "is skipped"
        raise Misfit(
            f"{sketch(text)} {problem} in {zone}, as the clocks change; write its offset after it"
        )
    try:
        return f"{(clock - offset).isoformat()}{text[_SECONDS:]}Z"
    except OverflowError:
        raise Misfit(f"{sketch(text)} is outside the years 1 to 9999 in UTC") from None


def fitter(kind: str, zone: tzinfo | None) -> Callable[[str], str]:
    """Completes a time in standard spelling for a field of this kind, or raises `Misfit`."""

    def fit(given: str) -> str:
        if kind == "date":
            return re.sub(r"T00:00:00(\.0+)?$", "", given)
        text = given if len(given) > _DAY else f"{given}T00:00:00"
        if _has_zone(text) == (kind != "naive"):
            return text
        if kind == "naive":
            raise Misfit(f"{sketch(given)} has a time zone, and the field holds times without one")
        if zone is None:
            raise Misfit(f"{sketch(given)} has no time zone; name one with --timezone")
        return _in_zone(text, zone)

    return fit
