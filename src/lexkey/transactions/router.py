"""Routes each read and write to the transaction or snapshot that its caller is in."""

import inspect
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import current_thread
from types import FrameType
from typing import Any, NoReturn, TypeVar, cast

from lexkey.backends.contract import View
from lexkey.errors import ConflictError, TransactionError
from lexkey.transactions.engine import Engine
from lexkey.transactions.generators import has_yielded
from lexkey.transactions.group_commit import commit
from lexkey.transactions.kernel import EngineView
from lexkey.transactions.kernel.writer_lock import Waiter, WriterLock
from lexkey.transactions.scopes import Scope, current_owner, entered
from lexkey.transactions.transaction import Transaction

_T = TypeVar("_T")

_jitter = random.SystemRandom()  # It leaves the user's seeded generator alone, and survives forks.


def _pauses(timeout: float) -> Iterator[bool]:
    """Each step sleeps, for longer each time, and gives True. After `timeout`, one gives False."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(_jitter.uniform(0, pause), left))
        pause = min(pause * 2, 0.2)
        yield True
    yield False


def _plain_result(result: _T) -> _T:
    if inspect.iscoroutine(result) or inspect.isgenerator(result):
        result.close()
    elif not inspect.isasyncgen(result):
        return result
    raise TransactionError(
        "transact needs a plain function: the body of a coroutine or generator would run after "
        "the commit"
    )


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
        self._writers: dict[object, Scope] = {}
        """The threads that are in a transaction, and so hold the writer's lock."""
        self._generators: dict[FrameType | None, Scope] = {}
        self.async_queues: dict[object, Any] = {}
        """For each event loop, the calls of `transact_async` that wait."""

    __reduce__ = refuse_pickling

    def scope(self) -> Scope | None:
        """The scope that the caller is in.

        A snapshot follows its context into tasks and threads. A transaction serves only the task
        or thread that entered it, and raises `TransactionError` for any other with its context.
        """
        if not self.scopes:
            return None
        scope = self._of_running_generator() if self._generators else None
        if scope is None:
            for reference in entered.get():
                scope = reference()
                if scope in self.scopes and (
                    (generator := scope.generator) is None
                    # Until a generator yields, its scope also serves tasks and threads it started.
                    or not (scope.owner == current_owner() or has_yielded(generator))
                ):
                    break
            else:
                return None
        if scope.transaction is not None and scope.owner != current_owner():
            raise TransactionError(
                "a transaction block serves only the thread and task that entered it; for a "
                "transaction that moves between them, use db.begin()"
            )
        return scope

    def _of_running_generator(self) -> Scope | None:
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame not in self._generators:
            frame = frame.f_back
        return self._generators.get(frame)

    def may_outlast(self, outer: Scope, generator: FrameType | None) -> bool:
        """Whether a scope that the caller, or this generator, enters now may end after `outer`."""
        if generator not in (None, outer.generator):
            return True
        return outer.owner != current_owner() and outer is not self._of_running_generator()

    def enter(self, scope: Scope, generator: FrameType | None = None) -> None:
        """Put the caller, or only this generator, in the scope. Always call `leave` afterwards."""
        scope.join_context()
        if generator is not None:
            scope.generator = generator
            self._generators[generator] = scope
        if scope.transaction is not None:
            self._writers[current_thread()] = scope
        self.scopes.add(scope)

    def leave(self, scope: Scope) -> None:
        """End a scope. Safe to repeat, from any thread."""
        self.scopes.discard(scope)
        self._generators.pop(scope.generator, None)
        if scope.owner is not None and self._writers.get(scope.owner[0]) is scope:
            self._writers.pop(scope.owner[0], None)
        scope.end()

    def now(self, scope: Scope | None = None) -> int:
        """The time in nanoseconds since 1970: in `scope`, or the caller's, that of its start."""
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
        elif current_thread() in self._writers:
            self.engine.check_open()
            raise TransactionError(
                "a generator, task, request or greenlet on this thread is in a transaction block "
                "of its own, and waiting for it would deadlock; to hold a transaction across an "
                "await or a yield, use db.begin()"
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
        while True:  # This repeats `retrying`, to spare every write a closure and a call.
            try:
                return commit(self.engine, self.writer_lock, work, shared)
            except ConflictError:
                pauses = pauses or _pauses(self.engine.timeout)
                if not next(pauses):
                    raise

    def transact(self, function: Callable[[], _T]) -> _T:
        """Run `function` on this thread, in a transaction whose commit other writers may share."""
        if (scope := self.joinable()) is None:
            work = partial(self.run_inside, function)
            return self.retrying(lambda: commit(self.engine, self.writer_lock, work, True, True))
        try:
            return _plain_result(function())
        except BaseException:
            scope.inner_block_failed = True
            raise

    def run_inside(self, function: Callable[[], _T], transaction: Transaction) -> _T:
        """Call `function` with its reads and writes routed to `transaction`, which stays open."""
        scope = Scope(cast(EngineView, transaction.stored), transaction, users={transaction})
        try:
            self.enter(scope)
            result = _plain_result(function())
            scope.check_committable()
            with scope.lock:
                self.leave(scope)
            return result
        except BaseException:  # Not `finally`, so that Ctrl-C inside leave() runs it again.
            self.leave(scope)
            raise

    def retrying(self, attempt: Callable[[], _T]) -> _T:
        """Repeat `attempt` while it conflicts, for up to the timeout."""
        pauses = None
        while True:
            try:
                return attempt()
            except ConflictError:
                pauses = pauses or _pauses(self.engine.timeout)
                if not next(pauses):
                    raise

    def vacuum(self) -> None:
        """Have the backend rewrite its files, while writers wait. Call it outside any scope."""
        waiter = Waiter()
        try:
            self.writer_lock.acquire(waiter)
            self.engine.call(self.backend.vacuum, self.engine.alone)
            self.writer_lock.release(waiter)
        except BaseException:  # Not `finally`, so that Ctrl-C inside release() runs it again.
            self.writer_lock.release(waiter)
            raise
