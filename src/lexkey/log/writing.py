"""`Log`, the maintainer that writes each commit's entry; and the trimming of old entries."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Self, cast

from msgspec.structs import replace

from lexkey.backends.contract import View, Writer
from lexkey.catalog.definitions import StoredDefinition, encode_definition
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import MARKER_KEY, definition_key
from lexkey.catalog.storing import LogSettings, read_marker, store_log_settings
from lexkey.log import entries
from lexkey.log.entries import OWNER, RETIRED, Entry, Head, Retired, Step, digest_of, encode
from lexkey.rows.changes import Columns, DeleteRange, DeleteRows, Purge, PutRows, Reset, Run
from lexkey.rows.kernel import existing
from lexkey.rows.maintainer import Maintainer, Write
from lexkey.rows.write import attach
from lexkey.transactions.transaction import Transaction

_TRIMMED_AT_ONCE = 100
"""Commits may be large, and the write that trims them should stay quick."""
_TRIMS_IN_A_PERIOD = 16


def settings_of(view: View) -> LogSettings | None:
    return read_marker(view.get(MARKER_KEY)).log


def save_settings(transaction: Transaction, settings: LogSettings | None) -> None:
    """Store the settings, and make the next commit of each track read them again."""
    store_log_settings(transaction, settings)
    for track, head in entries.read_heads(transaction).items() if settings else ():
        transaction.put_many({entries.head_key(track): encode(replace(head, due=0))}, OWNER)


def trim(
    transaction: Transaction, track: int, head: Head, before: int, extra: int = 0
) -> int | None:
    """Delete some of a track's commits that are older than `before`; `extra` raises how many.

    Returns the time of the oldest that is left, if any, and notes in `head` how far it came.
    """
    last, oldest = head.trimmed, None
    for count, place in enumerate(entries.read_places(transaction, track, head.trimmed)):
        if place.time >= before or count == _TRIMMED_AT_ONCE + extra:
            oldest = place.time
            break
        last = place.number
    if last > head.trimmed:
        transaction.delete_range(*entries.commits_range(track, head.trimmed, last))
        head.trimmed = last
    return oldest


def _tidy(transaction: Transaction, track: int, head: Head, now: int) -> None:
    """Trim this track, and any that its writers have left; then plan the next time."""
    if (settings := settings_of(transaction)) is None:
        raise entries.damaged("a definition has it, and the store's marker does not")
    keep = settings.rule.keep * 1000
    heads = entries.read_heads(transaction).items()
    idle = {other: each for other, each in heads if other != track and each.time < now - keep}
    left = [trim(transaction, *each, now - keep) for each in (idle | {track: head}).items()]
    oldest = min(filter(None, left), default=now)
    head.due = 0 if oldest < now - keep else min(now + keep // _TRIMS_IN_A_PERIOD, 2**63 - 1)
    head.epoch = settings.epoch


def retire(transaction: Transaction, name: str, stored: bytes) -> None:
    """Keep a definition for the entries that name it."""
    heads = {track: head.number for track, head in entries.read_heads(transaction).items()}
    retired = encode(Retired(name, stored, heads))
    transaction.put_many({RETIRED + digest_of(name, stored): retired}, OWNER)


def forget_definitions(transaction: Transaction) -> None:
    """Delete the retired definitions whose entries have all been trimmed."""
    oldest = [
        place
        for track, head in entries.read_heads(transaction).items()
        for place in islice(entries.read_places(transaction, track, head.trimmed), 1)
    ]
    for digest, retired in entries.read_retired(transaction).items():
        if all(place.number > retired.heads.get(place.track, 0) + 1 for place in oldest):
            transaction.delete_many([RETIRED + digest])


def _append(transaction: Transaction, steps: list[Step]) -> None:
    track, moment = cast(Writer, transaction.stored).track()
    key = entries.head_key(track)
    stored, now = transaction.get(key), time.time_ns()
    head = Head() if stored is None else entries.decode(Head, stored)
    if now >= head.due:
        _tidy(transaction, track, head, now)
    entry = Entry(head.stamp, os.urandom(4), (head.epoch, moment), steps)
    head.number, head.stamp, head.time = head.number + 1, entry.stamp, max(now, head.time)
    pairs = entries.pieces_of(track, head.number, head.time, entry)
    pairs[key] = encode(head)
    transaction.put_many(pairs, OWNER)


Pending = Step | Callable[[list[Step]], list[Step]]
"""A step, or a rewrite of the commit's steps so far."""


def _commit(transaction: Transaction, pending: list[Pending]) -> None:
    steps: list[Step] = []
    for item in pending:
        if isinstance(item, Step):
            steps.append(item)
        else:
            steps = item(steps)
    if steps:
        _append(transaction, steps)
        if transaction.exclusive:  # Every commit that changes a definition is exclusive.
            forget_definitions(transaction)


def record(transaction: Transaction, item: Pending) -> None:
    transaction.defer(_commit, item)


def discard_steps(transaction: Transaction) -> None:
    """Leave all that the transaction has done so far out of the log."""
    record(transaction, lambda _: [])


def keeps_old_rows(layout: Layout) -> bool:
    """Whether the log has the name's old rows: if they were asked for, or if it holds records.

    A reader may select by any field of a record, and must hear of a row that stops matching.
    """
    rule, flat = layout.definition.log, layout.flat
    if flat.value_name is None or (rule and rule.old_rows):
        return True
    return any(each.members for each in flat.types[flat.value_name].alternatives)


class Log(Maintainer):
    """It notes a step for each change, and writes them as one entry just before the commit."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        assert layout.stored is not None
        self._name, self._digest = layout.name, digest_of(layout.name, layout.stored)
        self.needs_old_rows = keeps_old_rows(layout)

    @classmethod
    def of(cls, layout: Layout) -> Iterable[Self]:
        is_logged = layout.definition.log and not (layout.definition.loading or layout.rollup)
        return [cls(layout)] if is_logged else []

    @classmethod
    def redefine(
        cls, transaction: Transaction, name: str, after: StoredDefinition | None
    ) -> StoredDefinition | None:
        settings = settings_of(transaction)
        if after is not None:
            after = replace(after, log=settings and settings.rule)
        if settings is None:
            return after
        before, stored = transaction.get(definition_key(name)), after and encode_definition(after)
        if before != stored:
            if before is not None:
                retire(transaction, name, before)
            digests = [digest_of(name, each) for each in (stored, before) if each is not None]
            record(transaction, Step("define" if stored else "drop", name, digests[0], digests[1:]))
        return after

    def put(self, write: Write, new: PutRows, old: Mapping[bytes, bytes]) -> None:
        if rows := new.rows:
            olds = [*map(old.get, rows)] if old and self.needs_old_rows else []
            step = Step("put", self._name, self._digest, [*rows], [*rows.values()], olds)
            write.transaction.defer(_commit, step)

    def takes_columns(self, write: Write, columns: Columns) -> bool:
        return True

    def put_columns(self, write: Write, columns: Columns, runs: Sequence[Run]) -> None:
        prefix = self.layout.block_prefix
        for _, stop in runs:
            key = prefix + columns.keys[stop - 1][len(prefix) :]
            block = write.transaction.get(key) or b""
            record(write.transaction, Step("block", self._name, self._digest, [key], [block]))

    @staticmethod
    def _is_itemised(change: DeleteRows | DeleteRange) -> bool:
        """A purge in one commit has a step of its own, and sweeps follow from the definition."""
        cause = change.cause
        return not cause.is_atomic if isinstance(cause, Purge) else cause == "delete"

    def delete(self, write: Write, rows: DeleteRows) -> None:
        if not self._is_itemised(rows):
            return
        keys = rows.keys
        if not rows.values and type(write.change) is DeleteRows:
            # Deleting an absent row conflicts with no put of it, so the two would have no order.
            keys = list(existing(write.rows, keys))
        if keys:
            olds: list[bytes | None] = [*(rows.values or ())] if self.needs_old_rows else []
            record(write.transaction, Step("delete", self._name, self._digest, [*keys], [], olds))

    def delete_range(self, write: Write, change: DeleteRange) -> Maintainer | None:
        return self if self._is_itemised(change) else None

    def reset(self, write: Write, change: Reset) -> None:
        transaction = write.transaction
        if change.cause == "copy":
            # The log came along. The next commits may be timed by another engine, or by none.
            has_tracks = set(entries.read_heads(transaction)) - {0}
            if (settings := settings_of(transaction)) and has_tracks:
                save_settings(transaction, replace(settings, epoch=settings.epoch + 1))
        elif not change.puts:  # Puts only strip a dropped field, which readers no longer see.
            record(transaction, Step("reset", self._name, self._digest))


attach(Log)
