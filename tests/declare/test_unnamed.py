"""The unnamed keyspace: its codecs, and deletes that a wrong declaration cannot misdirect."""

import json
import struct
from dataclasses import dataclass
from enum import Enum
from typing import Literal
from uuid import UUID

import msgspec
import pytest
from support.prefixed import check_prefixed_json
from support.stores import require

from lexkey import I32, DecodeError, EncodeError, KeySchema, SchemaError, col

KEY = {"tenant": str, "id": I32}


class Kind(Enum):
    CLICK = "click"


@dataclass
class Event:
    kind: Kind
    size: int = 0


def raw(db):
    return db.keyspace(None, key={"key": bytes})


def plant(db, fields, *keys, value=b""):
    raw(db).put_many((KeySchema(fields).pack(key), value) for key in keys)


INT_CODECS = {
    "json": ("json", b"7"),
    "msgpack": ("msgpack", b"\7"),
    "functions": (
        (struct.Struct("<i").pack, lambda data: struct.unpack("<i", data)[0]),
        b"\7\0\0\0",
    ),
}


@pytest.mark.parametrize(("codec", "seven"), INT_CODECS.values(), ids=INT_CODECS)
def test_every_call_goes_through_the_codec(db, codec, seven):
    plant(db, KEY, ("acme", 1), value=seven)
    rows = db.keyspace(None, key=KEY, value=int, codec=codec)
    assert rows["acme", 1] == 7
    rows["acme", 2] = 55
    assert rows.add(("acme", 3), 60) == 60
    assert list(rows.scan().where(col("value") > 50).select("id")) == [(2,), (3,)]
    assert rows.scan().where(col("value") == 55).update(value=7) == 1
    assert [value for _, value in raw(db).scan()][:2] == [seven, seven]
    with pytest.raises(EncodeError, match="'8'"):
        rows["acme", 4] = "8"
    require("pyarrow")
    table = rows.scan().to_arrow()
    assert table["value"].to_pylist() == [7, 7, 60]
    assert rows.scan().aggregate(total=col("value").sum())["total"].to_pylist() == [74]
    rows.delete_range("acme")
    rows.put_arrow(table)
    assert raw(db).scan().first()[1] == seven
    plant(db, KEY, ("acme", 9), value=b"\xc1")
    for read in (list, lambda scan: scan.to_arrow(), lambda s: s.where(col("value") > 0).count()):
        with pytest.raises(DecodeError):
            read(rows.scan())


def test_a_prefix_and_a_codec_in_every_kind_of_call(db):
    check_prefixed_json(db)


def test_json_records(memory_db):
    plant(memory_db, KEY, ("acme", 1), value=b'{"kind": "click", "theirs": [1]}')
    events = memory_db.keyspace(None, key=KEY, value=Event, codec="json")
    events["acme", 2] = Event(Kind.CLICK, 5)
    assert list(events.scan().iter_values()) == [Event(Kind.CLICK), Event(Kind.CLICK, 5)]
    assert list(memory_db.keyspace(None, key=KEY, codec="json").scan().iter_values()) == [
        {"kind": "click", "theirs": [1]},
        {"kind": "click", "size": 5},
    ]
    with pytest.raises(EncodeError):
        memory_db.keyspace(None, key=KEY, value=float | None, codec="json")["a", 1] = float("nan")
    require("pyarrow")
    assert events.scan().to_arrow()["value"].to_pylist()[0] == {"kind": "click", "size": 0}


def test_a_pydantic_model_has_its_aliases_in_json(memory_db):
    pydantic = require("pydantic")

    class User(pydantic.BaseModel):
        first_name: str = pydantic.Field(alias="firstName")

    users = memory_db.keyspace(None, key=KEY, value=User, codec="json")
    users["acme", 1] = User(firstName="Ada")
    assert json.loads(raw(memory_db).scan().first()[1]) == {"firstName": "Ada"}
    assert users["acme", 1].first_name == "Ada"


def test_functions_may_give_a_class_that_lexkey_cannot_store(memory_db):
    class Message:
        def __init__(self, data):
            self.data = data

    rows = memory_db.keyspace(None, key=KEY, value=Message, codec=(lambda m: m.data, Message))
    rows["acme", 1] = Message(b"wire")
    assert rows["acme", 1].data == b"wire"
    with pytest.raises(EncodeError, match="AttributeError"):
        rows["acme", 1] = 5


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        (None, {"value": int}, 'codec="msgpack"'),
        (None, {"codec": "yaml"}, 'codec="json"'),
        (None, {"codec": (1, 2)}, "pair of functions"),
        (None, {"prefix": "realm/"}, "prefix is bytes"),
        ("named", {"codec": "json"}, "unnamed"),
        ("named", {"prefix": b"a"}, "unnamed"),
    ],
)
def test_nothing_is_guessed(memory_db, name, arguments, advice):
    with pytest.raises(SchemaError, match=advice):
        memory_db.keyspace(name, key=KEY, **arguments)


def test_values_that_version_0_2_stored_read_with_the_msgpack_codec(memory_db):
    plant(memory_db, KEY, ("acme", 1), value=msgspec.msgpack.encode(Event(Kind.CLICK)))
    assert memory_db.keyspace(None, key=KEY, value=Event, codec="msgpack")["acme", 1].size == 0


WRONG = {
    "too wide, above": ({"tenant": str, "id": int}, lambda k: k.delete_range("acme", 1000)),
    "too wide, below": ({"tenant": str, "id": int}, lambda k: k.delete_range("acme", upper=1000)),
    "too wide, by a condition": (
        {"tenant": str, "id": int},
        lambda k: k.scan().where(col("id") != 5).delete(),
    ),
    "too short": ({"tenant": str}, lambda k: k.delete_range("acme")),
    "too short, by a scan": ({"tenant": str}, lambda k: k.scan("acme").delete()),
    "too short, by key": ({"tenant": str}, lambda k: k.delete("acme")),
    "too short, up to it": ({"tenant": str}, lambda k: k.delete_range((), upper="acme")),
}


@pytest.mark.parametrize(("key", "delete"), WRONG.values(), ids=WRONG)
@pytest.mark.parametrize("in_begin", [False, True])
def test_a_delete_by_a_wrong_declaration_is_refused(db, key, delete, in_begin):
    plant(db, KEY, *(("acme", n) for n in (1, 2, 3)))
    rows = db.keyspace(None, key=key)
    with db.begin() as transaction, pytest.raises(DecodeError):
        delete(transaction[rows] if in_begin else rows)
    assert raw(db).scan().count() == 3


def test_several_shapes_are_read_one_by_one_and_deleted_together(db):
    user_key = {"tenant": str, "kind": Literal["user"], "id": UUID}
    order_key = {"tenant": str, "kind": str, "id": int}
    for tenant in ("acm", "acme", "acme2"):
        plant(db, user_key, (tenant, "user", UUID(int=0)))
        plant(db, order_key, (tenant, "order", 1), (tenant, "order", 2))
    users, orders = (db.keyspace(None, key=key) for key in (user_key, order_key))
    assert list(users.scan(("acme", "user")).iter_keys()) == [("acme", "user", UUID(int=0))]
    for _ in range(2):
        orders.delete_range(("acme", "order"), 2)
    assert list(orders.scan(("acme", "order")).iter_keys()) == [("acme", "order", 1)]
    before = [key for (key,) in raw(db).scan().iter_keys()]
    with pytest.raises(DecodeError, match="then one of bytes"):
        orders.delete_range("acme")
    db.keyspace(None, key={"tenant": str, "rest": bytes}).delete_range("acme")
    left = [key for (key,) in raw(db).scan().iter_keys()]
    assert left == [key for key in before if not key.startswith(b"acme\0")] and len(left) == 6
