"""Writes Parquet, from the Arrow stream of a scan. Importing this checks for pyarrow."""

import re
from collections.abc import Iterator
from typing import IO, Any

from lexkey import Scan
from lexkey.cli import interrupts
from lexkey.cli.failure import Failure
from lexkey.cli.terminal import Advance

try:
    import pyarrow
    import pyarrow.compute as pc
    import pyarrow.parquet
except ModuleNotFoundError as error:
    raise Failure(f"Parquet needs the module {error.name}: install lexkey[arrow]") from None

__all__ = ["pc", "pyarrow", "write_parquet"]

_GROUP_BYTES = 32 << 20


def _batches(stream: Any) -> Iterator[Any]:
    """An exception loses its type in Arrow's C interface, and gains a traceback in its message."""
    while True:
        try:
            with interrupts.postponed():
                batch = next(stream, None)
        except (pyarrow.ArrowException, OSError) as error:
            cause = str(error).partition(". Detail: Python exception")[0]
            raise Failure(re.sub(r"^(Invalid|IOError|Unknown error): ", "", cause)) from None
        if batch is None:
            return
        yield batch


def write_parquet(scan: Scan[Any, Any], file: IO[bytes], advance: Advance) -> int:
    """Returns the number of rows. One row group at a time is in memory."""
    count = size = 0
    group: list[Any] = []
    with (
        pyarrow.RecordBatchReader.from_stream(scan) as stream,
        pyarrow.parquet.ParquetWriter(file, stream.schema) as writer,
    ):
        for batch in _batches(stream):
            group.append(batch)
            count, size = count + len(batch), size + batch.nbytes
            if size >= _GROUP_BYTES:
                writer.write_table(pyarrow.Table.from_batches(group))
                group, size = [], 0
            advance(len(batch))
        if group:
            writer.write_table(pyarrow.Table.from_batches(group))
    return count
