"""Guards LMDB's two files. It maps both, so a page that the disk lacks kills the process."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lexkey.errors import CorruptionError

_LOCK_HEADER, _READER_SLOT = 128, 64
_SMALLEST_STORE = 2 * 4096


def refuse_foreign_file(data: Path) -> None:
    """Before LMDB makes a lock file beside something that is not its own."""
    with data.open("rb") as file:
        if 0xBEEFC0DE not in memoryview(file.read(64).ljust(64)).cast("I"):
            raise CorruptionError(f"{data} is damaged, or is not an LMDB file")


def allocate_lock_file(path: Path, readers: int, mode: int) -> None:
    """LMDB would make it sparse, and first touch a page of it when the disk may be full."""
    if not hasattr(os, "posix_fallocate"):
        return
    try:
        descriptor = os.open(path / "lock.mdb", os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:
        return
    try:
        os.posix_fallocate(descriptor, 0, _LOCK_HEADER + readers * _READER_SLOT)
    except OSError:
        os.unlink(path / "lock.mdb")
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


def is_short(data: Path, environment: Any) -> bool:
    """Whether the file ends before its last page. That is sound if the missing ones are free."""
    needed: int = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
    return data.stat().st_size < needed


def refuse_damaged_pages(data: Path) -> None:
    """Walk the whole file without mapping it. Writers must be shut out meanwhile."""
    from lmdb.verify import VerifyError, verify

    try:
        problems = verify(str(data))
    except VerifyError as error:
        problems = [str(error)]
    if problems:
        raise CorruptionError(f"{data} has been cut short: {problems[0]}")
