"""Reading one row by its key, in plain Python."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lexkey.catalog.resolver import Resolver


class Lookup:
    """Finds the rows of one keyspace or table, in the caller's transaction or snapshot if any."""

    def __init__(self, resolver: "Resolver[Any, Any]") -> None:
        self._resolver = resolver

    def get(self, key: Any, default: Any = None) -> Any:
        """The value or record of a key, or `default`."""
        resolver = self._resolver
        resolver.for_read()
        stored = resolver.router.get(resolver.keys.packer.pack(key))
        return default if stored is None else resolver.current[1].decode(stored)
