"""The RocksDB adapter: how it opens, and what its errors mean."""

import contextlib
import re
from pathlib import Path

import rocksdict

from lexkey.backends.contract import MARKER, Alone
from lexkey.backends.lsm.backend import REOPEN, LsmBackend
from lexkey.backends.lsm.native import NativeStore
from lexkey.backends.rocksdb.options import Recorded, native_options, with_settings
from lexkey.backends.rocksdb.read_only import (
    open_one_moment,
    refuse_linked_blobs,
    remove_abandoned_links,
)
from lexkey.backends.rocksdb.store import RocksStore
from lexkey.errors import CorruptionError, LexKeyError, StoreError, brief

# By another process, by this one, or on Windows.
_LOCK_IS_HELD = re.compile(r"IO error: (While lock file|lock hold by|Failed to create lock file)")


class RocksdbBackend(LsmBackend):
    engine = "rocksdb"
    store: RocksStore
    advice_when_locked = (
        "to read beside that writer, pass read_only=True; to write, close it there, or use LMDB, "
        "which processes can share"
    )
    advice_when_replaced = "restart this program, to open it again"
    has_passive_mode = True

    def _open_store(self, path: Path, *, sync: bool = False) -> RocksStore:
        options, family = native_options(self.settings), self.family or "default"
        exists = (path / "CURRENT").exists()
        names = rocksdict.Rdict.list_cf(str(path), options) if exists else ["default"]
        self._families = sorted(set(names) - {"default"})
        if family not in names:
            raise self.no_such_family(self._families)
        # Every family is given options, or those in the store's files would override ours.
        names = ["default", family] if self.read_only else names
        families = {name: self._theirs.get(name, options) for name in names}
        if family in self._theirs:
            with_settings(families[family], self.settings.options or {})
        with self._recorded.config_kept():
            store = RocksStore(path, options, families, family, read_only=self.read_only, sync=sync)
        if self._recorded.are_foreign and path == self.path and not self.read_only:
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(store.close)
                if self._families or store.get(MARKER) is None:
                    self._recorded.restore()
                on_failure.pop_all()
        return store

    def _open_first(self) -> NativeStore:
        self._recorded = Recorded(self.path)
        self._recorded.refuse_other_order(self.family or "default")
        self._theirs = self._recorded.of_families()
        self._recorded.refuse_logs_elsewhere()
        remove_abandoned_links(self.path)
        if not self.read_only:
            return super()._open_first()
        try:
            return open_one_moment(self.path, self._open_store, self.settings.timeout)
        except Exception as error:
            if self._torn_files(error):
                raise StoreError(
                    f"a power cut has torn the last write to {self.path}, which never returned; "
                    "open the store once without read_only, which removes it"
                ) from error
            raise

    def _open(self) -> None:
        super()._open()
        if not (self.read_only or self._recorded.are_foreign):
            try:
                self.store.merge_small_tables()
            except BaseException:
                self._close()
                raise

    def _close(self) -> None:
        if not self.read_only and self.lock_file.is_replaced() and (self.path / "CURRENT").exists():
            # Closing writes and deletes files by their names, which are now another store's.
            self.cleaner.stop()
            self.keep_unfinalised()
        else:
            super()._close()

    def families(self) -> list[str]:
        return list(self._families)

    def has_wide_columns(self) -> bool:
        return self.store.get(MARKER) is None and self.store.has_wide_columns()

    def vacuum(self, alone: Alone) -> None:
        if self._families or self.has_wide_columns():
            lost = f"column families, {brief(self._families)}" if self._families else "wide columns"
            raise StoreError(f"vacuum would lose the store's {lost}; use compact")
        remove_abandoned_links(self.path)
        refuse_linked_blobs(self.path)
        super().vacuum(alone)

    def translate(self, error: Exception) -> LexKeyError:
        text = str(error)
        if text.startswith("Corruption"):
            return CorruptionError(f"{self.path} is damaged: {text}")
        if _LOCK_IS_HELD.match(text):
            return self._locked()
        if self.read_only and ("Permission denied" in text or "Read-only file system" in text):
            return StoreError(
                f"{self.path}: {text}; rocksdict writes rocksdict-config.json on every open, "
                "so even read_only=True needs permission to write"
            )
        is_open = hasattr(self, "store")
        if is_open and (text.startswith("IO error") or isinstance(error, rocksdict.DbClosedError)):
            return StoreError(f"rocksdb: {text}; {REOPEN}")
        return super().translate(error)
