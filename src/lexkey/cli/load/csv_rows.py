"""Finds the header of a CSV file by the names that it must hold, and splits the rows below it."""

import csv
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from lexkey.cli.failure import Failure
from lexkey.cli.load.options import MOST_COLUMNS, Names
from lexkey.cli.terminal import counted
from lexkey.cli.values.form import shortened, sketch

HEADER_LINES = 100
"""How far down the header may be."""
_SEPARATORS = ",;\t|"
_LONGEST_CELL = 1 << 24
_ROWS_AT_ONCE = 512

Chunk = tuple[list[int], list[list[str]]]
"""Some rows, after the line that each starts on."""


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    is_spaced: bool
    """Whether a space follows each separator, and so is no part of the next cell."""

    @property
    def columns(self) -> list[str]:
        """A column without a name is called by its number."""
        return [cell.strip() or f"column {n}" for n, cell in enumerate(self.cells, 1)]

    @property
    def last_named(self) -> int:
        """The number of the last column that has a name, or 0."""
        return max((n for n, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


def _candidates(lines: Sequence[str]) -> Iterator[Header]:
    for start, line in enumerate(lines):
        for separator in _SEPARATORS:
            is_spaced = 0 < line.count(separator) == line.count(f"{separator} ")
            rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=is_spaced)
            try:
                yield Header(start + 1, separator, next(rows), is_spaced)
            except csv.Error:
                continue


def find_header(lines: Sequence[str], names: Names, key: Collection[str]) -> Header:
    """The first of the lines with the most known names, split at the separator that finds them."""
    csv.field_size_limit(_LONGEST_CELL)

    def merit(header: Header) -> tuple[int, int]:
        if len(header.cells) > MOST_COLUMNS:
            raise Failure(f"line {header.line}: it has more than {MOST_COLUMNS:,} cells")
        # A title is narrower than the header. Unnamed columns, such as the index that pandas
        # writes, count towards the width, or a row that holds a field's name would be wider.
        width = header.last_named
        known = {names.field_of(column) for column in (header.columns if width else ())} - {None}
        return len(known), width if known else 0

    best = max(_candidates(lines), key=merit, default=None)
    if best is not None and (most_known := merit(best)[0]):
        # A narrower line above with those names is a title, if it is mostly padding and no row
        # follows it. Otherwise it may be the header, with its last columns unnamed.
        width, looks_like_table = len(best.cells), False
        for other in reversed([*_candidates(lines[: best.line - 1])]):
            if (other.separator, len(other.cells)) == (best.separator, width):
                looks_like_table |= 2 * other.last_named >= width
                if looks_like_table and merit(other)[0] == most_known:
                    raise Failure(
                        f"lines {other.line} and {best.line} could each be the header; name "
                        "another column with --type FIELD=TYPE, or delete what is above the header"
                    )
        return best
    first = next(filter(None, map(str.strip, lines)), None)
    if first is None:
        raise Failure("the file is empty, and so has no header")
    if "\0" in first:
        raise Failure("line 1: it is not plain text; name its encoding, as in --encoding utf-16-le")
    raise Failure(
        f"no header names {shortened(', '.join(key))} in the first {HEADER_LINES} lines, which "
        f"start with {sketch(first)}; add a header, or use --rename COLUMN=FIELD"
    )


class _Widths:
    """Brings rows to the header's width, where no cell can end up in the wrong column by it."""

    def __init__(self, header: Header, pad_rows: bool) -> None:
        self._header, self._pad_rows = header, pad_rows
        self._named = header.last_named
        self.usual: int | None = None
        """The first row's width. Some programs end each row but the header in a separator."""

    def fit(self, row: list[str], line: int) -> list[str]:
        header, width = self._header, len(self._header.cells)
        if self.usual is None:
            self.usual = max(len(row), width)
        sizes = f"it has {counted(len(row), 'cell')}, and the header has {width}"
        if len(row) > width and (len(row) != self.usual or "".join(row[width:]).strip()):
            raise Failure(
                f"line {line}: {sizes}, so {sketch(row[width])} comes after the last field, "
                f"{header.columns[-1]!r}; put quotes around a cell that holds {header.separator!r}"
            )
        if len(row) < self._named and not self._pad_rows:
            raise Failure(
                f"line {line}: field {header.columns[len(row)]!r}: {sizes}; "
                "if the cells that it lacks are the last ones, use --pad-rows"
            )
        if len(row) == width < self.usual:
            raise Failure(
                f"line {line}: {sizes}, but the rows above have {self.usual}; "
                f"put quotes around a cell there that holds {header.separator!r}"
            )
        return (row + [""] * width)[:width]


def read_chunks(lines: Iterator[str], header: Header, *, pad_rows: bool) -> Iterator[Chunk]:
    """The rows below the header, each as wide as it, without empty rows and repeats of it."""
    reader = csv.reader(
        islice(lines, header.line - 1, None),
        delimiter=header.separator,
        skipinitialspace=header.is_spaced,
        strict=True,
    )
    widths, width = _Widths(header, pad_rows), len(header.cells)
    repeat = header.cells if width > 1 else None
    numbers: list[int] = []
    rows: list[list[str]] = []
    line = header.line
    try:
        next(reader)
        line = header.line + reader.line_num
        for row in reader:
            if row and (row[0].strip() or "".join(row).strip()) and row != repeat:
                rows.append(row if len(row) == width == widths.usual else widths.fit(row, line))
                numbers.append(line)
                if len(rows) == _ROWS_AT_ONCE:
                    yield numbers, rows
                    numbers, rows = [], []
            line = header.line + reader.line_num
    except csv.Error as error:
        raise Failure(
            f"line {line}: it is not valid CSV ({error}); "
            'a quoted cell ends in ", and a " inside it is doubled'
        ) from None
    if rows:
        yield numbers, rows
