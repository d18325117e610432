"""Sets when a name's rows expire, and sweeps away those that have."""

from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from lexkey.catalog.definitions import StoredExpiry
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout, new_layout
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import all_layouts, find_layout
from lexkey.errors import SchemaError, described
from lexkey.jobs.progress import rewind_past_deleted_rows
from lexkey.jobs.steps import run_steps
from lexkey.keys.field import MAX_KEY_FIELDS
from lexkey.query.matching import matching_rows
from lexkey.rows.access import rows_of
from lexkey.rows.changes import (
    DeleteRange,
    DeleteRows,
)
from lexkey.rows.write import (
    apply,
    save_definition,
)
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_STRETCHES_A_STEP = 32
"""Ends a step that finds little to delete, so that other writers get their turn."""

_Place = tuple[int, bytes]
"""The number of a step, and the key at which it starts."""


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


def _index_to_walk(layout: Layout, field: str) -> IndexLayout | None:
    """The index in which the field comes earliest, unless it comes as early in the key."""

    def position(index: IndexLayout | None) -> int:
        names = [each.name for each in (index or layout).keys.fields]
        return names.index(field) if field in names else MAX_KEY_FIELDS

    return min([None, *(i for i in layout.indexes.values() if i.is_exhaustive)], key=position)


def _sweep_some(
    transaction: Transaction, layout: Layout, start: bytes, budget: int, now: int
) -> tuple[bytes | None, int]:
    """Delete expired rows from `start` on. Returns the next `start`, or None, and their number."""
    assert layout.expiry is not None
    rows, index = rows_of(transaction, layout), _index_to_walk(layout, layout.expiry.field)
    count, most = 0, max(budget // (1 + len(layout.indexes)), 1)
    stretches = matching_rows(
        rows,
        transaction.backend,
        layout,
        layout.expiry.condition(now),
        index=index,
        start=start if start.startswith((index or layout).keys.prefix) else b"",
        with_values=bool(layout.indexes),
        by_range=not layout.indexes,
    )
    for number, found in enumerate(stretches):
        if found.keys:
            apply(transaction, layout, DeleteRows(found.keys, found.values, "sweep"))
            count += len(found.keys)
        for first, stop in found.ranges:
            keys, _, more = rows.read(first, stop, False, max(most - count, 1), False)
            if keys:
                swept = ByteRange(keys[0], keys[-1] + b"\0")
                apply(transaction, layout, DeleteRange(swept, cause="sweep"))
                count += len(keys)
            if more:
                return keys[-1] + b"\0", count
        if count >= most or number >= _STRETCHES_A_STEP:
            return found.resume, count
    return None, count


def _sweep(router: Router, name: str, now: int) -> int:
    # The counts are kept by the number of the step, since one that conflicts is run again.
    deleted: dict[int, int] = {}

    def step(transaction: Transaction, place: _Place, budget: int) -> _Place | None:
        layout, (number, start) = find_layout(transaction, name), place
        deleted[number] = 0
        if layout is None or layout.expiry is None:
            return None
        resume, deleted[number] = _sweep_some(transaction, layout, start, budget, now)
        rewind_past_deleted_rows(transaction, layout)
        return None if resume is None else (number + 1, resume)

    first: _Place = 0, b""
    run_steps(router, step, first)
    return sum(deleted.values())


def expire(router: Router) -> dict[str, int]:
    """For each name with expiry, delete the rows that have expired by now, and count them."""
    now, layouts = router.now(), router.read(all_layouts)
    return {name: _sweep(router, name, now) for name, layout in layouts.items() if layout.expiry}
