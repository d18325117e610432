"""`copy_to`: decides whether a target is filled, merged into, replayed to, or made afresh."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any

import msgspec
from msgspec.structs import replace

from lexkey.backends.contract import View
from lexkey.backends.memory import MemoryBackend
from lexkey.catalog.names import MARKER_KEY
from lexkey.catalog.storing import read_marker
from lexkey.errors import ChangesLostError, EncodeError, StoreError, TransactionError, described
from lexkey.jobs.copies.afresh import clear_staged, finish_switch, replace_with
from lexkey.jobs.copies.fill import check_packed_keys, copy_all, copy_tenant
from lexkey.jobs.copies.replay import CannotReplay, finish_copied_jobs, replay, work_of
from lexkey.jobs.copies.state import Copy, State, fingerprint_of, not_a_copy
from lexkey.jobs.tenant_log import Follower
from lexkey.jobs.tenants import Tenant
from lexkey.jobs.whole_store import is_empty, prepare_copy, refuse_partial_copy
from lexkey.keys.bodies import EPOCH, MICROSECOND
from lexkey.log import entries
from lexkey.log.reading import Commit, Position, commits_after, position_of
from lexkey.log.writing import settings_of
from lexkey.rows.changes import OnConflict
from lexkey.transactions.engine import Engine
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_NEVER = 2**63


def _nanoseconds(until: Any) -> int:
    """The last nanosecond that `until` covers, since `Change.time` has only microseconds."""
    if until is None:
        return _NEVER
    if not isinstance(until, datetime) or until.utcoffset() is None:
        raise EncodeError(f"until is a datetime with a time zone, got {described(until)}")
    return (until - EPOCH) // MICROSECOND * 1000 + 999


def _text(time: int) -> str:
    return (EPOCH + time // 1000 * MICROSECOND).isoformat()


class _Copying:
    """One call, on one view of the source."""

    def __init__(self, router: Router, target: Router, tenant: Tenant, source: View) -> None:
        self._router, self._tenant, self._source = router, tenant, source
        self._marker, self._follower = read_marker(source.get(MARKER_KEY)), Follower(tenant, source)
        meant = sorted(tenant.fields.items()), sorted(set(tenant.names or ()))
        identity = hashlib.sha256(self._marker.secret + msgspec.json.encode(meant, enc_hook=repr))
        self._latest = State(identity.digest(), None, router.now())
        if self._marker.log:
            time = max((head.time for head in entries.read_heads(source).values()), default=0)
            self._latest = State(identity.digest(), position_of(source), time)
        self._copy = Copy(target, self._latest, is_whole=tenant.is_whole_store)

    def fill(self) -> None:
        copy = self._copy
        if copy.is_whole:
            copy.state = replace(self._latest, fingerprint=fingerprint_of(self._source))
            copy_all(self._router, copy, self._source)
        else:
            copy_tenant(self._router, copy, self._tenant, "error", self._source)
            copy.state = replace(copy.state, fingerprint=copy.read(fingerprint_of))
            copy.save()

    def _afresh(self) -> None:
        def take(new: View) -> None:
            check_packed_keys(self._router, self._copy.backend, new)
            replace_with(self._copy, new, replace(self._latest, fingerprint=fingerprint_of(new)))

        if self._copy.is_whole:
            return take(self._source)
        # A log that the copy gained now would leave its keys among those that replace the copy's.
        self._copy.log = None
        with closing(Engine(MemoryBackend(), self._copy.engine.timeout)) as engine:
            copy_tenant(self._router, rows := Router(engine), self._tenant, "error", self._source)
            rows.read(take)
        self._copy.log = self._marker.log

    def _next_place(self, track: int, after: int) -> entries.Place | None:
        return next(entries.read_places(self._source, track, after), None)

    def _commits(self) -> Iterator[Commit]:
        position, log = self._copy.state.position, self._marker.log
        if position is None or log is None or position.log != log.name:
            raise CannotReplay
        try:
            yield from commits_after(self._source, position)
        except ChangesLostError as error:
            for track, head in entries.read_heads(self._source).items():
                number, _ = position.tracks.get(track, (0, b""))
                place = self._next_place(track, number)
                if number < head.number and (place is None or place.number > number + 1):
                    raise CannotReplay from error  # The next commit has been trimmed.
            raise not_a_copy("it has commits that this store lacks") from error

    def _unreachable(self, until: int, stop: int | None) -> StoreError:
        """`stop` is the first time that the log does not reach from the copy's own."""
        start, latest = self._copy.state.time, _text(self._latest.time)
        times = f"any time from {latest} on"
        if stop is None:
            times = f"any time from {_text(start)} on"
        elif stop > start:
            times = f"a time from {_text(start)} and before {_text(stop)}, or {times}"
        return StoreError(
            f"the copy cannot be brought to {_text(until)}, only to {times}. A copy goes only "
            "forwards, and only while the store's log (set_log) has each change since"
        )

    def _check_reachable(self, until: int) -> None:
        start, stop = self._copy.state.time, None
        try:
            for commit in self._commits():
                if commit.time > until >= start:
                    return
                stop = commit.time
                work_of(self._follower, commit)
            if until >= start:
                return
        except CannotReplay:
            raise self._unreachable(until, stop or start) from None
        raise self._unreachable(until, None)

    def _start_with_the_log(self, until: int) -> None:
        """An empty target can reach the past if the log has all that the store has ever held."""
        places = (self._next_place(track, 0) for track in entries.read_heads(self._source))
        time = min((place.time for place in places if place), default=_NEVER)
        log, copy = self._marker.log, self._copy
        copy.state = replace(self._latest, position=log and Position(log.name, {}), time=time)
        self._check_reachable(until)
        if copy.is_whole:
            marker = {MARKER_KEY: self._source.get(MARKER_KEY) or b""}
            copy.write(lambda transaction: transaction.put_many(marker, "the copy"))

    def update(self, until: int) -> None:
        if not self._marker.secret:
            raise StoreError(
                "only a store with keyspaces or tables has copies that can be updated, and one "
                "from before version 0.3 must first be opened for writing; or copy without update"
            )
        copy, is_past = self._copy, until < self._latest.time
        copy.log = self._marker.log
        if not copy.read(is_empty):
            finish_switch(copy.target)
            copy.read(copy.resume)
            if is_past:
                self._check_reachable(until)
            clear_staged(copy)
        elif is_past:
            self._start_with_the_log(until)
        else:
            self.fill()
            return finish_copied_jobs(copy)
        commits = takewhile(lambda commit: commit.time <= until, self._commits())
        try:
            replay(copy, map(partial(work_of, self._follower), commits), self._source)
        except CannotReplay:
            if is_past:
                raise self._unreachable(until, copy.state.time) from None
            self._afresh()
        finish_copied_jobs(copy)
        if copy.log and not copy.read(settings_of):  # A tenant's fresh copy has yet to gain one.
            copy.save()


def copy_to(
    router: Router, target: Router, tenant: Tenant, update: Any, until: Any, on_conflict: OnConflict
) -> None:
    time = _nanoseconds(until)
    if tenant.is_whole_store:
        refuse_partial_copy(router)
    prepare_copy(router, target)

    def copy_from(source: View) -> None:
        is_in_block = isinstance(source, Transaction) or target.scope() is not None
        if update or until is not None:
            if is_in_block:
                raise TransactionError("a copy cannot be updated inside a transaction block")
            if not (update or target.read(is_empty)):
                raise StoreError("until needs an empty database, or update=True")
            _Copying(router, target, tenant, source).update(time)
        elif not is_in_block and settings_of(source) and target.read(is_empty):
            _Copying(router, target, tenant, source).fill()  # So that it can be updated later.
        elif tenant.is_whole_store:
            if isinstance(source, Transaction) and source.has_writes and settings_of(source):
                raise TransactionError(
                    "the log gets a transaction's writes only as it commits, so this copy's log "
                    "would lack them; copy after the block"
                )
            copy_all(router, target, source)
        else:
            copy_tenant(router, target, tenant, on_conflict, source)

    router.read(copy_from)
