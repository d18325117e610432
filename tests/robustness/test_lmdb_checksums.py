"""A new LMDB store seals its pairs, so that damage is an error and never data or an absence."""

import contextlib
import random

import lmdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from robustness.child import finish, start
from support import bare
from support.orders import Order, orders_in

import lexkey
from lexkey import CorruptionError
from lexkey.backends import Batch
from lexkey.backends.opening import open_backend
from lexkey.backends.settings import Settings


@pytest.fixture
def store(store_on):
    return store_on("lmdb")


def raw_pairs(store):
    store.close()
    with lmdb.open(str(store.location), readonly=True) as environment, environment.begin() as txn:
        return dict(txn.cursor().iternext())


def has_checksums(store):
    return b"checksums" in raw_pairs(store)[bare.MARKER] and bool(bare.walk(store))


def notes_in(db):
    return db.keyspace("notes", key={"tenant": str, "n": lexkey.U8}, value=str)


def replace_in_file(store, old, new):
    store.close()
    data = store.location / "data.mdb"
    assert old in data.read_bytes()
    data.write_bytes(data.read_bytes().replace(old, new))


@pytest.fixture
def backend(store):
    backend = open_backend(store.location, None, Settings(sync=False))
    backend.begin().commit(Batch(puts={bare.MARKER: b'{"format":1}'}))
    yield backend
    backend.close()


def test_the_stored_bytes_are_those_of_the_format(store, backend):
    chance = random.Random(1)
    rows = {
        b"k" + fill(size % 40) + size.to_bytes(2): fill(size)
        for size in (*range(70), 5000)
        for fill in (chance.randbytes, bytes, b"\xff".__mul__)
    }
    backend.begin().commit(Batch(puts=rows))
    assert backend.get_many(list(rows)) == list(rows.values())
    backend.close()
    rows[bare.MARKER] = b'{"format":1}'
    assert raw_pairs(store) == {key: bare.sealed(key, value) for key, value in rows.items()}


KEYS = st.lists(st.sampled_from(b"ab\xff"), min_size=1, max_size=3).map(bytes)


@given(st.sets(KEYS), st.lists(KEYS, max_size=4), KEYS, KEYS, st.integers(1, 5), st.booleans())
def test_reads_and_deletes_agree_with_a_sorted_list(backend, keys, sought, a, b, limit, reverse):
    start, stop = min(a, b), max(a, b) + b"\0"
    backend.begin().commit(Batch(ranges=[(b"a", b"\xff" * 4)], puts={key: key for key in keys}))
    inside = sorted((key for key in keys if start <= key < stop), reverse=reverse)
    with contextlib.closing(backend.snapshot()) as view:
        assert view.read(start, stop, reverse, limit, True)[:2] == (inside[:limit],) * 2
        assert view.get_many(sought) == [key if key in keys else None for key in sought]
    backend.begin().commit(Batch(ranges=[(start, stop)], deletes=sought))
    with contextlib.closing(backend.snapshot()) as view:
        left = sorted(keys - {*inside, *sought}, reverse=True)
        assert view.read(b"a", None, True, 99, False) == (left, [], False)


def fill(db):
    notes_in(db).put_many({(t, n): f"pay {n}" for t in ("a", "b", "c") for n in (1, 3)})
    orders_in(db).put_many(Order(t, 1, receipt=f"R-{t}") for t in ("a", "b"))


READS = [
    lambda db: db.names(),
    lambda db: db.check() and lexkey_error(),
    *(lambda db, t=t: [db["notes"].get((t, n)) for n in (0, 1, 2)] for t in "ab"),
    *(lambda db, key=(t, 3): (db["notes"].get(key), key in db["notes"]) for t in "abc"),
    *(lambda db, t=t: list(db["notes"].scan(t)) for t in "abc"),
    *(lambda db, t=t: list(db["notes"].scan(t, reverse=True).iter_keys()) for t in "abc"),
    *(lambda db, t=t: db["notes"].scan(t, 2).count() for t in "abc"),
    lambda db: db["notes"].partitions(),
    lambda db: db["orders"].get(("b", 1)),
    lambda db: list(db["orders"].index("by_customer").scan("a")),
    lambda db: db["orders"].index("by_receipt").get("R-b"),
]


def lexkey_error():
    raise CorruptionError("check found it")


def answers(path):
    found = [CorruptionError] * len(READS)
    with contextlib.suppress(CorruptionError), lexkey.open(path, read_only=True) as db:
        for number, read in enumerate(READS):
            with contextlib.suppress(CorruptionError):
                found[number] = read(db)
    return found


def test_every_changed_byte_gives_the_right_answer_or_an_error(store):
    fill(store.open())
    store.db.vacuum()  # Now the file holds each pair once.
    pairs, data = raw_pairs(store), store.location / "data.mdb"
    right, content = answers(store.location), data.read_bytes()
    assert CorruptionError not in right
    with data.open("r+b", buffering=0) as file:
        for key, stored in pairs.items():
            first = content.index(key + stored)
            for place in range(first, first + len(key + stored)):
                for bits in (0x01, 0x02, 0x80) if place < first + len(key) else (1 << place % 8,):
                    file.seek(place)
                    file.write(bytes([content[place] ^ bits]))
                    found = answers(store.location)
                    assert found != right, (key, place - first)
                    for answer, expected in zip(found, right, strict=True):
                        assert answer in (expected, CorruptionError), (key, place - first, bits)
                file.seek(place)
                file.write(content[place : place + 1])


@pytest.mark.parametrize("row", [1, 2, 3])
@pytest.mark.parametrize("tenant", [b"a", b"b", b"c"])
@pytest.mark.parametrize("becomes", [b"A", b"b", b"z"])
def test_a_delete_beside_a_damaged_key_is_exact_or_refused(store, row, tenant, becomes):
    keys = [b"k\0%c\0%d" % (t, n) for t in b"abc" for n in (1, 2, 3)]
    store.open().keyspace("k", key={"t": str, "n": str}).put_many(
        (tuple(key.decode().split("\0")[1:]), b"") for key in keys
    )
    sound, damaged = b"k\0%s\0%d" % (tenant, row), b"k\0%s\0%d" % (becomes, row + 3)
    replace_in_file(store, sound, damaged)
    backend = open_backend(store.location, None, Settings(sync=False))
    with contextlib.closing(backend), contextlib.suppress(CorruptionError):
        backend.begin().commit(Batch(ranges=[(b"k\0b\0", b"k\0b\1")]))
        keys = [key for key in keys if b"b" not in key]
    left = [sound if key == damaged else key for key in raw_pairs(store) if key[0]]
    assert left == keys


def test_a_damaged_value_spoils_only_its_row_which_can_be_deleted_or_replaced(store):
    fill(store.open())
    replace_in_file(store, b"pay 3", b"pay 9")
    notes = store.open()["notes"]
    for read in (lambda: notes["b", 3], store.db.vacuum):
        with pytest.raises(CorruptionError, match="backup"):
            read()
    assert (notes["b", 1], notes.get(("b", 2)), notes.scan().count()) == ("pay 1", None, 6)
    notes["a", 3] = "again"
    notes.delete_range("b")
    store.db.purge({"tenant": "c"})
    assert (notes.scan().count(), store.db.check()) == (2, [])


def test_a_damaged_key_in_an_inner_page_hides_no_row(store):
    rows = store.open().keyspace("rows", key={"n": lexkey.U16})
    rows.put_many((n, bytes(500)) for n in range(40))
    store.db.vacuum()
    store.close()
    data = store.location / "data.mdb"
    content = data.read_bytes()
    twice = next(n for n in range(10, 40) if content.count(b"rows\0\0%c" % n) == 2)
    key = b"rows\0\0%c" % twice
    inner = next(
        place
        for place in (content.index(key), content.rindex(key))
        if content[place + 7 : place + 507] != bytes(500)
    )
    for shift in (-2, 2):
        data.write_bytes(content[: inner + 6] + bytes([twice + shift]) + content[inner + 7 :])
        rows, refused = store.open()["rows"], 0
        for n in range(40):
            try:
                assert (rows[n], rows.scan((), n).count()) == (bytes(500), 40 - n)
            except CorruptionError:
                refused += 1
        store.close()
        assert refused


def test_only_a_new_store_with_a_catalog_has_them(store, store_on):
    store.open().keyspace(None, key={"n": lexkey.U8})[1] = b"bare"
    assert raw_pairs(store) == {b"\1": b"bare"}
    del store.open().keyspace(None, key={"n": lexkey.U8})[1]
    fill(store.db)
    store.db.vacuum()
    assert has_checksums(store)
    plain = store_on("lmdb")
    store.open().copy_to(plain.open(checksums=False))
    notes_in(plain.reopen())["d", 1] = "later"
    plain.db.vacuum()
    assert not has_checksums(plain)
    for matching in (None, {"tenant": "d"}):
        copy = store_on("lmdb")
        plain.reopen().copy_to(copy.open(), matching=matching)
        assert has_checksums(copy) and copy.open(checksums=False)["notes"]["d", 1] == "later"


def join_an_empty_store(path, checksums):
    db = lexkey.open(path, checksums=checksums)
    with db.snapshot():
        print(db.names())
        input()
        assert db.names() == []
    assert db["notes"]["a", 1] == "first"
    notes_in(db)["a", 2] = "second"


@pytest.mark.parametrize("checksums", [True, False])
def test_a_process_that_opened_the_empty_store_follows_the_first_writer(store, checksums):
    other = start(join_an_empty_store, store.location, not checksums)
    assert other.stdout.readline() == "[]\n"
    notes_in(store.open(checksums=checksums))["a", 1] = "first"
    other.stdin.write("\n")
    finish(other)
    assert store.db["notes"]["a", 2] == "second"
    assert has_checksums(store) == checksums
