"""What a scan walks: a name's own rows, or an index that leads to them."""

from typing import Any

from lexkey.backends.contract import View
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.errors import CorruptionError, SchemaError
from lexkey.keys.key_layout import KeyLayout


class RowSource:
    """The rows of a keyspace or table, in key order."""

    reads_only_its_range = True
    keys_need_values = False

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver

    def walked(self, resolved: Resolved) -> KeyLayout:
        """The keys that are walked. Their bytes are the same under every resolved definition."""
        return resolved.keys

    def resolve(self, view: View) -> Resolved:
        """Raises `SchemaError` if the keys to be walked mean something else in this view."""
        return self.resolver.resolve(view)

    def row_keys(self, keys: list[bytes], values: list[bytes]) -> list[bytes]:
        """The stored keys of the rows that a walked chunk stands for."""
        return keys

    def row_values(self, view: View, row_keys: list[bytes], values: list[bytes]) -> list[bytes]:
        """The stored values of those rows."""
        return values


class IndexSource(RowSource):
    """The rows of a table, in the order of one of its indexes."""

    reads_only_its_range = False

    def __init__(self, resolver: Resolver, index: IndexLayout) -> None:
        super().__init__(resolver)
        self.index = index
        self.keys_need_values = index.definition.unique

    def _index_in(self, resolved: Resolved) -> IndexLayout | None:
        index = resolved.layout.indexes.get(self.index.name)
        return index if index is self.index or (index and index.succeeds(self.index)) else None

    def walked(self, resolved: Resolved) -> KeyLayout:
        index = self._index_in(resolved)
        return self.index.keys if index is None else resolved.index_keys(index)

    def resolve(self, view: View) -> Resolved:
        resolved = self.resolver.resolve(view)
        if self._index_in(resolved) is None:  # It would otherwise just look empty.
            raise SchemaError(f"{self.index.owner} has been dropped")
        return resolved

    def unique_row(self, entry_key: bytes, view: View) -> tuple[Resolved, bytes | None]:
        """The stored value of the row that a unique index's entry points to."""
        resolved = self.resolve(view)
        primary_key = view.get(entry_key)
        if primary_key is None:
            return resolved, None
        return resolved, self.row_values(view, [self.index.row_prefix + primary_key], [])[0]

    def row_keys(self, keys: list[bytes], values: list[bytes]) -> list[bytes]:
        return self.index.row_keys(keys, values)

    def row_values(self, view: View, row_keys: list[bytes], values: list[bytes]) -> list[bytes]:
        rows: list[Any] = view.get_many(row_keys)
        if not all(rows) and None in rows:
            raise CorruptionError(
                f"{self.index.owner} points to the missing row {row_keys[rows.index(None)].hex()}"
                "; to mend the index, drop it and declare it again"
            )
        return rows
