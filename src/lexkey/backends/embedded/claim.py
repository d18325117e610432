"""Keeps a second handle away from a store before a binding can mishandle it."""

import weakref
from pathlib import Path

from lexkey.backends.embedded.file_lock import FileLock
from lexkey.errors import LockedError

_claims: weakref.WeakValueDictionary[tuple[int, int], "Claim"] = weakref.WeakValueDictionary()


class Claim:
    """This process's sole use of a directory, however it is spelled."""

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
