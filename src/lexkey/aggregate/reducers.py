"""Each measure, as a reduction of runs of rows to partial results that can be reduced again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.aggregate import decimals
from lexkey.aggregate.arrays import (
    ONE,
    ZERO,
    as_64_bits,
    from_words,
    labelled,
    only_where,
    raw,
    run_starts,
    sortable,
    words,
)
from lexkey.arrow.column_type import Array, Misfit, plain
from lexkey.arrow.kernel import runs

_INT128 = pa.decimal128(38)
_INTEGER_KINDS = {pa.int64(): "i64", pa.uint64(): "u64", _INT128: "i128"}

Reduce: TypeAlias = Callable[[Array, Array], Array]
"""From values without nulls, and where their runs end, to a value for each run."""


def _lengths(values: Array, ends: Array) -> Array:
    return pc.subtract(ends, run_starts(ends))


def _sum_floats(values: Array, ends: Array) -> Array:
    return from_words(runs.sum_floats(words(as_64_bits(values)), words(ends)), pa.float64())


def _sum_integers(values: Array, ends: Array) -> Array:
    values = values if values.type == _INT128 else as_64_bits(values)
    unsigned = raw(values).cast("Q")
    return from_words(
        runs.sum_integers(unsigned, _INTEGER_KINDS[values.type], words(ends)), _INT128
    )


def _sum_counts(counts: Array, ends: Array) -> Array:
    totals = pa.concat_arrays([pa.repeat(ZERO, 1), pc.cumulative_sum(counts)])
    return _lengths(counts, totals.take(ends))


def _at(values: Array, places: Array, ends: Array) -> Array:
    return values.take(only_where(pc.less(run_starts(ends), ends), places))


def _first(values: Array, ends: Array) -> Array:
    return _at(values, run_starts(ends), ends)


def _last(values: Array, ends: Array) -> Array:
    return _at(values, pc.subtract(ends, ONE), ends)


def _extreme(order: Callable[[Array], Array], greatest: bool, values: Array, ends: Array) -> Array:
    places = runs.find_extremes(words(order(values)), words(ends), greatest)
    return _at(values, from_words(places, pa.int64()), ends)


def reduce_runs(reduce: Reduce, values: Array, ends: Array) -> Array:
    """`reduce`, of the values that are not null. No run may be empty."""
    values = plain(values)
    if values.null_count:
        is_valid = values.is_valid()
        ends = pc.cumulative_sum(is_valid.cast(pa.int64())).take(pc.subtract(ends, ONE))
        values = values.filter(is_valid)
    return reduce(values, ends)


@dataclass(frozen=True)
class Reducer:
    of_rows: tuple[Reduce, ...]
    """What gives each partial result."""
    of_partials: tuple[Reduce, ...]
    """What combines each of them with others of its group, which come in scan order."""
    finish: Callable[..., Array]
    """From the partial results of whole groups to the measure's column."""


def _narrowed(totals: Array) -> Array:
    try:
        return totals.cast(pa.int64())
    except pa.ArrowInvalid:
        return totals


def _durations(kind: Any, totals: Array) -> Array:
    if totals.type == _INT128:
        raise Misfit(f"its sum is outside the range of {kind}")
    return totals.view(kind)


def _float_means(totals: Array, counts: Array) -> Array:
    return pc.divide(totals.cast(pa.float64()), counts.cast(pa.float64()))


def _duration_means(kind: Any, totals: Array, counts: Array) -> Array:
    pairs = zip(totals.to_pylist(), counts.to_pylist(), strict=True)
    nearest = [(2 * int(total) + n) // (2 * n) if n else None for total, n in pairs]
    return pa.array(nearest, pa.int64()).view(kind)


def _summing(field: Any, is_mean: bool) -> Reducer:
    kind = field.type
    add: Reduce
    as_sum: Callable[[Array], Array]
    as_mean: Callable[[Array, Array], Array]
    if decimals.is_decimal(field):
        add, as_sum, as_mean = decimals.sums, decimals.as_numbers, decimals.means
    elif pa.types.is_floating(kind):
        add, as_sum, as_mean = _sum_floats, as_64_bits, _float_means
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        add, as_sum, as_mean = _sum_integers, _narrowed, _float_means
    elif pa.types.is_duration(kind):
        add, as_mean = _sum_integers, partial(_duration_means, kind)
        as_sum = lambda totals: _durations(kind, _narrowed(totals))  # noqa: E731
    else:
        raise Misfit("only numbers, truth values and durations can be added")

    def finish(totals: Array, counts: Array) -> Array:
        totals = only_where(pc.greater(counts, ZERO), totals)
        return as_mean(totals, counts) if is_mean else as_sum(totals)

    return Reducer((add, _lengths), (add, _sum_counts), finish)


def order_of(field: Any) -> Callable[[Array], Array]:
    """What turns a column into numbers that sort as it does. Raises `Misfit` if nothing can."""
    if pa.types.is_nested(field.type) or pa.types.is_null(field.type):
        raise Misfit("its values have no order")
    return decimals.sortable if decimals.is_decimal(field) else sortable


def as_result(field: Any, values: Array) -> Array:
    """Values of a column, as an aggregate shows them."""
    if decimals.is_decimal(field):
        return decimals.as_numbers(values)
    return labelled(values, field.type)


def reducer_of(function: str, field: Any) -> Reducer:
    """Raises `Misfit` if the function does not apply to the column's type."""
    if function == "count":
        return Reducer((_lengths,), (_sum_counts,), as_64_bits)
    if function in ("sum", "mean"):
        return _summing(field, function == "mean")
    choose: Reduce
    if function in ("min", "max"):
        choose = partial(_extreme, order_of(field), function == "max")
    else:
        choose = _first if function == "first" else _last
    return Reducer((choose,), (choose,), partial(as_result, field))
