"""Reading and writing single keys and batches."""

from datetime import UTC, datetime, timedelta

import pytest
from support.concurrency import race

from lexkey import U8, ConflictError, EncodeError, SchemaError


def test_mapping_access(numbers):
    numbers[20] = 1
    del numbers[(3,)]
    assert numbers[(20,)] == numbers[20] == 1
    assert 3 not in numbers
    assert (numbers.get(3), numbers.get(3, "absent"), numbers.get(0, "absent")) == (
        None,
        "absent",
        0,
    )
    assert numbers.get_many(iter([4, 3, (2,), 4])) == [16, None, 4, 16]
    assert numbers.get_many([]) == []


def test_an_absent_key(numbers):
    with pytest.raises(KeyError):
        numbers[-1]
    with pytest.raises(KeyError):
        del numbers[-1]
    numbers.delete(-1)
    assert numbers.scan().count() == 10


def test_a_stored_none_is_not_an_absent_key(db):
    maybe = db.keyspace("maybe", key={"n": int | None}, value=int | None)
    maybe[None] = None
    assert (maybe[None], maybe.get(None, "absent"), None in maybe) == (None, None, True)


@pytest.mark.parametrize("key", ["a", ("a",), ("a", 1, 2), (1, "a")])
def test_a_key_has_all_the_fields(memory_db, key):
    pairs = memory_db.keyspace("pairs", key={"name": str, "n": int})
    for use in (pairs.get, pairs.delete, pairs.__contains__, lambda key: pairs.put(key, b"")):
        with pytest.raises(EncodeError):
            use(key)


def test_put_many_is_atomic_and_the_last_duplicate_wins(numbers):
    with pytest.raises(EncodeError):
        numbers.put_many([*((n, 0) for n in range(5000)), ("bad", 0)])
    assert dict(numbers.scan()) == {(n,): n * n for n in range(10)}
    numbers.put_many([(1, 5), (1, 6)])
    assert numbers[1] == 6


def test_a_refused_batch_changes_nothing_when_caught_in_a_transaction(db, numbers):
    with db.transaction():
        with pytest.raises(EncodeError):
            numbers.put_many([*((n, 0) for n in range(5000)), (2, "bad")])
        numbers[10] = 100
    assert dict(numbers.scan()) == {(n,): n * n for n in range(11)}


def test_put_many_with_a_batch_size_streams_whole_batches(numbers):
    def source():
        yield from ((n, 0) for n in range(10, 17))
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        numbers.put_many(source(), batch_size=3)
    assert list(numbers.scan(lower=10).iter_keys()) == [(n,) for n in range(10, 16)]


@pytest.mark.parametrize("size", [0, -1, 1.5, True])
def test_a_batch_size_is_a_positive_integer(memory_db, size):
    with pytest.raises(EncodeError, match="batch_size"):
        memory_db.keyspace("k", key={"n": int}).put_many([(1, b"")], batch_size=size)


def test_put_many_can_be_fed_by_a_scan_of_the_same_keyspace(numbers):
    numbers.put_many(((n + 10, value) for (n,), value in numbers.scan()), batch_size=3)
    assert numbers.scan().count() == 20


def test_a_key_longer_than_the_engine_allows(store_on):
    db = store_on("lmdb").open()
    assert db.max_key_size == 511
    names = db.keyspace("names", key={"name": str})
    longest = "x" * (511 - len("names\0"))
    names[longest] = b""
    for write in (names.put, lambda *item: names.put_many([("short", b""), item])):
        with pytest.raises(EncodeError) as raised:
            write(longest + "x", b"")
        assert all(fact in str(raised.value) for fact in ("512", "511", "names"))
    assert list(names.scan(upper=longest * 2).iter_keys()) == [(longest,)]


@pytest.mark.parametrize("packed", [False, True])
def test_add_counts_each_call_once(db, packed):
    counts = db.keyspace("counts", key={"name": str}, value=int, packed=packed)
    sums = race(4, lambda _: [counts.add("hits") for _ in range(25)])
    assert sorted(total for each in sums for total in each) == list(range(1, 101))
    assert (db["counts"].add("hits", -101), counts["hits"]) == (-1, -1)


def test_add_is_part_of_its_transaction(db, numbers):
    with pytest.raises(ZeroDivisionError), db.transaction():
        numbers[0] = 1 // (numbers.add(2, 3) - 7)
    with pytest.raises(ConflictError), db.begin() as tx:
        assert (tx[numbers].add(2), numbers.add(2, 10)) == (5, 14)
    assert numbers[2] == 14


def test_add_starts_from_0_for_none_and_for_an_expired_row(memory_db):
    counts = memory_db.keyspace("counts", key={"at": datetime}, value=int | None)
    now = datetime.now(UTC)
    old = now - timedelta(days=2)
    counts.put_many({old: 5, now: None})
    counts.set_expiry("at", after=timedelta(days=1))
    assert (counts.add(old), counts.add(now, 2)) == (1, 2)


def test_add_refuses_what_is_no_whole_sum(memory_db):
    small = memory_db.keyspace("small", key={"n": int}, value=U8)
    with memory_db.transaction():
        for amount in (256, -1, 1.0, True, "1"):
            with pytest.raises(EncodeError):
                small.add(1, amount)
        assert small.add(1, 255) == 255
    prices = memory_db.keyspace("prices", key={"n": int}, value=float)
    with pytest.raises(SchemaError, match="transact"):
        prices.add(1)
    memory_db.transact(lambda: prices.put(1, prices.get(1, 0.0) + 1))
    assert (small[1], prices[1]) == (255, 1.0)
