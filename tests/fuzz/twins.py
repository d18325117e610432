"""What the targets on kernels share: an input's shape, and the comparison of the twins.

An input is a byte for each field, and then rows, with `GAP` before each row.
"""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import product
from uuid import UUID

from lexkey import DecodeError, SchemaError
from lexkey.keys.field import Field
from lexkey.keys.kinds import KINDS

GAP = b"\xc1\xf5"  # Neither is UTF-8, and the first is not MessagePack.
PREFIX = b"k\0"
fenced = bytes
"""Copies a row before a kernel reads it. The harness puts a stricter one here."""
_MEMBERS = {"i64": (-1, 100), "str": ("", "a\1é€\U0001f600")}


def _shapes():
    for kind, flags in product(KINDS, product([False, True], repeat=3)):
        shape = kind, 3 * (kind == "fixed"), *flags
        with suppress(SchemaError):
            Field("", *shape)
            yield shape
            if kind in _MEMBERS:
                yield *shape, False, _MEMBERS[kind]


SHAPES = list(_shapes())
_SAMPLES = {
    **dict.fromkeys(("f32", "f64"), -1.5),
    "bool": True,
    "uuid": UUID(int=2**127 + 0xAB),
    "datetime": datetime(1969, 7, 20, 20, 17, 40, 1, tzinfo=UTC),
    "naive": datetime(1969, 7, 20, 20, 17, 40, 1),
    "decimal": Decimal("-1.25E-12"),
    "timedelta": timedelta(-1, 2, 3),
    "date": date(2024, 2, 29),
    "str": "a\1é€\U0001f600",
    "bytes": b"\0\1\xff",
    "fixed": b"\0\1\xff",
}


def samples():
    """For each shape of field, alone and before another: a header, its fields, and two rows."""
    for first in range(len(SHAPES)):
        for header in (bytes([first]), bytes([first, (7 * first + 3) % len(SHAPES)])):
            fields = fields_of(header)
            if fields[1:] and fields[0].kind == "bytes" and not fields[0].escaped:
                continue  # Raw bytes can only come last.
            full = tuple(_SAMPLES.get(field.kind, 100) for field in fields)
            yield header, fields, [full, (*full[:-1], None) if fields[-1].nullable else full]


def fields_of(header):
    return [Field(f"f{place}", *SHAPES[n % len(SHAPES)]) for place, n in enumerate(header[:6])]


def parse(data):
    header, *rows = data.split(GAP)
    return fields_of(header or b"\0"), [fenced(row) for row in rows]


def outcome(function, *arguments):
    """Any other exception than `DecodeError` is a finding."""
    try:
        return function(*arguments)
    except DecodeError as error:
        return error


def agreed(pure, fast, *arguments):
    """The result or error of both. By repr, which tells -0.0 from 0.0, and 1 from True."""
    expected, found = outcome(pure, *arguments), outcome(fast, *arguments)
    assert repr(found) == repr(expected), f"the twins differ: {found!r}, and in Python {expected!r}"
    return expected
