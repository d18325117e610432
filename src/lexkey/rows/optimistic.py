"""The transaction of `Database.begin`: it takes no lock, and checks at commit what it has read."""

import time
import warnings
from collections.abc import Iterator

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout, layout_of
from lexkey.catalog.names import DEFINITION_PREFIX
from lexkey.errors import ConflictError, EncodeError, TransactionError, UniqueViolationError
from lexkey.transactions.read_set import Draft, Part, ReadSet, rows_in
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope
from lexkey.transactions.transaction import Transaction


class _Conflict(Exception):
    """Carries a conflict out of `Router.write`, which would answer `ConflictError` by retrying."""


def _expiring(view: View, parts: dict[bytes, Part]) -> list[Layout]:
    """The layouts of the keyspaces and tables that were read, and whose rows expire."""
    catalog, _ = parts.get(DEFINITION_PREFIX[:1], ([], []))
    keys = [key for key in catalog if key.startswith(DEFINITION_PREFIX)]
    layouts = [
        layout_of(key.removeprefix(DEFINITION_PREFIX).decode(), stored)
        for key, stored in zip(keys, view.get_many(keys), strict=True)
        if stored is not None
    ]
    return [layout for layout in layouts if layout.expiry]


def _rows_read(
    view: View, layout: Layout, parts: dict[bytes, Part]
) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """The rows that the transaction read, and the rows of the index entries that it read."""
    yield from rows_in(view, parts.get(layout.keys.prefix, ([], [])))
    for index in layout.indexes.values():
        for entries in rows_in(view, parts.get(index.keys.prefix, ([], []))):
            yield from rows_in(view, (index.row_keys(*entries), []))


class OptimisticRouter(Router):
    """Routes every caller to one transaction, over a snapshot of `outer`'s store."""

    _scope: Scope | None = None

    def __init__(self, outer: Router) -> None:
        super().__init__(outer.engine)
        self.outer = outer
        snapshot = self.engine.snapshot()
        self._read_set = ReadSet(snapshot)
        self._draft = Draft(self._read_set, self.backend)
        self._ending: dict[str, object] = {}
        """Holds, under "by", the one call that ends the transaction."""
        self._scope = Scope(snapshot, self._draft)
        self.scopes.add(self._scope)

    def scope(self) -> Scope:
        assert self._scope is not None
        self._check_open(self._scope)
        return self._scope

    @property
    def has_ended(self) -> bool:
        return self._scope is None or self._scope.ended or bool(self._ending)

    def joinable(self) -> Scope:
        scope = self.scope()
        self.engine.check_writable()
        return scope

    def refuse_in_begin(self, call: str) -> None:
        raise TransactionError(f"{call} cannot be part of db.begin(); call it on the bare handle")

    def commit(self) -> None:
        """End the transaction, storing its writes unless what it has read now differs."""
        scope = self.scope()
        if self.outer.scope() is not None:
            raise TransactionError(
                "cannot commit a db.begin() transaction inside a transaction or snapshot block"
            )
        read_set, this_call = self._read_set, object()
        try:
            # From here on, a rollback by another thread or by a cancelled task does nothing.
            if self._ending.setdefault("by", this_call) is not this_call:
                raise TransactionError("the transaction has ended; begin another")
            with scope.lock:
                if not self._draft.has_writes:
                    return
                parts, began = read_set.parts(), scope.now()
                expected = read_set.fingerprint(scope.stored, parts)
                expiring = _expiring(scope.stored, parts)
        finally:
            if self._ending.get("by") is this_call:
                scope.end()  # Before the write: LMDB's map cannot grow under an open snapshot.

        def has_expired(transaction: Transaction, layout: Layout) -> bool:
            assert layout.expiry is not None
            view, expired = read_set.wrapped(transaction, layout.keys.prefix), layout.expiry.expired
            now = time.time_ns()
            return any(
                expired(*rows, began) != expired(*rows, now)
                for rows in _rows_read(view, layout, parts)
            )

        def check_and_apply(transaction: Transaction) -> None:
            if read_set.fingerprint(transaction, parts) != expected:
                raise _Conflict(
                    "another writer has changed a row, range or definition that it read"
                )
            if any(has_expired(transaction, layout) for layout in expiring):
                raise _Conflict("a row that it read has since expired")
            try:
                self._draft.replay(transaction)
            except (EncodeError, UniqueViolationError) as refusal:
                raise _Conflict(f"one of its writes would now be refused ({refusal})") from None

        try:
            self.outer.write(check_and_apply, shared=True)
        except _Conflict as conflict:
            problem = f"the transaction was not committed, because {conflict}; run it again"
            raise ConflictError(problem) from None

    def rollback(self) -> None:
        """Safe to repeat."""
        if self._scope is not None and self._ending.setdefault("by", None) is None:
            self._scope.end()

    def drop_writes(self) -> None:
        """Roll back with a warning, if there are writes that nothing can commit any more."""
        if not self.has_ended and self._draft.has_writes:
            self.rollback()
            warnings.warn(
                "a db.begin() transaction was dropped with writes pending, so it has been rolled "
                "back; call commit(), or use it in a `with` statement",
                RuntimeWarning,
                stacklevel=3,
            )

    __del__ = drop_writes
