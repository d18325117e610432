"""Deletes the versions of a name that nothing reads: a half-built copy, or the one it replaced."""

from functools import partial

from msgspec.structs import replace

from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import notes_range, version_ranges
from lexkey.catalog.storing import find_layout, lower_format
from lexkey.jobs.progress import heartbeat_key
from lexkey.jobs.steps import clear_first, run_steps
from lexkey.rows.write import (
    save_definition,
)
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def abandon_copy(transaction: Transaction, layout: Layout) -> None:
    """Give up the half-built copy, if there is one. A migration that is running starts again."""
    if layout.definition.migrating:
        definition = replace(layout.definition, migrating=0, leftovers=layout.unused_versions)
        save_definition(transaction, layout.name, definition)
        transaction.delete_many([heartbeat_key(layout)])


def clear_some_leftovers(
    name: str, transaction: Transaction, rest: ByteRange, budget: int | None
) -> ByteRange | None:
    """One step of `clear_leftovers`. Without a budget it is the only one."""
    layout = find_layout(transaction, name)
    if layout is None or not (versions := layout.definition.leftovers):
        return None
    ranges = [keys for version in versions for keys in version_ranges(name, version)]
    for keys in sorted([*ranges, notes_range(layout.storage_name)]):
        if left := clear_first(transaction, keys.within(rest), budget):
            return ByteRange(left.start, None)
    # Another copy may have been begun and given up since the first step, so the last step is one
    # that has looked at every range.
    if rest.start:
        return EVERYTHING
    save_definition(transaction, name, replace(layout.definition, leftovers=()))
    lower_format(transaction)
    return None


def clear_leftovers(router: Router, name: str) -> None:
    """Delete the keys of the versions that have been replaced or given up."""
    run_steps(router, partial(clear_some_leftovers, name), EVERYTHING)


def clear_unused_versions(router: Router, name: str) -> None:
    """Leave no copy of a row that has been deleted."""

    def abandon(transaction: Transaction) -> None:
        if layout := find_layout(transaction, name):
            abandon_copy(transaction, layout)

    layout = router.read(lambda view: find_layout(view, name))
    if layout and layout.unused_versions:
        router.write(abandon)
        clear_leftovers(router, name)
