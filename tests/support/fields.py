"""Every field type, with the values it holds and their order. Nothing here knows an encoding."""

import itertools
import math
import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

from hypothesis import strategies as st

import lexkey
from lexkey import Desc, Escaped, Fixed

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
LONGEST_SPAN = (2**63 - 1) // 1000 * MICROSECOND
LARGEST_F32 = (2 - 2**-23) * 2.0**127


@dataclass(frozen=True)
class Kind:
    """A base type: values where mistakes are likely, and a strategy for all the others."""

    annotation: object
    edges: list
    values: st.SearchStrategy
    part: str | None = None
    """The kind whose bytes this one has, if it is another's."""


class Colour(Enum):
    """Neither the order of the members nor that of their names is the order of the values."""

    RED = "red"
    WHITE = ""
    REDDISH = "red\x01"
    ECRU = "écru"
    BLUE = "blue"


class Level(Enum):
    HIGH = 2**63 - 1
    OFF = 0
    LOW = -(2**63)
    MIDDLE = 256


def _listed(annotation, members, part):
    return Kind(annotation, list(members), st.sampled_from(list(members)), part)


def _shortest(number):
    """Without trailing zeros, but a whole number of up to 40 digits is written out."""
    if not number:
        return Decimal(0)
    sign, digits, exponent = number.as_tuple()
    while digits[-1] == 0:
        digits, exponent = digits[:-1], exponent + 1
    if exponent > 0 and len(digits) + exponent <= 40:
        digits, exponent = digits + (0,) * exponent, 0
    return Decimal((sign, digits, exponent))


def _integers(annotation, bits, signed):
    low = -(1 << (bits - 1)) if signed else 0
    high = low + (1 << bits) - 1
    edges = {low, low + 1, -256, -1, 0, 1, 255, 256, high - 1, high}
    return Kind(annotation, sorted(n for n in edges if low <= n <= high), st.integers(low, high))


def _floats(annotation, width, smallest, largest):
    positive = [0.0, smallest, 0.1, 1.0, largest, math.inf]
    values = st.floats(allow_nan=False, width=width) | st.floats(-1e30, 1e30)
    return Kind(annotation, [*positive, *(-each for each in positive)], values)


_ZONES = st.sampled_from([UTC, timezone(timedelta(hours=5, minutes=45)), timezone(-timedelta(0.5))])
_SPANS = st.timedeltas(-LONGEST_SPAN, LONGEST_SPAN)
_SPAN_EDGES = [-LONGEST_SPAN, -MICROSECOND, timedelta(0), MICROSECOND, timedelta(1), LONGEST_SPAN]
# Prefixes of each other, and the bytes that separate, escape, terminate and end.
_TEXT_EDGES = ["", "\0", "\x01", "\x02", "a", "a\0", "a\0b", "a\x01", "a\x01\x01", "a\x02", "ab"]
_BYTES_EDGES = [b"\xfe", b"\xff", b"\xff\x00", b"\xff\xff", b"a\xff", b"a\xfe"]
_MAGNITUDES = ["1E-999999999999999999", "1E-10", "9.9E-10", "1E-9", "0.1", "1", "1.2", "1.20001"]
_MAGNITUDES += ["100", "9" * 40, "1" + "0" * 38 + "1", "1E+40", "9.9E+999999999999999999"]
_DECIMALS = st.builds(
    lambda *parts: Decimal(parts),
    st.integers(0, 1),
    st.lists(st.integers(0, 9), min_size=1, max_size=45),
    st.integers(-50, 12) | st.integers(-(10**17), 10**17),
)

KINDS = {
    "int": _integers(int, 64, signed=True),
    **{
        f"{sign}{bits}": _integers(getattr(lexkey, f"{sign}{bits}"), bits, signed=sign == "I")
        for sign in "UI"
        for bits in (8, 16, 32, 64)
    },
    "float": _floats(float, 64, 5e-324, 1.7976931348623157e308),
    "F64": _floats(lexkey.F64, 64, 5e-324, 1.7976931348623157e308),
    "F32": _floats(lexkey.F32, 32, 2.0**-149, LARGEST_F32),
    "bool": Kind(bool, [False, True], st.booleans()),
    "UUID": Kind(
        UUID,
        [UUID(int=n) for n in (0, 1, 255, 255 << 120, 2**128 - 2, 2**128 - 1)],
        st.integers(0, 2**128 - 1).map(lambda n: UUID(int=n)),
    ),
    "datetime": Kind(
        datetime,
        [EPOCH + span for span in _SPAN_EDGES],
        st.builds(lambda span, zone: (EPOCH + span).astimezone(zone), _SPANS, _ZONES),
    ),
    "timedelta": Kind(timedelta, _SPAN_EDGES, _SPANS),
    "date": Kind(date, [date.min, date(1969, 12, 31), date(1970, 1, 1), date.max], st.dates()),
    "str": Kind(
        str,
        [*_TEXT_EDGES, "a\xff", "\uffff", "\U00010000", "\U0010ffff"],
        st.text("\0\x01\x02ab\xff", max_size=3) | st.text(max_size=8),
    ),
    "bytes": Kind(
        bytes,
        [*(text.encode() for text in _TEXT_EDGES), *_BYTES_EDGES],
        st.lists(st.sampled_from(b"\0\x01\x02a\xfd\xfe\xff"), max_size=3).map(bytes)
        | st.binary(max_size=8),
    ),
    "Fixed": Kind(
        Annotated[bytes, Fixed(2)],
        [b"\0\0", b"\0\x01", b"\0\xff", b"\x01\0", b"a\0", b"a\xff", b"\xff\0", b"\xff\xff"],
        st.binary(min_size=2, max_size=2),
    ),
    "Decimal": Kind(
        Decimal,
        [Decimal(0), *(Decimal(sign + each) for each in _MAGNITUDES for sign in "+-")],
        _DECIMALS,
    ),
    "NaiveDatetime": Kind(
        lexkey.NaiveDatetime,
        [datetime.min, datetime(1970, 1, 1) - MICROSECOND, datetime(1970, 1, 1), datetime.max],
        st.datetimes().map(lambda moment: moment.replace(fold=0)),
    ),
    "UnixNanos": _integers(lexkey.UnixNanos, 64, signed=True),
    "Colour": _listed(Colour, Colour, "str"),
    "Level": _listed(Level, Level, "int"),
    "Words": _listed(Literal["b", "a", "ab", ""], ["b", "a", "ab", ""], "str"),
    "Numbers": _listed(Literal[3, -1, 0], [3, -1, 0], "int"),
}


@dataclass(frozen=True)
class Field:
    """A base type and its flags."""

    kind: str
    escaped: bool = False
    nullable: bool = False
    descending: bool = False

    def __repr__(self):
        text = f"Escaped[{self.kind}]" if self.escaped else self.kind
        text += "|None" if self.nullable else ""
        return f"Desc[{text}]" if self.descending else text

    @property
    def annotation(self):
        annotation = KINDS[self.kind].annotation
        annotation = Escaped[annotation] if self.escaped else annotation
        annotation = annotation | None if self.nullable else annotation
        return Desc[annotation] if self.descending else annotation

    @property
    def part(self):
        return KINDS[self.kind].part or self.kind

    @property
    def last_only(self):
        return self.kind == "bytes" and not (self.escaped or self.descending)

    def holds(self, value):
        if value is None:
            return self.nullable
        return self.kind != "str" or self.escaped or self.descending or "\0" not in value

    @property
    def edges(self):
        return [value for value in [None, *KINDS[self.kind].edges] if self.holds(value)]

    @property
    def values(self):
        return st.sampled_from(self.edges) | KINDS[self.kind].values.filter(self.holds)

    def stored(self, value):
        """What reads back when `value` is written."""
        if value is not None and self.kind == "F32":
            return struct.unpack("f", struct.pack("f", value))[0]
        if isinstance(value, Decimal):
            return _shortest(value)
        return value.astimezone(UTC) if getattr(value, "tzinfo", None) else value

    def rank(self, value):
        """Sorts as the values do, whatever the direction: None first, and -0.0 below 0.0."""
        value = self.stored(value)
        if isinstance(value, float):
            return (value, math.copysign(1, value))
        if isinstance(value, Enum):
            return (value.value,)
        return () if value is None else (value,)


FIELDS = [
    Field(kind, *flags)
    for kind in KINDS
    for flags in itertools.product([False, True], repeat=3)
    if Field(kind).part in ("str", "bytes") or not flags[0]
]
# Variable width is where ranges go wrong, so it gets half of the draws.
_varying = [field for field in FIELDS if field.kind in ("str", "bytes", "Decimal")]
_any_field = st.sampled_from(_varying) | st.sampled_from(FIELDS)
schemas = st.builds(
    lambda leading, last: (*leading, last),
    st.lists(_any_field.filter(lambda field: not field.last_only), max_size=3),
    _any_field,
)


def placements(field):
    """Schemas with this field alone, last, first and in the middle."""
    text, number = Field("str", escaped=True), Field("U8", descending=field.descending)
    yield (field,)
    yield (text, field)
    if not field.last_only:
        yield (field, Field("bytes", descending=field.descending))
        yield (number, field, number)


def keys_of(schema):
    return st.tuples(*(field.values for field in schema))


def declared(schema):
    """The `key=` mapping for a tuple of fields."""
    return {f"f{place}": field.annotation for place, field in enumerate(schema)}


def stored(schema, key):
    return tuple(field.stored(value) for field, value in zip(schema, key, strict=True))


def plain(value):
    """What a value reads as from the catalog alone."""
    return value.value if isinstance(value, Enum) else value


def ranks(schema, values):
    """The ranks of as many leading values as are given."""
    return tuple(field.rank(value) for field, value in zip(schema, values, strict=False))


def in_stored_order(schema, keys):
    keys = list(keys)
    for place, field in reversed(list(enumerate(schema))):
        keys.sort(key=lambda key: field.rank(key[place]), reverse=field.descending)
    return keys
