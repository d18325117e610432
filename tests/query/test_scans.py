"""A scan's laziness, its one moment, and its pages."""

import base64
import re
import tracemalloc
import zlib

import msgspec
import pytest
from support.concurrency import on_another_thread
from support.format1 import holding

import lexkey
from lexkey import ClosedError, Database, DecodeError, EncodeError, Index, KeySchema, col


def test_a_scan_is_lazy_and_can_be_run_again(numbers):
    scan = numbers.scan(lower=9)
    numbers[10] = 100
    assert dict(scan) == dict(scan) == {(9,): 81, (10,): 100}


def test_truth_and_iteration_name_the_right_call(numbers):
    with pytest.raises(TypeError, match=r"first\(\)|count\(\)"):
        bool(numbers.scan())
    with pytest.raises(TypeError, match=r"scan\(\)"):
        iter(numbers)


def test_a_scan_streams_in_bounded_memory(db):
    blobs = db.keyspace("blobs", key={"n": int})
    blobs.put_many((n, bytes(1000)) for n in range(30_000))
    tracemalloc.start()
    try:
        total = sum(len(value) for _, value in blobs.scan())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert total == 30_000_000
    assert peak < total / 5


class Document(msgspec.Struct):
    id: int
    shelf: int
    body: bytes


def test_an_index_scan_of_large_rows_streams_in_bounded_memory(store_on):
    indexes = {"by_shelf": Index("shelf", "id")}
    documents = store_on("lmdb").open().table("d", Document, key="id", indexes=indexes)
    documents.put_many(Document(n, n // 2, bytes(200_000)) for n in range(200))
    shelves = documents.index("by_shelf").scan()
    scans = [shelves, shelves.where(col("id") > 0), shelves.latest(per="shelf")]
    tracemalloc.start()
    try:
        counts = [sum(1 for _ in scan) for scan in scans]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert counts == [200, 199, 100]
    assert peak < 12_000_000


def test_an_iterator_may_change_threads(numbers):
    numbers.put_many((n, 0) for n in range(2000))
    keys = numbers.scan().iter_keys()
    assert next(keys) == (0,)
    numbers.delete_range(())
    assert on_another_thread(list, keys) == [(n,) for n in range(1, 2000)]


def test_closed_and_dropped_iterators_give_back_their_readers(store_on):
    db = store_on("lmdb").open(options={"max_readers": 8})
    numbers = db.keyspace("numbers", key={"n": int}, value=int)
    numbers.put_many((n, n) for n in range(1000))
    kept = []
    for n in range(30):
        closed, dropped, exhausted = (numbers.scan(lower=n).iter_values() for _ in range(3))
        assert next(closed) == next(dropped) == min(exhausted) == n
        closed.close()
        kept += [closed, exhausted]
        numbers[-1] = n
    assert [list(iterator) for iterator in kept] == [[]] * 60


def test_closing_the_database_ends_an_iterator_with_an_error(store, db, numbers):
    numbers.put_many((n, 0) for n in range(2000))
    rows = iter(numbers.scan())
    next(rows)
    db.close()
    with pytest.raises(ClosedError):
        list(rows)
    assert store.open().engine == db.engine  # The iterator did not keep the lock.


def test_an_iterator_stops_at_once_for_its_own_database_and_for_no_other(db, numbers, tmp_path):
    numbers.put_many((n, n) for n in range(10))
    values = numbers.scan().iter_values()
    for n in range(5):
        assert next(values) == n
        with lexkey.open(tmp_path / "other", sync=False) as other, other.snapshot():
            pass
    db.close()
    with pytest.raises(ClosedError):
        next(values)


@pytest.mark.parametrize(("reverse", "rest"), [(False, [30, 35]), (True, [10, 5, 0])])
def test_a_token_survives_a_restart_and_writes(store, reverse, rest):
    keyspace = store.open().keyspace("k", key={"n": int}, value=int)
    keyspace.put_many((n, n) for n in range(0, 50, 10))
    page = keyspace.scan(reverse=reverse).page(3)
    assert re.fullmatch(r"[A-Za-z0-9_.~-]+", page.next)
    keyspace.put_many([(5, 5), (35, 35)])
    keyspace.delete(20)
    keyspace.delete(40)
    items, token = store.reopen()["k"].scan(reverse=reverse).page(3, after=page.next)
    assert ([value for _, value in items], token) == (rest, None)


@pytest.fixture
def tenants(memory_db):
    keyspace = memory_db.keyspace("k", key={"tenant": str, "n": int})
    keyspace.put_many(((tenant, n), b"") for tenant in ("a", "b", "c") for n in range(5))
    return keyspace


def test_a_token_from_another_selection_is_refused(tenants):
    for other in (tenants.scan("a"), tenants.scan("c"), tenants.scan("b", reverse=True)):
        with pytest.raises(DecodeError):
            tenants.scan("b").page(2, after=other.page(2).next)


@pytest.mark.parametrize("token", ["", "!", "é", "AAAA", "A" * 100_000, 5, b"AAAA"], ids=type)
def test_a_malformed_token_is_refused(tenants, token):
    with pytest.raises(DecodeError):
        tenants.scan("b").page(2, after=token)


@pytest.fixture
def older_tenants():
    """In a store that is older than its secret, and so takes plain tokens."""
    with Database(holding({b"\0lexkey\0format": b'{"format":1}'})) as db:
        tenants = db.keyspace("k", key={"tenant": str, "n": int})
        tenants.put_many(((tenant, n), b"") for tenant in "abc" for n in range(5))
        yield tenants


def forged(last_key, identity):
    """A plain token has a checksum and no secret, so anyone can make one that names any key."""
    body = b"\1" + bytes(8) + last_key
    checksum = zlib.crc32(body, zlib.crc32(identity)).to_bytes(4)
    return base64.urlsafe_b64encode(body + checksum).decode().rstrip("=")


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("is_filtered", [False, True])
def test_no_altered_token_reads_outside_the_selection(older_tenants, reverse, is_filtered):
    scan = older_tenants.scan("b", 1, 3, reverse=reverse)
    scan = scan.where(col("n") != 2) if is_filtered else scan
    allowed = list(scan)
    pack = KeySchema({"name": str, "tenant": str, "n": int}).pack
    below = [b"", pack(("k", "a", 2)), pack(("k", "b", -1))]
    above = [pack(("k", "b", 9)), pack(("k", "c", 2)), b"\xff"]
    for last_key in below + above:
        page = scan.page(10, after=forged(last_key, b"k\0b\0" + bytes([reverse])))
        assert page.items == (allowed if (last_key in above) == reverse else [])


def test_a_token_with_a_character_changed_is_refused(tenants):
    token = tenants.scan("b").page(1).next
    for at in range(len(token)):
        for altered in {token[:at], *(token[:at] + c + token[at + 1 :] for c in "Ag9_")} - {token}:
            with pytest.raises(DecodeError):
                tenants.scan("b").page(10, after=altered)


def test_a_token_of_the_first_release_still_works(older_tenants):
    assert older_tenants.scan("b").page(1, after="AQAAAAAAAAACawBiAIAAAAAAAAABFcT-9g").items == [
        (("b", 2), b"")
    ]


@pytest.mark.parametrize("size", [0, -1, 1.5, None])
def test_a_page_size_is_a_positive_integer(tenants, size):
    with pytest.raises(EncodeError):
        tenants.scan().page(size)


def test_huge_limits_and_page_sizes_are_just_large(tenants):
    assert tenants.scan(limit=10**30).count() == len(tenants.scan().page(10**30).items) == 15
    assert len(list(tenants.scan(limit=10**30))) == 15
    assert len(tenants.scan(limit=10**30).page(2).items) == 2
