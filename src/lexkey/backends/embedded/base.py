"""Opens and closes a store in a directory, holding this process's claim on it meanwhile."""

import ctypes
import os
import sys
import time
import weakref
from abc import abstractmethod
from pathlib import Path

from lexkey.backends.contract import Backend
from lexkey.backends.embedded.file_lock import FileLock
from lexkey.backends.settings import Settings
from lexkey.errors import LexKeyError, LockedError, StoreError, brief
from lexkey.files import OpenFile, sync_directory

_claims: weakref.WeakValueDictionary[tuple[int, int], "Claim"] = weakref.WeakValueDictionary()


class Claim:
    """Keeps a second handle in this process from a directory, however its path is spelled."""

    def __init__(self, path: Path) -> None:
        # The open descriptor also keeps the inode from being reused if the directory is deleted.
        self.lock = FileLock(path)
        """A lock on the directory, for the adapter to use between processes."""
        status = path.stat()
        self._identity = status.st_dev, status.st_ino
        if _claims.setdefault(self._identity, self) is not self:
            self.forget()
            raise LockedError(
                f"{path} is already open in this process; share that Database, which is "
                "thread-safe, or close it first"
            )

    def release(self) -> None:
        self.lock.release()
        self.forget()

    def forget(self) -> None:
        """Give the claim up in a forked child, leaving the parent's in place."""
        self.lock.forget()
        if _claims.get(self._identity) is self:
            del _claims[self._identity]


_started_by: dict[str, int] = {}


def _claim_threads(engine: str, *, needed: bool) -> None:
    """Record that `engine` starts its threads. Raise if they are `needed` and a fork lost them.

    RocksDB and LevelDB start threads once for each process, and a forked child has none of them.
    Such a child would work until its first write buffer was full, and then wait for ever.
    """
    if _started_by.setdefault(engine, os.getpid()) != os.getpid() and needed:
        raise StoreError(
            f"{engine} cannot run in a process that was forked after its parent had opened a "
            f"{engine} store; fork first, or use multiprocessing's 'spawn' or 'forkserver' method"
        )


def _exit_without_joining() -> None:
    """RocksDB joins its threads as the process ends, which in a child crashes or hangs.

    Exit handlers run last first, so this one ends the process, with its status, once Python has
    finished and before RocksDB begins.
    """
    if "rocksdb" in _started_by and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_exit_without_joining)


_UNSYNCED_CHECK_EVERY = 0.0001
"""In seconds. Looking up a file would add a sixth to every commit that does not wait for a disk."""


class EmbeddedBackend(Backend):
    """A store in a directory that exists and is known to be empty or this engine's."""

    path: Path
    advice_when_replaced = "close this database, and open it again"

    @property
    def needs_threads(self) -> bool:
        """Whether the engine, opened this way, relies on threads of its own."""
        return False

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self.settings = settings
        self.family = settings.family
        self.read_only = settings.read_only
        self.waits_for_disk = settings.sync
        self._check_due = 0.0
        self._claim = self._make_claim()
        try:
            _claim_threads(self.engine, needed=self.needs_threads)
            self._open()
            if settings.sync and not self.read_only:
                # The store may be new, or its maker may have been killed before it got this far.
                sync_directory(path)
                sync_directory(path.parent)
        except BaseException as error:
            self._give_up_claim()
            if isinstance(error, LexKeyError) or not isinstance(error, Exception):
                raise
            if settings.options and isinstance(error, TypeError | ValueError | OverflowError):
                names = ", ".join(map(repr, settings.options))
                raise StoreError(f"{self.engine} refused an option of {names}: {error}") from error
            raise self.translate(error) from error

    @abstractmethod
    def _make_claim(self) -> Claim | None: ...

    def _give_up_claim(self) -> None:
        if self._claim is not None:
            self._claim.release()

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    def no_such_family(self, names: list[str]) -> StoreError:
        others = f"it has {brief(names)}" if names else "it has none, so leave the family out"
        return StoreError(f"{self.path} has no family called {brief(self.family)}; {others}")

    def check_in_place(self, file: OpenFile) -> None:
        """Before a change: refuse it if this file of the store is no longer at the store's path."""
        if self.waits_for_disk or time.monotonic() >= self._check_due:
            if file.is_replaced():
                raise StoreError(
                    f"the store at {self.path} was moved, deleted or replaced while it was open, "
                    f"so a write would be lost; {self.advice_when_replaced}"
                )
            self._check_due = time.monotonic() + _UNSYNCED_CHECK_EVERY

    def close(self) -> None:
        try:
            self._close()
        finally:
            self._give_up_claim()

    def keep_unfinalised(self) -> None:
        """Never free the native handle, even as the process ends."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def abandon(self) -> None:
        self.keep_unfinalised()  # It would wait for threads that only the parent has.
        if self._claim is not None:
            self._claim.forget()
