"""Tells which engine wrote a directory, without letting any binding touch it."""

import os
import re
from pathlib import Path

from lexkey.errors import CorruptionError, StoreError

_HARMLESS = {"lost+found", ".DS_Store", ".gitkeep", ".gitignore"}
# What RocksDB or LevelDB leaves if it is killed before it has made an empty store.
_BEFORE_CREATION = re.compile(
    r"LOCK|LOG(\.old.*)?|IDENTITY|MANIFEST-000001|\d+\.dbtmp|rocksdict-config\.json"
)
_ROCKSDB_ONLY = re.compile(r"IDENTITY|OPTIONS-\d+|rocksdict-config\.json")
_ROWS = re.compile(r"\d{6,}\.(sst|ldb|log)")


def identify(path: Path) -> str | None:
    """The engine of the store at `path`, or None if one can be made there."""
    try:
        names = set(os.listdir(path)) - _HARMLESS
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise StoreError(f"{path} is not a directory, and a store is one") from None
    found = []
    if "data.mdb" in names:
        found.append("lmdb")
    if "CURRENT" in names and any(name.startswith("MANIFEST-") for name in names):
        found.append("rocksdb" if any(map(_ROCKSDB_ONLY.fullmatch, names)) else "leveldb")
    if len(found) > 1:
        raise StoreError(f"{path} holds both an lmdb and a {found[1]} store; move one of them out")
    if found:
        return found[0]
    if names <= {"lock.mdb"} or all(map(_BEFORE_CREATION.fullmatch, names)):
        return None
    if "LOCK" in names and any(map(_ROWS.fullmatch, names)):
        raise CorruptionError(f"{path} holds a store that has lost its CURRENT or MANIFEST file")
    raise StoreError(
        f"{path} holds other files, such as {min(names)!r}, and no store; use an empty directory"
    )
