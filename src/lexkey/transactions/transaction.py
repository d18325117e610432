"""A transaction on any backend: writes are buffered here and handed over in one batch."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from lexkey.backends.contract import Chunk, Range, View
from lexkey.structures.byte_range import is_empty
from lexkey.structures.range_set import NO_RANGES
from lexkey.transactions.kernel import Buffer
from lexkey.transactions.overlay import Overlay

_T = TypeVar("_T")

Hook = Callable[["Transaction", list[Any]], None]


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


class Transaction(Buffer, WritableView):
    """Changes to `stored`, which its reads show. It serves one thread at a time.

    Whoever made it commits its `batch`, and closes `stored`.
    """

    _found_empty: list[tuple[bytes, bytes]] | None = None

    @property
    def has_writes(self) -> bool:
        return bool(self._writes) or self._deleted is not NO_RANGES

    def has_written(self, start: bytes, stop: bytes) -> bool:
        """Whether it has put or deleted a key in this range."""
        written = next(self._writes.frozen().items(start, stop, False), None)
        return written is not None or self._deleted.overlaps(start, stop)

    def _current(self) -> View:
        return self.frozen() if self.has_writes else self.stored

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._current().get_some(keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        return self._current().read(start, stop, reverse, limit, with_values)

    def read_many(
        self, ranges: Sequence[Range], reverse: bool, limit: int, with_values: bool
    ) -> list[Chunk]:
        return self._current().read_many(ranges, reverse, limit, with_values)

    def count(self, start: bytes, stop: bytes | None) -> int:
        return self._current().count(start, stop)

    def delete_many(self, keys: Iterable[bytes]) -> None:
        self._has_deletes = True
        self._writes.update(dict.fromkeys(keys))

    def delete_range(self, start: bytes, stop: bytes | None) -> None:
        if stop is None:
            last, _, _ = self.read(start, None, True, 1, False)
            stop = last[0] + b"\0" if last else start
        if not is_empty(start, stop):
            self._deleted = self._deleted.with_range(start, stop)
            if self._writes:
                written = self._writes.frozen().items(start, stop, False)
                self._writes.remove([key for key, _ in written])

    def frozen(self) -> View:
        """What this transaction sees now, whatever it writes later. Closing it does nothing."""
        if self._found_empty is None:
            self._found_empty = []
        while self._found_empty:
            # Later reads jump over one deleted range, which keeps draining a queue linear.
            start, stop = self._found_empty.pop()
            self._deleted = self._deleted.with_range(start, stop)
            written = self._writes.frozen().items(start, stop, False)
            self._writes.remove([key for key, value in written if value is None])
        return Overlay(self.stored, self._writes.frozen(), self._deleted, self._found_empty)

    def attempt(self, work: Callable[["Transaction"], _T]) -> _T:
        """Run `work`, and undo its changes if it raises."""
        deleted, deferred = self._deleted, len(self._deferred or ())
        try:
            return self._writes.attempt(work, self)
        except BaseException:
            # The undo may have put rows back into a range that a view found empty.
            self._deleted, self._found_empty = deleted, None
            if self._deferred:
                del self._deferred[deferred:]
            raise

    def record(self, work: Callable[["Transaction"], _T]) -> _T:
        """Run `work` in this transaction. A `Draft` runs it again in the one that commits."""
        return work(self)

    def defer(self, hook: Hook, item: Any) -> None:
        """Just before the commit, call `hook(self, items)` once, with all its items in order.

        The items of an attempt that failed are left out. The hook may write, and defer more.
        """
        if self._deferred is None:
            self._deferred = []
        self._deferred.append((hook, item))
