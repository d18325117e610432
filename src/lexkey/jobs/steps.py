"""The one runner of jobs, which are too long for one commit and so take a series of steps.

A job is a list of tasks. A task deals with some keys from `Step.start` on, and returns the key
from which to go on, or None once it has finished. That key is the job's whole state: the runner
holds it between steps, and `resumable` stores it as well.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable

from lexkey.backends.contract import View, walk
from lexkey.catalog.definitions import StoredTable
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import heartbeat_key, progress_prefix, starting_with
from lexkey.catalog.storing import find_layout
from lexkey.rows.access import rows_of
from lexkey.rows.write import touch
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

STEP_ROWS = 10_000
"""The most keys that a step writes, however quick it is."""
STEP_SECONDS = 0.1
"""About how long a step may keep other writers waiting."""
_FIRST_ROWS, _GROWTH = 64, 16

# What a step's size is divided by, and whether it is exclusive, as it meets more conflicts.
_TACTICS = ((1, False), (4, False), (16, False), (4, True))


class Step:
    """One commit of a job: where its task starts, and how much it may still do."""

    def __init__(self, transaction: Transaction, keys: int, rows: int, seconds: float) -> None:
        self.transaction = transaction
        self.start = b""
        """What the task returned in the step before, or empty in its first."""
        self.spent = 0
        """How many rows the task has dealt with in this step."""
        self._keys, self._rows = keys, rows
        self._deadline = time.monotonic() + seconds

    def rest(self, keys: ByteRange) -> ByteRange:
        """What is left of a range; all of it, if the task walked other keys in the step before."""
        is_inside = keys.start <= self.start and (keys.stop is None or self.start <= keys.stop)
        return ByteRange(self.start, keys.stop) if is_inside else keys

    def room(self, keys_a_row: int = 1) -> int:
        """How many more rows the task may take. It is at least one, so that every step advances."""
        return max(min(self._rows, self._keys // keys_a_row), 1)

    def spend(self, rows: int, keys_a_row: int = 1) -> None:
        self.spent += rows
        self._rows -= rows
        self._keys -= rows * keys_a_row
        if self._keys < keys_a_row:  # No further row fits.
            self._keys = 0

    def take(
        self, view: View, keys: ByteRange, *, keys_a_row: int = 1, with_values: bool = False
    ) -> tuple[list[bytes], list[bytes], bytes | None]:
        """Read and spend as much of a range as fits: its keys, its values, and where to go on."""
        found, values, more = view.read(*self.rest(keys), False, self.room(keys_a_row), with_values)
        self.spend(len(found), keys_a_row)
        return found, values, found[-1] + b"\0" if more else None

    @property
    def is_over(self) -> bool:
        return self._rows < 1 or self._keys < 1 or time.monotonic() > self._deadline


Task = Callable[[Step], bytes | None]


def step_rows(router: Router) -> int:
    """The most keys that one step should write."""
    return min(STEP_ROWS, router.backend.max_commit_rows or STEP_ROWS)


def read_layout(router: Router, name: str) -> Layout | None:
    return router.read(lambda view: find_layout(view, name))


class _Job:
    def __init__(self, router: Router, tasks: list[Task], most_rows: int) -> None:
        self._router, self._tasks, self._most_rows = router, tasks, most_rows
        self._task, self._start = 0, b""
        self._size = min(_FIRST_ROWS, step_rows(router))
        # Where writers overlap, none waits for a step, and each request takes longer.
        self._seconds = STEP_SECONDS * (1 if router.backend.single_writer else 10)
        self._overhead = 0.0
        self._conflicts = 0
        self.spent: Counter[int] = Counter()
        """For each task's position, the rows that its committed steps have dealt with."""

    def _attempt(self, transaction: Transaction) -> tuple[int, bytes, Counter[int]]:
        """Run tasks until the step is over. Returns where the next starts, and what each spent."""
        divisor, is_exclusive = _TACTICS[min(self._conflicts, len(_TACTICS) - 1)]
        self._conflicts += 1
        transaction.exclusive |= is_exclusive
        size, began = max(self._size // divisor, 1), time.monotonic()
        step = Step(transaction, size, self._most_rows, self._seconds)
        position, start = self._task, self._start
        spent: Counter[int] = Counter()
        while position < len(self._tasks):
            step.start, step.spent = start, 0
            resume = self._tasks[position](step)
            spent[position] = step.spent
            position, start = (position + 1, b"") if resume is None else (position, resume)
            if resume is not None or step.is_over:
                break
        self._resize(size, time.monotonic() - began)
        return position, start, spent

    def _resize(self, size: int, seconds: float) -> None:
        """Size the next step by how long this one took, for tasks that cannot watch the clock."""
        if size == 1:
            # No step can be quicker. Without this allowance, steps on a slow machine would stay
            # at one row, and spend all their time on what each costs anyway.
            self._overhead = 2 * seconds
        fitting = int(size * (self._seconds + self._overhead) / max(seconds, 1e-6))
        self._size = max(min(fitting, _GROWTH * size, step_rows(self._router)), 1)

    def advance(self) -> bool:
        """Commit one step. False once the job has finished."""
        self._task, self._start, spent = self._router.write(self._attempt)
        self.spent.update(spent)
        # The next step starts with the tactic before the one that succeeded, so that steps grow
        # back to their full size once other writers are quiet.
        self._conflicts = max(min(self._conflicts, len(_TACTICS)) - 2, 0)
        return self._task < len(self._tasks)


def run_steps(router: Router, *tasks: Task, most_rows: int | None = None) -> list[int]:
    """Finish each task in turn, and return how many rows each has spent. Short ones share a commit.

    A step that conflicts is run again, so a task must change nothing but its transaction. Busy
    writers cannot starve the job: such a step shrinks, and at last shuts them out.
    """
    job, is_running = _Job(router, list(tasks), most_rows or sys.maxsize), bool(tasks)
    while is_running:
        is_running = job.advance()
    return [job.spent[position] for position in range(len(tasks))]


def run_at_once(transaction: Transaction, task: Task) -> None:
    """Finish a task in one transaction, however long that takes."""
    start: bytes | None = b""
    while start is not None:
        step = Step(transaction, STEP_ROWS, STEP_ROWS, float("inf"))
        step.start = start
        start = task(step)


def progress_key(layout: Layout, job: str) -> bytes:
    return progress_prefix(layout.name) + job.encode()


def resumable(progress: bytes, task: Task) -> Task:
    """Store a task's place under a key, so that any process can carry it on, even after a kill.

    What is stored is the last key dealt with, so the task must return that key followed by NUL.
    """

    def resume(step: Step) -> bytes | None:
        last = step.transaction.get(progress)
        step.start = last + b"\0" if last else b""
        if (start := task(step)) is None:
            step.transaction.delete_many([progress])
        else:
            step.transaction.put_many({progress: start[:-1]}, "a job's progress")
        return start

    return resume


def next_rows(step: Step, layout: Layout) -> tuple[dict[bytes, bytes], bytes | None]:
    """A step's worth of a name's rows, for a task that visits them all; and where it goes on."""
    transaction, everything = step.transaction, layout.keys.everything
    keys, values, resume = step.take(rows_of(transaction, layout), everything, with_values=True)
    rows = dict(zip(keys, values, strict=True))
    if not transaction.backend.single_writer:
        # Only writes conflict, and a row that changed meanwhile would leave the job's work stale.
        touch(transaction, layout, rows)
    return rows, resume


def clear_some(
    step: Step, ranges: Iterable[ByteRange], delete: Callable[[list[bytes]], None] | None = None
) -> bytes | None:
    """Delete a step's worth of the keys in some ranges. Returns None only if they are all empty.

    Other writers may add keys to the part that earlier steps cleared. So it starts again at the
    end, until a single step has been through every range.
    """
    transaction = step.transaction
    for keys in sorted(ranges):
        rest = keys.within(ByteRange(step.start, None))
        found, _, more = transaction.read(*rest, False, step.room(), False)
        (delete or transaction.delete_many)(found)
        step.spend(len(found))
        if more:
            return found[-1] + b"\0"
    return b"" if step.start else None


def rewind_past_deleted_rows(transaction: Transaction, layout: Layout) -> None:
    """Move the stored places of jobs back to rows that exist, so that none keeps a deleted key."""
    definition = layout.definition
    names = list(definition.rollups)  # The place of a rollup's build is a key of its source.
    if isinstance(definition, StoredTable) and (
        definition.dropping or any(index.building for index in definition.indexes.values())
    ):
        names.append(layout.name)
    places: dict[bytes, bytes] = {}
    for name in names:
        for chunk in walk(transaction, *starting_with(progress_prefix(name))):
            places.update(zip(*chunk, strict=True))
    places.pop(heartbeat_key(layout.name), None)  # It holds no row's key.
    for progress, last in places.items():
        passed = layout.keys.everything.start, last + b"\0"
        survivor, _, _ = rows_of(transaction, layout).read(*passed, True, 1, False)
        if survivor:  # Written even if it is unchanged, to conflict with a purge of that row.
            transaction.put_many({progress: survivor[0]}, layout.owner)
        else:
            transaction.delete_many([progress])
