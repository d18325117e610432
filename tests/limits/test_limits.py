"""Each limit in docs/limits.md: what is at it works, and what is past it is refused."""

import os
import re
from datetime import timedelta
from typing import Annotated, Any, TypedDict

import msgspec
import pytest
from support.pages import ROOT
from support.stores import ENGINES

from lexkey import U8, EncodeError, Fixed, Index, KeySchema, SchemaError, col

KEY_SIZES = {"lmdb": 511, "rocksdb": 2**20, "leveldb": 2**20, "memory": 2**20}
VALUE_SIZE = 256 * 2**20


def record_class(count):
    return msgspec.defstruct("Wide", [(f"f{n}", U8) for n in range(count)])


def nested(depth, wrap):
    value = "x" * 200
    for _ in range(depth):
        value = wrap(value)
    return value


class Link(msgspec.Struct):
    next: "Link | str"


class Tagged(msgspec.Struct):
    id: U8
    tag: Any


class Named(msgspec.Struct):
    id: U8
    name: str


def test_the_page_states_these_limits():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = dict(re.findall(r"^\| ([^|]+) \| ([^|]+) \| `\w+Error` \|$", page, re.MULTILINE))
    assert stated == {
        "Fields in a key or an index": "64",
        "Fields in a record": "1,024",
        "Indexes on a table": "64",
        "Name of a keyspace, table or index": "128 bytes of UTF-8",
        "`Fixed(n)`": "1 MiB",
        "Nesting of a value": "100 containers",
        "Nesting of a declared type": "100 containers",
        "Parts of a declared type": "20,000",
        # These three are tested beside the rest of their features.
        "A `Decimal` in a key or an index": (
            "1,000 significant digits, and an exponent of 18 digits"
        ),
        "A condition": "32 levels, 1,000 comparisons and 1,000,000 values",
        "The exact sum of `Decimal` values": "10,000 digits",
        "A bucket of `aggregate`": "100,000 days, in whole microseconds",
    }


def test_bucket_length():
    col("at").bucket(timedelta(days=100_000))
    with pytest.raises(EncodeError, match="100,000 days"):
        col("at").bucket(timedelta(days=100_000, microseconds=1))


def test_key_fields(memory_db):
    widest = memory_db.keyspace("k", key={f"f{n}": U8 for n in range(64)})
    widest[tuple(range(64))] = b""
    assert list(widest.scan(tuple(range(63))).iter_keys()) == [tuple(range(64))]
    names = [f"f{n}" for n in range(65)]
    for declare in (
        lambda: KeySchema(dict.fromkeys(names, U8)),
        lambda: memory_db.keyspace("more", key=dict.fromkeys(names, U8)),
        lambda: memory_db.table("more", record_class(65), key=names),
        lambda: memory_db.table("more", record_class(65), key="f0", indexes={"i": Index(*names)}),
    ):
        with pytest.raises(SchemaError, match="1 to 64 fields, got 65"):
            declare()
    assert memory_db.names() == ["k"]


def test_a_table_at_every_limit_at_once(db):
    cls, names = record_class(1024), [f"f{n}" for n in range(128)]
    indexes = {f"{n:0128}": Index(*names[n + 1 : n + 65]) for n in range(64)}
    name = "é" * 60  # With 128 bytes, an entry would be too long for LMDB.
    table = db.table(name, cls, key=names[:64], indexes=indexes)
    record = cls(*(n % 256 for n in range(1024)))
    table.put(record)
    assert list(table.index(f"{63:0128}").scan(tuple(range(64, 128)))) == [record]
    assert db.check() == []


def test_record_fields(memory_db):
    with pytest.raises(SchemaError, match=r"at most 1024 fields.* 1025"):
        memory_db.table("t", record_class(1025), key="f0")
    assert memory_db.names() == []


def test_fields_that_another_class_added_count_too(memory_db):
    memory_db.table("t", record_class(1024), key="f0")
    other = msgspec.defstruct("Other", [("f0", U8), ("more", int, 0)])
    with pytest.raises(SchemaError, match="at most 1024 fields"):
        memory_db.table("t", other, key="f0", retired=[f"f{n}" for n in range(1, 1024)])
    assert len(memory_db.describe("t").fields) == 1024


def test_indexes(memory_db):
    indexes = {f"i{n}": Index("name") for n in range(65)}
    with pytest.raises(SchemaError, match="at most 64 indexes"):
        memory_db.table("t", Named, key="id", indexes=indexes)
    one_more = dict([indexes.popitem()])
    memory_db.table("t", Named, key="id", indexes=indexes)
    with pytest.raises(SchemaError, match="at most 64 indexes"):
        memory_db.table("t", Named, key="id", indexes=one_more)
    assert len(memory_db.describe("t").indexes) == 64


@pytest.mark.parametrize("name", ["n" * 128, "é" * 64], ids=["ascii", "accented"])
def test_names(db, name):
    db.table(name, Named, key="id").put(Named(1, "a"))
    table = db.table(name, Named, key="id", indexes={name: Index("name")})
    assert table.index(name).scan("a").count() == 1
    for declare in (
        lambda: db.keyspace(name + "n", key={"n": int}),
        lambda: db.table("t", Named, key="id", indexes={name + "n": Index("name")}),
    ):
        with pytest.raises(SchemaError, match="1 to 128 bytes"):
            declare()
    assert db.names() == [name]


def test_fixed_length():
    schema = KeySchema({"block": Annotated[bytes, Fixed(2**20)]})
    assert schema.unpack(schema.pack(bytes(2**20))) == (bytes(2**20),)
    with pytest.raises(SchemaError, match="1048576"):
        Fixed(2**20 + 1)


def test_key_size(db):
    limit = KEY_SIZES[db.engine]
    assert db.max_key_size == limit
    keyspace = db.keyspace("k", key={"text": str})
    longest = "a" * (limit - len(b"k\0"))
    keyspace.put_many([(longest, b"1"), ("b", b"2")])
    with pytest.raises(EncodeError, match=f"'k'.* {limit + 1} bytes.* {limit} bytes"):
        keyspace.put_many([("c", b""), (longest + "a", b"")])
    page = keyspace.scan().page(1)
    assert page.items == [((longest,), b"1")]
    assert keyspace.scan().page(2, page.next).items == [(("b",), b"2")]
    # A key that cannot be stored is simply absent.
    assert keyspace.get(longest + "a") is None
    assert list(keyspace.scan((), longest + "a").iter_keys()) == [("b",)]


def test_index_entry_size(db):
    limit = db.max_key_size
    table = db.table("t", Named, key="id", indexes={"i": Index("name")})
    fitting = Named(1, "a" * (limit - len(b"t/i\0" + b"\0\1")))
    table.put(fitting)
    with pytest.raises(EncodeError, match=f"index 'i'.* {limit + 1} bytes.* {limit} bytes"):
        table.put(Named(1, fitting.name + "a"))
    assert list(table.index("i").scan()) == [fitting]


def test_a_value_past_the_limit(db):
    keyspace = db.keyspace("k", key={"n": int})
    with pytest.raises(EncodeError, match=f"'k'.* {VALUE_SIZE + 1} bytes.* {VALUE_SIZE} bytes"):
        keyspace.put_many([(1, b""), (2, bytes(VALUE_SIZE + 1))])
    assert keyspace.scan().count() == 0


# On disk this takes seconds and a gigabyte an engine.
@pytest.mark.parametrize("engine", ENGINES if "LEXKEY_TEST_EFFORT" in os.environ else ["memory"])
def test_a_value_at_the_limit(db):
    value = bytes(VALUE_SIZE)
    keyspace = db.keyspace("k", key={"n": int})
    keyspace[1] = value
    is_intact = keyspace[1] == value  # Outside the assertion, which would print both.
    assert is_intact


@pytest.mark.parametrize(
    ("annotation", "wrap"),
    [(Any, lambda inner: [inner]), (Any, lambda inner: {"k": inner}), (Link, Link)],
    ids=["lists", "dicts", "structs"],
)
def test_nesting_of_a_value(memory_db, annotation, wrap):
    keyspace = memory_db.keyspace("k", key={"n": int}, value=annotation)
    keyspace[1] = nested(100, wrap)
    for depth in (101, 20_000):
        with pytest.raises(EncodeError, match="nested more than 100 deep"):
            keyspace[2] = nested(depth, wrap)
    assert dict(keyspace.scan()) == {(1,): nested(100, wrap)}
    assert memory_db.check() == []


def test_a_record_is_one_of_the_containers(memory_db):
    table = memory_db.table("t", Tagged, key="id")
    table.put(Tagged(1, nested(99, lambda inner: [inner])))
    too_deep = nested(100, lambda inner: [inner])
    with pytest.raises(EncodeError, match="nested more than 100 deep"):
        table.put(Tagged(2, too_deep))
    with pytest.raises(EncodeError, match="nested more than 100 deep"):
        memory_db["t"].put({"id": 2, "tag": too_deep})


def test_a_value_that_holds_itself(memory_db):
    loop = []
    loop += [loop, loop]
    with pytest.raises(EncodeError, match="nested more than 100 deep"):
        memory_db.keyspace("k", key={"n": int}, value=Any)[1] = loop


def nested_type(depth, wrap):
    annotation = str
    for _ in range(depth):
        annotation = wrap(annotation)
    return annotation


@pytest.mark.parametrize(
    ("wrap_type", "wrap"),
    [
        (lambda inner: list[inner], lambda inner: [inner]),
        (lambda inner: dict[str, inner | None], lambda inner: {"k": inner}),
        (lambda inner: TypedDict("Level", {"k": inner}), lambda inner: {"k": inner}),
    ],
    ids=["lists", "dicts", "classes"],
)
def test_nesting_of_a_type(memory_db, wrap_type, wrap):
    memory_db.keyspace("k", key={"n": int}, value=nested_type(100, wrap_type))[1] = nested(
        100, wrap
    )
    assert memory_db["k"][1] == nested(100, wrap)
    for depth in (101, 500):
        with pytest.raises(SchemaError, match="nested more than 100 deep"):
            memory_db.keyspace("deeper", key={"n": int}, value=nested_type(depth, wrap_type))
    assert memory_db.names() == ["k"]


def test_parts_of_a_type(memory_db):
    """A description repeats a class wherever it is used, so 40 classes could make 2**40 parts."""
    doubling = nested_type(40, lambda t: msgspec.defstruct("Pair", [("a", t), ("b", t)]))
    with pytest.raises(SchemaError, match="more than 20000 parts"):
        memory_db.keyspace("k", key={"n": int}, value=doubling)
