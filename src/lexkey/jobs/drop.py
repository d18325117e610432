"""Removes a keyspace or table: its rows, its indexes and its definition."""

from contextlib import suppress

from lexkey.catalog.layouts import Layout, layout_of
from lexkey.catalog.names import MARKER_KEY, definition_key, owned_ranges
from lexkey.catalog.storing import unknown_name
from lexkey.errors import CorruptionError, DecodeError
from lexkey.jobs.steps import Step, clear_some, run_steps
from lexkey.rollups.definition import check_droppable
from lexkey.rows.changes import DeleteRows, Reset
from lexkey.rows.write import apply, delete_definition, reset_keys
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router


def _delete_some(step: Step, name: str, layout: Layout | None) -> bytes | None:
    """Where a drop takes several commits, rows go first, each with its index entries."""
    transaction = step.transaction
    # Damage must not keep a name from being dropped. Rows that do not decode are cleared below.
    with suppress(CorruptionError, DecodeError):
        if layout and layout.indexes:
            rows = layout.keys.everything.within(ByteRange(step.start, None))
            room = step.room(1 + len(layout.indexes))
            keys, values, more = transaction.read(*rows, False, room, True)
            apply(transaction, layout, DeleteRows(keys, values))
            if more:
                return keys[-1] + b"\0"

    def delete(keys: list[bytes]) -> None:
        reset_keys(transaction, layout, Reset("drop", deletes=keys))

    return clear_some(step, owned_ranges(name), delete)


def drop(router: Router, name: str, *, only_if: bytes | None = None) -> None:
    """Drop a name. It takes one commit, unless the engine limits their size.

    With `only_if`, do nothing unless that is the stored definition.
    """

    def drop_some(step: Step) -> bytes | None:
        transaction, layout = step.transaction, None
        stored = transaction.get(definition_key(name))
        if stored is None or only_if not in (None, stored):
            return None
        with suppress(CorruptionError):
            layout = layout_of(name, stored)  # It raises for a name that needs a newer release.
        if layout:
            check_droppable(layout)
        if transaction.backend.max_commit_rows is None:
            reset_keys(transaction, layout, Reset("drop", ranges=owned_ranges(name)))
        elif (resume := _delete_some(step, name, layout)) is not None:
            return resume
        delete_definition(transaction, name)
        return None

    if only_if is None and None in router.get_many([MARKER_KEY, definition_key(name)]):
        raise unknown_name(name)
    run_steps(router, drop_some)
