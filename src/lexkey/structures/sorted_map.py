"""A dict of byte keys with ordered snapshots: a transaction's writes, or a whole store."""

from collections.abc import Callable, Iterable, Mapping
from itertools import repeat
from typing import Any, Generic, TypeVar

from lexkey.structures.frozen_map import ABSENT, FrozenMap
from lexkey.structures.sorted_rows import SortedRows, merged

_V = TypeVar("_V")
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
            self._frozen = FrozenMap[_V]().changed(self._settled())
        elif self._unsorted:
            self._frozen = self._frozen.changed(self._unsorted)
            self._unsorted = {}
        return self._frozen

    def contents(self) -> Mapping[bytes, _V | bytes]:
        """Every key and value, in no order. It is valid until the next change."""
        return merged(self._runs) if self._runs else self._values
