"""`put_arrow` keeps and refuses the objects in a pandas column as `put` does."""

import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stores import require

import lexkey
from lexkey import F32, U8, EncodeError, NaiveDatetime, UnixNanos

pa, pd, np = require("pyarrow"), require("pandas"), require("numpy")

NOON = datetime(2025, 3, 29, 12, tzinfo=UTC)
FINE = pd.Timestamp("2025-03-29T12:00:00.000000100+01:00")


class Plan(Enum):
    FREE = "free"


class Spot(msgspec.Struct):
    at: datetime
    n: int | None


TIMES = [NOON, NOON.astimezone(timezone(timedelta(hours=2))), NOON.replace(tzinfo=None), FINE]
TIMES += [pd.Timestamp(NOON) + pd.Timedelta(1, "us"), FINE.tz_localize(None), NOON.date()]
DECIMALS = [Decimal(text) for text in ("1.0", "2.50", "-0", "1E+3", "NaN", "0." + "1" * 90)]
# No object here is one that its type's column would cast, such as text for a UUID.
OBJECTS = {
    int: [1, 2**53 + 1, 2**63, 2**64, True, 0.5, "1", np.int8(3), NOON],
    U8: [0, 255, 256, -1, False],
    float: [0.5, -0.0, float("inf"), 3, 2**53 + 1, True, "1", np.float32(0.1)],
    F32: [0.5, 0.1, 1e300],
    bool: [True, np.False_, 1, "yes"],
    str: ["a", "", "\0", "\ud800", b"b", 1, Plan.FREE, DECIMALS[0]],
    bytes: [b"a", bytearray(b"b"), "c", 1],
    UUID: [UUID(int=1), 1],
    Decimal: [*DECIMALS, 0.1],
    Plan: [Plan.FREE, "other", 1],
    datetime: TIMES,
    NaiveDatetime: TIMES,
    date: [NOON.date(), NOON, NOON.replace(tzinfo=None), 5],
    timedelta: [timedelta(1), pd.Timedelta(1, "us"), pd.Timedelta(1, "ns"), 5],
    time: [time(1), time(1, tzinfo=UTC), 5],
    int | str: [1, "a", b"b", True],
    Any: [1, 1.5, True, "a", b"b", [1, "a"], {"a": 1}, {"b": 2}, DECIMALS[0], FINE],
    list[datetime]: [[each] for each in TIMES] + [TIMES[:3], []],
    list[float]: [[float("nan")], [1, 0.5], [True, 0.5], [2**53 + 1, 0.5]],
    list[Decimal]: [DECIMALS, DECIMALS[:2]],
    dict[str, int]: [{"a": 1}, {"b": 2}, {}, {"a": None}],
    Spot: [Spot(NOON, 1), Spot(FINE, 1), {"at": FINE, "n": 1}, {"at": NOON}],
}
KEY_TYPES = list(OBJECTS)[:14]


def value_of(db, name, annotation):
    return db.keyspace(name, key={"id": int}, value=annotation), lambda id, item: (id, item)


def key_of(db, name, annotation):
    space = db.keyspace(name, key={"id": int, "value": annotation}, value=None)
    return space, lambda id, item: ((id, item), None)


def field_of(db, name, annotation):
    Row = msgspec.defstruct("Row", [("id", int), ("value", annotation)])
    return db.table(name, Row, key="id"), Row


def outcome(handle, write, data, batch_size):
    try:
        write(data, batch_size=batch_size)
    except EncodeError as error:
        return error.field, repr(list(handle.scan()))
    return repr(list(handle.scan()))


@pytest.mark.parametrize("annotation", OBJECTS, ids=str)
@settings(max_examples=settings.default.max_examples // 4)
@given(data=st.data())
def test_put_arrow_equals_put_many(annotation, data):
    places = [value_of, field_of, *[key_of] * (annotation in KEY_TYPES)]
    place = data.draw(st.sampled_from(places))
    objects = data.draw(st.lists(st.sampled_from([*OBJECTS[annotation], None]), max_size=4))
    declared = data.draw(st.sampled_from([annotation, annotation | None]))
    batch_size = data.draw(st.sampled_from([None, 1, 2]))
    with lexkey.open(":memory:") as db:
        (one, item), (other, _) = place(db, "one", declared), place(db, "other", declared)
        frame = pd.DataFrame({"value": pd.Series(objects, dtype=object), "value_": None})
        frame["id"] = range(len(objects))
        expected = outcome(one, one.put_many, map(item, range(4), objects), batch_size)
        assert outcome(other, other.put_arrow, frame, batch_size) == expected


@pytest.mark.parametrize("dtype", [object, "category"])
def test_nanoseconds_are_kept_or_refused_but_never_cut(memory_db, dtype):
    times = [FINE, FINE + pd.Timedelta(100, "ns"), pd.Timestamp("2025-03-31T12:00+02:00")]
    frame = pd.DataFrame({"at": pd.Series(times, dtype=object).astype(dtype), "value": [1, 2, 3]})
    with pytest.raises(EncodeError, match="UnixNanos"):
        memory_db.keyspace("coarse", key={"at": datetime}, value=int).put_arrow(frame)
    fine = memory_db.keyspace("fine", key={"at": UnixNanos}, value=int)
    fine.put_arrow(frame)
    assert list(fine.scan().iter_keys()) == [(each.value,) for each in times]


def test_objects_are_cast_as_arrow_columns_are(memory_db):
    fields = [("id", UUID), ("spot", Spot), ("sizes", set[int]), ("anything", Any)]
    Row = msgspec.defstruct("Row", fields)
    rows = [Row(UUID(int=n), Spot(NOON, n or None), {n}, {"a": [n]}) for n in range(3)]
    source, copy = (memory_db.table(name, Row, key="id") for name in "ab")
    source.put_many(rows)
    frame = source.scan().to_arrow().to_pandas()
    frame["id"] = pd.Series([str(rows[0].id), rows[1].id.bytes, rows[2].id], dtype=object)
    copy.put_arrow(frame)
    assert list(copy.scan()) == rows


class Reading(msgspec.Struct):
    at: UnixNanos
    local: NaiveDatetime
    price: Decimal
    plan: Plan
    earlier: list[UnixNanos | None]


def test_the_newer_types_cross_both_ways_as_keys_fields_and_values(memory_db):
    reading = Reading(FINE.value, NOON.replace(tzinfo=None), Decimal("2.5"), Plan.FREE, [1, None])
    key = {"at": UnixNanos, "local": NaiveDatetime, "price": Decimal, "plan": Plan}
    table = memory_db.table("t", Reading, key="at")
    space = memory_db.keyspace("k", key=key, value=Reading)
    table.put(reading)
    space[msgspec.structs.astuple(reading)[:4]] = reading
    types = [pa.timestamp("ns", "UTC"), pa.timestamp("us"), pa.large_string(), pa.large_string()]
    for name, handle in {"t": table, "k": space}.items():
        before, columns = list(handle.scan()), handle.scan().to_arrow()
        assert columns.schema.types[:4] == types
        assert columns["at"][0].as_py() == FINE
        for writer in (handle, memory_db[name]):
            handle.delete_range(())
            writer.put_arrow(columns)
            assert list(handle.scan()) == before


@pytest.mark.parametrize("batch_size", [None, 1, 300, 700])
@pytest.mark.parametrize(("name", "misfit"), [("id", "\0"), ("value", 256), ("value", None)])
@pytest.mark.parametrize("is_table", [False, True])
def test_a_refusal_has_its_field_and_row(memory_db, is_table, name, misfit, batch_size):
    Row = msgspec.defstruct("Row", [("id", str), ("value", U8)])
    if is_table:
        handle, item = memory_db.table("t", Row, key="id"), Row
    else:
        handle, item = memory_db.keyspace("t", key={"id": str}, value=U8), lambda *pair: pair
    columns = {"id": list(map(str, range(800))), "value": [1] * 800}
    columns[name][700] = misfit
    writes = {handle.put_arrow: pa.table(columns), handle.put_many: map(item, *columns.values())}
    for write, data in writes.items():
        with pytest.raises(EncodeError) as refusal:
            write(data, batch_size=batch_size)
        for error in (refusal.value, pickle.loads(pickle.dumps(refusal.value))):
            assert (error.field, error.row) == (name, 700)


@pytest.mark.parametrize(
    "name", ['Size (")', "a\\b", "two\nlines", "a.b", "_x", "class", "__doc__"]
)
def test_a_field_may_have_any_name(memory_db, name):
    rows = [
        {"id": n, name: n * 2, "inner": {name: [n]}, "_y": None if n else 1.5} for n in range(3)
    ]
    columns = pa.Table.from_pylist(rows)
    table = memory_db.table_from("t", columns, key="id", indexes={"i": lexkey.Index(name)})
    assert list(table.index("i").scan()) == table.scan().to_arrow().to_pylist() == rows
    with pytest.raises(EncodeError) as refusal:
        table.put_many([rows[0], rows[1] | {name: "text"}])
    assert (refusal.value.field, refusal.value.row) == (name, 1)
    assert memory_db.check() == []
