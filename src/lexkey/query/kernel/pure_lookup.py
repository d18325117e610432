"""Reading one row by its key, in plain Python."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lexkey.catalog.resolver import Binding


class Lookup:
    """Finds the rows of one keyspace or table, in the caller's transaction or snapshot if any."""

    def __init__(self, binding: "Binding[Any, Any]") -> None:
        self._binding = binding

    def get(self, key: Any, default: Any = None) -> Any:
        """The value or record of a key, or `default`."""
        binding = self._binding
        binding.for_read()
        stored = binding.session.get(binding.keys.packer.pack(key))
        return default if stored is None else binding.current[1].decode(stored)
