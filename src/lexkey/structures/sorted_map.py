"""A dict of byte keys with ordered snapshots: a transaction's writes, or a whole store."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat
from typing import Any, Generic, TypeVar

from lexkey.structures.sorted_rows import SortedRows, merged

_V = TypeVar("_V")
Leaf = tuple[list[bytes], list[Any]]
"""Some keys in order, and their values."""

ABSENT: Any = object()
"""The value of a key that a mapping lacks."""

_LEAF_ROWS = 256


def _changed_leaf(leaf: Leaf, changed: list[bytes], changes: Mapping[bytes, Any]) -> Leaf:
    if len(changed) > _LEAF_ROWS:
        rows = dict(zip(*leaf, strict=True))
        rows.update(zip(changed, map(changes.__getitem__, changed), strict=True))
        keys = sorted(key for key, value in rows.items() if value is not ABSENT)
        return keys, list(map(rows.__getitem__, keys))
    keys, values = leaf[0].copy(), leaf[1].copy()
    for key in changed:
        at = bisect_left(keys, key)
        if at < len(keys) and keys[at] == key:
            del keys[at], values[at]
        if (value := changes[key]) is not ABSENT:
            keys.insert(at, key)
            values.insert(at, value)
    return keys, values


def _split(leaf: Leaf) -> list[Leaf]:
    keys, values = leaf
    if len(keys) <= 2 * _LEAF_ROWS:
        return [leaf] if keys else []
    starts = range(0, len(keys), _LEAF_ROWS)
    return [(keys[at : at + _LEAF_ROWS], values[at : at + _LEAF_ROWS]) for at in starts]


class FrozenMap(Generic[_V]):
    """An ordered mapping that never changes. A changed copy shares the leaves that are the same."""

    __slots__ = ("_last_keys", "_leaves")

    def __init__(self, leaves: list[Leaf], last_keys: list[bytes]) -> None:
        self._leaves = leaves
        self._last_keys = last_keys

    def __bool__(self) -> bool:
        return bool(self._leaves)

    def get(self, key: bytes) -> _V:
        """The value, or `ABSENT`."""
        value: _V = ABSENT
        if (number := bisect_left(self._last_keys, key)) < len(self._leaves):
            keys, values = self._leaves[number]
            if keys[at := bisect_left(keys, key)] == key:
                value = values[at]
        return value

    def first_from(self, start: bytes) -> tuple[bytes, _V] | None:
        """The row with the least key that is not below `start`."""
        if (number := bisect_left(self._last_keys, start)) == len(self._leaves):
            return None
        keys, values = self._leaves[number]
        at = bisect_left(keys, start)
        return keys[at], values[at]

    def items(self, start: bytes, stop: bytes | None, reverse: bool) -> Iterator[tuple[bytes, _V]]:
        """The rows of `[start, stop)`, lazily."""
        end = len(self._leaves)
        if stop is not None:
            end = min(bisect_left(self._last_keys, stop) + 1, end)
        numbers = range(bisect_left(self._last_keys, start), end)
        for number in reversed(numbers) if reverse else numbers:
            keys, values = self._leaves[number]
            low = bisect_left(keys, start)
            high = len(keys) if stop is None else bisect_left(keys, stop)
            for at in range(high - 1, low - 1, -1) if reverse else range(low, high):
                yield keys[at], values[at]

    def changed(self, changes: Mapping[bytes, _V]) -> "FrozenMap[_V]":
        """A copy with these values. `ABSENT` removes a key."""
        leaves, last_keys = self._leaves.copy(), self._last_keys.copy()
        keys = sorted(changes)
        end = len(keys)
        while end:  # From the top down, so that the leaves still to come keep their numbers.
            number = max(min(bisect_left(last_keys, keys[end - 1]), len(leaves) - 1), 0)
            begin = bisect_right(keys, last_keys[number - 1], 0, end) if number else 0
            leaf = leaves[number] if leaves else ([], [])
            pieces = _split(_changed_leaf(leaf, keys[begin:end], changes))
            leaves[number : number + 1] = pieces
            last_keys[number : number + 1] = [piece[0][-1] for piece in pieces]
            end = begin
        return FrozenMap(leaves, last_keys)


_T = TypeVar("_T")

_FEW_CHANGES = 16
_ALL_ABSENT = repeat(ABSENT)


class SortedMap(Generic[_V]):
    """Keys are sorted only for a snapshot, so plain writes cost what a dict's do.

    It serves one thread at a time. Its snapshots serve any, and cost later writes nothing.
    """

    # Bulk writes that nothing has read yet. A commit takes them as they are.
    _runs: tuple[SortedRows, ...] = ()
    # The last snapshot and, once there is one, the changes since.
    _frozen: FrozenMap[_V] | None = None
    _unsorted: dict[bytes, _V]
    # Inside `attempt`, the keys of each change and the values that it replaced.
    _undo: list[tuple[list[bytes], list[_V]]] | None = None

    def __init__(self) -> None:
        self._values: dict[bytes, _V] = {}

    def __bool__(self) -> bool:
        return bool(self._values or self._runs)

    def _settled(self) -> dict[bytes, _V]:
        for run in self._runs:
            self._values.update(run.items())
        self._runs = ()
        return self._values

    def get(self, key: bytes) -> _V:
        """The value, or `ABSENT`."""
        return (self._settled() if self._runs else self._values).get(key, ABSENT)

    def get_many(self, keys: Iterable[bytes]) -> list[_V]:
        get: Callable[[bytes, _V], _V] = (self._settled() if self._runs else self._values).get
        return [*map(get, keys, _ALL_ABSENT)]

    def update(self, changes: Mapping[bytes, _V]) -> None:
        if self._undo is not None or self._frozen is not None:
            self._note(changes)
        elif type(changes) is SortedRows and not self._values:
            self._runs += (changes,)
            return
        values = self._settled() if self._runs else self._values
        values.update(changes if type(changes) is dict else changes.items())

    def remove(self, keys: Iterable[bytes]) -> None:
        """The keys may be absent."""
        changes = dict.fromkeys(keys, ABSENT)
        self._note(changes)
        values = self._settled()
        for key in changes:
            values.pop(key, None)

    def _note(self, changes: Mapping[bytes, _V]) -> None:
        if self._undo is not None:
            self._undo.append(([*changes], self.get_many(changes)))
        if self._frozen is None:
            return
        if len(self._unsorted) + len(changes) > len(self._values) + _FEW_CHANGES:
            # Sorting afresh will cost no more, and meanwhile deleted rows are not held.
            self._frozen, self._unsorted = None, {}
        else:
            self._unsorted.update(changes.items())

    def attempt(self, work: Callable[[Any], _T], argument: Any) -> _T:
        """Run `work(argument)`, and undo its changes if it raises. Attempts may nest."""
        outer = self._undo
        undo: list[tuple[list[bytes], list[_V]]] = []
        try:
            self._undo = undo
            result = work(argument)
            if outer is not None:
                outer += undo
            return result
        except BaseException:
            self._undo = None
            for columns in reversed(undo):
                replaced = dict(zip(*columns, strict=True))
                self.update(replaced)
                self.remove([key for key, value in replaced.items() if value is ABSENT])
            raise
        finally:
            self._undo = outer

    def frozen(self) -> FrozenMap[_V]:
        """The rows as they are now."""
        if self._frozen is None:
            self._unsorted = {}
            self._frozen = FrozenMap[_V]([], []).changed(self._settled())
        elif self._unsorted:
            self._frozen = self._frozen.changed(self._unsorted)
            self._unsorted = {}
        return self._frozen

    def contents(self) -> Mapping[bytes, _V | bytes]:
        """Every key and value, in no order. It is valid until the next change."""
        return merged(self._runs) if self._runs else self._values
