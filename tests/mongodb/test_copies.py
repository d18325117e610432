"""Copies that are updated, to and from MongoDB."""

import threading
from datetime import timedelta

import msgspec
import pytest
from support.replica import Replica, all_rows

import lexkey
from lexkey import Index

pytestmark = pytest.mark.xdist_group("mongodb")

DAY = timedelta(days=1)


class Order(msgspec.Struct):
    tenant: str
    id: int
    code: int


def orders_in(db, **options):
    indexes = {"by_code": Index("code", unique=True)}
    return db.table("orders", Order, key=("tenant", "id"), indexes=indexes, **options)


def test_a_store_moves_here_under_a_busy_writer_and_its_readers_go_on(store, tmp_path):
    remote, stop, written = store.open(), threading.Event(), []
    with lexkey.open(tmp_path / "local") as local:
        local.set_log(DAY)
        orders, reader = orders_in(local), Replica(local)

        def write():
            while not stop.is_set() and (n := len(written)) < 1500:
                orders.put(Order("acme", n, n))
                written.append(n)

        writer = threading.Thread(target=write)
        writer.start()
        try:
            for _ in range(4):
                local.copy_to(remote, update=True)
        finally:
            stop.set()
            writer.join()
        local.copy_to(remote, update=True)
    orders_in(remote).put(Order("bolt", 0, -1))
    assert [order.code for order in orders_in(remote).scan()] == [*written, -1]
    assert (reader.catch_up(remote), remote.check()) == (all_rows(remote), [])


def test_what_is_too_large_for_one_commit_takes_several(store, memory_db, small_commits):
    source, copy = memory_db, store.open()
    source.set_log(DAY)
    for change in (
        lambda: orders_in(source).put_many(Order(f"t{n % 2}", n, n) for n in range(500)),
        lambda: orders_in(source, migrations=[lambda row: row | {"code": -row["code"]}]),
        lambda: source.purge({"tenant": "t0"}),
        lambda: source.drop("orders"),
    ):
        change()
        source.copy_to(copy, update=True)
        assert (all_rows(copy), copy.check()) == (all_rows(source), [])


def test_a_commit_that_the_server_cannot_hold_makes_the_copy_afresh(store, memory_db):
    source, copy = memory_db, store.open(timeout=5)
    source.set_log(DAY)
    blobs = source.keyspace("blobs", key={"id": int})
    source.copy_to(copy, update=True)
    blobs.put_many({n: bytes(10_000) for n in range(4000)})
    source.copy_to(copy, update=True)
    assert copy["blobs"].scan().count() == 4000


def test_a_copy_from_here_that_is_then_written_keeps_its_commits_in_order(store, memory_db):
    source, copy = store.open(), memory_db
    source.set_log(DAY)
    source.copy_to(copy, update=True)
    reader = Replica(source)
    orders_in(source).put(Order("acme", 1, 1))
    source.copy_to(copy, update=True)
    orders_in(copy).put(Order("acme", 1, 2))
    assert reader.catch_up(copy) == all_rows(copy)
