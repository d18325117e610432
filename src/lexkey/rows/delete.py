"""Deletes rows together with their index entries. Each `view` is `rows_of` its layout."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from lexkey.backends.contract import walk
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.rows.stored import existing, note_changes, owned_entries
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.transaction import WritableView


def _release(
    view: WritableView,
    layout: Layout,
    indexes: Collection[IndexLayout],
    keys: list[bytes],
    values: list[bytes],
) -> None:
    """Do what must go with deleting these stored rows, apart from deleting them."""
    if indexes:
        assert isinstance(layout, TableLayout)
        records = layout.indexed.decode_many(values)
        for index in indexes:
            view.delete_many(owned_entries(view, index, keys, values, records))
    if layout.definition.migrating:
        note_changes(view, layout, keys)


def delete_rows(
    view: WritableView, layout: Layout, keys: list[bytes], values: list[bytes] | None = None
) -> None:
    """Delete the rows that exist. Give their `values` if they are known to, and have been read."""
    if values is None and layout.indexes:
        stored = existing(view, keys)
        _release(view, layout, layout.indexes.values(), list(stored), list(stored.values()))
    else:
        _release(view, layout, layout.indexes.values(), keys, values or [])
    view.delete_many(keys)


@dataclass(frozen=True)
class Deletion:
    """A range of rows."""

    layout: Layout
    rows: ByteRange
    partition: Mapping[str, Any] | None = None
    """If the rows are all those that have these field values, the values."""

    def _entries_in(self, index: IndexLayout) -> ByteRange | None:
        """The range that holds the entries of these rows and no others, if there is one."""
        if self.partition is None:
            return None
        leading = index.definition.fields[: len(self.partition)]
        # A key tells -0.0 from 0.0, and one case from another. An index may not.
        exact = {field.name for field in leading if not field.is_float}
        if exact.difference(index.definition.casefold) != self.partition.keys():
            return None
        return index.keys.block(tuple(self.partition[field.name] for field in leading))

    def run(self, view: WritableView) -> None:
        """Delete them, reading them only if an index or a running migration needs that."""
        by_row = []
        for index in self.layout.indexes.values():
            if (entries := self._entries_in(index)) is None:
                by_row.append(index)
            else:
                view.delete_range(*entries)
        if by_row or self.layout.definition.migrating:
            for keys, values in walk(view, *self.rows, with_values=bool(by_row)):
                _release(view, self.layout, by_row, keys, values)
        view.delete_range(*self.rows)


def whole_partition(layout: Layout, values: tuple[Any, ...]) -> Deletion:
    """Every row whose key begins with `values`."""
    rows = layout.keys.block(values)
    names = (field.name for field in layout.keys.fields)
    return Deletion(layout, rows, partition=dict(zip(names, values, strict=False)))
