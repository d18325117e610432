"""Deletes a range of rows, or the matching ones in it, with their index entries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

from lexkey.backends.contract import walk
from lexkey.catalog.layouts import IndexLayout, Layout, TableLayout
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.transaction import Transaction
from lexkey.writes.put import unindex_rows

RowFilter = Callable[[list[bytes], list[bytes]], list[bool]]


@dataclass(frozen=True)
class Deletion:
    layout: Layout
    rows: ByteRange
    matches: RowFilter | None = None
    """Picks rows from the range, given their keys and values. None takes them all."""
    partition: Mapping[str, Any] | None = None
    """If the rows are all those that have these field values, the values."""

    @property
    def indexes(self) -> list[IndexLayout]:
        return list(self.layout.indexes.values()) if isinstance(self.layout, TableLayout) else []

    def _entries_in(self, index: IndexLayout) -> ByteRange | None:
        """The range that holds the entries of these rows and no others, if there is one."""
        if self.partition is None:
            return None
        leading = index.definition.fields[: len(self.partition)]
        # A key tells -0.0 from 0.0, and an index does not.
        if {field.name for field in leading if not field.is_float} != self.partition.keys():
            return None
        return index.keys.block(tuple(self.partition[field.name] for field in leading))

    def run(self, transaction: Transaction) -> None:
        """Delete everything, reading rows only if a filter or an index needs them."""
        by_row = []
        for index in self.indexes:
            if (entries := self._entries_in(index)) is None:
                by_row.append(index)
            else:
                transaction.delete_range(*entries)
        if by_row or self.matches is not None:
            for keys, values in walk(transaction, *self.rows):
                keys = self._unindex(transaction, by_row, keys, values)
                if self.matches is not None:
                    transaction.delete_many(keys)
        if self.matches is None:
            transaction.delete_range(*self.rows)

    def run_part(
        self, transaction: Transaction, after: bytes | None, budget: int
    ) -> tuple[bytes | None, int]:
        """Go on from `after` for about `budget` keys.

        Returns the last row looked at, or None when done, and what is left of the budget.
        """
        rows = self.rows if after is None else self.rows.after(after)
        indexes = self.indexes
        cost = 1 + len(indexes)
        with_values = bool(indexes) or self.matches is not None
        keys, values, more = transaction.read(*rows, False, max(budget // cost, 1), with_values)
        transaction.delete_many(self._unindex(transaction, indexes, keys, values))
        return keys[-1] if more else None, budget - max(cost * len(keys), 1)

    def _unindex(
        self,
        transaction: Transaction,
        indexes: list[IndexLayout],
        keys: list[bytes],
        values: list[bytes],
    ) -> list[bytes]:
        """Delete the entries of the rows that match, and return those rows' keys."""
        if self.matches is not None:
            chosen = self.matches(keys, values)
            keys, values = list(compress(keys, chosen)), list(compress(values, chosen))
        if isinstance(self.layout, TableLayout):
            unindex_rows(transaction, self.layout, indexes, keys, values)
        return keys


def whole_partition(layout: Layout, values: tuple[Any, ...]) -> Deletion:
    """Every row whose key begins with `values`."""
    rows = layout.keys.block(values)
    names = (field.name for field in layout.keys.fields)
    return Deletion(layout, rows, partition=dict(zip(names, values, strict=False)))
