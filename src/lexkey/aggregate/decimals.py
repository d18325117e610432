"""Exact arithmetic on columns of `Decimal`, which are text, whatever the decimal context."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, Inexact, localcontext
from typing import Any

import numpy as np
import pyarrow as pa

from lexkey.arrow.buffers import Numbers
from lexkey.arrow.column_type import Array, ColumnError

SUM_DIGITS = 10_000
"""Without a limit, 1E+999999999 plus 1 would take a gigabyte."""


@contextmanager
def _precision(digits: int) -> Iterator[Context]:
    with localcontext(Context(digits, "ROUND_HALF_EVEN", MIN_EMIN, MAX_EMAX, 1, 0, [], [])) as now:
        yield now


def values_of(texts: Array) -> list[Any]:
    """A dictionary of nothing but nulls holds empty text, which is read as zero."""
    return [None if text is None else Decimal(text or 0) for text in texts.to_pylist()]


def canonical(value: Decimal) -> Decimal:
    """One spelling for equal numbers."""
    with _precision(MAX_PREC):
        return Decimal("NaN") if value.is_nan() else value.normalize() or Decimal(0)


def ranks(texts: Array) -> Numbers:
    """Integers that compare as the numbers do, with NaN greatest."""
    keys = [(True, 0) if value.is_nan() else (False, value) for value in values_of(texts)]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.array([places[key] for key in keys])


def floats(texts: Array) -> Numbers:
    return np.array([np.nan if each.is_nan() else float(each) for each in values_of(texts)])


def sums(values: Numbers, starts: Numbers) -> Numbers:
    with _precision(SUM_DIGITS) as context:
        totals = np.add.reduceat(values, starts) + 0  # So a run of one value is checked too.
        if context.flags[Inexact]:
            raise ColumnError(f"its exact sum has more than {SUM_DIGITS:,} digits")
    return totals


def means(totals: Numbers, counts: Numbers) -> Numbers:
    with _precision(40):
        return (totals / counts.astype(object)).astype(float)


def as_array(values: list[Any]) -> Array:
    """An array of Arrow's decimals if one scale holds all the values exactly, or else of text."""
    present = [value for value in values if value is not None]
    with _precision(MAX_PREC):
        if all(value.is_finite() for value in present):
            scale = max([0, *(-value.as_tuple().exponent for value in present)])
            digits = scale + max([0, *(value.adjusted() + 1 for value in present)])
            if digits <= 76:
                kind = pa.decimal128(38, scale) if digits <= 38 else pa.decimal256(76, scale)
                return pa.array(values, kind)
        return pa.array([each if each is None else str(each) for each in values], pa.large_string())
