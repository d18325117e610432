"""What every format gives to a load: the types of its fields, and its rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from typing import Any

import lexkey
from lexkey import Definition, EncodeError, KeySchema
from lexkey.cli.values.rows import Rows

ROWS_AT_ONCE = 4096


class Source(ABC):
    """One reading of a file's rows. A run of them has a length, and can be sliced."""

    count = 0
    """The rows read so far."""

    @abstractmethod
    def runs(self, size: int) -> Iterator[Any]:
        """All the rows, at most `size` at a time."""

    @abstractmethod
    def data(self) -> Any:
        """All the rows, as `Database.table_from` takes them."""

    @abstractmethod
    def put(self, target: Any, run: Any, on_conflict: str) -> None: ...

    @abstractmethod
    def keys(self, definition: Definition, run: Any) -> list[Any]:
        """The run's keys, each once. Raises `EncodeError` for one that misfits."""

    @abstractmethod
    def blame(self, row: Any, number: int, refusal: Exception) -> str:
        """Where and why the store refused the `number`th row, which comes as a run of one."""


class Lines(Source):
    """Items with the numbers of their lines."""

    def __init__(self, definition: Definition, lines: Iterator[tuple[int, Any]]) -> None:
        self._definition, self._rows, self._lines = definition, Rows(definition), lines

    def runs(self, size: int) -> Iterator[list[tuple[int, Any]]]:
        while run := list(islice(self._lines, size)):
            self.count += len(run)
            yield run

    def data(self) -> Iterator[Any]:
        for _, item in self._lines:
            self.count += 1
            yield item

    def put(self, target: Any, run: Sequence[tuple[int, Any]], on_conflict: str) -> None:
        target.put_many([item for _, item in run], on_conflict=on_conflict)

    def keys(self, definition: Definition, run: Sequence[tuple[int, Any]]) -> list[Any]:
        pack = KeySchema({field.name: field.type for field in definition.key}).pack
        keys = [self._rows.key_of(item) for _, item in run]
        return list({pack(key): key for key in keys}.values())

    def blame(self, row: Sequence[tuple[int, Any]], number: int, refusal: Exception) -> str:
        [(line, item)] = row
        values = self._rows.fields_of(item)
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


class Input(ABC):
    """A file of one format."""

    @abstractmethod
    def source(self, definition: Definition) -> AbstractContextManager[Source]:
        """The rows, for a keyspace or table that exists."""

    @abstractmethod
    def infer(self, key: Sequence[str], types: Mapping[str, Any]) -> dict[str, Any]:
        """The `types` for `Database.table_from`: the user's, and those that it cannot infer."""

    @contextmanager
    def new_source(
        self, name: str, key: Sequence[str], types: Mapping[str, Any]
    ) -> Iterator[Source]:
        """The rows, for a table that is yet to be made of what `infer` gave."""
        with lexkey.open(":memory:") as trial:
            trial.table_from(name, [], key=key, types=types)
            definition = trial.describe(name)
        with self.source(definition) as source:
            yield source
