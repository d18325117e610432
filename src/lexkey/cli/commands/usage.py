"""`lexkey usage`."""

import click

from lexkey.cli.arguments import json_args_option
from lexkey.cli.matching import matching_option, name_option, read_values, split_pairs
from lexkey.cli.output import json_option, printed_format, write_rows
from lexkey.cli.stores import open_existing
from lexkey.cli.terminal import tell, working


@click.command()
@click.argument("store")
@matching_option
@name_option
@json_option
@json_args_option
def usage(
    store: str,
    matching: tuple[str, ...],
    names: tuple[str, ...] | None,
    as_json: bool,
    json_args: bool,
) -> None:
    """Count the rows and stored bytes of each keyspace and table.

    The bytes are those of keys, values and index entries, without the engine's own.
    """
    words = split_pairs(matching)
    with open_existing(store) as db, working("Counting"):
        values = read_values(db, words, names, json_args) if words else None
        used = db.usage(matching=values, names=names)
    rows = [{"name": name, "rows": each.rows, "bytes": each.bytes} for name, each in used.items()]
    write_rows({"name": str, "rows": int, "bytes": int}, rows, printed_format(as_json))
    if not rows:
        tell("The store has no named keyspaces or tables.")
