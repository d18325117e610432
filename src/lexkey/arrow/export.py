"""Stored rows as Arrow record batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from importlib import import_module
from typing import Any, TypeVar

import pyarrow as pa

from lexkey.arrow.decoding import row_decoder
from lexkey.arrow.kernel import total_size
from lexkey.arrow.mapping import column_type, columns_of
from lexkey.arrow.numbers import DECIMAL_LABEL
from lexkey.catalog.resolver import Resolved

BATCH_ROWS = 2048
"""With many more, the rows' stored bytes would leave the processor's cache before being decoded."""
BATCH_BYTES = 8 << 20

Rows = tuple[list[bytes], list[bytes]]
_T = TypeVar("_T")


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
    """A column for each of some distinct fields of the flat row, or for all that a handle has."""

    def __init__(self, resolved: Resolved, names: Sequence[str] | None = None) -> None:
        layout = resolved.layout
        columns = columns_of(layout, resolved.codec)
        if names is not None:
            columns = {n: columns.get(n) or column_type(layout.flat.types[n]) for n in names}
        self.schema = pa.schema([column.arrow_field(name) for name, column in columns.items()])
        self.decode = layout.keys.naming_rows(row_decoder(layout, columns))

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
        if field.metadata == DECIMAL_LABEL:
            numbers = [text and Decimal(text) for text in column.to_pylist()]
            frame[field.name] = pd.Series(numbers, dtype=object)
        elif field.nullable and (pa.types.is_integer(field.type) or field.type == pa.bool_()):
            name = str(field.type).replace("uint", "UInt").replace("int", "Int")
            dtype = pd.BooleanDtype() if name == "bool" else pd.api.types.pandas_dtype(name)
            frame[field.name] = column.to_pandas(types_mapper={field.type: dtype}.get)
    return frame
