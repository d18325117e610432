"""Replaces an LMDB store's two files with fresh ones, under the processes that are using them.

1. The rows are written to `vacuum.data`, and `vacuum.lock` is made beside it.
2. The old data file is retired: its header gets a flag for which the binding refuses to begin
   another transaction, in any process. Open ones carry on.
3. `vacuum.data` becomes `data.mdb`. This is the point of no return.
4. `vacuum.lock` becomes `lock.mdb`.
5. The old file's header loses its root page, which stops other builds of LMDB too.

Steps 2 to 5 hold the directory. A lexkey process that is refused a transaction takes the directory
too, calls `settle` in case the vacuum was killed, and opens whatever files it then finds.
"""

import contextlib
import os
import struct
import sys
from pathlib import Path
from typing import Any, BinaryIO

from lexkey.backends.contract import Batch, walk
from lexkey.backends.embedded.file_lock import FileLock
from lexkey.backends.kernel.lmdb_views import in_write_transaction, put_all
from lexkey.backends.lmdb import files
from lexkey.backends.lmdb.environment import Environment, LmdbView, holding_directory, open_native
from lexkey.errors import StoreError, brief
from lexkey.files import give_permissions, sync_directory, sync_file
from lexkey.structures.sorted_rows import SortedRows

_NEW_DATA, _NEW_LOCK = "vacuum.data", "vacuum.lock"

_FLAGS, _ROOT = 5, 19
"""Fields of the header: the flags of the tree of free pages, and the root of the tree of rows."""
_RETIRED = 0x10
"""MDB_DUPFIXED, which is invalid without MDB_DUPSORT."""


def _flip(file: BinaryIO, field: int, bits: int) -> None:
    position, fields = files.headers(file)[-1]
    fields[field] ^= bits
    file.seek(position)
    file.write(files.HEADER.pack(*fields))
    file.flush()


def _is_retired(data: Path) -> bool:
    try:
        with data.open("rb") as file:
            return bool(files.headers(file)[-1][1][_FLAGS] & _RETIRED)
    except (OSError, ValueError, struct.error):  # It is a store in one file, or opening will fail.
        return False


def settle(path: Path) -> None:
    """Undo or finish a vacuum that was cut short. The caller holds the directory."""
    new_data, new_lock = path / _NEW_DATA, path / _NEW_LOCK
    if _is_retired(path / files.DATA):
        with (path / files.DATA).open("r+b") as file:
            _flip(file, _FLAGS, _RETIRED)
    if new_data.exists():
        with contextlib.suppress(OSError):  # A reader may lack the permission.
            if FileLock(new_data).try_acquire():  # A vacuum that still runs holds this.
                new_lock.unlink(missing_ok=True)
                new_data.unlink()
    elif new_lock.exists():
        new_lock.replace(path / files.LOCK)


def replace_files(path: Path, environment: Environment, timeout: float) -> FileLock:
    """Vacuum the store, whose writers' lock the caller holds. Returns the same on the new file."""
    if sys.platform == "win32":
        raise StoreError("vacuum needs to replace an open file, which Windows does not allow")
    if path.is_file():
        raise StoreError("vacuum needs a directory, and this store is one file; use copy_to")
    for name in (files.DATA, files.LOCK):
        if (path / name).is_symlink() or (path / name).stat().st_nlink > 1:
            raise StoreError(
                f"{path / name} is a link, so replacing it would leave the old file behind; "
                "use copy_to"
            )
    turn = None
    try:
        turn = holding_directory(path, timeout, _start, path)
        # The write transaction shuts out programs that do not take lexkey's lock.
        in_write_transaction(environment.begin, _replace, path, environment, timeout)
        return turn
    except BaseException:
        if turn is not None:
            turn.release()
        with contextlib.suppress(OSError):
            holding_directory(path, timeout, settle, path)
        raise


def _start(path: Path) -> FileLock:
    settle(path)
    (path / _NEW_DATA).touch(0o600, exist_ok=False)
    turn = FileLock(path / _NEW_DATA)
    turn.try_acquire()
    return turn


def _replace(_: Any, path: Path, environment: Environment, timeout: float) -> None:
    if names := environment.families.names():
        raise StoreError(
            f"vacuum would lose the store's sub-databases, {brief(names)}; "
            "open each with family=, and use copy_to"
        )
    _copy_rows(path, environment)
    (path / _NEW_LOCK).unlink(missing_ok=True)
    files.allocate_lock_file(path / _NEW_LOCK, environment.native.max_readers(), 0o600)
    (path / _NEW_LOCK).touch()
    give_permissions(path / _NEW_LOCK, (path / files.LOCK).stat())
    give_permissions(path / _NEW_DATA, (path / files.DATA).stat())
    sync_file(path / _NEW_DATA)
    holding_directory(path, timeout, _switch, path, environment)


def _switch(path: Path, environment: Environment) -> None:
    with (path / files.DATA).open("r+b") as old:
        _flip(old, _FLAGS, _RETIRED)
        if environment.can_begin():
            raise StoreError(
                "vacuum needs the LMDB that the lmdb package bundles, not the system's; use copy_to"
            )
        os.replace(path / _NEW_DATA, path / files.DATA)
        os.replace(path / _NEW_LOCK, path / files.LOCK)
        sync_directory(path)  # Or a power cut could bring the old file back without its root.
        _flip(old, _ROOT, sys.maxsize // 2 + 1)


def _copy_rows(path: Path, environment: Environment) -> None:
    """LMDB's own compacting copy keeps half-empty pages, and deleted keys in its branch pages."""
    size = (path / files.DATA).stat().st_size
    source = LmdbView(pairs := environment.read(), None, None)
    with (
        contextlib.closing(source),
        open_native(
            path / _NEW_DATA,
            size + size // 4 + (16 << 20),
            subdir=False,
            lock=False,
            sync=False,
            lib_version=environment.native.lib_version()[0],
        ) as fresh,
    ):
        for keys, values in walk(source, b"", None, chunk_rows=(1 << 16, 1 << 16)):
            with fresh.begin(write=True) as appending:
                rows = SortedRows(keys, values, are_rising=True)
                put_all(type(pairs)(appending, environment.families.is_entry), Batch(puts=rows))
