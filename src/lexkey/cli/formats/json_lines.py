"""Reads and writes JSON Lines: UTF-8, with one JSON value on each line."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec

from lexkey.cli.display.escaping import printable
from lexkey.cli.display.terminal import Advance
from lexkey.cli.failure import Failure
from lexkey.cli.formats.rows import Rows
from lexkey.cli.values.form import Misfit
from lexkey.cli.values.parsing import NotJson, parse_json

_REPORT_EVERY = 1000

_encode = msgspec.json.Encoder().encode


def write_lines(plain: Iterable[Any], file: IO[bytes], advance: Advance = lambda _: None) -> int:
    """Returns the number of lines. They are safe to show, wherever they end up."""
    count = 0
    for count, each in enumerate(plain, 1):
        line = _encode(each)
        if not line.isascii() or b"\x7f" in line:  # msgspec escapes the other ASCII controls.
            line = printable(line.decode()).encode()
        file.write(line + b"\n")
        if count % _REPORT_EVERY == 0:
            advance(_REPORT_EVERY)
    advance(count % _REPORT_EVERY)
    return count


def read_lines(file: IO[bytes], rows: Rows, advance: Advance) -> Iterator[tuple[int, Any]]:
    """Each line that is not blank, as its number and its item. A bad one raises `Failure`."""
    unreported = 0
    for number, line in enumerate(file, 1):
        try:
            # The utf-8-sig codec runs Python code, and would add its own note to a Ctrl-C.
            if text := line.decode().removeprefix("\ufeff").rstrip():
                yield number, rows.read(parse_json(text))
        except UnicodeDecodeError:
            raise Failure(f"line {number}: it is not UTF-8; save the file as UTF-8") from None
        except NotJson as misfit:
            advice = "each line is one whole JSON object, and ends in LF or CRLF"
            raise Failure(f"line {number}: {misfit} ({advice})") from None
        except Misfit as misfit:
            raise Failure(f"line {number}: {misfit.explained()}") from None
        unreported += len(line)
        if number % _REPORT_EVERY == 0:
            advance(unreported)
            unreported = 0
    advance(unreported)
