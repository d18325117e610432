"""`Scan`: a lazy selection of rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any, Generic, NamedTuple, NoReturn, Protocol, Self, TypeVar

from msgspec.structs import replace

from lexkey.arguments import row_count
from lexkey.catalog.resolver import Resolved
from lexkey.conditions.expressions import Condition, col, combined
from lexkey.conditions.literals import check_field
from lexkey.conditions.measures import Bucket, Measure
from lexkey.conditions.predicates import bind
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.query.explanation import explanation
from lexkey.query.fields import needs_values, patcher_of
from lexkey.query.kernel import Iteration
from lexkey.query.page_token import make_token, read_token
from lexkey.query.reading import Reading
from lexkey.query.series import beyond_series
from lexkey.query.sifting import Rows
from lexkey.query.steps import Keep, Latest, Query, Step
from lexkey.rows.changes import (
    DeleteRange,
    DeleteRows,
    PutRows,
)
from lexkey.rows.write import (
    apply,
)
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope
from lexkey.transactions.transaction import Transaction

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)


class ClosableIterator(Iterator[_T_co], Protocol[_T_co]):
    def close(self) -> None:
        """Free the engine's resources now, and end the iteration."""


class Page(NamedTuple, Generic[_Item]):
    """Some rows of a scan, and the token for the rows after them: None if there are no more."""

    items: list[_Item]
    next: str | None


def _bound(resolved: Resolved, condition: Condition) -> Step:
    return bind(condition, resolved.layout.flat)


class Scan(Generic[_Item, _Value]):
    """The rows of a selection: `(key, value)` pairs of a keyspace, or records of a table.

    Nothing is read until it is used, and it can be used many times. Each use sees one moment of the
    store, so writing while scanning is safe. One made inside a transaction or snapshot block
    raises `TransactionError` after the block.

    `where`, `latest` and `select` each give a new scan. They apply in the order of their calls, and
    the limit applies last.
    """

    def __init__(self, router: Router, scope: Scope | None, query: Query) -> None:
        """Scans come from the `scan` methods; this signature is not public."""
        self._router = router
        self._scope = scope
        self._query = query

    def _checked(self, check: Callable[..., _T], *arguments: Any) -> _T:
        return self._query.source.resolver.guessing(self._router, check, *arguments)

    def _then(self, *steps: Step) -> Self:
        query = replace(self._query, steps=(*self._query.steps, *steps))
        return type(self)(self._router, self._scope, query)

    def where(self, /, *conditions: Condition | Callable[[_Item], object], **equal: Any) -> Self:
        """The rows that meet every condition, and have each named field equal to its value.

        A condition is made with `col`, or is a function of the row as this scan yields it. Raises
        `SchemaError` for an unknown field, and `EncodeError` for a value that misfits.
        """
        steps: list[Step] = []
        given: list[Any] = [*conditions, *(col(name) == value for name, value in equal.items())]
        for are_functions, run in groupby(given, callable):
            if are_functions:
                steps += [Keep(function, self._query.fields) for function in run]
            else:
                steps.append(self._checked(_bound, combined("and", list(run))))
        return self._then(*steps)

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
        return self._then(Latest(depth, from_top=not fields[depth].descending))

    def _check_fields(self, names: Sequence[str]) -> None:
        self._checked(lambda resolved: [check_field(resolved.layout.flat, n) for n in names])

    def select(self, *fields: str) -> "Scan[tuple[Any, ...], tuple[Any, ...]]":
        """The rows as tuples of these fields, and in Arrow these columns. No other is decoded."""
        if not fields or not all(isinstance(field, str) for field in fields):
            raise EncodeError(
                f'select takes names, as in select("a", "b"), got {described(fields)}'
            )
        if len(set(fields)) < len(fields):
            raise EncodeError(f"select got a field twice in {brief(fields)}")
        self._check_fields(fields)
        return Scan(self._router, self._scope, replace(self._query, fields=fields))

    def _reading(self) -> Reading:
        """Begin one use of the scan."""
        return Reading(self._router, self._scope or self._router.scope(), self._query)

    def _iterate(self, decode: Callable[[Reading, Rows], list[Any]] | None) -> Iteration:
        """Without `decode`, it gives the scan's own items."""
        router, query = self._router, self._query
        scope = self._scope or (router.scope() if router.scopes else None)
        reading = Reading(router, scope, query)
        try:
            if decode is None:
                items, with_values = (
                    reading.decoder(query.fields),
                    needs_values(reading.resolved, query.fields),
                )
            else:
                items, with_values = partial(decode, reading), decode is Reading.values
            rows = reading.rows(query.selected, query.limit, with_values)
            return Iteration(router.engine, scope, reading.moment, rows, items)
        except BaseException:
            reading.moment.close()
            raise

    def __iter__(self) -> ClosableIterator[_Item]:
        """An iterator serves one thread at a time, and holds its moment until ended or dropped."""
        return self._iterate(None)

    def iter_keys(self) -> ClosableIterator[tuple[Any, ...]]:
        """The rows' primary keys. Their values are read only if a condition needs them."""
        return self._iterate(Reading.keys)

    def iter_values(self) -> ClosableIterator[_Value]:
        """The values of a keyspace's rows, or a table's records; after `select`, its tuples."""
        return self._iterate(Reading.values if self._query.fields is None else None)

    def count(self) -> int:
        """How many rows there are, up to the limit. No record is built, except for a function."""
        with self._reading() as reading:
            if reading.layout.has_blocks and not reading.is_whole_range:
                from lexkey.query.columns import count_in_blocks

                return count_in_blocks(reading)
            return reading.count()

    def _take(
        self, selected: ByteRange, count: int, *, peek: bool
    ) -> tuple[list[_Item], bytes | None]:
        """Up to `count` items and, if a `peek` finds more after them, the last one's walked key."""
        items: list[_Item] = []
        last = b""
        with self._reading() as reading:
            fields = self._query.fields
            decode, with_values = reading.decoder(fields), needs_values(reading.resolved, fields)
            for walked, keys, values in reading.rows(selected, count + peek, with_values):
                if (room := count - len(items)) < len(keys):
                    items += decode((walked[:room], keys[:room], values[:room]))
                    return items, walked[room - 1] if room else last
                last = walked[-1]
                items += decode((walked, keys, values))
        return items, None

    def first(self) -> _Item | None:
        """The first row, or None."""
        query = self._query
        items, _ = self._take(query.selected, 0 if query.limit == 0 else 1, peek=False)
        return items[0] if items else None

    def page(self, size: int, after: str | None = None) -> Page[_Item]:
        """The first `size` rows, or those that follow the page whose `next` is `after`.

        The scan's limit spans its pages. A token is URL-safe, and survives restarts and writes. It
        holds the last row's key, unencrypted. `DecodeError` if it is malformed, or comes from
        another partition or direction or from before a migration; whatever it holds, no row outside
        the selection is read.
        """
        size, query = row_count("size", size, 1), self._query
        keys = query.source.walked(query.source.resolver.latest)
        identity = keys.block(query.partition).start + bytes([query.reverse])
        selected, done = query.selected, 0
        if after is not None:
            last, done = read_token(identity, after, self._router.backend.max_key_size)
            selected = selected.after(last, query.reverse)
            if (depth := query.series_depth) is not None:  # Its series has had its row.
                selected = beyond_series(selected, keys, last, depth, query.reverse)
        left = size + 1 if query.limit is None else max(query.limit - done, 0)
        items, last_key = self._take(selected, min(size, left), peek=size < left)
        return Page(
            items, None if last_key is None else make_token(identity, last_key, done + size)
        )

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

        scope = self._scope or stream_scope(self, self._router)
        return open_stream(self._router, scope, self._query, requested_schema)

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
        return router.write(work, not (has_hook or has_function))

    def update(self, /, **values: Any) -> int:
        """Give these fields these values, in exactly this scan's rows. Returns how many they are.

        The rows are found and changed in one commit, so `where(version=3).update(version=4)` is a
        compare-and-set. A keyspace has the one field `value`; key fields cannot be updated.
        """
        if not values:
            raise EncodeError('update takes at least one field, as in update(status="closed")')
        query = self._query
        guessed, guess = self._checked(lambda resolved: (patcher_of(resolved, values), resolved))

        def change(reading: Reading, transaction: Transaction) -> int:
            patch = guessed if reading.resolved is guess else patcher_of(reading.resolved, values)
            changed: dict[bytes, bytes] = {}
            for _, keys, stored in reading.rows(query.selected, query.limit, True):
                changed.update(zip(keys, map(patch, stored), strict=True))
            if changed:
                apply(transaction, reading.layout, PutRows(changed), lambda: reading.now)
            return len(changed)

        return self._change(change, has_hook=guess.codec.has_hook)

    def delete(self) -> int:
        """Delete exactly this scan's rows, in one commit. Returns how many they were."""
        query = self._query

        def change(reading: Reading, transaction: Transaction) -> int:
            layout = reading.layout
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

    def __bool__(self) -> NoReturn:
        raise TypeError("a scan has no truth value; test `scan.first() is not None`, or count()")
