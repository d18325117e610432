"""Keeps a second handle away from a store before a binding can mishandle it."""

import weakref
from pathlib import Path

from lexkey.backends.embedded.file_lock import FileLock
from lexkey.errors import LockedError

_claims: weakref.WeakValueDictionary[tuple[int, int], "Claim"] = weakref.WeakValueDictionary()


class Claim:
    """This process's sole use of a directory, however it is spelled; if `exclusive`, anyone's."""

    def __init__(self, path: Path, *, exclusive: bool) -> None:
        # The open descriptor also keeps the inode from being reused if the directory is deleted.
        self.lock = FileLock(path)
        """A lock on the directory. Unless the claim is exclusive, it is the adapter's to use."""
        status = path.stat()
        self._identity = status.st_dev, status.st_ino
        if _claims.setdefault(self._identity, self) is not self:
            self.forget()
            raise LockedError(
                f"{path} is already open in this process; share that Database, which is "
                "thread-safe, or close it first"
            )
        if exclusive and not self.lock.try_acquire():
            self.forget()
            raise LockedError(locked_by_another_process(path))

    def release(self) -> None:
        self.lock.release()
        self.forget()

    def forget(self) -> None:
        """Give the claim up in a forked child, leaving the parent's in place."""
        self.lock.forget()
        if _claims.get(self._identity) is self:
            del _claims[self._identity]


def locked_by_another_process(path: Path) -> str:
    return (
        f"{path} is open in another process, and its engine allows only one; close it there, "
        "or use LMDB, which processes can share"
    )
