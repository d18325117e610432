"""A transaction on any backend: writes are buffered here and handed over in one batch."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from lexkey.backends.contract import Backend, Batch, View
from lexkey.errors import EncodeError, ReadOnlyError
from lexkey.structures.byte_range import is_empty
from lexkey.structures.kernel import longest
from lexkey.structures.range_set import RangeSet
from lexkey.structures.sorted_map import SortedMap
from lexkey.structures.weak_group import WeakGroup
from lexkey.transactions.engine import Engine
from lexkey.transactions.guarded_view import GuardedView
from lexkey.transactions.overlay import Overlay
from lexkey.transactions.writer_lock import WriterLock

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


class Transaction(Overlay, WritableView):
    """Reads see the writes made so far. After `begin`, call `close` whatever happens."""

    _stored: GuardedView
    _writes: SortedMap[bytes | None]

    def __init__(self, engine: Engine, lock: WriterLock) -> None:
        self.backend = engine.backend
        self.exclusive = False
        """Whether the commit must conflict with every writer that overlaps it."""
        self._engine = engine
        self._lock = lock
        self._holder: list[bool] = []
        self._writes = SortedMap()
        self._deleted = RangeSet()
        self._sharing_deleted: WeakGroup[Overlay] = WeakGroup()
        self._found_empty: list[tuple[bytes, bytes]] = []
        self._has_deletes = False

    def begin(self) -> None:
        if self.backend.read_only:
            self._engine.check_open()
            raise ReadOnlyError("the database was opened with read_only=True")
        if self.backend.single_writer:
            self._lock.acquire(self._holder)
        self._stored = self._engine.begin()

    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        check_sizes(self.backend, rows, owner)
        self._writes.update(rows)

    def delete_many(self, keys: Iterable[bytes]) -> None:
        self._has_deletes = True
        self._writes.update(dict.fromkeys(keys))

    def _own_deleted(self) -> RangeSet:
        """The deleted ranges, safe to change: they are copied if a frozen view still reads them."""
        if self._sharing_deleted.members():
            self._deleted = self._deleted.copy()
            self._sharing_deleted = WeakGroup()
        return self._deleted

    def delete_range(self, start: bytes, stop: bytes | None) -> None:
        if stop is None:
            last, _, _ = self.read(start, None, True, 1, False)
            stop = last[0] + b"\0" if last else start
        if not is_empty(start, stop):
            self._own_deleted().add(start, stop)
            self._writes.remove(list(self._writes.keys(start, stop, False)))

    def frozen(self) -> View:
        """What this transaction sees now, whatever it writes later."""
        while self._found_empty:
            # As one range, later reads jump over it: draining a queue would otherwise be quadratic.
            start, stop = self._found_empty.pop()
            self._own_deleted().add(start, stop)
            written = self._writes.items(start, stop, False)
            self._writes.remove([key for key, value in written if value is None])
        view = Overlay(self._stored, self._writes.view(), self._deleted, self._found_empty)
        self._sharing_deleted.add(view)
        return view

    def attempt(self, work: Callable[["Transaction"], _T]) -> _T:
        """Run `work`, and undo its changes if it raises."""
        before, additions = self._writes.view(), self._deleted.additions()
        try:
            return work(self)
        except BaseException:
            self._writes.restore(before)
            if self._deleted.additions() > additions:
                self._own_deleted().undo(additions)
            raise
        finally:
            before.close()

    def commit(self) -> None:
        self._engine.check_open()
        writes = self._writes.contents()
        if not writes and not self._deleted.ends:
            return
        deletes = []
        if self._has_deletes:
            deletes = [key for key, value in writes.items() if value is None]
            writes = {key: value for key, value in writes.items() if value is not None}
        self._stored.commit(
            Batch(
                ranges=self._deleted.ranges(),
                deletes=deletes,
                puts=writes,  # type: ignore[arg-type]
                exclusive=self.exclusive,
            )
        )

    def close(self) -> None:
        """Discard whatever is not committed, and free the lock. Safe to repeat, from any thread."""
        try:
            if hasattr(self, "_stored"):
                self._stored.close()
        finally:
            self._lock.release(self._holder)
