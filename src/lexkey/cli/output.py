"""Writes rows: as a table for a person, or as JSON Lines, CSV or TSV."""

import os
import stat
import sys
from collections.abc import Iterable, Mapping
from typing import IO, Any

import click
import msgspec
from rich.console import Console

from lexkey.cli.csv_cells import CsvWriter
from lexkey.cli.grid import show_rows
from lexkey.cli.terminal import counted, printable, tell

STANDARD = "-"
"""Standard input or output."""

FORMATS = {"jsonl": "JSON Lines", "csv": "CSV", "tsv": "TSV", "parquet": "Parquet"}
"""What `--format` takes, with the names that messages use. Each is a suffix too."""


def format_of(file: str) -> str:
    """By the suffix, under that of an archive. Any other file is JSON Lines."""
    name = file.lower().removesuffix(".gz").removesuffix(".zip")
    return next((each for each in FORMATS if name.endswith(f".{each}")), "jsonl")


_encode = msgspec.json.Encoder().encode


def write_lines(plain: Iterable[Any], file: IO[bytes]) -> None:
    """The lines are safe to show, wherever they end up."""
    for each in plain:
        line = _encode(each)
        if not line.isascii() or b"\x7f" in line:  # msgspec escapes the other ASCII controls.
            line = printable(line.decode()).encode()
        file.write(line + b"\n")


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, as in a pipe, and not a table."
)
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header.")
raw_option = click.option(
    "--raw", is_flag=True, help="Put no apostrophe before formulas, and accept a format's losses."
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
    exact: bool = False,
    file: IO[bytes] | None = None,
) -> int:
    """Write plain rows of these fields, by default to standard output.

    `exact` refuses what `load` would not read back. Returns the number of cells that were
    given an apostrophe, for `tell_of_formulas`.
    """
    if form == "table":
        show_rows(list(types), rows, Console())
    elif form == "jsonl":
        write_lines(rows, file or sys.stdout.buffer)
    else:
        writer = CsvWriter(
            file or sys.stdout.buffer, "\t" if form == "tsv" else ",", raw=raw, exact=exact
        )
        writer.write_rows(types, rows)
        return writer.guarded
    return 0


def tell_of_formulas(count: int) -> None:
    if count:
        sys.stdout.flush()
        tell(
            f"Put an apostrophe before {counted(count, 'cell')} to mark text as text. "
            "load takes it off again; --raw leaves it out."
        )
