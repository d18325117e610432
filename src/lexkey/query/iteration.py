"""The iterator of a scan."""

from collections.abc import Generator, Iterator
from itertools import chain
from typing import Any, Protocol, TypeVar

_T_co = TypeVar("_T_co", covariant=True)

Chunks = Generator[list[Any], None, None]


class ClosableIterator(Iterator[_T_co], Protocol[_T_co]):
    def close(self) -> None:
        """Free the engine's resources now, and end the iteration."""


class Iteration(chain[Any]):
    """The items of a series of chunks. As a `chain`, it runs no Python code for each item."""

    __slots__ = ("__weakref__", "_chunks", "_current")
    _chunks: Chunks
    _current: list[list[Any]]

    @classmethod
    def over(cls, chunks: Chunks, current: list[list[Any]]) -> "Iteration":
        """`chunks` keeps the one that it last gave in `current`."""
        iteration: Iteration = cls.from_iterable(chunks)  # type: ignore[assignment]
        iteration._chunks, iteration._current = chunks, current
        return iteration

    def revoke(self) -> None:
        """Drop the items that were read ahead, so that the next step asks `chunks` again."""
        for chunk in self._current:
            chunk.clear()

    def close(self) -> None:
        self.revoke()
        self._chunks.close()
