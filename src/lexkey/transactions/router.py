"""Routes each read and write to the transaction or snapshot that its thread or task is in."""

import random
import sys
import time
from collections.abc import Callable, Sequence
from threading import current_thread
from typing import TypeVar

from lexkey.backends.contract import View
from lexkey.errors import ConflictError, TransactionError
from lexkey.structures.weak_group import WeakGroup
from lexkey.transactions.engine import Engine, Revocable
from lexkey.transactions.transaction import Transaction
from lexkey.transactions.writer_lock import WriterLock

_T = TypeVar("_T")

Owner = tuple[object, object]
"""A thread, and the asyncio task that it is running, if any."""

_jitter = random.SystemRandom()  # It leaves the user's seeded generator alone, and survives forks.


def current_owner() -> Owner:
    # If the program has not imported asyncio it has no tasks, and we are spared the import.
    current_task = getattr(sys.modules.get("asyncio"), "current_task", None)
    if current_task is None or (loop := sys.modules["asyncio"]._get_running_loop()) is None:
        return current_thread(), None
    return current_thread(), current_task(loop)


class Scope:
    """An open `transaction()` or `snapshot()` block."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.transaction = view if isinstance(view, Transaction) else None
        self.iterations: WeakGroup[Revocable] = WeakGroup()
        self.now: int | None = None
        self.ended = False
        self.inner_block_failed = False

    def check_open(self) -> None:
        if self.ended:
            kind = "snapshot" if self.transaction is None else "transaction"
            raise TransactionError(
                f"this scan belongs to a {kind} that has ended; use it inside the block"
            )


class Router:
    """What all the keyspaces and tables of one `Database` share."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.backend = engine.backend
        self.scopes: dict[Owner, Scope] = {}
        self._writer_lock = WriterLock(engine)

    def scope(self) -> Scope | None:
        return self.scopes.get(current_owner()) if self.scopes else None

    def now(self) -> int:
        """The time in nanoseconds since 1970. A block reads the clock once."""
        if (scope := self.scope()) is None:
            return time.time_ns()
        if scope.now is None:
            scope.now = time.time_ns()
        return scope.now

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The values of some keys, at one moment."""
        scope = self.scope()
        if scope is None:
            return self.engine.call(self.backend.get_many, keys)
        self.engine.check_open()
        return scope.view.get_many(keys)

    def read(self, work: Callable[[View], _T]) -> _T:
        """Run `work` on one moment of the store."""
        if scope := self.scope():
            self.engine.check_open()
            return work(scope.view)
        view = self.engine.snapshot()
        try:
            return work(view)
        finally:
            view.close()

    def joinable(self) -> Transaction | None:
        """The transaction that a write here must join, or None if it may start its own."""
        if not self.scopes:
            return None
        self.engine.check_open()
        owner = current_owner()
        if scope := self.scopes.get(owner):
            if scope.transaction is None:
                raise TransactionError("cannot write or start a transaction inside a snapshot")
            return scope.transaction
        for (thread, _), scope in self.scopes.copy().items():
            if thread is owner[0] and scope.transaction is not None:
                raise TransactionError(
                    "another task on this thread is in a transaction, and waiting for it would "
                    "deadlock; do not await inside a transaction"
                )
        return None

    def new_transaction(self) -> Transaction:
        return Transaction(self.engine, self._writer_lock)

    def write(self, work: Callable[[Transaction], _T]) -> _T:
        """Run `work` as a whole or not at all: in the open transaction, or in one of its own."""
        transaction = self.joinable()
        if transaction is None:
            result: _T = self.retrying(self._commit, work)
            return result
        return transaction.attempt(work)

    def _commit(self, work: Callable[[Transaction], _T]) -> _T:
        transaction = self.new_transaction()
        try:
            transaction.begin()
            result = work(transaction)
            transaction.commit()
            transaction.close()
            return result
        except BaseException:  # Not `finally`, so that Ctrl-C inside close() runs it again.
            transaction.close()
            raise

    def retrying(self, attempt: Callable[..., _T], *arguments: object) -> _T:
        """Repeat `attempt` while it conflicts, for up to the timeout."""
        deadline = None
        pause = 0.002
        while True:
            try:
                return attempt(*arguments)
            except ConflictError:
                deadline = deadline or time.monotonic() + self.engine.timeout
                if time.monotonic() >= deadline:
                    raise
            time.sleep(_jitter.uniform(0, pause))
            pause = min(pause * 2, 0.2)
