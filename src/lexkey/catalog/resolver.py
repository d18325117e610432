"""Ties a handle to its entry in the catalog, which may change under it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from lexkey.catalog import definitions
from lexkey.catalog.layouts import KeyspaceLayout, TableLayout, layout_of
from lexkey.errors import SchemaError
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import Reader

_Layout = TypeVar("_Layout", KeyspaceLayout, TableLayout)
_Codec = TypeVar("_Codec", bound=Reader)


class Resolver(Generic[_Layout, _Codec]):
    """Each write checks the entry. A read does so only if this process has changed the catalog."""

    def __init__(
        self, router: Router, layout: _Layout, make_codec: Callable[[_Layout], _Codec]
    ) -> None:
        self.router = router
        self.keys = layout.keys
        self.is_table = isinstance(layout, TableLayout)
        # An unnamed keyspace has no entry. What it relies on is that there is no catalog at all.
        name = layout.name
        self.definition_key = (
            definitions.MARKER_KEY if name is None else definitions.definition_key(name)
        )
        self.current: tuple[_Layout, _Codec] = layout, make_codec(layout)
        self.epoch: object = None
        self._make_codec: Callable[[_Layout], _Codec] = make_codec
        self.refresh()

    def rebind(self, stored: bytes | None) -> tuple[_Layout, _Codec]:
        """The layout and codec for this state of the entry; `SchemaError` if there are none."""
        current = self.current
        known = current[0]
        if stored == known.stored:
            return current
        if known.name is None:
            raise SchemaError(
                "the store has named keyspaces or tables, so it cannot hold an unnamed keyspace"
            )
        if stored is None:
            raise SchemaError(f"{known.owner} has been dropped")
        layout = layout_of(known.name, stored)
        if not (
            isinstance(known, TableLayout)
            and isinstance(layout, TableLayout)
            and layout.definition.key == known.definition.key
        ):
            raise SchemaError(f"{known.owner} has been dropped, and defined again differently")
        self.current = current = layout, self._make_codec(layout)
        self.epoch = None  # The entry may be that of an old snapshot.
        return current

    def for_write(self, transaction: Transaction) -> tuple[_Layout, _Codec]:
        return self.rebind(transaction.get_often(self.definition_key))

    def refresh(self) -> tuple[_Layout, _Codec]:
        """Look at the entry again."""
        router = self.router
        epoch, scope = router.epoch, router.scope()
        if scope is not None and scope.transaction is not None:
            current = self.for_write(scope.transaction)
        else:
            current = self.rebind(router.get(self.definition_key))
        # What a block sees says nothing about the store outside it.
        self.epoch = epoch if scope is None else None
        return current

    def for_read(self) -> tuple[_Layout, _Codec]:
        return self.current if self.epoch is self.router.epoch else self.refresh()
