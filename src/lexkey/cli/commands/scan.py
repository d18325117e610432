"""`lexkey scan`."""

from contextlib import closing
from typing import Any

import click

from lexkey.cli import output
from lexkey.cli.arguments import TakesNegatives
from lexkey.cli.display.terminal import Tally, tell, working
from lexkey.cli.selection import Selection, filter_options, range_options, select_option, types_of
from lexkey.cli.stores import open_existing


@click.command(cls=TakesNegatives)
@click.argument("store")
@click.argument("name")
@range_options
@filter_options
@select_option
@click.option("--count", is_flag=True, help="Print only the number of rows.")
@output.json_option
@output.csv_option
@output.raw_option
def scan(
    store: str, name: str, count: bool, as_json: bool, as_csv: bool, raw: bool, **selected: Any
) -> None:
    """Print a range of rows.

    PARTITION is the values of the key's leading fields, matched whole.
    """
    selection, form = Selection(**selected), output.printed_format(as_json, as_csv)
    with open_existing(store) as db:
        definition = db.describe(name)
        rows = selection.scan(db, definition)
        if count:
            with working(f"Counting {name}"):
                number = rows.count()
            print(number)
        elif form == "table" and rows.first() is None:
            tell("No rows.")
        else:
            # What reads a pipe may well write to the terminal, and a bar would garble that.
            shown = output.goes_to_a_file()
            with (
                working(f"Scanning {name}", "rows", rows.count, shown=shown) as advance,
                closing(iter(rows)) as items,
            ):
                plain = selection.plain(definition, Tally(items, advance))
                types = types_of(definition, selection.select)
                formulas = output.write_rows(types, plain, form, raw=raw)
            output.tell_of_formulas(formulas)
