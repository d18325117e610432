"""Declares and builds rollups, and seals their buckets for a sweep."""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from lexkey.backends.contract import View
from lexkey.catalog.definitions import StoredExpiry, stored_requirements
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import check_name, starting_with
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import find_layout, stored_definitions
from lexkey.conditions.value_sets import ValueSet, implied, joined
from lexkey.errors import SchemaError, described
from lexkey.jobs.declare import finish_loading
from lexkey.jobs.drop import drop
from lexkey.jobs.packing import fold_name
from lexkey.jobs.steps import Step, progress_key, read_layout, resumable, run_steps
from lexkey.query.query import Query, Where
from lexkey.rollups.copying import sealed_at
from lexkey.rollups.definition import BUILDING, is_same_rule, rule_of, table_for
from lexkey.rollups.maintainers import Marks, ReadOnly, rollups_of
from lexkey.rows.access import rollup_reading, rows_of
from lexkey.rows.write import attach, save_definition
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

attach(Marks)
attach(ReadOnly)

_EARLIEST_SEAL = -9 * 10**18
"""In the year 1684. The bucket of an earlier time may start before any that a key can hold."""


def _build_some(name: str, step: Step) -> bytes | None:
    transaction, layout = step.transaction, find_layout(step.transaction, name)
    if layout is None or layout.definition.loading != BUILDING:
        return None
    rollup = rollup_reading().rollup_in(transaction, layout)
    keys, _, resume = step.take(rows_of(transaction, rollup.source), rollup.source.keys.everything)
    # The step before computed its last bucket whole, though it may not have passed all its rows.
    done = rollup.buckets.of([step.start[:-1]] if step.start else [])
    rollup.settle_or_mark(transaction, set(rollup.buckets.of(keys)).difference(done))
    if resume is None:
        finish_loading(transaction, layout)
    return resume


def _build(router: Router, layout: Layout) -> None:
    run_steps(router, resumable(progress_key(layout, "build"), partial(_build_some, layout.name)))
    fold_name(router, layout.name)


def declare_rollup(
    router: Router,
    resolver: Resolver,
    name: str,
    every: Any,
    tz: Any,
    keep: Any,
    measures: Mapping[str, Any],
) -> Layout:
    """Create a rollup, or finish or find it. If it is there already, this only reads."""
    check_name(name)
    rollup_reading()  # Without the extra, fail before the name exists.
    if keep is not None and (not isinstance(keep, timedelta) or keep < timedelta(0)):
        raise SchemaError(f"keep is a timedelta of zero or more, got {described(keep)}")
    rule = rule_of(router.read(resolver.resolve).layout, every, tz, measures)

    def create(transaction: Transaction) -> None:
        source = resolver.resolve(transaction).layout
        if find_layout(transaction, name) is None:
            time = source.keys.fields[-1].name
            expiry = None if keep is None else StoredExpiry(time, keep // timedelta.resolution)
            table = table_for(name, source, rule)
            table = replace(table, packed=source.definition.packed, expiry=expiry, loading=BUILDING)
            save_definition(transaction, name, table)
            listed = (*source.definition.rollups, name)
            save_definition(transaction, source.name, replace(source.definition, rollups=listed))

    while True:
        layout = read_layout(router, name)
        is_same = layout is not None and is_same_rule(layout.rollup, rule)
        if layout and not layout.definition.loading:
            if is_same:
                return layout
            held = f"is a rollup of {layout.rollup}" if layout.rollup else "is not a rollup"
            raise SchemaError(
                f"{layout.owner} exists already, and {held}; use another name, or drop it first"
            )
        router.refuse_in_begin("creating a rollup")
        if layout is None:
            router.write(create)
        elif is_same and layout.definition.loading == BUILDING:
            _build(router, layout)
        else:
            drop(router, name, only_if=layout.stored)


def seal(name: str, now: int, transaction: Transaction) -> None:
    """Seal the buckets of a source's rollups whose every moment has expired."""
    source = find_layout(transaction, name)
    if source is None or source.expiry is None:
        return
    if (living := now - source.expiry.nanoseconds + 1) < _EARLIEST_SEAL:
        return
    for rollup in rollups_of(transaction, source):
        [start], sealed = rollup.buckets.starts([living]), rollup.rule.sealed
        if not rollup.layout.definition.loading and (sealed is None or start > sealed):
            save_definition(transaction, rollup.layout.name, sealed_at(rollup.layout, start))


def prepare_sweep(router: Router, source: Layout, now: int) -> None:
    """Seal the expired buckets of a source's rollups, so that their rows can be swept.

    A rollup whose build or drop was cut short cannot be sealed, so that job is finished first.
    Buckets are settled before the seal, so that one which cannot be computed raises while its rows
    can still be corrected.
    """
    assert source.expiry is not None
    for layout in (each.layout for each in router.read(partial(rollups_of, source=source))):
        if layout.definition.loading == BUILDING:
            _build(router, layout)
        elif layout.definition.loading:
            drop(router, layout.name, only_if=layout.stored)
        run_steps(router, partial(_settle_some, layout.name, now - source.expiry.nanoseconds))
    if source.definition.rollups:
        router.write(partial(seal, source.name, now))


def sweep_time(view: View, layout: Layout, now: int) -> int | None:
    """The time as of which to sweep, so that only the rows of sealed buckets go.

    That is `now` or earlier. It is None if a rollup has no sealed bucket yet.
    """
    assert layout.expiry is not None
    rules = [layout.rollup] if layout.rollup else [each.rule for each in rollups_of(view, layout)]
    for rule in rules:
        if rule.sealed is None:
            return None
        now = min(now, rule.sealed - 1 + layout.expiry.nanoseconds)
    return now


def refuse_retention(layout: Layout, query: Query) -> None:
    """Raise if the rows to delete from a source are bounded above in time, and not below."""
    if not layout.definition.rollups:
        return
    time, steps = layout.keys.fields[-1].name, (*query.conditions, *query.steps)
    tests = [step.test_in(layout.flat) for step in steps if isinstance(step, Where)]
    bounded = query.source.walked(query.source.resolver.latest).fields[len(query.partition) :]
    bounds = set(query.bounds or ()) if bounded and bounded[0].name == time else set()
    if isinstance(times := implied(joined(True, tests), time), ValueSet):
        is_open_above = times.lowest != len(times.edges) % 2
        bounds.update(["lower"] * (not times.lowest), ["upper"] * (not is_open_above))
    if bounds == {"upper"}:
        raise SchemaError(
            f"deleting all the rows of {layout.owner} before some time would take them out of its "
            f"rollups too. To keep those, call set_expiry({time!r}, after) and db.expire() (in the "
            f"command, lexkey expire with --field and --after, and then without); to correct "
            f"them, give {time!r} a lower bound as well"
        )


def _settle_some(name: str, until: int | None, step: Step) -> bytes | None:
    """A task that settles marked buckets. One that cannot be computed stays marked.

    With `until`, it takes only the buckets that start by then, and raises for such a bucket.
    """
    layout = find_layout(step.transaction, name)
    if layout is None or layout.rollup is None:
        return None
    rollup = rollup_reading().rollup_in(step.transaction, layout)
    marks, _, resume = step.take(step.transaction, starting_with(rollup.marks), keys_a_row=2)
    buckets = [mark[len(rollup.marks) :] for mark in marks]
    if until is None:
        rollup.settle_or_mark(step.transaction, buckets)
    else:
        rollup.settle(step.transaction, [b for b in buckets if rollup.buckets.tick(b) <= until])
    return resume


def settle_all(router: Router) -> None:
    """Settle every marked bucket, so that reads compute none."""
    stored = router.read(stored_definitions).items()
    names = [name for name, each in stored if "rollups" in stored_requirements(each)]
    run_steps(router, *(partial(_settle_some, name, None) for name in names))
