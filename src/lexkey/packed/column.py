"""`Column`: one field of some rows, between Arrow's arrays and a block's streams."""

from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.buffers import Numbers, numbers_array, numbers_of, valid_of
from lexkey.arrow.column_type import Array, DataType
from lexkey.arrow.kernel import Buffers
from lexkey.keys.field import KINDS, Field

AS_GIVEN = ""
"""The kind of a column whose strings are stored bytes, of any type."""

NUMBER_TYPES: dict[str, Any] = {
    name: np.dtype(kind.wide_cell_type).type
    for name, kind in KINDS.items()
    if kind.cell_type or name == "bool"
}
"""The kinds whose cells are numbers. Those of the others are strings of bytes."""


class Column(NamedTuple):
    """The kernel's `Cells`. A null's number is zero."""

    numbers: Numbers
    valid: Numbers | None = None
    offsets: Numbers | None = None
    data: Any = None

    @property
    def strings(self) -> Array:
        """The distinct strings."""
        return _strings_as(pa.large_binary(), self.offsets, self.data)

    @property
    def has_one_string(self) -> bool:
        return self.offsets is not None and len(self.offsets) == 2

    @property
    def string_bytes(self) -> int:
        """The size of all the rows' strings."""
        if self.offsets is None:
            return 0
        if self.has_one_string:
            return len(self.data) * len(self.numbers)
        return int(np.diff(self.offsets)[self.numbers].sum())

    def rows(self, chosen: slice | Numbers) -> "Column":
        valid = None if self.valid is None else self.valid[chosen]
        return Column(self.numbers[chosen], valid, self.offsets, self.data)

    def trimmed(self) -> "Column":
        """The same cells, with no string that they do not use."""
        valid = None if self.valid is None or self.valid.all() else self.valid
        if self.offsets is None:
            return Column(self.numbers, valid)
        first = self.numbers[0]
        if valid is None and (self.numbers == first).all():
            data = bytes(self.data[self.offsets[first] : self.offsets[first + 1]])
            return Column(np.zeros_like(self.numbers), None, np.array((0, len(data))), data)
        return column_of(AS_GIVEN, self.strings.take(numbers_array(self.numbers, valid)))

    def is_same(self, other: "Column") -> bool:
        return self.numbers.dtype == other.numbers.dtype and all(
            ours is theirs is None
            or (ours is not None and theirs is not None and bytes(ours) == bytes(theirs))
            for ours, theirs in zip(self, other, strict=True)
        )


def column_of(kind: str, array: Array) -> Column:
    """The cells of a non-empty array, whose values are laid out as those of `kind` are."""
    valid = valid_of(array)
    offsets = data = None
    if kind == "bool":
        numbers = numbers_of(array).astype(np.int64)
    elif kind in NUMBER_TYPES:
        numbers = numbers_of(array, KINDS[kind].cell_type).astype(NUMBER_TYPES[kind])
    else:
        encoded = pc.dictionary_encode(array)
        numbers = numbers_of(encoded.indices, np.int32).astype(np.int64)
        strings = encoded.dictionary.cast(pa.large_binary())
        if len(strings):
            offsets = numbers_of(strings, np.int64, 1)
            data = bytes(memoryview(strings.buffers()[2] or b"")[: offsets[-1]])
        else:
            offsets, data = np.zeros(2, np.int64), b""
    if valid is not None:
        numbers[valid == 0] = 0
    return Column(numbers, valid, offsets, data)


def read_buffers(field: Field, count: int, buffers: Buffers) -> Column:
    """The cells of what the Arrow kernel made of a field."""
    if field.kind == "bool":
        laid_out = pa.bool_()
    else:
        width = np.dtype(field.traits.cell_type).itemsize if field.traits.cell_type else field.width
        laid_out = pa.binary(width) if width else pa.large_binary()
    wrapped = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return column_of(field.kind, pa.Array.from_buffers(laid_out, count, wrapped))


def _number_array(kind: DataType, numbers: Numbers, valid: Numbers | None) -> Array:
    if kind.bit_width in (1, 64):
        return numbers_array(numbers, valid, kind)
    wide = numbers_array(numbers, valid)
    narrow = wide.cast(pa.int32()).view(kind) if kind == pa.date32() else wide.cast(kind)
    if kind == pa.float32() and np.isinf(numbers_of(narrow, "f")).sum() > np.isinf(numbers).sum():
        raise ValueError("a number is outside the range of float32")
    return narrow


def _strings_as(kind: DataType, offsets: Numbers, data: bytes) -> Array:
    """Text is not checked to be UTF-8."""
    if kind not in (pa.large_string(), pa.large_binary()):
        return _strings_as(pa.large_binary(), offsets, data).cast(kind)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def _runs_array(kind: DataType, columns: Sequence[Column], encoded: bool) -> Array:
    """Columns that each have one string, and no null."""
    strings = [column.data for column in columns]
    counts = [len(column.numbers) for column in columns]
    if kind == pa.large_string():
        for string in strings:
            string.decode()
    if encoded:
        offsets = np.array([0, *accumulate(map(len, strings))], np.int64)
        places = numbers_array(np.arange(len(counts), dtype=np.int32).repeat(counts))
        distinct = _strings_as(kind, offsets, b"".join(strings))
        return pa.DictionaryArray.from_arrays(places, distinct, safe=False)
    if len(set(map(len, strings))) == 1:
        offsets = np.arange(sum(counts) + 1, dtype=np.int64) * len(strings[0])
    else:
        offsets = np.repeat([0, *map(len, strings)], [1, *counts]).cumsum()
    return _strings_as(kind, offsets, b"".join(map(mul, strings, counts)))


def _string_array(
    kind: DataType, columns: Sequence[Column], valid: Numbers | None, encoded: bool
) -> Array:
    storage = getattr(kind, "storage_type", kind)
    if valid is None and all(column.has_one_string for column in columns):
        array = _runs_array(storage, columns, encoded and storage is kind)
    else:
        each = [column.strings for column in columns]
        starts = accumulate(map(len, each), initial=0)
        places = [column.numbers + start for column, start in zip(columns, starts, strict=False)]
        chosen = numbers_array(np.concatenate(places), valid)
        array = pa.concat_arrays(each).take(chosen).cast(storage)
    return array if storage is kind else pa.ExtensionArray.from_storage(kind, array)


def array_of(kind: DataType, columns: Sequence[Column], encoded: bool) -> Array:
    """The cells of the columns, end to end. Raises `ValueError` if one does not fit `kind`.

    If `encoded`, strings that do not change within a column are dictionary encoded.
    """
    valid = None
    if any(column.valid is not None for column in columns):
        valid = np.concatenate(
            [np.ones(len(c.numbers), np.uint8) if c.valid is None else c.valid for c in columns]
        )
    if columns[0].offsets is not None:
        return _string_array(kind, columns, valid, encoded)
    return _number_array(kind, np.concatenate([column.numbers for column in columns]), valid)
