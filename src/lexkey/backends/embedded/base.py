"""Opens and closes a store in a directory, holding this process's claim on it meanwhile."""

import ctypes
import time
import weakref
from abc import abstractmethod
from pathlib import Path

from lexkey.backends.contract import Backend
from lexkey.backends.embedded.file_lock import FileLock
from lexkey.backends.settings import Settings
from lexkey.errors import LexKeyError, LockedError, StoreError, brief
from lexkey.files import OpenFile, sync_directory

_claims: weakref.WeakValueDictionary[tuple[int, int], Backend] = weakref.WeakValueDictionary()
"""This process's open stores, by device and inode, since a path can be spelled in many ways."""

_UNSYNCED_CHECK_EVERY = 0.0001
"""In seconds. Looking up a file would add a sixth to every commit that does not wait for a disk."""


class EmbeddedBackend(Backend):
    """A store in a directory that exists and is known to be empty or this engine's."""

    path: Path
    advice_when_replaced = "close this database, and open it again"
    has_passive_mode = False
    """Whether a read-only handle takes no lock, starts no thread and stays at one moment."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self.settings = settings
        self.family = settings.family
        self.read_only = settings.read_only
        self.is_passive = self.read_only and self.has_passive_mode
        self.sees_new_commits = not self.is_passive
        self.waits_for_disk = settings.sync
        self._check_due = 0.0
        # The open descriptor also keeps the inode from being reused if the directory is deleted.
        self.path_lock = FileLock(path)
        """A lock on the store's path, for the adapter to use between processes."""
        status = path.stat()
        self._identity = status.st_dev, status.st_ino
        try:
            if not self.is_passive and _claims.setdefault(self._identity, self) is not self:
                raise LockedError(
                    f"{path} is already open in this process; share that Database, which is "
                    "thread-safe, or close it first"
                )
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

    def _give_up_claim(self) -> None:
        self.path_lock.release()
        self._forget_claim()

    def _forget_claim(self) -> None:
        """This does not unlock the path, so in a forked child it leaves the parent's lock alone."""
        self.path_lock.forget()
        if _claims.get(self._identity) is self:
            del _claims[self._identity]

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
        self._forget_claim()
