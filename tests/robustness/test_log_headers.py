"""Damage to a record's header in a log or manifest never drops later records, or deletes a file."""

import os
import shutil
import struct

import pytest
from robustness.child import EFFORT, run

import lexkey
from lexkey import CorruptionError

BLOCK, HEADER = 32 << 10, 7
# The large value is a record of several fragments.
ROWS = {(n,): bytes([n + 1]) * (40_000 if n == 2 else 10) for n in range(5)}


def write_and_vanish(path, engine, pattern):
    db = lexkey.open(path, engine, sync=False)
    rows = db.keyspace("rows", key={"n": int})
    for key, value in ROWS.items():
        rows[key] = value
    if pattern == "MANIFEST-*":
        db.compact()
    os._exit(0)


def headers(log):
    position = 0
    while position + HEADER <= len(log):
        yield position
        position += HEADER + struct.unpack_from("<H", log, position + 4)[0]
        if -position % BLOCK < HEADER:
            position += -position % BLOCK


def changed(log, position, new):
    return log[:position] + new + log[position + len(new) :]


def damaged_copies(log):
    *others, last = headers(log)
    for start in others:
        yield changed(log, start, bytes(HEADER))
        for position in range(start, start + HEADER):
            # A changed checksum has one outcome. A length or type has several.
            masks = [0xFF] if position < start + 4 else [0x04, 0x40]
            for mask in [0xFF, *(1 << bit for bit in range(8))] if EFFORT > 1 else masks:
                yield changed(log, position, bytes([log[position] ^ mask]))
    yield changed(log, last + 5, bytes([log[last + 5] ^ 0x40]))
    yield changed(log, last + 6, b"\5")  # RocksDB can loop for ever on this type.


def files_with_rows(path):
    return {file.name for file in path.iterdir() if file.name.startswith(("0", "MANIFEST"))}


@pytest.mark.parametrize("pattern", ["*.log", "MANIFEST-*"])
@pytest.mark.parametrize(
    ("engine", "read_only"), [("leveldb", False), ("rocksdb", False), ("rocksdb", True)]
)
def test_each_damaged_header_is_refused(store_on, engine, read_only, pattern, tmp_path):
    store = store_on(engine)
    run(write_and_vanish, store.location, engine, pattern)
    file = max(store.location.glob(pattern))
    log, files = file.read_bytes(), files_with_rows(store.location)
    assert len(list(headers(log))) > 2
    for damaged in damaged_copies(log):
        copy = shutil.copytree(store.location, tmp_path / "copy")
        (copy / file.name).write_bytes(damaged)
        with pytest.raises(CorruptionError):
            lexkey.open(copy, read_only=read_only, sync=False).close()
        assert files <= files_with_rows(copy)
        assert (copy / file.name).read_bytes() == damaged
        shutil.rmtree(copy)
    assert dict(store.open(read_only=read_only)["rows"].scan()) == ROWS
