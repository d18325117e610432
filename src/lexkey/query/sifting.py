"""`Sifter`: from walked keys to the rows that they stand for, less those that fail a test."""

from collections.abc import Callable, Iterator

from lexkey.backends.contract import View, fetch
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.conditions.evaluator import is_in_key, prepare_filter, row_sieve
from lexkey.conditions.value_sets import ALWAYS, Test
from lexkey.query.kernel import chosen
from lexkey.query.plan import Plan
from lexkey.structures.byte_range import ByteRange

Rows = tuple[list[bytes], list[bytes], list[bytes]]
"""Walked keys, the keys of their rows, and the rows' values, or [] if those were not needed.

Without an index the first two are one list.
"""
Filter = Callable[[Rows], bytes]
"""Gives the mask of the rows to keep."""


def kept(rows: Rows, mask: bytes) -> Rows:
    if 0 not in mask:
        return rows
    walked, keys, values = rows
    some = chosen(walked, mask)
    return some, some if keys is walked else chosen(keys, mask), chosen(values, mask)


def fetched(
    view: View, index: IndexLayout, walked: list[bytes], keys: list[bytes]
) -> Iterator[Rows]:
    """The rows that some entries lead to, in chunks of bounded size."""
    while keys:
        values = index.rows(view, keys)
        if (count := len(values)) == len(keys):
            yield walked, keys, values
            return
        yield walked[:count], keys[:count], values
        walked, keys = walked[count:], keys[count:]


def filter_of(test: Test, layout: Layout, *, is_lenient: bool = False) -> Filter:
    sieve = row_sieve(test, layout.flat, is_lenient=is_lenient)
    return lambda rows: sieve(b"\1" * len(rows[1]), rows[1], rows[2])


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


class Sifter:
    """Applies a plan's tests, and then any `filters` that are added."""

    def __init__(
        self, view: View, layout: Layout, index: IndexLayout | None, plan: Plan, with_values: bool
    ) -> None:
        self._view = view
        self._index = index
        self._key_sieve = None
        if plan.key_test != ALWAYS:
            make = prepare_filter(plan.key_test, layout.flat, plan.keys, plan.stored, False)
            self._key_sieve = make(plan.key_test)
        self.filters = [] if plan.row_test == ALWAYS else [filter_of(plan.row_test, layout)]
        self.first_entries: FirstEntries | None = None
        self.with_values = with_values or not is_in_key(layout.keys.fields, plan.row_test)
        """Whether the rows come with their values."""

    @property
    def walks_values(self) -> bool:
        """Whether it needs the values of the walked keys. A unique entry's is its row's key."""
        return self.with_values if self._index is None else self._index.definition.unique

    def __call__(self, walked: list[bytes], values: list[bytes]) -> Iterator[Rows]:
        """Gives no empty chunk."""
        if self._key_sieve is not None:
            mask = self._key_sieve(b"\1" * len(walked), walked, values)
            walked, _, values = kept((walked, walked, values), mask)
        chunks: Iterator[Rows] | list[Rows] = [(walked, walked, values)]
        if (index := self._index) is not None:
            keys = index.row_keys(walked, values)
            if self.first_entries is not None:
                mask = self.first_entries.unless_known(walked, keys)
                walked, keys, _ = kept((walked, keys, []), mask)
            chunks = (
                fetched(self._view, index, walked, keys)
                if self.with_values
                else [(walked, keys, [])]
            )
        for rows in chunks:
            for keep in self.filters:
                if rows[0]:
                    rows = kept(rows, keep(rows))
            if rows[0]:
                yield rows

    def with_their_values(self, walked: list[bytes], keys: list[bytes]) -> Iterator[Rows]:
        """Rows that it gave before, whose values were let go."""
        if self._index is not None:
            yield from fetched(self._view, self._index, walked, keys)
            return
        for some, values in fetch(self._view, keys):
            yield some, some, [value or b"" for value in values]
