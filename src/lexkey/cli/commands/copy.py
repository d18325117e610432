"""`lexkey copy`."""

from typing import Any

import click

import lexkey
from lexkey.cli.arguments import json_args_option
from lexkey.cli.commands.tenants import (
    matching_option,
    name_option,
    pairs_text,
    read_values,
    split_pairs,
)
from lexkey.cli.failure import Failure
from lexkey.cli.staging import staged
from lexkey.cli.stores import directory_of, is_inside, open_existing
from lexkey.cli.terminal import tell, working


def _copy(db: lexkey.Database, location: str, engine: str | None, options: dict[str, Any]) -> str:
    with lexkey.open(location, engine) as target, working("Copying"):
        db.copy_to(target, **options)
        return target.engine


@click.command()
@click.argument("source")
@click.argument("target")
@click.option(
    "--engine",
    type=click.Choice(["lmdb", "rocksdb", "leveldb"]),
    help="The engine of TARGET. A new directory is lmdb unless this says otherwise.",
)
@matching_option
@name_option
@click.option(
    "--on-conflict",
    type=click.Choice(["error", "replace", "ignore"]),
    default="error",
    show_default=True,
    help="For a row whose key TARGET already has.",
)
@json_args_option
def copy(
    source: str,
    target: str,
    engine: str | None,
    matching: tuple[str, ...],
    names: tuple[str, ...] | None,
    on_conflict: str,
    json_args: bool,
) -> None:
    """Copy one moment of a store to a new one, on any engine.

    TARGET is a new or empty directory, an empty store, or a URL. With --matching or --name it
    may also be a store that holds other rows.
    """
    directory, words = directory_of(target), split_pairs(matching)
    with open_existing(source) as db:
        if directory is not None and is_inside(directory, source):
            raise Failure(f"{target} is the source, or inside it; copy to another place")
        values = read_values(db, words, names, json_args) if words else None
        options = {"matching": values, "names": names, "on_conflict": on_conflict}
        if directory is not None and not directory.exists():
            with staged(directory, parents=True) as draft:
                engine = _copy(db, str(draft), engine, options)
        else:
            try:
                engine = _copy(db, target, engine, options)
            except KeyboardInterrupt as interruption:
                advice = "so look before you copy again" if words or names else "so empty it first"
                interruption.add_note(f"the target may hold part of a copy, {advice}")
                raise
        rows = f"the rows with {pairs_text(words)}" if words else "the store"
        if names:
            rows = f"{rows} in " * bool(words) + ", ".join(names)
        tell(f"Copied {rows} from {db.engine} to {engine}.")
