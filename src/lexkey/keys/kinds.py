"""One record for each type that a key can hold."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum, auto
from typing import Any
from uuid import UUID

from lexkey.encoding import scalars
from lexkey.keys import annotations, bodies, decimals, times


class Framing(Enum):
    """How a reader finds the end of a part."""

    FIXED = auto()
    """By its width."""
    DELIMITED = auto()
    """At the next `00`, which no body holds."""
    TEXT = auto()
    """At the next `00`. A body may hold one only if the field is escaped."""
    RAW = auto()
    """At the key's end; or, if the field is escaped, at the next `00`."""


class Opcode(Enum):
    """What the compiled kernels do with a part. `kernel/plan.pxd` has the same names."""

    PYTHON = auto()
    """Call the kind's `write`, `read` and `cell`. This serves any kind."""
    UNSIGNED = auto()
    SIGNED = auto()
    FLOAT = auto()
    BOOL = auto()
    UUID = auto()
    DATETIME = auto()
    NAIVE = auto()
    NANOS = auto()
    TIMEDELTA = auto()
    DATE = auto()
    TEXT = auto()
    BYTES = auto()


@dataclass(frozen=True, slots=True)
class Kind:
    label: str
    """The type as a user writes it."""
    annotation: Any
    write: Callable[[Any], bytes]
    """A value to its body, or `Misfit` or `EncodeError`. Bodies sort as their values do."""
    read: Callable[[bytes], Any]
    """A body to its value, or `ValueError` with the reason if `write` never gives that body."""
    opcode: Opcode
    framing: Framing = Framing.FIXED
    width: int = 0
    """Bytes in a body; 0 where the value or the field decides."""
    cell: Callable[[Any], Any] = lambda value: value
    """A value as a column holds it: a number of `cell_type`, or else bytes."""
    cell_type: str = ""
    """A type code of the `array` module."""
    feature: str | None = None
    """What a definition with this kind requires, if format 1 lacks the kind."""

    @property
    def can_escape(self) -> bool:
        return self.framing in (Framing.TEXT, Framing.RAW)


def _number(name: str, cell_type: str, label: str = "") -> Kind:
    """A kind that is named after its wire function, such as `u16`."""
    read, opcode = _NUMBERS[name[0]]
    return Kind(
        label or name.upper(),
        getattr(annotations, name.upper()),
        getattr(scalars, f"encode_{name}"),
        read,
        opcode,
        width=int(name[1:]) // 8,
        cell_type=cell_type,
    )


_NUMBERS: dict[str, tuple[Callable[[bytes], Any], Opcode]] = {
    "u": (int.from_bytes, Opcode.UNSIGNED),
    "i": (bodies.read_signed, Opcode.SIGNED),
    "f": (bodies.read_float, Opcode.FLOAT),
}

KINDS = {
    "u8": _number("u8", "B"),
    "u16": _number("u16", "H"),
    "u32": _number("u32", "I"),
    "u64": _number("u64", "Q"),
    "i8": _number("i8", "b"),
    "i16": _number("i16", "h"),
    "i32": _number("i32", "i"),
    "i64": _number("i64", "q", "int"),
    "f32": _number("f32", "f"),
    "f64": _number("f64", "d", "float"),
    "bool": Kind("bool", bool, scalars.encode_bool, bodies.read_bool, Opcode.BOOL, width=1),
    "uuid": Kind(
        "UUID",
        UUID,
        bodies.write_uuid,
        bodies.read_uuid,
        Opcode.UUID,
        width=16,
        cell=bodies.write_uuid,
    ),
    "datetime": Kind(
        "datetime",
        datetime,
        times.write_datetime,
        times.read_datetime,
        Opcode.DATETIME,
        width=8,
        cell=lambda value: (value - times.EPOCH) // times.MICROSECOND,
        cell_type="q",
    ),
    "timedelta": Kind(
        "timedelta",
        timedelta,
        times.write_timedelta,
        times.read_timedelta,
        Opcode.TIMEDELTA,
        width=8,
        cell=lambda value: value // times.MICROSECOND,
        cell_type="q",
    ),
    "date": Kind(
        "date",
        date,
        times.write_date,
        times.read_date,
        Opcode.DATE,
        width=4,
        cell=lambda value: value.toordinal() - times.EPOCH_DAY,
        cell_type="i",
    ),
    "str": Kind(
        "str", str, scalars.encode_string, bytes.decode, Opcode.TEXT, Framing.TEXT, cell=str.encode
    ),
    "bytes": Kind("bytes", bytes, scalars.encode_bytes, bytes, Opcode.BYTES, Framing.RAW),
    "fixed": Kind("bytes", bytes, scalars.encode_bytes, bytes, Opcode.BYTES),
    "decimal": Kind(
        "Decimal",
        Decimal,
        decimals.write_decimal,
        decimals.read_decimal,
        Opcode.PYTHON,
        Framing.DELIMITED,
        cell=decimals.decimal_text,
        feature="decimal-keys",
    ),
    "naive": Kind(
        "NaiveDatetime",
        annotations.NaiveDatetime,
        times.write_naive,
        times.read_naive,
        Opcode.NAIVE,
        width=8,
        cell=lambda value: (value - times.NAIVE_EPOCH) // times.MICROSECOND,
        cell_type="q",
        feature="naive-datetime-keys",
    ),
    "nanos": Kind(
        "UnixNanos",
        annotations.UnixNanos,
        times.write_nanos,
        bodies.read_signed,
        Opcode.NANOS,
        width=8,
        cell_type="q",
        feature="unix-nanos-keys",
    ),
}
"""By the name that the catalog stores. An enum has the kind of its values."""
