"""One record for each scalar type. Keys, values, conditions and columns all work from it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, auto
from types import NoneType
from typing import Any, get_args
from uuid import UUID

import msgspec

from lexkey.encoding import scalars
from lexkey.keys import annotations, bodies, decimals
from lexkey.keys.bodies import EPOCH, EPOCH_DAY, MICROSECOND, NAIVE_EPOCH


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


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True, slots=True)
class Kind:
    """A scalar type. One that only values can hold needs just a label and an annotation."""

    label: str
    """The type as a user writes it."""
    annotation: Any
    write: Callable[[Any], bytes] = _same
    """A value to its body in a key, or `UnfitValue` or `EncodeError`. Bodies sort as values do."""
    read: Callable[[bytes], Any] = _same
    """A body to its value, or `ValueError` with the reason if `write` never gives that body."""
    opcode: Opcode = Opcode.PYTHON
    _: KW_ONLY
    framing: Framing = Framing.FIXED
    width: int = 0
    """Bytes in a body; 0 where the value or the field decides."""
    to_text: Callable[[Any], str] = str
    """A value as a stored condition spells it."""
    from_text: Callable[[str], Any] = _same
    own_order: bool = False
    """Whether its values cannot be compared with the other values of their class."""
    cell: Callable[[Any], Any] = _same
    """A value as a column holds it: a number of `cell_type`, or else bytes."""
    from_cell: Callable[[Any], Any] = _same
    cell_type: str = ""
    """A type code of the `array` module."""
    packed_as: str = ""
    """The kind of column that a block keeps its values in. Without one they stay MessagePack."""
    key_feature: str | None = None
    """What a definition requires if a key or index has this kind, which format 1 lacks."""
    value_feature: str | None = None
    """The same, if a type description has this kind."""

    @property
    def cls(self) -> Any:
        """The class of its values."""
        return (*get_args(self.annotation), self.annotation)[0]

    @property
    def type(self) -> str:
        """The `type` in its description, which it shares with the other kinds of its class."""
        return "none" if self.cls is NoneType else str(self.cls.__name__.lower())

    @property
    def wide_cell_type(self) -> str:
        """The type of 64 bits in which a block keeps its numbers."""
        return {"f": "d", "d": "d", "Q": "Q"}.get(self.cell_type, "q")

    @property
    def can_escape(self) -> bool:
        return self.framing in (Framing.TEXT, Framing.RAW)


def _integer(name: str, cell_type: str) -> Kind:
    """A kind that is named after its wire function, such as `u16`."""
    is_signed = name[0] == "i"
    return Kind(
        name.upper(),
        getattr(annotations, name.upper()),
        getattr(scalars, f"encode_{name}"),
        bodies.read_signed if is_signed else int.from_bytes,
        Opcode.SIGNED if is_signed else Opcode.UNSIGNED,
        width=int(name[1:]) // 8,
        from_text=int,
        cell_type=cell_type,
        packed_as="u64" if name == "u64" else "i64",
    )


_FLOAT = Kind(
    "float",
    float,
    scalars.encode_f64,
    bodies.read_float,
    Opcode.FLOAT,
    width=8,
    to_text=lambda value: repr(value + 0.0),  # Adding turns -0.0 into 0.0.
    from_text=float,
    cell_type="d",
    packed_as="f64",
)
_BYTES = Kind(
    "bytes",
    bytes,
    scalars.encode_bytes,
    bytes,
    Opcode.BYTES,
    framing=Framing.RAW,
    to_text=bytes.hex,
    from_text=bytes.fromhex,
    packed_as="bytes",
)

KINDS = {
    "u8": _integer("u8", "B"),
    "u16": _integer("u16", "H"),
    "u32": _integer("u32", "I"),
    "u64": _integer("u64", "Q"),
    "i8": _integer("i8", "b"),
    "i16": _integer("i16", "h"),
    "i32": _integer("i32", "i"),
    "i64": replace(_integer("i64", "q"), label="int"),
    "f32": replace(
        _FLOAT,
        label="F32",
        annotation=annotations.F32,
        write=scalars.encode_f32,
        width=4,
        cell_type="f",
    ),
    "f64": _FLOAT,
    "bool": Kind(
        "bool",
        bool,
        scalars.encode_bool,
        bodies.read_bool,
        Opcode.BOOL,
        width=1,
        to_text=lambda value: str(value).lower(),
        from_text={"false": False, "true": True}.__getitem__,
        from_cell={0: False, 1: True}.__getitem__,
        packed_as="bool",
    ),
    "str": Kind(
        "str",
        str,
        scalars.encode_string,
        bytes.decode,
        Opcode.TEXT,
        framing=Framing.TEXT,
        cell=str.encode,
        from_cell=bytes.decode,
        packed_as="str",
    ),
    "bytes": _BYTES,
    "fixed": replace(_BYTES, framing=Framing.FIXED),
    "uuid": Kind(
        "UUID",
        UUID,
        bodies.write_uuid,
        bodies.read_uuid,
        Opcode.UUID,
        width=16,
        from_text=UUID,
        cell=bodies.write_uuid,
        from_cell=bodies.read_uuid,
        packed_as="uuid",
    ),
    "decimal": Kind(
        "Decimal",
        Decimal,
        decimals.write_decimal,
        decimals.read_decimal,
        framing=Framing.DELIMITED,
        to_text=lambda value: decimals.decimal_text(value).decode(),
        from_text=Decimal,
        cell=decimals.decimal_text,
        from_cell=lambda cell: Decimal(cell.decode()),
        key_feature="decimal-keys",
    ),
    "datetime": Kind(
        "datetime",
        datetime,
        bodies.write_datetime,
        bodies.read_datetime,
        Opcode.DATETIME,
        width=8,
        to_text=datetime.isoformat,
        from_text=datetime.fromisoformat,
        cell=lambda value: (value - EPOCH) // MICROSECOND,
        from_cell=lambda cell: EPOCH + cell * MICROSECOND,
        cell_type="q",
        packed_as="datetime",
    ),
    "naive": Kind(
        "NaiveDatetime",
        annotations.NaiveDatetime,
        bodies.write_naive,
        bodies.read_naive,
        Opcode.NAIVE,
        width=8,
        to_text=datetime.isoformat,
        from_text=datetime.fromisoformat,
        own_order=True,
        cell=lambda value: (value - NAIVE_EPOCH) // MICROSECOND,
        from_cell=lambda cell: NAIVE_EPOCH + cell * MICROSECOND,
        cell_type="q",
        packed_as="naive",
        key_feature="naive-datetime-keys",
        value_feature="naive-datetime-values",
    ),
    "nanos": replace(
        _integer("i64", "q"),
        label="UnixNanos",
        annotation=annotations.UnixNanos,
        write=bodies.write_nanos,
        opcode=Opcode.NANOS,
        key_feature="unix-nanos-keys",
        value_feature="unix-nanos-values",
    ),
    "timedelta": Kind(
        "timedelta",
        timedelta,
        bodies.write_timedelta,
        bodies.read_timedelta,
        Opcode.TIMEDELTA,
        width=8,
        to_text=lambda span: str(span // MICROSECOND),
        from_text=lambda text: int(text) * MICROSECOND,
        cell=lambda span: span // MICROSECOND,
        from_cell=lambda cell: cell * MICROSECOND,
        cell_type="q",
    ),
    "date": Kind(
        "date",
        date,
        bodies.write_date,
        bodies.read_date,
        Opcode.DATE,
        width=4,
        to_text=date.isoformat,
        from_text=date.fromisoformat,
        cell=lambda value: value.toordinal() - EPOCH_DAY,
        from_cell=lambda cell: EPOCH.date() + timedelta(days=cell),
        cell_type="i",
        packed_as="date",
    ),
}
"""The types that a key can hold, by the name that the catalog stores."""

PLAIN_KINDS = {int: "i64"} | {
    kind.cls: name
    for name, kind in KINDS.items()
    if kind.annotation is kind.cls and name != "fixed"
}
"""For a class, the name of the kind that it has where no annotation says more."""

_ONLY_IN_VALUES = (
    Kind("time", time),
    Kind("bytearray", bytearray),
    Kind("memoryview", memoryview),
    Kind("ext", msgspec.msgpack.Ext),
    Kind("raw", msgspec.Raw),
    Kind("None", NoneType),
    Kind("Any", Any),
)
SCALARS = {
    kind.type: kind for kind in (*_ONLY_IN_VALUES, *(KINDS[n] for n in PLAIN_KINDS.values()))
}
"""Every scalar class, by the `type` that a description stores."""

COMPARED_AS = {name: name if kind.own_order else kind.type for name, kind in KINDS.items()}
"""For a kind, the `type` that a condition stores with its values. Widening never changes it."""
COMPARED = {type_: SCALARS.get(type_) or KINDS[type_] for type_ in COMPARED_AS.values()}
"""The record that spells the values of each such `type`."""
