"""`lexkey copy`."""

import click

import lexkey
from lexkey.cli.display.terminal import tell, working
from lexkey.cli.failure import Failure
from lexkey.cli.formats.staging import staged
from lexkey.cli.stores import directory_of, is_inside, open_existing


def _copy(db: lexkey.Database, location: str, engine: str | None) -> str:
    with lexkey.open(location, engine) as target, working("Copying"):
        db.copy_to(target)
        return target.engine


@click.command()
@click.argument("source")
@click.argument("target")
@click.option(
    "--engine",
    type=click.Choice(["lmdb", "rocksdb", "leveldb"]),
    help="The engine of TARGET. A new directory is lmdb unless this says otherwise.",
)
def copy(source: str, target: str, engine: str | None) -> None:
    """Copy one moment of a store to a new one, on any engine.

    TARGET is a new or empty directory, an empty store, or a URL.
    """
    directory = directory_of(target)
    with open_existing(source) as db:
        if directory is not None and is_inside(directory, source):
            raise Failure(f"{target} is the source, or inside it; copy to another place")
        if directory is not None and not directory.exists():
            directory.parent.mkdir(parents=True, exist_ok=True)
            with staged(directory) as draft:
                engine = _copy(db, str(draft), engine)
        else:
            try:
                engine = _copy(db, target, engine)
            except KeyboardInterrupt as interruption:
                interruption.add_note("the target may hold part of a copy, so empty it first")
                raise
        tell(f"Copied the store from {db.engine} to {engine}.")
