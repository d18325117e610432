"""Jobs too large for one transaction: purges, drops and copies."""

import itertools

import pytest
from support.orders import Order, orders_in

from lexkey import EncodeError

pytestmark = pytest.mark.xdist_group("mongodb")

ROWS = 300


def fill(db, rows=ROWS):
    orders = orders_in(db)
    orders.put_many(
        (
            Order(t, n, f"c{n % 2}", receipt=f"{t} {n}")
            for t in ("acme", "acme2")
            for n in range(rows)
        ),
        batch_size=2000,
    )
    db.keyspace("k", key={"day": int, "tenant": str}).put_many(
        ((day, tenant), b"") for day in range(-100, 100) for tenant in ("acme", "acme2")
    )
    return orders


def documents(cluster):
    return {row["_id"]: row["v"] for row in cluster.client.spread.lexkey_rows.find()}


def split_by_tenant(documents):
    """The documents of `acme`, and all the others."""
    acme = {key: value for key, value in documents.items() if has_acme(bytes.fromhex(key) + value)}
    return acme, {key: value for key, value in documents.items() if key not in acme}


def has_acme(data):
    return b"acme" in data.replace(b"acme2", b"")


def test_a_large_purge_takes_several_commits_of_bounded_size(cluster, store, commands):
    db = store.open(options=commands.options)
    fill(db, 3500)
    acme, others = split_by_tenant(documents(cluster))
    assert len(acme) == 3 * 3500 + 200 and all(cluster.rows_by_shard("spread"))
    commands.clear()
    assert db.purge({"tenant": "acme"}) == ["k", "orders"]
    sizes = [len(each["deletes"][0]["q"]["_id"]["$in"]) for each in commands.named("delete")]
    assert len(sizes) >= 3 and max(sizes) <= 5000
    assert documents(cluster) == others


@pytest.mark.parametrize("interrupted_after", ["delete", "commitTransaction"])
def test_an_interrupted_purge_is_consistent_and_a_repeat_finishes_it(
    cluster, store, commands, small_commits, interrupted_after
):
    db = store.open(options=commands.options)
    orders = fill(db)
    _, others = split_by_tenant(documents(cluster))
    left = [ROWS]

    def interrupt():
        raise KeyboardInterrupt

    def interrupt_the_next_chunk():
        commands.after(interrupted_after, interrupt)

    for attempt in itertools.count():
        commands.after("commitTransaction", interrupt_the_next_chunk)
        try:
            db.purge({"tenant": "acme"})
            break
        except KeyboardInterrupt:
            assert db.check() == [] and attempt < 10
            left.append(orders.scan("acme").count())
    assert any(0 < rows < ROWS for rows in left), left
    assert documents(cluster) == others


def test_a_purge_inside_a_transaction_is_atomic(store, small_commits):
    db = store.open()
    orders = fill(db)
    with pytest.raises(ZeroDivisionError), db.transaction():
        db.purge({"tenant": "acme"})
        assert orders.scan("acme").count() == 0
        raise ZeroDivisionError
    assert (orders.scan("acme").count(), db.check()) == (ROWS, [])


def test_a_drop_in_several_commits_leaves_nothing(cluster, store, small_commits):
    db = store.open()
    fill(db)
    for name in db.names():
        db.drop(name)
    assert (db.names(), cluster.rows_by_shard("spread")) == ([], [0, 0])


def test_a_copy_to_the_cluster_and_back_is_the_same_byte_for_byte(cluster, store, store_on, bare):
    there, back = store_on("lmdb"), store_on("lmdb")
    fill(there.open(), 1500)
    blobs = there.db.keyspace("blobs", key={"key": bytes})
    blobs.put_many({b"": b"", b"\0": b"\0", b"\xff" * 400: bytes(range(256)) * 12_000})
    there.db.copy_to(store.open())
    assert min(cluster.rows_by_shard("spread")) > 1000
    assert store.db.check() == []
    store.db.copy_to(back.open())
    original = bare.walk(there)
    in_cluster = {bytes.fromhex(key): value for key, value in documents(cluster).items()}
    assert bare.without_secret(in_cluster) == original
    assert bare.walk(back) == original


def test_a_copy_that_fails_leaves_the_cluster_empty(cluster, store, memory_db, small_commits):
    fill(memory_db)
    memory_db.keyspace("z", key={"key": bytes})[bytes(70_000)] = b""
    with pytest.raises(EncodeError, match="limit of 65536"):
        memory_db.copy_to(store.open())
    assert documents(cluster) == {}
