"""Ordinary uses in which an engine's own binding gives a wrong answer, loses rows or crashes."""

import contextlib
import gc
import random
import threading

import lmdb
import pytest
from robustness.child import run
from support.files import size_of
from support.stores import require
from support.waiting import wait_for

import lexkey
from lexkey import EncodeError, LexKey


def numbers_in(db, *keys):
    numbers = db.keyspace("numbers", key={"n": int}, value=int)
    numbers.put_many((n, n) for n in keys)
    return numbers


@pytest.mark.parametrize("name", [None, "numbers"])
@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        (None, 40, [30, 10]),
        (30, 40, [30]),
        (10, 10, [10]),
        (50, None, [50]),
        (None, 99, [50, 30, 10]),
        (60, None, []),
        (None, 5, []),
        (31, 49, []),
    ],
)
def test_scans_of_the_rows_10_30_and_50(db, name, lower, upper, expected):
    numbers = db.keyspace(name, key={"n": int}, value=int, codec=None if name else "msgpack")
    numbers.put_many((n, n) for n in (10, 30, 50))
    for block in (contextlib.nullcontext, db.snapshot, db.transaction):
        with block():
            assert list(numbers.scan((), lower, upper, reverse=True).iter_values()) == expected
            assert list(numbers.scan((), lower, upper).iter_values()) == expected[::-1]


@pytest.mark.parametrize("name", [None, "raw"])
@pytest.mark.parametrize("partition", [(), (b"\xff",)])
def test_keys_of_ff_bytes_are_scanned_and_deleted_like_any_other(db, name, partition):
    leading = {"partition": lexkey.Escaped[bytes]} if partition else {}
    raw = db.keyspace(name, key={**leading, "row": bytes})
    rows = [b"\0", b"\xfe", b"\xff", b"\xff\0", b"\xff\xff", b"\xff" * 400]
    for selection, chosen in (
        ({}, rows),
        ({"lower": b"\xff"}, rows[2:]),
        ({"starts_with": b"\xff\xff"}, rows[4:]),
        ({"upper": b"\xff\xff"}, rows[:5]),
        ({"lower": rows[-1], "upper": rows[-1]}, rows[5:]),
    ):
        raw.put_many(((*partition, row), row) for row in rows)
        assert list(raw.scan(partition, **selection).iter_values()) == chosen
        assert list(raw.scan(partition, **selection, reverse=True).iter_values()) == chosen[::-1]
        raw.delete_range(partition, **selection)
        assert list(raw.scan().iter_values()) == [row for row in rows if row not in chosen]


def test_a_crossed_delete_range_between_two_puts(store):
    numbers = numbers_in(store.open(), 5)
    with store.db.transaction():
        numbers[1] = 1
        numbers.delete_range((), 9, 0)
        numbers[2] = 2
    numbers[3] = 3
    assert list(store.reopen()["numbers"].scan().iter_values()) == [1, 2, 3, 5]


@pytest.mark.parametrize("count", [10, 3000])
def test_a_range_delete_skips_no_row_and_spares_later_puts(store, count):
    numbers = numbers_in(store.open(), *range(count))
    with store.db.transaction():
        numbers[2] = -1
        numbers.delete_range((), lower=1)
        numbers[3] = -3
    assert list(store.reopen()["numbers"].scan().iter_values()) == [0, -3]


def test_a_batch_out_of_order_loses_no_row(db):
    numbers = numbers_in(db, 5)
    for batch in ([9, 7, 8], [20, 1, 9, 15]):
        numbers.put_many((n, n) for n in batch)
    assert list(numbers.scan().iter_values()) == [1, 5, 7, 8, 9, 15, 20]


@pytest.mark.parametrize("block", ["none", "transaction"])
def test_a_scan_sees_neither_inserts_nor_deletes_nor_compaction_after_its_start(db, block):
    numbers, seen = numbers_in(db, *range(1500)), []
    with db.transaction() if block == "transaction" else contextlib.nullcontext():
        for n in numbers.scan(upper=10**6).iter_values():
            seen.append(n)
            if n % 500 == 0:
                numbers.delete_range(())
                numbers[n + 2000] = 0
                db.compact()
                gc.collect()  # RocksDB's binding would read its bound from freed memory.
    assert seen == list(range(1500))


def test_subclasses_of_bytes_and_buffers_serve_as_keys_values_and_bounds(db):
    raw = db.keyspace(None, key={"k": bytes})
    for form in (LexKey, bytearray, memoryview):
        raw[form(b"k")] = form(b"v")
        [((key,), value)] = raw.scan((), form(b"a"), form(b"z"))
        assert (type(key), type(value), raw[form(b"k")]) == (bytes, bytes, b"v")
    db.close()
    assert (key, value) == (b"k", b"v")  # Nothing points into the engine's memory.


def test_an_empty_key_and_an_empty_value(db):
    raw = db.keyspace(None, key={"k": bytes})
    raw[b"a"] = b""
    raw.delete(b"")
    assert (raw.get(b""), raw.get_many([b"", b"a"])) == (None, [None, b""])
    if db.engine == "lmdb":
        with pytest.raises(EncodeError, match="0 bytes"):
            raw[b""] = b""
    else:
        raw[b""] = b""
        assert raw.scan().first() == ((b"",), b"")


@pytest.mark.parametrize("name", ["rocksdb", "leveldb"])
@pytest.mark.parametrize("delete", ["range", "one by one"])
@pytest.mark.parametrize("flushed", [True, False])
def test_compacting_after_deletes_shrinks_the_directory(store_on, name, delete, flushed):
    store = store_on(name)
    blobs = store.open().keyspace("blobs", key={"n": int})
    blobs.put_many((n, random.Random(n).randbytes(5000)) for n in range(2000))
    if flushed:
        store.db.compact()
    assert size_of(store.location) > 10_000_000
    if delete == "range":
        blobs.delete_range((), lower=100)
    else:
        store.db.transact(lambda: [blobs.delete(n) for n in range(100, 2000)])
    store.db.compact()
    assert wait_for(lambda: size_of(store.location) < 1_000_000, "the old tables to go")
    assert blobs.scan().count() == 100


@pytest.mark.parametrize("name", ["rocksdb", "leveldb"])
def test_compacting_reaches_deleted_keys_of_ff_bytes_and_logs_little(store_on, name):
    store = store_on(name)
    keys = [b"\xff" * 300 + b"%d" % n for n in range(1000)]
    raw = store.open().keyspace(None, key={"k": bytes})
    raw.put_many((key, random.Random(key).randbytes(5000)) for key in keys)
    store.db.compact()
    store.db.transact(lambda: [raw.delete(key) for key in keys])
    db = store.reopen()  # No memory of which keys were deleted.
    for _ in range(3):
        db.compact()
    assert wait_for(lambda: size_of(store.location) < 200_000, "the old tables to go")


def test_compacting_changes_no_row(disk_store):
    raw = disk_store.open().keyspace(None, key={"k": bytes})
    rows = {(b"\xff" * size,): b"kept" for size in range(disk_store.engine == "lmdb", 200)}
    for expected in ({}, rows):
        raw.put_many(expected)
        disk_store.db.compact()
        assert dict(raw.scan()) == expected


def test_a_copy_of_an_lmdb_store_leaves_its_free_pages_behind(store_on):
    store, copy = store_on("lmdb"), store_on("lmdb")
    blobs = store.open().keyspace("blobs", key={"n": int})
    blobs.put_many((n, bytes(5000)) for n in range(2000))
    blobs.delete_range((), lower=10)
    store.db.compact()
    store.db.copy_to(copy.open())
    assert size_of(copy.location) < 1_000_000 < 10_000_000 < size_of(store.location)


def test_a_rocksdb_store_with_a_prefix_filter_and_other_families(store_on):
    rocksdict, store = require("rocksdict"), store_on("rocksdb")
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.set_prefix_extractor(rocksdict.SliceTransform.create_fixed_prefix(2))
    options.set_block_based_table_factory(table)
    with contextlib.closing(rocksdict.Rdict(str(store.location), options)) as theirs:
        theirs.create_column_family("other", options)[b"zz1"] = b"kept"
        theirs[b"aa1"] = theirs[b"cc1"] = b""
    keys = store.open().keyspace(None, key={"k": str})
    assert list(keys.scan(lower="bb0").iter_keys()) == [("cc1",)]
    keys.delete_range(())
    store.close()
    with contextlib.closing(rocksdict.Rdict(str(store.location), options)) as theirs:
        assert theirs.get_column_family("other")[b"zz1"] == b"kept"


def test_rocksdb_takes_new_options_on_reopening_and_keeps_few_logs(store_on):
    store = store_on("rocksdb")
    for size in range(1 << 20, 7 << 20, 1 << 20):
        numbers_in(store.reopen(options={"write_buffer_size": size}), size)
    newest = max(store.location.glob("OPTIONS-*")).read_text()
    assert f" write_buffer_size={size}\n" in newest
    assert " format_version=5\n" in newest
    assert len(list(store.location.glob("LOG*"))) <= 3


def print_key_limit(path):
    print(lexkey.open(path).max_key_size)


def test_new_lmdb_stores_have_the_old_format_and_newer_ones_open(tmp_path):
    environment = {"LMDB_DEFAULT_LIB_VERSION": "1"}
    assert run(print_key_limit, tmp_path / "ours", environment=environment) == "511\n"
    require("lmdb").open(str(tmp_path / "theirs"), lib_version=1).close()
    with lexkey.open(tmp_path / "theirs") as db:
        raw = db.keyspace(None, key={"k": bytes})
        raw[bytes(db.max_key_size)] = b""
        assert raw.scan().first() == ((bytes(1978),), b"")


def test_lmdb_waits_for_an_environment_that_another_thread_is_closing(tmp_path):
    """The binding knows its open files by inode. A vacuum's new file can get the number of one
    that is still being closed, and is then refused just as the same file is here."""
    lexkey.open(tmp_path).close()
    closing_late = threading.Timer(0.1, lmdb.open(str(tmp_path)).close)
    closing_late.start()
    with lexkey.open(tmp_path) as db:
        assert db.check() == []
    closing_late.join()
