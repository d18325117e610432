"""LMDB, through the `lmdb` binding."""

import contextlib
import errno
import os
import threading
import time
from collections.abc import Sequence
from typing import Any

import lmdb

from lexkey.backends.contract import Batch, Chunk, Writer
from lexkey.backends.embedded.base import EmbeddedBackend
from lexkey.backends.embedded.claim import Claim
from lexkey.backends.embedded.file_lock import FileLock
from lexkey.backends.kernel import pump_iterator
from lexkey.backends.lmdb import files
from lexkey.backends.lmdb.map_size import initial_map_size
from lexkey.errors import ConflictError, CorruptionError, LexKeyError, LockedError, StoreError
from lexkey.structures.sorted_rows import in_order
from lexkey.structures.weak_group import WeakGroup

_DAMAGE = (
    lmdb.BadChecksumError,
    lmdb.BadTxnError,
    lmdb.CorruptedError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.PanicError,
    lmdb.VersionMismatchError,
)

_open_backends: "WeakGroup[LmdbBackend]" = WeakGroup()


def _seek_below(cursor: Any, stop: bytes | None) -> bool:
    """Go to the last key below `stop`. The binding's own seek lands at or above its target."""
    found: bool = cursor.prev() if stop is not None and cursor.set_range(stop) else cursor.last()
    return found


class _LmdbView(Writer):
    """A read transaction. A write transaction belongs to its thread, so one lasts one `commit`."""

    def __init__(self, backend: "LmdbBackend", transaction: Any) -> None:
        self._backend = backend
        self._transaction = transaction

    def get(self, key: bytes) -> bytes | None:
        return self._transaction.get(key) if key else None

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if b"" in keys:
            return super().get_many(keys)
        return list(map(self._transaction.get, keys))

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        with self._transaction.cursor() as cursor:
            # Iterating after a failed seek would start again from the other end.
            if not (_seek_below(cursor, stop) if reverse else cursor.set_range(start)):
                return [], [], False
            rows = (cursor.iterprev if reverse else cursor.iternext)(True, with_values)
            return pump_iterator(rows, start if reverse else stop, reverse, limit, with_values)

    def commit(self, batch: Batch) -> None:
        moment = self._transaction.id()
        self.close()
        self._backend.apply(batch, moment)

    def close(self) -> None:
        if self._transaction is not None:
            self._transaction.abort()
        self.drop()

    def drop(self) -> None:
        """Let go of the transaction. In a forked child, the binding then leaves it running."""
        self._transaction = None
        self._backend.views.discard(self)


class LmdbBackend(EmbeddedBackend):
    """Writers take turns on a `flock`, which unlike LMDB's mutex has a timeout and no thread."""

    engine = "lmdb"
    min_key_size = 1

    def _make_claim(self) -> Claim:
        claim = Claim(self.path, exclusive=False)
        self._queue = claim.lock
        return claim

    def _open(self) -> None:
        data = self.path / "data.mdb"
        size = data.stat().st_size if data.exists() else 0
        others = [backend.map_size for backend in _open_backends.members()]
        self._options = self.settings.binding_options(
            {
                "map_size": initial_map_size(size, others),
                "max_readers": 4096,
                "mode": 0o666,
                **({} if size else {"lib_version": 0}),  # The format that LMDB's own tools read.
            },
            {
                "subdir": True,
                "readonly": self.read_only,
                "sync": self.settings.sync,
                "metasync": self.settings.sync,
                "writemap": False,
                # A forked child that closed a spare would free the parent's reader slot.
                "max_spare_txns": 0,
                # Without the lock file, a commit would overwrite the pages of an open scan.
                **({} if self.read_only else {"lock": True}),
            },
        )
        self.views: WeakGroup[_LmdbView] = WeakGroup()
        self._mapping = threading.RLock()
        if size:
            files.refuse_foreign_file(data)
        if self._options.get("lock", True):
            readers, mode = self._options["max_readers"], self._options["mode"]
            files.allocate_lock_file(self.path, readers, mode)
        with contextlib.nullcontext() if size else files.creating(data):
            self._open_environment(self._options.pop("map_size"))
        try:
            self.max_key_size = self._environment.max_key_size()
            self._turn = FileLock(data)
            self._file = files.DataFile(data, self._environment.stat()["psize"])
            self._refuse_truncation()
        except BaseException:
            self._environment.close()
            raise
        _open_backends.add(self)

    def _last_page(self) -> int:
        number: int = self._environment.info()["last_pgno"]
        return number

    def _refuse_truncation(self) -> None:
        if self._file.holds(self._last_page()):
            return
        try:
            if not self.lock(self.settings.timeout):
                raise LockedError(f"{self.path} must be verified, but another process is writing")
            self._file.verify()
            if not self.read_only:
                self._file.extend_to(self._last_page())
        finally:
            self.unlock()

    def _open_environment(self, map_size: int) -> None:
        while True:
            try:
                self._environment: Any = lmdb.open(str(self.path), map_size, **self._options)
                break
            except lmdb.MemoryError:
                if map_size <= 1 << 20:
                    raise
                map_size //= 2
        self.map_size: int = self._environment.info()["map_size"]

    def _grow(self, needed: int) -> None:
        """Remap, which would kill any open read transaction, and so waits for there to be none."""
        deadline = time.monotonic() + min(self.settings.timeout, 2.0)
        while True:
            with self._mapping:
                if needed <= self.map_size:
                    return
                if not self.views.members():
                    self._remap(needed)
                    return
            if time.monotonic() > deadline:
                raise StoreError(
                    f"{self.path} has outgrown its map of {self.map_size} bytes, which cannot grow "
                    "while a scan or snapshot is open; close them, or pass a larger "
                    'options={"map_size": ...}'
                )
            time.sleep(0.005)

    def _remap(self, needed: int) -> None:
        # A failed set_mapsize closes the environment anyway, and opening can settle for less.
        self._environment.close()
        previous = self.map_size
        self._open_environment(max(needed, previous * 2))
        if self.map_size <= previous:
            raise StoreError(f"{self.path} cannot grow: this process is out of address space")

    def snapshot(self, stop: bytes | None = None) -> Writer:
        while True:
            with self._mapping:
                try:
                    view = _LmdbView(self, self._environment.begin())
                except lmdb.ReadersFullError:
                    if not self._environment.reader_check():
                        raise
                    continue
                except lmdb.MapResizedError:
                    needed = self.map_size + 1
                else:
                    self.views.add(view)
                    return view
            self._grow(needed)

    def begin(self) -> Writer:
        return self.snapshot()

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._environment.begin().get(key)
        except lmdb.Error:
            return super().get(key)  # A view copes with a remap, full slots and an empty key.
        return value

    def apply(self, batch: Batch, moment: int) -> None:
        """Commit a batch that was computed from the transaction numbered `moment`."""
        while True:
            environment, map_size = self._environment, self.map_size
            try:
                with environment.begin(write=True) as transaction:
                    if transaction.id() != moment + 1:
                        raise ConflictError("a program that does not use lexkey wrote meanwhile")
                    _write(transaction, batch)
                break
            except (lmdb.MapFullError, lmdb.MapResizedError):
                self._grow(map_size + 1)
        if batch.deletes or batch.ranges:  # Only these free pages that they have just taken.
            self._file.extend_to(self._last_page())

    def lock(self, wait: float) -> bool:
        deadline = time.monotonic() + wait
        # A waiter holds the queue, so that a process that writes in a loop cannot starve it.
        try:
            return _poll(self._queue, deadline) and _poll(self._turn, deadline)
        finally:
            self._queue.release()

    def unlock(self) -> None:
        self._turn.release()

    def _close(self) -> None:
        self.unlock()
        self._let_go()

    def _let_go(self) -> None:
        _open_backends.discard(self)
        self._turn.forget()
        self._environment.close()

    def abandon(self) -> None:
        # The child can open the store for itself only once the inherited environment is closed.
        for view in self.views.members():
            view.drop()
        self._let_go()
        super().abandon()

    def translate(self, error: Exception) -> LexKeyError:
        if isinstance(error, _DAMAGE):
            return CorruptionError(f"{self.path} is damaged: {error}")
        if isinstance(error, lmdb.ReadersFullError):
            return StoreError(f"{self.path} has too many open scans and snapshots: {error}")
        if self.read_only and isinstance(error, lmdb.ReadonlyError | PermissionError):
            return StoreError(
                f"{error}; LMDB's readers write to lock.mdb. If nothing else writes to the store, "
                'pass options={"lock": False}'
            )
        if os.strerror(errno.EIO) in str(error):  # What LMDB calls a write that was cut short.
            return StoreError(f"lmdb: {error}; the disk of {self.path} may be full")
        return super().translate(error)


def _poll(lock: FileLock, deadline: float) -> bool:
    pause = 0.00002
    while not lock.try_acquire():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 2, 0.001)
    return True


def _write(transaction: Any, batch: Batch) -> None:
    cursor = transaction.cursor()
    for start, stop in batch.ranges:
        if cursor.set_range(start):
            # Each delete moves on to the next row; past the last one, the key is empty.
            while b"" < cursor.key() < stop:
                cursor.delete()
    for key in sorted(batch.deletes):
        if key:
            transaction.delete(key)
    if batch.puts:
        keys, values = in_order(batch.puts)
        rows = zip(keys, values, strict=True)
        _, added = cursor.putmulti(rows, append=not cursor.set_range(keys[0]))
        if added != len(keys):
            raise StoreError(f"LMDB took only {added} of {len(keys)} rows")
