"""A packed name's rows as Arrow record batches, straight from the columns of its blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lexkey.arrow.buffers import taken
from lexkey.arrow.column_type import Array
from lexkey.arrow.export import Export, gathered
from lexkey.backends.contract import View, walk
from lexkey.packed.block import Block
from lexkey.packed.column import Column, array_of, joined
from lexkey.packed.parts import Loose, Part, key_column, rows_of_parts
from lexkey.packed.reading import PackedRows
from lexkey.packed.shape import Shape
from lexkey.structures.byte_range import ByteRange
from lexkey.values.codec import RAW_BYTES

BATCH_ROWS = 1 << 16


class _NotAColumn(Exception):
    """The parts do not hold a field as its type needs, so it must be decoded from their rows."""


def _array(field: Any, column: Column, encoded: bool) -> Array:
    try:
        array = array_of(field.type, column, encoded)
    except ValueError:
        raise _NotAColumn from None
    if array.null_count and not field.nullable:
        raise _NotAColumn
    return array


def _values(field: Any, parts: list[Part], member: str | None, kind: str, encoded: bool) -> Array:
    """One member of the values, or for None the values themselves, from columns of this kind."""
    # A field that takes any datetime has aware ones in its column; a class may ask for naive.
    if kind == "datetime" and not field.type.tz:
        raise _NotAColumn
    columns: dict[Block | Loose, Column] = {}
    for source in {part.source for part in parts}:
        names = source.members or (None,)
        if member not in names or source.kinds[place := names.index(member)] != kind:
            raise _NotAColumn
        columns[source] = source.value_column(place)
    slices = [(columns[source], start, stop) for source, start, stop in parts]
    return _array(field, joined(slices), encoded)


def _member(shape: Shape, field: Any, parts: list[Part], encoded: bool) -> Array:
    if not (kind := (shape.member_kinds or {}).get(field.name)):
        raise _NotAColumn
    return _values(field, parts, field.name, kind, encoded)


def _field(shape: Shape, field: Any, parts: list[Part], encoded: bool) -> Array:
    flat = shape.layout.flat
    if flat.value_name is None:
        return _member(shape, field, parts, encoded)
    if field.name != flat.value_name:
        return _array(field, key_column(parts, shape.key_places[field.name]), encoded)
    if shape.member_kinds is not None and pa.types.is_struct(field.type):
        arrays = [_member(shape, member, parts, False) for member in field.type]
        return pa.StructArray.from_arrays(arrays, fields=list(field.type))
    if not (shape.value_kind or flat.types[field.name] == RAW_BYTES):
        raise _NotAColumn
    return _values(field, parts, None, shape.value_kind, encoded)


def _arrays(shape: Shape, export: Export, parts: list[Part], encoded: bool) -> list[Array]:
    """The parts are in key order, and so are the arrays."""
    if all(type(part.source) is Loose for part in parts):
        return export.decode(*rows_of_parts(parts))
    arrays, decoded = [], None
    for place, field in enumerate(export.schema):
        try:
            arrays.append(_field(shape, field, parts, encoded))
        except _NotAColumn:
            decoded = decoded or export.decode(*rows_of_parts(parts))
            arrays.append(decoded[place])
    return arrays


def _measure(part: Part) -> tuple[int, int]:
    source, start, stop = part
    return stop - start, source.weight * (stop - start) // source.count


def read_batches(
    rows: View, export: Export, ranges: Iterable[ByteRange], reverse: bool, encoded: bool
) -> Iterator[Any]:
    """The columns of `export` for the rows in some ranges, which come in scan order.

    If `encoded`, strings may be dictionary encoded.
    """
    if not isinstance(rows, PackedRows):  # A `begin` transaction sees only rows.
        yield from export.batches(c for keys in ranges for c in walk(rows, *keys, reverse=reverse))
        return
    found = (part for keys in ranges for part in rows.parts(*keys, reverse))
    for parts in gathered(found, _measure, BATCH_ROWS):
        arrays = _arrays(rows.shape, export, parts[::-1] if reverse else parts, encoded)
        if reverse:
            arrays = [taken(array, np.arange(len(array) - 1, -1, -1)) for array in arrays]
        if encoded:
            yield pa.RecordBatch.from_arrays(arrays, names=export.schema.names)
        else:
            yield pa.RecordBatch.from_arrays(arrays, schema=export.schema)
