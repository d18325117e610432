"""`Scan`: a lazy selection of rows."""

import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import closing
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from itertools import groupby
from typing import Any, Generic, NamedTuple, NoReturn, Protocol, Self, TypeVar

import msgspec
from msgspec.structs import replace

from lexkey.arguments import row_count
from lexkey.catalog.resolver import Resolved
from lexkey.conditions.expressions import Condition, col, combined, has_empty_prefix
from lexkey.conditions.literals import check_field
from lexkey.conditions.measures import Bucket, Measure
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.jobs.rollups import refuse_retention
from lexkey.query.explanation import explanation, summary
from lexkey.query.paging import first_items, read_page
from lexkey.query.query import Keep, Latest, Query, Where, checked_where
from lexkey.query.reading import Reading
from lexkey.rows.changes import DeleteRange, DeleteRows, PutRows
from lexkey.rows.write import apply
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope
from lexkey.transactions.transaction import Transaction

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
_T_co = TypeVar("_T_co", covariant=True)


class ClosableIterator(Iterator[_T_co], Protocol[_T_co]):
    def close(self) -> None:
        """Free the engine's resources now, and end the iteration."""


class _ItemsAndNext(NamedTuple, Generic[_Item]):
    items: list[_Item]
    next: str | None


class Page(_ItemsAndNext[_Item]):
    """Some rows of a scan, which unpacks as `items, next`.

    `next` is the token for later rows, and `prev` for earlier ones. Each is None at its end.
    """

    prev: str | None = None


def _plain_function(function: Callable[[Any], object]) -> Callable[[Any], object]:
    if (
        iscoroutinefunction(function)
        or isgeneratorfunction(function)
        or isasyncgenfunction(function)
    ):
        raise EncodeError(
            f"the result of {brief(function)} would always be true; give where a plain function, "
            "with no async or yield"
        )
    return function


def check_bounds_are_meant(query: Query, call: str) -> None:
    """Raise if a bound, prefix or `where` is empty, since `call` would then take too many rows."""
    if query.has_empty_where:
        raise EncodeError(
            f"{call} refuses a where with no conditions, which may be missing filters; leave that "
            "call out to select without it"
        )
    for name, bound in (query.bounds or {}).items():
        if bound is None or (isinstance(bound, Sequence) and not bound):
            way = "" if name == "starts_with" else ", or give (None,) or ('',) to mean that value"
            raise EncodeError(
                f"{call} refuses {name}={bound!r}, which may be a missing value; leave the "
                f"argument out to select without it{way}"
            )
    for step in (*query.conditions, *query.steps):
        if isinstance(step, Where) and has_empty_prefix(step.condition):
            raise EncodeError(
                f"{call} refuses starts_with of an empty prefix, which may be a missing value; "
                "leave that condition out, or test the field with != None"
            )


def _patcher(
    resolved: Resolved, changes: Mapping[str, Any]
) -> Callable[[list[bytes], list[bytes]], list[bytes]]:
    """Gives the values of stored rows with these changes. Raises if one cannot be set."""
    layout, codec = resolved.layout, resolved.codec
    for name in changes:
        if any(field.name == check_field(layout.flat, name) for field in layout.keys.fields):
            raise SchemaError(
                f"{name!r} is in the key of {layout.owner}, so it cannot be updated; put the row "
                "under its new key and delete the old one"
            )
    patch = codec.patcher(layout.flat, changes)

    def patched(_: list[bytes], values: list[bytes]) -> list[bytes]:
        try:
            return list(map(patch, values))
        except msgspec.DecodeError as error:
            raise codec.malformed(error) from error

    return layout.keys.naming_rows(patched)


class Scan(Generic[_Item, _Value]):
    """The rows of a selection: `(key, value)` pairs of a keyspace, or records of a table.

    Nothing is read until it is used, and it can be used many times. Each use sees one moment of the
    store, so writing while scanning is safe. One made inside a transaction or snapshot
    raises `TransactionError` once that has ended.

    `where`, `latest` and `select` each give a new scan. They apply in the order of their calls, and
    the limit applies last.
    """

    def __init__(self, router: Router, scope: Scope | None, query: Query) -> None:
        """Scans come from the `scan` methods; this signature is not public."""
        self._router = router
        self._scope = scope
        self._query = query

    def where(self, /, *conditions: Condition | Callable[[_Item], object], **equal: Any) -> Self:
        """The rows that meet every condition, and have each named field equal to its value.

        A condition is made with `col`, or is a function of the row as this scan yields it. Raises
        `SchemaError` for an unknown field, and `EncodeError` for a value that misfits.
        """
        query, router = self._query, self._router
        given: Sequence[Any] = conditions
        if equal:
            given = [*given, *(col(name) == value for name, value in equal.items())]
        if not given:
            query = replace(query, has_empty_where=True)
        runs = [given] if len(given) == 1 else [list(run) for _, run in groupby(given, callable)]
        for run in runs:
            if callable(run[0]):
                for function in run:
                    query = query.then(Keep(_plain_function(function), query.fields))
            else:
                check = query.source.resolver.guessing
                query = query.then(check(router, checked_where, combined("and", run)))
        return type(self)(router, self._scope, query)

    def latest(self, per: str) -> Self:
        """For each value of the key's (or index's) fields up to `per`, one of the rows so far.

        It is the one whose next field is greatest. So after `where(col("at") <= t)` it is the row
        as of `t`. The rows stay in this scan's order.
        """
        source = self._query.source
        fields = source.walked(source.resolver.latest).fields
        names = [field.name for field in fields]
        if not isinstance(per, str) or per not in names[:-1]:
            raise SchemaError(
                f"latest takes a field that another follows in ({', '.join(names)}), and gives the "
                f"row where that next one is greatest; got per={brief(per)}"
            )
        depth = names.index(per) + 1
        query = self._query.then(Latest(depth, from_top=not fields[depth].descending))
        return type(self)(self._router, self._scope, query)

    def select(self, *fields: str) -> "Scan[tuple[Any, ...], tuple[Any, ...]]":
        """The rows as tuples of these fields, and in Arrow these columns. No other is decoded."""
        if not fields or not all(isinstance(field, str) for field in fields):
            raise EncodeError(
                f'select takes names, as in select("a", "b"), got {described(fields)}'
            )
        if len(set(fields)) < len(fields):
            raise EncodeError(f"select got a field twice in {brief(fields)}")
        self._query.source.resolver.guessing(
            self._router, lambda guess: [check_field(guess.layout.flat, name) for name in fields]
        )
        return Scan(self._router, self._scope, replace(self._query, fields=fields))

    def _reading(self) -> Reading:
        """Begin one use of the scan."""
        router = self._router
        return Reading(
            router, self._scope or (router.scope() if router.scopes else None), self._query
        )

    def __iter__(self) -> ClosableIterator[_Item]:
        """An iterator serves one thread at a time, and holds its moment until ended or dropped."""
        return self._reading().iteration(self._query.fields)

    def __aiter__(self) -> AsyncIterator[_Item]:
        """The rows of plain iteration, read on a worker thread a thousand at a time."""
        from lexkey.transactions.async_calls import AsyncRows

        return AsyncRows(Scan(self._router, self._scope or self._router.scope(), self._query))

    def iter_keys(self) -> ClosableIterator[tuple[Any, ...]]:
        """The rows' primary keys. Their values are read only if a condition needs them."""
        return self._reading().iteration("keys")

    def iter_values(self) -> ClosableIterator[_Value]:
        """The values of a keyspace's rows, or a table's records; after `select`, its tuples."""
        return self._reading().iteration(self._query.fields or "values")

    def count(self) -> int:
        """How many rows there are, up to the limit. No record is built, except for a function."""
        with self._reading() as reading:
            if reading.layout.has_blocks and not reading.is_whole_range:
                from lexkey.query.columns import count_in_blocks

                return count_in_blocks(reading)
            return reading.count()

    def first(self) -> _Item | None:
        """The first row, or None."""
        query = self._query
        with self._reading() as reading:
            items, _ = first_items(reading, query.selected, int(query.limit != 0), peek=False)
        return items[0] if items else None

    def page(
        self, size: int, after: str | None = None, *, before: str | None = None
    ) -> Page[_Item]:
        """The first `size` rows, or those `after` a page's `next` or `before` a page's `prev`.

        The rows are in the scan's order, and its limit spans its pages. A token is URL-safe, and
        survives restarts and writes. It is sealed with a secret of the store's, if that has a
        catalog. `DecodeError` if it is malformed, or comes from another store, partition or
        direction or from before a migration.
        """
        size = row_count("size", size, 1)
        if after is not None and before is not None:
            raise EncodeError("page takes a token as after or as before, and got both")
        with self._reading() as reading:
            items, following, previous = read_page(self._router, reading, size, after, before)
        page: Page[_Item] = Page(items, following)
        page.prev = previous
        return page

    def explain(self) -> str:
        """Text for people, which says what the scan seeks and what it reads and filters."""
        with self._reading() as reading:
            return explanation(reading)

    def to_arrow(self) -> Any:
        """The rows as a `pyarrow.Table`: the key fields and `value`, or the record's fields."""
        from lexkey.query.columns import batches_of, export_of

        with self._reading() as reading:
            export = export_of(reading.resolved, self._query.fields)
            return export.table(batches_of(reading, export))

    def to_pandas(self) -> Any:
        """The columns of `to_arrow` as a pandas `DataFrame`. Integers beside None stay exact."""
        from lexkey.arrow import table_to_pandas

        return table_to_pandas(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Stream the columns of `to_arrow` in bounded memory, as polars and DuckDB ask for.

        The stream sees the moment at which its first batch is read, and holds none before that.
        """
        from lexkey.query.columns import open_stream, stream_scope

        caller = sys._getframe().f_back  # A native thread has none.
        if caller and caller.f_code.co_name == "scan_arrow_c_stream":
            raise EncodeError(
                "polars' scan_arrow_c_stream reads a stream only once, so its frame would be empty "
                "the second time that it is collected; use scan.to_polars()"
            )
        scope = self._scope or stream_scope(self, self._router)
        return open_stream(self._router, scope, self._query, requested_schema)

    def to_dataset(self) -> Any:
        """A `pyarrow.dataset.Dataset`, for DuckDB. A query's columns and filter narrow the scan.

        Each query reads afresh, in the `with` block that the dataset was made in, or outside any.
        """
        from lexkey.query.dataset import ScanDataset
        from lexkey.query.pushdown import Source

        return ScanDataset(Source(self._router, self._scope or self._router.scope(), self._query))

    def to_polars(self) -> Any:
        """A polars `LazyFrame`, which is narrowed and read as the result of `to_dataset` is."""
        from lexkey.query.lazy_frame import lazy_frame
        from lexkey.query.pushdown import Source

        return lazy_frame(Source(self._router, self._scope or self._router.scope(), self._query))

    def aggregate(self, /, *by: str | Bucket, **measures: Measure) -> Any:
        """A `pyarrow.Table` with a row for each group, sorted, and a column for each measure.

        `by` has field names and `col(f).bucket(...)`; without any, all the rows are one group. A
        measure is such as `col(f).mean()`. Memory grows with the groups and not the rows, except
        that a quantile holds all its values.
        """
        from lexkey.aggregate import Aggregation
        from lexkey.query.columns import batches_of, export_of

        aggregation = Aggregation(by, measures)
        with self._reading() as reading:
            export = export_of(reading.resolved, aggregation.fields)
            return aggregation.run(export.schema, batches_of(reading, export, is_encoded=True))

    def _change(
        self, change: Callable[[Reading, Transaction], int], *, has_hook: bool = False
    ) -> int:
        router, query = self._router, self._query
        if self._scope is not None:
            self._scope.check_open()

        def work(transaction: Transaction) -> int:
            with closing(transaction.frozen()) as view:
                reading = Reading(router, scope, query, view)
                return change(reading, transaction)

        scope = router.scope()
        # The program's own code must run on its own thread, so such a commit is not shared.
        has_function = any(isinstance(step, Keep) for step in query.steps)
        return router.write(work, shared=not (has_hook or has_function))

    def update(self, /, **values: Any) -> int:
        """Give these fields these values, in exactly this scan's rows. Returns how many they are.

        The rows are found and changed in one commit, so `where(version=3).update(version=4)` is a
        compare-and-set. A keyspace has the one field `value`; key fields cannot be updated.
        """
        if not values:
            raise EncodeError('update takes at least one field, as in update(status="closed")')
        check_bounds_are_meant(query := self._query, "update")
        guessed, guess = query.source.resolver.guessing(
            self._router, lambda resolved: (_patcher(resolved, values), resolved)
        )

        def change(reading: Reading, transaction: Transaction) -> int:
            patch = guessed if reading.resolved is guess else _patcher(reading.resolved, values)
            changed: dict[bytes, bytes] = {}
            for _, keys, stored in reading.rows(query.selected, query.limit, True):
                changed.update(zip(keys, patch(keys, stored), strict=True))
            if changed:
                apply(transaction, reading.layout, PutRows(changed), lambda: reading.now)
            return len(changed)

        return self._change(change, has_hook=guess.codec.has_hook)

    def delete(self, *, dry_run: bool = False) -> int:
        """Delete exactly this scan's rows, in one commit. Returns how many they were.

        With `dry_run` it only reads: it refuses the same bounds and conditions, or else counts.
        """
        check_bounds_are_meant(query := self._query, "delete")
        if dry_run:
            with self._reading() as reading:
                refuse_retention(reading.layout, query)
            return self.count()

        def change(reading: Reading, transaction: Transaction) -> int:
            refuse_retention(layout := reading.layout, query)
            if reading.is_whole_range and reading.index is None and query.limit is None:
                count = reading.count()
                apply(transaction, layout, DeleteRange(query.selected))
                return count
            count = 0
            # After `latest`, an `each` index can give a row for several of its items.
            seen: set[bytes] | None = set() if reading.repeats_rows else None
            for _, keys, values in reading.rows(query.selected, query.limit, bool(layout.indexes)):
                if seen is not None:
                    fresh = {k: v for k, v in zip(keys, values, strict=True) if k not in seen}
                    keys, values = list(fresh), list(fresh.values())
                    seen.update(keys)
                apply(transaction, layout, DeleteRows(keys, values))
                count += len(keys)
            return count

        return self._change(change)

    def __repr__(self) -> str:
        return f"<lexkey scan of {summary(self._query)}>"

    def _repr_html_(self) -> str:
        """For notebooks: the fields and the first rows."""
        from lexkey.query.preview import preview

        with self._reading() as reading:
            return preview(reading)

    def __bool__(self) -> NoReturn:
        raise TypeError("a scan has no truth value; test `scan.first() is not None`, or count()")
