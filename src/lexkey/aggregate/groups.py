"""Orders the values of a column, and finds the runs of consecutive rows that belong together."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexkey.aggregate import decimals
from lexkey.arrow.buffers import Numbers, numbers_array, numbers_of, valid_of
from lexkey.arrow.column_type import Array, ColumnError, plain
from lexkey.arrow.scalars import holds_decimals


class Runs(NamedTuple):
    """A division of some rows into runs, none of which is empty."""

    starts: Numbers
    sizes: Numbers

    def spread(self, values: Numbers) -> Numbers:
        """For each row, the value of its run."""
        return values.repeat(self.sizes)

    def sums(self, values: Numbers) -> Numbers:
        return np.add.reduceat(values, self.starts)


def runs_of(columns: Sequence[Numbers], rows: int) -> Runs:
    """The runs of rows that are equal in every column."""
    is_edge = np.zeros(rows + 1, bool)
    is_edge[0] = is_edge[-1] = True
    for column in columns:
        is_edge[1:-1] |= column[1:] != column[:-1]
    [edges] = is_edge.nonzero()
    return Runs(edges[:-1], edges[1:] - edges[:-1])


def check_order(field: Any) -> None:
    if pa.types.is_nested(field.type) or pa.types.is_null(field.type):
        raise ColumnError("its values have no order")


def ranks_of(field: Any, array: Array) -> Numbers:
    """Numbers that compare as the values do, with NaN greatest. A null may have any of them."""
    if isinstance(array, pa.DictionaryArray):
        distinct, places = array.dictionary, array.indices
    elif pa.types.is_primitive(array.type):
        numbers = numbers_of(array)
        has_nan = numbers.dtype.kind == "f" and np.isnan(numbers).any()
        return np.unique(numbers, return_inverse=True)[1] if has_nan else numbers
    else:
        return ranks_of(field, pc.dictionary_encode(plain(array)))
    if len(distinct) < 2:
        return np.zeros(len(array), np.uint8)
    if holds_decimals(field):
        ranks = decimals.ranks(distinct)
    else:
        ranks = numbers_of(pc.rank(distinct, tiebreaker="dense"))
    ranks = ranks.astype(np.min_scalar_type(len(distinct)))
    return ranks.take(numbers_of(places), mode="clip")


def sort_keys(field: Any, array: Array) -> list[Numbers]:
    """Columns of numbers, the most significant first, that order a field's groups. None is last."""
    ranks, valid = ranks_of(field, array), valid_of(array)
    return [ranks] if valid is None else [~valid, np.where(valid, ranks, 0)]


def is_rising(keys: Sequence[Numbers], rows: Numbers) -> bool:
    """Whether each of these rows sorts after the one before it."""
    rises = np.zeros(len(rows[1:]), bool)
    for key in reversed(keys):
        chosen = key[rows]
        rises = (chosen[1:] > chosen[:-1]) | (rises & (chosen[1:] == chosen[:-1]))
    return bool(rises.all())


def _narrowed(key: Numbers) -> Numbers:
    """The same order in few bits, since numpy sorts integers of up to 16 bits in linear time."""
    if key.itemsize <= 2:
        return key
    encoded = pc.dictionary_encode(numbers_array(key))
    distinct, ranks = np.unique(numbers_of(encoded.dictionary), return_inverse=True)
    return ranks.astype(np.min_scalar_type(len(distinct)))[numbers_of(encoded.indices)]


def sorted_runs(keys: Sequence[Numbers]) -> tuple[Numbers, Runs]:
    """The order that sorts the rows, with equal ones still in scan order; and its runs."""
    keys = list(map(_narrowed, keys))
    order = np.lexsort(keys[::-1])
    return order, runs_of([key[order] for key in keys], len(order))
