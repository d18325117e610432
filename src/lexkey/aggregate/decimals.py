"""Exact arithmetic on columns of `Decimal`, which are text, whatever the decimal context."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, Inexact, localcontext
from itertools import pairwise
from typing import Any

import pyarrow as pa

from lexkey.aggregate.arrays import by_distinct
from lexkey.arrow.column_type import Array, Misfit
from lexkey.arrow.numbers import DECIMAL_LABEL

SUM_DIGITS = 10_000
"""Without a limit, 1E+999999999 plus 1 would take a gigabyte."""


@contextmanager
def _precision(digits: int) -> Iterator[Context]:
    with localcontext(Context(digits, "ROUND_HALF_EVEN", MIN_EMIN, MAX_EMAX, 1, 0, [], [])) as now:
        yield now


def _values(texts: Array) -> list[Any]:
    return [text and Decimal(text) for text in texts.to_pylist()]


def is_decimal(field: Any) -> bool:
    return bool(DECIMAL_LABEL.items() <= (field.metadata or {}).items())


def canonical(texts: Array) -> Array:
    """One spelling for equal numbers."""

    def spell(distinct: Array) -> Array:
        with _precision(MAX_PREC):
            spellings = [
                "NaN" if value.is_nan() else str(value.normalize() or 0)
                for value in _values(distinct)
            ]
        return pa.array(spellings, pa.large_string())

    return by_distinct(texts, spell)


def sortable(texts: Array) -> Array:
    """Integers that sort as the numbers do, with NaN last."""

    def rank(distinct: Array) -> Array:
        keys = [(True, 0) if value.is_nan() else (False, value) for value in _values(distinct)]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        return pa.array([ranks[key] for key in keys], pa.int64())

    return by_distinct(texts, rank)


def sums(texts: Array, ends: Array) -> Array:
    values = _values(texts)
    with _precision(SUM_DIGITS) as context:
        runs = pairwise([0, *ends.to_pylist()])
        totals = [str(sum(values[start:end])) for start, end in runs]
        if context.flags[Inexact]:
            raise Misfit(f"its exact sum has more than {SUM_DIGITS:,} digits")
    return pa.array(totals, pa.large_string())


def means(totals: Array, counts: Array) -> Array:
    with _precision(40):
        pairs = zip(_values(totals), counts.to_pylist(), strict=True)
        return pa.array([float(total / n) if n else None for total, n in pairs], pa.float64())


def as_numbers(texts: Array) -> Array:
    """An array of Arrow's decimals if one scale holds all the values exactly, or else the text."""
    values = _values(texts)
    present = [value for value in values if value is not None]
    if not all(value.is_finite() for value in present):
        return texts
    scale = max([0, *(-value.as_tuple().exponent for value in present)])
    digits = scale + max([0, *(value.adjusted() + 1 for value in present)])
    if digits > 76:
        return texts
    with _precision(MAX_PREC):
        return pa.array(
            values, pa.decimal128(38, scale) if digits <= 38 else pa.decimal256(76, scale)
        )
