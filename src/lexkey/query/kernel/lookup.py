"""Reads rows by their keys, or by their values in a unique index, in the caller's `with` block.

`get` remembers the definition that it last saw, and reads the definition along with the row. If the
two differ, or anything else is unusual, it resolves the definition in a view, as a scan does.
"""

from functools import partial
from typing import Any

from lexkey.backends.contract import View
from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.errors import EncodeError
from lexkey.keys.key_layout import KeyLayout, as_tuple
from lexkey.query.query import IndexSource
from lexkey.rows.access import rows_of
from lexkey.transactions.router import Router

Found = tuple[Resolved, list[bytes], list[bytes | None]]
"""A definition, some keys, and their stored values at its moment. An absent row's is None."""


def _unexpired(router: Router, found: Found) -> Found:
    resolved, keys, values = found
    if (expiry := resolved.layout.expiry) is None:
        return found
    present = bytes([value is not None for value in values])
    living = expiry.unexpired(present, keys, values, router.now())
    return resolved, keys, [values[row] if living[row] else None for row in range(len(keys))]


def _decoded(found: Found, default: Any) -> list[Any]:
    resolved, keys, values = found
    decode = resolved.layout.keys.naming_rows(lambda _, stored: resolved.codec.decode_many(stored))
    present = [key for key, value in zip(keys, values, strict=True) if value is not None]
    items = iter(decode(present, [value for value in values if value is not None]))
    return [default if value is None else next(items) for value in values]


class Known:
    """What reading needs under one definition. It never changes, so threads can share it."""

    def __init__(self, resolved: Resolved, keys: KeyLayout) -> None:
        self.resolved, self.definition = resolved, resolved.layout.stored
        self.pack, self.unchecked = keys.packer.pack, resolved.codec.unchecked
        self.is_raw = self.unchecked is bytes

    def decode(self, key: bytes, stored: bytes) -> Any:
        if self.is_raw:
            return stored
        try:
            return self.unchecked(stored)
        except Exception:
            pass  # The codec fails in the same way, with a clearer error.
        return _decoded((self.resolved, [key], [stored]), None)[0]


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
                packed = known.pack(key)
            except EncodeError:
                pass
            else:
                read = self._read_in_scope if self._scopes else self._read_latest
                definition, stored = read([self._definition_key, packed])
                if definition == known.definition:
                    return default if stored is None else known.decode(packed, stored)
        found = self._find([key])
        self._learn()
        return _decoded(found, default)[0]

    def get_many(self, keys: list[Any]) -> list[Any]:
        return _decoded(self._find(keys), None)

    def has(self, key: Any) -> bool:
        return self._find([key])[2] != [None]

    def _find(self, keys: list[Any]) -> Found:
        router, resolver = self._router, self._resolver
        packed = resolver.guessing(router, lambda resolved: resolved.keys.packer.pack_many(keys))
        if not resolver.latest.layout.is_indirect:
            definition, *values = router.get_many([self._definition_key, *packed])
            resolved = resolver.resolve_stored(definition)
            if not resolved.layout.is_indirect:
                return _unexpired(router, (resolved, packed, values))
        return router.read(partial(self._find_in, packed))

    def _find_in(self, keys: list[bytes], view: View) -> Found:
        resolved = self._resolver.resolve(view)
        values = rows_of(view, resolved.layout).get_many(keys)
        return _unexpired(self._router, (resolved, keys, values))


class UniqueLookup:
    """Finds the rows of a table by their values in a unique index."""

    def __init__(self, router: Router, source: IndexSource) -> None:
        self._router, self._source = router, source
        self._definition_key, self._scopes = source.resolver.definition_key, router.scopes
        self._read_in_scope, self._read_latest = router.get_many, router.engine.get_many
        self._row_prefix = source.index.row_prefix
        self._learn()

    def __reduce__(self) -> Any:
        return self._router.__reduce__()

    def _learn(self) -> None:
        resolved, index = self._source.resolver.latest, self._source.index
        layout = resolved.layout
        is_plain = layout.is_plain and layout.indexes.get(index.name) is index and not index.folded
        is_local = self._router.backend.seeks_at_once == 1  # Otherwise each read is a request.
        self._known = Known(resolved, resolved.index_keys(index)) if is_plain and is_local else None

    def get(self, key: Any, default: Any = None) -> Any:
        """The record with these values of the index's fields, or `default`."""
        known = self._known
        if known is not None:
            try:
                entry = known.pack(key)
            except EncodeError:
                pass
            else:
                # Two reads cost less than a snapshot. The second shows that the entry still stands.
                read = self._read_in_scope if self._scopes else self._read_latest
                definition, primary_key = read([self._definition_key, entry])
                if primary_key is not None:
                    row_key = self._row_prefix + primary_key
                    definition, again, stored = read([self._definition_key, entry, row_key])
                    if definition == known.definition and again == primary_key and stored:
                        return known.decode(row_key, stored)
                elif definition == known.definition:
                    return default
        found = self._find(key)
        self._learn()
        return _decoded(found, default)[0]

    def _find(self, key: Any) -> Found:
        router, source = self._router, self._source
        resolver, values = source.resolver, source.index.fold(as_tuple(key))
        entry = resolver.guessing(router, lambda guess: source.walked(guess).packer.pack(values))

        def read(view: View) -> Found:
            # An entry with a None has its row's key after it, so none is found.
            definition, primary_key = view.get_many([self._definition_key, entry])
            resolved = resolver.resolve_stored(definition)
            index = source.index_in(resolved)
            if primary_key is None:
                return resolved, [entry], [None]
            keys = [index.row_prefix + primary_key]
            return _unexpired(router, (resolved, keys, [*index.rows(view, keys)]))

        return router.read(read)
