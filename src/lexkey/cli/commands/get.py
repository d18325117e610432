"""`lexkey get`."""

import click

from lexkey.cli.arguments import TakesNegatives, json_args_option, names_of, values_of
from lexkey.cli.failure import NO, Failure
from lexkey.cli.formats.rows import Rows
from lexkey.cli.output import json_option, printed_format, write_rows
from lexkey.cli.selection import types_of
from lexkey.cli.stores import open_existing


@click.command(cls=TakesNegatives)
@click.argument("store")
@click.argument("name")
@click.argument("key", nargs=-1, required=True)
@json_option
@json_args_option
def get(store: str, name: str, key: tuple[str, ...], as_json: bool, json_args: bool) -> None:
    """Print one row, or exit with 1 if it is absent.

    KEY is a value for each of the key's fields.
    """
    with open_existing(store) as db:
        definition = db.describe(name)
        if missing := definition.key[len(key) :]:
            raise Failure(f"the key lacks {names_of(missing)}; scan takes a part of a key")
        # A scan gives the key as it is stored, and tells a value of None from no row.
        item = db[name].scan(values_of(definition.key, key, json_args)).first()
    if item is None:
        raise Failure(f"{definition.kind} {name!r} has no row with that key", NO)
    write_rows(types_of(definition), [Rows(definition).write(item)], printed_format(as_json))
