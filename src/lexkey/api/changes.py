"""`Change`, and the pages of them that `Database.changes` gives."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from lexkey.api.scan import Page
from lexkey.arguments import row_count
from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.errors import EncodeError, StoreError, TransactionError, described
from lexkey.jobs.tenant_log import Follower
from lexkey.jobs.tenants import Tenant, decode_fields
from lexkey.keys.bodies import EPOCH
from lexkey.log.reading import Commit, Position, Row, commits_after, oldest_position
from lexkey.log.waiting import wait_for_change, wait_for_change_async
from lexkey.rows.kernel import unexpired
from lexkey.transactions.router import Router
from lexkey.values.flat_row import FieldReader


class Change(NamedTuple):
    """What one commit did to one row or, for a purge or a reset, to a keyspace or table."""

    name: str
    kind: Literal["put", "delete", "purge", "reset"]
    key: tuple[Any, ...]
    """Empty for a purge or a reset."""
    row: dict[str, Any] | None
    """The flat row that was put, or the field values of a purge."""
    old: dict[str, Any] | None
    """With `old_rows`, the flat row that was replaced or deleted."""
    time: datetime
    commit: str
    """The token that goes on after this commit."""


@lru_cache(maxsize=256)
def _reader(layout: Layout) -> FieldReader:
    return layout.flat.columns(list(layout.flat.types))


def _flat_rows(layout: Layout, rows: dict[bytes, bytes]) -> dict[bytes, dict[str, Any]]:
    columns = _reader(layout)(list(rows), list(rows.values()))
    flat = (dict(zip(layout.flat.types, row, strict=True)) for row in zip(*columns, strict=True))
    return dict(zip(rows, flat, strict=True))


def _of_rows(layout: Layout, rows: list[Row], now: int, *when: Any) -> Iterator[Change]:
    keys = [key for key, _, _ in rows]
    new = _flat_rows(layout, {key: value for key, _, value in rows if value is not None})
    old = {}
    if layout.definition.log and layout.definition.log.old_rows:
        stored = {key: value for key, value, _ in rows if value is not None}
        old = _flat_rows(layout, dict(unexpired(layout, stored, now)))
    for key, parts in zip(keys, layout.keys.unpacker.unpack_many(keys), strict=True):
        kind: Any = "put" if key in new else "delete"
        yield Change(layout.name, kind, parts, new.get(key), old.get(key), *when)


def _cannot_follow(layout: Layout, purges: list[dict[str, Any]]) -> bool:
    """Whether a reader could not tell which of the rows that it holds these purges have deleted.

    That is so if a purge names a field's default. The stored rows from before the field was added
    have that value, but the reader's copies of them lack the field.
    """
    defaults = decode_fields(layout, layout.flat.defaults) if purges else {}
    return any(pair in defaults.items() for purge in purges for pair in purge.items())


def _of_commit(follower: Follower, commit: Commit) -> Iterator[Change]:
    when = None
    for section in commit.sections:
        layout = section.layout
        if layout.definition.loading or layout.rollup or not (seen := follower.seen(section)):
            continue
        is_reset = seen.is_reset or _cannot_follow(layout, seen.purges)
        if not (is_reset or seen.purges or seen.rows):
            continue
        when = when or (EPOCH + timedelta(microseconds=commit.time // 1000), commit.position.token)
        if is_reset:
            yield Change(layout.name, "reset", (), None, None, *when)
        yield from (Change(layout.name, "purge", (), each, None, *when) for each in seen.purges)
        yield from _of_rows(layout, seen.rows, commit.time, *when)


class ChangesCall:
    """One call of `changes`, which reads again each time that it has waited."""

    def __init__(
        self, router: Router, after: Any, names: Any, matching: Any, limit: Any, wait: Any
    ) -> None:
        self._router = router
        self._position = None if after == "oldest" else Position.of_token(after)
        self._tenant = Tenant(matching, names, "matching", needs_fields=False)
        self._limit = row_count("limit", limit, 1)
        if isinstance(wait, bool) or not isinstance(wait, int | float) or not wait >= 0:
            raise EncodeError(f"wait is a number of seconds, at least 0, got {described(wait)}")
        if wait and router.scope() is not None:
            raise TransactionError(
                "a transaction or snapshot never sees a later commit; wait for changes outside it"
            )
        if wait and not router.backend.sees_new_commits:
            raise StoreError(
                f"a read-only {router.backend.engine} handle shows only the moment when it was "
                "opened, so it cannot wait; call changes without wait, and open the store again "
                "for later ones"
            )
        self._deadline = time.monotonic() + min(wait, 1e9)

    def _read(self, view: View) -> Page[Change]:
        items: list[Change] = []
        position, follower = self._position or oldest_position(view), Follower(self._tenant, view)
        for commit in commits_after(view, position):
            changes = list(_of_commit(follower, commit))
            if items and len(items) + len(changes) > self._limit:
                break
            items += changes
            position = commit.position
            if len(items) >= self._limit:
                break
        self._position = position
        return Page(items, position.token)

    def _seconds_left(self, page: Page[Change]) -> float:
        return 0 if page.items else max(self._deadline - time.monotonic(), 0)

    def run(self) -> Page[Change]:
        while seconds := self._seconds_left(page := self._router.read(self._read)):
            wait_for_change(self._router, Position.of_token(page.next), seconds)
        return page

    async def run_async(self) -> Page[Change]:
        from asyncio import to_thread

        while seconds := self._seconds_left(page := await to_thread(self._router.read, self._read)):
            await wait_for_change_async(self._router, Position.of_token(page.next), seconds)
        return page
