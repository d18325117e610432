"""RocksDB, through the `rocksdict` binding in raw mode."""

import contextlib
from collections import deque
from collections.abc import Sequence
from typing import Any

import rocksdict

from lexkey.backends.contract import Batch, Chunk, View, Writer
from lexkey.backends.embedded.base import MANY_DELETES, REOPEN, EmbeddedBackend
from lexkey.backends.embedded.claim import Claim, locked_by_another_process
from lexkey.backends.kernel import pump_cursor
from lexkey.errors import CorruptionError, LexKeyError, LockedError, StoreError
from lexkey.structures.sorted_rows import in_order
from lexkey.structures.weak_group import WeakGroup


class _Cursor:
    """A native iterator, which sees the moment that it was made however often it seeks."""

    def __init__(self, store: Any, stop: bytes | None) -> None:
        # The binding points into these two without copying them.
        self._stop = stop
        self._options = rocksdict.ReadOptions()
        self._options.set_total_order_seek(True)
        if stop is not None:
            self._options.set_iterate_upper_bound(stop)
        self._iterator = store.iter(self._options)

    def get(self, key: bytes) -> bytes | None:
        _, values, _ = self.read(key, key + b"\0", False, 1, True)
        return values[0] if values else None

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        # No local names the iterator: kept by a traceback, it would keep the store locked.
        if not reverse:
            self._iterator.seek(start)
        elif stop is None:
            self._iterator.seek_to_last()
        else:
            self._iterator.seek_for_prev(stop)
            if self._iterator.key() == stop:
                self._iterator.prev()
        chunk = pump_cursor(
            None,
            self._iterator.key,
            self._iterator.value if with_values else None,
            self._iterator.prev if reverse else self._iterator.next,
            start if reverse else stop,
            reverse,
            limit,
        )
        self._iterator.status()  # An iterator that meets damage just stops.
        return chunk

    def close(self) -> None:
        self._iterator = None


class _RocksSnapshot(View):
    """The binding's own `Snapshot` scans live data, so this is one pinned iterator."""

    def __init__(self, backend: "RocksdbBackend", stop: bytes | None) -> None:
        self._backend = backend
        self._sequence = backend.store.latest_sequence_number()
        self._cursor = backend.cursor(stop)

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        # Live lookups are faster than seeks, and right for as long as nothing has been written.
        if self._is_latest():
            values = self._backend.get_many(keys)
            if self._is_latest():
                return values
        return [self._cursor.get(key) for key in keys]

    def _is_latest(self) -> bool:
        return bool(self._backend.store.latest_sequence_number() == self._sequence)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        return self._cursor.read(start, stop, reverse, limit, with_values)

    def close(self) -> None:
        self._cursor.close()


class _RocksWriter(Writer):
    """It reads live data, which cannot change while the only writer is this one."""

    def __init__(self, backend: "RocksdbBackend") -> None:
        self._backend = backend

    def get(self, key: bytes) -> bytes | None:
        return self._backend.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._backend.get_many(keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        return self._backend.cursor(stop).read(start, stop, reverse, limit, with_values)

    def commit(self, batch: Batch) -> None:
        native = rocksdict.WriteBatch(raw_mode=True)
        deletes = list(batch.deletes)
        has_tombstone_range = False
        for start, stop in batch.ranges:
            # Each range tombstone slows every later read, so a few rows go one by one.
            keys, _, more = self.read(start, stop, False, MANY_DELETES, False)
            if more:
                native.delete_range(start, stop)
                has_tombstone_range = True
            else:
                deletes += keys
        for key in deletes:
            native.delete(key)
        deque(map(native.put, *in_order(batch.puts)), 0)
        self._backend.store.write(native, self._backend.write_options)
        if has_tombstone_range:
            self._backend.start_flush()


class RocksdbBackend(EmbeddedBackend):
    engine = "rocksdb"
    store: Any = None

    @property
    def needs_threads(self) -> bool:
        return not self.read_only

    def _make_claim(self) -> Claim | None:
        return None if self.read_only else super()._make_claim()

    def _options(self) -> Any:
        table = rocksdict.BlockBasedOptions()
        table.set_bloom_filter(10, False)
        table.set_block_cache(rocksdict.Cache(64 << 20))
        table.set_format_version(5)  # The newest that the ldb of RocksDB 7 reads.
        options = rocksdict.Options(raw_mode=True)
        for name, value in self.settings.binding_options(
            {"block_based_table_factory": table, "keep_log_file_num": 3},
            {
                # The default recovery drops everything after damage in the log, and says nothing.
                "wal_recovery_mode": rocksdict.DBRecoveryMode.tolerate_corrupted_tail_records(),
                "paranoid_checks": True,
            },
        ).items():
            setter = getattr(options, f"set_{name}", None) or getattr(options, name, None)
            if setter is None:
                raise StoreError(f"rocksdict's Options has no setting called {name!r}")
            setter(value)
        return options

    def _open(self) -> None:
        exists = (self.path / "CURRENT").exists()
        options = self._options()
        names = rocksdict.Rdict.list_cf(str(self.path), options) if exists else ["default"]
        access = rocksdict.AccessType
        self.store = rocksdict.Rdict(
            str(self.path),
            options,
            dict.fromkeys(names, options),  # Or the stored options would beat these.
            access.read_only(False) if self.read_only else access.read_write(),
        )
        self.write_options = rocksdict.WriteOptions()
        self.write_options.sync = self.settings.sync
        self._cursors: WeakGroup[_Cursor] = WeakGroup()

    def cursor(self, stop: bytes | None) -> _Cursor:
        cursor = _Cursor(self.store, stop)
        self._cursors.add(cursor)
        return cursor

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self.store.get(key)
        return value

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self.store.get(list(keys)) if len(keys) > 1 else [self.get(key) for key in keys]

    def snapshot(self, stop: bytes | None = None) -> View:
        return _RocksSnapshot(self, stop)

    def begin(self) -> Writer:
        return _RocksWriter(self)

    def start_flush(self) -> None:
        """Scans jump over a deleted range on disk, but step through it in the memtable."""
        # The commit has landed. If the flush fails, the next write reports why.
        with contextlib.suppress(Exception):
            self.store.flush(False)

    def compact(self) -> None:
        self.store.flush(True)
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        self.store.compact_range(None, None, options)
        # compact_range reports nothing, but a failure in it makes the next write raise.
        self.store.write(rocksdict.WriteBatch(raw_mode=True), self.write_options)

    def _close(self) -> None:
        for cursor in self._cursors.members():  # A live iterator would keep the lock.
            cursor.close()
        # It raises if it cannot flush, which loses nothing: every commit is in the log already.
        with contextlib.suppress(Exception):
            self.store.close()
        self.store = None

    def abandon(self) -> None:
        # Freeing one can take a mutex, and delete files that the parent still reads.
        self._inherited = self._cursors.members()
        super().abandon()

    def translate(self, error: Exception) -> LexKeyError:
        text = str(error)
        if text.startswith("Corruption"):
            return CorruptionError(f"{self.path} is damaged: {text}")
        if "LOCK" in text and "lock" in text:
            return LockedError(locked_by_another_process(self.path))
        if self.read_only and ("Permission denied" in text or "Read-only file system" in text):
            return StoreError(
                f"{self.path}: {text}; rocksdict writes rocksdict-config.json on every open, "
                "so even read_only=True needs permission to write"
            )
        if text.startswith("IO error") and self.store is not None:
            return StoreError(f"rocksdb: {text}; {REOPEN}")
        return super().translate(error)
