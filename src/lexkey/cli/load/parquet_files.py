"""A Parquet file, or a folder of them, with the columns that its writer meant it to have."""

import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lexkey.cli.failure import Failure
from lexkey.cli.parquet import DUMP_MARK, pc, pyarrow

_NULL_PARTITIONS = "__HIVE_DEFAULT_PARTITION__", "NULL"
_INTERVAL = struct.Struct("<III")
"""Months, days and milliseconds."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise Failure(f"cannot read {path} as Parquet: {error}") from None


def _range_index(schema: Any, count: int) -> dict[str, range]:
    """pandas writes an index of evenly spaced integers as a note, and not as a column."""
    notes = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    for index in notes.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *schema.names):
            labels = range(index["start"], index["stop"], index["step"])
            # Another program may have kept the note while it split or filtered the rows.
            if len(labels) == count:
                return {str(index["name"]): labels}
    return {}


def _intervals(array: Any) -> Any:
    """pyarrow reads DuckDB's INTERVAL as bare bytes."""
    spans = [data and _INTERVAL.unpack(data) for data in array.to_pylist()]
    nanos = [span and (span[0], span[1], span[2] * 10**6) for span in spans]
    return pyarrow.array(nanos, pyarrow.month_day_nano_interval())


class Part:
    """One file. `partition` has the `FIELD=VALUE` names of the folders above it."""

    def __init__(self, path: Path, partition: dict[str, str | None]) -> None:
        self.path = path
        with path.open("rb") as stream, reading(path):
            file = pyarrow.parquet.ParquetFile(stream)
            self.count: int = file.metadata.num_rows
            self.is_dump = DUMP_MARK in (file.metadata.metadata or {})
            self._index = _range_index(file.schema_arrow, self.count)
            self.old_times = [each.path for each in file.schema if each.physical_type == "INT96"]
            """The columns of Spark's and Hive's timestamps, which are in UTC but do not say so."""
            self._intervals = [e.path for e in file.schema if e.converted_type == "INTERVAL"]
            self._old_unit = "ns" if self.old_times and self._has_nanoseconds(stream) else "us"
            self.empty = self._completed(self._open(stream).schema_arrow.empty_table(), 0)
        names = self.empty.column_names
        self.partition = {name: text for name, text in partition.items() if name not in names}

    def _open(self, stream: Any, unit: str | None = None) -> Any:
        return pyarrow.parquet.ParquetFile(
            stream, coerce_int96_timestamp_unit=unit or self._old_unit, pre_buffer=False
        )

    def _has_nanoseconds(self, stream: Any) -> bool:
        """Microseconds are the default, since in nanoseconds a year such as 9999 overflows."""
        columns = [name for name in self.old_times if "." not in name]
        readings = [self._open(stream, unit).iter_batches(columns=columns) for unit in ("us", "ns")]
        is_fine = is_far = False
        for coarse, fine in zip(*readings, strict=True):
            for name in columns:
                micros, nanos = coarse[name].view("int64"), fine[name].view("int64")
                is_fine |= bool(pc.any(pc.not_equal(pc.multiply(micros, 1000), nanos)).as_py())
                is_far |= (pc.max(pc.abs(micros)).as_py() or 0) > 2**63 // 1000
        if is_fine and is_far:
            raise Failure(f"{self.path} has both nanoseconds and years that they cannot count")
        return is_fine

    def _completed(self, rows: Any, start: int) -> Any:
        for place, name in enumerate(rows.column_names):
            if name in self._intervals and rows[place].type == pyarrow.binary(_INTERVAL.size):
                rows = rows.set_column(place, name, _intervals(rows[place]))
        for name, labels in self._index.items():
            column = pyarrow.array(labels[start : start + len(rows)], pyarrow.int64())
            rows = rows.add_column(0, name, column)
        return rows

    def tables(self, size: int) -> Iterator[Any]:
        """The rows, `size` at a time, without the partition."""
        with self.path.open("rb") as stream, reading(self.path):
            start = 0
            for batch in self._open(stream).iter_batches(min(size, self.count + 1)):
                yield self._completed(pyarrow.table(batch), start)
                start += len(batch)


def _partition(folder: Path) -> dict[str, str | None]:
    pairs = [name.split("=", 1) for name in folder.parts if "=" in name]
    return {unquote(name): None if t in _NULL_PARTITIONS else unquote(t) for name, t in pairs}


def _raise(error: OSError) -> None:
    raise error


def parts_of(root: Path) -> list[Part]:
    """In the order of their names. Those that start with `_` or `.` are a writer's own notes."""
    if not root.is_dir():
        return [Part(root, {})]
    if (root / "_delta_log").exists():
        raise Failure(f"{root} is a Delta table, whose files also hold deleted rows; export it")
    parts = []
    for folder, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        folders[:] = sorted(name for name in folders if "=" in name or name[0] not in "_.")
        partition = _partition(Path(folder).relative_to(root))
        parts += [Part(Path(folder, n), partition) for n in sorted(files) if n[0] not in "_."]
    if not parts:
        raise Failure(f"there are no Parquet files in {root}")
    return parts
