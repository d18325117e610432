"""Reading one row, in the caller's transaction or snapshot if there is one.

A lookup remembers the definition that it last saw, and reads the definition along with the row. If
the two differ, or anything else is unusual, the general path in `query.points` answers.
"""

from typing import Any

from lexkey.catalog.resolver import Resolver
from lexkey.errors import EncodeError
from lexkey.query.points import stored_values, unique_value
from lexkey.query.sources import IndexSource
from lexkey.transactions.router import Router


class Known:
    """What reading needs under one definition. It never changes, so threads can share it."""

    def __init__(self, resolved: Any, keys: Any) -> None:
        self.definition, self.pack = resolved.layout.stored, keys.packer.pack
        self.codec, self.unchecked = resolved.codec, resolved.codec.unchecked
        self.is_raw = self.unchecked is bytes

    def decode(self, stored: bytes) -> Any:
        if self.is_raw:
            return stored
        try:
            return self.unchecked(stored)
        except Exception:
            pass  # The codec fails in the same way, with a clearer error.
        return self.codec.decode(stored)


class Lookup:
    """Finds the rows of one keyspace or table by their keys."""

    def __init__(self, router: Router, resolver: Resolver) -> None:
        self._router, self._resolver = router, resolver
        self._definition_key, self._scopes = resolver.definition_key, router.scopes
        self._read_in_scope, self._read_latest = router.get_many, router.engine.get_many
        self._learn()

    def __reduce__(self) -> Any:
        return self._router.__reduce__()

    def _learn(self) -> None:
        resolved = self._resolver.latest
        self._known = Known(resolved, resolved.keys) if resolved.layout.is_plain else None

    def get(self, key: Any, default: Any = None) -> Any:
        """The value or record of a key, or `default`."""
        known = self._known
        if known is not None:
            try:
                keys = [self._definition_key, known.pack(key)]
            except EncodeError:
                pass
            else:
                read = self._read_in_scope if self._scopes else self._read_latest
                definition, stored = read(keys)
                if definition == known.definition:
                    return default if stored is None else known.decode(stored)
        resolved, [stored] = stored_values(self._router, self._resolver, [key])
        self._learn()
        return default if stored is None else resolved.codec.decode(stored)


class UniqueLookup:
    """Finds the rows of a table by their values in a unique index."""

    def __init__(self, router: Router, source: IndexSource) -> None:
        self._router, self._source = router, source
        self._definition_key = source.resolver.definition_key
        self._row_prefix = source.index.row_prefix
        self._learn()

    def __reduce__(self) -> Any:
        return self._router.__reduce__()

    def _learn(self) -> None:
        resolved, index = self._source.resolver.latest, self._source.index
        layout = resolved.layout
        is_plain = layout.is_plain and layout.indexes.get(index.name) is index and not index.folded
        self._known = Known(resolved, resolved.index_keys(index)) if is_plain else None

    def get(self, key: Any, default: Any = None) -> Any:
        """The record with these values of the index's fields, or `default`."""
        known = self._known
        if known is not None and not self._router.scopes:
            try:
                keys = [self._definition_key, known.pack(key)]
            except EncodeError:
                pass
            else:
                view = self._router.engine.snapshot()
                try:
                    definition, row_key = view.get_many(keys)
                    stored = None if row_key is None else view.get(self._row_prefix + row_key)
                finally:
                    view.close()
                if definition == known.definition:
                    if row_key is None:
                        return default
                    if stored is not None:
                        return known.decode(stored)
        resolved, stored = unique_value(self._router, self._source, key)
        self._learn()
        return default if stored is None else resolved.codec.decode(stored)
