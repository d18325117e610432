"""Reading one row, in plain Python. Both read in the caller's transaction or snapshot, if any."""

from typing import Any

from lexkey.catalog.resolver import Resolver
from lexkey.query.points import stored_values, unique_value
from lexkey.query.sources import IndexSource
from lexkey.transactions.router import Router


class Lookup:
    """Finds the rows of one keyspace or table by their keys."""

    def __init__(self, router: Router, resolver: Resolver) -> None:
        self._router = router
        self._resolver = resolver

    def get(self, key: Any, default: Any = None) -> Any:
        """The value or record of a key, or `default`."""
        resolved, [stored] = stored_values(self._router, self._resolver, [key])
        return default if stored is None else resolved.codec.decode(stored)


class UniqueLookup:
    """Finds the rows of a table by their values in a unique index."""

    def __init__(self, router: Router, source: IndexSource) -> None:
        self._router = router
        self._source = source

    def get(self, key: Any, default: Any = None) -> Any:
        """The record with these values of the index's fields, or `default`."""
        resolved, stored = unique_value(self._router, self._source, key)
        return default if stored is None else resolved.codec.decode(stored)
