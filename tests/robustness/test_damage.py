"""Damaged files give `CorruptionError`, and never a short or wrong result."""

import hashlib
import os
import random

import pytest
from robustness.child import linux_only, run
from support.waiting import wait_for

import lexkey
from lexkey import CorruptionError

ROWS = 3000


def value_of(n):
    """Bytes that do not compress, so that they can be found in a file."""
    return hashlib.sha512(b"%d" % n).digest()


def flip(file, position):
    content = bytearray(file.read_bytes())
    content[position] ^= 0x40
    file.write_bytes(content)


def find(store, n):
    """The file that holds row `n`, and a place inside its value."""
    [found] = [
        (file, position)
        for file in store.location.iterdir()
        if (position := file.read_bytes().find(value_of(n)[8:40])) >= 0
    ]
    return found


def fill(store, *, compact):
    db = store.open()
    # These keep the catalog, which sorts first, out of the first block of the rows.
    db.keyspace("padding", key={"n": int}).put_many((n, value_of(~n)) for n in range(300))
    rows = db.keyspace("rows", key={"n": int})
    rows.put_many(((n, value_of(n)) for n in range(ROWS)), batch_size=100)
    if compact:
        db.compact()
    store.close()


@pytest.fixture(params=["rocksdb", "leveldb"])
def checksummed(request, store_on):
    return store_on(request.param)


def all_pages(scan):
    page = scan.page(500)
    while page.next:
        page = scan.page(500, page.next)


def read_across_damage(path, bad_row):
    db = lexkey.open(path)
    rows = db["rows"]
    for reverse in (False, True):
        scan, seen = rows.scan(reverse=reverse), []
        with pytest.raises(CorruptionError, match="damaged"):
            seen += scan
        sound = sorted((((n,), value_of(n)) for n in range(ROWS)), reverse=reverse)
        assert seen == sound[: len(seen)]
        near = rows.scan((), bad_row - 1, bad_row + 1, reverse=reverse)
        for read in (
            *(scan.count, near.count, near.first),
            lambda scan=scan: list(scan.iter_keys()),
            lambda scan=scan: all_pages(scan),
            lambda scan=scan: db.transact(lambda: list(scan)),
        ):
            with pytest.raises(CorruptionError):
                read()
    for read in (
        lambda: rows[bad_row],
        lambda: rows.get_many([bad_row - 1, bad_row]),
        lambda: db.copy_to(lexkey.open(":memory:")),
    ):
        with pytest.raises(CorruptionError):
            read()
        with db.snapshot(), pytest.raises(CorruptionError):
            read()
    assert "damaged" in db.check()[-1]
    assert rows[ROWS // 4] == value_of(ROWS // 4)  # Other blocks still read.
    rows[0] = rows[ROWS - 1] = b"so that the damaged file must be rewritten"
    with pytest.raises(CorruptionError):
        db.compact()
    with pytest.raises(CorruptionError):
        rows.scan().count()


@pytest.mark.parametrize("bad_row", [0, ROWS // 2, ROWS - 1], ids=["first", "middle", "last"])
def test_a_damaged_block_raises_in_both_directions(checksummed, bad_row):
    fill(checksummed, compact=True)
    flip(*find(checksummed, bad_row))
    run(read_across_damage, checksummed.location, bad_row)


def assert_refused(store):
    """Twice, since a failed open must neither keep the lock nor turn the damage into loss."""
    for _ in range(2):
        with pytest.raises(CorruptionError, match=store.location.name):
            store.open()["rows"].scan().count()
        store.close()


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        pytest.param("*.[sl][sd][tb]", lambda file: flip(file, 20), id="catalog block"),
        pytest.param("*.[sl][sd][tb]", os.remove, id="table missing"),
        pytest.param("*.[sl][sd][tb]", lambda file: os.truncate(file, 9000), id="table cut"),
        pytest.param("MANIFEST-*", lambda file: flip(file, 20), id="manifest changed"),
        pytest.param("MANIFEST-*", os.remove, id="manifest missing"),
        pytest.param("CURRENT", os.remove, id="current missing"),
        pytest.param("CURRENT", lambda file: os.truncate(file, 0), id="current empty"),
    ],
)
def test_a_damaged_or_missing_file_is_refused(checksummed, pattern, damage):
    fill(checksummed, compact=True)
    for file in checksummed.location.glob(pattern):
        damage(file)
    assert_refused(checksummed)


def flush_and_lose_the_table(store):
    """Gives the path and content of the log that the table replaced."""
    rows = store.open(options={"write_buffer_size": 1 << 16}).keyspace("rows", key={"n": int})
    rows.put_many((n, value_of(n)) for n in range(100))
    rows.put_many((n, value_of(n)) for n in range(100, ROWS))
    [log] = store.location.glob("*.log")
    content = log.read_bytes()
    rows[-1] = b""  # It finds the write buffer full, which is then made a table.
    wait_for(lambda: not log.exists(), "the flush")
    store.close()
    [table] = store.location.glob("*.ldb")
    table.unlink()
    return log, content


def assert_table_is_missed_and_manifest_untouched(store):
    [manifest] = store.location.glob("MANIFEST-*")
    os.utime(manifest, (0, 0))
    with pytest.raises(CorruptionError, match="missing files"):
        store.open()
    assert manifest.stat().st_mtime == 0


def test_leveldb_does_without_its_newest_table_if_the_log_of_it_is_whole(store_on):
    log, content = flush_and_lose_the_table(store := store_on("leveldb"))
    log.write_bytes(content)
    assert store.open()["rows"].scan().count() == ROWS + 1


@pytest.mark.parametrize("size", [None, 0, 20_000, 1 << 16, -1])
def test_leveldb_misses_its_newest_table_if_the_log_of_it_is_gone_or_short(store_on, size):
    log, content = flush_and_lose_the_table(store := store_on("leveldb"))
    if size is not None:
        log.write_bytes(content[:size])
    assert_table_is_missed_and_manifest_untouched(store)


def test_leveldb_misses_a_compacted_table_whose_sources_are_gone(store_on):
    fill(store := store_on("leveldb"), compact=True)
    max(store.location.glob("*.ldb")).unlink()
    assert_table_is_missed_and_manifest_untouched(store)


def write_and_vanish(path, engine):
    rows = lexkey.open(path, engine, sync=False).keyspace("rows", key={"n": int})
    rows.put_many(((n, value_of(n)) for n in range(ROWS)), batch_size=100)
    os._exit(0)


def test_damage_in_the_middle_of_the_log_is_refused(checksummed):
    run(write_and_vanish, checksummed.location, checksummed.engine)
    flip(*find(checksummed, ROWS // 2))
    assert_refused(checksummed)


def test_a_torn_end_of_the_log_loses_only_the_last_commit(checksummed):
    run(write_and_vanish, checksummed.location, checksummed.engine)
    os.truncate(*find(checksummed, ROWS - 50))
    assert dict(checksummed.open()["rows"].scan()) == {(n,): value_of(n) for n in range(ROWS - 100)}


def blank(file, position):
    """Zero the sector that holds this position, as if it had never been written."""
    with file.open("r+b") as log:
        log.seek(position // 512 * 512)
        log.write(bytes(512))


def test_a_lost_sector_in_the_last_commit_loses_only_that_commit(checksummed):
    run(write_and_vanish, checksummed.location, checksummed.engine)
    blank(*find(checksummed, ROWS - 50))
    if checksummed.engine == "rocksdb":
        with pytest.raises(lexkey.StoreError, match=r"power cut.*without read_only"):
            checksummed.open(read_only=True)
    assert dict(checksummed.open()["rows"].scan()) == {(n,): value_of(n) for n in range(ROWS - 100)}


@pytest.mark.parametrize(
    ("damage", "row"),
    [(flip, ROWS - 50), (blank, ROWS - 150), (blank, ROWS - 200), (blank, ROWS // 2)],
)
def test_other_damage_near_the_end_of_the_log_is_refused_and_left(checksummed, damage, row):
    run(write_and_vanish, checksummed.location, checksummed.engine)
    log, position = find(checksummed, row)
    damage(log, position)
    damaged = log.read_bytes()
    assert_refused(checksummed)
    assert log.read_bytes() == damaged


def test_a_torn_commit_is_left_in_a_store_that_is_damaged_too(checksummed):
    run(write_and_vanish, checksummed.location, checksummed.engine)
    log, position = find(checksummed, ROWS - 50)
    blank(log, position)
    torn = log.read_bytes()
    flip(max(checksummed.location.glob("MANIFEST-*")), 20)
    assert_refused(checksummed)
    assert log.read_bytes() == torn


@pytest.mark.parametrize("lose", [os.remove, lambda file: os.truncate(file, 0)])
def test_an_lmdb_store_without_its_data_is_no_new_store(store_on, lose):
    fill(store := store_on("lmdb"), compact=False)
    lose(store.location / "data.mdb")
    assert_refused(store)
    for name in ("data.mdb", "lock.mdb"):
        (store.location / name).unlink(missing_ok=True)
    assert store.open().names() == []


def test_a_deleted_log_goes_unnoticed(checksummed):
    run(write_and_vanish, checksummed.location, checksummed.engine)
    find(checksummed, 0)[0].unlink()
    assert checksummed.open().names() == []


@pytest.mark.parametrize("content", [b"", b'{"raw_mode":', b"\xff"])
def test_a_half_written_rocksdict_config_does_no_harm(store_on, content):
    store = store_on("rocksdb")
    fill(store, compact=False)
    (store.location / "rocksdict-config.json").write_bytes(content)
    assert store.open()["rows"].scan().count() == ROWS


def cut_shorter_and_shorter(path):
    data = f"{path}/data.mdb"
    whole = os.path.getsize(data)
    for size in (whole - 1, whole - 4096, whole // 2, 8192, 4096, 100):
        os.truncate(data, size)
        for read_only in (False, True):
            with pytest.raises(CorruptionError), lexkey.open(path, read_only=read_only) as db:
                list(db["rows"].scan())
        assert os.path.getsize(data) == size


def test_a_truncated_lmdb_file_is_refused_at_open(store_on):
    store = store_on("lmdb")
    store.open().keyspace("rows", key={"n": int}).put_many((n, value_of(n)) for n in range(ROWS))
    store.close()
    run(cut_shorter_and_shorter, store.location)


def test_an_lmdb_file_that_lacks_only_free_pages_opens(tmp_path):
    import lmdb

    with lmdb.open(str(tmp_path), sync=False) as environment:
        for size in range(1, 20):
            # Pages that one transaction takes and frees are counted, but never written.
            with environment.begin(write=True) as transaction:
                transaction.put(b"kept", b"%d" % size)
                transaction.put(b"passing", bytes(size * 40_000))
                transaction.delete(b"passing")
            pages = (tmp_path / "data.mdb").stat().st_size // environment.stat()["psize"]
            if pages <= environment.info()["last_pgno"]:
                break
        else:
            pytest.fail("LMDB wrote every page")
    with lexkey.open(tmp_path) as db:
        assert dict(db.keyspace(None, key={"k": str}).scan()) == {("kept",): b"%d" % size}


@linux_only
def test_deleting_leaves_no_short_lmdb_file_for_the_next_open_to_walk(store_on):
    import lmdb

    for chance in map(random.Random, range(40)):
        store, count = store_on("lmdb"), chance.randrange(100, 20_000)
        rows = store.open().keyspace("rows", key={"n": int})
        rows.put_many((n, bytes(50)) for n in range(count))
        for _ in range(chance.randrange(1, 4)):
            lower = chance.randrange(count)
            rows.delete_range((), lower, lower + chance.randrange(count))
        store.close()
        with lmdb.open(str(store.location), readonly=True) as environment:
            needed = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
        assert (store.location / "data.mdb").stat().st_size >= needed


def test_a_damaged_lmdb_header_is_refused(store_on):
    store = store_on("lmdb")
    fill(store, compact=False)
    flip(store.location / "data.mdb", 16)
    assert_refused(store)
