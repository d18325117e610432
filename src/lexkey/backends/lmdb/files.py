"""Guards LMDB's two files. It maps both, so a page that the disk lacks kills the process."""

import contextlib
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from lexkey.backends.embedded.file_lock import FileLock
from lexkey.errors import CorruptionError

DATA, LOCK = "data.mdb", "lock.mdb"
MAGIC = 0xBEEFC0DE
HEADER = struct.Struct("IIPN IHH5N IHH5N NN")
"""LMDB's MDB_meta, which the first two pages each hold: magic, version, address, map size, two
trees (the first one starts with the page size), the last page and the transaction's number."""
_LOCK_HEADER, _READER_SLOT = 128, 64
_SMALLEST_STORE = 2 * 4096


def has_torn_header(data: Path) -> bool:
    """Whether a power cut has left the file of a new store with a page of its header unwritten."""
    if data.stat().st_size != 2 * mmap.PAGESIZE:
        return False
    content = data.read_bytes()
    written = list(filter(any, (content[: mmap.PAGESIZE], content[mmap.PAGESIZE :])))
    magic = struct.pack("I", MAGIC)
    return len(written) < 2 and all(
        magic in page[:64] and HEADER.unpack_from(page, page.index(magic))[-1] == 0
        for page in written
    )


def refuse_foreign_file(data: Path) -> None:
    """Before LMDB makes a lock file beside something that is not its own."""
    with data.open("rb") as file:
        if MAGIC not in memoryview(file.read(64).ljust(64)).cast("I"):
            raise CorruptionError(f"{data} is damaged, or is not an LMDB file")


def allocate_lock_file(path: Path, readers: int, mode: int) -> None:
    """LMDB would make it sparse, and first touch a page of it when the disk may be full."""
    if not hasattr(os, "posix_fallocate"):
        return
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:
        return
    try:
        os.posix_fallocate(descriptor, 0, _LOCK_HEADER + readers * _READER_SLOT)
    except OSError:
        os.unlink(path)
        raise
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def creating(data: Path) -> Iterator[None]:
    """If the disk fills while the header is written, leave none: half of one is damage."""
    try:
        yield
    except Exception:
        with contextlib.suppress(OSError):
            if data.stat().st_size < _SMALLEST_STORE:
                os.truncate(data, 0)
        raise


class DataFile:
    """The file that was at `path` when this was made. `turn` is the writers' lock on it."""

    def __init__(self, path: Path, page_size: int, turn: FileLock) -> None:
        self.turn = turn
        self._path = path
        self._status = path.stat()
        self._page_size = page_size
        self._pages_seen = 0

    def is_replaced(self) -> bool:
        return not os.path.samestat(self._status, self._path.stat())

    def holds(self, last_page: int) -> bool:
        """If not, it is cut short, or else sound: LMDB may leave out its last free pages."""
        if last_page >= self._pages_seen:
            self._pages_seen = self._path.stat().st_size // self._page_size
        return last_page < self._pages_seen

    def verify(self) -> None:
        """Walk the whole file without mapping it, which is slow. Writers must be shut out."""
        from lmdb.verify import VerifyError, verify

        try:
            problems = verify(str(self._path))  # type: ignore[no-untyped-call]
        except VerifyError as error:
            problems = [str(error)]
        if problems:
            raise CorruptionError(f"{self._path} has been cut short: {problems[0]}")

    def extend_to(self, last_page: int) -> None:
        """Spare the next open that walk, if the disk allows. Writers must be shut out."""
        with contextlib.suppress(OSError):
            if hasattr(os, "posix_fallocate") and not self.holds(last_page):
                with self._path.open("r+b") as file:
                    # Unlike truncate, it cannot undo what a program without lexkey just wrote.
                    os.posix_fallocate(file.fileno(), last_page * self._page_size, self._page_size)
