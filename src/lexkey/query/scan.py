"""`Scan`: a lazy selection of rows."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from lexkey.arguments import row_count
from lexkey.backends.contract import View, walk
from lexkey.catalog.layouts import TableLayout
from lexkey.catalog.resolver import Resolved
from lexkey.keys.key_layout import as_tuple
from lexkey.query.iteration import Chunks, ClosableIterator, Iteration
from lexkey.query.kernel import pair_up
from lexkey.query.page_token import make_token, read_token
from lexkey.query.sources import RowSource
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

Decode = Callable[["_Pass", list[bytes], list[bytes]], list[Any]]
"""Turns a chunk of walked keys and values into what a scan yields."""

# A chunk's own bytes are bounded, but not those of the rows that index entries point to.
_BOUNDED_CHUNK_ROWS = 2048


class Page(NamedTuple, Generic[_Item]):
    """Some rows of a scan, and the token for the rows after them: None if there are no more."""

    items: list[_Item]
    next: str | None


class _Pass:
    """One moment of the store, for one use of a scan. Close it afterwards."""

    __slots__ = ("_is_shared", "resolved", "scope", "view")

    def __init__(self, router: Router, source: RowSource, scope: Scope | None) -> None:
        self.scope = scope = scope or router.scope()
        self._is_shared = scope is not None and scope.transaction is None
        self.view: View
        if scope is None:
            self.view = router.engine.snapshot()
        else:
            router.engine.check_open()
            scope.check_open()
            self.view = scope.view if scope.transaction is None else scope.transaction.frozen()
        try:
            self.resolved = source.resolve(self.view)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if not self._is_shared:
            self.view.close()


class Scan(Generic[_Item, _Value]):
    """The rows of a selection: `(key, value)` pairs of a keyspace, or records of a table.

    Nothing is read until it is used, and it can be used many times. Each use sees one moment of the
    store, so writing while scanning is safe. One made inside a transaction or snapshot block
    raises `TransactionError` after the block.
    """

    def __init__(
        self,
        router: Router,
        source: RowSource,
        partition: Any,
        selected: ByteRange,
        reverse: bool,
        limit: int | None,
    ) -> None:
        """Scans come from the `scan` methods; this signature is not public."""
        self._source = source
        self._router = router
        router.engine.check_open()
        self._scope = router.scope()
        self._partition = partition
        self._selected = selected
        self._reverse = bool(reverse)
        self._limit = None if limit is None else row_count("limit", limit, 0)

    def _begin(self) -> _Pass:
        return _Pass(self._router, self._source, self._scope)

    def _walk(
        self, view: View, selected: ByteRange, limit: int | None, with_values: bool
    ) -> Iterator[tuple[list[bytes], list[bytes]]]:
        first, largest = self._router.backend.chunk_rows
        if self._source.reads_only_its_range:
            largest = max(largest, _BOUNDED_CHUNK_ROWS)
        return walk(
            view,
            *selected,
            reverse=self._reverse,
            with_values=with_values,
            limit=limit,
            chunk_rows=(first if limit is None else largest, largest),
        )

    def _iterate(
        self, decode: Decode, with_values: bool = True, moment: _Pass | None = None
    ) -> Iteration:
        moment = moment or self._begin()
        scope, handle = moment.scope, self._router.engine

        current: list[list[Any]] = [[]]

        def chunks() -> Chunks:
            try:
                yield []
                rows = self._walk(moment.view, self._selected, self._limit, with_values)
                while True:
                    handle.check_open()
                    if scope is not None:
                        scope.check_open()
                    if (chunk := next(rows, None)) is None:
                        return
                    current[0] = decode(moment, *chunk)
                    yield current[0]
            finally:
                moment.close()

        started = chunks()
        next(started)  # From here on, closing or dropping it runs the `finally`.
        iteration = Iteration.over(started, current)
        handle.iterations.add(iteration)
        if scope is not None:
            scope.iterations.add(iteration)
        return iteration

    def _keys(self, moment: _Pass, keys: list[bytes], values: list[bytes]) -> list[Any]:
        source = self._source
        return moment.resolved.keys.unpacker.unpack_many(source.row_keys(keys, values))

    def _values(self, moment: _Pass, keys: list[bytes], values: list[bytes]) -> list[Any]:
        source = self._source
        stored = source.row_values(moment.view, source.row_keys(keys, values), values)
        return moment.resolved.codec.decode_many(stored)

    def _items(self, moment: _Pass, keys: list[bytes], values: list[bytes]) -> list[Any]:
        if isinstance(moment.resolved.layout, TableLayout):
            return self._values(moment, keys, values)
        return pair_up(self._keys(moment, keys, values), self._values(moment, keys, values))

    def _stored_chunks(self) -> tuple[Resolved, Any]:
        """The rows undecoded, as lists of their stored keys and of their stored values."""

        def stored(moment: _Pass, keys: list[bytes], values: list[bytes]) -> list[Any]:
            row_keys = self._source.row_keys(keys, values)
            return [(row_keys, self._source.row_values(moment.view, row_keys, values))]

        moment = self._begin()
        return moment.resolved, self._iterate(stored, True, moment)

    def _take(
        self, selected: ByteRange, count: int, *, peek: bool
    ) -> tuple[list[_Item], bytes | None]:
        """Up to `count` items and, if a `peek` finds more after them, the last one's walked key."""
        keys: list[bytes] = []
        values: list[bytes] = []
        with closing(self._begin()) as moment:
            for chunk in self._walk(moment.view, selected, count + peek, True):
                keys += chunk[0]
                values += chunk[1]
            items = self._items(moment, keys[:count], values[:count])
        return items, keys[count - 1] if len(keys) > count else None

    def __iter__(self) -> ClosableIterator[_Item]:
        """An iterator serves one thread at a time, and holds its moment until ended or dropped."""
        return self._iterate(self._items)

    def iter_keys(self) -> ClosableIterator[tuple[Any, ...]]:
        """The rows' primary keys, without reading their values."""
        return self._iterate(self._keys, self._source.keys_need_values)

    def iter_values(self) -> ClosableIterator[_Value]:
        """The values of a keyspace's rows, or a table's records."""
        return self._iterate(self._values)

    def count(self) -> int:
        """How many rows there are, up to the limit. It walks their keys, and decodes nothing."""
        with closing(self._begin()) as moment:
            if self._limit is None:
                return moment.view.count(*self._selected)
            chunks = self._walk(moment.view, self._selected, self._limit, False)
            return sum(len(keys) for keys, _ in chunks)

    def first(self) -> _Item | None:
        """The first row, or None."""
        items, _ = self._take(self._selected, 0 if self._limit == 0 else 1, peek=False)
        return items[0] if items else None

    def page(self, size: int, after: str | None = None) -> Page[_Item]:
        """The first `size` rows, or those that follow the page whose `next` is `after`.

        The scan's limit spans its pages. A token is URL-safe, and survives restarts and writes. It
        holds the last row's key, unencrypted. `DecodeError` if it is malformed, or comes from
        another partition or direction; whatever it holds, no row outside the selection is read.
        """
        size = row_count("size", size, 1)
        identity = (
            self._source.walked(self._source.resolver.latest).block(as_tuple(self._partition)).start
        )
        identity += bytes([self._reverse])
        selected, done = self._selected, 0
        if after is not None:
            last, done = read_token(identity, after, self._router.backend.max_key_size)
            selected = selected.after(last, self._reverse)
        left = size + 1 if self._limit is None else max(self._limit - done, 0)
        items, last_key = self._take(selected, min(size, left), peek=size < left)
        return Page(
            items, None if last_key is None else make_token(identity, last_key, done + size)
        )

    def to_arrow(self) -> Any:
        """The rows as a `pyarrow.Table`: the key fields and `value`, or the record's fields."""
        from lexkey.arrow import scan_to_table

        return scan_to_table(*self._stored_chunks())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Stream the columns of `to_arrow` in bounded memory, as polars and DuckDB ask for."""
        from lexkey.arrow import scan_to_stream

        return scan_to_stream(*self._stored_chunks(), requested_schema)

    def __bool__(self) -> NoReturn:
        raise TypeError("a scan has no truth value; test `scan.first() is not None`, or count()")
