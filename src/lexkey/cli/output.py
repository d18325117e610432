"""Writes rows: as a table for a person, or as JSON Lines, CSV or TSV."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from operator import call
from typing import IO, Any

import click
import msgspec

from lexkey import Scan
from lexkey.cli.arguments import flag
from lexkey.cli.csv_cells import CsvWriter
from lexkey.cli.grid import show_rows
from lexkey.cli.terminal import counted, printable, tell, working
from lexkey.cli.values.building import form_of

STANDARD = "-"
"""Standard input or output."""

FORMATS = {"jsonl": "JSON Lines", "csv": "CSV", "tsv": "TSV", "parquet": "Parquet"}
"""What `--format` takes, with the names that messages use. Each is a suffix too."""


def format_of(file: str) -> str:
    """By the suffix, under that of an archive. Any other file is JSON Lines."""
    name = file.lower().removesuffix(".gz").removesuffix(".zip")
    return next((each for each in FORMATS if name.endswith(f".{each}")), "jsonl")


_REPORT_EVERY = 1000
_encode = msgspec.json.Encoder().encode


def print_json(plain: Iterable[Any], file: IO[bytes] | None = None) -> None:
    """JSON Lines, by default to standard output. Controls are escaped even in a file."""
    file = file or sys.stdout.buffer
    for each in plain:
        line = _encode(each)
        if not line.isascii() or b"\x7f" in line:  # msgspec escapes the other ASCII controls.
            line = printable(line.decode()).encode()
        file.write(line + b"\n")


json_option = flag("--json as_json", "Print JSON Lines, as in a pipe, and not a table.")
csv_option = flag("--csv as_csv", "Print CSV, with a header.")
raw_option = flag("--raw", "Put no apostrophe before formulas, and accept a format's losses.")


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
    file = file or sys.stdout.buffer
    if form == "table":
        show_rows(list(types), rows)
    elif form == "jsonl":
        print_json(rows, file)
    else:
        writer = CsvWriter(file, "\t" if form == "tsv" else ",", raw=raw, exact=exact)
        writer.write_rows(types, rows)
        return writer.guarded
    return 0


def write_scan(
    scan: Scan[Any, Any], types: Mapping[str, Any], form: str, title: str = "", **options: Any
) -> tuple[int, int]:
    """`write_rows` for these fields of a scan. Returns the numbers of rows and of apostrophes.

    With a `title`, it shows a progress bar.
    """
    count, writers = 0, [form_of(each).write for each in types.values()]

    def plain(rows: Iterable[tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
        nonlocal count
        for count, row in enumerate(rows, 1):
            yield dict(zip(types, map(call, writers, row), strict=True))
            if count % _REPORT_EVERY == 0:
                advance(_REPORT_EVERY)
        advance(count % _REPORT_EVERY)

    with working(title, "rows", scan.count) as advance, closing(iter(scan.select(*types))) as rows:
        guarded = write_rows(types, plain(rows), form, **options)
    return count, guarded


def tell_of_formulas(count: int) -> None:
    if count:
        sys.stdout.flush()
        tell(
            f"Put an apostrophe before {counted(count, 'cell')} to mark text as text. "
            "load takes it off again; --raw leaves it out."
        )
