"""Writes Parquet, and reads Arrow tables as rows. Importing this checks for pyarrow."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import IO, Any

import msgspec

import lexkey
from lexkey import Scan
from lexkey.cli import interrupts
from lexkey.cli.failure import Failure
from lexkey.cli.terminal import working

try:
    import pyarrow
    import pyarrow.compute as pc
    import pyarrow.parquet
except ModuleNotFoundError as error:
    raise Failure(f"Parquet needs the module {error.name}: install lexkey[arrow]") from None

__all__ = ["flat_rows", "numbered", "pc", "pyarrow", "refuse_rounding", "write_parquet"]

_GROUP_BYTES = 32 << 20


def numbered(rows: Any, field: str, start: int) -> Any:
    numbers = pyarrow.array(range(start, start + len(rows)), pyarrow.int64())
    return rows.add_column(0, field, numbers)


def flat_rows(rows: Any, types: Mapping[str, Any]) -> list[dict[str, Any]]:
    """An Arrow table's values as `put_arrow` would store them, which only the library can tell."""
    number = "n" * (max(map(len, types)) + 1)
    known = {name: types[name] for name in rows.column_names}
    with lexkey.open(":memory:") as db:
        table = db.table_from("file", numbered(rows, number, 0), key=number, types=known)
        return [dict(zip(known, row, strict=True)) for row in table.scan().select(*known)]


def _batches(stream: Any) -> Iterator[Any]:
    """The stream's batches, with its errors as `Failure` and signals held back while it reads.

    Through Arrow's C interface an exception loses its type, and gains a traceback in its message.
    """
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


def _numbers(value: Any) -> Iterator[float]:
    """The numbers at any depth of a value, without NaN."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    if isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif isinstance(value, int | float) and value == value:
        yield value


def refuse_rounding(scan: Scan[Any, Any]) -> None:
    """Raise `Failure` if a stored `F32`, which keeps 64 bits, would change in a column of 32."""
    with pyarrow.RecordBatchReader.from_stream(scan) as stream:
        narrow = [field.name for field in stream.schema if "float" in str(field.type)]
    for name in narrow:
        with (
            pyarrow.RecordBatchReader.from_stream(scan.select(name)) as stream,
            closing(iter(scan.select(name))) as stored,
        ):
            for batch in _batches(stream):
                exported = Counter(_numbers(batch[0].to_pylist()))
                if exported - Counter(_numbers(list(islice(stored, len(batch))))):
                    raise Failure(
                        f"this format cannot hold the numbers in field {name!r}, which it would "
                        "round to 32 bits; dump JSON Lines, or use --raw to round them"
                    )


def write_parquet(scan: Scan[Any, Any], file: IO[bytes], title: str) -> int:
    """Returns the number of rows. One row group at a time is in memory."""
    count = size = 0
    group: list[Any] = []
    with (
        working(title, "rows", scan.count) as advance,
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
