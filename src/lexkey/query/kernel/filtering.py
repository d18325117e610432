"""`RowFilter`: from walked keys to the rows that they stand for, less those that fail a test."""

import sys
from collections.abc import Iterator, Sequence

from lexkey.backends.contract import GROWTH, Backend, View, fetch
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import TableLayout
from lexkey.compiled import handle_signals
from lexkey.conditions.evaluator import Filter
from lexkey.structures.byte_range import ByteRange

Rows = tuple[list[bytes], list[bytes], list[bytes]]
"""Walked keys, the keys of their rows, and the rows' values, or [] if those were not needed.

A scan *walks* the entries of its index. Without an index, the first two lists are the same one.
"""

# A read also stops at `CHUNK_BYTES`, so a high count of rows cannot take much memory.
CHUNK_ROWS = 2048
_CHUNK_ROWS, _GROWTH, _NO_LIMIT = CHUNK_ROWS, GROWTH, sys.maxsize  # Compiled, these are C integers.


def chosen(items: list[bytes], mask: bytes) -> list[bytes]:
    """The items at which the mask is not 0."""
    return [items[i] for i in range(min(len(items), len(mask))) if mask[i]]


def kept(rows: Rows, mask: bytes) -> Rows:
    if 0 not in mask:
        return rows
    walked, keys, values = rows
    some = chosen(walked, mask)
    return some, some if keys is walked else chosen(keys, mask), chosen(values, mask)


def filtered(rows: Rows, filters: Sequence[Filter]) -> Rows:
    """Each filter sees only the rows that passed those before it."""
    for keep in filters:
        if not rows[1]:
            break
        rows = kept(rows, keep(b"\1" * len(rows[1]), rows[1], rows[2]))
    return rows


class FirstEntries:
    """For an `each` index: keeps the entry of a row that a scan of `selected` comes to first.

    It works that out from the row, so a page needs no memory of the pages before it.
    """

    # It remembers rows with this many items, or each would be fetched and indexed once an item.
    _REMEMBERED_FROM = 8
    _MOST_REMEMBERED = 50_000

    def __init__(
        self, table: TableLayout, index: IndexLayout, selected: ByteRange, reverse: bool
    ) -> None:
        self._table = table
        self._index = index
        self._selected = selected
        self._first = max if reverse else min
        self._remembered: dict[bytes, bytes] = {}

    def unless_known(self, walked: list[bytes], keys: list[bytes]) -> bytes:
        """The mask of the entries that are not already known to come later."""
        known = self._remembered.get
        return bytes([known(key, entry) == entry for entry, key in zip(walked, keys, strict=True)])

    def __call__(self, rows: Rows) -> bytes:
        walked, keys, values = rows
        distinct = dict(zip(keys, values, strict=True))
        keys_once, values_once = list(distinct), list(distinct.values())
        records = self._table.indexed.decode_many(values_once)
        entries = self._index.entries(keys_once, values_once, records)
        start, stop = self._selected
        inside: dict[bytes, list[bytes]] = {key: [] for key in distinct}
        for entry, key in zip(entries[0], self._index.row_keys(*entries), strict=True):
            if start <= entry and (stop is None or entry < stop):
                inside[key].append(entry)
        if len(self._remembered) > self._MOST_REMEMBERED:
            self._remembered.clear()
        first = {key: self._first(own, default=b"") for key, own in inside.items()}
        for key, own in inside.items():
            if len(own) >= self._REMEMBERED_FROM:
                self._remembered[key] = first[key]
        return bytes([first[key] == entry for entry, key in zip(walked, keys, strict=True)])


class RowFilter:
    """`key_filters` judge the walked keys, and `row_filters` the rows that those lead to."""

    def __init__(
        self,
        view: View,
        index: IndexLayout | None,
        with_values: bool,
        key_filters: Sequence[Filter] = (),
        row_filters: Sequence[Filter] = (),
        first_entries: FirstEntries | None = None,
    ) -> None:
        self._view, self._index = view, index
        self._key_filters, self._row_filters = key_filters, row_filters
        self._first_entries = first_entries
        # The value of a unique index's entry is its row's key.
        self.walks_values = with_values if index is None else index.definition.unique
        self.fetches_rows = with_values and index is not None
        self.drops_rows = bool(key_filters or row_filters or first_entries)

    def _own_rows(self, walked: list[bytes], values: list[bytes]) -> Rows:
        return filtered(filtered((walked, walked, values), self._key_filters), self._row_filters)

    def _fetched(self, walked: list[bytes], keys: list[bytes]) -> Iterator[Rows]:
        """The rows that some entries lead to, in chunks of bounded size."""
        assert self._index is not None
        while keys:
            values = self._index.rows(self._view, keys)
            count = len(values)
            if count == len(keys):
                yield walked, keys, values
                return
            yield walked[:count], keys[:count], values
            walked, keys = walked[count:], keys[count:]

    def _indexed_rows(self, walked: list[bytes], values: list[bytes]) -> Iterator[Rows]:
        assert self._index is not None
        first = self._first_entries
        walked, _, values = filtered((walked, walked, values), self._key_filters)
        rows: Rows = walked, self._index.row_keys(walked, values), []
        if first is not None:
            rows = kept(rows, first.unless_known(walked, rows[1]))
        for some in self._fetched(rows[0], rows[1]) if self.fetches_rows else [rows]:
            some = filtered(some if first is None else kept(some, first(some)), self._row_filters)
            if some[0]:
                yield some

    def __call__(self, walked: list[bytes], values: list[bytes]) -> Iterator[Rows]:
        """The rows that pass among these walked keys, in chunks that are not empty."""
        if self._index is not None:
            return self._indexed_rows(walked, values)
        rows = self._own_rows(walked, values)
        return iter([rows] if rows[0] else [])

    def with_their_values(self, walked: list[bytes], keys: list[bytes]) -> Iterator[Rows]:
        """Reads again the values of rows that have passed already."""
        if self._index is not None:
            yield from self._fetched(walked, keys)
            return
        for some, values in fetch(self._view, keys):
            yield some, some, [value or b"" for value in values]


class RangeRows:
    """The first `limit` rows that pass in one range of walked keys. No chunk is empty."""

    def __init__(
        self,
        keep: RowFilter,
        backend: Backend,
        span: tuple[bytes, bytes | None],
        reverse: bool,
        limit: int | None,
    ) -> None:
        self._keep, self._reverse = keep, reverse
        self._start, self._stop = span
        self._size, self._most = backend.chunk_rows
        if not keep.fetches_rows:
            self._most = max(self._most, _CHUNK_ROWS)
        self._left = _NO_LIMIT if limit is None else limit
        if limit is not None:
            self._size = min(self._left, self._most)
        # To finish in one read, ask for more than is wanted if some rows may fail.
        self._spare = 2 if keep.drops_rows else 1
        self._size = min(self._size * self._spare, self._most)
        self._walked = self._passed = 0
        self._has_more = True
        self._fetching: Iterator[Rows] | None = None

    def __iter__(self) -> Iterator[Rows]:
        return self

    def __next__(self) -> Rows:
        while self._left and (self._has_more or self._fetching is not None):
            rows = self._read() if self._fetching is None else next(self._fetching, None)
            if rows is None:
                self._fetching = None
            elif count := min(len(rows[0]), self._left):
                self._left, self._passed = self._left - count, self._passed + count
                if count < len(rows[0]):
                    rows = rows[0][:count], rows[1][:count], rows[2][:count]
                return rows
        raise StopIteration

    def _read(self) -> Rows:
        """The rows of the next chunk that pass. With an index, it starts to fetch them."""
        keep, size = self._keep, self._size
        if self._passed and self._left < size:  # Enough to finish, if rows go on passing as often.
            size = min(size, self._left * self._walked // self._passed * self._spare)
        self._size = min(size * _GROWTH, self._most)
        walked, values, self._has_more = keep._view.read(
            self._start, self._stop, self._reverse, size, keep.walks_values
        )
        self._walked += len(walked)
        if self._has_more:
            handle_signals()
        if self._has_more and self._reverse:
            self._stop = walked[-1]
        elif self._has_more:
            self._start = walked[-1] + b"\0"
        if keep._index is None:
            return keep._own_rows(walked, values)
        self._fetching = keep._indexed_rows(walked, values)
        return [], [], []
