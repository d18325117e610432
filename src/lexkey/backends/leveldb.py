"""LevelDB, through the `plyvel` binding."""

import re
import sys
import threading
import weakref
from collections import deque
from typing import Any

from lexkey.backends.contract import Batch, Chunk, Writer, walk
from lexkey.backends.embedded.base import MANY_DELETES, REOPEN, EmbeddedBackend
from lexkey.backends.embedded.claim import locked_by_another_process
from lexkey.backends.kernel import pump_cursor
from lexkey.errors import CorruptionError, LexKeyError, LockedError, StoreError
from lexkey.structures.sorted_rows import in_order

if sys.version_info >= (3, 13):
    import plyvel_next as plyvel
else:
    import plyvel

# What a read past the end of a mapped table reports.
_TABLE_CUT_SHORT = re.compile(r"IO error: .*\.(ldb|sst): Invalid argument")


def _close_each(natives: list[Any]) -> None:
    while natives:
        natives.pop().close()


class _LevelView(Writer):
    """Reads a snapshot, or for the only writer the live store."""

    def __init__(self, backend: "LeveldbBackend", source: Any) -> None:
        self._backend = backend
        self._source = source
        self._iterator: Any = None
        self._natives = [] if source is backend.store else [source]
        backend.natives[weakref.ref(self, backend.natives.pop)] = self._natives

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._source.get(key, verify_checksums=True)
        return value

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        # The bounded iterator loses a row in reverse, and ends quietly at a bad last block.
        if self._iterator is None:
            self._iterator = self._source.raw_iterator(verify_checksums=True)
            self._natives.append(self._iterator)
        iterator = self._iterator
        if not reverse:
            iterator.seek(start)
        elif stop is None:
            iterator.seek_to_last()
        else:
            iterator.seek(stop)
            if iterator.valid():
                iterator.prev()
            else:
                iterator.seek_to_last()
        return pump_cursor(
            iterator.valid,
            iterator.key,
            iterator.value if with_values else None,
            iterator.prev if reverse else iterator.next,
            start if reverse else stop,
            reverse,
            limit,
        )

    def commit(self, batch: Batch) -> None:
        backend = self._backend
        native = backend.store.write_batch(transaction=True, sync=bool(backend.settings.sync))
        large_ranges = []
        for start, stop in batch.ranges:
            count = 0
            for keys, _ in walk(self, start, stop, with_values=False):
                count += len(keys)
                for key in keys:
                    native.delete(key)
            if count >= MANY_DELETES:
                large_ranges.append((start, stop))
        for key in batch.deletes:
            native.delete(key)
        deque(map(native.put, *in_order(batch.puts)), 0)
        backend.write(native)
        self.close()
        # Iterators have no bounds, so a scan that ends beside these would step over every one.
        for start, stop in large_ranges:
            backend.store.compact_range(start=start, stop=stop)

    def close(self) -> None:
        self._iterator = None
        _close_each(self._natives)


class LeveldbBackend(EmbeddedBackend):
    engine = "leveldb"

    @property
    def needs_threads(self) -> bool:
        return True

    def _open(self) -> None:
        self._failed_write: str | None = None
        self.natives: dict[weakref.ref[_LevelView], list[Any]] = {}
        """Each view's snapshot and iterator. Closing one after the store is a segfault, and the
        binding's own weak references to them are gone if the collector is closing the store."""
        self._writing = threading.RLock()  # Commits take turns already, but not with `compact`.
        self.store: Any = plyvel.DB(
            str(self.path),
            **self.settings.binding_options(
                {
                    "bloom_filter_bits": 10,
                    "lru_cache_size": 64 << 20,
                    "write_buffer_size": 32 << 20,
                },
                # Without paranoid checks, damage in the log drops rows and says nothing.
                {"create_if_missing": True, "paranoid_checks": True, "comparator": None},
            ),
        )

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self.store.get(key, verify_checksums=True)
        return value

    def snapshot(self, stop: bytes | None = None) -> Writer:
        return _LevelView(self, self.store.snapshot())

    def begin(self) -> Writer:
        return _LevelView(self, self.store)

    def write(self, native_batch: Any) -> None:
        # After a failed write, LevelDB accepts later ones and loses them when it reopens.
        with self._writing:
            if self._failed_write is None:
                try:
                    native_batch.write()
                    return
                except plyvel.IOError as error:
                    self._failed_write = _message(error)
        raise StoreError(f"a write to {self.path} failed ({self._failed_write}); {REOPEN}")

    def _stop_above_tables(self) -> bytes:
        """A key that no key in a table is above, deleted or not. Short, since LevelDB logs it."""
        stop, ceiling = b"\xff", b"\xff" * (self.max_key_size + 1)
        while len(stop) < len(ceiling) and self.store.approximate_size(stop, ceiling):
            stop += stop
        return stop

    def _rewrite(self, *keys: bytes) -> None:
        """Write each key as it is, present or absent."""
        native = self.store.write_batch(transaction=True)
        with self._writing:
            for key in keys:
                if (value := self.get(key)) is None:
                    native.delete(key)
                else:
                    native.put(key, value)
            self.write(native)

    def compact(self) -> None:
        self.store.compact_range(start=b"", stop=b"")  # It moves the write buffer into a table.
        stop = self._stop_above_tables()
        # A table of the deepest level is rewritten only if a newer one overlaps it.
        self._rewrite(b"", stop)
        self.store.compact_range(start=b"", stop=stop)
        # compact_range reports nothing, but a failure in it makes the next write raise.
        self.write(self.store.write_batch(transaction=True))

    def _close(self) -> None:
        for natives in list(self.natives.values()):
            _close_each(natives)
        self.store.close()

    def abandon(self) -> None:
        # Freeing one takes a mutex, which a thread of the parent may have held at the fork.
        self._inherited = list(self.natives.values())
        super().abandon()

    def translate(self, error: Exception) -> LexKeyError:
        text = _message(error)
        if isinstance(error, plyvel.CorruptionError) or _TABLE_CUT_SHORT.fullmatch(text):
            return CorruptionError(f"{self.path} is damaged: {text}")
        if text.startswith("IO error: lock "):
            return LockedError(locked_by_another_process(self.path))
        if self.read_only and ("Permission denied" in text or "Read-only file system" in text):
            return StoreError(
                f"{text}; LevelDB has no read-only mode, so even read_only=True needs "
                "permission to write"
            )
        return StoreError(f"leveldb: {text}")


def _message(error: Exception) -> str:
    text = error.args[0] if error.args else error
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)
