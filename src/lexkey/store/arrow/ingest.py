"""An Arrow stream as the items that `put_many` takes."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NoReturn

import msgspec
import pyarrow as pa

from lexkey.errors import EncodeError, brief
from lexkey.store.arguments import row_count
from lexkey.store.arrow.column_type import MISFITS, Array, ColumnType, WrongType
from lexkey.store.arrow.mapping import columns_of
from lexkey.store.layouts import KeyspaceLayout, Layout
from lexkey.store.type_restoration import restore
from lexkey.store.values import CODEC_ERRORS, RAW_BYTES, Reader, pack_message

_SLICE_ROWS = 4096


def _open(owner: str, data: Any) -> Any:
    if isinstance(data, pa.RecordBatchReader):
        return data  # Through the C interface, its errors would lose their types.
    if not hasattr(data, "__arrow_c_stream__"):
        raise EncodeError(
            f"{owner}: expected a dataframe, or anything else with __arrow_c_stream__, "
            f"got a {type(data).__name__}"
        )
    try:
        return pa.RecordBatchReader.from_stream(data)
    except (pa.ArrowException, OverflowError) as error:
        reason = "; ".join(map(str, error.args))
        raise EncodeError(f"{owner}: cannot read the data as Arrow columns: {reason}") from error


def _place_of(owner: str, name: str, schema: Any) -> int:
    places: list[int] = schema.get_all_field_indices(name)
    if len(places) > 1:
        raise EncodeError(f"{owner}: the data has {len(places)} columns called {name!r}")
    if not places:
        raise EncodeError(
            f"{owner}: the data lacks the column {name!r}; it has {brief(tuple(schema.names))}"
        )
    return places[0]


def _slices(batches: Iterable[Any], batch_size: int | None) -> Iterator[tuple[int, Any]]:
    """Short runs of rows, each with the number of its first. None spans two commits."""
    row = 0
    for batch in batches:
        start = 0
        while start < batch.num_rows:
            size = min(_SLICE_ROWS, batch.num_rows - start)
            if batch_size is not None:
                size = min(size, batch_size - row % batch_size)
            yield row, batch.slice(start, size)
            start += size
            row += size


def _first_misfit(column: ColumnType, array: Array) -> tuple[int, Exception | None]:
    start, stop, found = 0, len(array), None
    while start < stop:
        middle = start + (stop - start + 1) // 2
        try:
            column.read(array[start:middle])
            start = middle
        except MISFITS as error:
            found, stop = error, middle
            if stop - start == 1:
                break
    return start, found


class _Converter:
    """Slices of a stream with this schema to items."""

    def __init__(self, layout: Layout, codec: Reader, schema: Any) -> None:
        self._layout = layout
        self._codec = codec
        self._columns = columns_of(layout, codec)
        self._places = {name: _place_of(layout.owner, name, schema) for name in self._columns}

    def _refuse(self, name: str, row: int | None, problem: object) -> NoReturn:
        where = "" if row is None else f", row {row}"
        raise EncodeError(f"{self._layout.owner}: column {name!r}{where}: {problem}") from None

    def _values(self, name: str, first_row: int, rows: Any) -> list[Any]:
        column, array = self._columns[name], rows.column(self._places[name])
        try:
            return column.read(array)
        except WrongType as error:
            self._refuse(name, None, error)
        except MISFITS as error:
            place, found = _first_misfit(column, array)
            self._refuse(name, first_row + place, found or error)

    def _explain(self, row: int, stored: Any, error: Exception) -> NoReturn:
        """Find the column that a value or record was refused for."""
        layout = self._layout
        if isinstance(layout, KeyspaceLayout):
            self._refuse([*self._columns][-1], row, error)
        for name, value in stored.items():
            try:
                msgspec.msgpack.decode(pack_message(value), type=restore(layout.fields[name].type))
            except CODEC_ERRORS as cause:
                self._refuse(name, row, cause)
        raise EncodeError(f"{layout.owner}: row {row}: {error}") from error

    def _declared(self, first_row: int, stored: Iterable[Any]) -> list[Any]:
        """Values in their stored shape as the handle's own classes, with its constraints checked."""
        decode = self._codec.unchecked
        values: list[Any] = []
        for value in stored:
            try:
                values.append(decode(pack_message(value)))
            except CODEC_ERRORS as error:
                self._explain(first_row + len(values), value, error)
        return values

    def items(self, first_row: int, rows: Any) -> Iterable[Any]:
        columns = [self._values(name, first_row, rows) for name in self._columns]
        if not isinstance(self._layout, KeyspaceLayout):
            names = list(self._columns)
            records = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
            return self._declared(first_row, records)
        *keys, values = columns
        if self._layout.entry.value != RAW_BYTES:
            values = self._declared(first_row, values)
        return zip(zip(*keys, strict=True), values, strict=True)


def read_items(bound: tuple[Layout, Reader], data: Any, batch_size: int | None) -> Iterator[Any]:
    """The stream's rows, lazily. A row is looked at only once the batches before it are taken."""
    layout, codec = bound
    size = None if batch_size is None else row_count("batch_size", batch_size, 1)
    stream = _open(layout.owner, data)
    converter = _Converter(layout, codec, stream.schema)
    return chain.from_iterable(converter.items(*each) for each in _slices(stream, size))
