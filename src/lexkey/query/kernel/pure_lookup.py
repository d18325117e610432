"""Reading one row by its key, in plain Python."""

from typing import Any

from lexkey.catalog.resolver import Resolver
from lexkey.query.points import stored_values
from lexkey.transactions.router import Router


class Lookup:
    """Finds the rows of one keyspace or table, in the caller's transaction or snapshot if any."""

    def __init__(self, router: Router, resolver: Resolver) -> None:
        self._router = router
        self._resolver = resolver

    def get(self, key: Any, default: Any = None) -> Any:
        """The value or record of a key, or `default`."""
        resolved, [stored] = stored_values(self._router, self._resolver, [key])
        return default if stored is None else resolved.codec.decode(stored)
