"""`TableIndex`: a table's rows in the order of one index."""

from typing import Any, TypeVar, overload

from lexkey.api.selectable import Selectable
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.resolver import Resolver
from lexkey.errors import SchemaError
from lexkey.query.kernel import UniqueLookup
from lexkey.query.query import IndexSource
from lexkey.transactions.router import Router

_Record = TypeVar("_Record")
_Default = TypeVar("_Default")


class TableIndex(Selectable[_Record, _Record]):
    """Made by `Table.index`. It selects by the indexed fields; ties come in primary-key order."""

    _source: IndexSource

    def __init__(self, router: Router, resolver: Resolver, layout: IndexLayout) -> None:
        super().__init__(router, IndexSource(resolver, layout))
        self._layout = layout
        self._lookup = UniqueLookup(router, self._source)
        if layout.definition.unique:
            vars(self).update(get=self._lookup.get)  # It spares the method below its Python call.

    @overload
    def get(self, key: Any) -> _Record | None: ...
    @overload
    def get(self, key: Any, default: _Default) -> _Record | _Default: ...
    def get(self, key: Any, default: Any = None) -> Any:
        """The record with these values of all the fields of a unique index, or `default`.

        As in SQL, None matches nothing, since many rows may have it; `scan` finds those.
        """
        layout = self._layout
        if not layout.definition.unique:
            raise SchemaError(f"{layout.owner} is not unique, so it has no get(); use scan()")
        return self._lookup.get(key, default)

    @property
    def name(self) -> str:
        """The index's name."""
        return self._layout.name

    def __repr__(self) -> str:
        return f"<lexkey {self._layout.owner}>"
