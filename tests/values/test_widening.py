"""A type widens in place, at any depth, and its older versions keep reading and writing."""

import itertools
import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import msgspec
import pytest
from msgspec import Meta, Struct, defstruct

from lexkey import (
    F32,
    I8,
    I16,
    I64,
    U8,
    U16,
    U64,
    DecodeError,
    EncodeError,
    Fixed,
    Index,
    NaiveDatetime,
    SchemaError,
    UnixNanos,
    col,
)
from lexkey.values.description import describe
from lexkey.values.widening import covers, widened

Two = Enum("Two", {"A": "a", "B": "b"})
Three = Enum("Three", {"A": "a", "B": "b", "C": "c"})


def limited(cls, **limits):
    return Annotated[cls, Meta(**limits)]


class Cat(Struct, tag=True):
    lives: int


class Dog(Struct, tag=True):
    tricks: int


# The narrow type and a value of it; the wide one and a value that only it holds
WIDENINGS = [
    (Two, Two.A, Three, Three.C),
    (Literal["a"], "a", str, "z"),
    (Literal[1, 2], 1, limited(int, ge=0), 200),
    (Literal["a"], "a", Literal["a"] | None, None),
    (int, 1, int | None, None),
    (None, None, str | None, "x"),
    (int, 1, int | str, "x"),
    (U8, 255, U16, 256),
    (U8, 255, I16, -1),
    (I64, -1, int, 2**63),
    (limited(int, gt=0), 1, limited(int, ge=0), 0),
    (limited(float, lt=1), 0.5, limited(float, le=1), 1.0),
    (limited(int, multiple_of=4), 8, limited(int, multiple_of=2), 2),
    (limited(str, max_length=2), "ab", limited(str, max_length=3), "abc"),
    (limited(str, pattern="^a"), "a", str, "b"),
    (Annotated[bytes, Fixed(1)], b"a", limited(bytes, max_length=2), b"ab"),
    (limited(list[int], min_length=1), [1], list[int], []),
    (Cat, Cat(9), Cat | Dog, Dog(1)),
]
DEPTHS = {
    "bare": (lambda cls: cls, lambda cls, value: value),
    "list": (lambda cls: list[cls], lambda cls, value: [value]),
    "dict of tuples": (lambda cls: dict[str, tuple[int, cls]], lambda cls, v: {"k": (1, v)}),
    "class": (lambda cls: defstruct("Box", [("item", cls)]), lambda cls, value: cls(value)),
}


def opened(db, annotation, kind):
    """`put(id, value)` and `get(id)`, of a keyspace's value or of a table's field."""
    if kind == "keyspace":
        space = db.keyspace("t", key={"id": int}, value=annotation)
        return space.put, space.__getitem__
    Row = defstruct("Row", [("id", int), ("value", annotation)])
    table = db.table("t", Row, key="id")
    return lambda id, value: table.put(Row(id, value)), lambda id: table[id].value


@pytest.fixture(params=["keyspace", "table"])
def open_as(request, memory_db):
    return lambda annotation: opened(memory_db, annotation, request.param)


@pytest.mark.parametrize("depth", DEPTHS)
def test_both_versions_read_and_write_after_a_widening(memory_db, open_as, depth):
    wrap_type, wrap = DEPTHS[depth]
    for narrow, small, wide, large in WIDENINGS:
        Narrow, Wide = wrap_type(narrow), wrap_type(wide)
        put_old, get_old = open_as(Narrow)
        put_old(1, wrap(Narrow, small))
        put_new, get_new = open_as(Wide)
        put_new(2, wrap(Wide, large))
        put_old(3, wrap(Narrow, small))
        open_as(Narrow)
        assert get_new(2) == wrap(Wide, large)
        assert msgspec.to_builtins(get_new(1)) == msgspec.to_builtins(get_old(3))
        with pytest.raises(DecodeError):
            get_old(2)
        assert describe(memory_db.describe("t").fields[-1].type) == describe(Wide)
        assert memory_db.check() == []
        memory_db.drop("t")


@pytest.mark.parametrize(
    ("one", "other", "both"),
    [
        (Literal["a", "b"], Literal["b", "c"], Three),
        (U8, I8, I16),
        (U64, I8, limited(int, ge=-128)),
        (F32, float, float),
        (Annotated[bytes, Fixed(2)], bytes, bytes),
        (Literal["a"] | Literal["b"], Literal["b", "c"], Three),
        (U16 | None, U8, U16 | None),
        (limited(int, ge=0, le=5), limited(int, ge=3, le=9), limited(int, ge=0, le=9)),
        (Literal["abc"], limited(str, max_length=2), limited(str, max_length=3)),
        (limited(datetime, tz=False), NaiveDatetime, NaiveDatetime),
        (limited(datetime, tz=True), datetime, datetime),
    ],
    ids=str,
)
def test_the_catalog_keeps_the_narrowest_type_that_holds_both(one, other, both):
    one, other, both = map(describe, (one, other, both))
    assert widened(one, other) == widened(other, one) == both


def test_a_widened_type_covers_both_of_those_that_it_came_from():
    annotations = [each for row in WIDENINGS for each in row[::2]]
    types = [
        describe(each) for each in (*annotations, U64, I8, F32, UnixNanos, bytes, Literal[300])
    ]
    found = 0
    for stored, declared in itertools.product(types, repeat=2):
        if (wider := widened(stored, declared)) is not None:
            assert covers(wider, stored) and covers(wider, declared), (stored, declared)
            found += stored != wider != declared
    assert found > 20


class Address(Struct):
    city: str


@pytest.mark.parametrize(
    ("stored", "declared"),
    [
        (int, float),
        (int, Any),
        (int, UnixNanos),
        (int | None, str | None),
        (str, Decimal),
        (int | str, int | Decimal),
        (Literal["a"], Literal["b"]),
        (datetime, NaiveDatetime),
        (list[int], set[int]),
        (tuple[int], tuple[int, int]),
        (Cat, Dog),
        (Address, defstruct("Address", [("city", str), ("zip", str)])),
        (Address, defstruct("Address", [("city", str), ("zip", int, "")])),
        (Address, defstruct("Address", [("town", str, "")])),
    ],
    ids=str,
)
def test_another_type_is_refused_with_the_way_out(memory_db, open_as, stored, declared):
    open_as(stored)
    before = memory_db.describe("t")
    with pytest.raises(SchemaError, match="migrations="):
        open_as(declared)
    assert memory_db.describe("t") == before


@pytest.mark.parametrize("other", [bytes | None, limited(bytes, max_length=4)], ids=str)
def test_raw_bytes_are_stored_unlike_any_other_value(memory_db, other):
    for name, pair in enumerate([(bytes, other), (other, bytes)]):
        memory_db.keyspace(f"k{name}", key={"id": int}, value=pair[0])
        with pytest.raises(SchemaError, match="migrations="):
            memory_db.keyspace(f"k{name}", key={"id": int}, value=pair[1])


def test_an_enum_grows_in_a_key_and_an_index_but_an_indexed_width_does_not(memory_db):
    def open_with(enum, width=U8):
        Row = defstruct("Row", [("kind", enum), ("n", width), ("state", enum)])
        return Row, memory_db.table("t", Row, key="kind", indexes={"i": Index("state", "n")})

    (Old, old), (New, new) = open_with(Two), open_with(Three)
    old.put(Old(Two.A, 1, Two.B))
    new.put(New(Three.C, 2, Three.A))
    assert [row.kind for row in new.index("i").scan()] == [Three.C, Three.A]
    with pytest.raises(SchemaError, match="migrations="):
        open_with(Three, U16)
    assert memory_db.check() == []


@dataclass
class Zipped:
    city: str
    zip: str = "none"
    tags: list[str] = field(default_factory=list)


class Strict(Struct, forbid_unknown_fields=True):
    city: str


def test_a_nested_field_has_the_default_that_it_was_added_with(memory_db, open_as):
    put_old, get_old = open_as(list[Strict])
    put_old(1, [Strict("Oslo")])
    put_new, get_new = open_as(list[Zipped])
    put_new(2, [Zipped("Rome", "00100")])
    put_old(3, [Strict("Bern")])
    Later = defstruct("Later", [("city", str), ("zip", str, "other")])
    _, get_later = open_as(list[Later])
    assert [get_new(1), get_new(3)] == [[Zipped("Oslo")], [Zipped("Bern")]]
    assert get_later(1) == [Later("Oslo", "none")]
    assert get_old(2) == [Strict("Rome")]
    whole = [{"city": "Oslo", "zip": "none", "tags": []}]
    assert memory_db["t"][1] in (whole, {"id": 1, "value": whole})
    assert memory_db["t"].scan().to_arrow()["value"].to_pylist()[0] == whole
    assert memory_db.check() == []


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        (["Rome", "Oslo"], [("Rome", "00100"), ("Oslo", "none")]),
        (["Bern", "Rome"], [("Bern", "none"), ("Rome", "00100")]),
        (["Rome", "Rome"], [("Rome", "00100"), ("Rome", "none")]),
        (["Roma", "Oslo"], None),
        (["Oslo"], None),
        (None, None),
    ],
)
def test_a_write_keeps_a_nested_value_or_is_refused(open_as, written, kept):
    put_old, _ = open_as(list[Address] | None)
    put_new, get_new = open_as(list[Zipped] | None)
    before = [Zipped("Oslo"), Zipped("Rome", "00100")]
    put_new(1, before)
    if kept is None:
        with pytest.raises(SchemaError, match=r"would lose.*'value\[\]\.zip'"):
            put_old(1, written and [Address(city) for city in written])
        assert get_new(1) == before
    else:
        put_old(1, [Address(city) for city in written])
        assert get_new(1) == [Zipped(*each) for each in kept]


def test_a_keyspaces_value_keeps_its_own_fields_as_a_record_does(db):
    old = db.keyspace("k", key={"id": int}, value=Address)
    dicts = db["k"]
    new = db.keyspace("k", key={"id": int}, value=Zipped)
    new.put_many({1: Zipped("Rome", "00100"), 3: Zipped("Graz", "8010")})
    old.put_many({1: Address("Roma"), 2: Address("Oslo")})
    dicts.put(3, {"city": "Wien"})
    assert list(new.scan().iter_values()) == [
        Zipped("Roma", "00100"),
        Zipped("Oslo"),
        Zipped("Wien", "8010"),
    ]


class Tree(Struct):
    name: str
    children: "list[Tree]"


class SizedTree(Struct):
    name: str
    children: "list[SizedTree]"
    size: int = 0


def test_a_recursive_class_gains_a_field(open_as):
    put_old, get_old = open_as(Tree)
    put_new, get_new = open_as(SizedTree)
    put_new(1, SizedTree("root", [SizedTree("a", [SizedTree("b", [], 7)])]))
    tree = get_old(1)
    tree.children.append(Tree("c", []))
    put_old(1, tree)
    assert get_new(1).children == [SizedTree("a", [SizedTree("b", [], 7)]), SizedTree("c", [])]
    with pytest.raises(SchemaError, match="size"):
        put_old(1, Tree("root", []))


class Point(NamedTuple):
    x: int


class Point2(NamedTuple):
    x: int
    y: int = 5


class Sparse(TypedDict):
    x: int


class Sparse2(TypedDict):
    x: int
    y: NotRequired[int]


class FatCat(Struct, tag="Cat"):
    lives: int
    weight: int = 4


@pytest.mark.parametrize(
    ("Old", "small", "New", "filled", "large"),
    [
        (Point, Point(1), Point2, Point2(1), Point2(1, 6)),
        (Sparse, {"x": 1}, Sparse2, {"x": 1}, {"x": 1, "y": 6}),
        (Cat | Dog, Cat(9), FatCat | Dog, FatCat(9), FatCat(9, 6)),
    ],
    ids=["by position", "optional", "tagged"],
)
def test_every_shape_of_class_gains_a_field(open_as, Old, small, New, filled, large):
    put_old, get_old = open_as(dict[int, Old])
    put_old(1, {0: small})
    put_new, get_new = open_as(dict[int, New])
    put_new(2, {0: large})
    put_old(2, get_old(2) | {1: small})
    assert (get_new(1), get_new(2)) == ({0: filled}, {0: large, 1: filled})


def test_a_stored_default_gains_the_fields_that_its_class_gains(memory_db):
    Frozen = defstruct("Frozen", [("city", str)], frozen=True)
    Bare = defstruct("Row", [("id", int)])
    memory_db.table("t", Bare, key="id").put(Bare(1))
    memory_db.table("t", defstruct("Row", [("id", int), ("at", Frozen, Frozen("X"))]), key="id")
    table = memory_db.table("t", defstruct("Row", [("id", int), ("at", Zipped)]), key="id")
    assert table[1].at == Zipped("X")
    assert memory_db["t"][1]["at"] == {"city": "X", "zip": "none", "tags": []}


def test_select_and_update_see_nested_fields_as_get_and_put_do(memory_db):
    def open_with(cls):
        Row = defstruct("Row", [("id", int), ("homes", list[cls]), ("n", int, 0)])
        return Row, memory_db.table("t", Row, key="id")

    Old, old = open_with(Strict)
    old.put(Old(1, [Strict("Oslo")]))
    New, new = open_with(Zipped)
    new.put(New(2, [Zipped("Rome", "00100")]))
    _, later = open_with(defstruct("Later", [("city", str), ("zip", str, "other")]))
    for table in (old, new, later):
        assert list(table.scan().select("homes")) == [(row.homes,) for row in table.scan()]
    assert old.scan().update(n=1) == 2
    with pytest.raises(SchemaError, match="would lose"):
        old.scan().update(homes=[])
    old.scan().where(col("id") == 2).update(homes=[Strict("Bern"), Strict("Rome")])
    assert list(new.scan()) == [
        New(1, [Zipped("Oslo")], 1),
        New(2, [Zipped("Bern"), Zipped("Rome", "00100")], 1),
    ]


def test_what_looks_like_a_nested_rename_is_refused_until_it_is_explained(memory_db):
    Before = defstruct("Address", [("city", str), ("zip", int)])
    After = defstruct("Address", [("city", str), ("postcode", str, "")])

    def opened(name, cls, **options):
        return memory_db.keyspace(name, key={"id": int}, value=list[cls] | None, **options)

    def moved(row):
        return row | {
            "value": [{"city": a["city"], "postcode": str(a["zip"])} for a in row["value"]]
        }

    for name in ("moved", "retired"):
        opened(name, Before)[1] = [Before("Oslo", 150)]
        with pytest.raises(SchemaError, match=r"'zip'.*'postcode'.*rename_fields.*retired=\['zip'"):
            opened(name, After)
    with pytest.raises(EncodeError, match="zip"):
        opened("moved", After, migrations=[dict])
    assert opened("moved", After, migrations=[moved])[1] == [After("Oslo", "150")]
    assert opened("retired", After, retired=["zip"])[1] == [After("Oslo")]
    assert opened("retired", Before)[1] == [Before("Oslo", 150)]


@pytest.mark.parametrize(
    ("versions", "requires"),
    [
        ([Two, Three | None], []),
        ([Zipped, Address], []),
        ([Address, Zipped], ["nested-defaults"]),
        ([list[NaiveDatetime]], ["naive-datetime-values"]),
        ([int | None, int | list[UnixNanos]], ["unix-nanos-values"]),
    ],
    ids=str,
)
def test_only_what_format_1_cannot_express_needs_a_feature(store_on, bare, versions, requires):
    store = store_on("lmdb")
    db = store.open()
    for annotation in versions:
        db.keyspace("k", key={"id": int}, value=annotation)
    store.close()
    rows = bare.walk(store)
    assert json.loads(rows[b"\0lexkey\0name\0k"]).get("requires", []) == requires
    assert json.loads(rows[b"\0lexkey\0format"])["format"] == 1 + bool(requires)


def test_a_widening_that_a_condition_or_expiry_cannot_follow_is_refused(memory_db):
    memory_db.keyspace("k", key={"id": int}, value=datetime).set_expiry("value", timedelta(1))
    with pytest.raises(SchemaError, match=r"expiry of keyspace 'k'.*set_expiry\(None\)"):
        memory_db.keyspace("k", key={"id": int}, value=datetime | int)

    indexes = {"big": Index("id", where=col("n") > 1)}
    memory_db.table("t", defstruct("Row", [("id", int), ("n", int)]), key="id", indexes=indexes)
    with pytest.raises(SchemaError, match=r"index 'big'.*drop_index"):
        memory_db.table("t", defstruct("Row", [("id", int), ("n", int | str)]), key="id")


def test_a_handle_that_is_newer_than_a_transaction_says_so(memory_db):
    memory_db.keyspace("k", key={"id": int}, value=int)
    with memory_db.begin() as tx:
        wider = memory_db.keyspace("k", key={"id": int}, value=int | None)
        with pytest.raises(SchemaError, match="began before"):
            tx[wider].get(1)
