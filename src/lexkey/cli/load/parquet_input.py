"""Parquet as rows for `put_arrow`: its columns matched with fields, and its gaps filled."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lexkey
from lexkey import Definition
from lexkey.cli.cells.column import Column
from lexkey.cli.failure import Failure
from lexkey.cli.load.options import (
    UNKNOWN_ADVICE,
    Names,
    Options,
    check_named,
    fallbacks,
    tell_of_missing,
)
from lexkey.cli.load.parquet_files import Part, parts_of, reading
from lexkey.cli.load.sources import ROWS_AT_ONCE, Input, Source
from lexkey.cli.parquet import pc, pyarrow
from lexkey.cli.terminal import Advance, working
from lexkey.cli.values.building import nature_of
from lexkey.cli.values.form import Misfit

_is_row_label = re.compile(r"__index_level_\d+__|__null_dask_index__").fullmatch


def _scalar(annotation: Any, value: Any) -> Any:
    """A value in the Arrow type that lexkey gives to its field."""
    with lexkey.open(":memory:") as db:
        holder = db.keyspace("holder", key={"n": int}, value=annotation)
        holder.put(0, value)
        return holder.scan().to_arrow()["value"][0]


class _Shape:
    """Turns the columns of one part into fields."""

    def __init__(
        self, part: Part, known: Sequence[str], types: Mapping[str, Any], options: Options
    ) -> None:
        self.part, self._zone = part, options.conventions.zone
        columns = [*part.empty.column_names, *part.partition]
        found = Names(known, options.renames).fields_of(columns)
        self.fields: dict[str, str] = {}
        """The column of each field."""
        for column, field in zip(columns, found, strict=True):
            if (field or column) in self.fields:
                raise Failure(f"field {field or column!r}: two columns have this name")
            if field or not _is_row_label(column):
                self.fields[field or column] = column
        self._kinds = {field: nature_of(types[field]).kind for field in types}
        self.constants: dict[str, Any] = {}

    def _zoned(self, field: str, column: str, values: Any) -> Any:
        kind = self._kinds.get(field, "aware")
        if not pyarrow.types.is_timestamp(values.type) or values.type.tz or kind == "naive":
            return values
        if self._zone is not None and kind != "date":
            try:
                return pc.assume_timezone(values, str(self._zone))
            except pyarrow.ArrowInvalid as error:
                raise Failure(f"column {column!r}: {error}") from None
        if column in self.part.old_times and kind != "date":
            return values.cast(pyarrow.timestamp(values.type.unit, "UTC"))
        if field in self._kinds and kind != "date" and values.null_count < len(values):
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


class _Tables(Source):
    def __init__(self, shapes: Sequence[_Shape], advance: Advance) -> None:
        self._shapes, self._advance = shapes, advance
        self._place = ""
        self._before = 0

    def runs(self, size: int) -> Iterator[Any]:
        for shape in self._shapes:
            self._place = f"{shape.part.path}: " if len(self._shapes) > 1 else ""
            self._before = self.count
            # A missing column is not the fault of the first row, and is one in an empty file too.
            yield shape.apply(shape.part.empty)
            for rows in shape.part.tables(size):
                self.count += len(rows)
                yield shape.apply(rows)
                self._advance(len(rows))

    def data(self) -> Any:
        schemas = [shape.apply(shape.part.empty).schema for shape in self._shapes]
        with reading("the files of the folder together"):
            whole = pyarrow.unify_schemas(schemas, promote_options="permissive")

        def batches() -> Iterator[Any]:
            for run in self.runs(ROWS_AT_ONCE):
                names = set(run.column_names)
                with reading(self._place.removesuffix(": ")):
                    arrays = [
                        run[each.name].cast(each.type)
                        if each.name in names
                        else pyarrow.nulls(len(run), each.type)
                        for each in whole
                    ]
                yield from pyarrow.table(arrays, schema=whole).to_batches()

        return pyarrow.RecordBatchReader.from_batches(whole, batches())

    def put(self, target: Any, run: Any, on_conflict: str) -> None:
        target.put_arrow(run, on_conflict=on_conflict)

    def keys(self, definition: Definition, run: Any) -> list[Any]:
        types = {field.name: field.type for field in definition.key}
        with lexkey.open(":memory:") as db:
            holder = db.keyspace("keys", key=types, value=None)
            value = db.describe("keys").fields[-1].name
            holder.put_arrow(run.select(types).append_column(value, pyarrow.nulls(len(run))))
            return [key for key, _ in holder.scan()]

    def blame(self, row: Any, number: int, refusal: Exception) -> str:
        # The library counts from 0, and in the run that it was given, so its number would mislead.
        cause = re.sub(r"[,:] row \d+(?=:)", "", str(refusal), count=1)
        return f"{self._place}row {number - self._before}: {cause}"


class ParquetInput(Input):
    def __init__(self, file: str, options: Options) -> None:
        self._parts, self._options = parts_of(Path(file)), options

    def _shapes(self, known: Sequence[str], types: Mapping[str, Any]) -> list[_Shape]:
        return [_Shape(part, known, types, self._options) for part in self._parts]

    def _read_partitions(self, shapes: Sequence[_Shape], types: Mapping[str, Any]) -> Any:
        """Make constants of the folders' names, which are read as the cells of a CSV column are.

        Returns the types of those fields.
        """
        texts: dict[str, dict[_Shape, str | None]] = {}
        for shape in shapes:
            for field, name in shape.fields.items():
                if name in shape.part.partition:
                    texts.setdefault(field, {})[shape] = shape.part.partition[name]
        found = {}
        for field, cells in texts.items():
            column = Column(field, types.get(field), self._options.conventions)
            column.survey([text or "" for text in cells.values()], [1] * len(cells))
            column.settle()
            found[field], read = column.annotation, column.reader(column.annotation | None)
            for shape, text in cells.items():
                try:
                    shape.constants[field] = _scalar(column.annotation | None, read(text or ""))
                except Misfit as misfit:
                    problem = misfit.inside(field).explained()
                    raise Failure(f"{shape.part.path}: {problem}") from None
        return found

    @contextmanager
    def _tables(self, name: str, shapes: Sequence[_Shape]) -> Iterator[Source]:
        total = sum(part.count for part in self._parts)
        with working(f"Loading {name}", "rows", lambda: total) as advance:
            yield _Tables(shapes, advance)

    def infer(self, key: Sequence[str], types: Mapping[str, Any]) -> dict[str, Any]:
        shapes = self._shapes([*key, *types], types)
        named = {"--key": key, "--type": types, "--rename": self._options.renames.values()}
        check_named(named, {field: None for shape in shapes for field in shape.fields})
        return {**self._read_partitions(shapes, types), **types}

    def new_source(self, name: str, key: Sequence[str], types: Mapping[str, Any]) -> Any:
        shapes = self._shapes([*key, *types], types)
        self._read_partitions(shapes, types)
        return self._tables(name, shapes)

    def source(self, definition: Definition) -> Any:
        types = {field.name: field.type for field in definition.fields}
        shapes, optional = self._shapes(list(types), types), fallbacks(definition)
        for shape in shapes:
            for extra in [field for field in shape.fields if field not in types]:
                column = shape.fields.pop(extra)
                if not self._options.ignore_extra:
                    raise Failure(f"column {column!r}: there is no such field; {UNKNOWN_ADVICE}")
            for field in optional.keys() - shape.fields.keys():
                shape.constants[field] = _scalar(types[field], optional[field])
        self._read_partitions(shapes, types)
        present = {field for shape in shapes for field in shape.fields}
        tell_of_missing({field: optional[field] for field in optional if field not in present})
        return self._tables(definition.name, shapes)
