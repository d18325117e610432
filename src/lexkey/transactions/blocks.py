"""The `with` blocks of `Database.transaction` and `Database.snapshot`."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from lexkey.errors import TransactionError
from lexkey.transactions.router import Owner, Router, Scope, current_owner


class _WatchedExit:
    """An `__exit__` that abandons its block if the `with` statement ends without it.

    Ctrl-C can strike on entry to any Python function, `__exit__` included. The block would then
    keep the writer's lock, and swallow every later write of its thread. A `with` statement fetches
    `__exit__` before it enters and drops it when it is done, however it ends: so we watch that.
    """

    def __get__(self, block: "Block | None", owner: type["Block"]) -> Callable[..., None]:
        if block is None:
            return owner.leave
        leave = partial(block.leave)
        if block.owner is None:
            block.watch = weakref.ref(leave, partial(_abandon, block))
        return leave


def _abandon(block: "Block", _: object) -> None:
    block.end(failed=True)


class Block:
    """One use of a transaction block if it `writes`, or else of a snapshot block."""

    def __init__(self, router: Router, *, writes: bool) -> None:
        self._router = router
        self._writes = writes
        self._scope: Scope | None = None
        self._is_outermost = False
        self.owner: Owner | None = None
        self.watch: object = None

    def __enter__(self) -> None:
        if self.owner is not None:
            raise TransactionError("a block can be entered once; call the method again")
        router = self._router
        router.engine.check_open()
        if self._writes:
            router.joinable()
        self.owner = current_owner()
        self._scope = router.scope()
        if self._scope is not None:
            return
        try:
            view = router.new_transaction() if self._writes else router.engine.snapshot()
            self._scope, self._is_outermost = Scope(view), True
            if self._scope.transaction is not None:
                self._scope.transaction.begin()
            router.scopes[self.owner] = self._scope
        except BaseException:
            self.end(failed=True)
            raise

    __exit__ = _WatchedExit()

    def leave(self, error_type: type[BaseException] | None, *_: Any) -> None:
        scope = self._scope
        try:
            if scope is not None and current_owner() != self.owner:
                raise TransactionError(
                    "the block was entered on another thread or task, so it has been rolled back"
                )
            if scope and scope.transaction and self._is_outermost and error_type is None:
                if scope.inner_block_failed:
                    raise TransactionError(
                        "an inner transaction block failed, so this one has been rolled back"
                    )
                scope.transaction.commit()
            self.end(failed=error_type is not None)
        except BaseException:
            self.end(failed=True)
            raise

    def end(self, *, failed: bool) -> None:
        """Free what the block holds, without committing. Safe to repeat, from any thread."""
        scope, router = self._scope, self._router
        if scope is not None and self._is_outermost:
            scope.ended = True
            if self.owner is not None and router.scopes.get(self.owner) is scope:
                del router.scopes[self.owner]
            for iteration in scope.iterations.members():
                iteration.revoke()
            scope.view.close()
        elif scope is not None and failed and self._writes:
            scope.inner_block_failed = True
        self._scope = self.watch = None
