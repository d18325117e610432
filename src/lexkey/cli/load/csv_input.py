"""CSV and its relatives. The file is read twice, so that a late row can settle an early one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, repeat
from typing import Any

from lexkey import Definition
from lexkey.cli.cells.column import Column
from lexkey.cli.failure import Failure
from lexkey.cli.load.csv_rows import HEADER_LINES, Chunk, Header, find_header, read_chunks
from lexkey.cli.load.options import (
    UNKNOWN_ADVICE,
    Names,
    Options,
    check_named,
    fallbacks,
    tell_of_missing,
)
from lexkey.cli.load.sources import Input, Lines, Source
from lexkey.cli.load.text import TextFile
from lexkey.cli.terminal import tell
from lexkey.cli.values.form import Misfit, shortened
from lexkey.cli.values.rows import Rows


def _needing_text(read: Callable[[str], Any], field: str) -> Callable[[str], Any]:
    def read_key(cell: str) -> Any:
        if not cell:
            raise Misfit(f"it is empty, and part of the key; to allow that, use --type {field}=str")
        return read(cell)

    return read_key


class CsvInput(Input):
    _header: Header

    def __init__(self, file: TextFile, options: Options) -> None:
        file.keep()
        self._file, self._options = file, options
        self._columns: dict[int, Column] = {}
        """By their place in a row."""
        self._inferred_key: Sequence[str] = ()

    def _find_header(self, known: Sequence[str], key: Sequence[str]) -> list[str | None]:
        """For each column, the known or renamed field that it holds."""
        names = Names(known, self._options.renames)
        with self._file.reading("", "", shown=False) as text:
            lines = list(islice(self._file.checked(text), HEADER_LINES))
        self._header = find_header(lines, names, key)
        above = "".join(lines[: self._header.line - 1])
        if above.replace(self._header.separator, "").strip():
            tell(f"The header is on line {self._header.line}; what is above it is not loaded.")
        return names.fields_of(self._header.columns)

    def _refuse(self, problem: str) -> Failure:
        return Failure(f"line {self._header.line}: {problem}")

    def _refuse_missing(self, field: str) -> Failure:
        columns = shortened(", ".join(self._header.columns))
        return self._refuse(
            f"field {field!r}: there is no such column among {columns}; "
            f"name its column with --rename COLUMN={field}"
        )

    @contextmanager
    def _chunks(self, title: str) -> Iterator[Iterator[Chunk]]:
        with self._file.reading(title, "") as text:
            lines = self._file.checked(text)
            yield read_chunks(lines, self._header, pad_rows=self._options.pad_rows)

    def _survey(self, fields: Mapping[int, str], types: Mapping[str, Any]) -> set[int]:
        """Settle the columns at these places. Returns those without a name that hold anything."""
        places: dict[str, int] = {}
        for place, field in fields.items():
            if (first := places.setdefault(field, place)) != place:
                raise self._refuse(
                    f"field {field!r}: columns {first + 1} and {place + 1} both have this name; "
                    "rename one in the file"
                )
            self._columns[place] = Column(field, types.get(field), self._options.conventions)
        unnamed = [place for place, cell in enumerate(self._header.cells) if not cell.strip()]
        used: set[int] = set()
        with self._chunks("Checking the file") as chunks:
            for lines, rows in chunks:
                cells = list(zip(*rows, strict=True))
                used.update(place for place in unnamed if "".join(cells[place]).strip())
                for place, column in self._columns.items():
                    column.survey(cells[place], lines)
        usual_mark = "," if self._header.separator == ";" else "."
        marks = {mark for column in self._columns.values() if (mark := column.decimal_mark)}
        for column in self._columns.values():
            column.settle(usual_mark, marks)
        return used

    def infer(self, key: Sequence[str], types: Mapping[str, Any]) -> dict[str, Any]:
        found = self._find_header([*key, *types], key)
        if missing := [field for field in key if field not in found]:
            raise self._refuse_missing(missing[0])
        header = self._header
        fields = [field or column for field, column in zip(found, header.columns, strict=True)]
        check_named({"--type": types, "--rename": self._options.renames.values()}, fields)
        used = self._survey(dict(enumerate(fields)), types)
        for place, cell in enumerate(header.cells):
            if not (cell.strip() or place in used):
                del self._columns[place]
        for column in self._columns.values():
            if column.remark:
                tell(column.remark)
        self._inferred_key = [field for field in key if field not in types]
        return {column.field: column.annotation for column in self._columns.values()}

    def _match(self, definition: Definition) -> None:
        types = {field.name: field.type for field in definition.fields}
        found = self._find_header(list(types), [field.name for field in definition.key])
        optional, header = fallbacks(definition), self._header
        if missing := [field for field in types if field not in found and field not in optional]:
            raise self._refuse_missing(missing[0])
        extra = [place for place, field in enumerate(found) if field not in types]

        def refuse_extra(places: Sequence[int]) -> None:
            if places and not self._options.ignore_extra:
                column = header.columns[places[0]]
                raise self._refuse(f"column {column!r}: there is no such field; {UNKNOWN_ADVICE}")

        refuse_extra([place for place in extra if header.cells[place].strip()])
        used = self._survey({n: f for n, f in enumerate(found) if f and f in types}, types)
        refuse_extra([place for place in extra if place in used])
        tell_of_missing({field: optional[field] for field in types if field not in found})

    def _items(self, chunks: Iterator[Chunk], definition: Definition) -> Iterator[tuple[int, Any]]:
        optional, items_of = fallbacks(definition), Rows(definition).items_of
        places = {column.field: place for place, column in self._columns.items()}
        readers = {}
        for field in definition.fields:
            if field.name in places:
                read = self._columns[places[field.name]].reader(field.type)
                is_strict = field.name in self._inferred_key and field.type is str
                readers[field.name] = _needing_text(read, field.name) if is_strict else read

        def convert(rows: list[list[str]]) -> Iterator[Any]:
            cells, columns = list(zip(*rows, strict=True)), list[Any]()
            for field in definition.fields:
                try:
                    if read := readers.get(field.name):
                        columns.append(list(map(read, cells[places[field.name]])))
                    else:
                        columns.append(repeat(optional[field.name], len(rows)))
                except Misfit as misfit:
                    raise misfit.inside(field.name) from None
            return items_of(columns)

        for lines, rows in chunks:
            try:
                yield from zip(lines, convert(rows), strict=True)
            except Misfit:  # Go through it again by rows, to find the first line at fault.
                for line, row in zip(lines, rows, strict=True):
                    try:
                        yield line, next(convert([row]))
                    except Misfit as misfit:
                        raise Failure(f"line {line}: {misfit.explained()}") from None

    @contextmanager
    def source(self, definition: Definition) -> Iterator[Source]:
        if not self._columns:
            self._match(definition)
        with self._chunks(f"Loading {definition.name}") as chunks:
            yield Lines(definition, self._items(chunks, definition))
