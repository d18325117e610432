"""What the adapters of the engines that live in a directory have in common."""

import contextlib
import ctypes
import os
from abc import abstractmethod
from pathlib import Path

from lexkey.backends.contract import Backend
from lexkey.backends.embedded.claim import Claim
from lexkey.backends.embedded.identify import identify
from lexkey.backends.embedded.threads import claim_threads
from lexkey.backends.settings import Settings
from lexkey.errors import LexKeyError, StoreError

MANY_DELETES = 1000
"""From this many rows, a deleted range is worth clearing away so that scans need not skip it."""
REOPEN = "remove the cause, then close and reopen the database"
"""The advice for an engine that stops taking writes after one has failed."""


def _sync_entries(path: Path) -> None:
    """A synced file can still vanish in a power cut if its name, or its directory's, is not."""
    for directory in (path, path.parent):
        with contextlib.suppress(OSError):  # Not every system or file system can.
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class EmbeddedBackend(Backend):
    """A store in a directory that exists and is known to be empty or this engine's."""

    @property
    def needs_threads(self) -> bool:
        """Whether the engine, opened this way, relies on threads of its own."""
        return False

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self.settings = settings
        self.read_only = settings.read_only
        self._claim = self._make_claim()
        try:
            claim_threads(self.engine, needed=self.needs_threads)
            is_new = identify(path) is None
            self._open()
            if is_new and settings.sync:
                _sync_entries(path)
        except BaseException as error:
            self._give_up_claim()
            if isinstance(error, LexKeyError) or not isinstance(error, Exception):
                raise
            if settings.options and isinstance(error, TypeError | ValueError | OverflowError):
                names = ", ".join(map(repr, settings.options))
                raise StoreError(f"{self.engine} refused an option of {names}: {error}") from error
            raise self.translate(error) from error

    def _make_claim(self) -> Claim | None:
        return Claim(self.path, exclusive=True)

    def _give_up_claim(self) -> None:
        if self._claim is not None:
            self._claim.release()

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    def close(self) -> None:
        try:
            self._close()
        finally:
            self._give_up_claim()

    def abandon(self) -> None:
        # Never finalise the native handle: it would wait for threads that only the parent has.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        if self._claim is not None:
            self._claim.forget()
