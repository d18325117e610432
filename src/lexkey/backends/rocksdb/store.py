"""Reads, writes and compacts one directory through `rocksdict`."""

import contextlib
from collections import deque
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import rocksdict

from lexkey.backends.contract import CHUNK_BYTES, Batch, Chunk, View
from lexkey.backends.kernel import look_up, pump_cursor
from lexkey.backends.lsm.native import NativeStore, put_each

_MANY_DELETES = 1000
"""Each range tombstone slows every later read, so fewer rows than this are deleted one by one."""
_SMALL_TABLE, _MANY_SMALL_TABLES = 4 << 20, 16


def _read_options() -> Any:
    options = rocksdict.ReadOptions()
    options.set_total_order_seek(True)
    return options


_UNBOUNDED = _read_options()


class _RocksReader(View):
    """One iterator, which keeps its moment however often it seeks.

    The binding's own `Snapshot` scans live data.
    """

    def __init__(self, native: Any, stop: bytes | None) -> None:
        if stop is None:
            self._iterator = native.iter(_UNBOUNDED)
        else:
            # The binding points into these two without copying them.
            self._stop, self._options = stop, _read_options()
            self._options.set_iterate_upper_bound(stop)
            self._iterator = native.iter(self._options)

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


class RocksStore(NativeStore):
    def __init__(
        self,
        path: Path,
        options: Any,
        families: dict[str, Any],
        family: str,
        *,
        read_only: bool,
        sync: bool,
    ) -> None:
        """`families` has the options of each one to open, and `family` is the one to use."""
        access = rocksdict.AccessType
        mode = access.read_only(False) if read_only else access.read_write()
        self._whole: Any = rocksdict.Rdict(str(path), options, families, mode)
        self._native: Any = self._whole
        self._handle = None
        if family != "default":
            self._native = self._whole.get_column_family(family)
            self._handle = self._whole.get_column_family_handle(family)
        self.get = self._native.get
        self.on_close = contextlib.ExitStack()
        self._write_options = rocksdict.WriteOptions()
        self._write_options.sync = sync

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        # The binding's own has a fixed cost of a few lookups, and lets other threads run.
        return self._native.get(list(keys)) if len(keys) > 8 else [*map(self.get, keys)]

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        # The binding's `get` of a list cannot stop early, so it gets few keys, and small values.
        values = look_up(self.get, keys[:1])
        size = sum(map(len, filter(None, values)))
        while len(values) < len(keys) and size < CHUNK_BYTES:
            count = 32 if size < 4096 * len(values) else 1
            values += (some := self.get_many(keys[len(values) : len(values) + count]))
            size += sum(map(len, filter(None, some)))
        return values

    def reader(self, stop: bytes | None) -> _RocksReader:
        return _RocksReader(self._native, stop)

    def write(self, batch: Batch) -> None:
        if len(batch.puts) == 1 and not (batch.deletes or batch.ranges):
            [(key, value)] = batch.puts.items()
            self._native.put(key, value, self._write_options)
            return
        changes = rocksdict.WriteBatch(True)
        if self._handle is not None:
            changes.set_default_column_family(self._handle)
        has_range_tombstone = False
        for start, stop in batch.ranges:
            with contextlib.closing(self.reader(stop)) as reader:
                inside, _, more = reader.read(start, stop, False, _MANY_DELETES, False)
            if more:
                changes.delete_range(start, stop)
                has_range_tombstone = True
            else:
                deque(map(changes.delete, inside), 0)
        for key in batch.deletes:
            changes.delete(key)
        put_each(changes.put, batch.puts)
        self._native.write(changes, self._write_options)
        if has_range_tombstone:
            # Scans jump over a deleted range on disk, but step through it in the memtable.
            # The commit has landed, so if the flush fails it is the next write that says why.
            with contextlib.suppress(Exception):
                self._native.flush(False)

    def compact(self, first: bytes = b"", last: bytes | None = None) -> None:
        self._native.flush(True)
        self._rewrite_tables(first or None, last)
        # compact_range reports nothing, but a failure in it makes the next write raise.
        self._native.write(rocksdict.WriteBatch(True), self._write_options)

    def _rewrite_tables(self, first: bytes | None, last: bytes | None) -> None:
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        self._native.compact_range(first, last, options)

    def has_wide_columns(self) -> bool:
        rows = self._native.entities(read_opt=_UNBOUNDED)
        return any(name for _, columns in rows for name, _ in columns)

    def merge_small_tables(self) -> None:
        """Each close leaves a table, and RocksDB never merges tables whose keys do not overlap."""
        tables = sorted(
            (table["level"], table["start_key"], table["end_key"], table["size"])
            for table in self._native.live_files()
        )
        for (_, is_small), group in groupby(tables, lambda t: (t[0], t[3] < _SMALL_TABLE)):
            if is_small and len(run := list(group)) >= _MANY_SMALL_TABLES:
                self._rewrite_tables(run[0][1], run[-1][2])

    def close(self) -> None:
        # It raises if it cannot flush, which loses nothing: every commit is in the log already.
        with self.on_close:
            self._handle = None  # Like each of the two dicts, it keeps the store locked.
            for native in (self._native, self._whole):
                with contextlib.suppress(Exception):
                    native.close()
