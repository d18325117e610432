"""The values in a condition: which ones a field takes.

A value's type is the same for every width of integer, and for an enum and its plain values. So
widening a field changes no stored condition.
"""

import math
import struct
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.keys.annotations import value_of
from lexkey.keys.foreign_scalars import to_builtin
from lexkey.keys.key_layout import KeyLayout, far_side
from lexkey.keys.parts import write_part_prefix
from lexkey.values.description import type_text
from lexkey.values.flat_row import FlatRow

_TYPES_BY_TZ = {True: ("datetime",), False: ("naive",), None: ("datetime", "naive")}
_FAR: dict[str, tuple[Any, Any]] = {
    "datetime": (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
    "int": (-(2**63) - 1, 2**63),
    "timedelta": (timedelta.min, timedelta.max),
}
"""By type, what stands for a bound below or above every time that a key can hold."""


def as_f32(value: float) -> float:
    """The nearest value that 32 bits hold."""
    try:
        narrow: float = struct.unpack(">f", struct.pack(">f", value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)
    return narrow


def check_field(row: FlatRow, name: Any) -> str:
    if not isinstance(name, str) or name not in row.types:
        raise SchemaError(
            f"{row.owner} has no field {brief(name)}; its fields are {', '.join(row.types)}"
        )
    return name


class Operand:
    """A field, or the items of one, as something to compare with."""

    def __init__(self, row: FlatRow, name: str, of_items: bool) -> None:
        described_as = row.types[check_field(row, name)]
        if of_items:
            if described_as.item is None:
                raise SchemaError(
                    f"contains needs a list, set or tuple with one type of item, and field "
                    f"{name!r} is {type_text(described_as)}"
                )
            described_as = described_as.item
        in_key = [field for field in row.keys.fields if field.name == name]
        try:
            self.field = in_key[0] if in_key else described_as.key_field(name)
        except SchemaError:
            raise SchemaError(
                f"field {name!r} is {type_text(row.types[name])}, which has no order, so it is "
                "compared only with None; use contains for a list's item, or give where a function"
            ) from None
        self.types: tuple[str, ...] = (self.field.compared_as,)
        """The types of the values that it may hold. Only a datetime can have two."""
        if not in_key:
            self.field = self.field.indexed(descending=False)
            if self.field.kind == "datetime" and described_as.sole:
                self.types = _TYPES_BY_TZ[described_as.sole.tz]
        self.is_narrow = self.field.kind == "f32"
        """Whether floats are rounded to 32 bits before they are compared."""
        self._plain = self.field.plain
        self._type = self.field.compared_as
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
