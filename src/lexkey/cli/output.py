"""Prints results: for a person on a terminal, and otherwise as JSON Lines."""

import os
import stat
import sys
from collections.abc import Iterable
from typing import Any

import click
from rich.console import Console

from lexkey import Definition
from lexkey.cli.display.grid import show_rows
from lexkey.cli.display.terminal import Advance
from lexkey.cli.formats.json_lines import write_lines
from lexkey.cli.formats.rows import Rows

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, as in a pipe, and not a table."
)


def wants_json(as_json: bool) -> bool:
    return as_json or not sys.stdout.isatty()


def goes_to_a_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:
        return False


def print_json(plain: Iterable[Any], advance: Advance = lambda _: None) -> None:
    write_lines(plain, sys.stdout.buffer, advance)


def print_items(
    definition: Definition, items: Iterable[Any], as_json: bool, advance: Advance = lambda _: None
) -> None:
    rows = map(Rows(definition).write, items)
    if wants_json(as_json):
        print_json(rows, advance)
    else:
        show_rows([field.name for field in definition.fields], rows, Console())
