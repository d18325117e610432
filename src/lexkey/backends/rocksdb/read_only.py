"""Opens a RocksDB store read-only at one true moment, even beside a writer.

An open reads the manifest, and then the tables and logs that it names. If a flush or compaction
comes between, RocksDB skips a log that has gone, or reports a table that has gone as damage.

RocksDB holds tables open, but opens a blob file only when it first reads it. So a handle on a store
with blob files reads through hard links, which it keeps until it is closed.
"""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from lexkey.backends.embedded.file_lock import FileLock
from lexkey.backends.rocksdb.store import RocksStore
from lexkey.errors import LockedError, StoreError

_PREFIX = "lexkey-reading-"
_LINKS = re.compile(_PREFIX + r"\w{8}")
_NEVER_REWRITTEN = re.compile(r"\d+\.(log|sst|blob)")
_LEAST_ATTEMPTS = 5

_State = tuple[bytes, bytes, set[str]]


def _state(path: Path) -> _State:
    """`CURRENT`, its manifest and the logs' names. One changes before any file is deleted."""
    current = manifest = b""
    with contextlib.suppress(FileNotFoundError):  # It is being replaced, or opening reports it.
        current = (path / "CURRENT").read_bytes()
        if re.fullmatch(rb"MANIFEST-\d+\n", current):
            manifest = (path / current.decode().strip()).read_bytes()
    return current, manifest, {name for name in os.listdir(path) if name.endswith(".log")}


def open_one_moment(
    path: Path, open_store: Callable[[Path], RocksStore], timeout: float
) -> RocksStore:
    """`open_store` must open every table at once, since their names may go."""
    deadline = time.monotonic() + timeout
    store, attempts = _open_in_place(path, open_store), 1
    if store is not None and any(path.glob("*.blob")):
        store.close()
        store = None
    while store is None:
        if attempts >= _LEAST_ATTEMPTS and time.monotonic() >= deadline:
            raise LockedError(
                f"a writer kept replacing the files of {path} for over {timeout:g} s; "
                "raise the timeout, or read in the writer's process"
            )
        store = _open_links(path, open_store) or _open_in_place(path, open_store)
        attempts += 1
    return store


def _open_in_place(path: Path, open_store: Callable[[Path], RocksStore]) -> RocksStore | None:
    before = _state(path)
    try:
        store = open_store(path)
    except Exception:
        if _state(path) == before:
            raise
        return None
    if _state(path) == before:
        return store
    store.close()
    return None


def _open_links(path: Path, open_store: Callable[[Path], RocksStore]) -> RocksStore | None:
    """Open hard links to the files, since a busy writer may delete a log while it is replayed."""
    with contextlib.ExitStack() as cleanup:
        try:
            links = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=path))
            cleanup.callback(shutil.rmtree, links, ignore_errors=True)
            in_use = FileLock(links)
            cleanup.callback(in_use.forget)
            if not (in_use.try_acquire() and _link_files(path, links)):
                return None
        except OSError:  # This user or file system cannot link, or the disk is full.
            return None
        store = open_store(links)
        if any(links.glob("*.blob")):
            store.on_close.push(cleanup.pop_all())
        return store


def _link_files(path: Path, links: Path) -> bool:
    linked: set[str] = set()
    for _ in range(20):
        state = current, manifest, _ = _state(path)
        for name in set(filter(_NEVER_REWRITTEN.fullmatch, os.listdir(path))) - linked:
            with contextlib.suppress(FileNotFoundError):
                os.link(path / name, links / name)
                linked.add(name)
        if manifest and _state(path) == state:
            (links / current.decode().strip()).write_bytes(manifest)
            (links / "CURRENT").write_bytes(current)
            return True
    return False


def remove_abandoned_links(path: Path) -> None:
    """Remove the links of readers that were killed, which would keep deleted rows on disk."""
    for name in filter(_LINKS.fullmatch, os.listdir(path)):
        with contextlib.suppress(OSError):
            lock = FileLock(path / name)
            if lock.try_acquire():
                shutil.rmtree(path / name)


def refuse_linked_blobs(path: Path) -> None:
    if any(path.glob(f"{_PREFIX}*/*.blob")):
        raise StoreError(
            f"a read-only handle holds links to the blob files of {path}, whose deleted rows "
            "vacuum could not erase; close that handle first"
        )
