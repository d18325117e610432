"""Prints results: for a person on a terminal, and otherwise as JSON Lines, or as CSV if asked."""

import os
import stat
import sys
from collections.abc import Iterable, Mapping
from typing import IO, Any

import click
from rich.console import Console

from lexkey.cli.display.grid import show_rows
from lexkey.cli.display.terminal import counted, tell
from lexkey.cli.formats.csv_output import CsvWriter
from lexkey.cli.formats.json_lines import write_lines

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, as in a pipe, and not a table."
)
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header.")
raw_option = click.option(
    "--raw", is_flag=True, help="In CSV, put no apostrophe before text that looks like a formula."
)


def wants_json(as_json: bool) -> bool:
    return as_json or not sys.stdout.isatty()


def printed_format(as_json: bool, as_csv: bool = False) -> str:
    """One of `FORMATS`, or "table"."""
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    return "csv" if as_csv else "jsonl" if wants_json(as_json) else "table"


def goes_to_a_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:
        return False


def print_json(plain: Iterable[Any]) -> None:
    write_lines(plain, sys.stdout.buffer)


def write_rows(
    types: Mapping[str, Any],
    rows: Iterable[dict[str, Any]],
    form: str,
    *,
    raw: bool = False,
    file: IO[bytes] | None = None,
) -> int:
    """Write plain rows of these fields, by default to standard output.

    Returns the number of cells that were given an apostrophe, for `tell_of_formulas`.
    """
    if form == "table":
        show_rows(list(types), rows, Console())
    elif form == "jsonl":
        write_lines(rows, file or sys.stdout.buffer)
    else:
        writer = CsvWriter(file or sys.stdout.buffer, "\t" if form == "tsv" else ",", raw=raw)
        writer.write_rows(types, rows)
        return writer.defused
    return 0


def tell_of_formulas(count: int) -> None:
    if count:
        sys.stdout.flush()
        tell(
            f"Put an apostrophe before {counted(count, 'cell')} that a spreadsheet would run as a "
            "formula; --raw leaves text as it is."
        )
