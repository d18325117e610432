"""The options that a store is opened with: the user's, lexkey's, and those of another program.

Every open records its options in a new `OPTIONS` file and in `rocksdict-config.json`. The program
that owns the store may reopen it with whatever it finds there, so its own are put back.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import rocksdict

from lexkey.backends.settings import Settings
from lexkey.errors import StoreError
from lexkey.files import give_permissions, sync_file

_CONFIG = "rocksdict-config.json"
_OUR_MARKS = ("wal_recovery_mode=kTolerateCorruptedTailRecords\n", "keep_log_file_num=3\n")
"""Lines of an `OPTIONS` file by which the defaults of `native_options` are recognised."""
_MOVES_FILES = {
    "wal_dir": "the newest commits, which an open without it would lose",
    "db_paths": "tables, which an open without it would miss",
    "db_log_dir": "text logs, which quote keys that vacuum could not erase",
    "wal_ttl_seconds": "old logs, whose deleted rows vacuum could not erase",
    "wal_size_limit_mb": "old logs, whose deleted rows vacuum could not erase",
}


def _share_of_descriptors() -> int:
    if sys.platform == "win32":
        return -1
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return -1 if limit == resource.RLIM_INFINITY else min(limit // 4, 1 << 16)


def native_options(settings: Settings) -> Any:
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    table.set_block_cache(rocksdict.Cache(64 << 20))
    table.set_format_version(5)  # The newest that the ldb of RocksDB 7 reads.
    chosen = settings.binding_options(
        {
            "block_based_table_factory": table,
            "keep_log_file_num": 3,
            "max_open_files": _share_of_descriptors(),
        },
        {
            # The default recovery drops everything after damage in the log, and says nothing.
            "wal_recovery_mode": rocksdict.DBRecoveryMode.tolerate_corrupted_tail_records(),
            "paranoid_checks": True,
        },
    )
    if settings.read_only:  # A writer may delete any table that a reader does not hold open.
        chosen["max_open_files"] = -1
    return with_settings(rocksdict.Options(raw_mode=True), chosen)


def with_settings(options: Any, chosen: Mapping[str, Any]) -> Any:
    for name, value in chosen.items():
        if value and (moved := _MOVES_FILES.get(name.removeprefix("set_"))):
            raise StoreError(
                f"the option {name!r} is refused: a store is one directory, and this moves out "
                f"{moved}. If it has been used, move those files into the store's directory"
            )
        setter = getattr(options, f"set_{name}", None) or getattr(options, name, None)
        if setter is None:
            raise StoreError(f"rocksdict's Options has no setting called {name!r}")
        setter(value)
    return options


def _options_file(path: Path) -> Path | None:
    files = path.glob("OPTIONS-*[0-9]")
    return max(files, key=lambda file: (len(file.name), file.name), default=None)


class Recorded:
    """The settings that a store was last opened with."""

    def __init__(self, path: Path) -> None:
        self._path, self._text = path, ""
        with contextlib.suppress(FileNotFoundError):  # A writer has just replaced it.
            if file := _options_file(path):
                self._text = file.read_text(errors="surrogateescape")
        is_ours = self._text.count("[CFOptions") == 1 and all(m in self._text for m in _OUR_MARKS)
        self.are_foreign = bool(self._text) and not is_ours

    def of_families(self) -> dict[str, Any]:
        """The options of each column family, if another program chose them and they can be read."""
        with contextlib.suppress(Exception):
            if self.are_foreign:
                cache = rocksdict.Cache(64 << 20)
                load = rocksdict.Options.load_latest
                return dict(load(str(self._path), ignore_unknown_options=True, cache=cache)[1])
        return {}

    def refuse_other_order(self, family: str) -> None:
        section = self._text.partition(f'[CFOptions "{family}"]')[2]
        found = re.search(r"^ *comparator=(.+)$", section, re.MULTILINE)
        if found and found[1] != "leveldb.BytewiseComparator":
            raise StoreError(
                f"the store was made with the comparator {found[1]!r}, and lexkey needs keys in "
                "bytewise order; have the program that wrote it copy the rows to a family without"
            )

    def refuse_logs_elsewhere(self) -> None:
        """A store that was opened with a `wal_dir` may have commits only there."""
        if found := re.search(r"^ *wal_dir=(.+)$", self._text, re.MULTILINE):
            path, folder = self._path, Path(re.sub(r"\\(.)", r"\1", found[1])).resolve()
            if folder != path and any(log.stat().st_size for log in folder.glob("[0-9]*.log")):
                raise StoreError(
                    f"{path} was last opened with wal_dir, and its newest commits may be in "
                    f"{folder}; stop its writer, and move the .log files from there into {path}"
                )

    @contextlib.contextmanager
    def config_kept(self) -> Iterator[None]:
        """Restore the binding's config file, which even a read-only or failed open rewrites."""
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
        """Put these settings back in the `OPTIONS` file that an open for writing has made."""
        if file := _options_file(self._path):
            draft = file.with_suffix(".dbtmp")  # RocksDB removes one that is left behind.
            draft.write_text(self._text, errors="surrogateescape")
            give_permissions(draft, file.stat())
            sync_file(draft)
            draft.replace(file)
