"""A transaction on any backend: writes are buffered here and handed over in one batch."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from lexkey.backends.contract import Backend, Batch, Chunk, View
from lexkey.errors import EncodeError
from lexkey.structures.byte_range import is_empty
from lexkey.structures.frozen_map import ABSENT
from lexkey.structures.kernel import have_sizes, longest
from lexkey.structures.range_set import NO_RANGES
from lexkey.structures.sorted_map import SortedMap
from lexkey.transactions.overlay import Overlay, fill_in

_T = TypeVar("_T")


def check_sizes(backend: Backend, rows: Mapping[bytes, bytes], owner: str) -> None:
    """Raise `EncodeError`, naming `owner`, if the engine cannot hold one of the rows."""
    if (size := longest(rows)) > backend.max_key_size:
        part, limit = "key", backend.max_key_size
    elif (size := longest(rows.values())) > backend.max_value_size:
        part, limit = "value", backend.max_value_size
    elif backend.min_key_size and b"" in rows:
        raise EncodeError(f"{owner}: {backend.engine} cannot store a key of 0 bytes")
    else:
        return
    raise EncodeError(
        f"{owner}: a {part} of {size} bytes is over {backend.engine}'s limit of {limit} bytes"
    )


class WritableView(View):
    """A view that takes writes, and then shows them."""

    @abstractmethod
    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        """Write all the rows. If one is too large, name `owner` and write none."""

    @abstractmethod
    def delete_many(self, keys: Iterable[bytes]) -> None:
        """The keys may be absent."""

    @abstractmethod
    def delete_range(self, start: bytes, stop: bytes | None) -> None:
        """The range may be empty or crossed."""


class Transaction(WritableView):
    """Changes to `stored`, which its reads show. It serves one thread at a time.

    Whoever made it commits its `batch`, and closes `stored`.
    """

    exclusive = False
    """Whether the commit must conflict with every writer that overlaps it."""
    _deleted = NO_RANGES
    _has_deletes = False
    _is_untouched = True

    def __init__(self, stored: View, backend: Backend) -> None:
        self.stored = stored
        self.backend = backend
        self._writes: SortedMap[bytes | None] = SortedMap()
        self._found_empty: list[tuple[bytes, bytes]] = []

    @property
    def has_writes(self) -> bool:
        return bool(self._writes) or self._deleted is not NO_RANGES

    def has_written(self, start: bytes, stop: bytes) -> bool:
        """Whether it has put or deleted a key in this range."""
        written = next(self._writes.frozen().items(start, stop, False), None)
        return written is not None or self._deleted.overlaps(start, stop)

    def get(self, key: bytes) -> bytes | None:
        if self._is_untouched:
            return self.stored.get(key)
        value = self._writes.get(key)
        if value is not ABSENT:
            return value
        if self._deleted is not NO_RANGES and self._deleted.covers(key):
            return None
        return self.stored.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if self._is_untouched:
            return self.stored.get_many(keys)
        return fill_in(keys, self._writes.get_many(keys), self._deleted, self.stored)

    def _current(self) -> View:
        return self.stored if self._is_untouched else self.frozen()

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._current().get_some(keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        return self._current().read(start, stop, reverse, limit, with_values)

    def read_many(
        self,
        ranges: Sequence[tuple[bytes, bytes | None]],
        reverse: bool,
        limit: int,
        with_values: bool,
    ) -> list[Chunk]:
        return self._current().read_many(ranges, reverse, limit, with_values)

    def count(self, start: bytes, stop: bytes | None) -> int:
        return self._current().count(start, stop)

    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        backend = self.backend
        if not have_sizes(rows, backend.min_key_size, backend.max_key_size, backend.max_value_size):
            check_sizes(backend, rows, owner)
        self._is_untouched = False
        self._writes.update(rows)

    def delete_many(self, keys: Iterable[bytes]) -> None:
        self._is_untouched, self._has_deletes = False, True
        self._writes.update(dict.fromkeys(keys))

    def delete_range(self, start: bytes, stop: bytes | None) -> None:
        if stop is None:
            last, _, _ = self.read(start, None, True, 1, False)
            stop = last[0] + b"\0" if last else start
        if not is_empty(start, stop):
            self._is_untouched = False
            self._deleted = self._deleted.with_range(start, stop)
            if self._writes:
                written = self._writes.frozen().items(start, stop, False)
                self._writes.remove([key for key, _ in written])

    def frozen(self) -> View:
        """What this transaction sees now, whatever it writes later. Closing it does nothing."""
        while self._found_empty:
            # As one range, later reads jump over it: draining a queue would otherwise be quadratic.
            start, stop = self._found_empty.pop()
            self._deleted = self._deleted.with_range(start, stop)
            written = self._writes.frozen().items(start, stop, False)
            self._writes.remove([key for key, value in written if value is None])
        return Overlay(self.stored, self._writes.frozen(), self._deleted, self._found_empty)

    def attempt(self, work: Callable[["Transaction"], _T]) -> _T:
        """Run `work`, and undo its changes if it raises."""
        deleted = self._deleted
        try:
            return self._writes.attempt(work, self)
        except BaseException:
            # What a view found empty may be so no longer.
            self._deleted, self._found_empty = deleted, []
            raise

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
