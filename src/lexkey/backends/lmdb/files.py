"""Guards LMDB's two files. It maps both, so a page that the disk lacks kills the process."""

import contextlib
import os
import struct
from pathlib import Path
from typing import BinaryIO

from lexkey.backends.embedded.file_lock import FileLock
from lexkey.backends.embedded.identify import LMDB_MAGIC, is_lmdb_file
from lexkey.errors import CorruptionError
from lexkey.files import OpenFile

DATA, LOCK = "data.mdb", "lock.mdb"
HEADER = struct.Struct("IIPN IHH5N IHH5N NN")
"""LMDB's MDB_meta, which the first two pages each hold: magic, version, address, map size, two
trees (the first one starts with the page size), the last page and the transaction's number."""
_MAP_SIZE = 3
_LOCK_HEADER, _READER_SLOT = 128, 64
_READER = struct.Struct("Ni")
"""The start of a slot in the lock file: the reader's transaction, and its process id."""


def files_of(path: Path) -> tuple[Path, Path]:
    """The data file and the lock file of a store, which is a directory or the data file itself."""
    return (path, Path(f"{path}-lock")) if path.is_file() else (path / DATA, path / LOCK)


def refuse_foreign_file(data: Path) -> None:
    """LMDB would take an empty file for a new store, and make a lock file beside any other."""
    if not data.exists() or not data.stat().st_size:
        raise CorruptionError(
            f"{data} is empty or missing, so the store's rows are gone; restore it from a backup, "
            f"or delete it and {LOCK} to start a new store"
        )
    if not is_lmdb_file(data):
        raise CorruptionError(f"{data} is damaged, or is not an LMDB file")


def headers(file: BinaryIO) -> list[tuple[int, list[int]]]:
    """The position and fields of both headers. Transactions begin from the last."""
    file.seek(0)
    position = file.read(64).index(struct.pack("I", LMDB_MAGIC))
    found = []
    for _ in range(2):
        file.seek(position)
        fields = list(HEADER.unpack(file.read(HEADER.size)))
        found.append((position, fields))
        position += fields[4]
    return found if found[1][1][-1] > found[0][1][-1] else found[::-1]


def recorded_map_size(data: Path) -> int:
    with data.open("rb") as file:
        return headers(file)[-1][1][_MAP_SIZE]


def restore_map_size(data: Path, ours: int, theirs: int) -> None:
    """Each commit records its map's size, which a program that sets none would then adopt."""
    with data.open("r+b", buffering=0) as file:
        for position, fields in headers(file):
            if fields[_MAP_SIZE] == ours and data.stat().st_size <= theirs:
                file.seek(position + struct.calcsize("IIP"))
                file.write(struct.pack("N", theirs))


def allocate_lock_file(path: Path, readers: int, mode: int) -> None:
    """LMDB would make it sparse, and first touch a page of it when the disk may be full."""
    try:
        # Appending cannot undo what another program writes there meanwhile.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, mode)
    except FileExistsError:
        return
    try:
        with open(descriptor, "ab") as file:
            file.write(bytes(_LOCK_HEADER + readers * _READER_SLOT))
    except OSError:
        path.unlink()
        raise


def free_own_slots(path: Path, readers: int) -> None:
    """Free the reader slots that bear this process's id. It must not have the store open."""
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        for position in range(size - readers * _READER_SLOT, size, _READER_SLOT):
            file.seek(position)
            moment, process = _READER.unpack(file.read(_READER.size))
            if process == os.getpid():
                file.seek(position)
                file.write(_READER.pack(moment, 0))


class DataFile(OpenFile):
    """LMDB's data file. `turn` is the writers' lock on it."""

    def __init__(self, path: Path, page_size: int, turn: FileLock) -> None:
        super().__init__(path)
        self.turn = turn
        self._page_size = page_size
        self._pages_seen = 0

    def holds(self, last_page: int) -> bool:
        """Whether the file reaches this page. A sound one may not, if its last pages are free."""
        if last_page >= self._pages_seen:
            self._pages_seen = os.stat(self.path).st_size // self._page_size
        return last_page < self._pages_seen

    def verify(self) -> None:
        """Walk the whole file without mapping it, which is slow. Writers must be shut out."""
        from lmdb.verify import VerifyError, verify

        try:
            problems = verify(self.path)  # type: ignore[no-untyped-call]
        except VerifyError as error:
            problems = [str(error)]
        if problems:
            raise CorruptionError(f"{self.path} has been cut short: {problems[0]}")

    def extend_to(self, last_page: int) -> None:
        """Lengthen the file, so that the next open need not `verify`. Writers must be shut out."""
        with contextlib.suppress(OSError):
            if hasattr(os, "posix_fallocate") and not self.holds(last_page):
                with open(self.path, "r+b") as file:
                    # Unlike truncate, it cannot undo what a program without lexkey just wrote.
                    os.posix_fallocate(file.fileno(), last_page * self._page_size, self._page_size)
