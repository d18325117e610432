"""An Arrow stream as the items that `put_many` takes."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NoReturn

import msgspec

from lexkey.arguments import row_count
from lexkey.arrow.column_type import MISFITS, Array, ColumnType, WrongType
from lexkey.arrow.mapping import column_type
from lexkey.arrow.nested import map_maker
from lexkey.arrow.sources import wanted_batches
from lexkey.catalog.layouts import KeyspaceLayout, Layout
from lexkey.catalog.resolver import Resolved
from lexkey.errors import EncodeError
from lexkey.values.codec import CODEC_ERRORS, RAW_BYTES, Reader, pack_message

_SLICE_ROWS = 4096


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
    """Record batches of a layout's columns to items."""

    def __init__(self, layout: Layout, codec: Reader, columns: dict[str, ColumnType]) -> None:
        self._layout = layout
        self._codec = codec
        self._columns = columns
        self._record = map_maker(columns)

    def _refuse(self, name: str, row: int | None, problem: object) -> NoReturn:
        where = "" if row is None else f", row {row}"
        raise EncodeError(f"{self._layout.owner}: column {name!r}{where}: {problem}") from None

    def _values(self, name: str, first_row: int, rows: Any) -> list[Any]:
        column, array = self._columns[name], rows.column(name)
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
        for name, value in zip(self._columns, msgspec.structs.astuple(stored), strict=True):
            try:
                msgspec.msgpack.decode(pack_message(value), type=layout.flat.annotations[name])
            except CODEC_ERRORS as cause:
                self._refuse(name, row, cause)
        raise EncodeError(f"{layout.owner}: row {row}: {error}") from error

    def _declared(self, first_row: int, stored: list[Any]) -> list[Any]:
        """Values in their stored shape as the handle's own classes, their constraints checked."""
        values: list[Any] = []
        try:
            values.extend(map(self._codec.unchecked, map(pack_message, stored)))
        except CODEC_ERRORS as error:  # `extend` has kept those before it.
            self._explain(first_row + len(values), stored[len(values)], error)
        return values

    def items(self, first_row: int, rows: Any) -> Iterable[Any]:
        columns = [self._values(name, first_row, rows) for name in self._columns]
        if not isinstance(self._layout, KeyspaceLayout):
            return self._declared(first_row, list(map(self._record, *columns)))
        *keys, values = columns
        if self._layout.definition.value != RAW_BYTES:
            values = self._declared(first_row, values)
        return zip(zip(*keys, strict=True), values, strict=True)


def read_items(resolved: Resolved, data: Any, batch_size: int | None) -> Iterator[Any]:
    """The stream's rows, lazily. A row is looked at only once the batches before it are taken."""
    layout, codec = resolved.layout, resolved.codec
    size = None if batch_size is None else row_count("batch_size", batch_size, 1)
    columns = {name: column_type(description) for name, description in codec.types.items()}
    batches = wanted_batches(layout.owner, data, columns)
    converter = _Converter(layout, codec, columns)
    return chain.from_iterable(converter.items(*each) for each in _slices(batches, size))


def read_commits(
    resolved: Resolved, data: Any, batch_size: int | None
) -> Iterator[tuple[int, list[Any], Iterator[Any]]]:
    """For each commit in turn: its first row's number, its batches, and lazily their items."""
    layout, codec = resolved.layout, resolved.codec
    size = None if batch_size is None else row_count("batch_size", batch_size, 1)
    columns = {name: column_type(description) for name, description in codec.types.items()}
    converter, any_name = _Converter(layout, codec, columns), next(iter(columns))

    def commit(slices: list[tuple[int, Any]]) -> tuple[int, list[Any], Iterator[Any]]:
        items = chain.from_iterable(converter.items(*each) for each in slices)
        return slices[0][0], [batch for _, batch in slices], items

    taken = []
    for row, batch in _slices(wanted_batches(layout.owner, data, columns), size):
        taken.append((row, batch))
        if size and (row + len(batch[any_name])) % size == 0:
            yield commit(taken)
            taken = []
    if taken:
        yield commit(taken)
