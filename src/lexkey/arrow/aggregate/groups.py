"""Finds which rows belong together, and makes each group a run of consecutive rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.aggregate import decimals
from lexkey.arrow.aggregate.arrays import ZERO, from_words, positions, raw, words
from lexkey.arrow.column_type import Array, is_text, plain
from lexkey.arrow.kernel import runs

_SHORTEST_MEAN_RUN = 4
"""With runs any shorter, hashing all the rows at once is cheaper than reducing the runs first."""


def joined(arrays: Sequence[Array]) -> Array:
    """Parts of a column as one array, which is a dictionary if they are all encoded alike."""
    first = arrays[0]
    if len(arrays) > 1:
        if not all(array.type == first.type and _can_join(array) for array in arrays):
            arrays = [plain(array) for array in arrays]
            arrays = [array.cast(arrays[0].type) for array in arrays]
        first = pa.concat_arrays(arrays)
    if not pa.types.is_run_end_encoded(first.type):
        return first
    numbered = pa.RunEndEncodedArray.from_arrays(first.run_ends, positions(len(first.values)))
    indices = pc.run_end_decode(numbered.slice(first.offset, len(first)))
    return pa.DictionaryArray.from_arrays(indices, first.values, safe=False)


def _can_join(array: Array) -> bool:
    """Arrow cannot join dictionaries that hold nulls, and does not widen indices or run ends."""
    if isinstance(array, pa.DictionaryArray):
        return bool(array.type.index_type.bit_width >= 32 and not array.dictionary.null_count)
    return not isinstance(array, pa.RunEndEncodedArray) or array.type.run_end_type.bit_width >= 32


def _as_bytes(key: Array) -> Iterator[tuple[memoryview, Any]]:
    """A key's buffers as `find_runs` takes them. Rows with equal bytes are in one group."""
    key = key.indices if pa.types.is_dictionary(key.type) else plain(key)
    if key.null_count:
        yield raw(key.is_valid().cast(pa.uint8())), 1
    if is_text(key.type) or key.type in (pa.binary(), pa.large_binary()):
        key = key.cast(pa.large_binary())
        _, offsets, data = key.buffers()
        in_use = memoryview(offsets)[key.offset * 8 : (key.offset + len(key) + 1) * 8]
        yield memoryview(data or b"").cast("B"), in_use.cast("q")
    else:
        key = key.cast(pa.uint8()) if pa.types.is_boolean(key.type) else key
        yield raw(key), key.type.byte_width


def existing_runs(keys: Sequence[Array], length: int) -> Array | None:
    """The ends of runs of rows with equal keys, or None if they are too short to be of use."""
    columns = [column for key in keys if length for column in _as_bytes(key)]
    ends = from_words(runs.find_runs(length, columns), pa.int64())
    return ends if len(ends) * _SHORTEST_MEAN_RUN <= length else None


def canonical(field: Any, key: Array) -> Array:
    """A plain array in which values that belong to one group have the same bytes."""
    key = plain(key)
    if decimals.is_decimal(field):
        return decimals.canonical(key)
    if pa.types.is_floating(key.type):
        # Adding zero turns -0.0 into 0.0.
        zero, nan = pa.scalar(0.0, key.type), pa.scalar(math.nan, key.type)
        return pc.if_else(pc.is_nan(key), nan, pc.add(key, zero))
    return key


def _numbered(key: Array) -> tuple[Array, int]:
    """For each row a number that stands for its value, and how many numbers there are."""
    encoded = pc.dictionary_encode(key, null_encoding="encode")
    return encoded.indices.cast(pa.int64()), len(encoded.dictionary)


def gathered(keys: Sequence[Array], length: int) -> tuple[Array, Array]:
    """An order of the rows in which each group is one run, still in scan order; and the ends."""
    numbers, count = _numbered(keys[0]) if keys else (pa.repeat(ZERO, length), min(length, 1))
    for key in keys[1:]:
        inner, inner_count = _numbered(key)
        numbers, count = _numbered(pc.add(pc.multiply(numbers, pa.scalar(inner_count)), inner))
    order, ends = runs.gather(words(numbers), count)
    return from_words(order, pa.int64()), from_words(ends, pa.int64())
