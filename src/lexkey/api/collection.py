"""What keyspaces and tables share: reading, writing and deleting by primary key."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TypeVar, overload

from lexkey.api.scan import check_bounds_are_meant
from lexkey.api.selectable import UNSET, Selectable
from lexkey.arguments import in_batches
from lexkey.catalog.resolver import Resolver
from lexkey.errors import EncodeError, described
from lexkey.jobs.expire import set_expiry
from lexkey.jobs.packing import set_packed
from lexkey.jobs.rollups import refuse_retention
from lexkey.keys.key_layout import Inclusive
from lexkey.query.kernel import Lookup
from lexkey.query.query import RowSource
from lexkey.rows.access import packed_storage, rows_of
from lexkey.rows.changes import (
    DeleteRange,
    DeleteRows,
    OnConflict,
    PutColumns,
    whole_partition,
)
from lexkey.rows.kernel import HandleWriter, encode, existing, unexpired
from lexkey.rows.refusals import check_on_conflict, counted_from
from lexkey.rows.write import apply
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
_Default = TypeVar("_Default")


def _refuse_dataframe(stream: object) -> None:
    """A scan and a pandas Series are Arrow streams too, but they iterate over their rows."""
    cls = type(stream)
    if hasattr(cls, "columns") or hasattr(cls, "schema"):
        raise EncodeError(f"put_many takes rows; for a {cls.__name__}, use put_arrow")


class Collection(Selectable[_Item, _Value]):
    """A key is a tuple of all the key's fields, or for a one-field key the bare value."""

    def __init__(self, router: Router, resolver: Resolver) -> None:
        """Handles come from `Database`; this signature is not public."""
        super().__init__(router, RowSource(resolver))
        if resolver.latest.layout.has_blocks:
            packed_storage()
        self._resolver = resolver
        self._lookup = Lookup(router, resolver)
        self._writer = HandleWriter(router, resolver, apply)
        # Shadow the method below, since a Python call costs half as much as the engine's read.
        vars(self).update(get=self._lookup.get)

    @property
    def name(self) -> str | None:
        """The name of the keyspace or table. None for the unnamed keyspace."""
        return self._resolver.latest.layout.name or None

    @overload
    def get(self, key: Any) -> _Value | None: ...
    @overload
    def get(self, key: Any, default: _Default) -> _Value | _Default: ...
    def get(self, key: Any, default: Any = None) -> Any:
        """The value or record of a key, or `default`."""
        return self._lookup.get(key, default)

    def __getitem__(self, key: Any) -> _Value:
        value: _Value = self.get(key, UNSET)
        if value is UNSET:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        return self._lookup.has(key)

    def get_many(self, keys: Iterable[Any]) -> list[_Value | None]:
        """`get` of each key, in order, at one moment."""
        if isinstance(keys, str | bytes):
            raise EncodeError(f"get_many takes a list of keys, got {described(keys)}")
        return self._lookup.get_many(list(keys))

    def _put_many(
        self, items: Iterable[Any], batch_size: int | None, on_conflict: OnConflict
    ) -> None:
        check_on_conflict(on_conflict)
        if hasattr(items, "__arrow_c_stream__"):
            _refuse_dataframe(items)
        resolver = self._resolver
        # A program's own types encode alike under every definition, and the catalog's do not.
        is_declared = resolver.latest.codec.annotations
        resolved = resolver.latest if is_declared else self._router.read(resolver.resolve)
        for number, batch in enumerate(in_batches(items, batch_size)):
            with counted_from(number * (batch_size or 0)):
                self._writer.store(encode(resolved, batch, on_conflict))

    def put_arrow(
        self, data: Any, *, batch_size: int | None = None, on_conflict: OnConflict = "replace"
    ) -> None:
        """`put_many` from any Arrow stream, such as a dataframe, matching columns by name.

        A missing column, a null where none is allowed or a lossy cast raises `EncodeError` that
        names the column, and that batch writes nothing.
        """
        from lexkey.arrow import column_refusals, read_commits, read_items

        resolved = self._router.read(self._resolver.resolve)
        with column_refusals():
            if not resolved.layout.definition.packed:
                self._put_many(read_items(resolved, data, batch_size), batch_size, on_conflict)
                return
            check_on_conflict(on_conflict)
            longest_key = self._router.backend.max_key_size
            for first_row, batches, items in read_commits(resolved, data, batch_size):
                with counted_from(first_row):
                    if columns := packed_storage().load_of(
                        resolved, batches, on_conflict, longest_key
                    ):
                        self._writer.store(PutColumns(columns, on_conflict, resolved.codec))
                    else:
                        self._writer.store(encode(resolved, items, on_conflict))

    def _delete(self, key: Any, *, must_exist: bool) -> None:
        resolver, router = self._resolver, self._router
        packed = resolver.guessing(router, lambda resolved: resolved.keys.packer.pack(key))

        def delete(transaction: Transaction) -> bool:
            layout = resolver.resolve(transaction).layout
            if must_exist:
                stored = existing(rows_of(transaction, layout), [packed])
                if not unexpired(layout, stored, router.now()):
                    return False
            apply(transaction, layout, DeleteRows([packed]))
            return True

        if not router.write(delete, True):
            raise KeyError(key)

    def delete(self, key: Any) -> None:
        """Delete a row, if there is one."""
        self._delete(key, must_exist=False)

    def __delitem__(self, key: Any) -> None:
        self._delete(key, must_exist=True)

    def delete_range(
        self,
        partition: Any,
        lower: Any = UNSET,
        upper: Any = UNSET,
        *,
        inclusive: Inclusive = "both",
        starts_with: str | bytes | None = UNSET,
    ) -> None:
        """Atomically delete the rows that `scan` selects with the same arguments.

        A bound or prefix that is None or empty raises `EncodeError`, so that a missing cutoff
        cannot wipe a partition.
        """
        scan = self.scan(partition, lower, upper, inclusive=inclusive, starts_with=starts_with)
        check_bounds_are_meant(query := scan._query, "delete_range")
        if query.steps:  # No one range holds the rows.
            scan.delete()
            return

        def delete(transaction: Transaction) -> None:
            layout = self._resolver.resolve(transaction).layout
            refuse_retention(layout, query)
            whole = None if query.bounds else whole_partition(layout, query.partition)
            apply(transaction, layout, whole or DeleteRange(query.selected))

        self._router.write(delete, True)

    @overload
    def set_expiry(self, field: None, *, revive: bool | None = None) -> None: ...
    @overload
    def set_expiry(self, field: str, after: timedelta, *, revive: bool | None = None) -> None: ...
    def set_expiry(
        self, field: str | None, after: timedelta | None = None, *, revive: bool | None = None
    ) -> None:
        """Have each row expire at its `field`'s time plus `after`; with None, have none expire.

        From then on no read shows the row, and `Database.expire` deletes it. If expired rows would
        come back, it raises `SchemaError` unless `revive` says whether they should, or be deleted.
        It also refuses a field that holds a time without a zone.
        """
        set_expiry(self._router, self._resolver, field, after, revive)

    def set_packed(self, packed: bool) -> None:
        """Convert the rows to compressed columns, or back to one key each, in steps.

        Others read and write meanwhile. After a kill, the same call finishes the job.
        """
        set_packed(self._router, self._resolver, packed)

    def __repr__(self) -> str:
        return f"<lexkey {self._resolver.latest.layout.owner}>"
