"""A packed name beside an unpacked one: the same calls give the same bytes, rows and columns."""

import enum
import math
import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.fields import declared, keys_of, schemas
from support.packing import blocks_of, loose_rows_of

import lexkey
from lexkey import F32, I8, U64, DecodeError, EncodeError, UniqueViolationError, col

pytestmark = pytest.mark.usefixtures("tiny_blocks")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(msgspec.Struct):
    x: float | None
    label: str


class Sparse(msgspec.Struct, omit_defaults=True, tag=True):
    x: int = 0
    y: int = 0


any_bits = st.binary(min_size=8, max_size=8).map(lambda bits: struct.unpack("d", bits)[0])
nans = st.sampled_from(["7ff8000000000001", "fff8000000000000", "7ff0000000000001"]).map(
    lambda bits: struct.unpack(">d", bytes.fromhex(bits))[0]
)
floats = st.sampled_from([0.0, -0.0, math.inf]) | nans | any_bits | st.floats()
sizes = [0, 127, 128, 255, 256, 2**16 - 1, 2**16, 2**32 - 1, 2**32, 32, 33, 129, 2**15, 2**31]
integers = st.sampled_from([sign * n - d for n in sizes for sign in (1, -1) for d in (0, 1)])
texts = st.text(max_size=4) | st.sampled_from([31, 32, 255, 256]).map("é"[:0].ljust)
seconds = st.sampled_from([0, 2**32 - 1, 2**32, 2**34 - 1, 2**34, -1])
moments = st.datetimes(timezones=st.just(UTC)) | st.builds(
    lambda whole, more: datetime.fromtimestamp(whole, UTC).replace(microsecond=more),
    seconds,
    st.sampled_from([0, 1, 999_999]),
)
TYPES = [
    (float, floats),
    (float, floats | st.integers(-5, 5)),
    (float | None, floats | st.none()),
    (F32, st.floats(width=32) | st.just(0.1)),
    (int, integers | st.integers(-(2**63), 2**63 - 1)),
    (int, st.integers(-3, 2**64 - 1)),
    (I8 | None, st.integers(-128, 127) | st.none()),
    (U64, st.integers(0, 2**64 - 1)),
    (bool | None, st.booleans() | st.none()),
    (str, texts),
    (str | None, st.sampled_from(["", "a", None])),
    (bytes, st.binary(max_size=300)),
    (bytes | None, st.binary(max_size=300) | st.none()),
    (Annotated[bytes, lexkey.Fixed(2)], st.binary(min_size=2, max_size=2)),
    (UUID | None, st.uuids() | st.none()),
    (datetime, moments),
    (datetime, moments | st.datetimes()),
    (lexkey.NaiveDatetime, st.datetimes() | st.just(datetime(2000, 1, 1))),
    (lexkey.UnixNanos, st.integers(-(2**63), 2**63 - 1)),
    (date | None, st.dates() | st.none()),
    (timedelta, st.timedeltas(timedelta(-9999), timedelta(9999))),
    (time, st.times()),
    (Decimal, st.sampled_from(["1.0", "1.00", "-0", "NaN", "1E+3"]).map(Decimal)),
    (Colour, st.sampled_from(Colour)),
    (Access, st.sampled_from([Access.READ, Access.READ | Access.WRITE])),
    (Literal[1, 5] | None, st.sampled_from([1, 5, None])),
    (list[int], st.lists(integers, max_size=3)),
    (Point, st.builds(Point, floats | st.none(), texts)),
    (Point | None, st.builds(Point, floats, texts) | st.none()),
    (Sparse, st.builds(Sparse, st.integers(0, 1), st.integers(0, 1))),
    (Any, st.none() | integers | texts | st.lists(floats, max_size=2)),
]


def exactly(value):
    """Tells apart what `==` does not: NaNs by their bits, and -0.0 from 0.0."""
    if isinstance(value, pa.Table):
        value.validate(full=True)
        columns = [array.combine_chunks() for array in value.flatten().columns]
        wide = [c.view(pa.int64()) if c.type == pa.float64() else c for c in columns]
        timeless = [c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in wide]
        return value.schema, [repr(column.to_pylist()) for column in timeless]
    return msgspec.msgpack.encode(value), repr(value)


def outcome(call, *arguments, **keywords):
    try:
        return exactly(call(*arguments, **keywords))
    except (EncodeError, DecodeError, UniqueViolationError) as error:
        return type(error), str(error), getattr(error, "row", None)


def both(make):
    """A name of the same definition in two stores, packed in the first."""
    return [(db := lexkey.open(":memory:"), make(db, packed)) for packed in (True, False)]


def assert_alike(pair, fields):
    (db, packed), (plain_db, plain) = pair
    for read in (
        lambda rows: list(rows.scan()),
        lambda rows: rows.scan().to_arrow(),
        lambda rows: rows.scan(reverse=True, limit=7).to_arrow(),
        lambda rows: rows.scan().select(*fields[::-2]).to_arrow(),
        lambda rows: rows.scan().aggregate(fields[0], n=col(fields[-1]).count()),
    ):
        assert outcome(read, packed) == outcome(read, plain)
    assert db.check() == plain_db.check() == []


@pytest.mark.parametrize(("annotation", "values"), TYPES, ids=[str(each) for each, _ in TYPES])
def test_every_value_comes_back_byte_for_byte(annotation, values):
    Record = msgspec.defstruct("Record", [("v", annotation), ("tenant", str), ("n", int)])

    @examples(6)
    @given(st.lists(st.tuples(st.integers(0, 15), values), min_size=10, max_size=20))
    def run(drawn):
        key = {"tenant": str, "n": int}
        keyspaces = both(lambda db, p: db.keyspace("k", key=key, value=annotation, packed=p))
        tables = both(lambda db, p: db.table("k", Record, key=tuple(key), packed=p))
        for part in (drawn[:8], drawn[8:], [(n, drawn[0][1]) for n in (20, 21)]):
            for _, keyspace in keyspaces:
                keyspace.put_many((("a", n), value) for n, value in part)
            for _, table in tables:
                table.put_many(Record(value, "a", n) for n, value in part)
        for pair, fields in (keyspaces, [*key, "value"]), (tables, [*key, "v"]):
            (db, packed), (plain_db, _) = pair
            assert_alike(pair, fields)
            db.compact()
            assert blocks_of(db, "k")
            assert_alike(pair, fields)
            packed.set_packed(False)
            assert loose_rows_of(db, "k") == loose_rows_of(plain_db, "k")

    run()


@pytest.mark.parametrize(("annotation", "values"), TYPES, ids=[str(each) for each, _ in TYPES])
def test_put_arrow_stores_every_value_as_it_does_unpacked(annotation, values):
    Record = msgspec.defstruct("Record", [("value", annotation), ("tenant", str), ("n", int)])
    key = {"tenant": str, "n": int}

    @examples(4)
    @given(st.lists(values, min_size=6, max_size=12))
    def run(drawn):
        source = lexkey.open(":memory:").keyspace("k", key=key, value=annotation)
        source.put_many((("a", n), value) for n, value in enumerate(drawn))
        try:
            data = source.scan(reverse=True).to_arrow()
        except EncodeError:
            return  # Arrow has no column for these values.
        for make in (
            lambda db, p: db.keyspace("k", key=key, value=annotation, packed=p),
            lambda db, p: db.table("k", Record, key=tuple(key), packed=p),
        ):
            pair = both(make)
            first, second = (outcome(rows.put_arrow, data) for _, rows in pair)
            assert first == second
            assert_alike(pair, [*key, "value"])

    run()


@st.composite
def keyed_loads(draw):
    schema = draw(schemas)
    keys = draw(st.lists(keys_of(schema), min_size=4, max_size=12))
    keys += [(keys[0][0], *key[1:]) for key in keys]  # One partition is large enough to pack.
    places = st.lists(st.integers(0, len(keys) - 1), min_size=6, max_size=30)
    return schema, keys, draw(st.lists(places, min_size=1, max_size=3))


@examples(80)
@given(keyed_loads(), st.sampled_from(["replace", "ignore", "error"]), st.sampled_from([None, 9]))
def test_put_arrow_sorts_every_type_of_key_and_settles_repeats(load, on_conflict, batch_size):
    schema, keys, loads = load
    key = declared(schema)
    source = lexkey.open(":memory:").keyspace("k", key=key, value=int)
    source.put_many((each, 0) for each in keys)
    distinct = source.scan().to_arrow().drop_columns("value")
    pair = both(lambda db, p: db.keyspace("k", key=key, value=int, packed=p))
    for number, places in enumerate(loads):
        data = distinct.take([place % len(distinct) for place in places])
        data = data.append_column("value", [[100 * number + n for n in range(len(data))]])
        data = pa.Table.from_batches(data.to_batches(5))
        arguments = {"on_conflict": on_conflict, "batch_size": batch_size}
        first, second = (outcome(rows.put_arrow, data, **arguments) for _, rows in pair)
        assert first == second
        assert_alike(pair, [*key, "value"])


class Doubling(msgspec.Struct):
    n: int
    value: int

    def __post_init__(self):
        self.value = abs(self.value)


@dataclass
class Guarded:
    n: int
    value: Access


def stamps(unit, *counts, tz="UTC"):
    return pa.array(counts, pa.timestamp(unit, tz))


HUGE = 2**62
ODD_COLUMNS = [
    (int, float, [1.0, 2.5]),
    (int, float, [1, 2**53 + 1]),
    (int, float, [1.0, None]),
    (int, F32, [0.5, 0.1]),
    (int, F32, pa.array([0.5, 0.1], pa.float32())),
    (int, int, [1.0, 2.0]),
    (int, int, pa.array([1, 2**63], pa.uint64())),
    (int, I8, [1, 200]),
    (int, Annotated[int, msgspec.Meta(ge=0)], [1, -1]),
    (int, Annotated[int, msgspec.Meta(multiple_of=2)], [2, 3, 4]),
    (int, Annotated[float, msgspec.Meta(le=1)], [0.5, math.nan]),
    (int, Annotated[str, msgspec.Meta(max_length=1)], ["a", "ab"]),
    (int, Annotated[float, msgspec.Meta(gt=0)], [0.5, math.nan, 0.0]),
    (int, Annotated[int, msgspec.Meta(multiple_of=2)] | None, [2, None, 0, 3, 4]),
    (int, Annotated[str, msgspec.Meta(pattern="^[ac]")], ["a", "b", "c"]),
    (int, Literal[1, 3], [1, 2, 3]),
    (Literal[1, 3], int, [1, 2, 3]),
    (int, Colour, ["red", "green"]),
    (int, Access, [1, 8]),
    (int, str, pa.array([b"a", b"\xff"]).view(pa.string())),
    (int, str, pa.array(["a", "b"]).dictionary_encode()),
    (int, str, ["a", "b" * 70_000]),
    (int, Decimal, ["1.5", "one"]),
    (int, datetime, stamps("ns", 0, 1)),
    (int, datetime, stamps("us", 0, HUGE)),
    (int, datetime, stamps("s", 0, 1, tz="Asia/Tokyo")),
    (int, datetime, stamps("us", 0, 1, tz=None)),
    (int, date, pa.array([0, 2**30], pa.date32())),
    (int, str | None, pa.nulls(2)),
    (str, int, ["a", "b\0"]),
    (str, int, ["a", None]),
    (Colour, int, ["red", "green"]),
    (float, int, [1.0, math.nan]),
    (float, int, [0.0, -0.0]),
    (datetime, int, stamps("us", 0, 10**17)),
    (lexkey.U8, int, [1, 256]),
]


@pytest.mark.parametrize(("key", "value", "odd"), ODD_COLUMNS, ids=lambda each: str(each)[:25])
def test_put_arrow_refuses_and_converts_as_it_does_unpacked(key, value, odd):
    odd = odd if isinstance(odd, pa.Array) else pa.array(odd)
    column = pa.concat_arrays([odd[:1]] * 10 + [odd] * 3)
    counts = range(len(column))
    data = {"k": counts, "value": column} if key is int else {"k": column, "value": counts}
    data = pa.table({"tenant": ["a"] * len(column), "n": counts, **data})
    fields = {"tenant": str, "k": key, "n": int}
    pair = both(lambda db, p: db.keyspace("k", key=fields, value=value, packed=p))
    first, second = (outcome(rows.put_arrow, data, batch_size=7) for _, rows in pair)
    assert first == second
    assert_alike(pair, [*fields, "value"])


@pytest.mark.parametrize("record", [Doubling, Guarded])
def test_put_arrow_runs_the_checks_of_a_record_class(record):
    pair = both(lambda db, p: db.table("k", record, key="n", packed=p))
    data = pa.table({"n": range(8), "value": [1, 2, 1, 2, 1, 2, -8, 1]})
    first, second = (outcome(rows.put_arrow, data) for _, rows in pair)
    assert first == second
    assert_alike([(db, db["k"]) for db, _ in pair], ["n", "value"])


def test_a_table_gains_widens_and_drops_fields():
    def version(*fields):
        return msgspec.defstruct("Row", [("tenant", str), ("n", int), *fields])

    narrow, wide = version(("x", I8)), version(("x", int | None), ("note", str, "none"))
    other = version(("x", int | None), ("note", float, 0.5))

    def declare(record):
        return [(db, db.table("k", record, key=("tenant", "n"))) for db, _ in first]

    first = both(lambda db, p: db.table("k", narrow, key=("tenant", "n"), packed=p))
    for _, rows in first:
        rows.put_many(narrow("a", n, n) for n in range(20))
    for _, rows in (second := declare(wide)):
        rows.put_many(
            [wide("a", 5, None, "late"), *(wide("a", n, 300, "new") for n in (19, 20, 21))]
        )
    for pair in (first, second):
        first[0][0].compact()
        assert_alike(pair, ["tenant", "n", "x"])
    assert_alike(second, ["tenant", "x", "note"])
    assert [row.note for row in second[0][1].scan("a", 4, 6)] == ["none", "late", "none"]
    for db, _ in first:
        db["k"].drop_field("note")
    assert_alike(declare(other), ["tenant", "x", "note"])
    assert {row.note for row in declare(other)[0][1].scan()} == {0.5}


@pytest.mark.parametrize("kind", [Decimal, float, F32])
def test_nan_is_judged_in_columns_as_in_rows(memory_db, kind):
    number, value = Decimal if kind is Decimal else float, col("value")
    rows = memory_db.keyspace("k", key={"n": int}, value=kind | None, packed=True)
    rows.put_many(enumerate([*map(number, ["NaN"] * 3 + ["-1", "0", "1", "2"]), None]))
    memory_db.compact()
    numbers = (value > 0) | (value <= 0)
    for condition in (numbers, ~numbers, (value > 1) & (value < 0), ~(value > 1), value != 2):
        scan = rows.scan().where(condition)
        keys = [key for (key,), _ in scan]
        assert (scan.count(), scan.to_arrow()["n"].to_pylist()) == (len(keys), keys)
    assert rows.scan().where(numbers).count() == 4
