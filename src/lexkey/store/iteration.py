"""The iterator of a scan."""

from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from typing import Any, Protocol, TypeVar

_T_co = TypeVar("_T_co", covariant=True)

Columns = tuple[list[Any], ...]
"""One chunk of a scan: a list of its items, or one of keys and one of values."""


class ClosableIterator(Iterator[_T_co], Protocol[_T_co]):
    def close(self) -> None:
        """Free the engine's resources now, and end the iteration."""


def _rows(
    chunks: Iterator[Columns], current: list[Columns]
) -> Generator[Iterable[Any], None, None]:
    for columns in chunks:
        current[:] = [columns]
        yield columns[0] if len(columns) == 1 else zip(*columns, strict=False)


class Iteration(chain[Any]):
    """The rows of a series of chunks. As a `chain`, it runs no Python code for each row."""

    __slots__ = ("__weakref__", "_chunks", "_current", "_rows")
    _chunks: Generator[Columns, None, None]
    _current: list[Columns]
    _rows: Iterator[Iterable[Any]]

    @classmethod
    def over(cls, chunks: Generator[Columns, None, None]) -> "Iteration":
        current: list[Columns] = []
        rows = _rows(chunks, current)
        iteration = cls.from_iterable(rows)
        assert isinstance(iteration, cls)
        iteration._chunks, iteration._current, iteration._rows = chunks, current, rows
        return iteration

    def revoke(self) -> None:
        """Drop the rows that were read ahead, so that the next step asks `chunks` again."""
        for columns in self._current:
            for column in columns:
                column.clear()

    def close(self) -> None:
        self.revoke()
        self._chunks.close()
