"""LevelDB, through the `plyvel` binding."""

import os
import re
import sys
import threading
from collections import deque
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from lexkey.backends.contract import Backend, Batch, Chunk, View, walk
from lexkey.backends.kernel import pump_cursor
from lexkey.backends.lsm.backend import REOPEN, LsmBackend
from lexkey.backends.lsm.native import NativeStore, put_each
from lexkey.backends.lsm.torn_log import early_edit
from lexkey.errors import ClosedError, CorruptionError, LexKeyError, StoreError
from lexkey.files import sync_directory

if sys.version_info >= (3, 13):
    import plyvel_next as plyvel
else:
    import plyvel

# What a read past the end of a mapped table reports.
_TABLE_CUT_SHORT = re.compile(r"IO error: .*\.(ldb|sst): Invalid argument")
_TABLE_MISSING = re.compile(r"Corruption: \d+ missing files")


class _LevelReader(View):
    def __init__(self, snapshot: Any) -> None:
        self._snapshot = snapshot
        self._iterator: Any = None

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._snapshot.get(key, verify_checksums=True)
        return value

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        # The bounded iterator loses a row in reverse, and ends quietly at a bad last block.
        if (iterator := self._iterator) is None:
            iterator = self._iterator = self._snapshot.raw_iterator(verify_checksums=True)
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

    def close(self) -> None:
        if self._iterator is not None:
            self._iterator.close()
            self._iterator = None
        if self._snapshot is not None:
            self._snapshot.close()
            self._snapshot = None


class _LevelStore(NativeStore):
    def __init__(self, path: Path, options: dict[str, Any], *, sync: bool) -> None:
        self._path = path
        self._sync = bool(sync)
        self._failed_write: str | None = None
        self._writing = threading.RLock()  # Keeps `compact`'s writes apart from commits.
        self._log, self._log_size = "", 0
        self._native: Any = plyvel.DB(str(path), **options)
        self.get = partial(self._native.get, verify_checksums=True)

    def reader(self, stop: bytes | None) -> _LevelReader:
        return _LevelReader(self._native.snapshot())

    def write(self, batch: Batch) -> None:
        changes = self._native.write_batch(sync=self._sync)
        for start, stop in batch.ranges:
            with closing(self.reader(stop)) as reader:
                for keys, _ in walk(reader, start, stop, with_values=False):
                    deque(map(changes.delete, keys), 0)
        for key in batch.deletes:
            changes.delete(key)
        put_each(changes.put, batch.puts)
        self._write(changes)

    def _write(self, changes: Any) -> None:
        # After a failed write, LevelDB accepts later ones and loses them when it reopens.
        with self._writing:
            if self._failed_write is None:
                try:
                    changes.write()
                except plyvel.IOError as error:
                    self._failed_write = _message(error)
                else:
                    if self._sync:
                        self._sync_name_of_log()
                    return
        raise StoreError(f"a write to {self._path} failed ({self._failed_write}); {REOPEN}")

    def _sync_name_of_log(self) -> None:
        """LevelDB commits to a new log before it syncs the directory, so the log could be lost."""
        try:
            size = os.stat(self._log).st_size
        except FileNotFoundError:
            size = 0
        if size <= self._log_size:  # The write went to another file.
            sync_directory(self._path)
            log = max(self._path.glob("[0-9]*.log"), key=lambda log: (len(log.name), log.name))
            self._log, size = str(log), log.stat().st_size
        self._log_size = size

    def _key_above_tables(self) -> bytes:
        """A key that no key in a table is above, deleted or not. Short, since LevelDB logs it."""
        key, ceiling = b"\xff", b"\xff" * (Backend.max_key_size + 1)
        while len(key) < len(ceiling) and self._native.approximate_size(key, ceiling):
            key += key
        return key

    def _rewrite(self, *keys: bytes) -> None:
        """Write each key as it is, present or absent."""
        held: list[bool] = []
        try:
            # A signal handler may have interrupted the lock's holder to close the store, so this
            # polls. One C call both takes the lock and fills `held`, so Ctrl-C cannot part them.
            while not held:
                if self.is_closing:
                    raise ClosedError("the database is closed")
                held.extend(filter(None, map(self._writing.acquire, (True,), (0.05,))))
            changes = self._native.write_batch(sync=self._sync)
            for key in keys:
                if (value := self.get(key)) is None:
                    changes.delete(key)
                else:
                    changes.put(key, value)
            self._write(changes)
        finally:
            if held:
                self._writing.release()

    def compact(self, first: bytes = b"", last: bytes | None = None) -> None:
        self._native.compact_range(start=b"", stop=b"")  # It moves the write buffer into a table.
        last = self._key_above_tables() if last is None else last
        # A table of the deepest level is rewritten only if a newer one overlaps it.
        self._rewrite(first, last)
        self._native.compact_range(start=first, stop=last)
        # compact_range reports nothing, but a failure in it makes the next write raise.
        self._rewrite()

    def close(self) -> None:
        self._native.close()


class LeveldbBackend(LsmBackend):
    engine = "leveldb"

    def _open_store(self, path: Path, *, sync: bool) -> NativeStore:
        options = self.settings.binding_options(
            {"bloom_filter_bits": 10, "lru_cache_size": 64 << 20, "write_buffer_size": 32 << 20},
            # Without paranoid checks, damage in the log drops rows and says nothing.
            {"create_if_missing": True, "paranoid_checks": True, "comparator": None},
        )
        _forget_unfinished_creation(path)
        return _LevelStore(path, options, sync=sync)

    def _torn_files(self, error: Exception) -> dict[Path, int]:
        early = early_edit(self.path) if _TABLE_MISSING.match(_message(error)) else {}
        return early | super()._torn_files(error)

    def translate(self, error: Exception) -> LexKeyError:
        text = _message(error)
        if isinstance(error, plyvel.CorruptionError) or _TABLE_CUT_SHORT.fullmatch(text):
            return CorruptionError(f"{self.path} is damaged: {text}")
        if text.startswith("IO error: lock "):
            return self._locked()
        if self.read_only and ("Permission denied" in text or "Read-only file system" in text):
            return StoreError(
                f"{text}; LevelDB has no read-only mode, so even read_only=True needs "
                "permission to write"
            )
        if text == "Database is closed":  # A vacuum could not open it again.
            return StoreError(f"leveldb: {text}; {REOPEN}")
        return StoreError(f"leveldb: {text}")


def _forget_unfinished_creation(path: Path) -> None:
    """LevelDB does not sync its very first manifest, which it replaces before it takes a row."""
    current = path / "CURRENT"
    is_first = current.exists() and current.read_bytes() == b"MANIFEST-000001\n"
    if is_first and not any(
        file.suffix in (".log", ".ldb", ".sst") and file.stat().st_size for file in path.iterdir()
    ):
        current.unlink()


def _message(error: Exception) -> str:
    text = error.args[0] if error.args else None
    return text.decode(errors="replace") if isinstance(text, bytes) else str(error)
