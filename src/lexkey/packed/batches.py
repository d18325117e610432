"""A packed name's rows as Arrow record batches, straight from the columns of its blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lexkey.arrow.buffers import numbers_array
from lexkey.arrow.column_type import Array
from lexkey.arrow.decoding import Decode
from lexkey.backends.contract import View, walk
from lexkey.packed.column import array_of
from lexkey.packed.reading import PackedRows, Part
from lexkey.packed.shape import Shape
from lexkey.structures.byte_range import ByteRange
from lexkey.values.codec import RAW_BYTES

BATCH_ROWS = 1 << 16
BATCH_BYTES = 8 << 20
"""A batch ends with the block that takes it to either limit."""


class _NotAColumn(Exception):
    """The blocks do not hold a field as its type needs, so it must be decoded from their rows."""


class _Joiner:
    """Makes one batch of parts of blocks whose values have the same columns."""

    def __init__(self, shape: Shape, schema: Any, decode: Decode, encoded: bool) -> None:
        self._shape, self._decode, self._encoded = shape, decode, encoded
        self._fields = list(schema)
        self._value_name = shape.layout.flat.value_name
        self._key_places = {field.name: place for place, field in enumerate(shape.key_fields)}

    def _joined(self, field: Any, parts: list[Part], method: str, place: int) -> Array:
        columns = []
        for block, start, stop in parts:
            column = getattr(block, method)(place)
            columns.append(
                column if stop - start == block.count else column.rows(slice(start, stop))
            )
        try:
            array = array_of(field.type, columns, self._encoded)
        except ValueError:
            raise _NotAColumn from None
        if array.null_count and not field.nullable:
            raise _NotAColumn
        return array

    def _value(self, field: Any, parts: list[Part], place: int, wanted: str) -> Array:
        block = parts[0].block
        # A field that takes any datetime has aware ones in its column; a class may ask for naive.
        if block.kinds[place] != wanted or (wanted == "datetime" and not field.type.tz):
            raise _NotAColumn
        return self._joined(field, parts, "value_column", place)

    def _member(self, field: Any, parts: list[Part]) -> Array:
        members, kinds = parts[0].block.members or (), self._shape.member_kinds or {}
        if field.name not in members or not kinds.get(field.name):
            raise _NotAColumn
        return self._value(field, parts, members.index(field.name), kinds[field.name])

    def _array(self, field: Any, parts: list[Part]) -> Array:
        shape, block = self._shape, parts[0].block
        if self._value_name is None:
            return self._member(field, parts)
        if field.name != self._value_name:
            return self._joined(field, parts, "key_column", self._key_places[field.name])
        if block.members is not None and pa.types.is_struct(field.type):
            members = list(field.type)
            plain = _Joiner(shape, members, self._decode, False)
            arrays = [plain._member(member, parts) for member in members]
            return pa.StructArray.from_arrays(arrays, fields=members)
        is_raw = shape.layout.flat.types[field.name] == RAW_BYTES
        if block.members is not None or not (shape.value_kind or is_raw):
            raise _NotAColumn
        return self._value(field, parts, 0, shape.value_kind)

    def _decoded(self, parts: list[Part]) -> list[Array]:
        keys: list[bytes] = []
        values: list[bytes] = []
        for block, start, stop in parts:
            keys += block.keys(start, stop)
            values += block.values(start, stop)
        return self._decode(keys, values)

    def arrays(self, parts: list[Part]) -> list[Array]:
        """The parts are in key order, and so are the arrays."""
        arrays, decoded = [], None
        for place, field in enumerate(self._fields):
            try:
                arrays.append(self._array(field, parts))
            except _NotAColumn:
                decoded = decoded or self._decoded(parts)
                arrays.append(decoded[place])
        return arrays


def _gathered(runs: Iterable[Any]) -> Iterator[Any]:
    """The runs, with neighbouring parts that have the same columns put together in lists."""
    parts: list[Part] = []
    rows = size = 0
    for run in runs:
        block = run.block if type(run) is Part else None
        if parts and (
            block is None
            or rows >= BATCH_ROWS
            or size >= BATCH_BYTES
            or (block.members, block.kinds) != (parts[0].block.members, parts[0].block.kinds)
        ):
            yield parts
            parts, rows, size = [], 0, 0
        if block is None:
            yield run
        else:
            parts.append(run)
            rows, size = rows + run.stop - run.start, size + block.weight
    if parts:
        yield parts


def read_batches(
    rows: View,
    schema: Any,
    decode: Decode,
    ranges: Iterable[ByteRange],
    reverse: bool,
    encoded: bool = False,
) -> Iterator[Any]:
    """The fields of `schema` for the rows in some ranges, which come in scan order.

    `decode` makes those arrays of stored keys and values. It is used for loose rows, and for
    fields that blocks do not hold as columns. If `encoded`, strings may be run-end encoded.
    """
    if not isinstance(rows, PackedRows):
        for keys in ranges:
            for chunk in walk(rows, *keys, reverse=reverse):
                yield pa.RecordBatch.from_arrays(decode(*chunk), schema=schema)
        return
    # Arrow cannot reorder an array of runs.
    joiner = _Joiner(rows.shape, schema, decode, encoded and not reverse)
    for run in _gathered(run for keys in ranges for run in rows.runs(*keys, reverse)):
        if type(run) is not list:
            arrays = decode(*run)
        elif reverse:
            backwards = numbers_array(np.arange(sum(p.stop - p.start for p in run) - 1, -1, -1))
            arrays = [array.take(backwards) for array in joiner.arrays(run[::-1])]
        else:
            arrays = joiner.arrays(run)
        if encoded:
            yield pa.RecordBatch.from_arrays(arrays, names=schema.names)
        else:
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)
