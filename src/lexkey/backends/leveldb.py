"""LevelDB, through the `plyvel` binding."""

import sys
from typing import Any

from lexkey.backends.claim import locked_by_another_process
from lexkey.backends.contract import Batch, Chunk, Writer, walk
from lexkey.backends.embedded import MANY_DELETES, EmbeddedBackend
from lexkey.backends.kernel import pump_cursor
from lexkey.errors import CorruptionError, LexKeyError, LockedError, StoreError

if sys.version_info >= (3, 13):
    import plyvel_next as plyvel
else:
    import plyvel


class _LevelView(Writer):
    """Reads a snapshot, or for the only writer the live store."""

    def __init__(self, backend: "LeveldbBackend", source: Any) -> None:
        self._backend = backend
        self._source = source
        self._iterator: Any = None

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._source.get(key, verify_checksums=True)
        return value

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        # The bounded iterator loses a row in reverse, and ends quietly at a bad last block.
        if self._iterator is None:
            self._iterator = self._source.raw_iterator(verify_checksums=True)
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
        put = native.put
        for key in sorted(batch.puts):
            put(key, batch.puts[key])
        backend.write(native)
        self.close()
        # Iterators have no bounds, so a scan that ends beside these would step over every one.
        for start, stop in large_ranges:
            backend.store.compact_range(start=start, stop=stop)

    def close(self) -> None:
        iterator, self._iterator = self._iterator, None
        if iterator is not None:
            iterator.close()
        if self._source is not self._backend.store:
            self._source.close()


class LeveldbBackend(EmbeddedBackend):
    engine = "leveldb"

    @property
    def needs_threads(self) -> bool:
        return True

    def _open(self) -> None:
        self._failed_write: str | None = None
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
        if self._failed_write is None:
            try:
                native_batch.write()
                return
            except plyvel.IOError as error:
                self._failed_write = _message(error)
        raise StoreError(
            f"a write to {self.path} failed ({self._failed_write}); remove the cause, then close "
            "and reopen the database"
        )

    def compact(self) -> None:
        # It frees nothing without a stop above every deleted key.
        self.store.compact_range(start=b"", stop=b"\xff" * (self.max_key_size + 1))
        # compact_range reports nothing, but a failure in it makes the next write raise.
        self.write(self.store.write_batch(transaction=True))

    def _close(self) -> None:
        self.store.close()

    def translate(self, error: Exception) -> LexKeyError:
        text = _message(error)
        if isinstance(error, plyvel.CorruptionError):
            return CorruptionError(f"{self.path} is damaged: {text}")
        if text.startswith("IO error: lock "):
            return LockedError(locked_by_another_process(self.path))
        return StoreError(f"leveldb: {text}")


def _message(error: Exception) -> str:
    text = error.args[0] if error.args else error
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)
