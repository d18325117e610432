"""Columns of numbers and truth values."""

import math
from array import array as packed_array
from decimal import Decimal, InvalidOperation
from typing import Any

import pyarrow as pa

from lexkey.arrow.column_type import Array, ColumnType, Misfit, is_text
from lexkey.errors import brief
from lexkey.keys.kinds import KINDS

DECIMAL_LABEL = {b"lexkey": b"decimal"}
"""The field metadata that tells a column of `Decimal` from one of `str`."""

_WHOLE_FLOATS = {16: 2**11, 32: 2**24, 64: 2**53}
"""By a float's width, the size from which it may be a neighbouring integer, rounded."""


def _floats(array: Array) -> list[Any]:
    values: list[Any] = array.cast(pa.float64()).to_pylist()
    return values


def _as_float32(values: list[Any]) -> list[float]:
    return packed_array("f", [value or 0.0 for value in values]).tolist()


class Bool(ColumnType):
    arrow, decoded, expected, kind = pa.bool_(), bool, "booleans", "bool"

    def _read(self, array: Array) -> list[Any] | None:
        return array.to_pylist() if array.type == self.arrow else None


class Integer(ColumnType):
    decoded, expected = int, "integers"

    def __init__(self, kind: str) -> None:
        self.kind = kind
        cell_type = KINDS[kind].cell_type
        bits, is_signed = 8 * packed_array(cell_type).itemsize, cell_type.islower()
        self.arrow = pa.type_for_alias(f"int{bits}" if is_signed else f"uint{bits}")
        self._lowest = -(1 << bits - 1) if is_signed else 0
        self._highest = self._lowest + (1 << bits) - 1

    def _within_range(self, values: list[Any]) -> list[Any]:
        for extreme in (min, max):
            value = extreme(filter(None, values), default=0)
            if not self._lowest <= value <= self._highest:
                raise Misfit(f"{value} is outside the range of {self.arrow}")
        return values

    def build(self, values: list[Any]) -> Array:
        return super().build(self._within_range(values))

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if pa.types.is_integer(given):
            values = array.to_pylist()
        elif pa.types.is_floating(given):
            limit = _WHOLE_FLOATS[given.bit_width]
            values = [_whole(value, limit) for value in _floats(array)]
        elif pa.types.is_decimal(given):
            values = [_whole(value, math.inf) for value in array.to_pylist()]
        else:
            return None
        return values if given == self.arrow else self._within_range(values)


def _whole(value: float | Decimal | None, limit: float) -> int | None:
    # pandas keeps integers with gaps as floats, with NaN in the gaps.
    if value is None or value != value:
        return None
    if not -limit < value < limit:
        raise Misfit(f"the float {value} is too large to stand for one integer; give integers")
    if value != int(value):
        raise Misfit(f"{value} is not a whole number")
    return int(value)


class Float(ColumnType):
    decoded, expected = float, "numbers"

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.arrow = pa.float32() if kind == "f32" else pa.float64()

    def build(self, values: list[Any]) -> Array:
        if self.kind == "f32":
            for value, rounded in zip(values, _as_float32(values), strict=True):
                if math.isinf(rounded) and rounded != value:
                    raise Misfit(f"{value} is outside the range of F32")
        return super().build(values)

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if pa.types.is_floating(given):
            values = _floats(array)
        elif pa.types.is_integer(given) or pa.types.is_decimal(given):
            values = [_exact_float(value) for value in array.to_pylist()]
        else:
            return None
        if self.kind == "f32" and given != self.arrow:
            for value, rounded in zip(values, _as_float32(values), strict=True):
                if value and value == value and rounded != value:
                    raise Misfit(
                        f"F32 would change {value} to {rounded}; to round, cast it to float32 first"
                    )
        return values


def _exact_float(value: int | Decimal | None) -> float | None:
    if value is None:
        return None
    nearest = float(value)
    # SQL makes a decimal of the literal 0.1. No digit is lost if the float prints as it does.
    if nearest != value and (isinstance(value, int) or Decimal(repr(nearest)) != value):
        raise Misfit(f"a float would change {value} to {nearest}")
    return nearest


class DecimalText(ColumnType):
    """Arrow's decimals have one scale for a column, and a `Decimal` declares none."""

    arrow, decoded, expected = pa.large_string(), Decimal, "decimals, integers or their text"

    def arrow_field(self, name: str) -> Any:
        return super().arrow_field(name).with_metadata(DECIMAL_LABEL)

    def build(self, values: list[Any]) -> Array:
        return super().build([None if value is None else str(value) for value in values])

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if not (pa.types.is_decimal(given) or pa.types.is_integer(given) or is_text(given)):
            return None
        return [None if value is None else _decimal(value) for value in array.to_pylist()]


def _decimal(value: str | int | Decimal) -> Decimal:
    try:
        return Decimal(value)
    except InvalidOperation:
        raise Misfit(f"{brief(value)} is not a decimal number") from None
