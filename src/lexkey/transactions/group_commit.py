"""Runs a write that is in no block as a transaction, which calls that wait together may share."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from lexkey.backends.contract import Batch, Writer
from lexkey.errors import StoreError
from lexkey.transactions.engine import Engine
from lexkey.transactions.transaction import Transaction
from lexkey.transactions.writer_lock import Outcome, Turn, WriterLock

_T = TypeVar("_T")


def commit(engine: Engine, lock: WriterLock, work: Callable[[Transaction], _T], shared: bool) -> _T:
    """Commit what `work` writes, unless it raises.

    If it is `shared`, the first such call in the line runs the work of the others too, and one
    commit stores it all. They stay apart on an engine that limits the size of a commit.
    """
    turn, writer = Turn(), None
    result: _T
    try:
        lock.acquire(turn, work if shared else None)
        if turn.outcome is not None:
            result = _result(turn.outcome)
        else:
            if shared and lock.last_followers:
                lock.gather()
            writer = engine.begin()
            if shared and len(lock.line) > 1 and engine.backend.max_commit_rows is None:
                result = _result(_commit_together(engine, lock, turn, work, writer))
            else:
                transaction = Transaction(writer, engine.backend)
                result = work(transaction)
                if batch := transaction.batch():
                    writer.commit(batch)
            writer.close()
        lock.release(turn)
        return result
    except BaseException:  # Not `finally`, so that Ctrl-C during the cleanup runs it again.
        try:
            if writer is not None:
                writer.close()
        finally:
            lock.release(turn)
        raise


def _result(outcome: Outcome) -> Any:
    result, error = outcome
    if error is not None:
        raise error
    return result


def _attempt(transaction: Transaction, work: Any) -> Outcome:
    try:
        return transaction.attempt(work), None
    except Exception as error:
        return None, error


def _commit_together(
    engine: Engine, lock: WriterLock, leader: Turn, work: Callable[..., Any], writer: Writer
) -> Outcome:
    """Even a refusal waits for the commit, since it may rest on the work before it."""
    transaction = Transaction(writer, engine.backend)
    own = _attempt(transaction, work)
    outcomes: dict[Turn, Outcome] = {}
    followers: list[Turn] = []
    leader.followers = followers
    for turn in lock.line[1:]:
        followers.append(turn)  # First, so that Ctrl-C cannot leave it taken and unlisted.
        if turn.take(leader):
            outcomes[turn] = _attempt(transaction, turn.work)
        else:
            followers.pop()
    batch = transaction.batch()
    try:
        _store(writer, batch, outcomes)
    except Exception:
        raise
    except BaseException:
        # Ctrl-C has left it unknown whether the batch is stored, and the followers need to know.
        # Storing it twice is harmless while the lock is held.
        writer.close()
        again = engine.begin()
        try:
            _store(again, batch, outcomes)
        finally:
            again.close()
        raise
    if engine.backend.waits_for_disk:
        lock.last_followers = followers
    return own


def _store(writer: Writer, batch: Batch | None, outcomes: dict[Turn, Outcome]) -> None:
    """Commit, and tell each follower what became of its work."""
    unknown = (
        "the thread that was committing was interrupted, so this write may or may not be stored"
    )
    for turn in outcomes:
        turn.outcome = None, StoreError(unknown)
    try:
        if batch is not None:
            writer.commit(batch)
    except Exception as error:
        for turn in outcomes:
            failure = copy.copy(error)  # Each thread adds to the traceback of what it raises.
            failure.__cause__ = error.__cause__
            turn.outcome = None, failure
        raise
    for turn, outcome in outcomes.items():
        turn.outcome = outcome
