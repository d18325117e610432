"""`lexkey ls`."""

import click

from lexkey.cli.definitions import show_definitions
from lexkey.cli.display.terminal import tell
from lexkey.cli.output import json_option, wants_json
from lexkey.cli.stores import open_existing


@click.command()
@click.argument("store")
@json_option
def ls(store: str, as_json: bool) -> None:
    """List keyspaces, tables and indexes, with their fields."""
    with open_existing(store) as db, db.snapshot():
        definitions = [db.describe(name) for name in db.names()]
    if definitions or wants_json(as_json):
        show_definitions(definitions, as_json=as_json)
    else:
        tell("The store has no named keyspaces or tables.")
