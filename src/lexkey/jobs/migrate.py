"""Runs a name's migrations while other programs go on using it.

One process copies the rows, in steps, to the name's next version. Meanwhile every writer notes the
rows that it changes, and each step copies those again. The step that finds nothing left to do
switches the definition over. Only the process that began a copy ever adds to it. So if a migration
is killed and its function then corrected, no row keeps what the faulty function made of it.
"""

import contextlib
import os
import time
from itertools import compress
from operator import gt

from msgspec.structs import replace

from lexkey.backends.contract import CHUNK_BYTES, View, fetch
from lexkey.catalog.definitions import StoredDefinition
from lexkey.catalog.layouts import Layout, new_layout
from lexkey.catalog.names import heartbeat_key, progress_prefix, starting_with
from lexkey.catalog.storing import find_layout
from lexkey.declare.declarations import Declaration
from lexkey.declare.migrations import Conversion, later_names, target_of
from lexkey.errors import EncodeError, LexKeyError, SchemaError, UniqueViolationError
from lexkey.jobs.leftovers import abandon_copy, clear_leftovers
from lexkey.jobs.steps import Step, read_layout, run_steps
from lexkey.rollups.copying import carry_over
from lexkey.rows.access import rows_of
from lexkey.rows.changes import DeleteRows, PutRows, Reset
from lexkey.rows.kernel import existing
from lexkey.rows.notes import changes_prefix, has_stopped, heartbeat
from lexkey.rows.refusals import key_refusal
from lexkey.rows.write import apply, save_definition
from lexkey.structures.byte_range import ByteRange, is_empty
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

PATIENCE = 2.0
"""Seconds without a step, after which another process's migration is taken to have been killed."""
_REVIVAL = (
    "it has expired, and its new time would bring it back; first call set_expiry(None, revive=...) "
    "through db[name], with True to have such rows back or False to delete them, and set the "
    "expiry again afterwards"
)


class _Copy:
    """A migrated copy of each row, beside the version that is in use.

    It has no expiry until the switch, so that a row which has expired is copied like any other.
    """

    def __init__(self, source: Layout, final: StoredDefinition, declaration: Declaration) -> None:
        self._source, self._expiry = source, new_layout(source.name, final).expiry
        self.target = target = new_layout(source.name, replace(final, expiry=None))
        self._convert = Conversion(source, target, declaration)
        # To find a row's copy again, its new key is stored under this prefix and its old key.
        self._links = target.storage_name.encode() + b"\3to"

    def _link(self, key: bytes) -> bytes:
        return self._links + key[len(self._source.keys.prefix) :]

    def remove(self, transaction: Transaction, keys: list[bytes]) -> None:
        """Delete the copies of these rows, where they have any."""
        links = existing(transaction, list(map(self._link, keys)))
        apply(transaction, self.target, DeleteRows(list(links.values())))
        transaction.delete_many(links)

    def add(self, transaction: Transaction, keys: list[bytes], values: list[bytes]) -> None:
        """Copy rows that have no copy. An error names the row, and the caller must roll back."""
        target = self.target
        new_keys, new_values = self._convert(keys, values)
        rows: dict[bytes, bytes] = {}
        for key, new_key, new_value in zip(keys, new_keys, new_values, strict=True):
            if new_key in rows:
                clash = key_refusal(target, new_key, "already has a row")
                self._convert.blame(clash, key)
                raise clash
            rows[new_key] = new_value
        try:
            if self._expiry and self._expiry.admits_naive:
                self._expiry.check(new_keys, new_values)
            apply(transaction, target, PutRows(rows, "error"))
        except (EncodeError, UniqueViolationError) as refusal:
            self._convert.blame(refusal, keys[refusal.row or 0])
            raise
        if self._source.expiry and self._expiry:
            was = self._source.expiry.expired(keys, values, now := time.time_ns())
            will_be = self._expiry.expired(new_keys, new_values, now)
            for key in compress(keys, map(gt, was, will_be)):
                self._convert.blame(revival := SchemaError(_REVIVAL), key)
                raise revival
        transaction.put_many(dict(zip(map(self._link, keys), new_keys, strict=True)), target.owner)


class _Backlog:
    """How many notes a step must take at least, so that the migration overtakes busy writers."""

    def __init__(self) -> None:
        self.notes_a_step = 0
        self._steps_behind = 0
        self._size: int | None = None

    def fell_behind(self, view: View, notes: ByteRange, taken: int) -> None:
        """A step has left notes unread. Take more at a time, unless they are getting fewer."""
        self._steps_behind += 1
        # Counting reads every note, so it is done only after 1, 2, 4, 8... such steps.
        if self._steps_behind.bit_count() == 1:
            size = view.count(*notes)
            if self._size is not None and size >= self._size:
                self.notes_a_step, self._steps_behind = 2 * taken, 0
            self._size = size


def _first_values(view: View, keys: list[bytes]) -> list[bytes | None]:
    """The values of as many of the keys as fit in one read's bytes, even if they are packed."""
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

    def __init__(self, declaration: Declaration, source: Layout, began: float) -> None:
        self._declaration, self._began = declaration, began
        self._source = source
        self._target = target_of(source, declaration)
        self._copy = _Copy(source, self._target, declaration)
        self._owner = os.urandom(8)
        self._backlog = _Backlog()

    def _beat(self, transaction: Transaction) -> None:
        # The longer the migration has run, the more a restart would cost, so the longer writers
        # wait for its next step before they take it to have been killed.
        beat = heartbeat(self._owner, PATIENCE + time.monotonic() - self._began)
        transaction.put_many({heartbeat_key(self._source.name): beat}, self._source.owner)

    def begin(self, transaction: Transaction) -> None:
        found = find_layout(transaction, self._source.name)
        if found and found.stored == self._source.stored:
            begun = replace(found.definition, migrating=self._target.migrations)
            save_definition(transaction, found.name, begun)
            self._beat(transaction)

    def _owned(self, transaction: Transaction) -> Layout | None:
        beat = transaction.get(heartbeat_key(self._source.name)) or b""
        return find_layout(transaction, self._source.name) if beat[:8] == self._owner else None

    def give_up(self, transaction: Transaction) -> None:
        if layout := self._owned(transaction):
            abandon_copy(transaction, layout)

    def _follow(self, source: Layout) -> bool:
        """Adopt the current definition. False if it has changed so that the copy is of no use."""
        if source.stored != self._source.stored:
            target = target_of(source, self._declaration)
            is_same_target = replace(target, expiry=None) == self._copy.target.definition
            if not is_same_target or source.flat.types != self._source.flat.types:
                return False
            self._source, self._target = source, target
            self._copy = _Copy(source, target, self._declaration)
        return True

    def _take_notes(
        self, transaction: Transaction, prefix: bytes, count: int
    ) -> tuple[list[bytes], bool]:
        """Delete some notes. Returns the keys of their rows, and whether more notes remain."""
        notes, _, more = transaction.read(*starting_with(prefix), False, count + 1, False)
        more, notes = more or len(notes) > count, notes[:count]
        transaction.delete_many(notes)
        return [self._source.keys.prefix + note[len(prefix) :] for note in notes], more

    def _catch_up(self, transaction: Transaction, uncopied: ByteRange, room: int) -> bool:
        """Copy the changed rows again. False if there are too many for one step."""
        source, changes = self._source, changes_prefix(self._source)
        count = max(self._backlog.notes_a_step, room)
        # Notes of changed rows whose outdated copy is gone, and whose new copy is still to be made.
        postponed = self._copy.target.storage_name.encode() + b"\3later"
        changed, is_behind = self._take_notes(transaction, changes, count)
        self._copy.remove(transaction, changed)
        due = [key for key in changed if key < uncopied.start]
        # An outdated copy may hold the key or a unique value that another row has since taken,
        # so no row is copied again until every outdated copy is gone.
        if not is_behind:
            waiting, is_behind = self._take_notes(transaction, postponed, count)
            # A postponed row has a copy already if it changed again, and was copied for that.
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
            self._backlog.fell_behind(transaction, both_kinds, count)
        return not is_behind

    def _copy_some(self, step: Step) -> bytes | None:
        transaction, source = step.transaction, self._owned(step.transaction)
        if source is None or not self._follow(source):
            self.give_up(transaction)
            return None
        uncopied = step.rest(source.keys.everything)
        room = step.room(2 + len(self._copy.target.indexes))
        resume = uncopied.start
        if self._catch_up(transaction, uncopied, room):
            if is_empty(*uncopied):
                self._switch(transaction, source)
                return None
            keys, values, more = rows_of(transaction, source).read(*uncopied, False, room, True)
            self._copy.add(transaction, keys, values)
            resume = keys[-1] + b"\0" if more else uncopied.stop or b""
        self._beat(transaction)
        return resume

    def _switch(self, transaction: Transaction, source: Layout) -> None:
        transaction.delete_range(*starting_with(progress_prefix(source.name)))
        replaced = (source.definition.migrations,)
        new = save_definition(transaction, source.name, replace(self._target, leftovers=replaced))
        functions = self._declaration.migrations[source.definition.migrations :]
        carry_over(transaction, new, later_names(source, functions))
        apply(transaction, new, Reset("migration"))

    def run(self, router: Router) -> None:
        try:
            router.write(self.begin)
            run_steps(router, self._copy_some)
        except BaseException:
            with contextlib.suppress(LexKeyError):
                router.write(self.give_up)
                clear_leftovers(router, self._source.name)
            raise


def _await_other(router: Router, layout: Layout, patience: float) -> None:
    """Return once another process's migration has ended, or has stalled and been given up."""
    key = heartbeat_key(layout.name)
    [beat], deadline = router.get_many([key]), time.monotonic() + patience
    while beat is not None and time.monotonic() < deadline:
        time.sleep(min(0.05, patience))
        if (latest := router.get_many([key])[0]) != beat:
            beat, deadline = latest, time.monotonic() + patience

    def take_over(transaction: Transaction) -> None:
        if transaction.get(key) == beat and (found := find_layout(transaction, layout.name)):
            abandon_copy(transaction, found)

    router.write(take_over)


def give_up_if_stopped(router: Router, name: str) -> None:
    """Abandon the copy that a killed migration has left, so that it can be deleted."""

    def give_up(transaction: Transaction) -> None:
        layout = find_layout(transaction, name)
        if layout and has_stopped(transaction.get(heartbeat_key(name))):
            abandon_copy(transaction, layout)

    if has_stopped(*router.get_many([heartbeat_key(name)])):
        router.write(give_up)


def migrate(router: Router, declaration: Declaration) -> None:
    """Bring the name up to the declaration's migrations. If it raises, the name is as it was."""
    patience, began = PATIENCE, time.monotonic()
    while layout := read_layout(router, declaration.name):
        declaration.check_kind(layout)
        if layout.definition.leftovers:
            clear_leftovers(router, layout.name)
        elif layout.definition.migrations == len(declaration.migrations):
            return
        elif layout.definition.migrating:
            _await_other(router, layout, patience)
            patience *= 2  # So that two slow processes cannot keep taking over from each other.
        else:
            _Attempt(declaration, layout, began).run(router)
