"""Chooses and opens the adapter for a location."""

import importlib
import os
import re
from pathlib import Path
from typing import Any

from lexkey.backends.contract import Backend
from lexkey.backends.embedded.identify import identify
from lexkey.backends.memory import MemoryBackend
from lexkey.backends.settings import Settings
from lexkey.errors import LexKeyError, StoreError, brief, described
from lexkey.files import make_directory

_ADAPTERS = {
    "lmdb": ("lmdb.backend", "LmdbBackend"),
    "rocksdb": ("rocksdb.backend", "RocksdbBackend"),
    "leveldb": ("leveldb", "LeveldbBackend"),
    "mongodb": ("mongodb", "MongodbBackend"),
}
"""Each engine's module and class. A module is imported on first use, since its binding is slow
to load and may be absent."""
_IN_A_DIRECTORY = ("lmdb", "rocksdb", "leveldb")
_URL = re.compile(r"([a-zA-Z][\w+.-]+)://")
_MANGLED_URL = re.compile(r"://|(?<![\w/.-])mongodb(\+srv)?:/", re.IGNORECASE)
"""A URL behind a quote, a space or `NAME=`, or one that has been through `Path`."""


def _adapter(engine: str) -> Any:
    module_name, class_name = _ADAPTERS[engine]
    try:
        module = importlib.import_module(f"lexkey.backends.{module_name}")
    except ModuleNotFoundError as error:
        raise StoreError(
            f"the {engine} engine needs the module {error.name}: install lexkey[{engine}]"
        ) from error
    return getattr(module, class_name)


def _agree(asked: str | None, found: str, place: str) -> None:
    if asked not in (None, found):
        raise StoreError(f"{place} is a {found} store, but engine={brief(asked)} was asked for")


def _refuse_family(settings: Settings) -> None:
    if settings.family:
        raise StoreError("only LMDB and RocksDB stores have families; leave the family out")


def _open_directory(path: Path, engine: str | None, settings: Settings) -> Backend:
    if engine is not None and engine not in _IN_A_DIRECTORY:
        raise StoreError(
            f"the engine of a directory is 'lmdb', 'rocksdb' or 'leveldb', got {brief(engine)}"
        )
    if path.name == "data.mdb" and path.is_file() and not Path(f"{path}-lock").exists():
        path = path.parent  # As a store in one file, it would get a second lock file.
    found = identify(path)
    if found is not None:
        _agree(engine, found, str(path))
    elif settings.read_only or not settings.create or settings.family:
        raise StoreError(f"there is no store at {path}")
    adapter = _adapter(found or engine or "lmdb")
    if found is None:
        make_directory(path, sync=settings.sync)
    elif found == "leveldb":
        _refuse_family(settings)
    backend: Backend = adapter(path.resolve(), settings)
    return backend


def open_backend(
    location: str | os.PathLike[str], engine: str | None, settings: Settings
) -> Backend:
    """Raise `StoreError`, and change no file, if the location holds anything else."""
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise StoreError(f'a location is a path, ":memory:" or a URL, got {described(location)}')
    if location == ":memory:":
        _agree(engine, "memory", location)
        _refuse_family(settings)
        return MemoryBackend(read_only=settings.read_only)
    if isinstance(location, str) and (url := _URL.match(location)):
        # No message repeats the URL, which may hold a password.
        if url[1] not in ("mongodb", "mongodb+srv"):
            raise StoreError(f"no engine opens {url[0]} URLs")
        _agree(engine, "mongodb", "the URL")
        _refuse_family(settings)
        backend: Backend = _adapter("mongodb")(location, settings)
        return backend
    if _MANGLED_URL.search(os.fsdecode(location)):
        raise StoreError(
            "the location holds a URL but is not one: pass it as a str that starts with "
            "mongodb://, with no quotes or spaces around it. If it is a directory, rename it"
        )
    try:
        return _open_directory(Path(os.fsdecode(location)), engine, settings)
    except LexKeyError:
        raise
    except (OSError, ValueError) as error:
        raise StoreError(f"cannot open {os.fsdecode(location)}: {error}") from error
