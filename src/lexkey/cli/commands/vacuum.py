"""`lexkey vacuum`."""

import click

from lexkey.cli.display.terminal import tell, working
from lexkey.cli.stores import open_existing


@click.command()
@click.argument("store")
def vacuum(store: str) -> None:
    """Rewrite a store, so that no file holds a deleted byte.

    It is then as small as a fresh copy. Writers wait meanwhile. Stop any program first that has
    the store open through another library, or through an older lexkey.
    """
    with open_existing(store, writes=True) as db, working("Vacuuming"):
        db.vacuum()
    tell("Vacuumed.")
