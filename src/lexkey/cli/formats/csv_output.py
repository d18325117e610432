"""Writes CSV and TSV in UTF-8, with text that a spreadsheet will not run."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import IO, Any

import msgspec

from lexkey.cli.display.escaping import printable
from lexkey.cli.values.building import form_of

# Spreadsheets in East Asia also take the full-width forms of the four marks.
_is_formula = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]").match


class CsvWriter:
    """A cell is spelled as in JSON, without the quotes of text. None is an empty cell."""

    def __init__(self, file: IO[bytes], separator: str, *, raw: bool) -> None:
        self._file, self._separator, self._raw = file, separator, raw
        self._is_shown = file.isatty()
        self.defused = 0
        """How many cells were given an apostrophe."""

    def write(self, line: str) -> None:
        """For `csv.writer`, which quotes a lone CR only if its own lines end in CRLF."""
        self._file.write(line.removesuffix("\r\n").encode() + b"\n")

    def _cell(self, plain: Any, is_text: bool) -> Any:
        if type(plain) is str:
            if is_text and not self._raw and _is_formula(plain):
                self.defused += 1
                plain = f"'{plain}"
        elif type(plain) in (bool, list, dict):
            plain = msgspec.json.encode(plain).decode()
        else:
            return plain
        return printable(plain) if self._is_shown else plain

    def write_rows(self, types: Mapping[str, Any], rows: Iterable[dict[str, Any]]) -> None:
        """A header of the fields in `types`, and then plain rows that have those, in order."""
        writer = csv.writer(self, delimiter=self._separator)
        texts = [str in form_of(annotation).holds for annotation in types.values()]
        writer.writerow([self._cell(name, True) for name in types])
        writer.writerows(map(self._cell, row.values(), texts) for row in rows)
