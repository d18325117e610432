"""A Parquet file, or a folder of them, as batches whose columns are matched with fields."""

import json
import os
import re
import struct
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lexkey.cli.failure import Failure
from lexkey.cli.load.cells import CellReader, check_time_options
from lexkey.cli.load.inputs import UNKNOWN, Batch, Input, Names, Options, Target
from lexkey.cli.parquet import numbered, pc, pyarrow
from lexkey.cli.terminal import working
from lexkey.cli.values.building import TIME_KINDS, nature_of
from lexkey.cli.values.form import Misfit

_is_row_label = re.compile(r"__index_level_\d+__|__null_dask_index__").fullmatch
_FOLDS = {None: "raise", "first": "earliest", "second": "latest"}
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
        """Whether the 96-bit times must be read as nanoseconds.

        Microseconds are preferred, since a year such as 9999 overflows a count of nanoseconds.
        """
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


class _Shape:
    """Turns the columns of one part into fields."""

    def __init__(self, part: Part, target: Target, options: Options) -> None:
        self.part, self._options = part, options
        self._kinds = {field: nature_of(each).kind for field, each in target.types.items()}
        columns, known = [*part.empty.column_names, *part.partition], target.names
        self.fields: dict[str, str] = {}
        """The column of each field."""
        found = Names(known, options.renames).fields_of(columns)
        for field, column in zip(found, columns, strict=True):
            if field in known or (target.is_new and not _is_row_label(field)):
                self.fields[field] = column
            elif not (options.ignore_extra or _is_row_label(field)):
                raise Failure(f"column {column!r}: {UNKNOWN}")
        self.constants: dict[str, Any] = {}
        """The values that the names of its folders give."""

    def _counted(self, column: str, values: Any) -> Any:
        """Integers as times. Without `--epoch`, they must be large enough to be nanoseconds."""
        unit, sizes = self._options.epoch, pc.abs(values.cast("float64", safe=False))
        if not unit and pc.any(pc.and_(pc.greater(sizes, 0), pc.less(sizes, 1e17))).as_py():
            advice = "give it with --epoch s (for Unix seconds), ms, us or ns"
            raise Failure(f"column {column!r}: its numbers have no unit; {advice}")
        return values.cast("int64").cast(pyarrow.timestamp(unit or "ns", "UTC"))

    def _zoned(self, field: str, column: str, values: Any) -> Any:
        kind, options = self._kinds.get(field), self._options
        if kind in TIME_KINDS and pyarrow.types.is_integer(values.type):
            return self._counted(column, values)
        is_naive = pyarrow.types.is_timestamp(values.type) and not values.type.tz
        if not is_naive or kind in ("naive", "date"):
            return values
        if options.zone is not None:
            try:
                fold = _FOLDS[options.repeated_hour]
                return pc.assume_timezone(values, str(options.zone), ambiguous=fold)
            except pyarrow.ArrowInvalid as error:
                advice = "; use --repeated-hour first or second" * ("ambiguous" in str(error))
                raise Failure(f"column {column!r}: {error}{advice}") from None
        if column in self.part.old_times:
            return values.cast(pyarrow.timestamp(values.type.unit, "UTC"))
        if kind and values.null_count < len(values):
            raise Failure(f"column {column!r}: its times have no zone; name one with --timezone")
        return values

    def apply(self, rows: Any) -> Any:
        arrays = {
            field: self._zoned(field, column, rows[column])
            for field, column in self.fields.items()
            if field not in self.constants
        }
        for field, value in self.constants.items():
            arrays[field] = pyarrow.repeat(value, len(rows))
        return pyarrow.table(arrays)


class ParquetInput(Input):
    batch_rows = 4096

    def __init__(self, file: str, options: Options) -> None:
        self._parts, self._options = parts_of(Path(file)), options

    def _read_folders(self, field: str, target: Target) -> Any:
        """Read the folders' names for a field as a column of CSV is read. Returns its type."""
        texts = {
            shape: shape.part.partition[shape.fields[field]] or ""
            for shape in self._shapes
            if shape.fields.get(field) in shape.part.partition
        }
        cells = CellReader(field, target, self._options)
        cells.survey(list(texts.values()), [1] * len(texts))
        cells.settle()
        read, kind = cells.reader(), nature_of(cells.annotation).kind
        try:
            values = [read(text) for text in texts.values()]
        except Misfit as misfit:
            raise Failure(f"a folder's name: {misfit.inside(field).explained()}") from None
        arrow = pyarrow.timestamp("ns", "UTC") if kind == "nanos" else None
        for shape, value in zip(texts, pyarrow.array(values, arrow), strict=True):
            shape.constants[field] = value
        return cells.annotation

    def survey(self, target: Target) -> dict[str, Any]:
        self._shapes = shapes = [_Shape(part, target, self._options) for part in self._parts]
        self.fields = {field: None for shape in shapes for field in shape.fields}
        for fields in [self.fields] if target.is_new else [shape.fields for shape in shapes]:
            target.check_found(fields, self._options.renames)
        folders = {f for s in shapes for f, name in s.fields.items() if name in s.part.partition}
        types = {**target.types, **{field: self._read_folders(field, target) for field in folders}}
        check_time_options(types.values(), self._options)
        return types

    def batches(self, title: str, size: int) -> Generator[Batch, None, None]:
        with working(title, "rows", lambda: sum(part.count for part in self._parts)) as advance:
            for shape in self._shapes:
                unit, first = f"{shape.part.path}: row" if len(self._parts) > 1 else "row", 1
                for rows in shape.part.tables(size):
                    yield Batch(shape.apply(rows), range(first, first + len(rows)), unit)
                    first += len(rows)
                    advance(len(rows))

    def stream(self, rows: Iterable[Any], number: str | None) -> Any:
        """One Arrow stream, whose columns suit every file of a folder."""
        empties = [shape.apply(shape.part.empty) for shape in self._shapes]
        schemas = [(numbered(each, number, 0) if number else each).schema for each in empties]
        with reading("the files of the folder together"):
            whole = pyarrow.unify_schemas(schemas, promote_options="permissive").empty_table()
        tables = (pyarrow.concat_tables([whole, t], promote_options="permissive") for t in rows)
        batches = (batch for table in tables for batch in table.to_batches())
        return pyarrow.RecordBatchReader.from_batches(whole.schema, batches)
