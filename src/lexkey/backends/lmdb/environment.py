"""Maps an LMDB store's files, taking turns with the other processes that open or close them."""

import contextlib
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb

from lexkey.backends.embedded.file_lock import FileLock, acquire_by
from lexkey.backends.lmdb import files
from lexkey.backends.lmdb.views import LmdbView
from lexkey.errors import LockedError

# Others hold the directory for milliseconds, which should not fail an open with `timeout=0`.
_LEAST_PATIENCE = 2.0


@contextlib.contextmanager
def holding_directory(path: Path, timeout: float) -> Iterator[None]:
    """Keep other processes from opening, closing or replacing the store's files.

    The last process to close a store destroys the mutexes in its lock file, and LMDB lets one that
    is opening it at that instant go on to use them. An open that overlaps a vacuum could also pair
    the old lock file with the new data file.
    """
    lock = FileLock(path)
    try:
        if not acquire_by(lock, time.monotonic() + max(timeout, _LEAST_PATIENCE)):
            raise LockedError(f"another process has stalled while it holds the lock on {path}")
        yield
    finally:
        lock.release()
        lock.forget()


class Environment:
    """One map of the data file. A larger map, or a vacuumed file, takes a new `Environment`.

    Make it while `holding_directory`. `turn` is a lock on the data file that is open already.
    """

    def __init__(
        self, path: Path, map_size: int, options: dict[str, Any], turn: FileLock | None = None
    ) -> None:
        data = path / files.DATA
        if options.get("lock", True):
            files.allocate_lock_file(path / files.LOCK, options["max_readers"], options["mode"])
        self.native = _open(path, map_size, options)
        try:
            page_size = self.native.stat()["psize"]
            self.file = files.DataFile(data, page_size, turn or FileLock(data))
        except BaseException:
            self.native.close()
            raise
        self.begin = self.native.begin
        self.map_size: int = self.native.info()["map_size"]
        self.is_ending = False
        """Whether it is closed, or about to be, so that new views must wait for the next one."""
        self.views: set[weakref.ref[LmdbView]] = set()

    def open_views(self) -> list[LmdbView]:
        views = [reference() for reference in self.views.copy()]
        return [view for view in views if view is not None and view.transaction is not None]

    def last_page(self) -> int:
        number: int = self.native.info()["last_pgno"]
        return number

    def can_begin(self) -> bool:
        try:
            self.begin()
        except lmdb.ReadersFullError:
            return True
        except lmdb.Error:
            return False
        return True


def _open(path: Path, map_size: int, options: dict[str, Any]) -> Any:
    """Settle for a smaller map where the address space is limited."""
    while True:
        try:
            return lmdb.open(str(path), map_size, **options)
        except lmdb.MemoryError:
            if map_size <= 1 << 20:
                raise
            map_size //= 2
