"""What each of the two bindings must provide, and what neither can do in a forked child."""

import ctypes
import os
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from lexkey.backends.contract import Batch, View
from lexkey.backends.kernel import look_up
from lexkey.errors import StoreError
from lexkey.structures.sorted_rows import in_order

_started_by: dict[str, int] = {}


def claim_threads(engine: str, *, needed: bool) -> None:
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


def put_each(put: Callable[[bytes, bytes], object], rows: Mapping[bytes, bytes]) -> None:
    """Many rows enter the engine's write buffer faster in key order."""
    if len(rows) > 8:
        deque(map(put, *in_order(rows)), 0)
    else:
        for key, value in rows.items():
            put(key, value)


class NativeStore(ABC):
    """The binding's handle on one directory. Its readers are closed before it is."""

    get: Callable[[bytes], bytes | None]
    """The latest value of a key. It is the binding's own function, to save a call."""
    is_closing = False
    """Once this is set, `compact` may give up."""

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """`get` of each key. A commit may come between two of them."""
        return [*map(self.get, keys)]

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The same, until the values hold `CHUNK_BYTES`."""
        return look_up(self.get, keys)

    @abstractmethod
    def reader(self, stop: bytes | None) -> View:
        """A reader of this moment. `stop`, if given, promises no read at or above it."""

    @abstractmethod
    def write(self, batch: Batch) -> None:
        """Apply all of the batch or none of it."""

    @abstractmethod
    def compact(self, first: bytes = b"", last: bytes | None = None) -> None:
        """Drop the dead entries from one key to another, or to the end. Commits may overlap it."""

    @abstractmethod
    def close(self) -> None:
        """Safe to repeat. Afterwards the other methods raise."""
