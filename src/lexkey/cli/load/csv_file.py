"""CSV and its relatives. The file is read twice, so that a late row can settle an early one."""

import csv
from array import array
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from lexkey.cli.csv_cells import could_be_rows, unguarded
from lexkey.cli.failure import Failure
from lexkey.cli.load.cells import CellReader, settle_all
from lexkey.cli.load.inputs import (
    BYTE_ORDER_MARK,
    MOST_COLUMNS,
    ROWS_AT_ONCE,
    UNKNOWN,
    Batch,
    Input,
    Names,
    Options,
    Target,
    TextFile,
)
from lexkey.cli.terminal import counted
from lexkey.cli.values import spellings, times
from lexkey.cli.values.form import Misfit, shortened, sketch

_HEADER_LINES = 100
"""How far down the header is looked for."""
_LONGEST_CELL = 1 << 24
_Chunk = tuple[list[int], list[tuple[str, ...]]]


class _Line(NamedTuple):
    """A row near the top of the file, as one separator splits it."""

    number: int
    separator: str
    cells: list[str]
    is_spaced: bool = False
    """Whether a space follows each separator, and so is no part of the next cell."""

    @property
    def filled(self) -> list[int]:
        return [place for place, cell in enumerate(self.cells) if cell.strip()]


def _rows(
    text: Iterable[str], first: _Line, options: Options, *, strict: bool, keeps_empty: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The rows from the line `first` on, with their lines, but for comments and empty rows.

    With `keeps_empty`, a row of empty cells is given too. So is a blank line above another row, if
    there is one column.
    """
    lines, number = islice(text, first.number - 1, None), first.number
    blanks, comment = array("q"), 0

    def uncommented(line: str) -> str:
        nonlocal comment
        if first.number + reader.line_num == number and line.startswith(options.comments):
            comment = number
            return "\n"
        return line

    reader = csv.reader(
        map(uncommented, lines) if options.comments else lines,
        delimiter=first.separator,
        skipinitialspace=first.is_spaced,
        quoting=csv.QUOTE_NONE if options.no_quotes else csv.QUOTE_MINIMAL,
        strict=strict,
    )
    try:
        for row in reader:
            end = first.number + reader.line_num
            if end - number > 1 and strict and first.separator == "\t" and could_be_rows(row):
                raise Failure(
                    f"line {number}: its quotes join {end - number} lines that could each be a "
                    "row; if the file has no quoting, use --no-quotes"
                )
            is_whole = keeps_empty and len(row) == len(first.cells)
            if row and (row[0].strip() or is_whole or "".join(row).strip()):
                if blanks:
                    yield from ((blank, [""]) for blank in blanks)
                    del blanks[:]
                yield number, row
            elif keeps_empty and len(first.cells) == 1 and number != comment:
                blanks.append(number)
            number = end
    except csv.Error as error:
        raise Failure(
            f'line {number}: it is not valid CSV ({error}); a quoted cell ends in ", and a " '
            "inside it is doubled; if the file has no quoting, use --no-quotes"
        ) from None


def _check_guess(header: _Line, above: Sequence[_Line], is_known: bool) -> None:
    """Raise `Failure` if taking this line for the header could lose a row."""
    for line in above:
        # A title has one cell, or is much narrower than the header.
        is_row = len(line.filled) > 1 and 2 * len(line.cells) > len(header.filled)
        is_remark = line.cells[0].startswith("#")
        if not is_remark and (is_row or not is_known or len(header.cells) == 1):
            raise Failure(
                f"line {line.number}: {sketch(line.separator.join(line.cells))} could be a row, "
                f"but line {header.number} looks like the header; "
                f"say which line that is with --header {header.number} or --header {line.number}"
            )
    for cell in () if is_known else map(str.strip, header.cells):
        if spellings.is_number(cell) or times.ISO.read(cell):
            raise Failure(
                f"line {header.number}: {sketch(cell)} looks like data, and not like a name; "
                f"use --no-header, or --header {header.number} if it is a name"
            )


def _headings(line: _Line, options: Options) -> list[str]:
    """A column without a name is called by its number, and a repeated name is numbered."""
    headings: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for number, cell in enumerate(line.cells, 1):
        name = "" if options.no_header else (cell if options.raw else unguarded(cell)).strip()
        heading = name = name or f"column {number}"
        while heading in headings:
            repeats[name] += 1
            heading = f"{name} {repeats[name] + 1}"
        headings[heading] = None
    return list(headings)


def _find_header(text: Iterable[str], target: Target, options: Options) -> tuple[_Line, list[str]]:
    """The header, or without one the first row, and the field or else the name of each column.

    It is the first line with the most names of fields, at the separator that gives the most rows
    of its width.
    """
    csv.field_size_limit(_LONGEST_CELL)
    start, names = options.header or 1, Names(target.names, options.renames)
    top = list(islice(text, start + _HEADER_LINES - 1))
    separators = "\t,;|" if options.form == "tsv" else ",;\t|"
    splits: dict[str, list[_Line]] = {separator: [] for separator in separators}
    for separator, lines in splits.items():
        with suppress(Failure):  # Such a fault is reported when the rows are read.
            for number, cells in _rows(top, _Line(start, separator, []), options, strict=False):
                lines.append(_Line(number, separator, cells))
        if wide := [line.number for line in lines if len(line.cells) > MOST_COLUMNS]:
            raise Failure(f"line {wide[0]}: it has more than {MOST_COLUMNS:,} cells")
    widths = Counter((line.separator, len(line.cells)) for each in splits.values() for line in each)

    def merit(line: _Line) -> tuple[int, float, bool, int]:
        known = len({names.field_of(each) for each in _headings(line, options)} - {None})
        agreeing: float = widths[line.separator, len(line.cells)]
        if len(line.cells) == 1:
            # Any line is one cell at a separator that it lacks. So only the format's own separator
            # counts here, and for less than half unless the cell names a field.
            agreeing *= (line.separator == separators[0]) * (1 if known else 0.49)
        is_title = len(line.filled) == 1 and len(line.cells) > 2
        return known, agreeing, not is_title, -line.number

    is_given = bool(options.header or options.no_header)
    candidates = [line for lines in splits.values() for line in (lines[:1] if is_given else lines)]
    if not candidates:
        raise Failure("the file is empty, and so has no header")
    header = max(candidates, key=merit)
    if target.key and not merit(header)[0] and not options.no_header:
        raise Failure(
            f"no header names {shortened(', '.join(target.key))}; the file starts with "
            f"{sketch(top[candidates[0].number - 1].strip())}; "
            "use --rename COLUMN=FIELD, --header LINE or --no-header"
        )
    if not is_given:
        above = [line for line in splits[header.separator] if line.number < header.number]
        _check_guess(header, above, bool(merit(header)[0]))
    source = top[header.number - 1]
    if 0 < source.count(header.separator) == source.count(f"{header.separator} "):
        header = header._replace(is_spaced=True)
        header = header._replace(cells=next(_rows(top, header, options, strict=False))[1])
    headings = _headings(header, options)
    if options.no_header and not (target.is_new or options.renames):
        headings[: len(target.types)] = target.names[: len(headings)]
    return header, names.fields_of(headings)


def _check_width(row: list[str], fields: Sequence[str], least: int, usual: int) -> None:
    """Raise `Misfit` if padding or cutting the row could put a cell in the wrong column.

    `usual` is the first row's width. Some programs end each row but the header in a separator.
    """
    width, quote = len(fields), "put quotes around a cell that holds the separator"
    sizes = f"it has {counted(len(row), 'cell')}, and the header has {width}"
    if len(row) != width and row[0].startswith("#"):
        raise Misfit(f"{sizes}; if it is a comment, use --comment '#'")
    if len(row) > width and (len(row) != usual or "".join(row[width:]).strip()):
        raise Misfit(f"{sizes}, so {sketch(row[width])} comes after field {fields[-1]!r}; {quote}")
    if len(row) < least:
        advice = "if it lacks the last ones, use --pad-rows, and if it is no row, --comment"
        raise Misfit(f"{sizes}; {advice}").inside(fields[len(row)])
    if len(row) == width < usual:
        raise Misfit(f"{sizes}, but the rows above have {usual}; {quote}")


def _chunks(
    rows: Iterator[tuple[int, list[str]]],
    header: _Line,
    fields: Sequence[str],
    options: Options,
    size: int,
) -> Iterator[_Chunk]:
    """The lines and the columns of `size` rows at a time, without repeats of the header."""
    width, usual, repeats = len(fields), 0, []
    least = 0 if options.pad_rows else width if options.no_header else header.filled[-1] + 1
    if not options.no_header:
        first, *rest = next(rows)[1]
        # Each of several files that were joined may start with a byte-order mark.
        starts = first, BYTE_ORDER_MARK + first, f'{BYTE_ORDER_MARK}"{first}"'
        repeats = [[start, *rest] for start in starts if rest]
    numbers, chunk = [], []
    for number, row in rows:
        if row in repeats:
            continue
        if not len(row) == width == usual:
            try:
                _check_width(row, fields, least, usual := usual or max(len(row), width))
            except Misfit as misfit:
                raise Failure(f"line {number}: {misfit.explained()}") from None
            row = (row + [""] * width)[:width]
        numbers.append(number)
        chunk.append(row)
        if len(chunk) == size:
            yield numbers, list(zip(*chunk, strict=True))
            numbers, chunk = [], []
    if chunk:
        yield numbers, list(zip(*chunk, strict=True))


class CsvInput(Input):
    fields: list[str]

    def __init__(self, file: TextFile, options: Options) -> None:
        file.keep()
        self._file, self._options = file, options

    @contextmanager
    def _lines(self, title: str) -> Iterator[Iterator[str]]:
        with self._file.reading(title, "") as text:
            yield chain([text.readline().removeprefix(BYTE_ORDER_MARK)], text)

    @contextmanager
    def _reading(self, title: str, size: int) -> Iterator[Iterator[_Chunk]]:
        header, options = self._header, self._options
        with self._lines(title) as text:
            rows = _rows(text, header, options, strict=True, keeps_empty=self._is_numbered)
            yield _chunks(rows, header, self.fields, options, size)

    def _check_extra(self, places: list[int]) -> None:
        if places and not self._options.ignore_extra:
            column = self.fields[places[0]]
            raise Failure(f"line {self._header.number}: column {column!r}: {UNKNOWN}")

    def survey(self, target: Target) -> dict[str, Any]:
        options, self._is_numbered = self._options, not target.key
        with self._lines("") as text:
            self._header, self.fields = header, fields = _find_header(text, target, options)
        target.check_found(fields, options.renames)
        known, filled = set(target.names), set(header.filled)
        self._readers = readers = {
            place: CellReader(field, target, options, is_first_column=not place)
            for place, field in enumerate(fields)
            if target.is_new or field in known
        }
        """By their place in a row."""
        # A column with no name and no cells comes from a separator at the end of each line.
        unused = {n for n, field in enumerate(fields) if n not in filled and field not in known}
        self._check_extra(sorted(filled - readers.keys()))
        with self._reading("Checking the file", ROWS_AT_ONCE) as chunks:
            for lines, columns in chunks:
                unused -= {place for place in unused if "".join(columns[place]).strip()}
                for place, reader in readers.items():
                    reader.survey(columns[place], lines)
        self._check_extra([n for n in range(len(fields)) if n not in readers and n not in unused])
        for place in unused:
            readers.pop(place, None)
        settle_all(readers.values(), options, "," if header.separator == ";" else ".")
        return {reader.field: reader.annotation for reader in readers.values()}

    def batches(self, title: str, size: int) -> Generator[Batch, None, None]:
        reads = {place: reader.reader() for place, reader in self._readers.items()}
        names = [self.fields[place] for place in reads]
        with self._reading(title, size) as chunks:
            for lines, cells in chunks:
                columns: list[list[Any]] = [[] for _ in reads]
                misfits = []
                for values, (place, read) in zip(columns, reads.items(), strict=True):
                    try:
                        values.extend(map(read, cells[place]))
                    except Misfit as misfit:
                        problem = misfit.inside(self.fields[place]).explained()
                        misfits.append((len(values), place, problem))
                if misfits:
                    position, _, problem = min(misfits)
                    raise Failure(f"line {lines[position]}: {problem}")
                rows = map(dict, map(zip, repeat(names), zip(*columns, strict=True)))
                yield Batch(list(rows), lines)
