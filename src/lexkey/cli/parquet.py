"""Writes Parquet, from the Arrow stream of a scan. Importing this checks for pyarrow."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any

import msgspec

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

__all__ = ["pc", "pyarrow", "refuse_rounding", "write_parquet"]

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


def _numbers(value: Any) -> set[float]:
    """Those at any depth of a value, but for NaN."""
    if isinstance(value, int | float):
        return {value} if value == value else set()
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return set()
    return set().union(*map(_numbers, value.items() if isinstance(value, dict) else value))


def refuse_rounding(scan: Scan[Any, Any]) -> None:
    """A record or value keeps all 64 bits of a float in an `F32`, and its column has only 32."""
    with pyarrow.RecordBatchReader.from_stream(scan) as stream:
        narrow = [field.name for field in stream.schema if "float" in str(field.type)]
    for name in narrow:
        with (
            pyarrow.RecordBatchReader.from_stream(scan.select(name)) as stream,
            closing(iter(scan.select(name))) as stored,
        ):
            for batch in _batches(stream):
                if _numbers(batch[0].to_pylist()) - _numbers(list(islice(stored, len(batch)))):
                    raise Failure(
                        f"this format cannot hold the numbers in field {name!r}, which it would "
                        "round to 32 bits; dump JSON Lines, or use --raw to round them"
                    )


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
