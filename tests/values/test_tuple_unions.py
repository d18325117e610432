"""msgspec crashes on a union of a fixed-size tuple and a type with a bound or a length limit."""

import gc
import sys
import types
from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    TypedDict,
    TypeVar,
    get_args,
)

import attrs
import msgspec
import pydantic
import pytest
from msgspec import Meta
from robustness.child import run
from support import format1

import lexkey
from lexkey import F32, U8, U64, EncodeError, Fixed, SchemaError
from lexkey.values.description import Description
from lexkey.values.restoration import restore

T = TypeVar("T")
Pair = tuple[int, int]


class InStruct(msgspec.Struct):
    id: int
    value: "list[InStruct] | dict[str, U8 | Pair]"


@dataclass
class InDataclass:
    id: int
    value: U8 | Pair


class InModel(pydantic.BaseModel):
    id: int
    value: Annotated[str, pydantic.Field(max_length=3)] | Pair


class InTypedDict(TypedDict):
    value: U8 | Pair


class InNamedTuple(NamedTuple):
    value: U8 | Pair


class Box(msgspec.Struct, Generic[T]):
    value: T | Pair


class Point(NamedTuple):
    x: int
    y: int


@attrs.define
class InAttrs:
    value = attrs.field(type=U8 | Pair)


class Labelled(TypedDict, Generic[T]):
    value: T | Pair


class Narrowed(Labelled[U8]):
    pass


class Mixin:
    cache: U8 | Pair


@dataclass
class Unstored(Mixin):
    ignored: ClassVar[U8 | Pair] = 1
    value: int


def declare_crashing_types():
    unions = [U8 | Pair, Pair | U8 | None, U8 | tuple[()], Annotated[bytes, Fixed(2)] | Pair]
    unions += [NewType("Age", U8) | Pair, Annotated[U8 | None, Meta(title="age")] | Pair]
    unions += [TypeVar("Small", bound=U8) | Pair, U64 | tuple[int]]
    for cls, limit in ((int, Meta(gt=0)), (float, Meta(gt=-1)), (float, Meta(ge=-0.0))):
        unions.append(Annotated[cls, limit] | tuple[()])
    unions.append(U64 | Annotated[str, Meta(max_length=1)] | tuple[()])
    classes = [
        InStruct,
        InDataclass,
        InModel,
        InTypedDict,
        InNamedTuple,
        InAttrs,
        Box[U8],
        Narrowed,
    ]
    with lexkey.open(":memory:") as db:
        for value in (*unions, *classes, list[InModel], tuple[Box[int], Box[U8]]):
            with pytest.raises(SchemaError, match="use a NamedTuple"):
                db.keyspace("k", key={"n": int}, value=value)
        for record in classes[:3]:
            with pytest.raises(SchemaError, match="use a NamedTuple"):
                db.table("t", record, key="id")
        gc.collect()
        assert db.names() == []


def test_declaring_one_is_refused():
    run(declare_crashing_types)


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (U8 | Point, [0, Point(1, 2)]),
        (U8 | tuple[int, ...], [0, (1, 2, 3)]),
        (int | tuple[U8, U8], [300, (1, 2)]),
        (F32 | Annotated[str, Meta(pattern="a")] | Pair, [0.5, "a", (1, 2)]),
        (Literal[1, "a"] | Pair, [1, "a", (1, 2)]),
        (dict[U8, int] | Pair, [{1: 2}, (1, 2)]),
        (Box[int], [Box(1), Box((1, 2))]),
        (Any | U8 | Pair, [300]),
        (Unstored, [Unstored(1)]),
    ],
)
def test_types_that_are_much_like_one_are_stored(annotation, values):
    with lexkey.open(":memory:") as db:
        keyspace = db.keyspace("k", key={"n": int}, value=annotation)
        keyspace.put_many(enumerate(values))
        assert list(keyspace.scan().iter_values()) == values


def store_beside_the_empty_tuple():
    cases = [
        (U64, 2**64 - 1, -1),
        (Annotated[int, Meta(gt=-1, lt=1)], 0, 1),
        (Annotated[float, Meta(le=0)] | None, -0.5, 0.5),
        (Annotated[str, Meta(max_length=0)] | U64, "", "a"),
    ]
    for limited, good, bad in cases:
        with lexkey.open(":memory:") as db:
            declared = db.keyspace("k", key={"n": int}, value=limited | tuple[()])
            for keyspace in (declared, db["k"]):
                keyspace.put_many(enumerate([good, ()]))
                for value in (bad, (1,)):
                    with pytest.raises(EncodeError):
                        keyspace.put(2, value)
                gc.collect()
                assert list(keyspace.scan().iter_values()) == [good, ()]


def test_limits_of_zero_hold_beside_the_empty_tuple():
    run(store_beside_the_empty_tuple)


def test_only_limits_are_left_out_of_a_restored_union():
    with lexkey.open(":memory:") as db:
        db.keyspace("k", key={"n": int}, value=F32 | Pair)
        assert F32 in get_args(db.describe("k").fields[-1].type)


NEWER_SYNTAX = """
from __future__ import annotations
from dataclasses import dataclass
from typing import TypedDict

type Swapped[X, Y] = dict[Y, X | tuple[int, int]]
type Items[*Ts] = tuple[*Ts]
class Base[X](TypedDict):
    value: X
class Counted(Base[int]):
    pass
@dataclass
class Box[X]:
    value: X
    count: int = 0
"""


def declare_with_type_parameters():
    made = sys.modules["made"] = types.ModuleType("made")
    exec(NEWER_SYNTAX, vars(made))
    with lexkey.open(":memory:") as db:
        # msgspec fills an alias's variables in the order of their use.
        for value in (made.Swapped[str, U8], made.Items[int, U8 | Pair]):
            with pytest.raises(SchemaError, match="use a NamedTuple"):
                db.keyspace("k", key={"n": int}, value=value)
        for name, value in (("a", made.Counted), ("b", made.Box[int])):
            db.keyspace(name, key={"n": int}, value=value)
        assert db.names() == ["a", "b"]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the syntax for type parameters")
def test_type_parameters():
    run(declare_with_type_parameters)


def widen_into_one():
    with lexkey.open(":memory:") as db:
        db.keyspace("k", key={"n": int}, value=U8 | str).put(1, 255)
        db.keyspace("k", key={"n": int}, value=str | Pair).put(2, (3, 4))
        gc.collect()
        assert list(db["k"].scan().iter_values()) == [255, (3, 4)]
        assert db.check() == []


def test_two_versions_may_add_up_to_one():
    run(widen_into_one)


def open_a_stored_one():
    entry = (
        b'{"is":"keyspace","key":[{"name":"n","kind":"u8"}],"value":{"type":"union","of":['
        b'{"type":"int","ge":0,"le":255,"kind":"u8"},{"type":"tuple","of":[{"type":"int"}]}]}}'
    )
    rows = {b"\0lexkey\0format": b'{"format":1}', b"\0lexkey\0name\0k": entry, b"k\0\1": b"\0"}
    with lexkey.Database(format1.holding(rows)) as db:
        assert db["k"][1] == 0
        db.keyspace("k", key={"n": U8}, value=int | tuple[int]).put(2, (7,))
        gc.collect()
        assert list(db["k"].scan().iter_values()) == [0, (7,)]


def test_a_stored_one_opens():
    run(open_a_stored_one)


def test_a_catalog_handle_never_gets_an_equal_bound_that_typing_has_cached():
    _cached = Annotated[float, Meta(ge=-0.0)]
    restored = restore(Description("float", ge=0))
    assert repr(restored.__metadata__[0].ge) == "0"
