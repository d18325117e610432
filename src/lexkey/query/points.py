"""Reads rows by their keys, or by their values in a unique index."""

from typing import Any

from lexkey.backends.contract import View
from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.keys.key_layout import as_tuple
from lexkey.query.sources import IndexSource
from lexkey.rows.access import rows_of
from lexkey.transactions.router import Router


def _unexpired(
    router: Router, resolved: Resolved, keys: list[bytes], values: list[bytes | None]
) -> list[bytes | None]:
    if (expiry := resolved.layout.expiry) is None:
        return values
    present = bytes([value is not None for value in values])
    living = expiry.unexpired(present, keys, values, router.now())
    return [value if is_living else None for value, is_living in zip(values, living, strict=True)]


def stored_values(
    router: Router, resolver: Resolver, keys: list[Any]
) -> tuple[Resolved, list[bytes | None]]:
    """The definition and each key's stored value, at one moment. None for an absent row."""
    packed = resolver.guessing(router, lambda resolved: resolved.keys.packer.pack_many(keys))
    if not resolver.latest.layout.has_blocks:
        definition, *values = router.get_many([resolver.definition_key, *packed])
        resolved = resolver.resolve_stored(definition)
        if not resolved.layout.has_blocks:
            return resolved, _unexpired(router, resolved, packed, values)

    def read(view: View) -> tuple[Resolved, list[bytes | None]]:
        resolved = resolver.resolve(view)
        values = rows_of(view, resolved.layout).get_many(packed)
        return resolved, _unexpired(router, resolved, packed, values)

    return router.read(read)


def unique_value(router: Router, source: IndexSource, key: Any) -> tuple[Resolved, bytes | None]:
    """The definition, and the stored value of the row that has these values in a unique index."""
    resolver, values = source.resolver, source.index.fold(as_tuple(key))
    entry_key = resolver.guessing(router, lambda guess: source.walked(guess).packer.pack(values))

    def read(view: View) -> tuple[Resolved, bytes | None]:
        # An entry with a None has its row's key after it, so none is found.
        definition, primary_key = view.get_many([resolver.definition_key, entry_key])
        resolved = resolver.resolve_stored(definition)
        index = source.index_in(resolved)
        if primary_key is None:
            return resolved, None
        keys = [index.row_prefix + primary_key]
        return resolved, _unexpired(router, resolved, keys, [*index.rows(view, keys)])[0]

    return router.read(read)
