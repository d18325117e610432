"""Removes a keyspace or table: its rows, its indexes and its definition."""

import contextlib

from lexkey.catalog.layouts import Layout, layout_of
from lexkey.catalog.names import MARKER_KEY, definition_key, owned_ranges
from lexkey.catalog.storing import unknown_name
from lexkey.errors import CorruptionError, DecodeError
from lexkey.jobs.steps import run_steps
from lexkey.rows.changes import (
    DeleteRows,
    Reset,
)
from lexkey.rows.write import (
    apply,
    delete_definition,
    reset_keys,
)
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def _delete_indexed_rows(
    transaction: Transaction, layout: Layout, rest: ByteRange, budget: int
) -> ByteRange | None:
    """Where a drop takes several commits, delete the next rows together with their index entries.

    Returns what is left of `rest`, or None once these rows are gone.
    """
    # Damage must not keep a name from being dropped. What it hides is deleted by range afterwards.
    with contextlib.suppress(CorruptionError, DecodeError):
        if layout.indexes and transaction.backend.max_commit_rows is not None:
            rows, count = layout.keys.everything.within(rest), budget // (1 + len(layout.indexes))
            keys, values, more = transaction.read(*rows, False, max(count, 1), True)
            apply(transaction, layout, DeleteRows(keys, values))
            return rows.after(keys[-1]) if more else None
    return None


def drop(router: Router, name: str, *, only_if: bytes | None = None) -> None:
    """With `only_if`, do nothing unless that is the stored definition."""

    def step(transaction: Transaction, rest: ByteRange, budget: int) -> ByteRange | None:
        marker, stored = transaction.get_many([MARKER_KEY, definition_key(name)])
        if only_if not in (None, stored):
            return None
        if marker is None or stored is None:
            if rest is EVERYTHING:
                raise unknown_name(name)
            return None
        layout = None
        with contextlib.suppress(CorruptionError):
            layout = layout_of(name, stored)  # It raises for a name that needs a newer release.
        if layout and (left := _delete_indexed_rows(transaction, layout, rest, budget)):
            return ByteRange(left.start, None)
        ranges = [owned.within(rest) for owned in owned_ranges(name)]
        if transaction.backend.max_commit_rows is None:
            reset_keys(transaction, layout, Reset("drop", ranges=ranges))
        else:
            for owned in ranges:
                keys, _, more = transaction.read(*owned, False, budget, False)
                reset_keys(transaction, layout, Reset("drop", deletes=keys))
                if more:
                    return EVERYTHING.after(keys[-1])
        # Other writers may have added rows to the part that was cleared. So start again, until
        # one step can delete what is left together with the definition.
        if rest.start:
            return ByteRange(b"", None)
        delete_definition(transaction, name)
        return None

    run_steps(router, step, EVERYTHING)
