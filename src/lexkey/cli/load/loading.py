"""Commits a stream of rows, and knows at every moment how many are stored."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from lexkey import Database, EncodeError, UniqueViolationError
from lexkey.cli import interrupts
from lexkey.cli.failure import Failure
from lexkey.cli.load.sources import ROWS_AT_ONCE, Input, Source
from lexkey.cli.terminal import counted
from lexkey.cli.values.building import nature_of

REFUSALS = EncodeError, UniqueViolationError


def refused(message: str, refusal: Exception, key: Iterable[str]) -> Failure:
    """The error for a row that the store refused. `message` is from `Source.blame`."""
    if isinstance(refusal, UniqueViolationError) and refusal.index is None:
        message += f" in {', '.join(key)}; use --on-conflict replace or ignore to keep one row"
    return Failure(message)


class Load:
    """One load into a name that exists. Its counts are of committed rows, even after Ctrl-C."""

    def __init__(self, db: Database, name: str, on_conflict: str, batch_size: int | None) -> None:
        self._db, self._name, self._on_conflict = db, name, on_conflict
        self._batch_size = batch_size
        self.read = 0
        self.repeats = 0
        """The rows whose key was stored already, or came earlier in the file."""
        self._is_committing = False

    def _count_absent(self, keys: list[Any]) -> int:
        values = self._target.get_many(keys)
        absent = [key for key, value in zip(keys, values, strict=True) if value is None]
        last = self._definition.fields[-1]
        if self._definition.kind == "keyspace" and nature_of(last.type).nullable:
            return sum(key not in self._target for key in absent)  # None may be the value.
        return len(absent)

    def _put_counting(self, source: Source, run: Any) -> int:
        # Most runs repeat no key, and a write that refuses repeats shows that at little cost.
        try:
            source.put(self._target, run, "error")
            return 0
        except UniqueViolationError:
            if self._on_conflict == "error":
                raise
        new = self._count_absent(source.keys(self._definition, run))
        source.put(self._target, run, self._on_conflict)
        return len(run) - new

    def _put(self, source: Source, run: Any, before: int) -> int:
        """Returns the number of repeats."""
        try:
            return self._put_counting(source, run)
        except REFUSALS as refusal:
            if not len(run):
                raise
            if len(run) == 1:
                key = [field.name for field in self._definition.key]
                raise refused(source.blame(run, before + 1, refusal), refusal, key) from None
        # A refused write changes nothing, so halving finds the first row at fault.
        half = len(run) // 2
        return self._put(source, run[:half], before) + self._put(source, run[half:], before + half)

    def _commit(self, source: Source, runs: Iterator[Any] | list[Any]) -> None:
        with ExitStack() as to_the_end:

            def put_all() -> tuple[int, int]:
                self._is_committing = False
                read, repeats = self.read, self.repeats
                for run in runs:
                    repeats += self._put(source, run, read)
                    read += len(run)
                # Ctrl-C in the commit would leave it unknown whether the rows are stored.
                to_the_end.enter_context(interrupts.postponed())
                self._is_committing = True
                return read, repeats

            if isinstance(runs, list):
                counts = self._db.transact(put_all)
            else:  # A stream cannot be read again, so a conflict cannot be retried.
                with self._db.transaction():
                    counts = put_all()
            self.read, self.repeats = counts
            self._is_committing = False

    def run(self, file: Input) -> None:
        self._target, self._definition = self._db[self._name], self._db.describe(self._name)
        with file.source(self._definition) as source:
            if self._batch_size is None:
                self._commit(source, source.runs(ROWS_AT_ONCE))
                return
            # A batch is read before its transaction, so that a slow pipe holds up no other writer.
            for run in source.runs(self._batch_size):
                self._commit(source, [run])

    def outcome(self) -> str:
        """What a load that has stopped early has done."""
        written = self.read - self.repeats * (self._on_conflict == "ignore")
        rows = f"{counted(written, 'row')} {'was' if written == 1 else 'were'} written"
        if self._is_committing:
            # A server that does not answer may still have committed.
            return f"{rows} before the commit that failed"
        return rows if written else "nothing was written"
