"""JSON Lines and JSON arrays. A value is read exactly, and text for another type as a CSV cell."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

from lexkey.cli.failure import Failure
from lexkey.cli.load.cells import CellReader, is_nearly_all, settle_all
from lexkey.cli.load.inputs import (
    BYTE_ORDER_MARK,
    MOST_COLUMNS,
    ROWS_AT_ONCE,
    UNKNOWN,
    Batch,
    Input,
    Options,
    Target,
    TextFile,
)
from lexkey.cli.values.building import TIME_KINDS
from lexkey.cli.values.form import Misfit, NotJson, parse_json, parse_json_at, sketch
from lexkey.cli.values.spellings import number_trait, number_type

_NOT_FINITE = {"NaN", "-NaN", "Infinity", "-Infinity"}
_list: Any = list
_CHUNK = 1 << 16
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_find_token = re.compile(r"[^ \t\r\n]").search


class _Array:
    """What follows an array's `[`. Only one item and one chunk of text are in memory."""

    def __init__(self, text: IO[str], line: int) -> None:
        self._text, self._buffer, self._place, self._line = text, "", 0, line

    def _move_to(self, place: int) -> None:
        self._line += self._buffer.count("\n", self._place, place)
        self._place = place

    def _read_more(self) -> bool:
        rest = self._buffer[self._place :]
        if more := self._text.read(max(_CHUNK, len(rest))):
            self._buffer, self._place = rest + more, 0
        return bool(more)

    def _skip(self, mark: str) -> bool:
        """Pass over spaces, and then over `mark` if it is next. An empty mark is the file's end."""
        while not (found := _find_token(self._buffer, self._place)):
            self._move_to(len(self._buffer))
            if not self._read_more():
                return not mark
        self._move_to(found.end() if found[0] == mark else found.start())
        return found[0] == mark

    def _item(self) -> tuple[int, Any]:
        while True:
            self._skip("")
            try:
                line, (plain, end) = self._line, parse_json_at(self._buffer, self._place)
            except json.JSONDecodeError as error:
                is_cut = error.pos + _LONGEST_TOKEN >= len(self._buffer)
                if (is_cut or error.msg.startswith("Unterminated")) and self._read_more():
                    continue
                self._move_to(error.pos)
                raise Misfit(f"not valid JSON: {error.msg.removesuffix(' at')}") from None
            self._move_to(end)
            return line, plain

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        try:
            while not self._skip("]"):
                yield self._item()
                if not self._skip(","):
                    if not self._skip("]"):
                        raise Misfit("not valid JSON: expected a comma, or the final ]")
                    break
            if not self._skip(""):
                raise Misfit("not valid JSON: there is more after the ] that ends the array")
        except Misfit as misfit:
            raise Failure(f"line {self._line}: {misfit.explained()}") from None


def _read_values(text: IO[str], comments: tuple[str, ...]) -> Iterator[tuple[int, Any]]:
    """Raises `Failure` at what does not parse."""
    line = 1
    while (start := text.read(1)).isspace() or start == BYTE_ORDER_MARK:
        line += start == "\n"
    if start == "[":
        yield from _Array(text, line)
        return
    for number, each in enumerate(chain([start + text.readline()], text), line):
        # Each of several files that were joined may start with a byte-order mark.
        row = each.removeprefix(BYTE_ORDER_MARK).rstrip()
        try:
            if row and not row.startswith(comments):
                yield number, parse_json(row)
        except Misfit as misfit:
            advice = "; each line is one whole JSON object" * isinstance(misfit, NotJson)
            if advice and not row.lstrip().startswith("{"):
                advice = "; skip such a line with --comment, or if this is CSV, use --format csv"
            raise Failure(f"line {number}: {misfit.explained()}{advice}") from None


class _Survey:
    """The narrowest type for the values of one field or, without `cells`, for arrays' items."""

    def __init__(self, cells: CellReader | None = None) -> None:
        self.cells = cells
        self._kinds: set[str] = set()
        self._traits: set[str | None] = set()
        self._items: _Survey | None = None
        self._numbers = self._texts = 0
        self._first_text: tuple[int, str] | None = None

    def see(self, values: list[Any], lines: list[int]) -> None:
        texts, text_lines = [], []
        for plain, line in zip(values, lines, strict=True):
            kind = type(plain).__name__
            if type(plain) in (int, Decimal):
                kind, self._numbers = "number", self._numbers + 1
                self._traits.add(number_trait(str(plain)))
            elif type(plain) is str:
                texts.append(plain)
                text_lines.append(line)
                if plain in _NOT_FINITE:
                    self._traits.add("not finite")
                elif not (self.cells and self.cells.is_null(plain)):
                    self._texts += 1
                    self._first_text = self._first_text or (line, plain)
            elif type(plain) is list and self.cells:
                self._items = self._items or _Survey()
                self._items.see(plain, [line] * len(plain))
            self._kinds.add(kind)
        if self.cells:
            self.cells.survey(texts, text_lines)

    def annotation(self) -> Any:
        """None for a field of text alone, whose type its `cells` infer."""
        kinds = self._kinds - {"NoneType"}
        if kinds <= {"str"}:
            return None
        if kinds <= {"number", "str"}:
            if not self._first_text:
                return number_type(self._traits) or Decimal
            if self.cells and is_nearly_all(self._numbers, self._texts, self._texts):
                problem = "is text among numbers; if it stands for no value, name it with --null"
                raise self.cells.refusal(*self._first_text, problem, "Any")
        if self._items and kinds == {"list"}:
            item = self._items.annotation() or str
            return _list[item | None if "NoneType" in self._items._kinds else item]
        return bool if kinds == {"bool"} else Any


def _value_reader(cells: CellReader) -> Callable[[Any], Any]:
    kind, read = cells.nature.kind, cells.nature.form.read
    if kind in ("text", "mixed", "other"):
        return read
    read_cell, as_cells = cells.reader(), (str, int, Decimal) if kind in TIME_KINDS else (str,)
    return lambda plain: read_cell(str(plain)) if type(plain) in as_cells else read(plain)


class JsonInput(Input):
    def __init__(self, file: TextFile, options: Options) -> None:
        self._file, self._options = file, options

    def _objects(self, title: str) -> Generator[tuple[int, dict[str, Any]], None, None]:
        renames, nulls = self._options.renames, self._options.nulls
        with self._file.reading(title, None) as text:
            for line, plain in _read_values(text, self._options.comments):
                if type(plain) is not dict:
                    raise Failure(f"line {line}: expected an object, got {sketch(plain)}")
                if renames:
                    renamed = {renames.get(name, name): value for name, value in plain.items()}
                    if len(renamed) < len(plain):
                        raise Failure(f"line {line}: after --rename, a field appears twice")
                    plain = renamed
                for name, value in plain.items() if nulls else ():
                    if type(value) in (str, int, Decimal) and str(value) in nulls:
                        plain[name] = None
                yield line, plain

    def _infer(self, target: Target) -> dict[str, CellReader]:
        self._file.keep()
        surveys: dict[str, _Survey] = {}
        with closing(self._objects("Checking the file")) as objects:
            while chunk := list(islice(objects, ROWS_AT_ONCE)):
                columns: dict[str, tuple[list[Any], list[int]]] = {}
                for line, plain in chunk:
                    for name, value in plain.items():
                        values, lines = columns.setdefault(name, ([], []))
                        values.append(value)
                        lines.append(line)
                if len(surveys.keys() | columns.keys()) > MOST_COLUMNS:
                    raise Failure(f"the rows have more than {MOST_COLUMNS:,} different fields")
                for name, column in columns.items():
                    if name not in surveys:
                        surveys[name] = _Survey(CellReader(name, target, self._options))
                    surveys[name].see(*column)
        if not surveys:
            raise Failure("the file has no rows to infer a table from")
        target.check_found(surveys, self._options.renames)
        readers = {name: survey.cells for name, survey in surveys.items() if survey.cells}
        for name, survey in surveys.items():
            if name not in target.types and (found := survey.annotation()):
                declared = target._replace(types={name: found})
                readers[name] = CellReader(name, declared, self._options)
        settle_all(readers.values(), self._options)
        return readers

    def survey(self, target: Target) -> dict[str, Any]:
        """Only a new table takes a pass of its own, so a pipe can be loaded as its lines come."""
        if target.is_new:
            cells = self._infer(target)
        else:
            cells = {name: CellReader(name, target, self._options) for name in target.types}
        self._readers = {name: _value_reader(each) for name, each in cells.items()}
        self._absent = {name: None for name in cells if target.is_new and name not in target.key}
        self._key, self.fields = set(target.key), cells.keys()
        return {name: each.annotation for name, each in cells.items()}

    def _row(self, line: int, plain: dict[str, Any]) -> dict[str, Any]:
        row, readers = self._absent.copy(), self._readers
        try:
            for name, value in plain.items():
                if name in readers:
                    row[name] = readers[name](value)
                elif not self._options.ignore_extra:
                    raise Misfit(UNKNOWN)
            for name in self._key - row.keys():  # noqa: B007
                raise Misfit("it is missing")
        except Misfit as misfit:
            raise Failure(f"line {line}: {misfit.inside(name).explained()}") from None
        except RecursionError:
            raise Failure(f"line {line}: the JSON is nested too deeply") from None
        return row

    def batches(self, title: str, size: int) -> Generator[Batch, None, None]:
        with closing(self._objects(title)) as objects:
            while chunk := [(n, self._row(n, plain)) for n, plain in islice(objects, size)]:
                yield Batch([row for _, row in chunk], [line for line, _ in chunk])
