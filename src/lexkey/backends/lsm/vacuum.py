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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from lexkey.backends.contract import Batch, View, walk
from lexkey.backends.lsm.native import NativeStore
from lexkey.backends.memory import MapView
from lexkey.files import give_permissions, sync_directory, sync_file
from lexkey.structures.sorted_map import FrozenMap, Leaf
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


class SavedChunks:
    """Keeps a view's rows after a vacuum has removed the files that held them.

    They are in a file without a name, which the system frees when its last view is dropped.
    """

    def __init__(self, directory: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.RLock()
        self._last_keys: list[bytes] = []
        self._offsets = [0]
        self._cached: tuple[int, Leaf] = -1, ([], [])

    def append(self, keys: list[bytes], values: list[bytes]) -> None:
        """Add a chunk of rows that lie above all the earlier ones."""
        if keys:
            self._file.write(marshal.dumps((keys, values)))
            self._file.flush()
            self._last_keys.append(keys[-1])
            self._offsets.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._last_keys)

    def __getitem__(self, number: int) -> Leaf:
        with self._lock:
            if self._cached[0] != number:
                self._file.seek(self._offsets[number])
                size = self._offsets[number + 1] - self._offsets[number]
                self._cached = number, marshal.loads(self._file.read(size))
            return self._cached[1]

    def view(self) -> View:
        """The rows, as a map whose leaves are these chunks. Call it after the last `append`."""
        return MapView(FrozenMap(cast("list[Leaf]", self), self._last_keys))
