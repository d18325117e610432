"""`Query`: what a scan has been asked for, as data."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.conditions.expressions import Condition
from lexkey.conditions.kernel import checked_test
from lexkey.conditions.predicates import test_of, to_stored
from lexkey.conditions.value_sets import Test
from lexkey.errors import EncodeError, SchemaError
from lexkey.keys.key_layout import KeyLayout
from lexkey.structures.byte_range import ByteRange
from lexkey.values.flat_row import FlatRow

MAX_STEPS = 10_000


class RowSource:
    """The rows of a keyspace or table, in key order."""

    index: IndexLayout | None = None

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver

    def index_in(self, resolved: Resolved) -> IndexLayout | None:
        """The index that is walked, if any. Raises `SchemaError` if it has gone or changed."""
        return None

    def walked(self, resolved: Resolved) -> KeyLayout:
        """The keys that a scan goes through. Their bytes are the same under every definition."""
        return resolved.keys


class IndexSource(RowSource):
    """The rows of a table, in the order of one of its indexes."""

    index: IndexLayout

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


class Where(msgspec.Struct, frozen=True):
    """Keeps the rows that meet a condition, which was checked against `flat` to give `test`."""

    condition: Condition
    flat: FlatRow
    test: Test

    def test_in(self, flat: FlatRow) -> Test:
        """The test under a definition that may be newer. `SchemaError` if it no longer fits."""
        if flat is self.flat:
            return self.test
        return test_of(to_stored(self.condition, self.flat), flat)


def checked_where(resolved: Resolved, condition: Condition) -> Where:
    flat = resolved.layout.flat
    return Where(condition, flat, checked_test(condition, flat))


class Keep(msgspec.Struct, frozen=True):
    """Keeps the rows that a function accepts, given as tuples of `fields`, or else whole."""

    function: Callable[[Any], object]
    fields: tuple[str, ...] | None


class Latest(msgspec.Struct, frozen=True):
    """Keeps one row of each series: the rows that share the first `depth` walked fields."""

    depth: int
    from_top: bool
    """Whether it is the last of the series in stored order, and not the first."""


Step = Where | Keep | Latest


class Query(msgspec.Struct, frozen=True):
    source: RowSource
    partition: tuple[Any, ...]
    """As the walked keys hold it, so with its text folded for a `casefold` index."""
    selected: ByteRange
    reverse: bool
    limit: int | None
    bounds: dict[str, Any] | None = None
    """The arguments that were given to narrow the partition, even as None, by their names."""
    conditions: tuple[Where, ...] = ()
    """Those that came before any other step. Only they can seek."""
    steps: tuple[Step, ...] = ()
    series_depth: int | None = None
    """How many leading fields tell its rows apart, if it has a `Latest` step."""
    fields: tuple[str, ...] | None = None
    """What `select` chose, if it was called."""
    has_empty_where: bool = False
    """Whether some call of `where` was given no condition."""

    def then(self, step: Step) -> "Query":
        """The query with one more step at its end."""
        if len(self.conditions) + len(self.steps) >= MAX_STEPS:
            raise EncodeError(
                f"a scan has at most {MAX_STEPS:,} calls of where; test many values with one is_in"
            )
        if isinstance(step, Where) and not self.steps:
            return replace(self, conditions=(*self.conditions, step))
        if not isinstance(step, Latest):
            return replace(self, steps=(*self.steps, step))
        if self.series_depth is not None and self.series_depth <= step.depth:
            return self  # Each of the step's series has at most one row already.
        return replace(self, steps=(*self.steps, step), series_depth=step.depth)
