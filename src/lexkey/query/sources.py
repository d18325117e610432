"""What a scan walks: a name's own rows, or an index that leads to them."""

from typing import Any

from lexkey.backends.contract import View
from lexkey.catalog.layouts import IndexLayout, TableLayout
from lexkey.catalog.resolver import Resolver
from lexkey.errors import CorruptionError, SchemaError
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.codec import Reader


class RowSource:
    """The rows of a keyspace or table, in key order."""

    reads_only_its_range = True
    keys_need_values = False

    def __init__(self, resolver: Resolver[Any, Any], walked: KeyLayout) -> None:
        self.resolver = resolver
        self.walked = walked

    def verify(self, view: View) -> Reader:
        """What decodes the rows. `SchemaError` if the keys to be walked now mean something else."""
        reader: Reader = self.resolver.for_read()[1]
        return reader

    def row_keys(self, keys: list[bytes], values: list[bytes]) -> list[bytes]:
        """The stored keys of the rows that a walked chunk stands for."""
        return keys

    def row_values(self, view: View, row_keys: list[bytes], values: list[bytes]) -> list[bytes]:
        """The stored values of those rows."""
        return values


class IndexSource(RowSource):
    """The rows of a table, in the order of one of its indexes."""

    reads_only_its_range = False

    def __init__(self, resolver: Resolver[TableLayout, Any], index: IndexLayout) -> None:
        super().__init__(resolver, index.keys)
        self._index = index
        self.keys_need_values = index.definition.unique

    def verify(self, view: View) -> Reader:
        # An index that another process has dropped would otherwise just look empty.
        current: tuple[TableLayout, Reader] = self.resolver.rebind(
            view.get(self.resolver.definition_key)
        )
        table, reader = current
        index = table.indexes.get(self._index.name)
        if index is not self._index and (
            index is None or index.definition != self._index.definition
        ):
            raise SchemaError(f"{self._index.owner} has been dropped")
        return reader

    def unique_row(self, entry_key: bytes, view: View) -> tuple[Reader, bytes | None]:
        """The stored value of the row that a unique index's entry points to, and its reader."""
        reader = self.verify(view)
        primary_key = view.get(entry_key)
        if primary_key is None:
            return reader, None
        return reader, self.row_values(view, [self.resolver.keys.prefix + primary_key], [])[0]

    def row_keys(self, keys: list[bytes], values: list[bytes]) -> list[bytes]:
        prefix = self.resolver.keys.prefix
        return self.walked.unpacker.follow(keys, values or [b""] * len(keys), prefix)

    def row_values(self, view: View, row_keys: list[bytes], values: list[bytes]) -> list[bytes]:
        rows: list[Any] = view.get_many(row_keys)
        if not all(rows) and None in rows:
            raise CorruptionError(
                f"{self._index.owner} points to the missing row {row_keys[rows.index(None)].hex()}"
                "; to mend the index, drop it and declare it again"
            )
        return rows
