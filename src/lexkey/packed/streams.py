"""Compresses a column: its numbers with pcodec, and its nulls and strings with zstd."""

from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
from pcodec import ChunkConfig, DeltaSpec, standalone

from lexkey.arrow.buffers import Numbers
from lexkey.packed.column import NUMBER_TYPES, ZEROS, Column, repeated

Size = Annotated[int, msgspec.Meta(ge=0)]

# Level 6 comes within 2% of the default's size on readings, in half to two thirds of its time.
_PCODEC = ChunkConfig(compression_level=6)
_PCODEC_RISING = ChunkConfig(compression_level=6, delta_spec=DeltaSpec.try_consecutive(1))
"""For numbers that only rise, as times do. It spares pcodec its slow trials of deltas."""
_ZSTD = pa.Codec("zstd", 3)
_LENGTH = np.dtype("<u4")


class Streams(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A column as it is stored."""

    numbers: bytes
    """Those of the rows that are not null; empty if they are all zero."""
    valid: bytes = b""
    """A bit for each row; empty without nulls."""
    distinct: Size = 0
    """How many strings there are; 0 in a column of numbers."""
    strings: bytes = b""
    """Their lengths, unless there is only one, and then their data."""
    strings_size: Size = 0
    """The size of `strings` before compression."""
    string_bytes: Size = 0
    """The size of all the rows' strings."""
    bounds: tuple[int | float, int | float] | None = None
    """The least and the greatest number other than NaN. Format 2 and strings have none."""


def _deflate(data: bytes) -> bytes:
    compressed: bytes = _ZSTD.compress(data, asbytes=True) if len(data) > 32 else data
    return compressed if len(compressed) < len(data) else data


def _inflate(stream: bytes, size: int) -> bytes:
    return stream if len(stream) == size else _ZSTD.decompress(stream, size, asbytes=True)


def _bounds(numbers: Numbers) -> tuple[Any, Any] | None:
    if not len(numbers):
        return None
    least, greatest = np.fmin.reduce(numbers).item(), np.fmax.reduce(numbers).item()
    return (least, greatest) if least <= greatest else None


def has_right_bounds(streams: Streams, column: Column) -> bool:
    numbers = column.numbers if column.valid is None else column.numbers[column.valid != 0]
    return streams.bounds is None or streams.bounds == _bounds(numbers)


def compress(column: Column) -> Streams:
    numbers, valid = column.numbers, b""
    if column.valid is not None:
        numbers = numbers[column.valid != 0]
        valid = _deflate(np.packbits(column.valid, bitorder="little").tobytes())
    stream = b""
    if np.count_nonzero(numbers.view(np.int64)):
        config = _PCODEC if np.count_nonzero(numbers[1:] <= numbers[:-1]) else _PCODEC_RISING
        stream = standalone.simple_compress(np.ascontiguousarray(numbers), config)
    if column.offsets is None:
        return Streams(stream, valid, bounds=_bounds(numbers))
    distinct, strings = len(column.offsets) - 1, column.data
    if distinct > 1:
        strings = np.diff(column.offsets).astype(_LENGTH).tobytes() + strings
    return Streams(stream, valid, distinct, _deflate(strings), len(strings), column.string_bytes)


def _numbers(stream: bytes, dtype: Any, count: int) -> Numbers:
    if not stream:
        return ZEROS[:count].view(dtype)
    numbers = np.empty(count, dtype)
    progress = standalone.simple_decompress_into(stream, numbers)
    if not progress.finished or progress.n_processed != count:
        raise ValueError("a column has another number of rows")
    return numbers


def _with_strings(streams: Streams, numbers: Numbers, valid: Numbers | None) -> Column:
    distinct, data = streams.distinct, _inflate(streams.strings, streams.strings_size)
    if distinct == 1 and not streams.numbers:
        column = repeated(data, len(numbers))
        column = column if valid is None else column._replace(valid=valid)
    else:
        offsets = np.zeros(distinct + 1, np.int64)
        np.cumsum(np.frombuffer(data, _LENGTH, distinct), out=offsets[1:])
        column = Column(numbers, valid, offsets, data[distinct * _LENGTH.itemsize :])
        if offsets[-1] != len(column.data) or numbers.view(np.uint64).max() >= distinct:
            raise ValueError("a column's rows and strings disagree")
    if column.string_bytes != streams.string_bytes:
        raise ValueError("a column's strings have another size")
    return column


def decompress(streams: Streams, kind: str, count: int) -> Column:
    """The caller has bounded `count` and the sizes. Raises one of `DAMAGE` for bad streams."""
    if (kind in NUMBER_TYPES) != (streams.distinct == 0) or streams.distinct > count:
        raise ValueError("a column is not of its kind")
    dtype, valid = NUMBER_TYPES.get(kind, np.int64), None
    if streams.valid:
        bitmap = np.frombuffer(_inflate(streams.valid, (count + 7) // 8), np.uint8)
        valid = np.unpackbits(bitmap, count=count, bitorder="little")
        numbers = np.zeros(count, dtype)
        numbers[valid != 0] = _numbers(streams.numbers, dtype, int(np.count_nonzero(valid)))
    else:
        numbers = _numbers(streams.numbers, dtype, count)
    return _with_strings(streams, numbers, valid) if streams.distinct else Column(numbers, valid)


DAMAGE = (ValueError, RuntimeError, OSError, pa.ArrowException)
"""What pcodec, zstd and the kernel raise for bytes that no writer made."""
