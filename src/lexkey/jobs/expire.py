"""Sets when a name's rows expire, and sweeps away those that have."""

from datetime import timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from lexkey.backends.contract import View, walk
from lexkey.catalog.definitions import StoredExpiry, is_looser
from lexkey.catalog.layouts import Layout, new_layout
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import all_layouts, find_layout
from lexkey.errors import EncodeError, SchemaError, described
from lexkey.jobs.copies.state import follows_a_log
from lexkey.jobs.rollups import prepare_sweep, seal, sweep_time
from lexkey.jobs.selection import Selection
from lexkey.jobs.steps import Step, run_at_once, run_steps
from lexkey.rows.access import rows_of
from lexkey.rows.changes import Reset
from lexkey.rows.kernel import unexpired
from lexkey.rows.write import apply, save_definition
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_EITHER_WAY = "or revive=False (--no-revive) to delete them first"
_OPEN_BUCKET = "since a rollup needs them for as long as their bucket is not sealed"


def _sweep_some(name: str, now: int, step: Step) -> bytes | None:
    layout = find_layout(step.transaction, name)
    if layout is None or layout.expiry is None:
        return None
    if (time := sweep_time(step.transaction, layout, now)) is None:
        return None
    return Selection(layout, layout.expiry.condition(time)).delete_some(step, "sweep")


def expire(router: Router) -> dict[str, int]:
    """For each name with expiry, delete the rows that have expired by now, and count them."""
    now, layouts = router.now(), router.read(all_layouts)
    names = [name for name, layout in layouts.items() if layout.expiry]
    if not router.read(follows_a_log):  # A copy's buckets are sealed when its source's are.
        for name in names:
            prepare_sweep(router, layouts[name], now)
    counts = run_steps(router, *(partial(_sweep_some, name, now) for name in names))
    return dict(zip(names, counts, strict=True))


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


def _planned(layout: Layout, expiry: StoredExpiry | None) -> Layout:
    """The layout that the name would have with this expiry. `SchemaError` if it cannot."""
    if not layout.name:
        raise SchemaError("expiry is kept in the catalog, which the unnamed keyspace lacks")
    return new_layout(layout.name, replace(layout.definition, expiry=expiry))


def _refuse_naive_times(resolver: Resolver, expiry: StoredExpiry | None, view: View) -> None:
    layout = resolver.resolve(view).layout
    if (rule := _planned(layout, expiry).expiry) is None or not rule.admits_naive:
        return
    for keys, values in walk(rows_of(view, layout), *layout.keys.everything):
        try:
            rule.check(keys, values)
        except EncodeError as error:
            raise SchemaError(
                f"row {layout.keys.text(keys[error.row or 0])} of {layout.owner} would never "
                f"expire, because its {rule.field!r} has no time zone; put such rows again with "
                "a zone, or delete them, and then set the expiry"
            ) from None


def _refuse_revival(transaction: Transaction, old: Layout, new: Layout, now: int, way: str) -> None:
    assert old.expiry is not None
    expired = Selection(old, old.expiry.condition(now))
    for keys, values in expired.chunks(transaction, transaction.backend):
        if back := unexpired(new, dict(zip(keys, values, strict=True)), now):
            raise SchemaError(
                f"this expiry would bring back rows of {old.owner} that have expired, such as "
                f"{old.keys.text(min(back))}; pass revive=True (--revive in the command) to have "
                f"them back, {way}"
            )


def set_expiry(router: Router, resolver: Resolver, field: Any, after: Any, revive: Any) -> None:
    """If it is set so already, this only reads."""
    expiry = _stored_expiry(field, after)
    if revive is not None and not isinstance(revive, bool):
        raise SchemaError(f"revive is True or False, got {described(revive)}")

    def save(expiry: StoredExpiry | None, revive: bool | None, transaction: Transaction) -> None:
        old = resolver.resolve(transaction).layout
        new, can_revive = _planned(old, expiry), is_looser(old.definition.expiry, expiry)
        # Rows go on expiring until this commit, so only it can tell which would come back.
        if can_revive and revive is None:
            _refuse_revival(transaction, old, new, router.now(), _EITHER_WAY)
        elif can_revive and not revive:
            seal(old.name, now := router.now(), transaction)
            run_at_once(transaction, partial(_sweep_some, old.name, now))
            if old.rollup or old.definition.rollups:
                _refuse_revival(transaction, old, new, now, _OPEN_BUCKET)
        new = save_definition(transaction, old.name, new.definition)
        if can_revive and revive:
            apply(transaction, new, Reset("revive"))

    layout = router.read(resolver.resolve).layout
    if layout.definition.expiry == expiry:
        return
    router.read(partial(_refuse_naive_times, resolver, expiry))
    if revive is False and is_looser(layout.definition.expiry, expiry):
        # A sweep in steps leaves little for the one commit of `save` to delete.
        prepare_sweep(router, layout, now := router.now())
        run_steps(router, partial(_sweep_some, layout.name, now))
    router.write(partial(save, expiry, revive))
    try:
        # The first look took no lock, so that writers need not wait while it read every row.
        router.read(partial(_refuse_naive_times, resolver, expiry))
    except SchemaError:
        router.write(partial(save, layout.definition.expiry, True))
        raise
