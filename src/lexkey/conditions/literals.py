"""The values in a condition: which ones a field takes, and the text that stores them.

A value's type is the same for every width of integer, and for an enum and its plain values. So
widening a field changes no stored condition.
"""

import math
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple, Union, get_args, get_origin
from uuid import UUID

import msgspec

from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.keys.decimals import decimal_text
from lexkey.keys.enumeration import value_of
from lexkey.keys.field import Field, parse_field
from lexkey.keys.foreign_scalars import to_builtin
from lexkey.keys.key_layout import KeyLayout, far_side
from lexkey.keys.part_writer import write_part_prefix
from lexkey.keys.times import MICROSECOND
from lexkey.keys.unwrapping import unwrap
from lexkey.values.description import type_text
from lexkey.values.flat_row import FlatRow


class Spelling(NamedTuple):
    write: Callable[[Any], str]
    read: Callable[[str], Any]


SPELLINGS = {
    "int": Spelling(str, int),
    "float": Spelling(lambda value: repr(value + 0.0), float),  # Adding turns -0.0 into 0.0.
    "bool": Spelling(lambda value: str(value).lower(), {"false": False, "true": True}.__getitem__),
    "str": Spelling(str, str),
    "bytes": Spelling(bytes.hex, bytes.fromhex),
    "uuid": Spelling(str, UUID),
    "decimal": Spelling(lambda value: decimal_text(value).decode(), Decimal),
    "datetime": Spelling(datetime.isoformat, datetime.fromisoformat),
    "naive": Spelling(datetime.isoformat, datetime.fromisoformat),
    "date": Spelling(date.isoformat, date.fromisoformat),
    "timedelta": Spelling(lambda span: str(span // MICROSECOND), lambda n: int(n) * MICROSECOND),
}
"""By the name of the type."""

_TYPES_OF_KINDS = {"f32": "float", "f64": "float", "fixed": "bytes"}
_TYPES_BY_TZ = {True: ("datetime",), False: ("naive",), None: ("datetime", "naive")}
_FAR: dict[str, tuple[Any, Any]] = {
    "datetime": (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
    "int": (-(2**63) - 1, 2**63),
    "timedelta": (timedelta.min, timedelta.max),
}
"""By type, what stands for a bound below or above every time that a key can hold."""


def type_of(field: Field) -> str:
    """The type of a key field's values."""
    return field.kind if field.kind in SPELLINGS else _TYPES_OF_KINDS.get(field.kind, "int")


def as_f32(value: float) -> float:
    """The nearest value that 32 bits hold."""
    try:
        narrow: float = struct.unpack(">f", struct.pack(">f", value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)
    return narrow


def item_types(annotation: Any) -> set[Any]:
    """The types of the items of a list, set or tuple, which may be annotated or optional."""
    if get_origin(annotation) in (list, set, frozenset, tuple):
        return set(get_args(annotation)) - {...}
    if get_origin(annotation) is dict:
        return set()
    return {item for inner in get_args(annotation) for item in item_types(inner)}


def has_one_item_type(annotation: Any) -> bool:
    """Whether it is a list, set or tuple, perhaps optional, whose items are all of one type."""
    return len(item_types(annotation)) == 1 and Union not in unwrap(annotation)[0]


def check_field(row: FlatRow, name: Any) -> str:
    if not isinstance(name, str) or name not in row.types:
        raise SchemaError(
            f"{row.owner} has no field {brief(name)}; its fields are {', '.join(row.types)}"
        )
    return name


class Operand:
    """A field, or the items of one, as something to compare with."""

    def __init__(self, row: FlatRow, name: str, of_items: bool) -> None:
        annotation = row.annotations[check_field(row, name)]
        if of_items:
            if not has_one_item_type(annotation):
                raise SchemaError(
                    f"contains needs a list, set or tuple with one type of item, and field "
                    f"{name!r} is {type_text(row.types[name])}"
                )
            [annotation] = item_types(annotation)
        in_key = [field for field in row.keys.fields if field.name == name]
        try:
            self.field = in_key[0] if in_key else parse_field(name, annotation)
        except SchemaError:
            raise SchemaError(
                f"field {name!r} is {type_text(row.types[name])}, which has no order, so it is "
                "compared only with None; use contains for a list's item, or give where a function"
            ) from None
        self.types: tuple[str, ...] = (type_of(self.field),)
        """The types of the values that it may hold. Only a datetime can have two."""
        self._is_in_key = bool(in_key)
        if not in_key:
            self.field = self.field.indexed(descending=False)
            if self.field.kind == "datetime":
                metas = [m for m in unwrap(annotation)[1] if isinstance(m, msgspec.Meta)]
                tz = next((meta.tz for meta in metas if meta.tz is not None), None)
                self.types = _TYPES_BY_TZ[tz]
        self.is_narrow = self.field.kind == "f32"
        """Whether floats are rounded to 32 bits before they are compared."""
        self._plain = self.field.plain
        self._type = type_of(self.field)
        plain = KeyLayout(None, [self._plain])
        self._pack = KeyLayout(None, [self.field]).packer.pack_leading
        self._pack_plain, self._unpack = plain.packer.pack_leading, plain.unpacker.unpack
        self._outgrows_keys = not in_key and self.field.kind in ("datetime", "timedelta", "i64")

    def value(self, given: Any, is_bound: bool) -> tuple[str, Any]:
        """The type of a value that is not None, and the plain value. Raises if it misfits.

        A bound may lie between the members of an enum, or be a time that no key can hold.
        """
        if self._type == "float":
            number = given if type(given) is float else to_builtin(given)
            if not isinstance(number, float) or number == number:  # No key holds NaN.
                self._pack((number,))
            return "float", float(number)
        if self._outgrows_keys and (found := self._outside_keys(to_builtin(given))):
            return found
        try:
            part = (self._pack_plain if is_bound else self._pack)((given,))
        except EncodeError:
            if not (is_bound and (side := far_side(self.field, to_builtin(given)))):
                raise
            return self._type, _FAR[self._type][side > 0]
        return self._type, self._unpack(part)[0]

    def _outside_keys(self, given: Any) -> tuple[str, Any] | None:
        """`value`, for what a stored value can hold though a key cannot."""
        kind = self.field.kind
        if type(given) is datetime and kind == "datetime":
            is_naive = given.utcoffset() is None
            if ("naive" if is_naive else "datetime") not in self.types:
                raise EncodeError(
                    f"field {self.field.name!r}: expected a datetime "
                    f"{'with' if is_naive else 'without'} a time zone, got {described(given)}",
                    field=self.field.name,
                )
            try:
                return ("naive", given) if is_naive else ("datetime", given.astimezone(UTC))
            except OverflowError:
                return None
        if type(given) is timedelta and kind == "timedelta":
            return kind, given
        if type(given) is int and kind == "i64" and not self.field.members:
            return ("int", given) if -(2**63) <= given < 2**64 else None
        return None

    def prefix(self, given: Any) -> tuple[str, Any]:
        """`value`, for the argument of `starts_with`."""
        write_part_prefix(self._plain, given)
        given = value_of(given)
        return ("str", str.__str__(given)) if self.field.kind == "str" else ("bytes", bytes(given))


operand_of = lru_cache(maxsize=1024)(Operand)
