"""The adapter for an engine that only this process writes to, over a `NativeStore`."""

import weakref
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from time import perf_counter

from lexkey.backends.contract import Alone, Batch, Chunk, View, Writer
from lexkey.backends.embedded.base import EmbeddedBackend
from lexkey.backends.kernel import FirstKey, look_up
from lexkey.backends.lsm import vacuum
from lexkey.backends.lsm.cleaner import SLOW, Cleaner, EmptySpans, SlowRead, Span, fair_time
from lexkey.backends.lsm.native import NativeStore, claim_threads
from lexkey.backends.lsm.torn_log import cutting_off, refuse_damaged_headers, torn_files
from lexkey.backends.memory import MapView
from lexkey.errors import CorruptionError, LockedError
from lexkey.files import OpenFile

REOPEN = "remove the cause, then close and reopen the database"
"""The advice for an engine that stops taking writes after one has failed."""


class _Snapshot(View):
    def __init__(self, backend: "LsmBackend", stop: bytes | None) -> None:
        self._backend = backend
        self.stop = stop
        version = backend.version
        self.reader = backend.readers[weakref.ref(self, backend.readers.pop)] = (
            backend.store.reader(stop)
        )
        if backend.store.is_closing:  # A signal handler closed the store and missed this reader.
            self.reader.close()
        self.version = version if version == backend.version else version | 1
        """The version that it shows. If a commit overlapped, that is unknown, and this is odd."""
        self.is_open = self._is_unread = True

    def _is_latest(self) -> bool:
        return self.version == self._backend.version and not self.version & 1

    # A live lookup is faster than a reader's, and is right if nothing has been committed since.

    def get(self, key: bytes) -> bytes | None:
        backend = self._backend
        if self.version == backend.version and not self.version & 1:
            value = (
                backend.first_key.get(backend.store.get, key, self.version)
                if self._is_unread
                else backend.store.get(key)
            )
            self._is_unread = False
            if self.version == backend.version:
                return value
        return self.reader.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if self._is_latest():
            values = self._backend.store.get_many(keys)
            if self._is_latest():
                return values
        return [*map(self.reader.get, keys)]

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if self._is_latest():
            values = self._backend.store.get_some(keys)
            if self._is_latest():
                return values
        return look_up(self.reader.get, keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        backend = self._backend
        low, high = start, stop
        if backend.empty.spans:
            low, high = backend.empty.skip(start, stop, reverse, self.version)
            if high is not None and low >= high:
                return [], [], False
        began = perf_counter()
        chunk = self.reader.read(low, high, reverse, limit, with_values)
        if (took := perf_counter() - began) > SLOW and took > (fair := fair_time(chunk, took)):
            keys, _, more = chunk
            self._propose_span(start, stop, reverse, keys)
            if backend.cleaner.is_due_after(took):
                slow = SlowRead(self.stop, start, stop, reverse, len(keys) + (not more), fair)
                backend.cleaner.start(partial(backend.clean, slow))
        return chunk

    def _propose_span(
        self, start: bytes, stop: bytes | None, reverse: bool, keys: list[bytes]
    ) -> None:
        """Let later reads skip the empty stretch that this one crossed before its first row."""
        if keys:
            start, stop = (keys[0] + b"\0", stop) if reverse else (start, keys[0])
        if stop is not None and self._is_latest():
            self._backend.empty.propose(Span(start, stop, self.version, reverse))

    def close(self) -> None:
        self.is_open = False
        self.reader.close()


class _Writer(Writer):
    """It reads the live store, which cannot change while the only writer is this one."""

    def __init__(self, backend: "LsmBackend") -> None:
        self._backend = backend

    def get(self, key: bytes) -> bytes | None:
        return self._backend.store.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._backend.store.get_many(keys)

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._backend.store.get_some(keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        view = _Snapshot(self._backend, stop)
        try:
            return view.read(start, stop, reverse, limit, with_values)
        finally:
            view.close()

    def commit(self, batch: Batch) -> None:
        backend = self._backend
        backend.check_in_place(backend.lock_file)
        version = backend.version
        try:
            backend.version = (version + 1) | 1
            if backend.empty.spans or backend.empty.proposed:
                backend.empty.before_commit(version, sorted(batch.puts))
            backend.store.write(batch)
        finally:
            backend.version = (backend.version | 1) + 1


class LsmBackend(EmbeddedBackend):
    store: NativeStore
    keeps_dead_entries = True
    advice_when_locked = "close it there, or use LMDB, which processes can share"

    @abstractmethod
    def _open_store(self, path: Path, *, sync: bool) -> NativeStore:
        """Open a directory for writing, with the user's options. An empty one gets a new store."""

    def _locked(self) -> LockedError:
        return LockedError(
            f"{self.path} is open in another process, and its engine allows only one; "
            f"{self.advice_when_locked}"
        )

    def _open(self) -> None:
        if not (self.is_passive or self.path_lock.try_acquire()):
            raise self._locked()
        claim_threads(self.engine, needed=not self.is_passive)
        self.version = 0
        """Rises before and after each commit, so it is odd during one. If it is even, and the same
        before and after some reads, those reads saw one moment."""
        self.readers: dict[weakref.ref[_Snapshot], View] = {}
        """Each view's reader, to close before the store, which it would otherwise keep locked. They
        are held strongly, since the collector clears weak references before it closes a store."""
        self.first_key = FirstKey()
        self.empty = EmptySpans()
        self.cleaner = Cleaner()
        self.cleaner.is_stopped = self.read_only
        self._futile_at: int | None = None
        """The version at which a compaction last failed to make a read faster."""
        refuse_damaged_headers(self.path)
        self.store = self._open_first()
        if not self.read_only:
            self.lock_file = OpenFile(self.path / "LOCK")

    def _open_first(self) -> NativeStore:
        vacuum.remove_leftovers(self.path)
        try:
            return self._open_store(self.path, sync=self.settings.sync)
        except Exception as error:
            if not (torn := self._torn_files(error)):
                raise
        with cutting_off(torn):
            return self._open_store(self.path, sync=self.settings.sync)

    def _torn_files(self, error: Exception) -> dict[Path, int]:
        """What a power cut has torn, if that can be why an open failed with this error."""
        return torn_files(self.path) if isinstance(self.translate(error), CorruptionError) else {}

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        version = self.version
        values = self.first_key.get_many(self.store.get, keys, version)
        if version == self.version and not version & 1:
            return values
        return super().get_many(keys)

    def snapshot(self, stop: bytes | None = None) -> View:
        return _Snapshot(self, stop)

    def begin(self) -> Writer:
        return _Writer(self)

    def compact(self) -> None:
        self.check_in_place(self.lock_file)
        self.store.compact()

    def clean(self, slow: SlowRead) -> bool:
        """The cleaner's work: if the read is slow even now, compact where it passes."""
        if self._futile_at == self.version or (before := slow.time_on(self)) <= slow.fair_time:
            return False
        self._futile_at = self.version
        self.check_in_place(self.lock_file)
        self.store.compact(*slow.keys_around(self))
        if has_helped := slow.time_on(self) < before * 0.8:
            self._futile_at = None
        return has_helped

    def _open_views(self) -> list[_Snapshot]:
        views = [reference() for reference in list(self.readers)]
        return [view for view in views if view is not None and view.is_open]

    def _set_reader(self, view: _Snapshot, reader: View) -> None:
        view.reader.close()
        view.reader = self.readers[weakref.ref(view)] = reader

    def vacuum(self, alone: Alone) -> None:
        self.check_in_place(self.lock_file)
        with self.cleaner.working, vacuum.workshop(self.path) as workshop:
            with closing(self.snapshot()) as latest:
                vacuum.write_copy(latest, workshop, partial(self._open_store, sync=False))
            self._save_older_views(alone)
            with alone():
                latest_views = [view for view in self._open_views() if view.version == self.version]
                for view in latest_views:
                    view.reader.close()
                try:
                    self.store.close()
                    vacuum.switch_to(workshop)
                finally:
                    self.store = self._open_store(self.path, sync=self.settings.sync)
                    for view in latest_views:
                        self._set_reader(view, self.store.reader(view.stop))

    def _save_older_views(self, alone: Alone) -> None:
        """Copy the rows of each older view to a temporary file, since its own files will go."""
        moments: dict[object, list[_Snapshot]] = {}
        with alone():
            self.version += self.version & 1  # An interrupt can leave it odd.
            for view in self._open_views():
                if view.version != self.version and not isinstance(view.reader, MapView):
                    moment = view if view.version & 1 else (view.version, view.stop)
                    moments.setdefault(moment, []).append(view)
        for views in moments.values():
            saved, start, stop = vacuum.SavedChunks(self.path), b"", views[0].stop
            while views:
                with alone():
                    if not (views := [view for view in views if view.is_open]):
                        break
                    keys, values, more = views[0].reader.read(start, stop, False, 512, True)
                    saved.append(keys, values)
                    if more:
                        start = keys[-1] + b"\0"
                    while views and not more:
                        self._set_reader(views.pop(), saved.view())

    def _close(self) -> None:
        self.store.is_closing = True
        self.cleaner.stop()
        for reader in list(self.readers.values()):
            reader.close()
        self.store.close()

    def abandon(self) -> None:
        # Freeing a reader can take a mutex that a thread of the parent held at the fork, and can
        # delete files that the parent still reads.
        self._inherited = list(self.readers.values())
        super().abandon()
