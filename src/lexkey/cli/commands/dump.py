"""`lexkey dump`."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import click

from lexkey.cli.failure import Failure
from lexkey.cli.output import FORMATS, STANDARD, format_of, raw_option, tell_of_formulas, write_rows
from lexkey.cli.selection import Selection, filter_options, select_option, types_of
from lexkey.cli.staging import replacing
from lexkey.cli.stores import directory_of, is_inside, open_existing
from lexkey.cli.terminal import Tally, counted, tell, working
from lexkey.cli.unnamed import handle_of, unnamed_options

_OTHER_FORMATS = ".xlsx", ".arrow", ".feather", ".gz", ".bz2", ".xz", ".zip", ".zst"


@click.command()
@click.argument("store")
@click.argument("name")
@click.argument("file", default=STANDARD)
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="The format, whatever FILE is called.",
)
@filter_options
@select_option
@raw_option
@unnamed_options
def dump(store: str, name: str, file: str, form: str | None, raw: bool, **selected: Any) -> None:
    """Write rows as CSV, TSV, JSON Lines or Parquet.

    FILE is JSON Lines unless it ends in .csv, .tsv or .parquet, and standard output if it is - or
    left out. A file that exists is replaced only once the dump is whole.
    """
    if form is None and file.lower().endswith(_OTHER_FORMATS):
        raise Failure(
            "dump writes plain CSV, TSV, JSON Lines or Parquet; "
            f"call {file} .csv, .tsv, .jsonl or .parquet"
        )
    selection, form, is_standard = Selection(**selected), form or format_of(file), file == STANDARD
    is_shown = is_standard and sys.stdout.isatty()
    if is_shown and form == "parquet":
        raise Failure("Parquet is not for a terminal; give a FILE")
    formulas = 0
    with open_existing(store) as db:
        handle, definition = handle_of(db, name)
        rows = selection.scan(handle, definition)
        if not is_standard and is_inside(Path(file), store):
            raise Failure(f"{file} is in the store's own directory; dump to another place")
        with (
            nullcontext(sys.stdout.buffer)
            if is_standard
            else replacing(Path(file), directory_of(store)) as output,
            working(f"Dumping {name}", "rows", rows.count, shown=not is_shown) as advance,
        ):
            if form == "parquet":
                from lexkey.cli.parquet import write_parquet

                count = write_parquet(rows, output, advance)
            else:
                with closing(iter(rows)) as items:
                    tally, types = Tally(items, advance), types_of(definition, selection.select)
                    plain = selection.plain(definition, tally)
                    exact = not selection.select
                    formulas = write_rows(types, plain, form, raw=raw, exact=exact, file=output)
                count = tally.count
    if not is_standard:
        tell(f"Dumped {counted(count, 'row')} to {file}, as {FORMATS[form]}.")
    tell_of_formulas(formulas)
