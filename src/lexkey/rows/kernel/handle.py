"""Writing through a handle, in the caller's transaction or in one of its own."""

from functools import partial
from typing import Any

from lexkey.catalog.resolver import Resolver
from lexkey.errors import EncodeError, SchemaError, UniqueViolationError
from lexkey.rows.changes import Change, OnConflict
from lexkey.rows.kernel.encoder import encode
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


class HandleWriter:
    """Stores the changes of one handle. It is given `rows.write.apply`, which it cannot import."""

    def __init__(self, router: Router, resolver: Resolver, apply: Any) -> None:
        self._router, self._resolver, self._apply = router, resolver, apply
        self._clock = router.now
        self._definition_key = resolver.definition_key

    def __reduce__(self) -> Any:
        return self._router.__reduce__()

    def _apply_in(self, change: Change, transaction: Transaction) -> None:
        stored, layout = transaction.get(self._definition_key), self._resolver.latest.layout
        if stored != layout.stored:
            layout = self._resolver.resolve_stored(stored).layout
        self._apply(transaction, layout, change, self._clock)

    def store(self, change: Change) -> None:
        """Apply a change under the definition that its transaction finds. It may share a commit."""
        self._router.write(partial(self._apply_in, change), True)

    def put(self, item: Any, on_conflict: OnConflict) -> None:
        """Store one record, or one `(key, value)` pair."""
        try:
            try:
                change = encode(self._resolver.latest, (item,), on_conflict)
            except (EncodeError, SchemaError):
                change = None  # The definition may have become wider, so `guessing` reads it again.
            if change is None:
                change = self._resolver.guessing(self._router, encode, (item,), on_conflict)
            self.store(change)
        except (EncodeError, UniqueViolationError) as error:
            error.row = None  # A position among the rows means nothing for a single one.
            raise
