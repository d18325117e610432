"""Finds the wanted columns in what `put_arrow` was given, and makes the items of `put_many`."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache
from itertools import chain, starmap
from types import NoneType
from typing import Any, NoReturn

import pyarrow as pa

from lexkey.arguments import row_count
from lexkey.arrow.column_type import COLUMN_ERRORS, WrongType
from lexkey.arrow.mapping import column_type
from lexkey.arrow.nested import map_maker
from lexkey.arrow.objects import NO_ARROW_TYPE, ObjectColumn
from lexkey.catalog.resolver import Resolved
from lexkey.errors import EncodeError, brief
from lexkey.values.codec import CODEC_ERRORS, RAW_BYTES, pack_message
from lexkey.values.map_class import members_getter
from lexkey.values.models import decoder_of

ColumnBatch = dict[str, Any]
"""Columns of one length by name. Each is an Arrow array, or a list of a pandas column's objects."""


def _places(owner: str, wanted: Collection[str], labels: Sequence[object]) -> list[int]:
    for name in wanted:
        if (count := labels.count(name)) > 1:
            raise EncodeError(f"{owner}: the data has {count} columns called {name!r}", field=name)
        if not count:
            raise EncodeError(
                f"{owner}: the data lacks the column {name!r}; it has {brief(tuple(labels))}",
                field=name,
            )
    return list(map(labels.index, wanted))


def _pandas_column(values: Any) -> Any:
    if getattr(values.dtype, "categories", values).dtype != object:
        array = pa.array(values, from_pandas=True)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    objects = values.astype(object).tolist()
    for place in values.isna().__array__().nonzero()[0]:
        if not isinstance(objects[place], Decimal):  # Its NaN is a value, and no gap.
            objects[place] = None
    if set(map(type, objects)) <= {str, NoneType}:
        with suppress(UnicodeError):
            return pa.array(objects, pa.large_string())
    return objects


def _pandas_batches(owner: str, frame: Any, wanted: Collection[str]) -> Iterator[ColumnBatch]:
    """pandas' own stream drops an index of consecutive numbers, and fails on unwanted columns."""
    labels = list(frame.columns)
    labels += [name for name in frame.index.names if name is not None and name not in labels]
    arrays = {}
    for name, place in zip(wanted, _places(owner, wanted, labels), strict=True):
        is_column = place < len(frame.columns)
        values = frame.iloc[:, place] if is_column else frame.index.get_level_values(name)
        try:
            arrays[name] = _pandas_column(values)
        except NO_ARROW_TYPE as error:
            raise EncodeError(
                f"{owner}: column {name!r} has no Arrow type: {error}", field=name
            ) from error
    return iter([arrays])


def is_frame(data: Any, library: str) -> bool:
    """Whether it is a `DataFrame` of that library, which this does not import."""
    return isinstance(data, getattr(sys.modules.get(library), "DataFrame", ()))


def _without_int128(frame: Any) -> Any:
    """Arrow has no integers of 128 bits. DuckDB gives its own as decimals too."""
    pl = sys.modules["polars"]
    wide = [name for name, kind in frame.schema.items() if str(kind).endswith("Int128")]
    try:
        return frame.cast(dict.fromkeys(wide, pl.Decimal(38, 0))) if wide else frame
    except pl.exceptions.PolarsError as error:
        raise pa.ArrowInvalid(error) from error


def stream_of(owner: str, data: Any) -> Any:
    """The data as a `RecordBatchReader`."""
    if isinstance(data, pa.RecordBatchReader):
        return data  # Through the C interface, its errors would lose their types.
    if not hasattr(data, "__arrow_c_stream__"):
        raise EncodeError(
            f"{owner}: expected a dataframe, or anything else with __arrow_c_stream__, "
            f"got a {type(data).__name__}"
        )
    try:
        if isinstance(data, pa.ChunkedArray) and pa.types.is_struct(data.type):
            data = pa.Table.from_struct_array(data)  # The C interface refuses a sliced chunk.
        elif is_frame(data, "polars"):
            data = _without_int128(data)
        return pa.RecordBatchReader.from_stream(data)
    except pa.ArrowException as error:
        raise EncodeError(f"{owner}: cannot read the data as Arrow columns: {error}") from error


def wanted_batches(owner: str, data: Any, wanted: Collection[str]) -> Iterator[ColumnBatch]:
    """Batches of just these columns. Raises `EncodeError` at once if one is not there."""
    if is_frame(data, "pandas"):
        return _pandas_batches(owner, data, wanted)
    if is_frame(data, "polars"):  # Its other columns may have types that Arrow lacks.
        data = data[:, _places(owner, wanted, data.columns)]
    stream = stream_of(owner, data)
    places = _places(owner, wanted, stream.schema.names)
    return (dict(zip(wanted, batch.select(places).columns, strict=True)) for batch in stream)


_SLICE_ROWS = 4096


class _Refusal(Exception):
    """Carries an `EncodeError`, whose `row` is a position in the whole stream, out of a write.

    A write sets the `row` of any `EncodeError` to the item that it has reached. Columns are
    converted many rows ahead of that item, so their errors must pass through it unchanged.
    """


@contextmanager
def column_refusals() -> Iterator[None]:
    """Take the items of `read_items` and `read_commits` inside this, to get their `EncodeError`."""
    try:
        yield
    except _Refusal as refusal:
        raise refusal.args[0] from refusal.__cause__


def _slices(
    batches: Iterable[ColumnBatch], batch_size: int | None
) -> Iterator[tuple[int, ColumnBatch]]:
    row = 0
    for batch in batches:
        start, length = 0, min(map(len, batch.values()))
        while start < length:
            size = min(_SLICE_ROWS, length - start)
            if batch_size is not None:
                size = min(size, batch_size - row % batch_size)
            yield row, {name: column[start : start + size] for name, column in batch.items()}
            start += size
            row += size


class _Converter:
    """Batches of a layout's columns to items."""

    def __init__(self, resolved: Resolved) -> None:
        layout, codec = resolved.layout, resolved.codec
        columns = {name: column_type(description) for name, description in codec.types.items()}
        self._layout = layout
        self._codec = codec
        self._columns = columns
        self._record = map_maker(columns)
        self._annotations = {**layout.flat.annotations, **codec.annotations}
        keys = {f.name: f for f in layout.keys.fields if layout.flat.value_name}
        self._objects = cache(
            lambda name: ObjectColumn(columns[name], self._annotations[name], keys.get(name))
        )

    def _refuse(self, name: str, row: int, problem: object) -> NoReturn:
        where = "" if isinstance(problem, WrongType) else f", row {row}"
        message = f"{self._layout.owner}: column {name!r}{where}: {problem}"
        raise _Refusal(EncodeError(message, field=name, row=row)) from None

    def _values(self, name: str, first_row: int, rows: ColumnBatch) -> list[Any]:
        array = rows[name]
        column = self._objects(name) if isinstance(array, list) else self._columns[name]
        try:
            return column.read(array)
        except COLUMN_ERRORS as error:
            for place in range(len(array)):  # Find the row, in a slice that is short.
                try:
                    column.read(array[place : place + 1])
                except COLUMN_ERRORS as found:
                    self._refuse(name, first_row + place, found)
            self._refuse(name, first_row, error)

    def _explain(self, row: int, stored: Any, error: Exception) -> NoReturn:
        """Find the column that a value or record was refused for."""
        layout = self._layout
        if layout.flat.value_name:
            self._refuse([*self._columns][-1], row, error)
        for name, value in zip(self._columns, members_getter(self._record)(stored), strict=True):
            try:
                decoder_of(self._annotations[name])(pack_message(value))
            except CODEC_ERRORS as cause:
                self._refuse(name, row, cause)
        raise _Refusal(EncodeError(f"{layout.owner}: row {row}: {error}", row=row)) from error

    def _declared(self, first_row: int, stored: list[Any]) -> list[Any]:
        """Values in their stored shape as the handle's own classes, their constraints checked."""
        values: list[Any] = []
        read, flat = self._codec.unchecked, self._layout.flat
        if flat.is_foreign:
            read = decoder_of(self._codec.annotations[flat.value_name or ""])
        try:
            values.extend(map(read, map(pack_message, stored)))
        except CODEC_ERRORS as error:  # `extend` has kept those before it.
            self._explain(first_row + len(values), stored[len(values)], error)
        return values

    def slices(self, data: Any, batch_size: int | None) -> Iterator[tuple[int, ColumnBatch]]:
        """Short runs of rows, each with the number of its first. No run spans two commits."""
        if batch_size is not None:
            batch_size = row_count("batch_size", batch_size, 1)
        return _slices(wanted_batches(self._layout.owner, data, self._columns), batch_size)

    def items(self, slices: Iterable[tuple[int, ColumnBatch]]) -> Iterator[Any]:
        return chain.from_iterable(starmap(self._items, slices))

    def _items(self, first_row: int, rows: ColumnBatch) -> Iterable[Any]:
        columns = [self._values(name, first_row, rows) for name in self._columns]
        if self._layout.flat.value_name is None:
            return self._declared(first_row, list(map(self._record, *columns)))
        *keys, values = columns
        if self._layout.flat.description != RAW_BYTES:
            values = self._declared(first_row, values)
        return zip(zip(*keys, strict=True), values, strict=True)


def read_items(resolved: Resolved, data: Any, batch_size: int | None) -> Iterator[Any]:
    """The stream's rows, lazily. A row is looked at only once the batches before it are taken."""
    converter = _Converter(resolved)
    return converter.items(converter.slices(data, batch_size))


def read_commits(
    resolved: Resolved, data: Any, batch_size: int | None
) -> Iterator[tuple[int, list[Any], Iterator[Any]]]:
    """For each commit in turn: its first row's number, its batches, and lazily their items."""
    converter = _Converter(resolved)

    def commit(slices: list[tuple[int, Any]]) -> tuple[int, list[Any], Iterator[Any]]:
        return slices[0][0], [batch for _, batch in slices], converter.items(slices)

    taken = []
    for row, batch in converter.slices(data, batch_size):
        taken.append((row, batch))
        if batch_size and (row + min(map(len, batch.values()))) % batch_size == 0:
            yield commit(taken)
            taken = []
    if taken:
        yield commit(taken)
