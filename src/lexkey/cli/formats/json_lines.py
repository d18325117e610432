"""Writes JSON Lines: UTF-8, with one JSON value on each line."""

from collections.abc import Iterable
from typing import IO, Any

import msgspec

from lexkey.cli.display.escaping import printable

_encode = msgspec.json.Encoder().encode


def write_lines(plain: Iterable[Any], file: IO[bytes]) -> None:
    """The lines are safe to show, wherever they end up."""
    for each in plain:
        line = _encode(each)
        if not line.isascii() or b"\x7f" in line:  # msgspec escapes the other ASCII controls.
            line = printable(line.decode()).encode()
        file.write(line + b"\n")
