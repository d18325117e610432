"""Finds the header and the separator of a CSV file, and splits the rows below the header."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from lexkey.cli.csv_cells import could_be_rows, unguarded
from lexkey.cli.failure import Failure
from lexkey.cli.load.inputs import MOST_COLUMNS, Names, Options, Target
from lexkey.cli.load.text import BYTE_ORDER_MARK
from lexkey.cli.terminal import counted
from lexkey.cli.values import spellings, times
from lexkey.cli.values.form import shortened, sketch

_HEADER_LINES = 100
"""How far down the header is looked for."""
_LONGEST_CELL = 1 << 24


class Line(NamedTuple):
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
    text: Iterable[str], first: Line, options: Options, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """The rows from the line `first` on, with their lines, but for blank ones and comments."""
    lines, number = islice(text, first.number - 1, None), first.number

    def uncommented(line: str) -> str:
        starts_row = first.number + reader.line_num == number
        return "\n" if starts_row and line.startswith(options.comments) else line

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
            if row and (row[0].strip() or "".join(row).strip()):
                yield number, row
            number = end
    except csv.Error as error:
        raise Failure(
            f'line {number}: it is not valid CSV ({error}); a quoted cell ends in ", and a " '
            "inside it is doubled; if the file has no quoting, use --no-quotes"
        ) from None


def _check_guess(header: Line, above: Sequence[Line], is_known: bool) -> None:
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


def _headings(line: Line, options: Options) -> list[str]:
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


def find_header(text: Iterable[str], target: Target, options: Options) -> tuple[Line, list[str]]:
    """The header, or without one the first row, and the field or else the name of each column.

    It is the first line with the most names of fields, at the separator that gives the most rows
    of its width.
    """
    csv.field_size_limit(_LONGEST_CELL)
    start, names = options.header or 1, Names(target.names, options.renames)
    top = list(islice(text, start + _HEADER_LINES - 1))
    separators = "\t,;|" if options.form == "tsv" else ",;\t|"
    splits: dict[str, list[Line]] = {separator: [] for separator in separators}
    for separator, lines in splits.items():
        with suppress(Failure):  # Such a fault is reported when the rows are read.
            for number, cells in _rows(top, Line(start, separator, []), options, strict=False):
                lines.append(Line(number, separator, cells))
        if wide := [line.number for line in lines if len(line.cells) > MOST_COLUMNS]:
            raise Failure(f"line {wide[0]}: it has more than {MOST_COLUMNS:,} cells")
    widths = Counter((line.separator, len(line.cells)) for each in splits.values() for line in each)

    def merit(line: Line) -> tuple[int, float, bool, int]:
        known = len({names.field_of(each) for each in _headings(line, options)} - {None})
        agreeing: float = widths[line.separator, len(line.cells)]
        if len(line.cells) == 1:
            # Any text is one column at a separator that it lacks, so that proves little.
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


class _Widths:
    """Brings rows to the header's width, where no cell can end up in the wrong column by it."""

    def __init__(self, header: Line, fields: Sequence[str], options: Options) -> None:
        self._header, self._fields, self._pad_rows = header, fields, options.pad_rows
        self._named = len(fields) if options.no_header else header.filled[-1] + 1
        self.usual: int | None = None
        """The first row's width. Some programs end each row but the header in a separator."""

    def fit(self, row: list[str], line: int) -> list[str]:
        fields, width = self._fields, len(self._fields)
        self.usual = self.usual or max(len(row), width)
        sizes = f"it has {counted(len(row), 'cell')}, and the header has {width}"
        quote = f"put quotes around a cell that holds {self._header.separator!r}"
        if len(row) != width and row[0].startswith("#"):
            raise Failure(f"line {line}: {sizes}; if it is a comment, use --comment '#'")
        if len(row) > width and (len(row) != self.usual or "".join(row[width:]).strip()):
            raise Failure(
                f"line {line}: {sizes}, so {sketch(row[width])} comes after the last field, "
                f"{fields[-1]!r}; {quote}"
            )
        if len(row) < self._named and not self._pad_rows:
            raise Failure(
                f"line {line}: field {fields[len(row)]!r}: {sizes}; if it lacks the last ones, use "
                f"--pad-rows, and if {sketch(row[0])} starts a line that is no row, use --comment"
            )
        if len(row) == width < self.usual:
            raise Failure(f"line {line}: {sizes}, but the rows above have {self.usual}; {quote}")
        return (row + [""] * width)[:width]


def read_chunks(
    text: Iterable[str], header: Line, fields: Sequence[str], options: Options, size: int
) -> Iterator[tuple[list[int], list[tuple[str, ...]]]]:
    """The lines and the columns of `size` rows at a time, without repeats of the header."""
    rows, repeats = _rows(text, header, options, strict=True), []
    widths, width = _Widths(header, fields, options), len(fields)
    if not options.no_header:
        first, *rest = next(rows)[1]
        # Each of several files that were joined may start with a byte-order mark.
        starts = first, BYTE_ORDER_MARK + first, f'{BYTE_ORDER_MARK}"{first}"'
        repeats = [[start, *rest] for start in starts if rest]
    numbers, chunk = [], []
    for number, row in rows:
        if row not in repeats:
            numbers.append(number)
            chunk.append(row if len(row) == width == widths.usual else widths.fit(row, number))
            if len(chunk) == size:
                yield numbers, list(zip(*chunk, strict=True))
                numbers, chunk = [], []
    if chunk:
        yield numbers, list(zip(*chunk, strict=True))
