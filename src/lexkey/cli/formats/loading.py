"""Commits a stream of rows, and knows at every moment how many are stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

import lexkey
from lexkey import Database, EncodeError, UniqueViolationError
from lexkey.cli import interrupts
from lexkey.cli.display.terminal import counted
from lexkey.cli.failure import Failure
from lexkey.cli.formats.rows import Rows

_ROWS_AT_ONCE = 4096
_REFUSALS = EncodeError, UniqueViolationError


class Source(ABC):
    """A file's rows. A run of them is anything that has a length and can be sliced."""

    @abstractmethod
    def runs(self, size: int) -> Iterator[Any]:
        """All the rows, `size` at a time."""

    @abstractmethod
    def put(self, run: Any) -> None: ...

    @abstractmethod
    def blame(self, row: Any, number: int, refusal: Exception) -> str:
        """Where and why the store refused the `number`th row, which comes as a run of one."""


class Lines(Source):
    """Items with the numbers of their lines."""

    def __init__(self, db: Database, name: str, lines: Iterator[tuple[int, Any]]) -> None:
        self._target, self._definition = db[name], db.describe(name)
        self._lines = lines

    def runs(self, size: int) -> Iterator[list[tuple[int, Any]]]:
        while run := list(islice(self._lines, size)):
            yield run

    def put(self, run: Sequence[tuple[int, Any]]) -> None:
        self._target.put_many([item for _, item in run])

    def blame(self, row: Sequence[tuple[int, Any]], number: int, refusal: Exception) -> str:
        [(line, item)] = row
        values = Rows(self._definition).fields_of(item)
        # The store refuses a value or a record as a whole, so try it with each field alone.
        with lexkey.open(":memory:") as trial:
            for position, field in enumerate(self._definition.fields):
                if self._definition.kind == "keyspace" and field in self._definition.key:
                    continue
                try:
                    keyspace = trial.keyspace(str(position), key={"n": int}, value=field.type)
                    keyspace.put(0, values[field.name])
                except EncodeError as error:
                    cause = str(error).removeprefix(f"keyspace '{position}': ")
                    return f"line {line}: field {field.name!r}: {cause}"
        return f"line {line}: {refusal}"


class Load:
    """One load. `written` counts committed rows, and stays true through Ctrl-C."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.written = 0
        self._is_committing = False

    def _put(self, source: Source, run: Any, before: int) -> None:
        try:
            source.put(run)
        except _REFUSALS as refusal:
            if len(run) == 1:
                raise Failure(source.blame(run, before + 1, refusal)) from None
            # A refused write changes nothing, so halving finds the first row at fault.
            half = len(run) // 2
            self._put(source, run[:half], before)
            self._put(source, run[half:], before + half)

    def _commit(self, source: Source, runs: Iterator[Any] | list[Any]) -> None:
        with ExitStack() as to_the_end:

            def put_all() -> int:
                self._is_committing = False
                count = self.written
                for run in runs:
                    self._put(source, run, count)
                    count += len(run)
                # Ctrl-C in the commit would leave it unknown whether the rows are stored.
                to_the_end.enter_context(interrupts.postponed())
                self._is_committing = True
                return count

            if isinstance(runs, list):
                self.written = self._db.transact(put_all)
            else:  # A stream cannot be read again, so a conflict cannot be retried.
                with self._db.transaction():
                    count = put_all()
                self.written = count
            self._is_committing = False

    def run(self, source: Source, batch_size: int | None) -> None:
        if batch_size is None:
            self._commit(source, source.runs(_ROWS_AT_ONCE))
            return
        # Each batch is read before its transaction, so that a slow pipe holds up no other writer.
        for run in source.runs(batch_size):
            self._commit(source, [run])

    def outcome(self) -> str:
        """What a load that has stopped early has done."""
        rows = f"{counted(self.written, 'row')} {'was' if self.written == 1 else 'were'} written"
        if self._is_committing:
            # A server that does not answer may still have committed.
            return f"{rows} before the commit that failed"
        return rows if self.written else "nothing was written"
