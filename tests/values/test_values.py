"""A value reads back equal, or is refused when written."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal
from uuid import UUID

import msgspec
import numpy as np
import pandas as pd
import pytest

from lexkey import U8, EncodeError, SchemaError


class Point(msgspec.Struct):
    x: float
    tags: list[str] = []


@dataclass
class Pair:
    left: int
    right: Point | None


class Colour(Enum):
    RED = "red"


ROUND_TRIPS = [
    (bytes, b"\x00\xff"),
    (bytes | None, b""),
    (int, 2**64 - 1),
    (float, -0.0),
    (float, math.nan),
    (str, "\0é"),
    (bool, False),
    (None, None),
    (datetime, datetime(2020, 1, 1, tzinfo=UTC)),
    (datetime, datetime(2020, 1, 1)),
    (date, date(2020, 1, 1)),
    (time, time(1, 2)),
    (timedelta, timedelta(microseconds=-1)),
    (Decimal, Decimal("1.10")),
    (UUID, UUID(int=1)),
    (list[float], [1.5, math.nan]),
    (tuple[int, str], (1, "a")),
    (set[int], {1}),
    (dict[str, date], {"a": date(2020, 1, 1)}),
    (Literal["a", "b"], "a"),
    (Any, {"a": [1, None]}),
]


@pytest.mark.parametrize(("value_type", "value"), ROUND_TRIPS, ids=str)
def test_values_read_back_with_or_without_their_declaration(memory_db, value_type, value):
    keyspace = memory_db.keyspace("k", key={"n": int}, value=value_type)
    keyspace[1] = value
    assert repr(keyspace[1]) == repr(memory_db["k"][1]) == repr(value)
    assert repr(list(keyspace.scan().iter_values())) == repr([value])


@pytest.mark.parametrize(
    ("value_type", "value", "read_back"),
    [
        (Point, Point(1.5, ["a"]), Point(1.5, ["a"])),
        (Point, Point(math.nan), Point(math.nan)),
        (Pair, Pair(1, Point(2.0)), Pair(1, Point(2.0))),
        (Colour, Colour.RED, Colour.RED),
        (bytes, bytearray(b"a"), b"a"),
        (float, 3, 3.0),
        (float, np.float64(0.5), 0.5),
        (int, np.int64(3), 3),
        (bool, np.True_, True),
        (str, np.str_("a"), "a"),
        (Point, Point(np.float32(0.5)), Point(0.5)),
        (list[int], [np.uint8(1)], [1]),
    ],
    ids=str,
)
def test_classes_and_conversions(memory_db, value_type, value, read_back):
    keyspace = memory_db.keyspace("k", key={"n": int}, value=value_type)
    keyspace[1] = value
    keyspace.put_many([(2, value)])
    assert repr(keyspace.get_many([1, 2])) == repr([read_back] * 2)


@pytest.mark.parametrize(
    ("value_type", "value"),
    [
        (bytes, "text"),
        (bytes, 3),
        (bytes, np.int64(3)),
        (int, "1"),
        (int, 1.5),
        (int, True),
        (int, None),
        (int, 2**64),
        (U8, 256),
        (float, 2**53 + 1),
        (str, "\ud800"),
        (str, UUID(int=1)),
        (date, datetime(2020, 1, 1)),
        (datetime, pd.Timestamp(1, tz="UTC")),
        (list[int], (1, 2)),
        (list[float], [math.nan, 2**53 + 1]),
        (Any, (1, 2)),
        (Any, object()),
        (Any, {"when": date(2020, 1, 1)}),
        (Point, {"x": 1.0}),
        (Point, Point("one")),
        (Pair, Pair(1, Point(1.0, [2]))),
    ],
    ids=lambda value: "object" if type(value) is object else ascii(value),
)
def test_a_value_that_would_change_is_refused(memory_db, value_type, value):
    keyspace = memory_db.keyspace("k", key={"n": int}, value=value_type)
    for write in (keyspace.put, lambda *item: keyspace.put_many([item])):
        with pytest.raises(EncodeError):
            write(1, value)
    assert 1 not in keyspace


def test_a_stored_value_does_not_follow_its_source(db):
    blobs, source = db.keyspace("blobs", key={"n": int}), bytearray(b"a")
    with db.transaction():
        blobs[1] = source
        source[0] = 0
    assert blobs[1] == b"a"


@pytest.mark.parametrize("value_type", [type("Plain", (), {}), complex, 5])
def test_a_type_that_would_need_pickling_is_refused(memory_db, value_type):
    with pytest.raises(SchemaError):
        memory_db.keyspace("k", key={"n": int}, value=value_type)
    assert memory_db.names() == []


@pytest.mark.parametrize("declared", [Any, list[list[Any]], list[str], int])
def test_a_vast_value_made_of_shared_parts_is_refused_without_encoding_it(memory_db, declared):
    Row = msgspec.defstruct("Row", [("id", int), ("data", declared)])
    table = memory_db.table("t", Row, key="id")
    space = memory_db.keyspace("k", key={"id": int}, value=declared)
    lists, maps, objects = [1], {}, None
    for _ in range(60):
        lists, maps, objects = [lists, lists], {1: maps, 2: maps}, Shared(objects, objects)
    for vast in (lists, maps, objects, ["x" * 2**20] * 10**6):
        for write in (
            lambda value: space.put(1, value),
            lambda value: table.put(Row(1, value)),
            lambda value: table.scan().update(data=value),
            lambda value: memory_db["t"].put({"id": 1, "data": value}),
        ):
            with pytest.raises(EncodeError, match="more than 268,435,456 bytes") as refusal:
                write(vast)
            assert refusal.value.field in ("data", "value")
    for vast in (lists, maps):
        with pytest.raises(EncodeError, match="field 'data'"):
            memory_db.purge({"data": vast})


class Shared(msgspec.Struct):
    left: Any
    right: Any
