"""A damaged block is reported, never misread, and never keeps other rows from their owners."""

import tracemalloc
import zlib

import msgspec
import pytest
from support.packing import blocks_of

from lexkey import CorruptionError

ROWS = [((tenant, n), f"{tenant}{n % 5}") for tenant in "abc" for n in range(40)]


def filled(db):
    rows = db.keyspace("k", key={"tenant": str, "n": int}, value=str, packed=True)
    rows.put_many(ROWS)
    db.compact()
    return rows, list(blocks_of(db, "k").items())


def overwrite(db, rows):
    db._router.write(lambda transaction: transaction.put_many(rows, "the test"))


def test_any_changed_byte_of_a_block_is_corruption(memory_db):
    rows, [_, (key, block), _] = filled(memory_db)
    changed = [block[:at] + bytes([block[at] ^ 4]) + block[at + 1 :] for at in range(len(block))]
    for damaged in [*changed, block[:-1], block[:3], b"", block + b"\0"]:
        overwrite(memory_db, {key: damaged})
        for read in (list, lambda scan: scan.count(), lambda scan: scan.to_arrow()):
            with pytest.raises(CorruptionError, match=r"keyspace 'k'.* block .* is damaged"):
                read(rows.scan("b"))
        with pytest.raises(CorruptionError):
            rows.get(("b", 3))


def test_a_byte_changed_in_the_file_of_lmdb_is_corruption(store_on):
    store = store_on("lmdb")
    _, [_, (_, block), _] = filled(store.open())
    store.close()
    file = store.location / "data.mdb"
    file.write_bytes(file.read_bytes().replace(block, block[:-9] + b"?" + block[-8:]))
    with pytest.raises(CorruptionError, match="checksum"):
        list(store.open()["k"].scan("b"))


def test_check_names_each_damaged_block_and_a_purge_removes_it(db):
    rows, [_, (key, block), _] = filled(db)
    overwrite(db, {key: block[::-1]})
    [problem] = db.check()
    assert f"the block {key.hex()} is damaged" in problem
    assert [*rows.scan("a"), *rows.scan("a", reverse=True)] == ROWS[:40] + ROWS[39::-1]
    assert rows.get(("a", 99)) is None
    db.purge({"tenant": "a"})
    db.purge({"tenant": "b"})
    assert (list(rows.scan()), db.check()) == (ROWS[80:], [])


def test_a_block_under_another_key_is_corruption_and_overlaps_are_found(memory_db):
    rows, [(key, block), *_] = filled(memory_db)
    rows.delete(("a", 39))
    overwrite(memory_db, {key: block})
    assert ["reaches into" in problem for problem in memory_db.check()] == [True]
    overwrite(memory_db, {key[:-1] + b"\x30": block})
    with pytest.raises(CorruptionError, match="checksum"):
        rows.get(("a", 45))


@pytest.mark.parametrize("size", [1, 39, 41, 4097, 2**31, 2**62, -1])
@pytest.mark.parametrize("place", [(0,), (3, 0, 2), (3, 0, 4), (6, 0, 2), (6, 0, 4), (6, 0, 5)])
def test_a_forged_count_or_size_is_refused_and_allocates_nothing_large(memory_db, place, size):
    import pyarrow as pa

    rows, [(key, block), *_] = filled(memory_db)
    part = body = msgspec.msgpack.decode(block[4:])
    for step in place[:-1]:
        part = part[step]
    part[place[-1]] = size + (part[place[-1]] == size)
    forge(memory_db, key, body)
    most = pa.default_memory_pool().max_memory()
    tracemalloc.start()
    try:
        with pytest.raises(CorruptionError):
            list(rows.scan("a"))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    assert pa.default_memory_pool().max_memory() < most + (1 << 20)


def forge(db, key, body):
    forged = msgspec.msgpack.encode(body)
    overwrite(db, {key: zlib.crc32(forged, zlib.crc32(key[2:])).to_bytes(4) + forged})


def test_check_finds_bounds_that_are_not_those_of_the_rows(memory_db):
    _, [(key, block), *_] = filled(memory_db)
    body = msgspec.msgpack.decode(block[4:])
    assert body[3][1][6] == [0, 39]
    body[3][1][6] = [0, 38]
    forge(memory_db, key, body)
    assert ["bounds" in problem for problem in memory_db.check()] == [True]


def test_a_series_grows_past_a_damaged_block(memory_db):
    rows, [(key, block), *_] = filled(memory_db)
    overwrite(memory_db, {key: block[::-1]})
    for n in range(40, 400):
        rows["a", n] = "new"
    assert (rows.scan("a", 40).count(), len(blocks_of(memory_db, "k"))) == (360, 4)
