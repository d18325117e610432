"""Runs a name's migrations while other programs go on using it.

One process copies the rows, in steps, to the name's next version. Meanwhile every writer notes the
rows that it changes, and each step copies those again. The step that finds nothing left to do
switches the definition over. Only the process that began a copy ever adds to it, so a migration
that was corrected after a kill cannot leave rows of two kinds.
"""

import contextlib
import os
import time
from functools import partial

from msgspec.structs import replace

from lexkey.backends.contract import CHUNK_BYTES, View, fetch
from lexkey.catalog.layouts import Layout, new_layout
from lexkey.catalog.names import progress_prefix, starting_with
from lexkey.catalog.storing import find_layout
from lexkey.declare.declarations import Declaration
from lexkey.declare.migrations import target_of
from lexkey.errors import LexKeyError
from lexkey.jobs.next_version import NextVersion
from lexkey.jobs.progress import heartbeat_key
from lexkey.jobs.steps import run_steps
from lexkey.jobs.versions import abandon_copy, clear_leftovers
from lexkey.rows.access import rows_of
from lexkey.rows.changes import (
    Reset,
)
from lexkey.rows.notes import changes_prefix
from lexkey.rows.write import (
    apply,
    save_definition,
)
from lexkey.structures.byte_range import NOTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

PATIENCE = 2.0
"""Seconds without a step, after which another process's migration is taken to have been killed."""
STEP_SECONDS = 0.1
"""About how long a step should keep other writers waiting."""


class _Pace:
    """How many rows a step takes: few enough not to stall writers, and enough to overtake them."""

    def __init__(self) -> None:
        self.rows = 64
        self.notes = 64
        self._steps_behind = 0
        self._backlog: int | None = None

    def took(self, rows: int, seconds: float) -> None:
        if rows:
            self.rows = max(1, min(4 * rows, int(rows * STEP_SECONDS / max(seconds, 1e-6))))

    def fell_behind(self, view: View, notes: ByteRange) -> None:
        """A step has left notes unread. Take more at a time, unless they are getting fewer."""
        self._steps_behind += 1
        # Counting reads every note, so it is done only after 1, 2, 4, 8... such steps.
        if self._steps_behind.bit_count() == 1:
            backlog = view.count(*notes)
            if self._backlog is not None and backlog >= self._backlog:
                self.notes, self._steps_behind = 2 * max(self.notes, self.rows), 0
            self._backlog = backlog


def _first_values(view: View, keys: list[bytes]) -> list[bytes | None]:
    """`get_some`, limited only by bytes. A packed name's stops after a few hundred rows."""
    values: list[bytes | None] = []
    size = 0
    for _, some in fetch(view, keys):
        values += some
        size += sum(map(len, filter(None, some)))
        if size >= CHUNK_BYTES:
            break
    return values


class _Attempt:
    """One go at building the copy. It ends early if the copy is given up or taken over."""

    def __init__(self, declaration: Declaration, source: Layout) -> None:
        self._declaration = declaration
        self._source = source
        self._target = target_of(source, declaration)
        self._built = new_layout(source.name, replace(self._target, expiry=None))
        self._copy = NextVersion(source, self._built, declaration)
        self._owner = os.urandom(8)
        self._pace = _Pace()

    def _beat(self, transaction: Transaction) -> None:
        beat = self._owner + os.urandom(8)
        transaction.put_many({heartbeat_key(self._source): beat}, self._source.owner)

    def begin(self, transaction: Transaction) -> None:
        found = find_layout(transaction, self._source.name)
        if found and found.stored == self._source.stored:
            begun = replace(found.definition, migrating=self._target.migrations)
            save_definition(transaction, found.name, begun)
            self._beat(transaction)

    def _owned(self, transaction: Transaction) -> Layout | None:
        beat = transaction.get(heartbeat_key(self._source)) or b""
        return find_layout(transaction, self._source.name) if beat[:8] == self._owner else None

    def give_up(self, transaction: Transaction) -> None:
        if layout := self._owned(transaction):
            abandon_copy(transaction, layout)

    def _follow(self, source: Layout) -> bool:
        """Take in a change to the definition. False if the rows copied so far no longer serve."""
        if source.stored != self._source.stored:
            target = target_of(source, self._declaration)
            if (source.flat.types, replace(target, expiry=None)) != (
                self._source.flat.types,
                self._built.definition,
            ):
                return False
            self._source, self._target = source, target
            self._copy = NextVersion(source, self._built, self._declaration)
        return True

    def _take_notes(self, transaction: Transaction, prefix: bytes) -> tuple[list[bytes], bool]:
        """Delete some notes. Returns the keys of their rows, and whether more notes remain."""
        count = max(self._pace.notes, self._pace.rows)
        notes, _, more = transaction.read(*starting_with(prefix), False, count + 1, False)
        more, notes = more or len(notes) > count, notes[:count]
        transaction.delete_many(notes)
        return [self._source.keys.prefix + note[len(prefix) :] for note in notes], more

    def _catch_up(self, transaction: Transaction, uncopied: ByteRange) -> bool:
        """Copy the changed rows again. False if there are too many for one step."""
        source, changes = self._source, changes_prefix(self._source)
        # Notes of changed rows whose outdated copy is gone, and whose new copy is still to be made.
        postponed = self._built.storage_name.encode() + b"\3later"
        changed, is_behind = self._take_notes(transaction, changes)
        self._copy.remove(transaction, changed)
        due = [key for key in changed if uncopied is NOTHING or key < uncopied.start]
        # An outdated copy may hold the key or a unique value that another row has since taken,
        # so none is added until all of those are gone.
        if not is_behind:
            waiting, is_behind = self._take_notes(transaction, postponed)
            # A row that changed again while it waited may have been copied ahead of its turn.
            self._copy.remove(transaction, waiting)
            due = sorted({*due, *waiting})
            values = _first_values(rows_of(transaction, source), due)
            rows = {key: row for key, row in zip(due, values, strict=False) if row is not None}
            self._copy.add(transaction, list(rows), list(rows.values()))
            due = due[len(values) :]
        skipped = len(source.keys.prefix)
        transaction.put_many({postponed + key[skipped:]: b"" for key in due}, source.owner)
        if is_behind := is_behind or bool(due):
            both_kinds = ByteRange(changes, starting_with(postponed).stop)
            self._pace.fell_behind(transaction, both_kinds)
        return not is_behind

    def step(self, transaction: Transaction, uncopied: ByteRange, most: int) -> ByteRange | None:
        source = self._owned(transaction)
        if source is None or not self._follow(source):
            self.give_up(transaction)
            return None
        self._beat(transaction)
        if not self._catch_up(transaction, uncopied):
            return uncopied
        if uncopied is not NOTHING:
            count = min(self._pace.rows, max(most // (2 + len(self._built.indexes)), 1))
            started = time.monotonic()
            keys, values, more = rows_of(transaction, source).read(*uncopied, False, count, True)
            self._copy.add(transaction, keys, values)
            self._pace.took(len(keys), time.monotonic() - started)
            return uncopied.after(keys[-1]) if more else NOTHING
        transaction.delete_range(*starting_with(progress_prefix(source.name)))
        replaced = (source.definition.migrations,)
        new = save_definition(transaction, source.name, replace(self._target, leftovers=replaced))
        apply(transaction, new, Reset("migration"))
        return None

    def run(self, router: Router) -> None:
        try:
            router.write(self.begin)
            run_steps(router, self.step, self._source.keys.everything)
        except BaseException:
            with contextlib.suppress(LexKeyError):
                router.write(self.give_up)
                clear_leftovers(router, self._source.name)
            raise


def _await_other(router: Router, layout: Layout, patience: float) -> None:
    """Return once another process's migration has ended, or has stalled and been given up."""
    key = heartbeat_key(layout)
    [beat], deadline = router.get_many([key]), time.monotonic() + patience
    while beat is not None and time.monotonic() < deadline:
        time.sleep(min(0.05, patience))
        if (latest := router.get_many([key])[0]) != beat:
            beat, deadline = latest, time.monotonic() + patience

    def take_over(transaction: Transaction) -> None:
        if transaction.get(key) == beat and (found := find_layout(transaction, layout.name)):
            abandon_copy(transaction, found)

    router.write(take_over)


def migrate(router: Router, declaration: Declaration) -> None:
    """Bring the name up to the declaration's migrations. If it raises, the name is as it was."""
    patience = PATIENCE
    while layout := router.read(partial(find_layout, name=declaration.name)):
        declaration.check_kind(layout)
        if layout.definition.leftovers:
            clear_leftovers(router, layout.name)
        elif layout.definition.migrations == len(declaration.migrations):
            return
        elif layout.definition.migrating:
            _await_other(router, layout, patience)
            patience *= 2  # So that two slow processes cannot keep taking over from each other.
        else:
            _Attempt(declaration, layout).run(router)
