"""`Column`: one field of some rows, between Arrow's arrays and a block's streams."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul, sub
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.buffers import Numbers, numbers_array, numbers_of, valid_of, wrapped
from lexkey.arrow.column_type import Array, DataType
from lexkey.arrow.kernel import Buffers
from lexkey.keys.field import Field
from lexkey.keys.kinds import KINDS

AS_GIVEN = ""
"""The kind of a column whose strings are stored bytes, of any type."""

NUMBER_TYPES: dict[str, Any] = {
    name: np.dtype(kind.wide_cell_type).type
    for name, kind in KINDS.items()
    if kind.cell_type or name == "bool"
}
"""The kinds whose cells are numbers. Those of the others are strings of bytes."""

MOST_ROWS = 4096
"""The most rows that the format allows in a block."""

ZEROS = np.zeros(MOST_ROWS, np.int64)
ZEROS.flags.writeable = False

_LONG_RUN = 64


class Column(NamedTuple):
    """A 64-bit number for each row, as `pure_assembly.Cells` describes. A null has zero.

    In a column of strings, the number is the place of the row's string in `offsets` and `data`.
    """

    numbers: Numbers
    valid: Numbers | None = None
    offsets: Numbers = None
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
        if self.offsets is None or (valid is None and self.has_one_string):
            return Column(self.numbers, valid, self.offsets, self.data)
        first = self.numbers[0]
        if valid is None and (self.numbers == first).all():
            data = bytes(self.data[self.offsets[first] : self.offsets[first + 1]])
            return repeated(data, len(self.numbers))
        return column_of(AS_GIVEN, self.strings.take(numbers_array(self.numbers, valid)))

    def is_same(self, other: "Column") -> bool:
        return self.numbers.dtype == other.numbers.dtype and all(
            ours is theirs is None
            or (ours is not None and theirs is not None and bytes(ours) == bytes(theirs))
            for ours, theirs in zip(self, other, strict=True)
        )


@lru_cache(maxsize=64)
def _offsets_of_one(size: int) -> Numbers:
    return np.array((0, size))


def repeated(string: bytes, count: int) -> Column:
    """A column that has this string in every row."""
    zeros = ZEROS[:count] if count <= MOST_ROWS else np.zeros(count, np.int64)
    return Column(zeros, None, _offsets_of_one(len(string)), string)


def joined(slices: Sequence[tuple[Column, int, int]]) -> Column:
    """Slices of columns of one kind, end to end. The result may list a string twice, or unused."""
    first = slices[0][0]
    valid = None
    if any(column.valid is not None for column, _, _ in slices):
        valid = np.concatenate(
            [
                np.ones(stop - start, bool) if column.valid is None else column.valid[start:stop]
                for column, start, stop in slices
            ]
        )
    # Each list of strings is copied once, however many slices refer to it.
    identities = [(id(each.offsets), each.data) for each, _, _ in slices if each.data is not None]
    distinct = {identity: each[0] for identity, each in zip(identities, slices, strict=False)}
    if len(distinct) <= 1:
        numbers = np.concatenate([column.numbers[start:stop] for column, start, stop in slices])
        return Column(numbers, valid, first.offsets, first.data)
    ends = [column.offsets[1:] for column in distinct.values()]
    data = [column.data for column in distinct.values()]
    counts = list(map(len, ends))
    places = dict(zip(distinct, accumulate(counts, initial=0), strict=False))
    sizes = [stop - start for _, start, stop in slices]
    numbers = np.array([places[identity] for identity in identities]).repeat(sizes)
    for (column, start, stop), end in zip(slices, accumulate(sizes), strict=True):
        if not column.has_one_string:
            numbers[end - (stop - start) : end] += column.numbers[start:stop]
    offsets = np.concatenate(ends) + np.repeat([0, *accumulate(map(len, data[:-1]))], counts)
    return Column(numbers, valid, np.concatenate([ZEROS[:1], offsets]), b"".join(data))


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
    validity, *offsets, data = buffers
    # A fold has few rows, so for the usual columns it must not pay for calls to Arrow.
    if validity is None and data and field.traits.cell_type:
        return Column(np.frombuffer(data, field.traits.cell_type).astype(NUMBER_TYPES[field.kind]))
    if validity is None and data and field.kind != "bool":
        first = data[: len(data) // count]
        is_even = not offsets or offsets[0] == (np.arange(count + 1) * len(first)).tobytes()
        if is_even and data == first * count:
            return repeated(first, count)
    if field.kind == "bool":
        laid_out = pa.bool_()
    else:
        width = np.dtype(field.traits.cell_type).itemsize if field.traits.cell_type else field.width
        laid_out = pa.binary(width) if width else pa.large_binary()
    return column_of(field.kind, wrapped(laid_out, count, buffers))


def _number_array(kind: DataType, numbers: Numbers, valid: Numbers | None) -> Array:
    if kind.bit_width in (1, 64):
        return numbers_array(numbers, valid, kind)
    wide = numbers_array(numbers, valid)
    narrow = wide.cast(pa.int32()).view(kind) if kind == pa.date32() else wide.cast(kind)
    if kind == pa.float32() and np.isinf(numbers_of(narrow, "f")).sum() > np.isinf(numbers).sum():
        raise ValueError("a number is outside the range of float32")
    return narrow


def _strings_as(kind: DataType, offsets: Numbers, data: bytes) -> Array:
    return wrapped(kind, len(offsets) - 1, (None, offsets, data))


def _in_long_runs(kind: DataType, column: Column) -> Array | None:
    """Copies each run of equal strings at once. None unless the runs are long, as in keys."""
    numbers, rows = column.numbers, len(column.numbers)
    [changes] = (numbers[1:] != numbers[:-1]).nonzero()
    if column.valid is not None or len(changes) * _LONG_RUN > rows:
        return None
    edges = [0, *(changes + 1).tolist(), rows]
    counts = list(map(sub, edges[1:], edges))
    places, bounds = numbers[edges[:-1]].tolist(), column.offsets
    strings = [column.data[bounds[place] : bounds[place + 1]] for place in places]
    if len(sizes := set(map(len, strings))) == 1 and 0 not in sizes:
        offsets = np.arange(0, (rows + 1) * len(strings[0]), len(strings[0]))
    else:
        offsets = np.repeat([0, *map(len, strings)], [1, *counts]).cumsum()
    return _strings_as(kind, offsets, b"".join(map(mul, strings, counts)))


def array_of(kind: DataType, column: Column, encoded: bool) -> Array:
    """The cells as an array. Raises `ValueError` if one does not fit `kind`.

    If `encoded`, text and bytes are dictionary encoded.
    """
    if column.offsets is None:
        return _number_array(kind, column.numbers, column.valid)
    is_plain = kind in (pa.large_string(), pa.large_binary())
    strings = _strings_as(kind if is_plain else pa.large_binary(), column.offsets, column.data)
    strings.validate(full=True)  # Text must be UTF-8.
    places = numbers_array(column.numbers, column.valid)
    if not is_plain:
        storage = strings.take(places).cast(getattr(kind, "storage_type", kind))
        return storage if storage.type == kind else pa.ExtensionArray.from_storage(kind, storage)
    if encoded:
        return pa.DictionaryArray.from_arrays(places, strings, safe=False)
    return _in_long_runs(kind, column) or strings.take(places)
