"""The contract between lexkey and an engine.

An adapter moves bytes and does nothing else. Its caller buffers transactions, checks sizes,
serialises writers, and guarantees the following:

- No method runs during or after `close`, and every view is closed before the backend is.
- A view is used by one thread at a time, though not always by the same one.
- A range is never empty or crossed, and a limit is at least 1.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypeVar

from lexkey.backends.kernel.chunks import CHUNK_BYTES as CHUNK_BYTES
from lexkey.backends.kernel.chunks import Chunk as Chunk
from lexkey.backends.kernel.chunks import Read as Read
from lexkey.backends.kernel.chunks import look_up, read_ranges
from lexkey.backends.kernel.lmdb_pairs import CATALOG as CATALOG
from lexkey.backends.kernel.lmdb_pairs import MARKER as MARKER
from lexkey.errors import LexKeyError, StoreError

_T = TypeVar("_T")

GROWTH = 8
"""How many times as much each read asks for as the one before it."""
_KEYS_AT_ONCE = 2048

Range: TypeAlias = tuple[bytes, bytes | None]
"""The keys of `[start, stop)`. A `stop` of None is the end of the store."""
Alone: TypeAlias = Callable[[], AbstractContextManager[object]]
"""Gives a `with` block during which no other thread is in a call of the backend or of its views."""


@dataclass(slots=True, kw_only=True)
class Batch:
    """The changes of one commit. Apply `ranges` first; no key is in both `deletes` and `puts`."""

    ranges: Sequence[tuple[bytes, bytes]] = ()
    """Disjoint `[start, stop)` ranges to delete."""
    deletes: Sequence[bytes] = ()
    """Keys to delete. They may be absent."""
    puts: Mapping[bytes, bytes] = field(default_factory=dict)
    """Rows to write, in no order. `items()` is the fast way through them."""
    exclusive: bool = False
    """If writers overlap, this commit must conflict with each of them, whatever it wrote."""


class View(ABC):
    """The store at one moment, in unsigned byte order."""

    @abstractmethod
    def get(self, key: bytes) -> bytes | None:
        """The value, or None. The key may be of any length."""

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """`get` of each key, in order."""
        return [self.get(key) for key in keys]

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """`get` of the first of the keys, and of those after it until `CHUNK_BYTES` are held."""
        return look_up(self.get, keys)

    @abstractmethod
    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        """At most `limit` rows of `[start, stop)`, from its top down if `reverse`.

        A `stop` of None is the end of the store. Without `with_values` the list of values is empty.
        Damage must raise, and never end the range early.
        """

    def read_many(
        self, ranges: Sequence[Range], reverse: bool, limit: int, with_values: bool
    ) -> list[Chunk]:
        """`read` of the first range, and of those after it until `CHUNK_BYTES` are held."""
        return self.run_reads(lambda read: read_ranges(read, ranges, reverse, limit, with_values))

    def run_reads(self, job: Callable[[Read], _T]) -> _T:
        """`job(self.read)`, for many short reads that each depend on the one before.

        A view may pass something faster that reads the same, and that lasts only for this call.
        """
        return job(self.read)

    def count(self, start: bytes, stop: bytes | None) -> int:
        """The number of keys in `[start, stop)`."""
        return sum(len(keys) for keys, _ in walk(self, start, stop, with_values=False))

    def close(self) -> None:  # noqa: B027
        """Free what the view holds. For a `Writer` that has not committed, roll back."""


class Writer(View):
    """The view that one transaction reads. It is closed after its only commit, or without one."""

    @abstractmethod
    def commit(self, batch: Batch) -> None:
        """Apply all of the batch or none of it. Raise `ConflictError` if it is safe to retry."""

    def track(self) -> tuple[int, int]:
        """Where writers overlap: a small number that no other open writer has, and this moment.

        The moment must be greater than that of every writer whose commit this view shows.
        """
        return 0, 0


class Backend(ABC):
    """An open store, as an engine's adapter presents it: an ordered map of bytes to bytes."""

    engine: str
    """The engine's name."""
    path: Path | None = None
    """Where its files are, if it has any."""
    family: str | None = None
    """The one of its `families` that stands for the whole store. `""` is the default one."""
    read_only = False
    sees_new_commits = True
    """If false, every view shows the moment when the store was opened."""
    min_key_size = 0
    max_key_size = 1 << 20
    max_value_size = 256 << 20
    chunk_rows = (64, 512)
    """The rows to ask for in a scan's first read, and the most to look up in an index scan."""
    seek_rows = 12
    """About how many rows can be read in the time that it takes to seek past them."""
    seeks_at_once = 1
    """How many ranges of a `read_many` share one request, if there are requests."""
    single_writer = True
    """If true, one `Writer` is open at a time. If not, `commit` must detect overlapping writes."""
    keeps_dead_entries = False
    """If true, a deleted key slows the reads of its range until the engine has compacted it."""
    waits_for_disk = False
    """If true, a commit is slow enough that writers should wait a moment to share it."""
    max_commit_rows: int | None = None
    """If commits are limited, how many keys a purge may safely delete in each."""

    @abstractmethod
    def snapshot(self, stop: bytes | None = None) -> View:
        """A view of this moment. `stop`, if given, promises no read at or above it."""

    def get(self, key: bytes) -> bytes | None:
        """The latest value, or None. Threads may call this at once."""
        with closing(self.snapshot()) as view:
            return view.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The latest values of a few keys, all at one moment. Threads may call this at once."""
        view = self.snapshot()
        try:
            return view.get_many(keys)
        finally:
            view.close()

    @abstractmethod
    def begin(self) -> Writer:
        """A view of this moment that can commit."""

    def lock(self, wait: float) -> bool:
        """Shut out writers in other processes. Return False if that takes over `wait` seconds."""
        return True

    def unlock(self) -> None:  # noqa: B027
        """Undo `lock`, from any thread. It is also called when the lock is not held."""

    def families(self) -> list[str]:
        """The sorted names of the sub-databases or column families, apart from the default one."""
        return []

    def has_wide_columns(self) -> bool:
        """Whether a row holds more than the one value that reads give."""
        return False

    def compact(self) -> None:  # noqa: B027
        """Give the space of deleted rows back to the system, if the engine can."""

    def vacuum(self, alone: Alone) -> None:
        """Rewrite the files so that none holds a deleted byte. The caller holds the `lock`.

        Open views keep their moment, and other threads go on reading except `with alone():`.
        """
        raise StoreError(f"vacuum rewrites a store's files, which {self.engine} cannot do")

    @abstractmethod
    def close(self) -> None:
        """Free everything, even if this raises."""

    def abandon(self) -> None:  # noqa: B027
        """Called in a forked child in place of `close`. It must not disturb the parent."""

    def translate(self, error: Exception) -> LexKeyError:
        """The lexkey error for anything else that a method of this adapter raised."""
        return StoreError(f"{self.engine}: {error}")


def walk(
    view: View,
    start: bytes,
    stop: bytes | None,
    *,
    reverse: bool = False,
    with_values: bool = True,
    limit: int | None = None,
    chunk_rows: tuple[int, int] = (2048, 2048),
) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """The keys and values of a range, in non-empty chunks that grow from the first size."""
    size, largest = chunk_rows
    left = sys.maxsize if limit is None else limit
    more = True
    while more and left and (stop is None or start < stop):
        keys, values, more = view.read(start, stop, reverse, min(size, left), with_values)
        if keys:
            left -= len(keys)
            start, stop = (start, keys[-1]) if reverse else (keys[-1] + b"\0", stop)
            size = min(size * GROWTH, largest)
            yield keys, values


def fetch(view: View, keys: list[bytes]) -> Iterator[tuple[list[bytes], list[bytes | None]]]:
    """The keys and their values, in non-empty chunks of bounded size."""
    done = 0
    while done < len(keys):
        some = keys[done : done + _KEYS_AT_ONCE]
        values = view.get_some(some)
        done += len(values)
        yield some[: len(values)], values
