"""Stored rows to Arrow arrays: through the kernel where it knows the type, else through msgspec."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import msgspec
import pyarrow as pa

from lexkey.arrow.column_type import MISFITS, Array, ColumnType
from lexkey.arrow.kernel import Buffers, KeyColumns, ValueColumns
from lexkey.arrow.nested import Struct, map_annotation, member_values
from lexkey.catalog.layouts import Layout
from lexkey.errors import EncodeError
from lexkey.values.codec import RAW_BYTES, Reader
from lexkey.values.description import Description

Decode = Callable[[list[bytes], list[bytes]], list[Array]]
"""Stored keys and values to an array for each column."""


def _wrap(column: ColumnType, rows: int, buffers: Buffers) -> Array:
    wrapped = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return pa.Array.from_buffers(column.arrow, rows, wrapped)


def _build(column: ColumnType, values: list[Any], place: str, field: str) -> Array:
    try:
        return column.build(values)
    except MISFITS as error:
        raise EncodeError(f"{place}: {error}", field=field) from None


def _reader(owner: str, annotation: Any) -> Reader:
    return Reader(owner, msgspec.msgpack.Decoder(annotation).decode)


class _MapDecoder:
    """Stored maps to an array for each member. `column` is the one that holds them, if any."""

    def __init__(
        self,
        owner: str,
        column: str | None,
        members: dict[str, ColumnType],
        defaults: Mapping[str, bytes],
    ) -> None:
        self._members = members
        self._column = column
        self._label = f"{owner}: column" + (f" {column!r}: field" if column else "")
        decoded = {
            name: _reader(owner, members[name].annotation).decode(default)
            for name, default in defaults.items()
        }
        fields = [field for name in members if (field := members[name].kernel_field(name))]
        self._scalars = [field.name for field in fields]
        self._kernel = ValueColumns(fields, [defaults.get(name) for name in self._scalars])
        others = {name: member for name, member in members.items() if member.kind is None}
        self._read_others = _reader(owner, map_annotation(others, decoded))
        self._read_all = _reader(owner, map_annotation(members, decoded))

    def __call__(self, stored: list[bytes]) -> list[Array]:
        buffers = self._kernel.read(stored)
        done = {} if buffers is None else dict(zip(self._scalars, buffers, strict=True))
        rows = []
        if len(done) < len(self._members):
            rows = (self._read_others if done else self._read_all).decode_many(stored)
        arrays, places = [], count()
        for name, member in self._members.items():
            if name in done:
                arrays.append(_wrap(member, len(stored), done[name]))
            else:
                values = member_values(rows, next(places))
                arrays.append(
                    _build(member, values, f"{self._label} {name!r}", self._column or name)
                )
        return arrays


def _value_decoder(
    owner: str, name: str, column: ColumnType, description: Description
) -> Callable[[list[bytes]], Array]:
    if description == RAW_BYTES:
        return column.build
    if isinstance(column, Struct) and not column.as_tuple and not column.nullable:
        members = _MapDecoder(owner, name, column.members, {})
        return lambda stored: pa.StructArray.from_arrays(members(stored), fields=list(column.arrow))
    field = column.kernel_field(name)
    kernel = field and ValueColumns([field])
    reader = _reader(owner, column.annotation)

    def decode(stored: list[bytes]) -> Array:
        if kernel and (buffers := kernel.read(stored)):
            return _wrap(column, len(stored), buffers[0])
        return _build(column, reader.decode_many(stored), f"{owner}: column {name!r}", name)

    return decode


def row_decoder(layout: Layout, columns: dict[str, ColumnType]) -> Decode:
    """It raises `DecodeError` for a damaged row, and `EncodeError` if Arrow would change one."""
    if (value_name := layout.flat.value_name) is None:
        stored = {name: layout.flat.defaults.get(name) for name in columns}
        defaults = {name: default for name, default in stored.items() if default is not None}
        records = _MapDecoder(layout.owner, None, columns, defaults)
        return lambda _, values: records(layout.flat.filled(values))

    key_names = [field.name for field in layout.keys.fields]
    key_kernel = KeyColumns(layout.keys.fields, layout.keys.prefix)
    if value_name in columns:
        read_values = _value_decoder(
            layout.owner, value_name, columns[value_name], layout.flat.description
        )

    def decode(keys: list[bytes], values: list[bytes]) -> list[Array]:
        parts = (
            {}
            if list(columns) == [value_name]
            else dict(zip(key_names, key_kernel.read(keys), strict=True))
        )
        return [
            _wrap(column, len(keys), parts[name])
            if name in parts
            else read_values(layout.flat.filled(values))
            for name, column in columns.items()
        ]

    return decode
