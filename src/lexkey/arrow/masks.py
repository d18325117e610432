"""Applies a condition's test to columns, for rows that are never turned into keys and values."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.column_type import Array, plain
from lexkey.conditions.value_sets import AFTER, BEFORE, Test, ValueSet

_Mask = Callable[[Any], Array]
"""Says which rows of a batch pass. It has no nulls."""

_HOLDS: dict[str, Callable[[Any], bool]] = {
    "int": lambda given: pa.types.is_integer(given) or pa.types.is_timestamp(given),
    "float": pa.types.is_floating,
    "bool": pa.types.is_boolean,
    "str": pa.types.is_large_string,
    "bytes": pa.types.is_large_binary,
    "datetime": lambda given: pa.types.is_timestamp(given) and given.tz is not None,
    "naive": lambda given: pa.types.is_timestamp(given) and given.tz is None,
    "date": pa.types.is_date,
    "timedelta": pa.types.is_duration,
}
"""For a type of value, the columns that Arrow orders as an index does."""
_FEW_EDGES = 16


class Unsupported(Exception):
    """Arrow's kernels would not judge the test exactly."""


def _comparison(passing: ValueSet, given: Any) -> Callable[[Array], Array]:
    """Whether each value lies past an odd number of the set's edges. Nulls give anything."""
    edges = passing.edges
    # Even without edges the type matters: only in a column of floats can Arrow find NaN.
    if passing.type and not _HOLDS.get(passing.type, lambda _: False)(given):
        raise Unsupported
    if not edges:
        return lambda array: pa.repeat(False, len(array))
    if passing.type == "float" and passing.narrow != (given == pa.float32()):
        raise Unsupported
    try:
        values = pa.array([value for value, _ in edges], given)
    except (pa.ArrowInvalid, OverflowError):
        raise Unsupported from None
    if len(edges) <= _FEW_EDGES:
        compares = [pc.greater if side == AFTER else pc.greater_equal for _, side in edges]
        return lambda array: reduce(
            pc.xor, [compare(array, value) for compare, value in zip(compares, values, strict=True)]
        )
    listed = [value for value, side in edges[::2] if side == BEFORE]
    # Arrow's lookup tells -0.0 from 0.0.
    if passing.type == "float" or edges != tuple((v, s) for v in listed for s in (BEFORE, AFTER)):
        raise Unsupported
    return lambda array: pc.is_in(array, values)


def _set_mask(passing: ValueSet, schema: Any) -> _Mask:
    given = schema.field(passing.field).type
    if passing.items is not None:
        raise Unsupported
    compare = _comparison(passing, given)

    def judge(array: Array) -> Array:
        if isinstance(array, pa.DictionaryArray):
            mask = judge(array.dictionary).take(array.indices)
            return mask.fill_null(passing.null) if array.null_count else mask
        array = plain(array)
        mask = pc.invert(compare(array)) if passing.lowest else compare(array)
        if pa.types.is_floating(given):
            mask = pc.if_else(pc.is_nan(array), passing.nan, mask)
        return pc.if_else(array.is_null(), passing.null, mask) if array.null_count else mask

    return lambda batch: judge(batch.column(passing.field))


def _mask(test: Test, schema: Any) -> _Mask:
    if isinstance(test, ValueSet):
        return _set_mask(test, schema)
    if not test.parts:
        return lambda batch: pa.repeat(test.needs_all, batch.num_rows)
    parts = [_mask(part, schema) for part in test.parts]
    combine = pc.and_ if test.needs_all else pc.or_
    return lambda batch: reduce(combine, [part(batch) for part in parts])


def batch_filter(test: Test, schema: Any) -> Callable[[Any, list[str]], Any]:
    """Gives some columns of the rows of a batch that pass. Raises `Unsupported` at once."""
    mask_of = _mask(test, schema)

    def keep(batch: Any, names: list[str]) -> Any:
        mask = mask_of(batch)
        batch = batch.select(names)
        return batch if mask.true_count == len(mask) else batch.filter(mask)

    return keep
