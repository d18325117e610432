"""`lexkey copy`."""

from typing import Any

import click

import lexkey
from lexkey.cli.arguments import json_args_option
from lexkey.cli.failure import Failure
from lexkey.cli.matching import matching_option, pairs_text, read_values, split_pairs
from lexkey.cli.staging import staged
from lexkey.cli.stores import directory_of, is_inside, open_existing
from lexkey.cli.terminal import tell, working


def _copy(db: lexkey.Database, location: str, engine: str | None, matching: Any) -> str:
    with lexkey.open(location, engine) as target, working("Copying"):
        db.copy_to(target, matching=matching)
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
@json_args_option
def copy(
    source: str, target: str, engine: str | None, matching: tuple[str, ...], json_args: bool
) -> None:
    """Copy one moment of a store to a new one, on any engine.

    TARGET is a new or empty directory, an empty store, or a URL. With --matching it may also be
    a store that holds other rows.
    """
    directory, words = directory_of(target), split_pairs(matching)
    with open_existing(source) as db:
        if directory is not None and is_inside(directory, source):
            raise Failure(f"{target} is the source, or inside it; copy to another place")
        values = read_values(db, words, json_args) if words else None
        if directory is not None and not directory.exists():
            with staged(directory, parents=True) as draft:
                engine = _copy(db, str(draft), engine, values)
        else:
            try:
                engine = _copy(db, target, engine, values)
            except KeyboardInterrupt as interruption:
                advice = "so empty it first" if values is None else "so look before you copy again"
                interruption.add_note(f"the target may hold part of a copy, {advice}")
                raise
        rows = f"the rows with {pairs_text(words)}" if words else "the store"
        tell(f"Copied {rows} from {db.engine} to {engine}.")
