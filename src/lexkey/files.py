"""Syncs files and their names, tells when one is replaced, and hands on its permissions."""

import contextlib
import os
import stat
from pathlib import Path

_GROUP, _OTHERS = 0o070, 0o007
_ROW_FILES = ("data.mdb", "CURRENT")


class OpenFile:
    """The file that was at `path` when this was made. Keep it open, or its number may be reused."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self._status = path.stat()

    def is_replaced(self) -> bool:
        """Whether its name has gone, or now leads to another file."""
        try:
            return not os.path.samestat(self._status, os.stat(self.path))
        except FileNotFoundError:
            return True


def sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def sync_directory(path: Path) -> None:
    """A synced file can still vanish in a power cut if its name in the directory is not synced."""
    with contextlib.suppress(OSError):  # Not every system or file system can.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_directory(path: Path, *, sync: bool) -> None:
    """Make it, with any parents that are missing."""
    missing = [directory for directory in path.parents if not directory.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for directory in missing if sync else ():
        sync_directory(directory.parent)


def give_permissions(path: Path, like: os.stat_result) -> None:
    """Set the mode, and the group and owner as far as this user may."""
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(path, -1, like.st_gid)
            os.chown(path, like.st_uid, -1)
    path.chmod(stat.S_IMODE(like.st_mode))


def keep_private(copy: Path, store: Path) -> None:
    """Shut out of `copy`, a file or directory, its group or other users if `store` shuts them out.

    The directories above the store count too, apart from those that are above the copy as well.
    """
    copy, store = copy.resolve(), store.resolve()
    paths = [*(store / name for name in _ROW_FILES), store, *store.parents]
    guards = [path.stat() for path in paths if path not in copy.parents and path.exists()]
    for path in (copy, *(copy.iterdir() if copy.is_dir() else ())):
        own, denied = path.stat(), 0
        for guard in guards:
            needed = 0o011 if stat.S_ISDIR(guard.st_mode) else 0o044
            if not guard.st_mode & needed & _OTHERS:
                denied |= _OTHERS
            if not guard.st_mode & needed & (_GROUP if guard.st_gid == own.st_gid else _OTHERS):
                denied |= _GROUP
        if own.st_mode & denied:
            path.chmod(stat.S_IMODE(own.st_mode) & ~denied)
