"""Syncs files and their names, tells when one is replaced, and hands on its permissions."""

import contextlib
import os
import stat
from pathlib import Path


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
