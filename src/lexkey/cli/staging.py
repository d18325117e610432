"""Builds a file or a directory beside its place, so that it appears whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lexkey.files import keep_private, sync_directory


@contextmanager
def staged(path: Path, *, parents: bool = False) -> Iterator[Path]:
    """A path to make, which takes the place of `path` if the `with` block succeeds.

    With `parents`, the directories above it that are missing appear then too.
    """
    place = Path(os.path.realpath(path))
    near = next(filter(Path.exists, place.parents)) if parents else place.parent
    try:
        holder = tempfile.TemporaryDirectory(prefix=".lexkey-", dir=near)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    with holder:
        draft = Path(holder.name, place.name)
        yield draft
        place.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(place)
    # Until its directory is on disk, a new name can vanish in a power cut.
    for directory in place.parents[: place.parents.index(near) + 1]:
        sync_directory(directory)


@contextmanager
def replacing(path: Path, store: Path | None = None) -> Iterator[IO[bytes]]:
    """A file to write, as private as `store`. What `path` holds survives a failure."""
    if path.exists() and not path.is_file():  # A pipe or a device has nothing to lose.
        with path.open("wb") as file:
            yield file
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    with staged(path) as draft, draft.open("wb") as file:
        if path.exists():
            shutil.copymode(path, draft)
        if store is not None:
            keep_private(draft, store)
        yield file
        file.flush()
        os.fsync(file.fileno())
