"""Stored bytes are what other LexKey libraries write and read."""

from datetime import UTC, datetime

import msgspec
import pytest
from support.orders import Order, orders_in

from lexkey import (
    DecodeError,
    SchemaError,
    encode_composite,
    encode_f64,
    encode_i64,
    encode_time_unix_nanos,
    encode_u64,
)

KEY = {"tenant": str, "n": int, "score": float}
ROWS = {(t, n, n / -2): f"{t}{n}".encode() for t in ("", "acme", "acme2") for n in (-1, 0, 1)}


def in_lexkey_layout(*name):
    return {
        encode_composite([*name, tenant.encode(), encode_i64(n), encode_f64(score)]): value
        for (tenant, n, score), value in ROWS.items()
    }


def outside_the_catalog(rows):
    return {key: value for key, value in rows.items() if not key.startswith(b"\0")}


def test_a_store_written_by_the_bare_binding_reads_unnamed(disk_store, bare):
    bare.put(disk_store, in_lexkey_layout())
    db = disk_store.open()
    keyspace = db.keyspace(None, key=KEY)
    assert list(keyspace.scan()) == list(ROWS.items())
    assert list(keyspace.scan("acme", 0).iter_values()) == [b"acme0", b"acme1"]
    assert db.names() == []
    with pytest.raises(SchemaError):
        db.keyspace("named", key=KEY)
    assert bare.walk(disk_store) == in_lexkey_layout()


def test_unnamed_keys_are_composites_and_there_is_no_catalog(disk_store, bare):
    disk_store.open().keyspace(None, key=KEY).put_many(ROWS.items())
    assert bare.walk(disk_store) == in_lexkey_layout()


def test_named_keys_are_composites_that_start_with_the_name(disk_store, bare):
    db = disk_store.open()
    db.keyspace("raw", key=KEY).put_many(ROWS.items())
    db.keyspace("typed", key={"name": str}, value=list[int])["a"] = [1, 2]
    expected = in_lexkey_layout(b"raw") | {b"typed\0a": b"\x92\x01\x02"}
    assert outside_the_catalog(bare.walk(disk_store)) == expected


def test_rows_and_index_entries(disk_store, bare):
    placed = datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)
    both = [Order("acme", 1, "b\0b", placed, "R"), Order("acme", 2, "b\0b", placed, None)]
    orders_in(disk_store.open()).put_many(both)
    stored = outside_the_catalog(bare.walk(disk_store))

    first, second = (encode_composite([b"acme", encode_u64(n)]) for n in (1, 2))
    for key, order in zip((first, second), both, strict=True):
        assert msgspec.msgpack.decode(stored.pop(b"orders\0" + key)) == msgspec.structs.asdict(
            order
        )
    by_customer = [b"orders/by_customer", b"acme", b"b\1\1b", encode_time_unix_nanos(10**9)]
    assert stored == {
        encode_composite([*by_customer, first]): b"",
        encode_composite([*by_customer, second]): b"",
        encode_composite([b"orders/by_receipt", b"\1R"]): first,
        encode_composite([b"orders/by_receipt", b"\0", second]): b"",
    }


def test_a_named_store_refuses_unnamed_keyspaces(db):
    opened_early = db.keyspace(None, key=KEY)
    db.keyspace("named", key=KEY)
    for use in (
        lambda: db.keyspace(None, key=KEY),
        lambda: opened_early.put_many(ROWS.items()),
        lambda: opened_early.delete_range(()),
    ):
        with pytest.raises(SchemaError):
            use()
    assert db.names() == ["named"]


def test_foreign_keys_of_another_shape_are_an_error_not_a_guess(disk_store, bare):
    bare.put(disk_store, {b"acme\0short": b""})
    with pytest.raises(DecodeError):
        list(disk_store.open().keyspace(None, key=KEY).scan())
