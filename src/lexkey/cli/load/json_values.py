"""The values of a file of JSON Lines or of one JSON array, one at a time, with their lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

from lexkey.cli.failure import Failure
from lexkey.cli.load.text import BYTE_ORDER_MARK
from lexkey.cli.values.form import Misfit, NotJson, parse_json, parse_json_at

_CHUNK = 1 << 16
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_find_token = re.compile(r"[^ \t\r\n]").search


def _lines(
    lines: Iterable[str], first: int, comments: tuple[str, ...]
) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, first):
        try:
            # Each of several files that were joined may start with a byte-order mark.
            text = line.removeprefix(BYTE_ORDER_MARK).rstrip()
            if text and not text.startswith(comments):
                yield number, parse_json(text)
        except NotJson as misfit:
            advice = "each line is one whole JSON object"
            if not text.lstrip().startswith("{"):
                advice = "pass over such a line with --comment, or if this is CSV, use --format csv"
            raise Failure(f"line {number}: {misfit} ({advice})") from None
        except Misfit as misfit:
            raise Failure(f"line {number}: {misfit.explained()}") from None


class _Array:
    """What follows an array's `[`. Only one item and one chunk of text are in memory."""

    def __init__(self, text: IO[str], line: int) -> None:
        self._text = text
        self._buffer, self._place, self._line = "", 0, line

    def _move_to(self, place: int) -> None:
        self._line += self._buffer.count("\n", self._place, place)
        self._place = place

    def _read_more(self) -> bool:
        rest = self._buffer[self._place :]
        more = self._text.read(max(_CHUNK, len(rest)))
        if more:
            self._buffer, self._place = rest + more, 0
        return bool(more)

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while not (found := _find_token(self._buffer, self._place)):
            self._move_to(len(self._buffer))
            if not self._read_more():
                return ""
        self._move_to(found.start())
        return found[0]

    def _invalid(self, problem: str) -> Failure:
        return Failure(f"line {self._line}: not valid JSON: {problem}")

    def _item(self) -> tuple[int, Any]:
        while True:
            try:
                plain, end = parse_json_at(self._buffer, self._place)
            except json.JSONDecodeError as error:
                is_cut = error.pos + _LONGEST_TOKEN >= len(self._buffer)
                if (is_cut or error.msg.startswith("Unterminated")) and self._read_more():
                    continue
                self._move_to(error.pos)
                raise self._invalid(error.msg.removesuffix(" at")) from None
            except Misfit as misfit:
                raise Failure(f"line {self._line}: {misfit.explained()}") from None
            line = self._line
            self._move_to(end)
            return line, plain

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        if self._peek() != "]":
            yield self._item()
            while self._peek() == ",":
                self._place += 1
                self._peek()
                yield self._item()
        if self._peek() != "]":
            raise self._invalid("expected a comma, or the ] that ends the array")
        self._place += 1
        if self._peek():
            raise self._invalid("there is more after the ] that ends the array")


def read_values(text: IO[str], comments: tuple[str, ...]) -> Iterator[tuple[int, Any]]:
    """Raises `Failure` at what does not parse."""
    line = 1
    while (start := text.read(1)).isspace() or start == BYTE_ORDER_MARK:
        line += start == "\n"
    if start == "[":
        yield from _Array(text, line)
    else:
        yield from _lines(chain([start + text.readline()], text), line, comments)
