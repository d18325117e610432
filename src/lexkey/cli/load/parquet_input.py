"""Parquet as batches for `put_arrow`, with its columns matched with fields."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import lexkey
from lexkey.cli.failure import Failure
from lexkey.cli.load.cells import CellReader
from lexkey.cli.load.inputs import UNKNOWN, Batch, Input, Names, Options, Target
from lexkey.cli.load.parquet_files import Part, parts_of, reading
from lexkey.cli.parquet import pc, pyarrow
from lexkey.cli.terminal import working
from lexkey.cli.values.building import TIME_KINDS, nature_of
from lexkey.cli.values.form import Misfit

_is_row_label = re.compile(r"__index_level_\d+__|__null_dask_index__").fullmatch
_FOLDS = {None: "raise", "first": "earliest", "second": "latest"}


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


class _Shape:
    """Turns the columns of one part into fields."""

    def __init__(self, part: Part, target: Target, options: Options) -> None:
        self.part, self._options = part, options
        self._kinds = {field: nature_of(each).kind for field, each in target.types.items()}
        columns, known = [*part.empty.column_names, *part.partition], target.names
        self.fields: dict[str, str] = {}
        """The column of each field."""
        for field, column in zip(
            Names(known, options.renames).fields_of(columns), columns, strict=True
        ):
            if field in known or (target.is_new and not _is_row_label(field)):
                self.fields[field] = column
            elif not (options.ignore_extra or _is_row_label(field)):
                raise Failure(f"column {column!r}: {UNKNOWN}")
        self.constants: dict[str, Any] = {}
        """The values that the names of its folders give."""

    def _counted(self, column: str, values: Any) -> Any:
        """Integers as times. Only nanoseconds are told by their size, as in CSV."""
        unit, sizes = self._options.epoch, pc.abs(values.cast("float64", safe=False))
        if not unit and pc.any(pc.and_(pc.greater(sizes, 0), pc.less(sizes, 1e17))).as_py():
            advice = "give it with --epoch s (for Unix seconds), ms, us or ns"
            raise Failure(f"column {column!r}: its numbers have no unit; {advice}")
        return values.cast("int64").cast(pyarrow.timestamp(unit or "ns", "UTC"))

    def _zoned(self, field: str, column: str, values: Any) -> Any:
        kind, options = self._kinds.get(field), self._options
        if kind in TIME_KINDS and pyarrow.types.is_integer(values.type):
            return self._counted(column, values)
        if (
            not pyarrow.types.is_timestamp(values.type)
            or values.type.tz
            or kind in ("naive", "date")
        ):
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
        if kind and values.null_count < len(values) and not self.part.is_dump:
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
        for shape in shapes:
            target.check_found(
                self.fields if target.is_new else shape.fields, self._options.renames
            )
        folders = {
            f for s in shapes for f, column in s.fields.items() if column in s.part.partition
        }
        return {**target.types, **{field: self._read_folders(field, target) for field in folders}}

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
            whole = pyarrow.unify_schemas(schemas, promote_options="permissive")

        def unified() -> Iterator[Any]:
            for table in rows:
                names = set(table.column_names)
                with reading("the files of the folder together"):
                    arrays = [
                        table[each.name].cast(each.type)
                        if each.name in names
                        else pyarrow.nulls(len(table), each.type)
                        for each in whole
                    ]
                yield from pyarrow.table(arrays, schema=whole).to_batches()

        return pyarrow.RecordBatchReader.from_batches(whole, unified())
