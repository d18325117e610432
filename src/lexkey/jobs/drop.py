"""Removes a keyspace or table: its rows, its indexes and its definition."""

import contextlib

from lexkey.catalog.layouts import layout_of
from lexkey.catalog.names import MARKER_KEY, definition_key, owned_ranges
from lexkey.catalog.storing import unknown_name
from lexkey.errors import CorruptionError, DecodeError
from lexkey.jobs.steps import clear_part, run_steps
from lexkey.rows.delete import delete_rows
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def _delete_indexed_rows(
    transaction: Transaction, name: str, stored: bytes, rest: ByteRange, budget: int
) -> ByteRange | None:
    """Where a drop takes several commits, delete the next rows together with their index entries.

    Returns what is left of `rest`, or None once these rows are gone.
    """
    # Damage must not keep a name from being dropped. What it hides is deleted by range afterwards.
    with contextlib.suppress(CorruptionError, DecodeError):
        layout = layout_of(name, stored)  # It raises for a name that needs a newer release.
        if layout.indexes and transaction.backend.max_commit_rows is not None:
            rows, count = layout.keys.everything.within(rest), budget // (1 + len(layout.indexes))
            keys, values, more = transaction.read(*rows, False, max(count, 1), True)
            delete_rows(transaction, layout, keys, values)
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
        if left := _delete_indexed_rows(transaction, name, stored, rest, budget):
            return ByteRange(left.start, None)
        for owned in owned_ranges(name):
            if left := clear_part(transaction, owned.within(rest), budget):
                return ByteRange(left.start, None)
        # Other writers may have added rows to the part that was cleared. So start again, until
        # one step can delete what is left together with the definition.
        if rest.start:
            return ByteRange(b"", None)
        transaction.delete_many([definition_key(name)])
        transaction.exclusive = True
        return None

    run_steps(router, step, EVERYTHING)
