"""Opens the store that an argument names."""

from pathlib import Path

import lexkey
from lexkey.cli.failure import Failure


def directory_of(location: str) -> Path | None:
    """None for a URL."""
    if location in ("", ":memory:"):
        raise Failure(f"expected a directory or a mongodb:// URL, got {location!r}")
    return None if "://" in location else Path(location)


def open_existing(location: str, *, writes: bool = False) -> lexkey.Database:
    directory_of(location)
    return lexkey.open(location, read_only=not writes, create=False)


def is_inside(path: Path, location: str) -> bool:
    """Whether writing `path` would write among a store's own files, however either is spelled."""
    directory = directory_of(location)
    return directory is not None and path.resolve().is_relative_to(directory.resolve())
