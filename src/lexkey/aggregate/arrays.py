"""Steps on Arrow arrays that groups, buckets and measures share."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.column_type import Array, DataType, plain

_FORMATS: dict[DataType, Any] = {pa.int64(): "q", pa.uint64(): "Q", pa.float64(): "d"}
ZERO, ONE = pa.scalar(0), pa.scalar(1)


def raw(array: Array) -> memoryview:
    """The bytes of the values of an array of a fixed width."""
    size = array.type.byte_width
    data = memoryview(array.buffers()[1] or b"").cast("B")
    return data[array.offset * size : (array.offset + len(array)) * size]


def words(array: Array) -> Any:
    """A view of the values of an array of int64, uint64 or float64."""
    return raw(array).cast(_FORMATS[array.type])


def from_words(data: bytes, kind: DataType) -> Array:
    return pa.Array.from_buffers(kind, len(data) // kind.byte_width, [None, pa.py_buffer(data)])


def run_starts(ends: Array) -> Array:
    return from_words((bytes(8) + raw(ends))[:-8], pa.int64())


def only_where(keep: Array, array: Array) -> Array:
    """`array`, with nulls where `keep` is false."""
    return pc.if_else(keep, array, pa.scalar(None, array.type))


def as_64_bits(array: Array) -> Array:
    """A plain array of numbers, truth values or times, as int64, uint64 or float64."""
    kind = array.type
    if pa.types.is_temporal(kind):
        array = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    if array.type in _FORMATS:
        return array
    return array.cast(pa.float64() if pa.types.is_floating(kind) else pa.int64())


def by_distinct(array: Array, convert: Callable[[Array], Array]) -> Array:
    """`convert(array)`, computed once for each distinct value. Nulls stay null."""
    encoded = pc.dictionary_encode(array)
    return convert(encoded.dictionary).take(encoded.indices)


def sortable(array: Array) -> Array:
    """64-bit numbers that sort as the values do."""
    array = plain(array)
    if pa.types.is_primitive(array.type):
        return as_64_bits(array)
    return by_distinct(array, pc.rank)


def labelled(array: Array, kind: DataType) -> Array:
    """A plain array as the column's type, which for UUIDs is an extension."""
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, array)
    return array.cast(kind)
