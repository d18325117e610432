"""`Keyspace`, `Table` and `TableIndex`: the handles through which users reach their rows."""

import operator
from collections.abc import Iterable, Mapping
from datetime import timedelta, tzinfo
from functools import partial
from typing import Any, TypeVar, overload

from lexkey.api.collection import Collection
from lexkey.api.selectable import Selectable
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.conditions.measures import Measure
from lexkey.errors import EncodeError, SchemaError, described
from lexkey.jobs.fields import drop_field
from lexkey.jobs.indexes import drop_index, unknown_index
from lexkey.jobs.rollups import declare_rollup
from lexkey.query.kernel import UniqueLookup
from lexkey.query.query import IndexSource
from lexkey.rows.changes import (
    OnConflict,
)
from lexkey.transactions.router import Router

_Value = TypeVar("_Value")
_Record = TypeVar("_Record")
_Default = TypeVar("_Default")


class _Source(Collection[_Record, _Value]):
    """What `Collection` cannot hold, since it gives a `Table`."""

    def rollup(
        self,
        name: str,
        every: timedelta | str,
        *,
        tz: tzinfo | str | None = None,
        keep: timedelta | None = None,
        **measures: Measure,
    ) -> "Table[dict[str, Any]]":
        """Create or reopen a read-only table of measures, for each series and bucket of time.

        The last key field must be a time. Every read equals `aggregate` at that moment, except
        that rows count after they have expired, and after a sweep has sealed their bucket. `keep`
        is the rollup's own expiry; None accepts an existing one as it is.
        """
        layout = declare_rollup(self._router, self._resolver, name, every, tz, keep, measures)
        rollup: Table[dict[str, Any]] = Table(self._router, Resolver(layout, catalog_codec))
        if keep is not None:
            rollup.set_expiry(layout.keys.fields[-1].name, keep)
        return rollup


class Keyspace(_Source[tuple[tuple[Any, ...], _Value], _Value]):
    """Made by `Database.keyspace`. Its scans yield `(key, value)`, and keys come back as tuples.

    A write raises `EncodeError` if the key does not fit, or the value would not read back equal.
    """

    def put(self, key: Any, value: _Value) -> None:
        """Store a value, in place of any that the key has."""
        self._writer.put((key, value), "replace")

    __setitem__ = put

    def put_many(
        self,
        items: Iterable[tuple[Any, _Value]] | Mapping[Any, _Value],
        *,
        batch_size: int | None = None,
        on_conflict: OnConflict = "replace",
    ) -> None:
        """Store `(key, value)` pairs, or a mapping, atomically.

        For a key that is stored or comes twice, `"replace"` keeps the last value, `"ignore"` the
        first, and `"error"` raises `UniqueViolationError`. With `batch_size` the pairs are
        streamed, that many to a commit, and an error keeps the batches before it.
        """
        pairs = items.items() if isinstance(items, Mapping) else items
        self._put_many(pairs, batch_size, on_conflict)

    def add(self: "Keyspace[int]", key: Any, amount: int = 1) -> int:
        """Add to a key's `int` value, or to 0 if it has none, in one step. Returns the sum.

        A sum that the value's type cannot hold raises `EncodeError`, and changes nothing.
        """
        router, layout = self._router, self._resolver.latest.layout
        if isinstance(amount, bool) or not hasattr(amount, "__index__"):
            raise EncodeError(f"add takes a whole number as its amount, got {described(amount)}")
        if (value := layout.flat.description.sole) is None or value.type != "int":
            raise SchemaError(
                f"add needs int values, and {layout.owner} has others; read and write in "
                "db.transact(...) instead"
            )

        def add() -> int:
            total = (self.get(key) or 0) + operator.index(amount)
            self.put(key, total)
            return total

        return add() if router.joinable() else router.write(partial(router.run_inside, add), True)


class TableIndex(Selectable[_Record, _Record]):
    """Made by `Table.index`. It selects by the indexed fields; ties come in primary-key order."""

    _source: IndexSource

    def __init__(self, router: Router, resolver: Resolver, layout: IndexLayout) -> None:
        super().__init__(router, IndexSource(resolver, layout))
        self._layout = layout
        self._lookup = UniqueLookup(router, self._source)
        if layout.definition.unique:
            vars(self).update(get=self._lookup.get)  # This is quicker than the method below.

    @overload
    def get(self, key: Any) -> _Record | None: ...
    @overload
    def get(self, key: Any, default: _Default) -> _Record | _Default: ...
    def get(self, key: Any, default: Any = None) -> Any:
        """The record with these values of all the fields of a unique index, or `default`.

        As in SQL, None matches nothing, since many rows may have it; `scan` finds those.
        """
        layout = self._layout
        if not layout.definition.unique:
            raise SchemaError(f"{layout.owner} is not unique, so it has no get(); use scan()")
        return self._lookup.get(key, default)

    @property
    def name(self) -> str:
        """The index's name."""
        return self._layout.name

    def __repr__(self) -> str:
        return f"<lexkey {self._layout.owner}>"


def _finished_index(resolved: Resolved, name: str) -> IndexLayout:
    index = resolved.layout.indexes.get(name)
    if index is None:
        raise unknown_index(resolved.layout, name)
    if index.definition.building:
        raise SchemaError(
            f"{index.owner} is not finished; opening the table with it declared finishes it"
        )
    return index


class Table(_Source[_Record, _Record]):
    """Made by `Database.table`. It reads and deletes as a keyspace does, and scans yield records.

    A row and its index entries change in one commit, and a refused write changes nothing.
    """

    def put(self, record: _Record) -> None:
        """Store a record, in place of any with its key.

        Raises `UniqueViolationError` if another row has its values in a unique index.
        """
        self._writer.put(record, "replace")

    def insert(self, record: _Record) -> None:
        """Like `put`, but raise `UniqueViolationError` if the key exists."""
        self._writer.put(record, "error")

    def put_many(
        self,
        records: Iterable[_Record],
        *,
        batch_size: int | None = None,
        on_conflict: OnConflict = "replace",
    ) -> None:
        """Store records atomically. Unique indexes are judged once the keys have been settled.

        For a key that is stored or comes twice, `"replace"` keeps the last record, `"ignore"` the
        first, and `"error"` raises `UniqueViolationError`. With `batch_size` the records are
        streamed, that many to a commit, and an error keeps the batches before it.
        """
        self._put_many(records, batch_size, on_conflict)

    def index(self, name: str) -> TableIndex[_Record]:
        """Any finished index in the catalog, whether or not this program declared it."""
        if not isinstance(name, str):
            raise SchemaError(
                f"index takes the name that an index has in indexes={{name: Index(...)}}, and not "
                f"its fields; got {described(name)}"
            )
        index = self._resolver.guessing(self._router, _finished_index, name)
        return TableIndex(self._router, self._resolver, index)

    def drop_index(self, name: str) -> None:
        """Remove an index and its entries. Opening the table with it declared builds it again."""
        table = self._router.read(self._resolver.table)
        if not isinstance(name, str) or name not in table.indexes:
            raise unknown_index(table, name)
        drop_index(self._router, self._resolver, name)

    def drop_field(self, name: str) -> None:
        """Remove a field from the catalog, and delete its value from every row, for good.

        Call it through `db[name]` or a class that lacks the field, and again if it is interrupted.
        """
        drop_field(self._router, self._resolver, name)
