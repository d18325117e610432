"""Routes each read and write to the transaction or snapshot that its caller is in."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from threading import current_thread
from typing import NoReturn, TypeVar

from lexkey.backends.contract import View
from lexkey.errors import ConflictError, TransactionError
from lexkey.transactions.group_commit import commit
from lexkey.transactions.engine import Engine
from lexkey.transactions.scopes import Scope, current_owner, entered
from lexkey.transactions.transaction import Transaction
from lexkey.transactions.writer_lock import Turn, WriterLock

_T = TypeVar("_T")

_jitter = random.SystemRandom()  # It leaves the user's seeded generator alone, and survives forks.


def _pauses(timeout: float) -> Iterator[bool]:
    """Each step sleeps for longer and gives True, until `timeout` seconds after the first."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(_jitter.uniform(0, pause), left))
        pause = min(pause * 2, 0.2)
        yield True
    yield False


def refuse_pickling(_: object) -> NoReturn:
    """The `__reduce__` of what every handle holds."""
    raise TypeError(
        "a lexkey database, and its keyspaces, tables and scans, cannot be pickled: they hold an "
        "open store. Pass its location to the other process, and call lexkey.open there"
    )


class Router:
    """What all the keyspaces and tables of one `Database` share."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.backend = engine.backend
        self.writer_lock = WriterLock(engine)
        self.scopes: set[Scope] = set()
        """Those that are open. While it is empty, every read may go straight to the engine."""
        self.writing_threads: set[object] = set()
        """The threads that have a transaction block open."""

    __reduce__ = refuse_pickling

    def scope(self) -> Scope | None:
        """The open block of the caller's thread, task and context."""
        if self.scopes:
            for reference in entered.get():
                scope = reference()
                if scope in self.scopes and scope.owner == current_owner():
                    return scope
        return None

    def now(self, scope: Scope | None = None) -> int:
        """The time in nanoseconds since 1970. `scope`, or the caller's, reads the clock once."""
        scope = scope or self.scope()
        return time.time_ns() if scope is None else scope.now()

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The values of some keys, at one moment."""
        if (scope := self.scope()) is None:
            return self.engine.get_many(keys)
        with scope.lock:
            self._check_open(scope)
            return scope.view.get_many(keys)

    def read(self, work: Callable[[View], _T]) -> _T:
        """Run `work` on one moment of the store."""
        if self.scopes and (scope := self.scope()):
            with scope.lock:
                self._check_open(scope)
                return work(scope.view)
        view = self.engine.snapshot()
        try:
            return work(view)
        finally:
            view.close()

    def open_view(self, scope: Scope | None, stop: bytes | None = None) -> View:
        """What `scope` sees now, or the store outside any, whatever is written later. Close it.

        `stop`, if given, promises no read at or above it.
        """
        if scope is None:
            return self.engine.snapshot(stop)
        with scope.lock:
            self._check_open(scope)
            return scope.stored if scope.transaction is None else scope.transaction.frozen()

    def _check_open(self, scope: Scope) -> None:
        if scope.ended or self.engine.closed_because is not None:
            self.engine.check_open()
            scope.check_open()

    def joinable(self) -> Scope | None:
        """The transaction that a write here must join, or None if it may start its own."""
        if scope := self.scope():
            self._check_open(scope)
            if scope.transaction is None:
                raise TransactionError("cannot write or start a transaction inside a snapshot")
        elif self.writing_threads and current_thread() in self.writing_threads:
            self.engine.check_open()
            raise TransactionError(
                "another task, request or greenlet on this thread is in a transaction block, and "
                "waiting for it would deadlock; to hold a transaction across an await or a yield, "
                "use db.begin()"
            )
        return scope

    def refuse_in_begin(self, call: str) -> None:
        """Raise `TransactionError`, naming `call`, if this routes to a `begin` transaction."""

    def write(self, work: Callable[[Transaction], _T], shared: bool = False) -> _T:
        """Run `work` as a whole or not at all: in the open transaction, or in one of its own.

        If `shared`, another thread may run it and commit it along with its own. So it must call
        none of the user's functions.
        """
        if self.scopes and (scope := self.joinable()):
            with scope.lock:
                self._check_open(scope)
                assert scope.transaction is not None
                return scope.transaction.attempt(work)
        pauses = None
        while True:  # As `retrying` does, without its cost to every write.
            try:
                return commit(self.engine, self.writer_lock, work, shared)
            except ConflictError:
                pauses = pauses or _pauses(self.engine.timeout)
                if not next(pauses):
                    raise

    def retrying(self, attempt: Callable[[], _T]) -> _T:
        """Repeat `attempt` while it conflicts, for up to the timeout."""
        pauses = _pauses(self.engine.timeout)
        while True:
            try:
                return attempt()
            except ConflictError:
                if not next(pauses):
                    raise

    def vacuum(self) -> None:
        """Have the backend rewrite its files, while writers wait. Call it outside any block."""
        turn = Turn()
        try:
            self.writer_lock.acquire(turn)
            self.engine.call(self.backend.vacuum, self.engine.alone)
            self.writer_lock.release(turn)
        except BaseException:  # Not `finally`, so that Ctrl-C inside release() runs it again.
            self.writer_lock.release(turn)
            raise
