"""Maps an LMDB store's files, taking turns with the other processes that open or close them."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import lmdb

from lexkey.backends.contract import Writer
from lexkey.backends.embedded.file_lock import FileLock, acquire_by
from lexkey.backends.kernel.lmdb_pairs import CATALOG, MARKER, CheckedPairs, Pairs, sound_value
from lexkey.backends.kernel.lmdb_views import EnvironmentCalls, ViewCalls
from lexkey.backends.lmdb import files
from lexkey.backends.lmdb.families import Families
from lexkey.errors import LockedError
from lexkey.files import sync_directory, sync_file

_T = TypeVar("_T")
# Others hold the directory for milliseconds, which should not fail an open with `timeout=0`.
_LEAST_PATIENCE = 2.0
_CLOSING_SECONDS = 1.0
_NEW_DATA = "new.data"
_MEBIBYTE = 1 << 20
_ADDRESS_SPACE, _GENEROUS = (1 << 47, 256 << 30) if sys.maxsize > 2**32 else (1 << 31, 256 << 20)


def _address_space() -> int:
    if sys.platform == "win32":
        return _ADDRESS_SPACE
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return _ADDRESS_SPACE if limit == resource.RLIM_INFINITY else min(limit, _ADDRESS_SPACE)


def initial_map_size(file_size: int, other_maps: Iterable[int]) -> int:
    """The address space to reserve, which costs no memory or disk until it is used.

    It is generous, since a map cannot grow while a scan or snapshot is open.
    """
    space = _address_space()
    # The maps of one process share half of the space, and each takes half of what is left of that.
    share = min(_GENEROUS, (space // 2 - sum(other_maps)) // 2)
    # Later stores would get almost nothing, so there is a floor that leaves room for 256 more.
    least = min(space // 1024, 1 << 30)
    return max(share, least, _MEBIBYTE) // _MEBIBYTE * _MEBIBYTE + file_size


def holding_directory(path: Path, timeout: float, work: Callable[..., _T], *arguments: Any) -> _T:
    """Run `work` while no other process opens, closes or replaces the store's files.

    The last process to close a store destroys the mutexes in its lock file, and LMDB lets one that
    is opening it at that instant go on to use them. An open that overlaps a vacuum could also pair
    the old lock file with the new data file.
    """
    lock = FileLock(path.parent if path.is_file() else path)
    try:
        if not acquire_by(lock, time.monotonic() + max(timeout, _LEAST_PATIENCE)):
            raise LockedError(f"another process has stalled while it holds the lock on {path}")
        result = work(*arguments)
        lock.release()
    except BaseException:  # Not `with` or `finally`, so that Ctrl-C inside release runs it again.
        lock.release()
        raise
    return result


def create_data_file(data: Path, options: dict[str, Any]) -> None:
    """It appears whole or not at all, so one that is empty or missing is known to be damaged."""
    draft = data.with_name(_NEW_DATA)
    draft.unlink(missing_ok=True)
    version = options.get("lib_version", 0)  # By default, the format that LMDB's own tools read.
    open_native(
        draft, 1 << 20, subdir=False, lock=False, mode=options["mode"], lib_version=version
    ).close()
    if options["sync"]:
        sync_file(draft)
    draft.rename(data)
    if options["sync"]:
        sync_directory(data.parent)  # Or a power cut could leave the lock file alone.


class LmdbView(ViewCalls, Writer):
    """A read transaction. A write transaction belongs to its thread, so one lasts one `commit`."""


class Environment(EnvironmentCalls):
    """One map of the data file. A larger map, or a vacuumed file, takes a new `Environment`.

    Make it while `holding_directory`. `turn` is a lock on the data file that is open already.
    """

    def __init__(
        self, path: Path, map_size: int, options: dict[str, Any], turn: FileLock | None = None
    ) -> None:
        data, lock = files.files_of(path)
        if options.get("lock", True):
            files.allocate_lock_file(lock, options["max_readers"], options["mode"])
        self.native = _open(path, map_size, options)
        if re.search(rf"^ *{os.getpid()} ", self.native.readers(), re.MULTILINE):
            # A killed reader had our process id, as in a restarted container. LMDB takes it for
            # alive, and would never reuse the pages that it could see.
            readers = self.native.max_readers()
            self.native.close()
            files.free_own_slots(lock, readers)
            self.native = _open(path, map_size, options)
        try:
            page_size = self.native.stat()["psize"]
            self.file = files.DataFile(data, page_size, turn or FileLock(data))
        except BaseException:
            self.native.close()
            raise
        self.families = Families(self.native)
        self.handle: Any = None
        super().__init__(self.native.begin, self.families.is_entry)
        self._last_kind: tuple[int, type[Pairs]] = -1, Pairs
        self.map_size: int = self.native.info()["map_size"]
        self.is_ended = False
        """Whether it has been given up for a new `Environment`. Unlike `is_ending`, it is final."""

    def enter(self, family: str | None) -> bool:
        """From now on use only this sub-database, or the main one. False if there is none."""
        if family:
            name = family.encode(errors="surrogateescape")
            if not self.families.exists(name):
                return False
            self.handle = self.native.open_db(name, create=False)
            self.begin = partial(self.native.begin, self.handle)
            self.is_family = lambda key, value: False
        return True

    def _kind_in(self, transaction: Any) -> type[Pairs]:
        """Whether the pairs have checksums, judging by the catalog. Its marker settles that."""
        moment, kind = self._last_kind
        if moment != transaction.id():
            # One sealed pair of the first four is enough, so damage cannot switch the checks off.
            first = islice(transaction.cursor().iternext(True, False), 4)
            catalog = [key for key in first if key.startswith(CATALOG)]
            values = (sound_value(key, transaction.get(key, b"")) for key in catalog)
            kind = Pairs if all(value is None for value in values) else CheckedPairs
            self._last_kind = transaction.id(), kind
            if MARKER in catalog:
                self.kind = kind
        return kind

    def open_views(self) -> list[LmdbView]:
        views = [reference() for reference in self.views.copy()]
        return [view for view in views if view is not None and view.transaction is not None]

    def last_page(self) -> int:
        number: int = self.native.info()["last_pgno"]
        return number

    def can_begin(self) -> bool:
        if self.is_ended:
            return False
        try:
            self.begin()
        except lmdb.ReadersFullError:
            return True
        except lmdb.Error:
            return False
        return True


def open_native(path: Path, map_size: int, **options: Any) -> Any:
    """`lmdb.open`, which waits a moment if the binding takes the files for ones that it has open.

    It knows those by inode, and forgets them only after closing them. So while another thread
    closes the files that a vacuum replaced, a new file can get one of their numbers.
    """
    deadline = time.monotonic() + _CLOSING_SECONDS
    while True:
        try:
            return lmdb.open(str(path), map_size, **options)
        except lmdb.Error as error:
            if "already open" not in str(error) or time.monotonic() >= deadline:
                raise
        time.sleep(0.002)


def _open(path: Path, map_size: int, options: dict[str, Any]) -> Any:
    """Settle for a smaller map where the address space is limited."""
    while True:
        try:
            return open_native(path, map_size, **options)
        except lmdb.MapResizedError:  # Another process outgrew the map in the middle of the call.
            map_size = 2 * max(map_size, files.files_of(path)[0].stat().st_size)
        except lmdb.LockError as error:
            raise LockedError(
                f"{path} is open in another process with the same pid, {os.getpid()}, as in "
                "another container, and LMDB tells readers apart by pid. Let the containers share "
                "their pids (Docker's --pid, Kubernetes' shareProcessNamespace), or close it there"
            ) from error
        except lmdb.MemoryError:
            if map_size <= 1 << 20:
                raise
            map_size //= 2
