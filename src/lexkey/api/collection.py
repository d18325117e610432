"""Reading and deleting by primary key, which keyspaces and tables share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, TypeVar, overload

from lexkey.api.selectable import Selectable
from lexkey.catalog.layouts import Layout
from lexkey.catalog.resolver import Resolver
from lexkey.errors import EncodeError, described
from lexkey.keys.key_layout import Inclusive, as_tuple
from lexkey.query.kernel import Lookup
from lexkey.query.sources import RowSource
from lexkey.transactions.transaction import Transaction
from lexkey.writes.delete import Deletion, whole_partition

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
_Default = TypeVar("_Default")


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"


_UNSET: Any = _Unset()


class Collection(Selectable[_Item, _Value], ABC):
    """A key is a tuple of all the key's fields, or for a one-field key the bare value."""

    def __init__(self, resolver: Resolver[Any, Any]) -> None:
        super().__init__(RowSource(resolver, resolver.keys))
        self._resolver = resolver
        self._pack = resolver.keys.packer.pack
        self._lookup = Lookup(resolver)
        # Shadow the method below, since a Python call costs half as much as the engine's read.
        vars(self).update(get=self._lookup.get)

    @abstractmethod
    def _layout_for_write(self, transaction: Transaction) -> Layout:
        """Raise `SchemaError` if this handle may no longer write."""

    @abstractmethod
    def _delete(self, transaction: Transaction, key: bytes) -> None: ...

    @overload
    def get(self, key: Any) -> _Value | None: ...
    @overload
    def get(self, key: Any, default: _Default) -> _Value | _Default: ...
    def get(self, key: Any, default: Any = None) -> Any:
        """The value or record of a key, or `default`."""
        return self._lookup.get(key, default)

    def __getitem__(self, key: Any) -> _Value:
        value: _Value = self.get(key, _UNSET)
        if value is _UNSET:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        self._resolver.for_read()
        return self._router.get(self._pack(key)) is not None

    def get_many(self, keys: Iterable[Any]) -> list[_Value | None]:
        """`get` of each key, in order, at one moment."""
        if isinstance(keys, str | bytes):
            raise EncodeError(f"get_many takes a list of keys, got {described(keys)}")
        packed = self._resolver.keys.packer.pack_many(keys)
        _, reader = self._resolver.for_read()
        stored = self._router.read(lambda view: view.get_many(packed))
        values = iter(reader.decode_many([data for data in stored if data is not None]))
        return [None if data is None else next(values) for data in stored]

    def delete(self, key: Any) -> None:
        """Delete a row, if there is one."""
        packed = self._pack(key)
        self._router.write(lambda transaction: self._delete(transaction, packed))

    def __delitem__(self, key: Any) -> None:
        packed = self._pack(key)

        def delete_existing(transaction: Transaction) -> bool:
            existed = transaction.get(packed) is not None
            self._delete(transaction, packed)
            return existed

        if not self._router.write(delete_existing):
            raise KeyError(key)

    def delete_range(
        self,
        partition: Any,
        lower: Any = _UNSET,
        upper: Any = _UNSET,
        *,
        inclusive: Inclusive = "both",
        starts_with: str | bytes | None = None,
    ) -> None:
        """Atomically delete the rows that `scan` selects with the same arguments.

        A bound of None raises `EncodeError`, so that a missing cutoff cannot wipe a partition.
        """
        bounds = []
        for name, bound in (("lower", lower), ("upper", upper)):
            if bound is None or (isinstance(bound, tuple) and not bound):
                raise EncodeError(
                    f"delete_range got {name}={bound!r}; leave the argument out for no bound, "
                    "or pass (None,) for the null value"
                )
            bounds.append(None if bound is _UNSET else bound)
        rows = self._resolver.keys.select(partition, bounds[0], bounds[1], inclusive, starts_with)
        is_whole = lower is _UNSET and upper is _UNSET and starts_with is None

        def delete(transaction: Transaction) -> None:
            layout = self._layout_for_write(transaction)
            if is_whole:
                whole_partition(layout, as_tuple(partition)).run(transaction)
            else:
                Deletion(layout, rows).run(transaction)

        self._router.write(delete)

    def put_arrow(self, data: Any, *, batch_size: int | None = None) -> None:
        """`put_many` from any Arrow stream, such as a dataframe, matching columns by name.

        A missing column, a null where none is allowed or a lossy cast raises `EncodeError` that
        names the column, and that batch writes nothing.
        """
        from lexkey.arrow import read_items

        self.put_many(
            read_items(self._resolver.for_read(), data, batch_size), batch_size=batch_size
        )

    @abstractmethod
    def put_many(self, items: Any, /, *, batch_size: int | None = None) -> None: ...

    def __repr__(self) -> str:
        return f"<lexkey {self._resolver.current[0].owner}>"
