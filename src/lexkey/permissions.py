"""Keeps a copy of a store's rows from being more readable than the store."""

import stat
from pathlib import Path

_GROUP, _OTHERS = 0o070, 0o007
_ROW_FILES = ("data.mdb", "CURRENT")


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
