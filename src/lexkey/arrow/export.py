"""Stored rows to Arrow record batches: by the kernel where it knows the type, else by msgspec."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from importlib import import_module
from itertools import count
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from lexkey.arrow.buffers import wrapped
from lexkey.arrow.column_type import COLUMN_ERRORS, Array, ColumnType
from lexkey.arrow.kernel import KeyColumns, ValueColumns, total_size
from lexkey.arrow.mapping import column_type
from lexkey.arrow.nested import Struct, map_annotation, member_values
from lexkey.arrow.scalars import holds_decimals
from lexkey.catalog.layouts import Layout
from lexkey.catalog.resolver import Resolved
from lexkey.errors import EncodeError
from lexkey.values.codec import RAW_BYTES, Reader
from lexkey.values.description import Description

BATCH_ROWS = 2048
"""With many more, the rows' stored bytes would leave the processor's cache before being decoded."""
BATCH_BYTES = 8 << 20

Rows = tuple[list[bytes], list[bytes]]
_T = TypeVar("_T")


def _build(column: ColumnType, values: list[Any], place: str, field: str) -> Array:
    try:
        return column.build(values)
    except COLUMN_ERRORS as error:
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
                arrays.append(wrapped(member.arrow, len(stored), done[name]))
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
            return wrapped(column.arrow, len(stored), buffers[0])
        return _build(column, reader.decode_many(stored), f"{owner}: column {name!r}", name)

    return decode


def _row_decoder(layout: Layout, columns: dict[str, ColumnType]) -> Callable[..., list[Array]]:
    """A function from stored keys and values to an array for each column.

    It raises `DecodeError` for a damaged row, and `EncodeError` if Arrow would change a value.
    """
    if (value_name := layout.flat.value_name) is None:
        defaults = {name: each for name, each in layout.flat.defaults.items() if name in columns}
        records = _MapDecoder(layout.owner, None, columns, defaults)
        return lambda _, values: records(layout.flat.filled(values))

    key_names = [field.name for field in layout.keys.fields]
    key_kernel = KeyColumns(layout.keys.fields, layout.keys.prefix)
    needs_keys = list(columns) != [value_name]
    if value_name in columns:
        read_values = _value_decoder(
            layout.owner, value_name, columns[value_name], layout.flat.description
        )

    def decode(keys: list[bytes], values: list[bytes]) -> list[Array]:
        parts = dict(zip(key_names, key_kernel.read(keys), strict=True)) if needs_keys else {}
        return [
            wrapped(column.arrow, len(keys), parts[name])
            if name in parts
            else read_values(layout.flat.filled(values))
            for name, column in columns.items()
        ]

    return decode


def gathered(
    items: Iterable[_T], measure: Callable[[_T], tuple[int, int]], enough_rows: int
) -> Iterator[list[_T]]:
    """Consecutive items in lists. `measure` gives the rows and the bytes of an item.

    A list ends with the item that takes it to `enough_rows` or to `BATCH_BYTES`.
    """
    held: list[_T] = []
    rows = size = 0
    for item in items:
        held.append(item)
        more_rows, more_bytes = measure(item)
        rows, size = rows + more_rows, size + more_bytes
        if rows >= enough_rows or size >= BATCH_BYTES:
            yield held
            held, rows, size = [], 0, 0
    if held:
        yield held


def measure_rows(rows: Rows) -> tuple[int, int]:
    return len(rows[0]), total_size(rows[0]) + total_size(rows[1])


def joined_rows(chunks: Sequence[Rows]) -> Rows:
    if len(chunks) == 1:
        return chunks[0]
    joined: Rows = ([], [])
    for keys, values in chunks:
        joined[0].extend(keys)
        joined[1].extend(values)
    return joined


class Export:
    """Stored rows as Arrow columns: those in `names`, or else all that the handle has."""

    def __init__(self, resolved: Resolved, names: Sequence[str] | None = None) -> None:
        layout = resolved.layout
        # The types are the catalog's and not the handle's, since only those fit every row.
        names = list(resolved.codec.types) if names is None else names
        columns = {name: column_type(layout.flat.types[name]) for name in names}
        self.schema = pa.schema([column.arrow_field(name) for name, column in columns.items()])
        self.decode = layout.keys.naming_rows(_row_decoder(layout, columns))

    def batches(self, chunks: Iterable[Rows]) -> Iterator[Any]:
        """`chunks` has the rows' stored keys and values."""
        return map(self._batch, gathered(chunks, measure_rows, BATCH_ROWS))

    def _batch(self, chunks: list[Rows]) -> Any:
        return pa.RecordBatch.from_arrays(self.decode(*joined_rows(chunks)), schema=self.schema)

    def table(self, batches: Iterable[Any]) -> Any:
        return pa.Table.from_batches(batches, self.schema)

    def stream(self, batches: Iterable[Any], requested_schema: object) -> object:
        reader = pa.RecordBatchReader.from_batches(self.schema, batches)
        return reader.__arrow_c_stream__(requested_schema)


def table_to_pandas(table: Any) -> Any:
    """Arrow alone would turn integers beside a null into floats, and leave Decimals as text."""
    frame = table.to_pandas()
    pd = import_module("pandas")
    for field, column in zip(table.schema, table.columns, strict=True):
        if holds_decimals(field):
            numbers = [text and Decimal(text) for text in column.to_pylist()]
            frame[field.name] = pd.Series(numbers, dtype=object)
        elif field.nullable and (pa.types.is_integer(field.type) or field.type == pa.bool_()):
            name = str(field.type).replace("uint", "UInt").replace("int", "Int")
            dtype = pd.BooleanDtype() if name == "bool" else pd.api.types.pandas_dtype(name)
            frame[field.name] = column.to_pandas(types_mapper={field.type: dtype}.get)
    return frame
