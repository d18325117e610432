"""Deletes the versions of a name that nothing reads: a half-built copy, or the one it replaced."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import heartbeat_key, notes_range, version_ranges
from lexkey.catalog.storing import find_layout
from lexkey.jobs.steps import Step, clear_some, run_steps
from lexkey.rows.write import save_definition
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def abandon_copy(transaction: Transaction, layout: Layout) -> None:
    """Give up the half-built copy, if there is one. A migration that is running starts again."""
    if layout.definition.migrating:
        definition = replace(layout.definition, migrating=0, leftovers=layout.unused_versions)
        save_definition(transaction, layout.name, definition)
        transaction.delete_many([heartbeat_key(layout.name)])


def unused_ranges(layout: Layout, versions: Iterable[int]) -> list[ByteRange]:
    """The keys of some versions, and the notes that a finished migration may have left."""
    ranges = [keys for version in versions for keys in version_ranges(layout.name, version)]
    return [*ranges, notes_range(layout.storage_name)] if layout.definition.leftovers else ranges


def clear_some_leftovers(name: str, step: Step) -> bytes | None:
    """The task of `clear_leftovers`."""
    layout = find_layout(step.transaction, name)
    if layout is None or not (versions := layout.definition.leftovers):
        return None
    if (resume := clear_some(step, unused_ranges(layout, versions))) is None:
        save_definition(step.transaction, name, replace(layout.definition, leftovers=()))
    return resume


def clear_leftovers(router: Router, name: str) -> None:
    """Delete the keys of the versions that have been replaced or given up."""
    run_steps(router, partial(clear_some_leftovers, name))
