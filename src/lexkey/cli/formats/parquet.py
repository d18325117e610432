"""Parquet files, through the Arrow streams of scans and `put_arrow`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from lexkey import Database, Scan
from lexkey.cli import interrupts
from lexkey.cli.display.terminal import Advance
from lexkey.cli.failure import Failure
from lexkey.cli.formats.loading import Source

try:
    import pyarrow
    import pyarrow.parquet
except ModuleNotFoundError as error:
    raise Failure(f"Parquet needs the module {error.name}: install lexkey[arrow]") from None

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


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise Failure(f"cannot read {name} as Parquet: {error}") from None


class ParquetRows(Source):
    def __init__(self, file: IO[bytes], db: Database, name: str) -> None:
        self._name, self._target = file.name, db[name]
        with _reading(self._name):
            self._file = pyarrow.parquet.ParquetFile(file)
        known = {field.name for field in db.describe(name).fields}
        for column in self._file.schema_arrow.names:
            # `put_arrow` would pass over it. Only the row labels that pandas adds are no loss.
            if column not in known and not column.startswith("__index_level_"):
                raise Failure(f"column {column!r}: there is no such field")
        self.count: int = self._file.metadata.num_rows
        self.advance: Advance = lambda _: None

    def runs(self, size: int) -> Iterator[Any]:
        # A missing column is not the fault of the first row, and is one in an empty file too.
        self.put(self._file.schema_arrow.empty_table())
        batches = self._file.iter_batches(min(size, self.count + 1))
        while True:
            with _reading(self._name):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch
            self.advance(len(batch))

    def put(self, run: Any) -> None:
        self._target.put_arrow(run)

    def blame(self, row: Any, number: int, refusal: Exception) -> str:
        # `put_arrow` saw only this row, so its own number for it would mislead.
        return f"row {number}: {re.sub(r'[,:] row 0(?=:)', '', str(refusal), count=1)}"
