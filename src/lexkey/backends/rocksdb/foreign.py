"""Opens another program's store with that program's settings, and leaves them as they were.

Every open records its options in a new `OPTIONS` file and in `rocksdict-config.json`, and the
store's owner may well open it with whatever it finds there.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rocksdict

from lexkey.backends.embedded.files import give_permissions, sync_file
from lexkey.errors import StoreError

_CONFIG = "rocksdict-config.json"
_OUR_MARKS = ("wal_recovery_mode=kTolerateCorruptedTailRecords\n", "keep_log_file_num=3\n")


def _options_file(path: Path) -> Path | None:
    files = path.glob("OPTIONS-*[0-9]")
    return max(files, key=lambda file: (len(file.name), file.name), default=None)


class Recorded:
    """The settings that a store was last opened with."""

    def __init__(self, path: Path) -> None:
        self._path, self.text = path, ""
        with contextlib.suppress(FileNotFoundError):  # A writer has just replaced it.
            if file := _options_file(path):
                self.text = file.read_text(errors="surrogateescape")
        is_ours = self.text.count("[CFOptions") == 1 and all(m in self.text for m in _OUR_MARKS)
        self.are_foreign = bool(self.text) and not is_ours

    def of_families(self) -> dict[str, Any]:
        """The options of each column family, if another program chose them and they can be read."""
        with contextlib.suppress(Exception):
            if self.are_foreign:
                cache = rocksdict.Cache(64 << 20)
                load = rocksdict.Options.load_latest
                return dict(load(str(self._path), ignore_unknown_options=True, cache=cache)[1])
        return {}

    def refuse_other_order(self, family: str) -> None:
        section = self.text.partition(f'[CFOptions "{family}"]')[2]
        found = re.search(r"^ *comparator=(.+)$", section, re.MULTILINE)
        if found and found[1] != "leveldb.BytewiseComparator":
            raise StoreError(
                f"the store was made with the comparator {found[1]!r}, and lexkey needs keys in "
                "bytewise order; have the program that wrote it copy the rows to a family without"
            )

    @contextlib.contextmanager
    def config_kept(self) -> Iterator[None]:
        """Around an open. The binding writes this file even if the open is read-only, or fails."""
        file = self._path / _CONFIG
        before = (file.read_bytes(), file.stat()) if self.are_foreign and file.exists() else None
        try:
            yield
        finally:
            if before is not None:
                file.write_bytes(before[0])
                with contextlib.suppress(PermissionError):  # Only its owner may.
                    os.utime(file, ns=(before[1].st_atime_ns, before[1].st_mtime_ns))
            elif self.are_foreign:
                file.unlink(missing_ok=True)

    def restore(self) -> None:
        """After an open for writing: put them back in place of those that it recorded."""
        if file := _options_file(self._path):
            draft = file.with_suffix(".dbtmp")  # RocksDB removes one that is left behind.
            draft.write_text(self.text, errors="surrogateescape")
            give_permissions(draft, file.stat())
            sync_file(draft)
            draft.replace(file)
