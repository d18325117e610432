"""Reads rows by their keys."""

from typing import Any

from lexkey.catalog.resolver import Resolved, Resolver
from lexkey.query.rows import rows_of
from lexkey.transactions.router import Router


def stored_values(
    router: Router, resolver: Resolver, keys: list[Any]
) -> tuple[Resolved, list[bytes | None]]:
    """The definition and each key's stored value, at one moment. None for an absent row."""
    packed = resolver.guessing(router, lambda resolved: resolved.keys.packer.pack_many(keys))
    if resolver.latest.layout.is_plain:
        definition, *values = router.get_many([resolver.definition_key, *packed])
        resolved = resolver.resolve_stored(definition)
        if resolved.layout.is_plain:
            return resolved, values

    def read(view: Any) -> tuple[Resolved, list[bytes | None]]:
        resolved = resolver.resolve(view)
        values = rows_of(view, resolved.layout).get_many(packed)
        if expiry := resolved.layout.expiry:
            now = router.now()
            for place, (key, value) in enumerate(zip(packed, values, strict=True)):
                if value is not None and expiry.expired([key], [value], now)[0]:
                    values[place] = None
        return resolved, values

    return router.read(read)
