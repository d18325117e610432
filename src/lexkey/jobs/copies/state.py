"""What a copy stores about itself, and `Copy`, through which it is written."""

import hashlib
import os
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from lexkey.backends.contract import View
from lexkey.catalog.names import COPY_KEY, MARKER_KEY
from lexkey.catalog.storing import LogSettings
from lexkey.errors import CorruptionError, StoreError
from lexkey.jobs.copies.fill import copied_chunks
from lexkey.jobs.log import set_log
from lexkey.jobs.whole_store import is_empty
from lexkey.log.reading import Position, position_of
from lexkey.log.writing import discard_steps, settings_of
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import CODEC_ERRORS

_T = TypeVar("_T")


class State(msgspec.Struct, frozen=True, array_like=True):
    source: bytes
    """A digest of the source's secret and of the tenant."""
    position: Position | None
    """The copy's moment in the source's log, if that was on."""
    time: int
    """The time of the last commit that the copy has, in nanoseconds since 1970."""
    fingerprint: bytes = b""
    unbuilt: tuple[tuple[str, str], ...] = ()
    """The tables and indexes that the source has built, and the copy has not."""
    update: bytes = b""
    """Random, so that one update notices the commits of another."""


def fingerprint_of(view: View) -> bytes:
    """What changes if the store is written: its position or, without a log, a digest of it all."""
    if settings_of(view):
        return position_of(view).token.encode()
    digest = hashlib.sha256()
    for chunk in copied_chunks(view):
        digest.update(b"".join(map(msgspec.msgpack.encode, zip(*chunk, strict=True))))
    return digest.digest()


def _state_of(view: View) -> State | None:
    stored = view.get(COPY_KEY)
    try:
        return None if stored is None else msgspec.msgpack.decode(stored, type=State)
    except CODEC_ERRORS as error:
        raise CorruptionError(f"the copy's state is damaged: {error}") from error


def follows_a_log(view: View) -> bool:
    """Whether it is a copy that an update could go on with, from its source's log."""
    state = _state_of(view)
    return bool(state and settings_of(view) and state.fingerprint == fingerprint_of(view))


def not_a_copy(problem: str) -> StoreError:
    return StoreError(
        f"cannot update the target, because {problem}; update into an empty database instead"
    )


class Copy(Router):
    """Routes to a copy, so that any job can change it without counting as a write of its own.

    Each commit stores the `state`, and raises if anyone else has written since the one before.
    """

    def __init__(self, target: Router, state: State, *, is_whole: bool) -> None:
        super().__init__(target.engine)
        self.target, self.state = target, state
        self.next_state = state
        """What the commit in progress will store. Its work may replace this."""
        self.is_whole = is_whole
        """Whether it copies the whole store. If so, its log has only the source's entries."""
        self.log: LogSettings | None = None
        """If set, a tenant's copy gains a log like this one, which shows if it is written."""
        self._update = os.urandom(8)
        self.stored: bytes | None = None
        """What the copy holds under `COPY_KEY`."""

    def resume(self, view: View) -> None:
        """Take up the stored state. Raises unless this is an unwritten copy of the same source."""
        if (state := _state_of(view)) is None:
            raise not_a_copy("it is neither empty nor a copy that was made to be updated")
        if state.source != self.state.source:
            raise not_a_copy("it is a copy of another store, tenant or list of names")
        if view.get(MARKER_KEY) is None:  # The first copy was cut short, and has no moment.
            state = replace(state, position=None, time=0)
        elif state.fingerprint != fingerprint_of(view):
            raise not_a_copy("it has been written since it was copied")
        self.state, self.stored = state, view.get(COPY_KEY)

    def check_unwritten(self, view: View) -> None:
        if view.get(COPY_KEY) != self.stored:
            raise StoreError("another update is writing the copy; try again once it has ended")
        if settings_of(view) and fingerprint_of(view) != self.state.fingerprint:
            raise not_a_copy("it has been written since it was copied")

    def save(self) -> None:
        self.write(lambda _: None)

    def write(self, work: Callable[[Transaction], _T], shared: bool = False) -> _T:
        stored = None

        def store_state(transaction: Transaction, _: object) -> None:
            nonlocal stored
            if settings_of(transaction):
                self.next_state = replace(self.next_state, fingerprint=fingerprint_of(transaction))
            if not is_empty(transaction):  # A first copy that fails deletes all that it wrote.
                stored = msgspec.msgpack.encode(replace(self.next_state, update=self._update))
                transaction.put_many({COPY_KEY: stored}, "the copy")

        def guarded(transaction: Transaction) -> _T:
            self.check_unwritten(transaction)
            self.next_state = self.state
            result = work(transaction)
            if self.is_whole:
                discard_steps(transaction)
            elif self.log and transaction.get(MARKER_KEY) and not settings_of(transaction):
                keep, old_rows = timedelta(microseconds=self.log.rule.keep), self.log.rule.old_rows
                self.target.run_inside(partial(set_log, self.target, keep, old_rows), transaction)
            transaction.defer(store_state, None)  # This runs after the log has written its entry.
            return result

        result = self.target.write(guarded)
        self.state, self.stored = self.next_state, stored
        return result
