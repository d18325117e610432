"""LMDB's map is large enough, grows when it must, and leaves room for the program."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading

import pytest
from robustness.child import linux_only, run, running

import lexkey
from lexkey import StoreError

MEBIBYTE = 1 << 20
CONTAINER = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]


def blobs_in(db):
    return db.keyspace("blobs", key={"n": int})


def write_past_an_open_scan(db, mebibytes):
    blobs = blobs_in(db)
    small = {(n,): b"%d" % n for n in range(2000)}
    blobs.put_many(small)
    rows = iter(blobs.scan())
    seen = [next(rows)]
    blobs.put_many(((n, bytes(MEBIBYTE)) for n in range(1000, 1000 + mebibytes)), batch_size=4)
    assert dict([*seen, *rows]) == small
    assert sum(len(blob) == MEBIBYTE for blob in blobs.scan().iter_values()) == mebibytes


def test_writing_far_past_10_mib_with_a_scan_open(store_on):
    write_past_an_open_scan(store_on("lmdb").open(), 64)


def limit_address_space(room):
    import resource

    with open("/proc/self/statm") as pages:
        used = int(pages.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + room, used + room))


def use_many_stores(directory, count, room):
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, most))  # The usual default.
    if room:
        limit_address_space(room * MEBIBYTE)
    stores = [lexkey.open(f"{directory}/{n}", sync=False) for n in range(count)]
    for db in stores:
        blobs_in(db)[-1] = b""
        del db["blobs"][-1]
    for db in {stores[0], stores[-1]}:
        write_past_an_open_scan(db, 24)
    assert len(bytes(200 * MEBIBYTE))  # The maps left room for the heap.


@linux_only
@pytest.mark.parametrize(
    ("count", "room"),
    [(1, 500), (200, None), (200, 32_000)],
    ids=["ulimit -v", "200 stores", "200 stores under ulimit -v"],
)
def test_the_same_with_little_address_space(tmp_path, count, room):
    run(use_many_stores, tmp_path, count, room)


def run_out_of_address_space(path):
    limit_address_space(100 * MEBIBYTE)
    blobs, written = blobs_in(lexkey.open(path, sync=False)), 0
    with pytest.raises(StoreError, match="address space"):
        while True:
            blobs[written] = bytes(MEBIBYTE)
            written += 1
    assert blobs.scan().count() == written > 50
    print(written)


@linux_only
def test_outgrowing_the_address_space_is_an_error_that_loses_nothing(store_on):
    store = store_on("lmdb")
    written = int(run(run_out_of_address_space, store.location))
    assert store.open()["blobs"].scan().count() == written


def test_a_small_map_grows_but_not_under_an_open_scan(store_on):
    blobs = blobs_in(store_on("lmdb").open(timeout=0.05, options={"map_size": MEBIBYTE}))
    blobs.put_many((n, b"") for n in range(1000))
    rows = blobs.scan().iter_keys()
    next(rows)
    with pytest.raises(StoreError, match=r"scan or snapshot is open.*map_size"):
        blobs[-1] = bytes(8 * MEBIBYTE)
    assert len(list(rows)) == 999
    blobs[-1] = bytes(8 * MEBIBYTE)
    assert (len(blobs[-1]), blobs.scan().count()) == (8 * MEBIBYTE, 1001)


def write_a_large_row(path):
    blobs_in(lexkey.open(path, sync=False))[1] = bytes(8 * MEBIBYTE)


@pytest.mark.parametrize("use", ["get", "scan", "put"])
def test_another_process_outgrows_our_map(store_on, use):
    store = store_on("lmdb")
    blobs = blobs_in(store.open(options={"map_size": MEBIBYTE}))
    run(write_a_large_row, store.location)
    {"get": lambda: blobs[1], "scan": blobs.scan().count, "put": lambda: blobs.put(2, b"")}[use]()
    assert len(blobs[1]) == 8 * MEBIBYTE


def test_a_large_map_takes_no_disk_and_finished_reads_pin_no_pages(store_on):
    store = store_on("lmdb")
    blobs, kept = blobs_in(store.open()), []
    for n in range(1000):
        blobs[1] = b"%d" % n
        rows = iter(blobs.scan())
        kept += [rows, list(rows), blobs.scan().first(), blobs[1]]
        with contextlib.suppress(KeyError):
            blobs[2]
    assert (store.location / "data.mdb").stat().st_size < MEBIBYTE // 4


def increment_without_lexkey(path):
    import lmdb

    with lmdb.open(path) as environment, environment.begin(write=True) as transaction:
        transaction.put(b"count", transaction.get(b"count") + b"+")


def test_a_write_by_a_program_without_lexkey_is_a_conflict_and_not_lost(store_on):
    store = store_on("lmdb")
    counts = store.open().keyspace(None, key={"name": str})
    counts["count"] = b""
    with pytest.raises(lexkey.ConflictError), store.db.transaction():
        counts["count"] += b"-"
        run(increment_without_lexkey, store.location)
    assert counts["count"] == b"+"


def grow_beside_readers(path):
    blobs = blobs_in(lexkey.open(path, sync=False, options={"map_size": MEBIBYTE}))
    blobs[0], is_done = b"kept", threading.Event()

    def read(how):
        while not is_done.is_set():
            assert how() == b"kept"

    readers = [lambda: blobs[0]] * 3 + [lambda: blobs.scan().first()[1]] * 2
    threads = [threading.Thread(target=read, args=[how], daemon=True) for how in readers]
    for thread in threads:
        thread.start()
    for n in range(1, 40):
        blobs[n] = bytes(MEBIBYTE // 2)
    is_done.set()
    for thread in threads:
        thread.join()
    assert blobs.scan().count() == 40


def test_the_map_grows_while_other_threads_never_stop_reading(tmp_path):
    run(grow_beside_readers, tmp_path)


def open_and_close_at_once(path):
    lexkey.open(path).close()
    for worker in range(3):
        if os.fork() == 0:
            for n in range(100):
                with lexkey.open(path, sync=False, options={"map_size": 1 << 16}) as db:
                    blobs_in(db)[worker * 100 + n] = bytes(20_000)
            os._exit(0)
    assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]


@linux_only
def test_an_open_succeeds_while_other_processes_grow_and_close_the_store(store_on):
    store = store_on("lmdb")
    run(open_and_close_at_once, store.location)
    assert blobs_in(store.open()).scan().count() == 300


def hold_a_scan(path):
    rows = iter(blobs_in(lexkey.open(path, read_only=True)).scan())
    print(next(rows))
    input()


def with_pid_1(program, path):
    """A process like the first of a container. `blobs` is open in it."""
    opening = "import lexkey, os, sys; blobs = lexkey.open(sys.argv[1], sync=False)['blobs']\n"
    command = [*CONTAINER, sys.executable, "-c", opening + program, path]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, text=True, **pipes)


@linux_only
def test_readers_with_one_pid(store_on):
    if not shutil.which("unshare") or subprocess.run([*CONTAINER, "true"]).returncode:
        pytest.skip("needs unshare and user namespaces")
    store = store_on("lmdb")
    blobs_in(store.open()).put_many((n, b"") for n in range(3000))
    hold = "rows = iter(blobs.scan()); print(next(rows), flush=True); input(); os._exit(9)"
    killed = with_pid_1(hold, store.location)
    assert killed.stdout.readline()
    assert "with the same pid, 1," in with_pid_1("", store.location).communicate()[1]
    killed.communicate("\n")
    restarted = with_pid_1("for n in range(1000): blobs[n] = b'again'", store.location)
    assert restarted.communicate() == ("", "")
    assert (store.location / "data.mdb").stat().st_size < MEBIBYTE


def test_a_killed_reader_pins_no_pages(store_on):
    store = store_on("lmdb")
    blobs = blobs_in(store.open())
    blobs.put_many((n, b"") for n in range(3000))
    with running(hold_a_scan, store.location):
        pass
    for n in range(1000):
        blobs[n] = b"again"
    assert (store.location / "data.mdb").stat().st_size < MEBIBYTE
