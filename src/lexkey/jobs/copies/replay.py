"""Applies the source's commits to a copy, each whole, and many small ones together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from lexkey.backends.contract import CHUNK_BYTES, View
from lexkey.catalog.definitions import StoredTable
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import find_layout, readable_layouts, stored_layout
from lexkey.errors import ConflictError, EncodeError, StoreError, UniqueViolationError
from lexkey.jobs.copies.fill import settled
from lexkey.jobs.copies.state import Copy
from lexkey.jobs.drop import drop
from lexkey.jobs.fields import finish_dropping_fields
from lexkey.jobs.indexes import build_index, drop_index
from lexkey.jobs.leftovers import abandon_copy, clear_leftovers
from lexkey.jobs.log import trim_some
from lexkey.jobs.packing import set_packed
from lexkey.jobs.purge import purge
from lexkey.jobs.steps import read_layout, run_steps, step_rows
from lexkey.jobs.tenant_log import Follower, Seen
from lexkey.jobs.tenants import Tenant
from lexkey.log.mirroring import mirror
from lexkey.log.reading import Commit, Definitions, Section
from lexkey.log.writing import save_settings, settings_of
from lexkey.rows.changes import DeleteRows, PutRows
from lexkey.rows.kernel import existing, unexpired
from lexkey.rows.write import apply, save_definition
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_MOST_COMMITS = 500
"""The most commits of the source that are applied in one commit of the copy."""


class CannotReplay(Exception):
    """The copy is whole, and can go no further by the log."""


class Work(NamedTuple):
    """A commit, and what the copy sees of it."""

    commit: Commit
    parts: list[tuple[Section, Seen]]
    keys: int
    """About how many keys the copy writes to apply it."""
    size: int
    """About how many bytes its entry has."""

    @property
    def has_only_rows(self) -> bool:
        return not any(s.is_redefined or s.is_dropped or seen.purges for s, seen in self.parts)


def _is_reset(section: Section, seen: Seen) -> bool:
    """Whether the log lacks what it would take to follow this section."""
    old, new = section.before, section.layout.definition
    if section.is_dropped or seen.is_reset:
        return not section.is_dropped
    if old is None:
        return bool(new.rollups)
    return (
        not old.definition.log  # It had its rows before the log began.
        or bool(old.definition.loading and not new.loading)
        or not set(new.rollups) <= set(old.definition.rollups)
    )


def _is_erased(commit: Commit, section: Section, seen: Seen) -> bool:
    """Whether a purge in this commit would leave the copy unlike its source."""
    if section.is_dropped:
        # A drop hides the section's purges, yet their rows must leave the copy's log too.
        return any(step.kind == "purge" for step in commit.entry.steps)
    # Sealed buckets go on counting rows that are purged by a field which their key lacks. Those
    # rows are gone from the log, so the copy cannot count them.
    definition, series = section.layout.definition, section.layout.keys.fields[:-1]
    may_be_sealed = bool(definition.rollups and definition.expiry)
    return may_be_sealed and any(each.keys() - {f.name for f in series} for each in seen.purges)


def work_of(follower: Follower, commit: Commit) -> Work:
    parts = []
    for section in commit.sections:
        # Of a rollup the log has only the definition, which says how far it is sealed.
        seen = Seen(section.is_reset, [], []) if section.layout.rollup else follower.seen(section)
        if seen is not None:
            if _is_reset(section, seen) or _is_erased(commit, section, seen):
                raise CannotReplay
            if section.is_dropped or not section.layout.definition.loading:
                parts.append((section, seen))
    keys = sum(len(seen.rows) * (1 + len(section.layout.indexes)) for section, seen in parts)
    stored = (
        each for step in commit.entry.steps for each in (*step.keys, *step.values, *step.olds)
    )
    return Work(commit, parts, keys, sum(map(len, filter(None, stored))))


def _batches(works: Iterable[Work], most_keys: int) -> Iterator[list[Work]]:
    batch: list[Work] = []
    keys = size = 0
    for work in works:
        keys, size = keys + work.keys, size + work.size
        is_full = keys > most_keys or size > CHUNK_BYTES or len(batch) == _MOST_COMMITS
        if batch and (is_full or not (work.has_only_rows and batch[0].has_only_rows)):
            yield batch
            batch, keys, size = [], work.keys, work.size
        batch.append(work)
    if batch:
        yield batch


def _catch_up_on_jobs(copy: Copy, wanted: Layout) -> None:
    """Do what the source did on its way to a definition, as far as that changes no row."""
    if (own := read_layout(copy, wanted.name)) is None:
        return
    resolver = Resolver(own, catalog_codec)
    if own.unused_versions:
        copy.write(partial(abandon_copy, layout=own))
        clear_leftovers(copy, own.name)
    if isinstance(own, TableLayout) and own.definition.dropping:
        finish_dropping_fields(copy, resolver)
    for name, index in own.indexes.items():
        if name not in wanted.indexes or not wanted.indexes[name].succeeds(index):
            drop_index(copy, resolver, name)
    if own.definition.packed != wanted.definition.packed or own.definition.unpacking:
        set_packed(copy, resolver, wanted.definition.packed)


def finish_copied_jobs(copy: Copy) -> None:
    """Finish or give up the jobs that a fresh copy of a whole store has caught halfway.

    `compact` or `vacuum` would otherwise do so, and that would count as a write to the copy.
    """
    if copy.is_whole and copy.read(settings_of):
        for layout in copy.read(readable_layouts):
            is_dropping = isinstance(layout, TableLayout) and layout.definition.dropping
            if is_dropping or layout.unused_versions or layout.definition.unpacking:
                _catch_up_on_jobs(copy, layout)


def _define(transaction: Transaction, wanted: Layout) -> list[tuple[str, str]]:
    """Returns the indexes that are still to be built."""
    settings, rule = settings_of(transaction), wanted.definition.log
    if settings and rule and settings.rule != rule:
        save_settings(transaction, replace(settings, rule=rule))
    own = find_layout(transaction, wanted.name)
    definition = settled(wanted, own.definition.rollups if own else ())
    if own and isinstance(definition, StoredTable):
        ready = {name for name, index in own.indexes.items() if not index.definition.building}
        indexes = {n: replace(i, building=n not in ready) for n, i in definition.indexes.items()}
        definition = replace(definition, indexes=indexes, rollup=wanted.rollup)
    saved = save_definition(transaction, wanted.name, definition).indexes.items()
    return [(wanted.name, name) for name, index in saved if index.definition.building]


def _remove(router: Router, section: Section, seen: Seen) -> None:
    name = section.layout.name
    if section.is_dropped and read_layout(router, name):
        drop(router, name)
    for fields in seen.purges:
        tenant = Tenant(fields, [name], "purge", needs_fields=True)
        purge(router, tenant, dry_run=False, batch_size=None)


def _put(transaction: Transaction, layout: Layout, rows: dict[bytes, bytes], now: int) -> None:
    def put(some: dict[bytes, bytes], transaction: Transaction) -> None:
        apply(transaction, layout, PutRows(some, checks_expiry=False), lambda: now)

    try:
        transaction.attempt(partial(put, rows))
    except UniqueViolationError:
        # A row of the copy has the unique value. The source swept or purged that row, so its log
        # has no delete for it.
        assert isinstance(layout, TableLayout)
        live = dict(unexpired(layout, rows, now))
        for some in [*({key: row} for key, row in rows.items() if key not in live), live]:
            keys, values = list(some), list(some.values())
            for index in (each for each in layout.indexes.values() if each.definition.unique):
                claimed, _ = index.entries(keys, values, layout.indexed.decode_many(values))
                held = existing(transaction, claimed)
                holders = index.row_keys(list(held), list(held.values()))
                apply(transaction, layout, DeleteRows(holders))
            put(some, transaction)


def _apply(copy: Copy, batch: list[Work], source: Definitions, transaction: Transaction) -> None:
    parts = [part for work in batch for part in work.parts]
    unbuilt: list[tuple[str, str]] = []
    rows: dict[str, dict[bytes, bytes | None]] = defaultdict(dict)
    # A rollup is dropped before its source, and sealed after its source's rows have come.
    for section, seen in sorted(parts, key=lambda part: not part[0].layout.rollup):
        if section.is_redefined and not (section.is_dropped or section.layout.rollup):
            unbuilt += _define(transaction, section.layout)
        if section.is_dropped or seen.purges:
            copy.target.run_inside(partial(_remove, copy.target, section, seen), transaction)
        if seen.rows:
            rows[section.layout.name].update((key, new) for key, _, new in seen.rows)
    for name, changed in rows.items():
        layout = stored_layout(transaction, name)
        apply(transaction, layout, DeleteRows([key for key in changed if changed[key] is None]))
        puts = {key: row for key, row in changed.items() if row is not None}
        _put(transaction, layout, puts, batch[-1].commit.time)
    for section, _ in parts:
        if section.layout.rollup and find_layout(transaction, section.layout.name):
            _define(transaction, section.layout)
    if copy.is_whole:
        mirror(transaction, [work.commit for work in batch], source)
    time = max(copy.state.time, *(work.commit.time for work in batch))
    position = batch[-1].commit.position
    copy.next_state = replace(copy.state, position=position, time=time, unbuilt=tuple(unbuilt))


def _prepare(copy: Copy, work: Work) -> None:
    """What may take several commits, before the one that applies `work`."""
    # If this is cut short, no `until` may ask for the moment before it.
    copy.state = replace(copy.state, time=max(copy.state.time, work.commit.time))
    if any(seen.purges for _, seen in work.parts):
        # The copy cannot tell in which dropped names the source erased the tenant's changes.
        run_steps(copy, partial(trim_some, before=2**63))
    for section, seen in sorted(work.parts, key=lambda part: not part[0].layout.rollup):
        if section.is_redefined and not section.is_dropped:
            _catch_up_on_jobs(copy, section.layout)
        elif copy.backend.max_commit_rows is not None:
            _remove(copy, section, seen)


def _build_indexes(copy: Copy) -> None:
    for table, index in copy.state.unbuilt:
        layout = copy.read(partial(stored_layout, name=table))
        if index not in layout.indexes:  # A build that fails removes its index.
            raise CannotReplay
        build_index(copy, Resolver(layout, catalog_codec), index)
    if copy.state.unbuilt:
        copy.state = replace(copy.state, unbuilt=())
        copy.save()


def replay(copy: Copy, works: Iterable[Work], source: View) -> None:
    """Raises `CannotReplay` where only a fresh copy can go on."""
    definitions, limit = Definitions(source), copy.backend.max_commit_rows
    try:
        _build_indexes(copy)
        for batch in _batches(works, step_rows(copy)):
            if not batch[0].has_only_rows:
                _prepare(copy, batch[0])
            try:
                copy.write(partial(_apply, copy, batch, definitions))
            except (StoreError, ConflictError) as error:
                if limit and (batch[0].keys > limit or batch[0].size > CHUNK_BYTES):
                    raise CannotReplay from error  # The commit is too large for this engine.
                raise
            _build_indexes(copy)
    except (UniqueViolationError, EncodeError) as error:
        raise CannotReplay from error
