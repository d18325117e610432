"""Each measure, as a reduction of runs of rows to partial results that can be reduced again.

A partial result is a list of columns, each an Arrow or a numpy array. No reducer sees a null.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from lexkey.aggregate import decimals
from lexkey.aggregate.groups import Runs, check_order, ranks_of
from lexkey.arrow.buffers import Numbers, numbers_array, numbers_of, taken
from lexkey.arrow.column_type import Array, ColumnError, plain
from lexkey.arrow.scalars import holds_decimals
from lexkey.conditions.measures import Measure

Arrays = list[Any]


def shown(field: Any, values: Array) -> Array:
    """Values of a field, as the result of an aggregate has them."""
    values = plain(values)
    if holds_decimals(field):
        return decimals.as_array(decimals.values_of(values))
    if isinstance(field.type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(field.type, values)
    return values


class Reducer(ABC):
    """Making one raises `ColumnError` if the measure does not apply to the field's type."""

    keeps_rows = False
    """Whether a partial result has an entry for each row, and not one for each run."""

    def __init__(self, measure: Measure, field: Any) -> None:
        self.measure, self.field = measure, field

    @abstractmethod
    def of_rows(self, values: Array, times: Numbers | None, runs: Runs) -> Arrays:
        """`times` orders the rows for `first` and `last`, if the scan's order does not."""

    @abstractmethod
    def merged(self, columns: Arrays, runs: Runs) -> Arrays:
        """Reduce runs of partial results, each of which is in scan order."""

    @abstractmethod
    def finish(self, columns: Arrays, runs: Runs) -> Array:
        """The measure of each run, from the partial results of whole groups."""


class _Count(Reducer):
    def of_rows(self, values: Array, times: Numbers | None, runs: Runs) -> Arrays:
        return [runs.sizes]

    def merged(self, columns: Arrays, runs: Runs) -> Arrays:
        return [runs.sums(columns[0])]

    def finish(self, columns: Arrays, runs: Runs) -> Array:
        return numbers_array(columns[0])


class _Choice(Reducer):
    """One of a group's own values: the least, greatest, first or last."""

    def __init__(self, measure: Measure, field: Any) -> None:
        super().__init__(measure, field)
        self._is_by_value = measure.function in ("min", "max")
        if self._is_by_value:
            check_order(field)

    def of_rows(self, values: Array, times: Numbers | None, runs: Runs) -> Arrays:
        return self.merged([values] if times is None else [values, times], runs)

    def merged(self, columns: Arrays, runs: Runs) -> Arrays:
        is_last = self.measure.function in ("max", "last")
        places = runs.starts + runs.sizes - 1 if is_last else runs.starts
        if self._is_by_value or len(columns) > 1:
            ranks = ranks_of(self.field, columns[0]) if self._is_by_value else columns[1]
            best = (np.maximum if is_last else np.minimum).reduceat(ranks, runs.starts)
            [found] = (ranks == runs.spread(best)).nonzero()
            # Of the rows that tie for the best, take each run's last, or else its first.
            places = found[found.searchsorted(places + is_last) - is_last]
        return [plain(taken(columns[0], places)), *(times[places] for times in columns[1:])]

    def finish(self, columns: Arrays, runs: Runs) -> Array:
        return shown(self.field, columns[0])


class _Arithmetic(Reducer):
    """A measure of numbers, truth values or durations."""

    def __init__(self, measure: Measure, field: Any) -> None:
        super().__init__(measure, field)
        kind, types = field.type, pa.types
        self._is_decimal, self._is_duration = holds_decimals(field), types.is_duration(kind)
        is_number = types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind)
        if not (is_number or self._is_decimal or self._is_duration):
            raise ColumnError("only numbers, truth values and durations can be added")

    def _floats(self, values: Array) -> Numbers:
        if self._is_decimal:
            return decimals.floats(values)
        return numbers_of(values).astype(float, copy=False)

    def _from_floats(self, results: Numbers, valid: Numbers | None = None) -> Array:
        if not self._is_duration:
            return numbers_array(results, valid)
        if (abs(results) >= 2.0**63).any():
            raise ColumnError(f"it is outside the range of {self.field.type}")
        return numbers_array(results.round().astype(np.int64), valid, self.field.type)


class _Sum(_Arithmetic):
    """A sum or a mean. Its partial results are totals and counts."""

    def of_rows(self, values: Array, times: Numbers | None, runs: Runs) -> Arrays:
        if self._is_decimal:
            return [self._added(np.array(decimals.values_of(values), object), runs), runs.sizes]
        return [self._added(numbers_of(values), runs), runs.sizes]

    def _added(self, numbers: Numbers, runs: Runs) -> Numbers:
        if self._is_decimal:
            return decimals.sums(numbers, runs.starts)
        if numbers.dtype.kind == "f":
            return runs.sums(numbers.astype(float, copy=False))
        # Where 64 bits might overflow, numpy adds Python's own integers.
        largest = max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
        may_overflow = largest * int(runs.sizes.max(initial=1)) >= 2**63
        return runs.sums(numbers.astype(object if may_overflow else np.int64, copy=False))

    def merged(self, columns: Arrays, runs: Runs) -> Arrays:
        return [self._added(columns[0], runs), runs.sums(columns[1])]

    def finish(self, columns: Arrays, runs: Runs) -> Array:
        totals, counts = columns
        if self.measure.function == "mean":
            if self._is_decimal:
                return numbers_array(decimals.means(totals, counts))
            if not self._is_duration:
                return numbers_array(totals.astype(float) / counts)
            totals = (2 * totals.astype(object) + counts) // (2 * counts)  # To the nearest.
        elif self._is_decimal:
            return decimals.as_array(totals.tolist())
        try:
            totals = totals.astype(np.int64) if totals.dtype == object else totals
        except OverflowError:
            if self._is_duration:
                raise ColumnError(f"its sum is outside the range of {self.field.type}") from None
            return pa.array(totals.tolist(), pa.decimal128(38))
        return numbers_array(totals, None, self.field.type if self._is_duration else None)


class _Deviation(_Arithmetic):
    """A sample's standard deviation.

    A partial result is a count, an origin, the mean's distance from that origin, and the sum of
    squared distances from the mean. The origin is one of the values, so that no precision is lost
    when the mean is huge beside the spread.
    """

    def of_rows(self, values: Array, times: Numbers | None, runs: Runs) -> Arrays:
        return self.merged([np.ones(len(values)), self._floats(values), 0.0, 0.0], runs)

    def merged(self, columns: Arrays, runs: Runs) -> Arrays:
        counts, origins, offsets, squares = columns
        count, origin = runs.sums(counts), origins[runs.starts]
        means = origins - runs.spread(origin) + offsets
        mean = runs.sums(counts * means) / count
        return [count, origin, mean, runs.sums(squares + counts * (means - runs.spread(mean)) ** 2)]

    def finish(self, columns: Arrays, runs: Runs) -> Array:
        counts, _, _, squares = columns
        return self._from_floats(np.sqrt(squares / np.maximum(counts - 1, 1)), counts > 1)


class _Quantile(_Arithmetic):
    """An exact quantile needs all the values, so its partial results are the values themselves."""

    keeps_rows = True

    def of_rows(self, values: Array, times: Numbers | None, runs: Runs) -> Arrays:
        return [self._floats(values)]

    def merged(self, columns: Arrays, runs: Runs) -> Arrays:
        return columns

    def finish(self, columns: Arrays, runs: Runs) -> Array:
        values = columns[0].copy()
        for start, size in zip(runs.starts.tolist(), runs.sizes.tolist(), strict=True):
            values[start : start + size].sort()
        share, whole = np.modf((runs.sizes - 1) * self.measure.q)
        below = runs.starts + whole.astype(np.int64)
        low, high = values[below], values[below + (share > 0)]
        return self._from_floats(np.where(low == high, low, low * (1 - share) + high * share))


REDUCERS: dict[str, type[Reducer]] = {
    "count": _Count,
    **dict.fromkeys(("sum", "mean"), _Sum),
    **dict.fromkeys(("min", "max", "first", "last"), _Choice),
    "std": _Deviation,
    "quantile": _Quantile,
}
