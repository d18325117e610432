"""`lexkey delete`."""

from typing import Any

import click

from lexkey.cli.arguments import TakesNegatives, flag
from lexkey.cli.failure import Failure
from lexkey.cli.selection import Selection, filter_options, range_options
from lexkey.cli.stores import open_existing
from lexkey.cli.terminal import confirm, counted, must_ask, tell, working
from lexkey.cli.unnamed import handle_of, unnamed_options


@click.command(cls=TakesNegatives)
@click.argument("store")
@click.argument("name")
@range_options
@filter_options
@flag("--all everything", "Delete every row, with no selection.")
@flag("--yes", "Delete without asking.")
@flag("--dry-run", "Count the rows, and delete nothing.")
@unnamed_options
def delete(
    store: str, name: str, everything: bool, yes: bool, dry_run: bool, **selected: Any
) -> None:
    """Delete the rows that scan prints with the same selection.

    It counts them and asks first, and then deletes them in one commit.
    """
    selection = Selection(**selected)
    # An unset shell variable in place of PARTITION or a bound would otherwise select every row.
    if selection.is_everything != everything:
        raise click.UsageError("Select some rows, or else give --all to delete every row.")
    asks = must_ask(yes, dry_run)
    with open_existing(store, writes=not dry_run) as db:
        handle, definition = handle_of(db, name)
        if definition.rollup:
            raise Failure(f"{name} is a rollup, so it is read-only; delete from its source")
        rows = selection.scan(handle, definition)
        if asks or dry_run:
            with working("Counting"):
                found = rows.delete(dry_run=True)
            if dry_run:
                print(found, flush=True)
                tell("This was a dry run: nothing was deleted.")
                return
            if not found:
                # A wrong --key finds no rows either, and only a real delete tells the two apart.
                with db.transaction():
                    if not rows.count():
                        rows.delete()
                tell(f"Found no such row in {name}.")
                return
            confirm(f"Delete {counted(found, 'row')} from {name}, for good?")
        try:
            with working("Deleting"):
                deleted = rows.delete()
        except KeyboardInterrupt as interruption:
            interruption.add_note("all the rows were deleted or none was; --dry-run tells which")
            raise
    tell(f"Deleted {counted(deleted, 'row')} from {name}.")
