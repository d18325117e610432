"""Parquet files, through the Arrow streams of scans and `put_arrow`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from lexkey import Scan
from lexkey.cli.failure import Failure
from lexkey.cli.loading import Source
from lexkey.cli.terminal import Advance

try:
    import pyarrow
    import pyarrow.parquet
except ModuleNotFoundError as error:
    raise Failure(f"Parquet needs the module {error.name}: install lexkey[arrow]") from None

_GROUP_BYTES = 32 << 20


def write_parquet(scan: Scan[Any, Any], file: IO[bytes], advance: Advance) -> int:
    """Returns the number of rows. One row group at a time is in memory."""
    count = size = 0
    group: list[Any] = []
    with (
        pyarrow.RecordBatchReader.from_stream(scan) as batches,
        pyarrow.parquet.ParquetWriter(file, batches.schema) as writer,
    ):
        for batch in batches:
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
    def __init__(self, file: IO[bytes], target: Any) -> None:
        self._name, self._target = file.name, target
        with _reading(self._name):
            self._file = pyarrow.parquet.ParquetFile(file)
        self.count: int = self._file.metadata.num_rows
        self.advance: Advance = lambda _: None

    def runs(self, size: int) -> Iterator[Any]:
        # What is wrong with a whole column is not the fault of its first row.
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

    def place(self, row: Any, number: int) -> str:
        return f"row {number}"
