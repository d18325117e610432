"""The files of an open store. RocksDB may delete some for a moment after `compact()` returns."""

from contextlib import suppress
from pathlib import Path


def contents_under(path):
    """Each file's path and bytes."""
    contents = {}
    for file in Path(path).rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            contents[file] = file.read_bytes()
    return contents


def size_of(path):
    return sum(map(len, contents_under(path).values()))
