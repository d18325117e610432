"""Finds which rows belong together, and makes each group a run of consecutive rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.aggregate import decimals
from lexkey.aggregate.arrays import ZERO, from_words, raw, words
from lexkey.arrow.column_type import Array, is_text, plain
from lexkey.arrow.kernel import runs

_SHORTEST_MEAN_RUN = 4
"""With runs any shorter, hashing all the rows at once is cheaper than reducing the runs first."""


def joined(batches: Sequence[Any], names: Sequence[str]) -> dict[str, Array]:
    """Each named column as one array, which stays encoded if its parts are encoded alike."""
    if len(batches) == 1:
        return {name: batches[0][name] for name in names}
    try:
        table = pa.Table.from_batches(batches)
        return {name: table[name].combine_chunks() for name in names}
    except pa.ArrowException:
        # Their encodings differ, an index or run end would overflow, or a dictionary has a null.
        return {name: concatenated([batch[name] for batch in batches]) for name in names}


def concatenated(arrays: Sequence[Array]) -> Array:
    """Parts of a column as one plain array."""
    arrays = [plain(array) for array in arrays]
    kind = arrays[0].type
    return pa.concat_arrays([each if each.type == kind else each.cast(kind) for each in arrays])


def _own_runs(key: Array) -> tuple[Any, int] | None:
    """The run ends and offset of an array that is run-end encoded as the kernel takes it."""
    if isinstance(key, pa.RunEndEncodedArray) and key.type.run_end_type.bit_width == 32:
        return raw(key.run_ends).cast("i"), key.offset
    return None


def at_starts(key: Array, starts: Array) -> Array:
    """The key of each run that `existing_runs` found."""
    if own := _own_runs(key):
        return key.values.take(from_words(runs.locate(*own, words(starts)), pa.int64()))
    return (plain(key) if isinstance(key, pa.RunEndEncodedArray) else key).take(starts)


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
    columns: list[tuple[memoryview, Any]] = []
    encoded = []
    for key in keys if length else ():
        if own := _own_runs(key):
            encoded.append(own)
        else:
            columns += _as_bytes(key)
    ends = from_words(runs.find_runs(length, columns, encoded), pa.int64())
    return ends if len(ends) * _SHORTEST_MEAN_RUN <= length else None


def sorted_runs(ranks: Sequence[Array]) -> Array | None:
    """The ends of the groups, if the rows are in the order of these numbers and none is missing."""
    if not ranks or not len(ranks[0]):
        return None
    rises, stays = pa.scalar(False), pa.scalar(True)
    for rank in ranks:
        rises = pc.or_(rises, pc.and_(stays, pc.less(rank[:-1], rank[1:])))
        stays = pc.and_(stays, pc.equal(rank[:-1], rank[1:]))
    if not pc.all(pc.or_(rises, stays), skip_nulls=False, min_count=0).as_py():
        return None
    is_end = pa.concat_arrays([pa.repeat(False, 1), rises, pa.repeat(True, 1)])
    return pc.indices_nonzero(is_end).view(pa.int64())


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
