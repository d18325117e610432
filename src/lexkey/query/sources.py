"""What a scan walks: a name's own rows, or an index that leads to them."""

from typing import Any

from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.errors import SchemaError
from lexkey.keys.key_layout import KeyLayout, as_tuple


class RowSource:
    """The rows of a keyspace or table, in key order."""

    folded = False
    """Whether the walked keys hold folded text."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver

    def index_in(self, resolved: Resolved) -> IndexLayout | None:
        """The index that is walked, if any. Raises `SchemaError` if it has gone or changed."""
        return None

    def walked(self, resolved: Resolved) -> KeyLayout:
        """The keys that are walked. Their bytes are the same under every resolved definition."""
        return resolved.keys

    def fold(self, partition: tuple[Any, ...], lower: Any, upper: Any, prefix: Any) -> Any:
        """These arguments of `scan`, with their text as the walked keys hold it."""
        return partition, lower, upper, prefix


class IndexSource(RowSource):
    """The rows of a table, in the order of one of its indexes."""

    def __init__(self, resolver: Resolver, index: IndexLayout) -> None:
        super().__init__(resolver)
        self.index = index
        self.folded = bool(index.folded)

    def _successor(self, resolved: Resolved) -> IndexLayout | None:
        index = resolved.layout.indexes.get(self.index.name)
        if index is self.index:
            return index
        if index is None or not index.succeeds(self.index):
            return None
        self.index = index  # So that the next read need not compare them again.
        return index

    def index_in(self, resolved: Resolved) -> IndexLayout:
        if (index := self._successor(resolved)) is None:  # It would otherwise just look empty.
            raise SchemaError(f"{self.index.owner} has been dropped")
        return index

    def walked(self, resolved: Resolved) -> KeyLayout:
        return resolved.index_keys(self._successor(resolved) or self.index)

    def fold(self, partition: tuple[Any, ...], lower: Any, upper: Any, prefix: Any) -> Any:
        fold, start = self.index.fold, len(partition)
        bounds = [
            None if bound is None else fold(as_tuple(bound), start) for bound in (lower, upper)
        ]
        return fold(partition), *bounds, *fold([prefix], start)
