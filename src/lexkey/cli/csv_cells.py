"""Writes rows as CSV and TSV in such a way that `load` can undo it, with the rules for undoing it.

A leading apostrophe is the guard: it keeps a spreadsheet from running text as a formula. Where an
empty cell would be None, empty text is `'(empty)`. Text that looks guarded already gets one more
apostrophe. No other cell is changed in either direction.
"""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

import msgspec

from lexkey.cli.failure import Failure
from lexkey.cli.terminal import printable
from lexkey.cli.values.building import Nature, nature_of
from lexkey.cli.values.form import NUMBER, Form, Misfit, parse_json
from lexkey.cli.values.times import time_trait

# A negative number is no formula. Spreadsheets in East Asia also take full-width marks.
_FORMULA = rf"(?!(?=-)(?a:{NUMBER})\Z)([\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20])"
_EMPTY = "(empty)"
is_formula = re.compile(_FORMULA).match
is_guarded = re.compile(rf"'+({_FORMULA}|{re.escape(_EMPTY)}\Z)").match


def unguarded(cell: str) -> str:
    if not is_guarded(cell):
        return cell
    return "" if cell[1:] == _EMPTY else cell[1:]


def read_mixed(form: Form, cell: str) -> Any:
    """A cell of a union or of `Any` is JSON if it parses and fits as that, and otherwise text."""
    try:
        plain = parse_json(cell)
    except Misfit:
        return form.read(cell)
    return form.read(plain if type(plain) in form.shapes else cell)


def could_be_rows(cells: Sequence[str]) -> bool:
    """Whether a row of TSV would be several whole rows, if its quotes were ordinary characters."""
    lines, tabs = re.split(r"[\r\n]+", "\t".join(cells)), len(cells) - 1
    return len(lines) > 1 and tabs > 0 and all(line.count("\t") == tabs for line in lines)


class CsvWriter:
    """A cell is spelled as in JSON, without the quotes of text. None is an empty cell.

    With `exact`, a row that `load` would not read back the same raises `Failure`.
    """

    def __init__(self, file: IO[bytes], separator: str, *, raw: bool, exact: bool) -> None:
        self._file, self._separator, self._raw = file, separator, raw
        self._is_exact, self._is_shown = exact and not raw, file.isatty()
        self._naive: dict[int, bool] = {}
        """For each place of a `datetime` field, whether its first time lacked a zone."""
        self.guarded = 0
        """How many cells were given an apostrophe."""

    def write(self, line: str) -> None:
        """For `csv.writer`, which quotes a lone CR only if its own lines end in CRLF."""
        self._file.write(line.removesuffix("\r\n").encode() + b"\n")

    def _guard(self, text: str) -> str:
        self.guarded += not self._raw
        return text if self._raw else f"'{text or _EMPTY}"

    def _cell(self, plain: Any, nature: Nature) -> str:
        if type(plain) is not str:
            if plain is None or type(plain) in (int, float):
                return "" if plain is None else repr(plain)
            return msgspec.json.encode(plain).decode()
        if nature.kind == "mixed":
            with suppress(Misfit):
                parse_json(plain)
                return json.dumps(plain, ensure_ascii=False)
        needs_guard = (is_formula(plain) or is_guarded(plain)) if plain else nature.nullable
        return self._guard(plain) if needs_guard else plain

    def _loss(self, cells: list[str], header: list[str], moments: Sequence[int]) -> str | None:
        """What `load` would not read back, if there is any such thing in the row."""
        for place in moments:
            is_naive = time_trait(cells[place]) == "naive"
            if cells[place] and self._naive.setdefault(place, is_naive) != is_naive:
                return f"times both with and without a zone, as in field {header[place]!r}"
        if cells == header and len(cells) > 1:
            return "a row that repeats the header"
        if self._separator == "\t" and could_be_rows(cells):
            return "a row whose text has the tabs and line breaks of several rows"
        return None if "".join(cells).strip() else "a row of nothing but None and spaces"

    def write_rows(self, types: Mapping[str, Any], rows: Iterable[dict[str, Any]]) -> None:
        """A header of the fields in `types`, and then plain rows that have those, in order."""
        writer = csv.writer(self, delimiter=self._separator)
        natures = list(map(nature_of, types.values()))
        moments = [place for place, nature in enumerate(natures) if nature.kind == "aware"]
        header = [self._cell(name, nature_of(str)) for name in types]
        writer.writerow(map(printable, header) if self._is_shown else header)
        for row in rows:
            cells = list(map(self._cell, row.values(), natures))
            if not "".join(cells).strip():  # load passes over a blank row.
                pairs = zip(row.values(), cells, strict=True)
                cells = [self._guard(cell) if plain == "" else cell for plain, cell in pairs]
            if self._is_exact and (loss := self._loss(cells, header, moments)):
                raise Failure(f"this format cannot hold {loss}; dump JSON Lines, or use --raw")
            writer.writerow(map(printable, cells) if self._is_shown else cells)
