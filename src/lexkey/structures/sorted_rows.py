"""Rows on their way to a commit."""

from bisect import bisect_left
from collections.abc import ItemsView, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from lexkey.structures.kernel import present_rows, sort_rows

_MANY = 256


class SortedRows(Mapping[bytes, bytes]):
    """A mapping kept as two lists in key order. The last of equal keys wins.

    Hashing many rows into a dict would cost more than the engine takes to store them.
    """

    def __init__(self, keys: list[bytes], values: list[bytes], *, are_rising: bool = False) -> None:
        self.columns = (keys, values) if are_rising else sort_rows(keys, values)

    def __len__(self) -> int:
        return len(self.columns[0])

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.columns[0])

    def __getitem__(self, key: bytes) -> bytes:
        keys, values = self.columns
        position = bisect_left(keys, key)
        if position == len(keys) or keys[position] != key:
            raise KeyError(key)
        return values[position]

    def values(self) -> Any:
        return self.columns[1]

    def items(self) -> Any:
        return _Items(self)


class _Items(ItemsView[bytes, bytes]):
    _mapping: SortedRows

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return zip(*self._mapping.columns, strict=True)


def as_rows(keys: list[bytes], values: list[bytes]) -> Mapping[bytes, bytes]:
    """The mapping of these keys and values, which it may keep. The last of equal keys wins."""
    return SortedRows(keys, values) if len(keys) >= _MANY else present_rows(keys, values)


def merged(runs: Sequence[SortedRows]) -> SortedRows:
    """The rows of all the runs. Of equal keys, that of the last run wins."""
    if len(runs) == 1:
        return runs[0]
    by_start = sorted(runs, key=lambda run: run.columns[0][0])
    are_apart = all(a.columns[0][-1] < b.columns[0][0] for a, b in pairwise(by_start))
    keys: list[bytes] = []
    values: list[bytes] = []
    for run in by_start if are_apart else runs:
        keys += run.columns[0]
        values += run.columns[1]
    return SortedRows(keys, values, are_rising=are_apart)


def in_order(rows: Mapping[bytes, bytes]) -> tuple[list[bytes], list[bytes]]:
    """The keys, sorted, and their values. Do not change the lists."""
    if type(rows) is SortedRows:
        return rows.columns
    return sort_rows(list(rows), list(rows.values()))
