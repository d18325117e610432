"""Opens and closes a store in a directory, holding this process's claim on it meanwhile."""

import ctypes
import time
from abc import abstractmethod
from pathlib import Path

from lexkey.backends.contract import Backend
from lexkey.backends.embedded.claim import Claim
from lexkey.backends.embedded.files import OpenFile, sync_directory
from lexkey.backends.embedded.threads import claim_threads
from lexkey.backends.settings import Settings
from lexkey.errors import LexKeyError, StoreError, brief

_UNSYNCED_CHECK_EVERY = 0.0001
"""In seconds. Looking up a file would add a sixth to every commit that does not wait for a disk."""


class EmbeddedBackend(Backend):
    """A store in a directory that exists and is known to be empty or this engine's."""

    path: Path
    advice_when_replaced = "close this database, and open it again"

    @property
    def needs_threads(self) -> bool:
        """Whether the engine, opened this way, relies on threads of its own."""
        return False

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self.settings = settings
        self.family = settings.family
        self.read_only = settings.read_only
        self.waits_for_disk = settings.sync
        self._check_due = 0.0
        self._claim = self._make_claim()
        try:
            claim_threads(self.engine, needed=self.needs_threads)
            self._open()
            if settings.sync and not self.read_only:
                # The store may be new, or its maker may have been killed before it got this far.
                sync_directory(path)
                sync_directory(path.parent)
        except BaseException as error:
            self._give_up_claim()
            if isinstance(error, LexKeyError) or not isinstance(error, Exception):
                raise
            if settings.options and isinstance(error, TypeError | ValueError | OverflowError):
                names = ", ".join(map(repr, settings.options))
                raise StoreError(f"{self.engine} refused an option of {names}: {error}") from error
            raise self.translate(error) from error

    @abstractmethod
    def _make_claim(self) -> Claim | None: ...

    def _give_up_claim(self) -> None:
        if self._claim is not None:
            self._claim.release()

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    def no_such_family(self, names: list[str]) -> StoreError:
        others = f"it has {brief(names)}" if names else "it has none, so leave the family out"
        return StoreError(f"{self.path} has no family called {brief(self.family)}; {others}")

    def check_in_place(self, file: OpenFile) -> None:
        """Before a change: refuse it if this file of the store is no longer at the store's path."""
        if self.waits_for_disk or time.monotonic() >= self._check_due:
            if file.is_replaced():
                raise StoreError(
                    f"the store at {self.path} was moved, deleted or replaced while it was open, "
                    f"so a write would be lost; {self.advice_when_replaced}"
                )
            self._check_due = time.monotonic() + _UNSYNCED_CHECK_EVERY

    def close(self) -> None:
        try:
            self._close()
        finally:
            self._give_up_claim()

    def keep_unfinalised(self) -> None:
        """Never free the native handle, even as the process ends."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def abandon(self) -> None:
        self.keep_unfinalised()  # It would wait for threads that only the parent has.
        if self._claim is not None:
            self._claim.forget()
