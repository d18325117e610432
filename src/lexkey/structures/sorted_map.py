"""An ordered dict of byte keys with cheap snapshots: a transaction's writes, or a whole store."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Generic, TypeVar

from lexkey.structures.sorted_keys import SortedKeys
from lexkey.structures.sorted_rows import SortedRows, merged
from lexkey.structures.weak_group import WeakGroup

_V = TypeVar("_V")

ABSENT: Any = object()


class ReadableMap(ABC, Generic[_V]):
    __slots__ = ()

    @abstractmethod
    def get(self, key: bytes) -> _V:
        """The value, or `ABSENT`."""

    @abstractmethod
    def keys(self, start: bytes, stop: bytes | None, reverse: bool) -> Iterator[bytes]:
        """The keys of a range, lazily, and maybe some that are `ABSENT`."""

    def items(self, start: bytes, stop: bytes | None, reverse: bool) -> Iterator[tuple[bytes, _V]]:
        for key in self.keys(start, stop, reverse):
            if (value := self.get(key)) is not ABSENT:
                yield key, value


class MapView(ReadableMap[_V]):
    """A `SortedMap` as it was at one moment. It holds only what has been replaced since."""

    def __init__(self, source: "SortedMap[_V]") -> None:
        self._source = source
        self.replaced: dict[bytes, _V] = {}

    def get(self, key: bytes) -> _V:
        # In this order it needs no lock: a writer saves the old value before it sets the new.
        current = self._source.get(key)
        return self.replaced.get(key, current)

    def keys(self, start: bytes, stop: bytes | None, reverse: bool) -> Iterator[bytes]:
        return self._source.keys(start, stop, reverse)

    def close(self) -> None:
        self._source.views.discard(self)


class SortedMap(ReadableMap[_V]):
    """Keys are sorted only when a range is read, so plain writes cost what a dict's do."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.views: WeakGroup[MapView[_V]] = WeakGroup()
        self._values: dict[bytes, _V] = {}
        # It has at least the first `_ordered` keys of `_values`. Those inserted since follow them.
        self._order: SortedKeys | None = None
        self._ordered = 0
        # Removed keys keep their place, as ABSENT, for as long as a view may need it.
        self._removed: set[bytes] = set()
        # Bulk writes that nothing has read yet. A commit takes them as they are.
        self._runs: list[SortedRows] = []

    def _settle(self) -> None:
        with self.lock:
            for run in self._runs:
                self._values.update(run.items())
            self._runs = []

    def get(self, key: bytes) -> _V:
        if self._runs:
            self._settle()
        return self._values.get(key, ABSENT)

    def keys(self, start: bytes, stop: bytes | None, reverse: bool) -> Iterator[bytes]:
        size = 8
        while True:
            with self.lock:
                keys = self._sorted().some(start, stop, reverse, size)
            if not keys:
                return
            yield from keys
            start, stop = (start, keys[-1]) if reverse else (keys[-1] + b"\0", stop)
            size = min(size * 4, 1024)

    def view(self) -> MapView[_V]:
        with self.lock:
            if self._runs:
                self._settle()
            self._sweep()
            view = MapView(self)
            self.views.add(view)
        return view

    def update(self, changes: Mapping[bytes, _V]) -> None:
        with self.lock:
            views = self.views.members()
            if type(changes) is SortedRows and not views and not self._values:
                self._runs.append(changes)
                return
            if self._runs:
                self._settle()
            for view in views:
                # No `if` ends this loop: on CPython 3.13, Ctrl-C there would skip the unlock.
                for key in changes:
                    view.replaced.setdefault(key, self._values.get(key, ABSENT))
            self._values.update(changes if type(changes) is dict else changes.items())

    def remove(self, keys: Iterable[bytes]) -> None:
        with self.lock:
            self._settle()
            present = list(filter(self._values.__contains__, keys))
            self._removed.update(present)
            self.update(dict.fromkeys(present, ABSENT))
            self._sweep()

    def restore(self, view: MapView[_V]) -> None:
        """Go back to the moment of `view`."""
        with self.lock:
            self._removed.update(key for key, value in view.replaced.items() if value is ABSENT)
            self.update(view.replaced)

    def contents(self) -> Mapping[bytes, _V | bytes]:
        """Every key and value, in no order."""
        return merged(self._runs) if self._runs else self._present()

    def _present(self) -> dict[bytes, _V]:
        if not self._removed:
            return self._values
        return {key: value for key, value in self._values.items() if value is not ABSENT}

    def _sorted(self) -> SortedKeys:
        if self._runs:
            self._settle()
        added = len(self._values) - self._ordered
        if self._order is None or added > self._ordered:
            self._order = SortedKeys(sorted(self._values))
        elif added:
            for key in islice(reversed(self._values), added):
                self._order.add(key)
        self._ordered = len(self._values)
        return self._order

    def _sweep(self) -> None:
        if not self._removed or self.views.members():
            return
        gone = [key for key in self._removed if self._values.get(key) is ABSENT]
        if 2 * len(gone) > len(self._values):
            self._values, self._order = self._present(), None
        else:
            order = self._sorted()
            self._ordered -= len(gone)
            for key in gone:
                del self._values[key]
                order.remove(key)
        self._removed.clear()
