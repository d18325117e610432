"""Runs a job that is too long for one transaction as a series of them."""

from collections.abc import Callable
from typing import TypeVar

from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_State = TypeVar("_State")

STEP_ROWS = 10_000

# What a step's rows are divided by, and whether it is exclusive, as it meets more conflicts.
_TACTICS = ((1, False), (4, False), (16, False), (4, True))


def step_rows(router: Router) -> int:
    """The most keys that one step should write."""
    return min(STEP_ROWS, router.backend.max_commit_rows or STEP_ROWS)


def run_steps(
    router: Router, step: Callable[[Transaction, _State, int], _State | None], state: _State
) -> None:
    """Commit `step(transaction, state, rows)`, with the state that it returns, until that is None.

    Busy writers cannot starve the job: a step that conflicts shrinks, and at last shuts them out.
    """
    largest = step_rows(router)
    conflicts = 0
    current: _State | None = state

    def attempt(transaction: Transaction) -> _State | None:
        nonlocal conflicts
        assert current is not None
        divisor, is_exclusive = _TACTICS[min(conflicts, len(_TACTICS) - 1)]
        conflicts += 1
        transaction.exclusive |= is_exclusive
        return step(transaction, current, max(largest // divisor, 1))

    while current is not None:
        current = router.write(attempt)
        # The next step starts with the tactic before the one that succeeded, so that steps grow
        # back to their full size once other writers are quiet.
        conflicts = max(min(conflicts, len(_TACTICS)) - 2, 0)


def clear_first(transaction: Transaction, keys: ByteRange, rows: int | None) -> ByteRange | None:
    """Delete that many keys of a range, or for None all. Returns what is left, if anything.

    Go on from there: an engine may have to step over the deleted keys to read from the start.
    """
    if rows is None:
        transaction.delete_range(*keys)
        return None
    found, _, more = transaction.read(*keys, False, rows, False)
    transaction.delete_many(found)
    return keys.after(found[-1]) if more else None


def clear_part(transaction: Transaction, keys: ByteRange, rows: int) -> ByteRange | None:
    """`clear_first`, of the whole range unless the engine limits commits."""
    is_limited = transaction.backend.max_commit_rows is not None
    return clear_first(transaction, keys, rows if is_limited else None)
