"""`Query`: what a scan has been asked for, as data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from lexkey.conditions.predicates import StoredCondition
from lexkey.query.sources import RowSource
from lexkey.structures.byte_range import ByteRange


class Keep(NamedTuple):
    """Keeps the rows that a function accepts, given as tuples of `fields`, or else whole."""

    function: Callable[[Any], object]
    fields: tuple[str, ...] | None


class Latest(NamedTuple):
    """Keeps one row of each series: the rows that share the first `depth` walked fields."""

    depth: int
    from_top: bool
    """Whether it is the last of the series in stored order, and not the first."""


Step = StoredCondition | Keep | Latest


class Query(msgspec.Struct, frozen=True):
    source: RowSource
    partition: tuple[Any, ...]
    """As the walked keys hold it, so with its text folded for a `casefold` index."""
    selected: ByteRange
    reverse: bool
    limit: int | None
    steps: tuple[Step, ...] = ()
    fields: tuple[str, ...] | None = None
    """What `select` chose, if it was called."""

    @property
    def series_depth(self) -> int | None:
        """How many leading fields tell its rows apart, if it has a `Latest` step."""
        return min((step.depth for step in self.steps if type(step) is Latest), default=None)
