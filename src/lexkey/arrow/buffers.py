"""Arrow arrays as numpy arrays and back, without copying, and without loading pandas."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from lexkey.arrow.column_type import Array, DataType, plain

Numbers: TypeAlias = Any
"""A numpy array of one dimension."""


def _flags(bitmap: Any, array: Array) -> Numbers:
    bits = np.unpackbits(np.frombuffer(bitmap or b"", np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def _bitmap(flags: Numbers) -> Any:
    return np.packbits(flags, bitorder="little")


def valid_of(array: Array) -> Numbers | None:
    """Whether each value is there, or None if the array has no null."""
    if not array.null_count:
        return None
    bitmap = array.buffers()[0]
    return np.zeros(len(array), bool) if bitmap is None else _flags(bitmap, array)


def _dtype_of(kind: DataType) -> str:
    if pa.types.is_floating(kind):
        return f"f{kind.byte_width}"
    return f"{'u' if pa.types.is_unsigned_integer(kind) else 'i'}{kind.byte_width}"


def numbers_of(array: Array, dtype: Any = None, extra: int = 0) -> Numbers:
    """The values of an array of numbers, truth values or times. A null may be any number.

    With one `extra`, it gives the offsets of an array of strings.
    """
    data = array.buffers()[1] or b""
    if pa.types.is_boolean(array.type):
        return _flags(data, array)
    dtype = np.dtype(dtype or _dtype_of(array.type))
    return np.frombuffer(data, dtype, len(array) + extra, array.offset * dtype.itemsize)


def wrapped(kind: DataType, count: int, buffers: Sequence[Any]) -> Array:
    """An array over buffers that are laid out as Arrow needs, such as the kernel's."""
    buffers = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return pa.Array.from_buffers(kind, count, buffers)


def numbers_array(numbers: Numbers, valid: Numbers | None = None, kind: DataType = None) -> Array:
    """An array of the numbers' own type, or of another `kind` that has the same width."""
    kind = kind or pa.from_numpy_dtype(numbers.dtype)
    data = _bitmap(numbers) if pa.types.is_boolean(kind) else np.ascontiguousarray(numbers)
    return wrapped(kind, len(numbers), (None if valid is None else _bitmap(valid), data))


def taken(column: Array | Numbers, places: Numbers) -> Array | Numbers:
    """The items at these places, of either sort of array."""
    return column[places] if type(column) is np.ndarray else column.take(numbers_array(places))


def concatenated(parts: Sequence[Array | Numbers]) -> Array | Numbers:
    """The parts of a column, end to end, whether or not they are encoded alike."""
    if len(parts) == 1:
        return parts[0]
    if type(parts[0]) is np.ndarray:
        return np.concatenate(parts)
    are_alike = all(part.type == parts[0].type for part in parts)
    return pa.concat_arrays(parts if are_alike else list(map(plain, parts)))
