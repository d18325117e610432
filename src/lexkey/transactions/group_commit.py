"""Group commit: writes that wait for the store together are stored by one commit, and one sync."""

import copy
import time
from collections.abc import Callable
from typing import Any, TypeVar

from lexkey.backends.contract import Batch
from lexkey.errors import ConflictError, StoreError
from lexkey.transactions.engine import Engine
from lexkey.transactions.kernel import EngineView
from lexkey.transactions.kernel.writer_lock import Outcome, Waiter, WriterLock
from lexkey.transactions.transaction import Transaction

_T = TypeVar("_T")

GROUP_SECONDS = 0.05
"""A group starts no more of the program's functions after this long, so that it commits soon."""


def commit(
    engine: Engine,
    lock: WriterLock,
    work: Callable[[Transaction], _T],
    shared: bool,
    needs_own_thread: bool = False,
) -> _T:
    """Commit what `work` writes, unless it raises.

    If it is `shared`, the first such call in the queue, the *leader*, takes the work of the others,
    its *members*, and one commit stores it all. An engine that limits a commit's size shares none.
    """
    waiter, writer = Waiter(), None
    if needs_own_thread:
        waiter.needs_own_thread = True
    result: _T
    try:
        lock.acquire(waiter, work if shared else None)
        if waiter.outcome is not None:  # A leader has run the work in its own commit.
            result = result_of(waiter.outcome)
        else:
            if shared and lock.last_members:
                lock.gather()
            writer = engine.begin()
            if shared and len(lock.line) > 1 and engine.backend.max_commit_rows is None:
                result = result_of(_lead(engine, lock, waiter, work, writer))
            else:
                transaction = Transaction(writer, engine.backend)
                result = work(transaction)
                if batch := transaction.batch():
                    writer.commit(batch)
            writer.free()
        lock.release(waiter)
        return result
    except BaseException:  # Not `finally`, so that Ctrl-C during the cleanup runs it again.
        try:
            if writer is not None:
                writer.free()
        finally:
            lock.release(waiter)
        raise


def result_of(outcome: Outcome) -> Any:
    result, error = outcome
    if error is not None:
        raise error
    return result


def failure_like(error: Exception) -> Outcome:
    """One caller's own copy of a shared error, since raising an error adds to its traceback."""
    failure = copy.copy(error)
    failure.__cause__ = error.__cause__
    return None, failure


def _attempt(transaction: Transaction, work: Any) -> Outcome:
    try:
        return transaction.attempt(work), None
    except Exception as error:
        return None, error


class _Relay:
    """Has some members run their own work in the leader's transaction, one after another.

    The program's functions may use thread-local values, or locks that their callers hold. So each
    runs on its caller's thread, which then wakes the next.
    """

    def __init__(
        self, leader: Waiter, transaction: Transaction, outcomes: dict[Waiter, Outcome]
    ) -> None:
        self.queue: list[Waiter] = []
        """The members that have yet to finish. The first may use the transaction."""
        self._leader = leader
        self._transaction = transaction
        self._outcomes = outcomes
        self._closes_at = time.monotonic() + GROUP_SECONDS

    def _ask_first(self) -> None:
        for member in self.queue[:1]:
            member.errand = self._run
            member.wake()

    def _run(self, member: Waiter) -> None:
        if self.queue[:1] != [member]:
            return  # The leader has given up.
        self._outcomes[member] = _attempt(self._transaction, member.work)
        del self.queue[: 1 if time.monotonic() < self._closes_at else None]
        if self.queue:
            self._ask_first()
        else:
            self._leader.wake()

    def run_all(self, engine: Engine, lock: WriterLock) -> None:
        """Raises if a member is interrupted or too slow. The transaction must then be dropped."""
        leader, deadline = self._leader, time.monotonic() + engine.timeout + GROUP_SECONDS
        if leader.wakeup is None:
            leader.prepare_to_wait()
        try:
            while waiting := self.queue[:]:
                self._ask_first()
                if any(member.has_woken for member in waiting):
                    raise ConflictError("another writer was interrupted inside the shared commit")
                if time.monotonic() >= deadline:
                    raise lock.timed_out("thread")
                engine.check_open()
                leader.sleep()
        finally:
            self.queue.clear()


def _lead(
    engine: Engine, lock: WriterLock, leader: Waiter, work: Callable[..., Any], writer: EngineView
) -> Outcome:
    """Run the group's work and commit it.

    Work that raised is also answered only after the commit, since the cause of its error, such as
    a duplicate key, may be another member's write.
    """
    transaction = Transaction(writer, engine.backend)
    own = _attempt(transaction, work)
    outcomes: dict[Waiter, Outcome] = {}
    relay = _Relay(leader, transaction, outcomes)
    members: list[Waiter] = []
    leader.members = members
    for waiter in lock.line[1:]:
        members.append(waiter)  # First, so that Ctrl-C cannot leave it taken and unlisted.
        if not waiter.take(leader):
            members.pop()
        elif waiter.needs_own_thread:
            relay.queue.append(waiter)
        else:
            outcomes[waiter] = _attempt(transaction, waiter.work)
    if relay.queue:
        relay.run_all(engine, lock)
    batch = transaction.batch()
    try:
        _store(writer, batch, outcomes)
    except Exception:
        raise
    except BaseException:
        # Ctrl-C has left it unknown whether the batch is stored, and the members need to know.
        # Storing it twice is harmless while the lock is held.
        writer.free()
        again = engine.begin()
        try:
            _store(again, batch, outcomes)
        finally:
            again.close()
        raise
    if engine.backend.waits_for_disk:
        lock.last_members = list(outcomes)
    return own


def _store(writer: EngineView, batch: Batch | None, outcomes: dict[Waiter, Outcome]) -> None:
    """Commit, and tell each member what became of its work."""
    unknown = (
        "the thread that was committing was interrupted, so this write may or may not be stored"
    )
    for member in outcomes:
        member.outcome = None, StoreError(unknown)
    try:
        if batch is not None:
            writer.commit(batch)
    except Exception as error:
        for member in outcomes:
            member.outcome = failure_like(error)
        raise
    for member, outcome in outcomes.items():
        member.outcome = outcome
