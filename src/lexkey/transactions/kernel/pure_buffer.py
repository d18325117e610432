"""The steps of a transaction that every write takes, in plain Python."""

from collections.abc import Mapping, Sequence
from typing import Any

from lexkey.backends.contract import Backend, Batch, View
from lexkey.structures.frozen_map import ABSENT
from lexkey.structures.range_set import NO_RANGES, RangeSet
from lexkey.structures.sorted_map import SortedMap
from lexkey.transactions.overlay import fill_in
from lexkey.transactions.sizes import check_sizes


class Buffer:
    """The part of `Transaction` that is compiled. In `_writes`, None is a delete."""

    exclusive: bool
    _deleted: RangeSet
    _has_deletes: bool

    def __init__(self, stored: View, backend: Backend) -> None:
        self.stored = stored
        self.backend = backend
        self._writes: SortedMap[bytes | None] = SortedMap()

    def get(self, key: bytes) -> bytes | None:
        value = self._writes.get(key)
        if value is not ABSENT:
            return value
        if self._deleted is not NO_RANGES and self._deleted.covers(key):
            return None
        return self.stored.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return fill_in(keys, self._writes.get_many(keys), self._deleted, self.stored)

    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        check_sizes(self.backend, rows, owner)
        self._writes.update(rows)

    def batch(self) -> Batch | None:
        """The changes so far, if there are any."""
        puts: Mapping[bytes, Any] = self._writes.contents()
        if not puts and self._deleted is NO_RANGES:
            return None
        deletes = []
        if self._has_deletes:
            deletes = [key for key, value in puts.items() if value is None]
            puts = {key: value for key, value in puts.items() if value is not None}
        ranges = () if self._deleted is NO_RANGES else self._deleted.ranges()
        return Batch(ranges=ranges, deletes=deletes, puts=puts, exclusive=self.exclusive)
