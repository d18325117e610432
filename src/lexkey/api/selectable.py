"""Selecting rows by their leading fields, as keyspaces, tables and indexes all do."""

from typing import Any, Generic, NoReturn, TypeVar

from lexkey.backends.contract import View
from lexkey.errors import EncodeError, brief
from lexkey.keys.key_layout import Inclusive, as_tuple
from lexkey.query.scan import Scan
from lexkey.query.sources import RowSource
from lexkey.transactions.router import Router

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


class Selectable(Generic[_Item, _Value]):
    def __init__(self, router: Router, source: RowSource) -> None:
        self._source = source
        self._router = router

    def scan(
        self,
        partition: Any = (),
        lower: Any = None,
        upper: Any = None,
        *,
        inclusive: Inclusive = "both",
        starts_with: str | bytes | None = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Scan[_Item, _Value]:
        """Select rows, in stored order or its `reverse`. A bare value stands for a 1-tuple.

        `partition` is a leading run of the fields, matched whole; None there is the null value.
        `lower` and `upper` bound the next field, or as tuples the next few. `lower` is always the
        smaller value, None is no bound, and `(None,)` is the null value. A range leaves out the
        rows where its first field is None, unless a bound starts with None. Crossed bounds select
        nothing. `starts_with` matches a prefix of the next field, in place of bounds.

        Raises `EncodeError` for a value that its field cannot hold.
        """
        source = self._source
        selected = source.resolver.guessing(
            self._router,
            lambda resolved: source.walked(resolved).select(
                partition, lower, upper, inclusive, starts_with
            ),
        )
        return Scan(self._router, source, partition, selected, reverse, limit)

    def partitions(self, partition: Any = ()) -> list[Any]:
        """The distinct values of the field after `partition`, in stored order, at one seek each."""
        leading, keys = as_tuple(partition), self._source.walked(self._source.resolver.latest)
        block = keys.block(leading)
        if len(leading) == len(keys.fields):
            raise EncodeError(f"the partition {brief(leading)} gives every field, so none is next")

        def list_values(view: View) -> list[Any]:
            keys = self._source.walked(self._source.resolve(view))
            values = []
            rest = block
            while found := view.read(*rest, False, 1, False)[0]:
                values.append(keys.value_at(found[0], len(leading)))
                rest = rest.after(found[0]).within(keys.beyond((*leading, values[-1])))
            return values

        return self._router.read(list_values)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} is not iterable; iterate over its scan(), "
            "or scan().iter_keys()"
        )
