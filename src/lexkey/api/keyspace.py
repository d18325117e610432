"""`Keyspace`: an ordered mapping from typed keys to values."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from lexkey.api.collection import Collection
from lexkey.arguments import in_batches
from lexkey.backends.contract import Batch
from lexkey.catalog.definitions import MARKER_KEY
from lexkey.catalog.layouts import KeyspaceLayout
from lexkey.catalog.resolver import Resolver
from lexkey.errors import EncodeError
from lexkey.structures.sorted_rows import as_rows
from lexkey.transactions.transaction import Transaction, check_sizes
from lexkey.values.codec import MessageCodec, RawCodec

_Value = TypeVar("_Value")


class Keyspace(Collection[tuple[tuple[Any, ...], _Value], _Value]):
    """Made by `Database.keyspace`. Its scans yield `(key, value)`, and keys come back as tuples.

    A write raises `EncodeError` if the key does not fit, or the value would not read back equal.
    """

    _resolver: Resolver[KeyspaceLayout, RawCodec | MessageCodec]

    def _layout_for_write(self, transaction: Transaction) -> KeyspaceLayout:
        return self._resolver.for_write(transaction)[0]

    def _delete(self, transaction: Transaction, key: bytes) -> None:
        self._resolver.for_write(transaction)
        transaction.delete_many([key])

    def _put(self, rows: Mapping[bytes, bytes]) -> None:
        if MARKER_KEY in rows:
            raise EncodeError(f"the key {MARKER_KEY.hex()} is reserved: it marks a named store")
        resolver, router = self._resolver, self._router
        layout = resolver.current[0]
        if rows and not router.scopes:
            check_sizes(router.backend, rows, layout.owner)
            if router.write_blind(Batch(puts=rows), resolver.definition_key, layout.stored):
                return

        def put(transaction: Transaction) -> None:
            resolver.for_write(transaction)
            transaction.put_many(rows, layout.owner)

        router.write(put, is_one_step=True)

    def put(self, key: Any, value: _Value) -> None:
        """Store a value, in place of any that the key has."""
        self._put({self._pack(key): self._resolver.current[1].encode(value)})

    __setitem__ = put

    def put_many(
        self,
        items: Iterable[tuple[Any, _Value]] | Mapping[Any, _Value],
        *,
        batch_size: int | None = None,
    ) -> None:
        """Store `(key, value)` pairs, or a mapping, atomically. The last of equal keys wins.

        With `batch_size` they are streamed, that many to a commit, and an error keeps the batches
        before it.
        """
        layout, codec = self._resolver.current
        pack_rows = layout.keys.packer.pack_rows
        for batch in in_batches(items.items() if isinstance(items, Mapping) else items, batch_size):
            self._put(as_rows(*pack_rows(batch, codec.encode, isinstance(codec, RawCodec))))
