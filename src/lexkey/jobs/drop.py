"""Removes a keyspace or table: its rows, its indexes and its definition."""

import contextlib

from lexkey.catalog import definitions
from lexkey.catalog.layouts import layout_of, unknown_name
from lexkey.encoding import prefix_scan_bounds
from lexkey.errors import CorruptionError, DecodeError
from lexkey.jobs.steps import clear_part, run_steps
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.writes.delete import Deletion


def _delete_rows(
    transaction: Transaction, name: str, stored: bytes, rows: ByteRange, budget: int
) -> ByteRange | None:
    """`clear_part`, but where rows go in parts, each takes its index entries with it."""
    if transaction.backend.max_commit_rows is not None:
        # Damage must not keep a name from being dropped. The entries that it hides go last.
        with contextlib.suppress(CorruptionError, DecodeError):
            last, _ = Deletion(layout_of(name, stored), rows).run_part(transaction, None, budget)
            return None if last is None else rows.after(last)
    return clear_part(transaction, rows, budget)


def drop(router: Router, name: str) -> None:
    # By prefix and not by definition, so that a name with a damaged entry can be dropped.
    rows, entries, progress = (
        ByteRange(*prefix_scan_bounds(prefix))
        for prefix in (
            name.encode() + b"\0",
            name.encode() + b"/",
            definitions.progress_prefix(name),
        )
    )

    def step(transaction: Transaction, rest: ByteRange, budget: int) -> ByteRange | None:
        marker, stored = transaction.get_many(
            [definitions.MARKER_KEY, definitions.definition_key(name)]
        )
        if marker is None or stored is None:
            if rest is EVERYTHING:
                raise unknown_name(name)
            return None
        if left := _delete_rows(transaction, name, stored, rows.within(rest), budget):
            return left
        # Writers may add rows behind each pass, so it ends with a pass that is a single step.
        if rest.start > rows.start or clear_part(transaction, entries, budget):
            return rows
        transaction.delete_range(*progress)
        transaction.delete_many([definitions.definition_key(name)])
        transaction.exclusive = True
        return None

    run_steps(router, step, EVERYTHING)
