"""RocksDB opens at one true moment beside a writer, opens often, and stays in its directory."""

import contextlib
import itertools
import os
import random

import pytest
from robustness.child import EFFORT, linux_only, run, running
from support.stores import require

import lexkey
from lexkey import LockedError, StoreError


@pytest.fixture
def store(store_on):
    return store_on("rocksdb")


def accounts_in(db):
    return db.keyspace("accounts", key={"n": int}, value=int)


def move_money_and_flush_for_ever(path):
    db = lexkey.open(path, "rocksdb", sync=False, options={"write_buffer_size": 1 << 16})
    accounts, padding = accounts_in(db), db.keyspace("padding", key={"n": int})
    accounts.put_many((n, 0) for n in range(20))
    print("ready")
    for step in itertools.count():
        payer, payee = random.sample(range(20), 2)
        accounts.put_many({payer: accounts[payer] - step, payee: accounts[payee] + step})
        padding[step % 4] = random.randbytes(20_000)


def test_a_reader_and_a_backup_beside_a_busy_writer_see_one_moment(store):
    with running(move_money_and_flush_for_ever, store.location):
        for _ in range(25 * EFFORT):
            with store.open(read_only=True) as db, lexkey.open(":memory:") as backup:
                db.copy_to(backup)
                balances = list(backup["accounts"].scan().iter_values())
                assert (len(balances), sum(balances)) == (20, 0)
    assert not list(store.location.glob("lexkey-*"))


@pytest.fixture
def flushing_during_each_open(store, monkeypatch):
    """A writer that commits and replaces its files just before each read-only open finishes."""
    from lexkey.backends.rocksdb.backend import RocksdbBackend

    accounts, open_store = accounts_in(store.open()), RocksdbBackend._open_store

    def open_slowly(backend, path):
        accounts[1] = accounts.get(1, 0) + 1
        store.db.compact()
        return open_store(backend, path)

    monkeypatch.setattr(RocksdbBackend, "_open_store", open_slowly)


def test_an_open_that_a_flush_always_overlaps_succeeds(store, flushing_during_each_open):
    with lexkey.open(store.location, read_only=True, timeout=0) as reader:
        assert reader["accounts"][1] == store.db["accounts"][1] == 2  # It took two attempts.


def test_without_hard_links_it_ends_in_locked_error(store, flushing_during_each_open, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(LockedError, match="kept replacing the files"):
        lexkey.open(store.location, read_only=True, timeout=0)
    assert not list(store.location.glob("lexkey-*"))


def test_the_links_of_a_killed_reader_are_removed(store):
    store.open()
    for job in (store.db.vacuum, store.reopen):
        (links := store.location / "lexkey-reading-abcd1234").mkdir()
        os.link(store.location / "CURRENT", links / "000009.sst")
        job()
        assert not links.exists()


def test_a_reader_keeps_its_moment_when_values_are_in_blob_files(store):
    rows = store.open(options={"enable_blob_files": True}).keyspace("rows", key={"n": int})
    store.db.compact()
    rows[1] = b"old" * 1000
    store.db.compact()
    with lexkey.open(store.location, read_only=True) as reader:
        rows[1] = b"new" * 1000
        store.db.compact()
        with pytest.raises(StoreError, match="close that handle"):
            store.db.vacuum()
        assert reader["rows"][1] == b"old" * 1000
    assert not list(store.location.glob("lexkey-*"))
    store.db.vacuum()
    assert not any(b"oldold" in file.read_bytes() for file in store.location.iterdir())


def open_append_and_close(path):
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
    for n in range(50):
        with lexkey.open(path, "rocksdb", sync=False) as db:
            accounts_in(db)[n] = n
    with lexkey.open(path, read_only=True) as db:
        assert accounts_in(db).scan().count() == 50


@linux_only
def test_a_job_that_opens_the_store_for_each_row_leaves_few_files(store):
    run(open_append_and_close, store.location)
    assert len(list(store.location.glob("*.sst"))) < 25


@pytest.mark.parametrize("name", ["wal_dir", "set_wal_dir", "db_log_dir", "db_paths"])
def test_options_that_move_files_are_refused(store, tmp_path, name):
    place = str(tmp_path / "elsewhere")
    value = [require("rocksdict").DBPath(place, 1 << 30)] if name == "db_paths" else place
    with pytest.raises(StoreError, match=f"'{name}' is refused: a store is one directory"):
        store.open(options={name: value})
    assert not os.path.exists(place)


def write_with_the_log_elsewhere(path, elsewhere):
    rocksdict = require("rocksdict")
    options = rocksdict.Options(raw_mode=True)
    options.set_wal_dir(elsewhere)
    (theirs := rocksdict.Rdict(path, options))[b"key"] = b"only in the log"
    assert theirs[b"key"]
    os._exit(0)


def test_a_store_whose_newest_commits_are_elsewhere_says_how_to_bring_them_home(store, tmp_path):
    run(write_with_the_log_elsewhere, store.location, tmp_path / "the #logs")
    with pytest.raises(StoreError, match=r"wal_dir.*move the \.log files"):
        store.open()
    for log in (tmp_path / "the #logs").glob("*.log"):
        log.rename(store.location / log.name)
    assert store.open().keyspace(None, key={"k": str})["key"] == b"only in the log"


def hold(path):
    with contextlib.closing(lexkey.open(path, "rocksdb")):
        print("holding")
        input()


def test_a_locked_store_points_to_read_only(store):
    with running(hold, store.location), pytest.raises(LockedError, match="read_only=True"):
        store.open()
