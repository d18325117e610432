"""Removes a keyspace or table: its rows, its indexes and its definition."""

from lexkey.backends.transaction import Transaction
from lexkey.encoding import prefix_scan_bounds
from lexkey.store import catalog
from lexkey.store.deletion import whole_partition
from lexkey.store.layouts import find_layout, unknown_name
from lexkey.store.session import Session
from lexkey.store.steps import run_steps


def drop(session: Session, name: str) -> None:
    def step(transaction: Transaction, is_first: bool, budget: int) -> bool | None:
        marker, stored = transaction.get_many([catalog.MARKER_KEY, catalog.entry_key(name)])
        if marker is None or stored is None:
            if is_first:
                raise unknown_name(name)
            return None
        if transaction.backend.max_commit_rows is not None:
            layout = find_layout(transaction, name)
            assert layout is not None
            last, _ = whole_partition(layout, ()).run_part(transaction, None, budget)
            if last is not None:
                return False
        # By prefix and not by definition, so that a name with a damaged entry can be dropped.
        for prefix in (name.encode() + b"\0", name.encode() + b"/", catalog.progress_prefix(name)):
            transaction.delete_range(*prefix_scan_bounds(prefix))
        transaction.delete_many([catalog.entry_key(name)])
        transaction.exclusive = True
        return None

    run_steps(session, step, True)
