"""`lexkey compact`."""

import click

from lexkey.cli.display.terminal import tell, working
from lexkey.cli.stores import open_existing

_NOTHING_TO_DO = {
    "lmdb": "LMDB reuses free space and never shrinks; lexkey vacuum makes it smaller.",
    "mongodb": "MongoDB manages its own files, so there was nothing to do.",
}


@click.command()
@click.argument("store")
def compact(store: str) -> None:
    """Give the space of deleted rows back to the system.

    LMDB reuses that space and never shrinks; vacuum makes it smaller.
    """
    with open_existing(store, writes=True) as db, working("Compacting"):
        db.compact()
        engine = db.engine
    tell(_NOTHING_TO_DO.get(engine, "Compacted."))
