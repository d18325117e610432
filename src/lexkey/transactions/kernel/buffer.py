"""The steps of a transaction that every write takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from lexkey.backends.contract import Backend, Batch, View
from lexkey.structures.range_set import NO_RANGES
from lexkey.structures.sorted_map import ABSENT, SortedMap
from lexkey.transactions.overlay import fill_in
from lexkey.transactions.sizes import check_sizes


class Buffer:
    """The part of `Transaction` that is compiled. In `_writes`, None is a delete.

    Most transactions only get and put a few rows, for which the dict `_puts` is enough. The sorted
    map takes its place when something first asks for `_writes`.
    """

    exclusive = False
    """Whether the commit must conflict with every writer that overlaps it."""
    _deleted = NO_RANGES
    _has_deletes = False

    def __init__(self, stored: View, backend: Backend) -> None:
        self.stored = stored
        self.backend = backend
        self._puts: dict[bytes, Any] = {}
        self._sorted: SortedMap[bytes | None] | None = None
        self._deferred: list[tuple[Any, Any]] | None = None

    def _run_deferred(self) -> None:
        while self._deferred:
            hook, deferred = self._deferred[0][0], self._deferred
            self._deferred = [each for each in deferred if each[0] != hook]
            hook(self, [item for other, item in deferred if other == hook])

    @property
    def _writes(self) -> SortedMap[bytes | None]:
        if self._sorted is None:
            writes: SortedMap[bytes | None] = SortedMap()
            writes.update(self._puts)
            self._sorted, self._puts = writes, {}
        return self._sorted

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = (
            self._puts.get(key, ABSENT) if self._sorted is None else self._sorted.get(key)
        )
        if value is not ABSENT:
            return value
        if self._deleted is not NO_RANGES and self._deleted.covers(key):
            return None
        return self.stored.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if self._sorted is None and not self._puts and self._deleted is NO_RANGES:
            return self.stored.get_many(keys)
        return fill_in(keys, self._writes.get_many(keys), self._deleted, self.stored)

    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        backend = self.backend
        if type(rows) is not dict:
            check_sizes(backend, rows, owner)
            self._writes.update(rows)
            return
        least_key, most_key = backend.min_key_size, backend.max_key_size
        most_value = backend.max_value_size
        for key, value in rows.items():
            if not least_key <= len(key) <= most_key or len(value) > most_value:
                check_sizes(backend, rows, owner)
        (self._puts if self._sorted is None else self._sorted).update(rows)

    def batch(self) -> Batch | None:
        """Run the deferred hooks, and give the changes to commit, if there are any."""
        if self._deferred:
            self._run_deferred()
        puts: Mapping[bytes, Any] = self._puts if self._sorted is None else self._sorted.contents()
        if not puts and self._deleted is NO_RANGES:
            return None
        deletes = []
        if self._has_deletes:
            deletes = [key for key, value in puts.items() if value is None]
            puts = {key: value for key, value in puts.items() if value is not None}
        ranges = () if self._deleted is NO_RANGES else self._deleted.ranges()
        batch = object.__new__(Batch)  # Its own `__init__` would cost each write a Python call.
        batch.ranges, batch.deletes, batch.puts = ranges, deletes, puts
        batch.exclusive = self.exclusive
        return batch
