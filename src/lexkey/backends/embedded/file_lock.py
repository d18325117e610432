"""An advisory lock on a file or directory that exists already."""

import os
import sys
import time
from pathlib import Path

if sys.platform == "win32":

    class FileLock:
        """Windows has no `flock`, so there only the engine's own locks apply."""

        def __init__(self, path: Path) -> None: ...

        def try_acquire(self) -> bool:
            return True

        def release(self) -> None: ...

        def forget(self) -> None: ...

else:
    import fcntl

    class FileLock:
        """Unlike the engines' own locks, it survives this process opening and closing the file."""

        _descriptor = -1

        def __init__(self, path: Path) -> None:
            self._descriptor = os.open(path, os.O_RDONLY)

        def try_acquire(self) -> bool:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        def release(self) -> None:
            if self._descriptor >= 0:
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)

        def forget(self) -> None:
            """Close without unlocking, which in a forked child would unlock the parent."""
            descriptor, self._descriptor = self._descriptor, -1
            if descriptor >= 0:
                os.close(descriptor)

        __del__ = forget


def acquire_by(lock: FileLock, deadline: float) -> bool:
    """Poll for the lock, since `flock` has no timeout. The deadline is in monotonic time."""
    pause = 0.00002
    while not lock.try_acquire():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 2, 0.001)
    return True
