"""Stored rows as Arrow record batches."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from importlib import import_module
from typing import Any

import pyarrow as pa

from lexkey.arrow.decoding import row_decoder
from lexkey.arrow.kernel import total_size
from lexkey.arrow.mapping import column_type, columns_of
from lexkey.arrow.numbers import DECIMAL_LABEL
from lexkey.catalog.resolver import Resolved

BATCH_ROWS = 2048
BATCH_BYTES = 8 << 20
"""A batch ends with the engine's chunk that takes it to either limit. Many more rows, and
their stored bytes would have left the processor's cache before they are decoded."""

Rows = tuple[list[bytes], list[bytes]]


def _gathered(chunks: Iterable[Rows]) -> Iterator[Rows]:
    keys: list[bytes] = []
    values: list[bytes] = []
    size = 0
    for more_keys, more_values in chunks:
        if not keys and len(more_keys) >= BATCH_ROWS:
            yield more_keys, more_values
            continue
        keys += more_keys
        values += more_values
        size += total_size(more_keys) + total_size(more_values)
        if len(keys) >= BATCH_ROWS or size >= BATCH_BYTES:
            yield keys, values
            keys, values, size = [], [], 0
    if keys:
        yield keys, values


class Export:
    """A column for each of some distinct fields of the flat row, or for all that a handle has."""

    def __init__(self, resolved: Resolved, names: Sequence[str] | None = None) -> None:
        layout = resolved.layout
        columns = columns_of(layout, resolved.codec)
        if names is not None:
            columns = {n: columns.get(n) or column_type(layout.flat.types[n]) for n in names}
        self.schema = pa.schema([column.arrow_field(name) for name, column in columns.items()])
        self.decode = row_decoder(layout, columns)

    def batches(self, chunks: Iterable[Rows]) -> Iterator[Any]:
        """`chunks` has the rows' stored keys and values."""
        for keys, values in _gathered(chunks):
            yield pa.RecordBatch.from_arrays(self.decode(keys, values), schema=self.schema)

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
