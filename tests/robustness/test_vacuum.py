"""`vacuum` leaves no deleted byte, under readers and writers, and whatever cuts it short."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import stat
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from robustness import disk
from robustness.child import EFFORT, finish, linux_only, posix_only, run, running, start
from support.files import contents_under, size_of
from support.orders import Order, orders_in
from support.stores import require

import lexkey
from lexkey import CorruptionError, StoreError

pytestmark = posix_only

SECRET = "s3cr3t"


def uncompressed(engine):
    """Options under which a search of the files finds any text in them."""
    if engine == "rocksdb":
        return {"compression_type": require("rocksdict").DBCompressionType.none()}
    return {"compression": None} if engine == "leveldb" else None


def kept_orders(count):
    return [Order("bolt", n, "c" * 60, receipt=f"{n:06}") for n in range(count)]


def fill_and_purge(db, count):
    """The index puts a secret entry between each two that are kept, and one at each end."""
    orders = orders_in(db)
    orders.put_many(kept_orders(count))
    receipts = [f" {SECRET}", f"~{SECRET}", *(f"{n:06}{SECRET}" for n in range(count))]
    orders.put_many(Order(SECRET, n, SECRET, receipt=text) for n, text in enumerate(receipts))
    db.compact()
    orders.put(Order(SECRET, 10**9))
    db.purge({"tenant": SECRET})
    return orders


def files_under(path):
    return [file for file in Path(path).rglob("*") if file.is_file()]


def files_with_secret(path):
    return [file.name for file, data in contents_under(path).items() if SECRET.encode() in data]


def strays_in(path):
    return [name for name in os.listdir(path) if "vacuum" in name]


def test_no_file_holds_a_deleted_byte_and_the_size_is_that_of_a_copy(disk_store, store_on):
    options, path = uncompressed(disk_store.engine), disk_store.location
    orders = fill_and_purge(disk_store.open(options=options), 10_000)
    assert files_with_secret(path)
    disk_store.db.vacuum()
    size = size_of(path)  # Reads may start a compaction, which has both its input and its output.
    assert (files_with_secret(path), strays_in(path)) == ([], [])
    assert (list(orders.scan()), disk_store.db.check()) == (kept_orders(10_000), [])
    copy = store_on(disk_store.engine)
    disk_store.db.copy_to(copy.open(options=options))
    copy.db.compact()
    copy.close()
    assert size < 1.1 * size_of(copy.location)
    orders.put(Order("crux", 1))
    assert disk_store.reopen(options=options)["orders"].scan().count() == 10_001
    assert files_with_secret(path) == []


def test_an_empty_store_and_one_in_memory_can_be_vacuumed_again_and_again(db):
    db.vacuum()
    orders = fill_and_purge(db, 3)
    db.vacuum()
    db.vacuum()
    assert list(orders.scan()) == kept_orders(3)


def test_open_scans_and_transactions_keep_their_moments(disk_store):
    db = disk_store.open(options=uncompressed(disk_store.engine))
    notes = db.keyspace("notes", key={"n": int}, value=str)
    notes.put_many((n, SECRET) for n in range(3000))
    before = [iter(notes.scan(reverse=reverse)) for reverse in (False, True)]
    firsts = [next(rows) for rows in before]
    with db.begin() as transaction:
        notes.put_many((n, "public") for n in range(3000))
        after = iter(notes.scan())
        next(after)
        db.vacuum()
        assert files_with_secret(disk_store.location) == []
        notes.delete_range(())
        db.vacuum()
        assert transaction[notes].get_many([7, 3000]) == [SECRET, None]
    expected = [((n,), SECRET) for n in range(3000)]
    assert [firsts[0], *before[0]] == [firsts[1], *before[1]][::-1] == expected
    assert list(after) == [((n,), "public") for n in range(1, 3000)]


def test_the_files_keep_their_mode_and_owner(disk_store):
    fill_and_purge(disk_store.open(), 10)
    disk_store.close()
    owner = (4321, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    disk_store.open()
    for file in files_under(disk_store.location):
        file.chmod(0o640)
        os.chown(file, *owner)
    disk_store.db.vacuum()
    found = map(os.stat, files_under(disk_store.location))
    assert {(stat.S_IMODE(s.st_mode), s.st_uid, s.st_gid) for s in found} == {(0o640, *owner)}


def accounts_in(db):
    return db.keyspace("accounts", key={"n": int}, value=int)


def move_money(db, name, is_done):
    """Returns how many moves it made, which it also counts in the store."""
    accounts, moves = accounts_in(db), db.keyspace("moves", key={"name": str}, value=int)
    chance, count = random.Random(name), 0
    while not (is_done() and count):
        with db.transaction():
            payer, payee = chance.sample(range(200), 2)
            accounts.put_many({payer: accounts[payer] - 1, payee: accounts[payee] + 1})
            moves[name] = moves.get(name, 0) + 1
        count += 1
        assert (sum(accounts.scan().iter_values()), moves[name]) == (0, count)
    return count


def vacuum_under_threads(path, engine):
    db, is_done, counts = lexkey.open(path, engine, sync=False), threading.Event(), {}
    accounts = accounts_in(db)
    accounts.put_many((n, 0) for n in range(200))

    def write(name):
        counts[(name,)] = move_money(db, name, is_done.is_set)

    def read():
        while not is_done.is_set():
            with db.snapshot():
                assert sum(accounts.get_many(range(200))) == 0
            assert accounts.get(0) is not None

    threads = [threading.Thread(target=write, args=[name]) for name in "ab"]
    threads += [threading.Thread(target=read) for _ in range(2)]
    sys.setswitchinterval(1e-4)
    for thread in threads:
        thread.start()
    try:
        for _ in range(6 * EFFORT):
            db.vacuum()
    finally:
        is_done.set()
    for thread in threads:
        thread.join()
    assert (dict(db["moves"].scan()), len(counts)) == (counts, 2)


def test_other_threads_read_and_write_throughout(disk_store):
    run(vacuum_under_threads, disk_store.location, disk_store.engine)


def work_until_told(path, name):
    db, is_done = lexkey.open(path, sync=False), threading.Event()
    threading.Thread(target=lambda: (sys.stdin.read(), is_done.set())).start()
    print("ready")
    if name == "opener":
        while not is_done.is_set():
            db.close()
            db = lexkey.open(path, sync=False)
            assert sum(accounts_in(db).scan().iter_values()) == 0
    elif name == "vacuum":
        while not is_done.wait(0.05):
            db.vacuum()
    else:
        print(move_money(db, name, is_done.is_set))


def test_on_lmdb_other_processes_read_write_open_and_vacuum_throughout(store_on):
    store = store_on("lmdb")
    accounts = accounts_in(store.open())
    accounts.put_many((n, 0) for n in range(200))
    others = {n: start(work_until_told, store.location, n) for n in ("a", "b", "opener", "vacuum")}
    for process in others.values():
        assert process.stdout.readline(), process.stderr.read()
    for n in range(30 * EFFORT):
        store.db.vacuum()
        rounds = itertools.count()
        move_money(store.db, f"ours {n}", lambda rounds=rounds: next(rounds) > 1)
    counts = {name: finish(process) for name, process in others.items()}
    assert [store.db["moves"][name] for name in "ab"] == [int(counts[name]) for name in "ab"]
    assert sum(accounts.scan().iter_values()) == 0


def wait_and_then_use(path):
    db = lexkey.open(path, sync=False)
    accounts = accounts_in(db)
    rows = iter(accounts.scan())
    print(next(rows))
    input()
    assert (accounts[1], len(list(rows))) == (-1, 2999)
    accounts[2] = -2


def test_on_lmdb_an_idle_process_sees_the_new_file_and_keeps_its_scan(store_on):
    store = store_on("lmdb")
    accounts = accounts_in(store.open())
    accounts.put_many((n, n) for n in range(3000))
    other = start(wait_and_then_use, store.location)
    other.stdout.readline()
    for _ in range(2):
        accounts.delete_range(())
        store.db.vacuum()
    accounts[1] = -1
    other.stdin.write("\n")
    finish(other)
    assert dict(accounts.scan()) == {(1,): -1, (2,): -2}


def write_without_lexkey(path):
    import lmdb

    with lmdb.open(path) as environment:
        print("open")
        input()
        with pytest.raises(lmdb.InvalidError), environment.begin(write=True) as transaction:
            transaction.put(b"lost", b"")


def test_on_lmdb_another_programs_write_to_the_old_file_fails(store_on):
    store = store_on("lmdb")
    accounts_in(store.open())[1] = 1
    other = start(write_without_lexkey, store.location)
    other.stdout.readline()
    store.db.vacuum()
    other.stdin.write("\n")
    finish(other)


def test_on_lmdb_the_old_file_has_no_rows_for_a_build_that_ignores_its_flag(store_on):
    from lmdb.verify import verify

    store = store_on("lmdb")
    accounts_in(store.open())[1] = 1
    with (store.location / "data.mdb").open("rb") as old:
        copy = store.location.with_name("old.mdb")
        store.db.vacuum()
        copy.write_bytes(old.read())
    assert any("range" in problem or "bounds" in problem for problem in verify(str(copy)))


def test_a_read_only_rocksdb_handle_stays_at_its_moment(store_on):
    store = store_on("rocksdb")
    orders = fill_and_purge(store.open(), 100)
    with lexkey.open(store.location, read_only=True) as reader:
        orders.delete_range("bolt")
        store.db.vacuum()
        assert list(orders_in(reader).scan()) == kept_orders(100)


@pytest.mark.parametrize("rows", [0, 1])
def test_another_programs_lmdb_sub_database_is_refused(tmp_path, rows):
    with require("lmdb").open(str(tmp_path), max_dbs=1) as environment:
        sub = environment.open_db(b"sub")
        with environment.begin(sub, write=True) as transaction:
            transaction.cursor().putmulti([(b"key", b"value")] * rows)
        with environment.begin() as transaction:
            lookalike = transaction.get(b"sub")
    with lexkey.open(tmp_path) as db, pytest.raises(StoreError, match=r"sub-databases.*'sub'"):
        db.vacuum()
    assert strays_in(tmp_path) == []
    with lexkey.open(tmp_path.with_name(tmp_path.name + "-plain")) as db:
        db.keyspace(None, key={"k": str})["sub"] = lookalike
        db.vacuum()


def test_another_programs_rocksdb_column_family_is_refused(tmp_path):
    rocksdict = require("rocksdict")
    options = rocksdict.Options(raw_mode=True)
    with contextlib.closing(rocksdict.Rdict(str(tmp_path), options)) as theirs:
        theirs.create_column_family("other", options)
    with lexkey.open(tmp_path) as db, pytest.raises(StoreError, match=r"families, .'other"):
        db.vacuum()


def test_an_lmdb_file_with_another_name_is_refused(store_on, tmp_path):
    store = store_on("lmdb")
    store.open()
    os.link(store.location / "data.mdb", tmp_path / "backup")
    with pytest.raises(StoreError, match="is a link"):
        store.db.vacuum()


def test_an_lmdb_store_of_the_newer_format_keeps_it(tmp_path):
    require("lmdb").open(str(tmp_path), lib_version=1).close()
    with lexkey.open(tmp_path) as db:
        raw = db.keyspace(None, key={"k": bytes})
        raw[bytes(1500)] = b"long"
        db.vacuum()
        assert raw[bytes(1500)] == b"long"


def die_in_a_vacuum(path, engine, calls):
    """Returns whether the vacuum ended before that many changes to files."""
    if os.fork() == 0:
        db = lexkey.open(path, engine, sync=False)
        disk.variable("calls_to_live").value = calls
        db.vacuum()
        os._exit(0)
    _, status = os.wait()
    assert status == 0 or os.WTERMSIG(status) == signal.SIGKILL
    return status == 0


def die_at_each_step(original, engine):
    disk.variable("skips_syncs").value = 1
    stride = 1 if EFFORT > 1 else {"lmdb": 1, "leveldb": 7, "rocksdb": 17}[engine]
    for calls in itertools.count(0, stride):
        shutil.copytree(original, path := f"{original}-{calls}")
        if die_in_a_vacuum(path, engine, calls):
            return


def test_a_kill_at_any_step_leaves_a_whole_store_and_no_stray_copy(disk_store, watched_disk):
    fill_and_purge(disk_store.open(), 20)
    disk_store.close()
    run(die_at_each_step, disk_store.location, disk_store.engine, environment=watched_disk)
    paths = list(disk_store.location.parent.glob(f"{disk_store.location.name}-*"))
    assert sum(map(bool, map(strays_in, paths))) > 4
    for path in paths:
        with lexkey.open(path, sync=False) as db:
            assert (list(orders_in(db).scan()), db.check()) == (kept_orders(20), [])
        manifests = list(path.glob("MANIFEST-*"))
        tables = [int(file.stem) for file in path.iterdir() if file.suffix in (".sst", ".ldb")]
        assert (strays_in(path), len(manifests)) == ([], disk_store.engine != "lmdb")
        assert len({number > 1_000_000 for number in tables}) < 2  # Old ones or new ones.


def outlive_killed_vacuums(path):
    db = lexkey.open(path, sync=False)
    accounts = accounts_in(db)
    accounts.put_many((n, n) for n in range(3000))
    for calls in itertools.count():
        rows, expected = iter(accounts.scan(upper=2999)), list(accounts.scan(upper=2999))
        first = next(rows)
        has_ended = die_in_a_vacuum(path, "lmdb", calls)
        # Either a new process or this one is the first to meet what was left.
        steps = [partial(set_account_elsewhere, path, calls), partial(accounts.put, 0, calls)]
        for step in steps if calls % 2 else reversed(steps):
            step()
        accounts.put_many((n, calls) for n in range(1, 3000))
        assert accounts.get_many([-1, 0]) == [calls, calls]
        assert [first, *rows] == expected
        if has_ended:
            return


def set_account_elsewhere(path, value):
    if os.fork() == 0:
        accounts_in(lexkey.open(path, sync=False))[-1] = value
        os._exit(0)
    assert os.wait()[1] == 0


@linux_only
def test_on_lmdb_a_process_carries_on_after_a_kill_at_any_step(store_on, watched_disk):
    run(outlive_killed_vacuums, store_on("lmdb").location, environment=watched_disk)


def read_and_write(db):
    assert list(orders_in(db).scan()) == kept_orders(300)
    orders_in(db).put(kept_orders(1)[0])


def vacuum_on_a_full_disk(path, engine):
    disk.variable("skips_syncs").value = 1
    db = lexkey.open(path, engine, sync=False)
    fill_and_purge(db, 300)
    for attempt in itertools.count():
        disk.variable("room").value = int(1.5**attempt) - 1
        try:
            db.vacuum()
            break
        except StoreError as error:
            assert not isinstance(error, CorruptionError), error
            disk.variable("room").value = -1
            assert strays_in(path) == []
            if "reopen" in str(error):
                db.close()
                db = lexkey.open(path, engine, sync=False)
        try:
            read_and_write(db)
        except StoreError as refusal:  # A compaction in the background met the full disk too.
            assert engine != "lmdb" and "reopen" in str(refusal), refusal
            db.close()
            read_and_write(db := lexkey.open(path, engine, sync=False))
    assert (attempt > 10, list(orders_in(db).scan())) == (True, kept_orders(300))


def test_a_full_disk_fails_it_and_leaves_the_store_as_it_was(disk_store, watched_disk):
    run(vacuum_on_a_full_disk, disk_store.location, disk_store.engine, environment=watched_disk)


def stall_in_a_vacuum(path):
    from lexkey.backends.lmdb import vacuum

    vacuum.sync_file = lambda _: (print("copied"), input())
    lexkey.open(path).vacuum()


def test_on_lmdb_opening_neither_waits_for_a_vacuum_nor_removes_its_copy(store_on):
    store = store_on("lmdb")
    accounts_in(store.open())[1] = 1
    with running(stall_in_a_vacuum, store.location):
        accounts = accounts_in(store.reopen(timeout=0))
        assert (accounts[1], len(strays_in(store.location))) == (1, 2)
        with pytest.raises(lexkey.LockedError):
            accounts[2] = 2
