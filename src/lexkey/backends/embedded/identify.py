"""Tells which engine wrote a directory, without letting any binding touch it."""

import contextlib
import os
import re
from pathlib import Path

from lexkey.errors import CorruptionError, StoreError

LMDB_MAGIC = 0xBEEFC0DE
"""It starts a lock file, and follows the header of a data file's first page."""
_HARMLESS = {"lost+found", ".DS_Store", ".gitkeep", ".gitignore"}
# What an engine leaves if it is killed, or the disk is full, before it has made an empty store.
_BEFORE_CREATION = re.compile(
    r"new\.data|LOCK|LOG(\.old.*)?|IDENTITY|MANIFEST-000001|\d+\.dbtmp|rocksdict-config\.json"
)
_MADE_FIRST = {"new.data", "LOCK", "rocksdict-config.json"}
_ROCKSDB_ONLY = re.compile(r"IDENTITY|OPTIONS-\d+|rocksdict-config\.json")
_ROWS = re.compile(r"\d{6,}\.(sst|ldb|log)")
# Searched for and not parsed: each open rewrites these files, and a kill can leave half of one.
_TAGGED_KEYS = re.compile(rb'"raw_mode": ?false|\bcomparator=rocksdict\b')


def _refuse_tagged_keys(path: Path, names: set[str]) -> None:
    """Opening such a store in raw mode would also lock its owner out."""
    for name in filter(_ROCKSDB_ONLY.fullmatch, names):
        with contextlib.suppress(FileNotFoundError):  # A writer has just replaced it.
            if _TAGGED_KEYS.search((path / name).read_bytes()):
                raise StoreError(
                    f"{path} was written by rocksdict without raw_mode, so its keys are tagged "
                    "and its values may be pickles; lexkey opens only raw stores"
                )


def _is_unfinished(path: Path, names: set[str]) -> bool:
    return all(map(_BEFORE_CREATION.fullmatch, names)) and (
        not names.isdisjoint(_MADE_FIRST) or not any((path / n).stat().st_size for n in names)
    )


def is_lmdb_file(path: Path) -> bool:
    with path.open("rb") as file:
        return LMDB_MAGIC in memoryview(file.read(64).ljust(64)).cast("I")[1:]


def identify(path: Path) -> str | None:
    """The engine of the store at `path`, or None if one can be made there."""
    try:
        names = set(os.listdir(path)) - _HARMLESS
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        if path.is_file() and is_lmdb_file(path):
            return "lmdb"
        raise StoreError(f"{path} is not a directory, nor an LMDB store in one file") from None
    found = ["lmdb"] if names & {"data.mdb", "lock.mdb"} else []
    if "CURRENT" in names and any(name.startswith("MANIFEST-") for name in names):
        found.append("rocksdb" if any(map(_ROCKSDB_ONLY.fullmatch, names)) else "leveldb")
    if len(found) > 1:
        raise StoreError(f"{path} holds both an lmdb and a {found[1]} store; move one of them out")
    if found == ["rocksdb"]:
        _refuse_tagged_keys(path, names)
    if found:
        return found[0]
    if _is_unfinished(path, names):
        return None
    if "LOCK" in names and any(map(_ROWS.fullmatch, names)):
        raise CorruptionError(f"{path} holds a store that has lost its CURRENT or MANIFEST file")
    raise StoreError(
        f"{path} holds other files, such as {min(names)!r}, and no store; use an empty directory"
    )
