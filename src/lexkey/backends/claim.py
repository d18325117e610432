"""Keeps a second handle away from a store before a binding can mishandle it."""

import weakref
from pathlib import Path

from lexkey.backends.file_lock import FileLock
from lexkey.errors import LockedError

_claims: weakref.WeakValueDictionary[tuple[int, int], "Claim"] = weakref.WeakValueDictionary()


class Claim:
    """This process's sole use of a directory, however it is spelled; if `exclusive`, anyone's."""

    def __init__(self, path: Path, *, exclusive: bool) -> None:
        self._lock: FileLock | None = None
        status = path.stat()
        self._identity = status.st_dev, status.st_ino
        if _claims.setdefault(self._identity, self) is not self:
            raise LockedError(
                f"{path} is already open in this process; share that Database, which is "
                "thread-safe, or close it first"
            )
        # The open descriptor also keeps the inode from being reused if the directory is deleted.
        self._lock = FileLock(path)
        if exclusive and not self._lock.try_acquire():
            self.forget()
            raise LockedError(locked_by_another_process(path))

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()
        self.forget()

    def forget(self) -> None:
        """Give the claim up in a forked child, leaving the parent's in place."""
        if self._lock is not None:
            self._lock.forget()
        if _claims.get(self._identity) is self:
            del _claims[self._identity]


def locked_by_another_process(path: Path) -> str:
    return (
        f"{path} is open in another process, and its engine allows only one; close it there, "
        "or use LMDB, which processes can share"
    )
