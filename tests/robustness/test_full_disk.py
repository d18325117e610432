"""The disk fills, is freed, and writing resumes: every write that returned is there."""

import contextlib
import itertools
import random
import re
import signal

import pytest
from robustness import disk
from robustness.child import linux_only, run

import lexkey
from lexkey import CorruptionError, StoreError

pytestmark = linux_only


@contextlib.contextmanager
def no_space(size):
    disk.variable("room").value = size
    yield
    disk.variable("room").value = -1


@contextlib.contextmanager
def file_size_limit(size):
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


def open_blobs(path, engine, sync=False):
    db = lexkey.open(path, engine, sync=sync)
    return db, db.keyspace("blobs", key={"batch": int, "n": int})


def rows_of(batch):
    return {(batch, n): random.Random(batch).randbytes(700) for n in range(20)}


def fill_free_and_resume(path, engine, limit, sync):
    db, blobs = open_blobs(path, engine, sync)
    batches, returned, refusals = itertools.count(), [], []

    def write():
        batch = next(batches)
        try:
            blobs.put_many(rows_of(batch))
            returned.append(batch)
        except StoreError as error:
            assert type(error) is StoreError, error
            refusals.append(str(error))

    with globals()[limit](300_000):
        for _ in range(40):
            write()
        assert returned and refusals
        assert all(re.search("full|No space|too large", text) for text in refusals), refusals
        assert blobs.partitions() == returned  # Reading goes on.

    refusals.clear()
    for _ in range(5):
        write()
    if refusals:
        assert all("reopen" in refusal for refusal in refusals), refusals
        db.close()
        db, blobs = open_blobs(path, engine, sync)
        refusals.clear()
    write()
    assert not refusals
    db.close()
    print(*returned)


@pytest.mark.parametrize(
    ("limit", "sync"), [("no_space", True), ("no_space", False), ("file_size_limit", True)]
)
def test_every_write_that_returned_is_there(disk_store, watched_disk, limit, sync):
    arguments = disk_store.location, disk_store.engine, limit, sync
    returned = run(fill_free_and_resume, *arguments, environment=watched_disk).split()
    db = disk_store.open()
    expected = {key: value for batch in returned for key, value in rows_of(int(batch)).items()}
    assert (dict(db["blobs"].scan()), db.check()) == (expected, [])


def maintain_on_a_full_disk(path, engine):
    db, blobs = open_blobs(path, engine)
    blobs.put_many(rows_of(1))
    blobs.put_many(((2, n), b"") for n in range(3000))
    with no_space(2000):
        try:
            blobs.delete_range(2)
        except StoreError:
            print("kept")
        for job in (db.compact, db.close, lambda: lexkey.open(path).close()):
            try:
                job()
            except StoreError as error:
                assert type(error) is StoreError, error
    lexkey.open(path).close()  # No failure above kept the lock.


def test_deleting_compacting_closing_and_opening_lose_nothing(disk_store, watched_disk):
    arguments = disk_store.location, disk_store.engine
    kept = run(maintain_on_a_full_disk, *arguments, environment=watched_disk)
    blobs = disk_store.open()["blobs"]
    assert (dict(blobs.scan(1)), blobs.scan(2).count()) == (rows_of(1), 3000 if kept else 0)


def test_lmdb_readers_need_no_new_disk_block(store_on):
    """They write to lock.mdb through a map, where a full disk is SIGBUS."""
    store = store_on("lmdb")
    store.open()
    lock_file = (store.location / "lock.mdb").stat()
    assert lock_file.st_blocks * 512 >= lock_file.st_size


def create_on_a_full_disk(directory, engine):
    for room in (0, 10, 60, 4096, 8192, 30_000):
        path = f"{directory}/{room}"
        with no_space(room):
            try:
                lexkey.open(path, engine).close()
            except StoreError as error:
                assert not isinstance(error, CorruptionError), error
        db, blobs = open_blobs(path, engine)
        blobs.put_many(rows_of(1))
        db.close()


def test_a_store_that_could_not_be_created_can_be_later(disk_engine, tmp_path, watched_disk):
    run(create_on_a_full_disk, tmp_path, disk_engine, environment=watched_disk)
