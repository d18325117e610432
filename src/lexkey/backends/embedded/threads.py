"""RocksDB and LevelDB start threads once for each process, and a forked child has none of them."""

import ctypes
import os
import sys

from lexkey.errors import StoreError

_started_by: dict[str, int] = {}


def claim_threads(engine: str, *, needed: bool) -> None:
    """Record that `engine` starts its threads. Raise if they are `needed` and a fork lost them.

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
