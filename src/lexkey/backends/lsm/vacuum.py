"""Replaces a store's files with those of a fresh copy.

Compacting is not enough: the manifest and the text logs quote keys, and LevelDB carries some of
them into every later manifest. The copy is written in a subdirectory, with file numbers above all
the store's. Its files move in beside the old ones, and replacing `CURRENT` switches to them.
After a crash, the engine removes whichever set of files `CURRENT` does not lead to.
"""

import contextlib
import marshal
import re
import shutil
import tempfile
import threading
import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path

from lexkey.backends.contract import Batch, Chunk, View, walk
from lexkey.backends.kernel import pump_iterator
from lexkey.backends.lsm.native import NativeStore
from lexkey.files import give_permissions, sync_directory, sync_file
from lexkey.structures.sorted_rows import SortedRows

_WORKSHOP = "lexkey-vacuum.tmp"
_NUMBERED = re.compile(r"(?:MANIFEST-|OPTIONS-)?(\d+)(?:\.(?:log|sst|ldb|blob|dbtmp))?")
_ROWS = re.compile(r"MANIFEST-\d+|\d+\.(?:sst|ldb|blob)")
_REMADE_BY_OPENING = re.compile(r"LOG(\.old.*)?|OPTIONS-\d+")
_UNNUMBERED = ("CURRENT", "IDENTITY", "LOG", "rocksdict-config.json")


@contextlib.contextmanager
def workshop(path: Path) -> Iterator[Path]:
    """An empty subdirectory for the copy. The engine's files end up with their old permissions."""
    remove_leftovers(path)
    permissions = (path / "CURRENT").stat()
    try:
        (path / _WORKSHOP).mkdir(0o700)
        yield path / _WORKSHOP
        for file in path.iterdir():
            if _NUMBERED.fullmatch(file.name) or file.name in _UNNUMBERED:
                with contextlib.suppress(OSError):  # It is not ours, or a compaction removed it.
                    give_permissions(file, permissions)
    finally:
        remove_leftovers(path)


def remove_leftovers(path: Path) -> None:
    """Remove what a vacuum that was cut short has left, and the engine would not."""
    if (path / _WORKSHOP).is_dir() and (path / "CURRENT").exists():
        current = (path / "CURRENT").read_text(errors="replace").strip()
        if (path / current).is_file():
            for manifest in path.glob("MANIFEST-*"):
                if manifest.name != current:
                    manifest.unlink()
        shutil.rmtree(path / _WORKSHOP)


def write_copy(source: View, workshop: Path, open_store: Callable[[Path], NativeStore]) -> None:
    open_store(workshop).close()
    # An engine numbers its new files above any log that it finds. The margin is for the files
    # that the old store's compactions make meanwhile.
    (workshop / f"{_highest_number(workshop.parent) + 1_000_000:06}.log").touch()
    with contextlib.closing(open_store(workshop)) as copy:
        for keys, values in walk(source, b"", None):
            copy.write(Batch(puts=SortedRows(keys, values, are_rising=True)))
    # Opening moves the log into a table, and starts a manifest that has a high number too.
    open_store(workshop).close()
    permissions = (workshop.parent / "CURRENT").stat()
    for file in workshop.iterdir():
        if file.is_file():
            sync_file(file)
            give_permissions(file, permissions)


def _highest_number(path: Path) -> int:
    return max(
        int(found[1]) for file in path.iterdir() if (found := _NUMBERED.fullmatch(file.name))
    )


def switch_to(workshop: Path) -> None:
    """Make the copy the store. Both are closed."""
    path = workshop.parent
    for file in list(path.iterdir()):
        if _REMADE_BY_OPENING.fullmatch(file.name):
            file.unlink()
    for file in list(workshop.iterdir()):
        if _ROWS.fullmatch(file.name):
            file.rename(path / file.name)
    sync_directory(path)
    (workshop / "CURRENT").replace(path / "CURRENT")
    sync_directory(path)


class SavedRows:
    """A `Reader` that keeps a view's rows after a vacuum has removed the files that held them.

    They are in a file without a name, which the system frees when its last view is dropped.
    """

    def __init__(self, directory: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.RLock()
        self._last_keys: list[bytes] = []
        self._offsets = [0]
        self._cached: tuple[int, list[bytes], list[bytes]] = (-1, [], [])

    def append(self, keys: list[bytes], values: list[bytes]) -> None:
        """Add a chunk of rows that lie above all the earlier ones."""
        if keys:
            self._file.write(marshal.dumps((keys, values)))
            self._file.flush()
            self._last_keys.append(keys[-1])
            self._offsets.append(self._file.tell())

    def _chunk(self, number: int) -> tuple[list[bytes], list[bytes]]:
        with self._lock:
            if self._cached[0] != number:
                self._file.seek(self._offsets[number])
                size = self._offsets[number + 1] - self._offsets[number]
                keys, values = marshal.loads(self._file.read(size))
                self._cached = number, keys, values
            return self._cached[1:]

    def _rows(
        self, start: bytes, stop: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, bytes]]:
        count = len(self._last_keys)
        end = count if stop is None else min(bisect_left(self._last_keys, stop) + 1, count)
        numbers = range(bisect_left(self._last_keys, start), end)
        for number in reversed(numbers) if reverse else numbers:
            keys, values = self._chunk(number)
            inside = range(
                bisect_left(keys, start), len(keys) if stop is None else bisect_left(keys, stop)
            )
            for position in reversed(inside) if reverse else inside:
                yield keys[position], values[position]

    def get(self, key: bytes) -> bytes | None:
        return next((value for _, value in self._rows(key, key + b"\0", False)), None)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        items = self._rows(start, stop, reverse)
        rows = items if with_values else (key for key, _ in items)
        return pump_iterator(rows, None, reverse, limit, with_values)

    def close(self) -> None:
        """Other views may share it."""
