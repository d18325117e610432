"""Selecting rows by their leading fields, as keyspaces, tables and indexes all do."""

from typing import Any, Generic, NoReturn, TypeVar

from msgspec.structs import replace

from lexkey.api.scan import Scan
from lexkey.arguments import row_count
from lexkey.backends.contract import View
from lexkey.errors import EncodeError, brief
from lexkey.keys.key_layout import Inclusive
from lexkey.query.query import Keep, Query, RowSource
from lexkey.query.reading import Reading
from lexkey.transactions.router import Router

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"


UNSET: Any = _Unset()


class Selectable(Generic[_Item, _Value]):
    def __init__(self, router: Router, source: RowSource) -> None:
        self._source = source
        self._router = router

    def scan(
        self,
        partition: Any = (),
        lower: Any = UNSET,
        upper: Any = UNSET,
        *,
        inclusive: Inclusive = "both",
        starts_with: str | bytes | None = UNSET,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Scan[_Item, _Value]:
        """Select rows, in stored order or its `reverse`. A bare value stands for a 1-tuple.

        `partition` is a leading run of the fields, matched whole; None there is the null value.
        `lower` and `upper` bound the next field, or as tuples the next few. `lower` is always the
        smaller value, None is no bound, and `(None,)` is the null value. A range leaves out the
        rows where its first field is None, unless a bound starts with None. Crossed bounds select
        nothing. `starts_with` matches a prefix of the next field, in place of bounds.

        Raises `EncodeError` for a value that its field cannot hold, though a bound may be any time.
        """
        router, source = self._router, self._source
        if not isinstance(partition, tuple):
            partition = (partition,)
        bounds = None
        if lower is UNSET and upper is UNSET and starts_with is UNSET:
            lower = upper = starts_with = None
        else:
            given = {"lower": lower, "upper": upper, "starts_with": starts_with}
            bounds = {name: bound for name, bound in given.items() if bound is not UNSET}
            lower, upper, starts_with = map(bounds.get, given)
        if source.folded:
            partition, lower, upper, starts_with = source.fold(partition, lower, upper, starts_with)
        try:
            keys = source.walked(source.resolver.latest)
            selected = keys.select(partition, lower, upper, inclusive, starts_with)
        except EncodeError:  # A field may have gained members since the handle last read.
            keys = source.walked(router.read(source.resolver.resolve))
            selected = keys.select(partition, lower, upper, inclusive, starts_with)
        router.engine.check_open()
        if limit is not None:
            limit = row_count("limit", limit, 0)
        query = Query(source, partition, selected, bool(reverse), limit, bounds)
        if (
            bounds
            and keys.two_zeros
            and (both := keys.across_zeros(partition, lower, upper, inclusive))
        ):
            names = tuple(field.name for field in keys.fields)
            query = replace(query, selected=both[0]).then(Keep(both[1], names))
        return Scan(router, router.scope() if router.scopes else None, query)

    def partitions(self, partition: Any = ()) -> list[Any]:
        """The distinct values of the field after `partition`, in stored order, at one seek each."""
        router, source = self._router, self._source
        query = self.scan(partition)._query
        depth = len(query.partition)
        if depth == len(source.walked(source.resolver.latest).fields):
            raise EncodeError(
                f"the partition {brief(query.partition)} gives every field, so none is next"
            )

        def list_values(view: View) -> list[Any]:
            reading = Reading(router, None, query, view)
            keys = source.walked(reading.resolved)
            return [keys.value_at(head, depth) for head in reading.heads(depth + 1)]

        return router.read(list_values)

    def _repr_html_(self) -> str:
        """For notebooks: the fields and the first rows."""
        return self.scan()._repr_html_()

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} is not iterable; iterate over its scan(), "
            "or scan().iter_keys()"
        )
