"""The LMDB adapter: it opens a store, follows its growth, and makes writers take turns.

A writer's *turn* is a `flock` on the data file, which unlike LMDB's mutex has a timeout and belongs
to no thread. A writer that waits for its turn holds the *queue*, a `flock` on the directory, so
that a process that writes in a loop cannot starve it.
"""

import contextlib
import errno
import os
import threading
import time
from functools import partial
from pathlib import Path

import lmdb

from lexkey.backends.contract import Alone, Batch
from lexkey.backends.embedded.base import EmbeddedBackend
from lexkey.backends.embedded.file_lock import FileLock, acquire_by
from lexkey.backends.kernel.lmdb_pairs import Pairs
from lexkey.backends.kernel.lmdb_views import BackendCalls, commit_batch, in_write_transaction
from lexkey.backends.lmdb import files, vacuum
from lexkey.backends.lmdb.environment import (
    Environment,
    LmdbView,
    create_data_file,
    holding_directory,
    initial_map_size,
)
from lexkey.backends.lmdb.families import refuse_other_order
from lexkey.errors import CorruptionError, LexKeyError, LockedError, StoreError
from lexkey.files import sync_directory
from lexkey.structures.weak_group import WeakGroup

_SKIP_QUEUE_FOR = 0.001
"""For this many seconds after it has queued, a writer takes a free turn without queueing again."""
_HOLD_QUEUE_FOR, _LEAVE_QUEUE_FOR = 0.025, 0.0015
"""A process that opens the store locks the directory too. So a waiting writer lets go of the queue
now and then, for longer than such a process pauses between its tries."""
_LONG_TURN = 0.05
"""After a turn this long, a writer pauses, so that one that let go of the queue can retake it."""

_OUT_OF_DATE = (lmdb.MapResizedError, lmdb.InvalidError)
"""What beginning raises once another process has outgrown the map, or vacuumed the file."""
_DAMAGE = (
    lmdb.BadChecksumError,
    lmdb.BadTxnError,
    lmdb.CorruptedError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.PanicError,
    lmdb.VersionMismatchError,
)

_open_backends: "WeakGroup[LmdbBackend]" = WeakGroup()


class LmdbBackend(BackendCalls, EmbeddedBackend):
    engine = "lmdb"
    min_key_size = 1
    begin = BackendCalls.snapshot
    _environment: Environment
    _view_class = LmdbView

    def _open(self) -> None:
        self._queue = FileLock(self.path.parent) if self.path.is_file() else self.path_lock
        self._renewing = threading.RLock()
        self._turn: FileLock | None = None
        self._queue_due = self._unlocked_at = 0.0
        self._holding_directory = partial(holding_directory, self.path, self.settings.timeout)
        self._holding_directory(self._open_environment)
        try:
            self.max_key_size = self._environment.native.max_key_size()
            self._environment.native.reader_check()
            self._refuse_truncation()
            self._enter_family()
        except BaseException:
            self._close()
            raise
        _open_backends.add(self)

    def _open_environment(self) -> None:
        data, lock = files.files_of(self.path)
        size = data.stat().st_size if data.exists() else 0
        others = [backend._environment.map_size for backend in _open_backends.members()]
        self._options = self.settings.binding_options(
            {
                "map_size": initial_map_size(size, others),
                "max_readers": 4096,
                "max_dbs": 2,  # The family in use, and one that `Families.exists` tries.
                "mode": 0o666,
            },
            {
                "subdir": data != self.path,
                "readonly": self.read_only,
                "sync": self.settings.sync,
                "metasync": self.settings.sync,
                "writemap": False,
                # A child that closed a cached transaction would free its parent's reader slot.
                "max_spare_txns": 0,
                # Without the lock file, a commit would overwrite the pages of an open scan.
                **({} if self.read_only else {"lock": True}),
            },
        )
        if not (data.exists() or lock.exists()):
            create_data_file(data, self._options)
        files.refuse_foreign_file(data)
        vacuum.settle(self.path)
        map_size = self._options.pop("map_size")
        self._environment = Environment(self.path, map_size, self._options)
        self._recorded_map_size = files.recorded_map_size(data)

    def _enter_family(self) -> None:
        if not self._environment.enter(self.family):
            raise self.no_such_family(self.families())
        with contextlib.closing(self.snapshot()) as view:
            environment = self._environment
            handle = environment.handle or environment.native.open_db(txn=view.transaction)
            is_foreign = environment.kind is None and type(view.pairs) is Pairs
            refuse_other_order(handle, view.transaction, looks_at_keys=is_foreign)

    def families(self) -> list[str]:
        with contextlib.closing(self.snapshot()):  # It keeps the environment from being closed.
            return self._environment.families.names()

    def _refuse_truncation(self) -> None:
        if self._environment.file.holds(self._environment.last_page()):
            return
        try:
            if not self.lock(self.settings.timeout):
                raise LockedError(f"{self.path} must be verified, but another process is writing")
            file, last_page = self._environment.file, self._environment.last_page()
            if not file.holds(last_page):
                file.verify()
                if not self.read_only:
                    file.extend_to(last_page)
        finally:
            self.unlock()

    def _recover(self, environment: Environment, error: Exception) -> None:
        """After `environment` has refused a view: remove the cause, or raise the error."""
        if isinstance(error, lmdb.ReadersFullError):
            if not environment.native.reader_check():
                raise error
        elif environment.is_ending or isinstance(error, _OUT_OF_DATE):
            self._catch_up(environment)
        else:
            raise error

    def apply(self, batch: Batch, moment: int, kind: type[Pairs]) -> None:
        self.check_in_place(self._environment.file)
        checksums = self.settings.checksums
        while True:
            environment = self._environment
            try:
                in_write_transaction(
                    environment.begin, commit_batch, environment, batch, moment, kind, checksums
                )
                break
            except lmdb.Error as error:
                is_full = isinstance(error, lmdb.MapFullError | lmdb.MapResizedError)
                if not (is_full or environment.is_ending):
                    raise
            self._grow(environment)
        # A delete can free a page that its own commit added. LMDB never writes such a page, so the
        # file would look cut short at the next open.
        if batch.deletes or batch.ranges:
            environment.file.extend_to(environment.last_page())

    def _catch_up(self, environment: Environment) -> None:
        """Find out why `environment` refused a view, and replace it if it is out of date."""
        with self._renewing:
            if environment is not self._environment or self._holding_directory(self._follow_vacuum):
                return
        self._grow(environment)

    def _follow_vacuum(self) -> bool:
        """Open the new files if a vacuum has replaced ours. Returns whether a view can begin."""
        vacuum.settle(self.path)
        if self._environment.file.is_replaced():
            self._renew(self._environment.map_size)
            return True
        return self._environment.can_begin()

    def _grow(self, environment: Environment) -> None:
        """Remap, which would kill any open read transaction, and so waits for there to be none."""
        deadline = time.monotonic() + min(self.settings.timeout, 2.0)
        while not self._try_to_grow(environment, min(deadline, time.monotonic() + 0.05)):
            if time.monotonic() > deadline:
                raise StoreError(
                    f"{self.path} has outgrown its map of {environment.map_size} bytes, which "
                    "cannot grow while a scan or snapshot is open; close them, or pass a larger "
                    'options={"map_size": ...}'
                )
            time.sleep(0.005)  # A thread with an open view may need a second view to finish.
        is_same_file = self._environment.file.turn is environment.file.turn
        if is_same_file and self._environment.map_size <= environment.map_size:
            raise StoreError(f"{self.path} cannot grow: this process is out of address space")

    def _try_to_grow(self, environment: Environment, deadline: float) -> bool:
        """Holds new views back until the deadline, or busy threads might always have one open."""
        with self._renewing:
            if environment is not self._environment:
                return True
            try:
                environment.is_ending = True
                while environment.open_views():
                    if time.monotonic() >= deadline:
                        return False
                    time.sleep(0.0005)
                self._holding_directory(self._renew, environment.map_size * 2)
                return True
            finally:
                environment.is_ending = environment.is_ended

    def _renew(self, map_size: int, turn: FileLock | None = None) -> None:
        """Open the files again. Views of a file that a vacuum has replaced keep its map alive."""
        old = self._environment
        vacuum.settle(self.path)
        old.is_ending = old.is_ended = True
        if not old.open_views():
            old.native.close()
        if old.file.is_replaced():
            sync_directory(self.path)  # The new file's name must outlast any commit to it.
        else:
            turn = old.file.turn
        new = Environment(self.path, map_size, self._options, turn)
        if not new.enter(self.family):
            raise self.no_such_family(new.families.names())
        self._environment = new

    def lock(self, wait: float) -> bool:
        now = time.monotonic()
        while True:
            environment = self._environment
            turn = self._turn = environment.file.turn
            is_taken = now < self._queue_due and turn.try_acquire()
            if not (is_taken or self._queue_for(turn, now + wait)):
                return False
            # The lock counts only if no vacuum has replaced the file that it is on.
            try:
                environment.begin()
                if not is_taken:  # Clear killed readers, or their pages would never be reused.
                    environment.native.reader_check()
                return True
            except lmdb.Error:
                self.snapshot().close()
            if self._environment.file.turn is turn:
                return True
            turn.release()

    def _queue_for(self, turn: FileLock, deadline: float) -> bool:
        if self._unlocked_at - self._queue_due > _LONG_TURN:
            time.sleep(max(self._unlocked_at + 2 * _LEAVE_QUEUE_FOR - time.monotonic(), 0))
        while True:
            try:
                if not acquire_by(self._queue, deadline):
                    # The directory's holder may only be opening the store.
                    return turn.try_acquire()
                if acquire_by(turn, min(deadline, time.monotonic() + _HOLD_QUEUE_FOR)):
                    self._queue_due = time.monotonic() + _SKIP_QUEUE_FOR
                    return True
            finally:
                self._queue.release()
            time.sleep(_LEAVE_QUEUE_FOR)
            if time.monotonic() >= deadline:
                return False

    def unlock(self) -> None:
        if (turn := self._turn) is not None:
            turn.release()
            self._turn, self._unlocked_at = None, time.monotonic()

    def vacuum(self, alone: Alone) -> None:
        with self._renewing:
            environment = self._environment
            self.check_in_place(environment.file)
            turn = vacuum.replace_files(self.path, environment, self.settings.timeout)
            self.unlock()
            self._turn = turn
            self._holding_directory(self._renew, environment.map_size, turn)

    def _close(self) -> None:
        self.unlock()
        environment = self._environment
        if environment.kind is None and not (self.read_only or environment.file.is_replaced()):
            with contextlib.suppress(OSError):
                data = Path(environment.file.path)
                files.restore_map_size(data, environment.map_size, self._recorded_map_size)
        try:
            holding_directory(self.path, 0, self._let_go)
        except OSError:  # The directory is gone, or its holder has stalled.
            self._let_go()

    def _let_go(self) -> None:
        _open_backends.discard(self)
        self._turn = None
        self._environment.file.turn.forget()
        self._environment.native.close()

    def abandon(self) -> None:
        # The child can open the store for itself only once the inherited environment is closed.
        for view in self._environment.open_views():
            view.abandon()
        self._let_go()
        self._queue.forget()
        super().abandon()

    def translate(self, error: Exception) -> LexKeyError:
        if isinstance(error, _DAMAGE):
            return CorruptionError(f"{self.path} is damaged: {error}")
        if isinstance(error, lmdb.ReadersFullError):
            return StoreError(f"{self.path} has too many open scans and snapshots: {error}")
        if self.read_only and isinstance(error, lmdb.ReadonlyError | PermissionError):
            return StoreError(
                f"{error}; LMDB's readers write to lock.mdb. If nothing else writes to the store, "
                'pass options={"lock": False}'
            )
        if os.strerror(errno.EIO) in str(error):  # What LMDB calls a write that was cut short.
            return StoreError(f"lmdb: {error}; the disk of {self.path} may be full")
        return super().translate(error)
