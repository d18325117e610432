"""`describe` and `explain` tell what the catalog holds, without the user's classes."""

import dataclasses
from datetime import datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fields
from support.effort import examples
from support.orders import INDEXES, Order, orders_in

import lexkey
from lexkey import U8, DecodeError, Desc, Index, KeyInfo, KeySchema, desc, encode_u64


def texts(infos):
    return [f"{info.name}: {info.type_text}" for info in infos]


def test_a_keyspace_is_described_as_its_key_and_then_its_value(memory_db):
    memory_db.keyspace("k", key={"a": str, "b": Desc[U8 | None]}, value=list[float])
    definition = memory_db.describe("k")
    assert (definition.name, definition.kind, definition.indexes) == ("k", "keyspace", ())
    assert texts(definition.key) == ["a: str", "b: Desc[U8 | None]"]
    assert texts(definition.fields) == [*texts(definition.key), "value: list[float]"]
    assert definition.fields[-1].type == list[float]


def test_the_value_never_takes_the_name_of_a_key_field(memory_db):
    memory_db.keyspace("k", key={"value": int, "value_": int})
    assert [f.name for f in memory_db.describe("k").fields] == ["value", "value_", "value__"]


def test_a_table_is_described_with_its_record_and_indexes(db):
    orders_in(db, {"newest": Index(desc("placed")), **INDEXES})
    definition = db.describe("orders")
    assert definition.kind == "table"
    assert texts(definition.key) == ["tenant: str", "id: U64"]
    assert texts(definition.fields)[2:] == [
        "customer: str",
        "placed: datetime",
        "receipt: str | None",
    ]
    assert definition.fields[3].type is datetime
    assert [(i.name, texts(i.fields)[-1], i.unique, i.ready) for i in definition.indexes] == [
        ("by_customer", "placed: datetime", False, True),
        ("by_receipt", "receipt: Escaped[str] | None", True, True),
        ("newest", "placed: Desc[datetime]", False, True),
    ]


def test_an_index_that_is_being_built_is_not_ready(store_on, bare):
    store = store_on("lmdb")
    orders_in(store.open(), {"by_id": Index("id")})
    key = b"\0lexkey\0name\0orders"
    entry = msgspec.json.decode(bare.walk(store)[key])
    entry["indexes"]["by_id"]["building"] = True
    bare.put(store, {key: msgspec.json.encode(entry)})
    assert [index.ready for index in store.open().describe("orders").indexes] == [False]


def test_a_definition_is_an_immutable_value(memory_db):
    memory_db.keyspace("k", key={"n": int}, value=Order)
    assert len({memory_db.describe("k"), memory_db.describe("k")}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        memory_db.describe("k").name = "other"


@pytest.mark.parametrize("name", ["absent", "a/b", None])
def test_describing_an_unknown_name_is_a_key_error(memory_db, name):
    with pytest.raises(KeyError, match="no keyspace or table"):
        memory_db.describe(name)


@examples(60)
@given(st.data(), fields.schemas)
def test_any_key_is_described_and_explained(data, schema):
    key, declared = data.draw(fields.keys_of(schema)), fields.declared(schema)
    with lexkey.open(":memory:") as db:
        db.keyspace("k", key=declared)
        db.keyspace("k2", key={"n": int})
        # The catalog has an enum's values and not its class, and so has a schema's repr.
        described = KeySchema({f.name: f.type for f in db.describe("k").key})
        assert repr(described) == repr(KeySchema(declared))
        info = db.explain(b"k\0" + KeySchema(declared).pack(key))
    assert (info.name, info.index, info.indexed) == ("k", None, ())
    values = map(fields.plain, fields.stored(schema, key))
    assert repr(info.key) == repr(tuple(zip(declared, values, strict=True)))


def test_every_key_that_a_table_writes_is_explained(disk_store, bare):
    orders_in(disk_store.open()).put_many([Order("a", 1, receipt="R"), Order("a", 2, "\0")])
    stored = [key for key in bare.walk(disk_store) if key[0]]
    db = disk_store.open()
    one, two = (("tenant", "a"), ("id", 1)), (("tenant", "a"), ("id", 2))
    placed = ("placed", Order("a", 1).placed)
    assert [db.explain(key) for key in stored] == [
        KeyInfo(name="orders", index=index, indexed=indexed, key=key)
        for index, indexed, key in [
            (None, (), one),
            (None, (), two),
            ("by_customer", (("tenant", "a"), ("customer", "\0"), placed), two),
            ("by_customer", (("tenant", "a"), ("customer", "bob"), placed), one),
            ("by_receipt", (("receipt", None),), two),
            ("by_receipt", (("receipt", "R"),), ()),
        ]
    ]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("orders", "expected the bytes"),
        (b"", "belongs to no keyspace"),
        (b"orders", "belongs to no keyspace"),
        (b"orders2\0a", "starts with b'orders2'"),
        (b"orders/gone\0a", "starts with b'orders/gone'"),
        (b"\0lexkey\0format", "catalog's own"),
        (b"\0lexkey\0name\0orders", "catalog's own"),
        (b"\0lexkey\0copy", "catalog's own"),
        (b"orders\1a", "packed block of table 'orders'"),
        (b"orders\2a", "rollup or a migration keeps beside table 'orders'"),
        (b"orders\0a\0short", "field 'id'"),
        (b"orders\0a\0" + encode_u64(1) + b"!", "follow the last field"),
        (b"orders/by_receipt\0\0", "ends before the primary key"),
        (b"orders/by_receipt\0\0\0a", "field 'id'"),
        (b"orders/by_receipt\0\1R\0a\0" + encode_u64(1), "follow the last field"),
    ],
    ids=repr,
)
def test_a_key_that_nothing_writes_is_refused(memory_db, key, message):
    orders_in(memory_db)
    with pytest.raises(DecodeError, match=message):
        memory_db.explain(key)
