"""Sets when a name's rows expire."""

from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from lexkey.catalog.definitions import StoredExpiry
from lexkey.catalog.layouts import new_layout
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import save_definition
from lexkey.errors import SchemaError, described
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def _stored_expiry(field: Any, after: Any) -> StoredExpiry | None:
    if field is None and after is None:
        return None
    if not isinstance(field, str):
        raise SchemaError(f"set_expiry takes a field's name, or None alone, got {described(field)}")
    if not isinstance(after, timedelta) or after < timedelta(0):
        raise SchemaError(
            "after is how long a row outlives its time: a timedelta of zero or more, "
            f"got {described(after)}"
        )
    return StoredExpiry(field, after // timedelta.resolution)


def set_expiry(router: Router, resolver: Resolver, field: Any, after: Any) -> None:
    """If it is set so already, this only reads."""
    expiry = _stored_expiry(field, after)

    def save(transaction: Transaction) -> None:
        layout = resolver.resolve(transaction).layout
        if not layout.name:
            raise SchemaError("expiry is kept in the catalog, which the unnamed keyspace lacks")
        definition = replace(layout.definition, expiry=expiry)
        new_layout(layout.name, definition)
        save_definition(transaction, layout.name, definition)

    if router.read(resolver.resolve).layout.definition.expiry != expiry:
        router.write(save)
        router.read(resolver.resolve)
