"""One tenant's part of the log: what its reader sees, and what its purge erases."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout, layout_of
from lexkey.catalog.resolver import is_successor
from lexkey.errors import ChangesLostError, EncodeError
from lexkey.jobs import steps as jobs
from lexkey.jobs.log import clear_some_if_off
from lexkey.jobs.selection import Filter
from lexkey.jobs.tenants import Tenant, TenantRows, decode_fields, encode_fields
from lexkey.log import entries
from lexkey.log.entries import Step, digest_of
from lexkey.log.reading import (
    Definitions,
    Position,
    Row,
    Section,
    commits_after,
    position_of,
    rows_in,
)
from lexkey.log.writing import record, settings_of
from lexkey.transactions.transaction import Transaction
from lexkey.values.equality import is_equal


def _sides(holds: Filter, rows: list[Row]) -> list[tuple[bool, bool]]:
    """Whether each row was the tenant's before, and whether it is after."""

    def side(values: list[bytes | None]) -> list[bool]:
        keys = [row[0] for row, value in zip(rows, values, strict=True) if value is not None]
        passes = iter(holds(keys, [value for value in values if value is not None]))
        return [value is not None and next(passes) for value in values]

    # A delete lacks its old row only where the key has every field that can be matched.
    olds = [b"" if old is None and new is None else old for _, old, new in rows]
    return list(zip(side(olds), side([new for _, _, new in rows]), strict=True))


class _Filters(dict[Layout, Filter | None]):
    """For each definition, what picks the tenant's rows; None if it cannot have any."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant

    def __missing__(self, layout: Layout) -> Filter | None:
        tenant, self[layout] = self.tenant, None
        if (tenant.names is None or layout.name in tenant.names) and tenant.is_in(layout):
            with suppress(EncodeError):
                self[layout] = TenantRows(layout, tenant.fields).holds
        return self[layout]


class Seen(NamedTuple):
    """What one tenant sees of a `Section`."""

    is_reset: bool
    purges: list[dict[str, Any]]
    rows: list[Row]


class Follower:
    """Reads the log as one tenant sees it. Raises as `purge` does if the tenant is in doubt."""

    def __init__(self, tenant: Tenant, view: View) -> None:
        self._fields, self._filters = tenant.fields, _Filters(tenant)
        if not tenant.is_whole_store:
            definitions = Definitions(view)
            stored = dict(definitions.current)
            # What has been dropped, or has lost the fields, is still meant while it is in the log.
            for name, earlier in definitions.retired.values():
                is_current = name in stored and tenant.is_in(layout_of(name, stored[name]))
                if not is_current and self._filters[layout_of(name, earlier)]:
                    stored[name] = earlier
            tenant.rows_among(stored)

    def _purges(self, section: Section) -> list[dict[str, Any]] | None:
        """The fields of each of the section's purges that concerns the tenant.

        None if a purge may concern it, but has values that could be another tenant's. The reader
        must not see those, so it is given a reset.
        """
        layout, concerning = section.layout, []
        if (own := encode_fields(layout, self._fields)) is None:
            return None
        own = decode_fields(layout, own)
        for purged in (decode_fields(layout, each) for each in section.purges):
            shared = own.keys() & purged.keys()
            if all(own[f] == purged[f] or is_equal(own[f], purged[f]) for f in shared):
                if len(shared) < min(len(own), len(purged)):
                    return None
                concerning.append(purged)
        return concerning

    def seen(self, section: Section) -> Seen | None:
        """A row that leaves the tenant is a delete, and one that comes to it has no old value."""
        holds, before = self._filters[section.layout], section.before
        if before is not None and (holds is None) != (self._filters[before] is None):
            # The name has gained or lost the tenant's fields, and with them any number of rows.
            return Seen(True, [], [])
        if holds is None:
            return None
        purges, rows = self._purges(section) if section.purges else [], section.rows()
        if self._fields:
            rows = [
                (key, old if was else None, new if now else None)
                for (key, old, new), (was, now) in zip(rows, _sides(holds, rows), strict=True)
                if was or now
            ]
        return Seen(section.is_reset or purges is None, purges or [], rows)


class _Eraser:
    def __init__(self, tenant: Tenant, view: View) -> None:
        self._filters, self._definitions = _Filters(tenant), Definitions(view)
        stored = self._definitions.current
        layouts = [layout_of(n, stored[n]) for n in tenant.names or stored if n in stored]
        self.covered = {e.name: e for e in layouts if self._filters[e] and not e.rollup}

    def _without_rows(self, step: Step, layout: Layout) -> list[Step]:
        holds, now = self._filters[layout], self.covered.get(step.name)
        if holds is None and now is not None:
            is_migrated = now.definition.migrations != layout.definition.migrations
            if is_migrated or not is_successor(now, layout, set(now.flat.types)):
                return [Step("reset", step.name, step.digest)]  # Any of them may be the tenant's.
            if now.flat.types.keys() - layout.flat.types.keys() <= now.flat.defaults.keys():
                holds = self._filters[now]
        if holds is None:
            return [step]
        rows = rows_in(step, layout)
        sides = _sides(holds, rows)
        if not any(map(any, sides)):
            return [step]
        puts, deletes = Step("put", step.name, step.digest), Step("delete", step.name, step.digest)
        for (key, old, new), (was, is_now) in zip(rows, sides, strict=True):
            if new is not None and not is_now:
                puts.keys.append(key)
                puts.values.append(new)
                puts.olds.append(None if was else old)
            elif not was and (old is not None or not is_now):
                deletes.keys.append(key)
                deletes.olds.append(old)
        return [each for each in (puts, deletes) if each.keys]

    def rewrite(self, steps: list[Step]) -> list[Step]:
        """The steps less the tenant's rows. Another's row that became the tenant's is deleted."""
        kept = []
        for step in steps:
            has_rows = step.kind in ("put", "delete", "block")
            layout = self._definitions.layout(step.name, step.digest)
            kept += self._without_rows(step, layout) if has_rows else [step]
        return kept


def quiet_until(tenant: Tenant, since: Position | None, view: View) -> Position | None:
    """The view's position, if the log shows that the tenant has gained no row after `since`."""
    if since is not None:
        with suppress(ChangesLostError):
            follower = Follower(tenant, view)
            sections = (each for commit in commits_after(view, since) for each in commit.sections)
            for seen in filter(None, map(follower.seen, sections)):
                if seen.is_reset or any(new is not None for _, _, new in seen.rows):
                    return None
            return position_of(view)
    return None


def log_purge(transaction: Transaction, tenant: Tenant) -> Position | None:
    """Note that the tenant has no rows left. Returns how far to erase the log, if it is on."""
    if settings_of(transaction) is None:
        return None
    transaction.exclusive = True
    eraser = _Eraser(tenant, transaction)
    record(transaction, eraser.rewrite)
    for name, layout in eraser.covered.items():
        digest = digest_of(name, layout.stored or b"")
        if (fields := encode_fields(layout, tenant.fields)) is None:
            record(transaction, Step("reset", name, digest))
        else:
            names = [field.encode() for field in fields]
            record(transaction, Step("purge", name, digest, names, [*fields.values()]))
    return position_of(transaction)


def _erase_some(tenant: Tenant, up_to: Position, track: int, step: jobs.Step) -> bytes | None:
    transaction, settings = step.transaction, settings_of(step.transaction)
    if settings is None or settings.name != up_to.log:
        return None
    eraser = _Eraser(tenant, transaction)
    for place, entry in entries.read_entries(transaction, track, int.from_bytes(step.start)):
        if place.number > up_to.tracks[track][0]:
            break
        if (kept := eraser.rewrite(entry.steps)) != entry.steps:
            step.spend(sum(len(each.keys) for each in entry.steps))
            entry.steps = kept
            transaction.delete_range(*entries.commits_range(track, place.number - 1, place.number))
            transaction.put_many(entries.pieces_of(*place, entry), entries.OWNER)
        if step.is_over:
            return place.number.to_bytes(8)
    return None


def erasing(tenant: Tenant, up_to: Position | None) -> list[jobs.Task]:
    """The tasks that take the tenant's rows out of the commits up to a position."""
    if up_to is None:
        return [clear_some_if_off]
    return [partial(_erase_some, tenant, up_to, track) for track in up_to.tracks]
