"""Turns the user's options into RocksDB's, and refuses those that would void a guarantee."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rocksdict

from lexkey.backends.settings import Settings
from lexkey.errors import StoreError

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


def refuse_logs_elsewhere(path: Path, text: str) -> None:
    """The store's `OPTIONS` may name a `wal_dir`, and it may have commits only there."""
    if found := re.search(r"^ *wal_dir=(.+)$", text, re.MULTILINE):
        elsewhere = Path(re.sub(r"\\(.)", r"\1", found[1])).resolve()
        if elsewhere != path and any(log.stat().st_size for log in elsewhere.glob("[0-9]*.log")):
            raise StoreError(
                f"{path} was last opened with wal_dir, and its newest commits may be in "
                f"{elsewhere}; stop its writer, and move the .log files from there into {path}"
            )
