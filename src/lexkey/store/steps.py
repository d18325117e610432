"""Runs a job that is too long for one transaction as a series of them."""

from collections.abc import Callable
from typing import TypeVar

from lexkey.backends.transaction import Transaction
from lexkey.schema.key_layout import ByteRange
from lexkey.store.session import Session

_State = TypeVar("_State")

STEP_ROWS = 10_000


def run_steps(
    session: Session, step: Callable[[Transaction, _State, int], _State | None], state: _State
) -> None:
    """Commit `step(transaction, state, rows)`, with the state that it returns, until that is None.

    `rows` shrinks while a step conflicts, so that busy writers cannot starve the job.
    """
    largest = min(STEP_ROWS, session.backend.max_commit_rows or STEP_ROWS)
    rows = largest
    current: _State | None = state

    def attempt(transaction: Transaction) -> _State | None:
        nonlocal rows
        assert current is not None
        size, rows = rows, max(rows // 2, 1)
        return step(transaction, current, size)

    while current is not None:
        current = session.write(attempt)
        rows = min(rows * 4, largest)


def clear_part(transaction: Transaction, keys: ByteRange, rows: int) -> bool:
    """Delete a range, or as much of it as one commit may. Returns whether that was all."""
    if transaction.backend.max_commit_rows is None:
        transaction.delete_range(*keys)
        return True
    found, _, more = transaction.read(*keys, False, rows, False)
    transaction.delete_many(found)
    return not more
