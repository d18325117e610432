"""Fresh stores on the real engines, which a test can open, close and open again."""

import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest

import lexkey

DISK_ENGINES = ("lmdb", "rocksdb", "leveldb")
ENGINES = (*DISK_ENGINES, "memory")
BINDINGS = {
    "lmdb": "lmdb",
    "rocksdb": "rocksdict",
    "leveldb": "plyvel_next" if sys.version_info >= (3, 13) else "plyvel",
}


def require(module):
    """Import an optional package. Without it the test skips, except in CI, where it fails."""
    if os.environ.get("CI") == "true":
        return importlib.import_module(module)
    return pytest.importorskip(module, reason=f"{module} is not installed")


def available(engine):
    """The engine's name, once its binding is known to be there."""
    if engine in BINDINGS:
        require(BINDINGS[engine])
    return engine


class Store:
    """One location, empty at first. Leaving its `with` block closes and removes it.

    The models take a function of no arguments that returns one of these, so they run on
    anything that `lexkey.open` accepts: `lambda: Store(next_url())`.
    """

    def __init__(self, location, engine=None):
        self.location = location
        self.engine = engine
        self.db = None

    def open(self, **options):
        """Open the store, unsynced unless asked, and keep the handle as `db`."""
        self.db = lexkey.open(self.location, self.engine, **{"sync": False, **options})
        return self.db

    def reopen(self, **options):
        """Close and open again. Memory would not survive that, so it stays open."""
        if self.location == ":memory:":
            return self.db
        self.close()
        return self.open(**options)

    def close(self):
        if self.db is not None:
            self.db.close()
            self.db = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        if isinstance(self.location, Path):
            shutil.rmtree(self.location, ignore_errors=True)
