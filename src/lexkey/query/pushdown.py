"""Narrows a scan by the columns and the filter of another engine's query.

The engine's own filter is applied afterwards. So a condition made here may pass too many rows, but
never too few, and None stands for a part of a filter that rules nothing out.
"""

from collections.abc import Iterator, Sequence
from threading import current_thread
from typing import Any
from uuid import UUID

import pyarrow as pa
from msgspec.structs import replace

from lexkey.arrow.scalars import holds_decimals
from lexkey.conditions.expressions import Condition, col, combined
from lexkey.errors import EncodeError, SchemaError, TransactionError
from lexkey.query.columns import export_of, is_library_thread, promised_batches
from lexkey.query.query import Query, checked_where
from lexkey.query.reading import Reading
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope

_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def plain_type(arrow_type: Any) -> Any:
    """The type in which engines compare a column's values."""
    if arrow_type in (pa.uuid(), pa.binary()) or pa.types.is_fixed_size_binary(arrow_type):
        return pa.large_binary()
    return pa.large_string() if arrow_type == pa.string() else arrow_type


def null_test(name: str, is_null: bool) -> Condition:
    return Condition("==" if is_null else "!=", name, (None,))


def junction(is_and: bool, parts: Sequence[Condition | None], outcome: bool) -> Condition | None:
    """The rows where an "and" or an "or" may have this outcome, from those where its parts may."""
    known = [part for part in parts if part is not None]
    if is_and == outcome:
        return combined("and", known) if known else None
    return combined("or", known) if len(known) == len(parts) else None


class Source:
    """A scan that engines query. It holds a snapshot only while its batches are being read."""

    def __init__(self, router: Router, scope: Scope | None, query: Query) -> None:
        self._router, self._scope, self._query = router, scope, query
        self._caller = current_thread()
        with Reading(router, scope, query) as reading:
            self._resolved = reading.resolved
            self.schema = export_of(reading.resolved, query.fields).schema

    def check_caller(self) -> None:
        """Raise if this was made outside any `with` block, and is being queried inside one.

        An engine's own thread cannot tell who is querying, so it goes by the last known caller.
        """
        if self._scope is not None:
            return
        if is_library_thread():
            owners = [scope.owner for scope in list(self._router.scopes)]
            is_inside = any(owner and owner[0] is self._caller for owner in owners)
        else:
            self._caller, is_inside = current_thread(), self._router.scope() is not None
        if is_inside:
            raise TransactionError(
                "this dataset or frame was made outside the transaction or snapshot, and would not "
                "see it; call to_dataset or to_polars inside the `with` block"
            )

    def comparison(self, name: str, op: str, values: Any, outcome: bool) -> Condition | None:
        """The rows where comparing a column with an Arrow array of values may have this outcome.

        `op` is as in a `Condition`. Only "is_in" has more or fewer values than one.
        """
        field = self.schema.field(name)
        # An engine compares a Decimal as its text, and has its own rules for mixed types.
        if holds_decimals(field) or plain_type(values.type) != plain_type(field.type):
            return None
        if values.type == pa.timestamp("ns", "UTC"):
            values = values.cast(pa.int64())
        try:
            given = values.to_pylist()
            if any(value is None or value != value for value in given):
                return None
            if field.type == pa.uuid():
                given = [UUID(bytes=value) for value in given]
            if op in _OPPOSITE:
                # Engines disagree on how NaN compares, and only a negated condition passes it.
                condition = ~Condition(_OPPOSITE[op] if outcome else op, name, tuple(given))
            elif not outcome:  # Arrow finds that None and -0.0 are both "not in" [0.0].
                return None
            elif op == "is_in":
                condition = col(name).is_in(given)
            else:
                condition = col(name).starts_with(*given)
            checked_where(self._resolved, condition)
        except (EncodeError, SchemaError, OverflowError, ValueError):  # The field cannot hold it.
            return None
        return condition

    def batches(
        self, names: Sequence[str], condition: Condition | None, limit: int | None = None
    ) -> Iterator[Any]:
        """These columns of at least the rows that meet the condition. No `names` means the first.

        `limit` counts the rows of the scan before the condition, as the scan's own limit does.
        """
        self.check_caller()
        query = self._query
        if limit is not None and (query.limit is None or limit < query.limit):
            query = replace(query, limit=limit)
        # With a limit, a condition would let later rows take the place of those that it drops.
        if condition is not None and query.limit is None:
            query = query.then(checked_where(self._resolved, condition))
        schema = pa.schema(map(self.schema.field, names or self.schema.names[:1]))
        return promised_batches(self._router, self._scope, query, schema)
