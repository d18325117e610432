"""The `with` blocks of `Database.transaction` and `Database.snapshot`."""

import sys
import warnings
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from lexkey.errors import TransactionError
from lexkey.transactions.generators import holding_generator
from lexkey.transactions.kernel.writer_lock import Waiter
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope
from lexkey.transactions.transaction import Transaction

_CLOSED_GENERATOR = (
    "a generator was closed inside `with db.transaction()`, so its writes have been rolled "
    "back; to hold a transaction across a yield, use db.begin()"
)
_LEFT_ELSEWHERE = (
    "the block was entered on another thread, task or context, so it has been rolled back; for a "
    "transaction that moves between them, use db.begin()"
)
_ENDED_FIRST = (
    "this block joined an outer one that ended first, so its later work was outside both; finish "
    "a generator inside the block in which it was started"
)


class _WatchedExit:
    """An `__exit__` that abandons its block if the `with` statement ends without it.

    Ctrl-C can strike on entry to any Python function, `__exit__` included. The block would then
    keep the writer's lock, and swallow every later write of its thread. A `with` statement fetches
    `__exit__` before it enters and drops it when it is done, however it ends: so we watch that.
    """

    def __get__(self, block: "WithBlock | None", owner: type["WithBlock"]) -> Callable[..., None]:
        if block is None:
            return owner.leave
        leave = partial(block.leave)
        if not block.is_entered:
            block.watch = weakref.ref(leave, partial(_abandon, block))
        return leave


def _abandon(block: "WithBlock", _: object) -> None:
    block.end(failed=True)


class WithBlock:
    """One use of a transaction block if it `writes`, or else of a snapshot block."""

    is_entered = False
    watch: object = None
    _scope: Scope | None = None
    _waiter: Waiter | None = None
    """Only a block that has a scope of its own has one."""

    def __init__(self, router: Router, *, writes: bool) -> None:
        self._router = router
        self._writes = writes

    def __enter__(self) -> None:
        if self.is_entered:
            raise TransactionError("a block can be entered once; call the method again")
        router = self._router
        engine = router.engine
        engine.check_open()
        outer = router.joinable() if self._writes else router.scope()
        generator = holding_generator(sys._getframe(1), is_statement=self.watch is not None)
        self.is_entered = True
        if outer and (outer.transaction is not None or not router.may_outlast(outer, generator)):
            self._scope = outer
            return
        try:
            self._waiter = Waiter()
            if self._writes:
                router.writer_lock.acquire(self._waiter)
                writer = engine.begin()
                self._scope = Scope(writer, Transaction(writer, engine.backend))
            else:
                self._scope = Scope(engine.snapshot(), None) if outer is None else outer.branch()
            router.enter(self._scope, generator)
        except BaseException:
            self.end(failed=True)
            raise

    __exit__ = _WatchedExit()

    def leave(self, error_type: type[BaseException] | None, *_: Any) -> None:
        if (scope := self._scope) is None:
            return
        try:
            transaction = scope.transaction if self._waiter else None
            if error_type is GeneratorExit:
                # Whoever drops a generator closes it, and could do nothing about an error.
                self.end(failed=True)
                if transaction is not None and transaction.has_writes:
                    warnings.warn(_CLOSED_GENERATOR, RuntimeWarning, stacklevel=2)
                return
            if self._router.scope() is not scope:
                raise TransactionError(_ENDED_FIRST if scope.ended else _LEFT_ELSEWHERE)
            if transaction is not None and error_type is None:
                scope.check_committable()
                self._router.engine.check_open()
                with scope.lock:
                    if batch := transaction.batch():
                        scope.stored.commit(batch)
            self.end(failed=error_type is not None)
        except BaseException:
            self.end(failed=True)
            raise

    def end(self, *, failed: bool) -> None:
        """Free what the block holds, without committing. Safe to repeat, from any thread."""
        scope, router, waiter = self._scope, self._router, self._waiter
        if waiter is not None:
            try:
                if scope is not None:
                    router.leave(scope)
            finally:
                if self._writes:
                    router.writer_lock.release(waiter)
        elif scope is not None and failed and self._writes:
            scope.inner_block_failed = True
        self._scope = self.watch = None
