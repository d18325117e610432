"""`Keyspace`, `Table` and `TableIndex`: the handles through which users reach their rows."""

import operator
from collections.abc import Iterable, Mapping
from datetime import timedelta, tzinfo
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar, overload

from msgspec.structs import replace

from lexkey.api.scan import Scan, check_bounds_are_meant
from lexkey.arguments import in_batches, row_count
from lexkey.backends.contract import View
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.conditions.measures import Measure
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.jobs.expire import set_expiry
from lexkey.jobs.fields import drop_field
from lexkey.jobs.indexes import drop_index, unknown_index
from lexkey.jobs.packing import set_packed
from lexkey.jobs.rollups import declare_rollup, refuse_retention
from lexkey.keys.key_layout import Inclusive
from lexkey.query.kernel.lookup import Lookup, UniqueLookup
from lexkey.query.query import IndexSource, Keep, Query, RowSource
from lexkey.query.reading import Reading
from lexkey.rows.access import packed_storage, rows_of
from lexkey.rows.changes import DeleteRange, DeleteRows, OnConflict, PutColumns, whole_partition
from lexkey.rows.kernel import HandleWriter, encode, existing, unexpired
from lexkey.rows.refusals import check_on_conflict, counted_from
from lexkey.rows.write import apply
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
_Record = TypeVar("_Record")
_Default = TypeVar("_Default")


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"


UNSET: Any = _Unset()


class Selectable(Generic[_Item, _Value]):
    """What keyspaces, tables and indexes share: selecting rows by their leading fields."""

    def __init__(self, router: Router, source: RowSource) -> None:
        self._source = source
        self._router = router

    def scan(
        self,
        partition: Any = (),
        lower: Any = UNSET,
        upper: Any = UNSET,
        *,
        inclusive: Inclusive = "both",
        starts_with: str | bytes | None = UNSET,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Scan[_Item, _Value]:
        """Select rows, in stored order or its `reverse`. A bare value stands for a 1-tuple.

        `partition` is a leading run of the fields, matched whole; None there is the null value.
        `lower` and `upper` bound the next field, or as tuples the next few. `lower` is always the
        smaller value, None is no bound, and `(None,)` is the null value. A range leaves out the
        rows where its first field is None, unless a bound starts with None. Crossed bounds select
        nothing. `starts_with` matches a prefix of the next field, in place of bounds.

        Raises `EncodeError` for a value that its field cannot hold, though a bound may be any time.
        """
        router, source = self._router, self._source
        if not isinstance(partition, tuple):
            partition = (partition,)
        bounds = None
        if lower is UNSET and upper is UNSET and starts_with is UNSET:
            lower = upper = starts_with = None
        else:
            given = {"lower": lower, "upper": upper, "starts_with": starts_with}
            bounds = {name: bound for name, bound in given.items() if bound is not UNSET}
            lower, upper, starts_with = map(bounds.get, given)
        if source.index and source.index.folded:
            folded = source.index.fold_selection(partition, lower, upper, starts_with)
            partition, lower, upper, starts_with = folded
        try:
            keys = source.walked(source.resolver.latest)
            selected = keys.select(partition, lower, upper, inclusive, starts_with)
        except EncodeError:  # A field may have gained members since the handle last read.
            keys = source.walked(router.read(source.resolver.resolve))
            selected = keys.select(partition, lower, upper, inclusive, starts_with)
        router.engine.check_open()
        if limit is not None:
            limit = row_count("limit", limit, 0)
        query = Query(source, partition, selected, bool(reverse), limit, bounds)
        if (
            bounds
            and keys.two_zeros
            and (both := keys.across_zeros(partition, lower, upper, inclusive))
        ):
            # A key tells -0.0 from 0.0, and a bound does not. So read at both zeros, and filter.
            names = tuple(field.name for field in keys.fields)
            query = replace(query, selected=both[0]).then(Keep(both[1], names))
        return Scan(router, router.scope() if router.scopes else None, query)

    def partitions(self, partition: Any = ()) -> list[Any]:
        """The distinct values of the field after `partition`, in stored order, at one seek each."""
        router, source = self._router, self._source
        query = self.scan(partition)._query
        depth = len(query.partition)
        if depth == len(source.walked(source.resolver.latest).fields):
            raise EncodeError(
                f"the partition {brief(query.partition)} gives every field, so none is next"
            )

        def list_values(view: View) -> list[Any]:
            reading = Reading(router, None, query, view)
            keys = source.walked(reading.resolved)
            return [keys.value_at(head, depth) for head in reading.heads(depth + 1)]

        return router.read(list_values)

    def _repr_html_(self) -> str:
        """For notebooks: the fields and the first rows."""
        return self.scan()._repr_html_()

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} is not iterable; iterate over its scan(), "
            "or scan().iter_keys()"
        )


def _refuse_dataframe(stream: object) -> None:
    """A scan and a pandas Series are Arrow streams too, but they iterate over their rows."""
    cls = type(stream)
    if hasattr(cls, "columns") or hasattr(cls, "schema"):
        raise EncodeError(f"put_many takes rows; for a {cls.__name__}, use put_arrow")


class Collection(Selectable[_Item, _Value]):
    """What keyspaces and tables share: reading, writing and deleting by primary key.

    A key is a tuple of all the key's fields, or for a one-field key the bare value.
    """

    def __init__(self, router: Router, resolver: Resolver) -> None:
        """Handles come from `Database`; this signature is not public."""
        super().__init__(router, RowSource(resolver))
        if resolver.latest.layout.has_blocks:
            packed_storage()  # If the extra is missing, fail now and not at the first read.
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
        # A handle with declared types encodes a row alike under every definition. One from the
        # catalog alone encodes by the stored types, so it needs the current definition first.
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

        if not router.write(delete, shared=True):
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

        self._router.write(delete, shared=True)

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

    def __repr__(self) -> str:
        return f"<lexkey {self._resolver.latest.layout.owner}>"


class Keyspace(Collection[tuple[tuple[Any, ...], _Value], _Value]):
    """A map of typed keys to values, kept in key order. `Database.keyspace` makes one.

    Its scans yield `(key, value)`, and keys come back as tuples.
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
    """A table's records in the order of an index, and then of their keys. See `Table.index`."""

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


class Table(Collection[_Record, _Record]):
    """Records of one class under a primary key, with indexes. `Database.table` makes one.

    It reads and deletes as a keyspace does, and its scans yield records.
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
