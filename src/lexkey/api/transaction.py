"""`Transaction`: one that is an object, and so can cross threads, tasks and awaits."""

from typing import Any, Self, TypeVar

from lexkey.api.handles import Collection
from lexkey.errors import TransactionError, described
from lexkey.rows.optimistic import OptimisticRouter

_Handle = TypeVar("_Handle", bound=Collection[Any, Any])


class Transaction:
    """Made by `Database.begin`. `tx[handle]` is that keyspace or table inside the transaction.

    Reads see the moment of `begin`, and its own writes. It holds no lock until `commit`, belongs to
    no thread or task, and serves one at a time. Use after its end raises `TransactionError`.
    """

    def __init__(self, router: OptimisticRouter) -> None:
        """Transactions come from `Database.begin`; this signature is not public."""
        self._router = router

    def __getitem__(self, handle: _Handle) -> _Handle:
        router = self._router
        router.scope().check_open()
        if not isinstance(handle, Collection):
            raise TransactionError(
                f"a transaction takes a keyspace or table, got {described(handle)}; for an index "
                "write tx[table].index(name), and for a name tx[db[name]]"
            )
        if handle._router.engine is not router.engine:
            raise TransactionError(f"{handle!r} belongs to another database")
        return type(handle)(router, handle._resolver)

    __iter__ = None

    def commit(self) -> None:
        """Store the writes, and end the transaction.

        If a row, range or definition that it read now differs, nothing is stored and this raises
        `ConflictError`. Without writes it never conflicts.
        """
        self._router.commit()

    async def commit_async(self) -> None:
        """`commit` on a worker thread. A cancelled task leaves the writes stored whole, or not."""
        import asyncio

        try:
            await asyncio.to_thread(self.commit)
        finally:
            self.rollback()  # This does nothing once the thread has begun the commit.

    def rollback(self) -> None:
        """Discard the writes, and end the transaction. Once it has ended, this does nothing."""
        self._router.rollback()

    def __enter__(self) -> Self:
        self._router.scope().check_open()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is GeneratorExit:
                self._router.drop_writes()
            elif error_type is None and not self._router.has_ended:
                self.commit()
        finally:
            self.rollback()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None and not self._router.has_ended:
            await self.commit_async()
        else:
            self.__exit__(error_type)

    def __del__(self) -> None:
        if hasattr(self, "_router"):  # Ctrl-C can end `__init__` early.
            self._router.drop_writes()

    def __repr__(self) -> str:
        return f"<lexkey.Transaction{', ended' * self._router.has_ended}>"
