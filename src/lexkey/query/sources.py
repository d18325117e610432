"""What a scan walks: a name's own rows, or an index that leads to them."""

from typing import Any

from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.errors import SchemaError
from lexkey.keys.key_layout import KeyLayout, as_tuple
from lexkey.structures.byte_range import ByteRange


class RowSource:
    """The rows of a keyspace or table, in key order."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver

    def index_in(self, resolved: Resolved) -> IndexLayout | None:
        """The index that is walked, if any. Raises `SchemaError` if it has gone or changed."""
        return None

    def walked(self, resolved: Resolved) -> KeyLayout:
        """The keys that are walked. Their bytes are the same under every resolved definition."""
        return resolved.keys

    def folded(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """Values of the leading fields, as the walked keys hold them."""
        return values

    def select(
        self,
        resolved: Resolved,
        partition: tuple[Any, ...],
        lower: Any,
        upper: Any,
        inclusive: str,
        starts_with: Any,
    ) -> ByteRange:
        """`KeyLayout.select` of the walked keys. The partition is already `folded`."""
        return resolved.keys.select(partition, lower, upper, inclusive, starts_with)


class IndexSource(RowSource):
    """The rows of a table, in the order of one of its indexes."""

    def __init__(self, resolver: Resolver, index: IndexLayout) -> None:
        super().__init__(resolver)
        self.index = index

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

    def folded(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return self.index.fold(values) if self.index.folded else values

    def select(
        self,
        resolved: Resolved,
        partition: tuple[Any, ...],
        lower: Any,
        upper: Any,
        inclusive: str,
        starts_with: Any,
    ) -> ByteRange:
        if self.index.folded:
            fold, start = self.index.fold, len(partition)
            lower = None if lower is None else fold(as_tuple(lower), start)
            upper = None if upper is None else fold(as_tuple(upper), start)
            [starts_with] = fold([starts_with], start)
        return self.walked(resolved).select(partition, lower, upper, inclusive, starts_with)
