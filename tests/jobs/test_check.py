"""`check()` finds damage planted through the bare engine."""

import msgspec
import pytest
from support.orders import Order, orders_in

from lexkey import encode_i64, encode_u64

ORDER = Order("acme", 1, receipt="R")
KEY = b"acme\0" + encode_u64(1)
ENTRY = b"orders/by_receipt\0\1R"


def changed(**fields):
    return msgspec.msgpack.encode(msgspec.structs.replace(ORDER, **fields))


# What to write (None deletes), and the name that the report must give.
DAMAGE = {
    "missing index entry": ({ENTRY: None}, "by_receipt"),
    "dangling index entry": ({ENTRY + b"2": b"acme\0" + encode_u64(2)}, "by_receipt"),
    "entry for a value that the row does not have": ({ENTRY + b"2": KEY}, "by_receipt"),
    "undecodable index entry": ({b"orders/by_customer\0\xff": b""}, "by_customer"),
    "undecodable primary key in an entry": ({ENTRY: b"\xff"}, "by_receipt"),
    "entry of no index": ({b"orders/gone\0x": b""}, "gone"),
    "row of no keyspace": ({b"stray\0x": b""}, "stray"),
    "missing row": ({b"orders\0" + KEY: None}, "orders"),
    "undecodable row key": ({b"orders\0acme\0short": changed()}, "orders"),
    "undecodable row": ({b"orders\0" + KEY: b"\xc1"}, "orders"),
    "row under another's key": ({b"orders\0" + KEY: changed(id=2)}, "orders"),
    "undecodable key": ({b"counts\0short": b"\x01"}, "counts"),
    "undecodable value": ({b"counts\0" + encode_i64(1): b"\xc1"}, "counts"),
    "value of another type": ({b"counts\0" + encode_i64(1): b"\xa1x"}, "counts"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_planted_damage_is_found(disk_store, bare, damage):
    db = disk_store.open()
    orders_in(db).put(ORDER)
    db.keyspace("counts", key={"n": int}, value=int)[1] = 1
    assert db.check() == []

    writes, name = DAMAGE[damage]
    for key, value in writes.items():
        if value is None:
            bare.delete(disk_store, key)
        else:
            bare.put(disk_store, {key: value})
    problems = disk_store.open().check()
    assert {type(problem) for problem in problems} == {str}
    assert any(name in problem for problem in problems), problems
