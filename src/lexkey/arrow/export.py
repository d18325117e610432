"""A scan's rows as Arrow record batches."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa

from lexkey.arrow.decoding import row_decoder
from lexkey.arrow.kernel import total_size
from lexkey.arrow.mapping import columns_of
from lexkey.catalog.resolver import Resolved

BATCH_ROWS = 2048
BATCH_BYTES = 8 << 20
"""A batch ends with the engine's chunk that takes it to either limit. Many more rows, and
their stored bytes would have left the processor's cache before they are decoded."""

Rows = tuple[list[bytes], list[bytes]]


def _gathered(chunks: Iterator[Rows]) -> Iterator[Rows]:
    keys: list[bytes] = []
    values: list[bytes] = []
    size = 0
    for more_keys, more_values in chunks:
        keys += more_keys
        values += more_values
        size += total_size(more_keys) + total_size(more_values)
        if len(keys) >= BATCH_ROWS or size >= BATCH_BYTES:
            yield keys, values
            keys, values, size = [], [], 0
    if keys:
        yield keys, values


def _batches(
    resolved: Resolved, chunks: Generator[Rows, None, None]
) -> tuple[Any, Generator[Any, None, None]]:
    """The schema, and the batches. Ending, closing or dropping them frees the scan's moment."""
    layout, reader = resolved.layout, resolved.codec
    columns = columns_of(layout, reader)
    schema = pa.schema([column.arrow_field(name) for name, column in columns.items()])

    def batches() -> Generator[Any, None, None]:
        with closing(chunks):
            decode = row_decoder(layout, columns)
            for keys, values in _gathered(chunks):
                yield pa.RecordBatch.from_arrays(decode(keys, values), schema=schema)

    return schema, batches()


def scan_to_table(resolved: Resolved, chunks: Generator[Rows, None, None]) -> Any:
    schema, batches = _batches(resolved, chunks)
    return pa.Table.from_batches(batches, schema)


def scan_to_stream(
    resolved: Resolved, chunks: Generator[Rows, None, None], requested_schema: object
) -> object:
    reader = pa.RecordBatchReader.from_batches(*_batches(resolved, chunks))
    return reader.__arrow_c_stream__(requested_schema)
