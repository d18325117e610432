"""Opening, locking and closing a database."""

import pytest
from support.concurrency import finish, start_python
from support.stores import DISK_ENGINES

import lexkey
from lexkey import ClosedError, LexKeyError, LockedError, ReadOnlyError, StoreError


def fill(store, **options):
    store.open(**options).keyspace("k", key={"n": int})[1] = b"one"
    store.close()


def test_a_new_directory_is_lmdb(tmp_path):
    with lexkey.open(tmp_path / "deep" / "new") as db:
        assert db.engine == "lmdb"


def test_an_existing_directory_is_identified(disk_store):
    fill(disk_store, sync=True)
    with lexkey.open(str(disk_store.location)) as db:
        db.compact()
        assert (db.engine, db["k"][1]) == (disk_store.engine, b"one")


def test_a_contradicting_engine_touches_nothing(disk_store):
    def files():
        return {path.name: path.read_bytes() for path in disk_store.location.iterdir()}

    fill(disk_store)
    before = files()
    for other in set(DISK_ENGINES) - {disk_store.engine}:
        with pytest.raises(StoreError, match=disk_store.engine):
            lexkey.open(disk_store.location, other)
    assert files() == before


def test_an_unknown_engine(tmp_path):
    with pytest.raises(LexKeyError, match="sqlite"):
        lexkey.open(tmp_path / "new", "sqlite")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("options", [{"create": False}, {"read_only": True}])
def test_a_missing_store_is_not_created_unless_wanted(disk_store, options):
    with pytest.raises(StoreError):
        disk_store.open(**options)
    assert not disk_store.location.exists()


def test_read_only(disk_store):
    fill(disk_store)
    db = disk_store.open(read_only=True)
    keyspace = db.keyspace("k", key={"n": int})
    for write in (
        lambda: keyspace.put(2, b""),
        lambda: keyspace.delete_range(()),
        lambda: db.keyspace("new", key={"n": int}),
        lambda: db.purge({"n": 1}),
        lambda: db.drop("k"),
    ):
        with pytest.raises(ReadOnlyError):
            write()
    assert (dict(keyspace.scan()), db.check()) == ({(1,): b"one"}, [])


def test_a_second_open_in_one_process_is_refused(disk_store, tmp_path):
    keyspace = disk_store.open().keyspace("k", key={"n": int})
    (tmp_path / "link").symlink_to(disk_store.location)
    for path in (disk_store.location, tmp_path / "link"):
        with pytest.raises(LockedError):
            lexkey.open(path)
    keyspace[1] = b""
    assert 1 in disk_store.reopen()["k"]


def test_everything_raises_after_close(db, numbers):
    scan = numbers.scan()
    db.close()
    db.close()
    for use in (
        scan.count,
        db.names,
        db.check,
        db.compact,
        lambda: numbers[1],
        lambda: numbers.put(1, 1),
        lambda: db.transact(lambda: None),
        lambda: db.snapshot().__enter__(),
    ):
        with pytest.raises(ClosedError):
            use()


def test_handles_raise_after_a_fork(disk_store):
    code = """
        import os
        keyspace = db.keyspace("k", key={"n": int})
        if os.fork() == 0:
            for use in (lambda: keyspace.get(1), lambda: keyspace.put(1, b"child"), db.names):
                try:
                    use()
                except lexkey.ClosedError:
                    print("refused")
            sys.exit()
        assert os.wait()[1] == 0
        keyspace[2] = b"parent"
    """
    assert finish(start_python(disk_store, code)) == "refused\n" * 3
    assert dict(disk_store.open()["k"].scan()) == {(2,): b"parent"}


@pytest.mark.parametrize(
    ("base", "names"),
    [
        (ValueError, "EncodeError DecodeError SchemaError UniqueViolationError"),
        (RuntimeError, "ConflictError TransactionError"),
        (OSError, "StoreError"),
        (StoreError, "LockedError ClosedError ReadOnlyError CorruptionError"),
    ],
)
def test_errors_share_a_root_and_keep_their_natural_base(base, names):
    for name in names.split():
        assert {base, LexKeyError} <= set(getattr(lexkey, name).__mro__)
