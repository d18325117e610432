"""`copy_to` gives one moment of a store, byte for byte."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from support.orders import Order, orders_in
from support.stores import ENGINES

from lexkey import EncodeError, LexKeyError


def prepare(db):
    """Fill a store, and return a step that changes its first, middle and last keys together."""
    first, last = (db.keyspace(name, key={"n": int}, value=int) for name in "az")
    orders = orders_in(db)
    orders.put_many(Order("acme", n) for n in range(1500))

    def step(n):
        with db.transaction():
            first[0] = last[0] = n
            orders.put(Order("acme", n % 1500, f"customer {n}", receipt=f"R{n}"))

    step(0)
    return step


@pytest.mark.parametrize("target_engine", ENGINES)
def test_a_copy_is_one_moment_while_a_writer_runs(db, store_on, bare, target_engine):
    step, writing, copied = prepare(db), Event(), Event()

    def keep_writing():
        for n in itertools.takewhile(lambda _: not copied.is_set(), itertools.count(1)):
            step(n)
            writing.set()

    copy = store_on(target_engine)
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(keep_writing)
        try:
            assert writing.wait(30)
            db.copy_to(copy.open())
        finally:
            copied.set()
        writer.result()

    # The same steps, up to the one that the copy shows, must give the same bytes.
    replay = store_on("lmdb")
    replay_step = prepare(replay.open())
    for n in range(1, copy.db["a"][0] + 1):
        replay_step(n)
    if target_engine == "memory":  # It has no binding to walk.
        in_memory, copy = copy.db, store_on("lmdb")
        in_memory.copy_to(copy.open())
    assert bare.walk(copy) == bare.walk(replay)


def test_the_target_must_be_empty(db, numbers, memory_db):
    memory_db.keyspace("other", key={"n": int})
    for target in (memory_db, db):
        with pytest.raises(LexKeyError, match="empty|itself"):  # noqa: RUF043
            db.copy_to(target)
    assert (memory_db.names(), numbers.scan().count()) == (["other"], 10)


def test_an_unnamed_store_is_copied_too(db, memory_db):
    db.keyspace(None, key={"n": int})[1] = b"one"
    db.copy_to(memory_db)
    assert dict(memory_db.keyspace(None, key={"n": int}).scan()) == {(1,): b"one"}


def test_a_failed_copy_does_not_pass_for_a_backup(memory_db, store_on):
    names = memory_db.keyspace("names", key={"name": str})
    names.put_many((name, b"") for name in [*map(str, range(30_000)), "x" * 600])
    target = store_on("lmdb").open()
    with pytest.raises(EncodeError, match="511"):
        memory_db.copy_to(target)
    assert target.names() == []


def test_a_copy_that_was_cut_short_fails_its_check(memory_db, disk_store, bare):
    memory_db.keyspace("notes", key={"id": int})[1] = b"kept"
    memory_db.copy_to(disk_store.open())
    disk_store.close()
    bare.delete(disk_store, b"\0lexkey\0format")  # The key that a copy writes last.
    [problem] = disk_store.open().check()
    assert "unfinished copy" in problem


def test_a_key_that_is_too_long_for_the_target_is_refused_inside_a_block_too(memory_db, store_on):
    pages = memory_db.keyspace("k", key={"tenant": str, "url": str}, packed=True)
    pages.put_many((("a", url), b"") for url in [*("x" * 600 + str(n) for n in range(9)), "z"])
    memory_db.compact()
    target = store_on("lmdb").open()
    for matching in (None, {"tenant": "a"}):
        with pytest.raises(EncodeError, match=r"keyspace 'k'.*511"):
            memory_db.copy_to(target, matching=matching)
        assert target.names() == []
