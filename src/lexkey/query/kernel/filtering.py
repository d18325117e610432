"""`RowFilter`: from walked keys to the rows that they stand for, less those that fail a test."""

import sys
from collections.abc import Iterator, Sequence

from lexkey.backends.contract import GROWTH, Backend, View, fetch
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import TableLayout
from lexkey.conditions.evaluator import Sieve
from lexkey.structures.byte_range import ByteRange

Rows = tuple[list[bytes], list[bytes], list[bytes]]
"""Walked keys, the keys of their rows, and the rows' values, or [] if those were not needed.

Without an index the first two are one list.
"""

# A chunk's bytes are bounded too, so long chunks cost no more memory than short ones may.
CHUNK_ROWS = 2048


def chosen(items: list[bytes], mask: bytes) -> list[bytes]:
    """The items at which the mask is not 0."""
    return [items[i] for i in range(min(len(items), len(mask))) if mask[i]]


def kept(rows: Rows, mask: bytes) -> Rows:
    if 0 not in mask:
        return rows
    walked, keys, values = rows
    some = chosen(walked, mask)
    return some, some if keys is walked else chosen(keys, mask), chosen(values, mask)


def filtered(rows: Rows, filters: Sequence[Sieve]) -> Rows:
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

    # Otherwise a row with n items would be fetched, and its entries made, n times over.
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
        key_filters: Sequence[Sieve] = (),
        row_filters: Sequence[Sieve] = (),
        first_entries: FirstEntries | None = None,
    ) -> None:
        self._view, self._index, self._with_values = view, index, with_values
        self._key_filters, self._row_filters = key_filters, row_filters
        self._first_entries = first_entries
        # The value of a unique index's entry is its row's key.
        self.walks_values = with_values if index is None else index.definition.unique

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
        for some in self._fetched(rows[0], rows[1]) if self._with_values else [rows]:
            some = filtered(some if first is None else kept(some, first(some)), self._row_filters)
            if some[0]:
                yield some

    def __call__(self, walked: list[bytes], values: list[bytes]) -> Iterator[Rows]:
        """The rows that pass among these walked keys, in chunks that are not empty."""
        if self._index is not None:
            return self._indexed_rows(walked, values)
        rows = self._own_rows(walked, values)
        return iter([rows] if rows[0] else [])

    def in_range(
        self, backend: Backend, span: tuple[bytes, bytes | None], reverse: bool, limit: int | None
    ) -> Iterator[Rows]:
        """The first `limit` rows that pass in one range of walked keys, in chunks."""
        size, most = backend.chunk_rows
        if most < CHUNK_ROWS and (self._index is None or not self._with_values):
            most = CHUNK_ROWS
        left = sys.maxsize if limit is None else limit
        drops_rows = bool(self._key_filters or self._row_filters or self._first_entries)
        if limit is not None:
            size = min(2 * min(limit, most) if drops_rows else limit, most)
        start, stop = span
        more = True
        while left and more:
            walked, values, more = self._view.read(start, stop, reverse, size, self.walks_values)
            if not walked:
                return
            passed = 0
            for rows in self(walked, values):
                if len(rows[0]) > left:
                    rows = rows[0][:left], rows[1][:left], rows[2][:left]
                passed, left = passed + len(rows[0]), left - len(rows[0])
                yield rows
                if not left:
                    return
            start, stop = (start, walked[-1]) if reverse else (walked[-1] + b"\0", stop)
            size = min(size * GROWTH, most)
            if limit is not None and passed:  # Enough to finish, if rows pass as often as these.
                size = min(size, left * len(walked) // passed * (1 + drops_rows))
            walked = values = rows = None  # type: ignore[assignment]  # Free them before the read.

    def with_their_values(self, walked: list[bytes], keys: list[bytes]) -> Iterator[Rows]:
        """Rows that it gave before, whose values were let go."""
        if self._index is not None:
            yield from self._fetched(walked, keys)
            return
        for some, values in fetch(self._view, keys):
            yield some, some, [value or b"" for value in values]
