"""Opening the wrong directory changes no file, and a second writer does not get in."""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from robustness.child import posix_only, run, running
from support.stores import BINDINGS, DISK_ENGINES, require

import lexkey
from lexkey import LockedError, StoreError


def files_under(path):
    return {
        file: (file.stat().st_mtime_ns, file.is_file() and file.read_bytes())
        for file in path.rglob("*")
    }


def assert_refused_untouched(path, engine, cause, **settings):
    before = files_under(path.parent)
    with pytest.raises(StoreError, match=cause):
        lexkey.open(path, engine, **settings)
    assert files_under(path.parent) == before


def numbers_in(db):
    return db.keyspace("numbers", key={"n": int}, value=int)


def test_a_bare_store_of_another_engine(disk_store, bare):
    bare.put(disk_store, {b"key": b"value"})
    for other in set(DISK_ENGINES) - {disk_store.engine}:
        assert_refused_untouched(disk_store.location, other, f"is a {disk_store.engine} store")
    assert disk_store.open().engine == disk_store.engine


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("has_config", [True, False])
def test_a_rocksdict_store_that_is_not_raw(tmp_path, read_only, has_config):
    path = tmp_path / "store"
    with contextlib.closing(require("rocksdict").Rdict(str(path))) as pickles:
        pickles["key"] = {"a": 1}
    if not has_config:
        (path / "rocksdict-config.json").unlink()
    assert_refused_untouched(path, None, "raw_mode", read_only=read_only)


@pytest.mark.parametrize("names", [["notes.txt"], ["CURRENT"], ["LOG", "photos/a.jpg"], [".git/x"]])
def test_a_directory_of_unrelated_files(tmp_path, disk_engine, names):
    for name in names:
        (tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mine" / name).write_text("precious")
    assert_refused_untouched(tmp_path / "mine", disk_engine, "other files")


def test_a_file_named_as_an_engine_names_its_own_is_not_overwritten(tmp_path, disk_engine):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "LOG").write_text("precious")
    assert_refused_untouched(tmp_path / "mine", disk_engine, "other files")
    (tmp_path / "mine" / "LOG").rename(tmp_path / "mine" / "data.mdb")
    assert_refused_untouched(tmp_path / "mine", None, "data.mdb")


def test_a_file_in_place_of_a_directory(tmp_path, disk_engine):
    (tmp_path / "file").write_text("precious")
    assert_refused_untouched(tmp_path / "file", disk_engine, "not a directory")


@pytest.mark.parametrize("settings", [{"create": False}, {"read_only": True}])
@pytest.mark.parametrize("leftovers", [[], ["new.data"], ["LOCK", "LOG"]])
def test_a_directory_with_no_store_yet(tmp_path, disk_engine, settings, leftovers):
    (tmp_path / "empty").mkdir()
    for name in leftovers:
        (tmp_path / "empty" / name).touch()
    assert_refused_untouched(tmp_path / "empty", disk_engine, "no store", **settings)


def test_two_stores_in_one_directory(store_on, bare):
    first, second = store_on("lmdb"), store_on("leveldb")
    bare.put(first, {b"a": b""})
    bare.put(second, {b"b": b""})
    shutil.copytree(second.location, first.location, dirs_exist_ok=True)
    assert_refused_untouched(first.location, None, "both")


@pytest.mark.parametrize("form", ['"{}"', "'{}'", " {}", "URL={}", "\ufeff{}", None])
def test_a_mangled_url_makes_no_directory(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    url = "mongodb://app:secret@127.0.0.1:1/db"
    with pytest.raises(StoreError, match="no quotes") as refusal:
        lexkey.open(form.format(url) if form else Path(url))
    assert "secret" not in str(refusal.value) and not list(tmp_path.iterdir())


def write_across_a_restore(path, backup, engine, sync, restore):
    db = lexkey.open(path, engine, sync=sync)
    numbers = numbers_in(db)
    numbers[1] = 1
    with lexkey.open(backup, engine) as copy:
        db.copy_to(copy)
    numbers[2] = 2
    with pytest.raises(StoreError, match="replaced"), db.transaction():
        numbers[3] = 3
        if restore == "directory":
            shutil.rmtree(path)
            os.rename(backup, path)
        else:
            for file in Path(path).iterdir():
                file.unlink()
            shutil.copytree(backup, path, dirs_exist_ok=True)
        time.sleep(0.001)  # An unsynced store looks at most every tenth of a millisecond.
    for change in (lambda: numbers.put(4, 4), db.vacuum):
        with pytest.raises(StoreError, match="restart" if engine == "rocksdb" else "close this"):
            change()
    if engine != "rocksdb":
        db.close()
        assert lexkey.open(path)["numbers"][1] == 1


@posix_only
@pytest.mark.parametrize(("sync", "restore"), [(True, "directory"), (False, "files")])
def test_no_write_goes_to_a_store_that_was_replaced(disk_store, tmp_path, sync, restore):
    arguments = disk_store.location, tmp_path / "backup", disk_store.engine, sync, restore
    run(write_across_a_restore, *arguments)
    numbers_in(disk_store.open())[5] = 5
    assert list(disk_store.reopen()["numbers"].scan().iter_values()) == [1, 5]


@pytest.mark.parametrize("name", ["with space", "é 日本", "a%20b?c#d", "-x"])
def test_unusual_paths(tmp_path, disk_engine, name, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with lexkey.open(name, disk_engine, sync=False) as db:
        monkeypatch.chdir("/")  # The engines make new files long after they open.
        numbers_in(db)[1] = 1
        db.compact()
    with lexkey.open(tmp_path / name) as db:
        assert db["numbers"][1] == 1


@pytest.mark.parametrize("options", [{"no_such_option": 1}, ["sync"], {1: 2}])
def test_bad_options_leave_a_store_that_opens(disk_store, options):
    with pytest.raises(StoreError, match="option"):
        disk_store.open(options=options)
    assert disk_store.open().names() == []


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lmdb", {"writemap": True}),
        ("lmdb", {"lock": False}),
        ("rocksdb", {"paranoid_checks": False}),
        ("leveldb", {"paranoid_checks": False}),
        ("rocksdb", {"wal_recovery_mode": None}),
    ],
)
def test_options_that_would_void_a_guarantee_are_refused(store_on, name, options):
    with pytest.raises(StoreError, match="cannot be changed"):
        store_on(name).open(options=options)


def be_locked_out(path, engine):
    with pytest.raises(LockedError, match=r"another process.*LMDB"):
        lexkey.open(path)
    binding = require(BINDINGS[engine])
    with pytest.raises(Exception, match="lock"):
        binding.DB(path) if engine == "leveldb" else binding.Rdict(path, binding.Options(True))


@pytest.mark.parametrize("name", ["rocksdb", "leveldb"])
def test_a_second_writer_is_refused_and_the_first_keeps_its_lock(store_on, name, monkeypatch):
    store = store_on(name)
    numbers, path = numbers_in(store.open()), store.location
    monkeypatch.chdir(path.parent)
    for spelling in (path, path.name, f"./{path.name}/", path / ".." / path.name):
        with pytest.raises(LockedError, match=r"this process.*share"):
            lexkey.open(spelling)
    run(be_locked_out, path, name)
    numbers[1] = 1
    assert store.reopen()["numbers"][1] == 1


def create_at_once(directory):
    for attempt in range(10):
        go, start = os.pipe()
        for n in range(3):
            if os.fork() == 0:
                os.read(go, 1)
                with lexkey.open(f"{directory}/{attempt}", sync=False) as db:
                    numbers_in(db)[n] = n
                os._exit(0)
        os.write(start, b"...")
        assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
        with lexkey.open(f"{directory}/{attempt}") as db:
            assert list(db["numbers"].scan().iter_values()) == [0, 1, 2]


@posix_only
def test_processes_may_create_one_lmdb_store_at_once(tmp_path):
    run(create_at_once, tmp_path)


def be_unable_to_write(path):
    with pytest.raises(LockedError), lexkey.open(path, timeout=0) as db:
        db["numbers"][2] = 2


@posix_only
def test_copying_the_files_of_an_open_store_does_not_let_a_second_writer_in(disk_store, tmp_path):
    numbers = numbers_in(disk_store.open())
    with disk_store.db.transaction():
        numbers[1] = 1
        shutil.copytree(disk_store.location, tmp_path / "copy")
        run(be_unable_to_write, disk_store.location)
    assert dict(numbers.scan()) == {(1,): 1}


def hold_through_the_binding(path, engine):
    binding = require(BINDINGS[engine])
    _held = binding.DB(path) if engine == "leveldb" else binding.Rdict(path, binding.Options(True))
    print("holding")
    input()


@pytest.mark.parametrize("name", ["rocksdb", "leveldb"])
def test_a_program_without_lexkey_locks_us_out_too(store_on, bare, name):
    store = store_on(name)
    bare.put(store, {b"a": b""})
    with running(hold_through_the_binding, store.location, name), pytest.raises(LockedError):
        store.open()
    assert store.open().engine == name


def test_read_only_rocksdb_opens_beside_a_writer_and_stays_at_that_moment(store_on):
    store = store_on("rocksdb")
    numbers = numbers_in(store.open())
    numbers[1] = 1
    with lexkey.open(store.location, read_only=True) as reader:
        numbers[2] = 2
        store.db.compact()
        assert dict(reader["numbers"].scan()) == {(1,): 1}


def read_without_permission_to_write(engine):
    with tempfile.TemporaryDirectory() as directory:
        with lexkey.open(directory, engine) as db:
            numbers_in(db)[1] = 1
        for file in [*Path(directory).iterdir(), Path(directory)]:
            file.chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)  # Root may write to anything.
        try:
            advice = {"lmdb": '"lock": False', "rocksdb": "permission to write"}
            with pytest.raises(StoreError, match=advice.get(engine, "permission to write")):
                lexkey.open(directory, read_only=True)
            if engine == "lmdb":
                with lexkey.open(directory, read_only=True, options={"lock": False}) as db:
                    assert db["numbers"][1] == 1
        finally:
            os.seteuid(user)


@posix_only
def test_a_store_without_permission_to_write_says_what_it_needs(disk_engine):
    run(read_without_permission_to_write, disk_engine)
