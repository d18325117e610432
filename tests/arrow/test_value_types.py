"""Every type that a value or a record's field can have crosses unchanged, or is refused by name."""

import dataclasses
import enum
import io
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Meta, Struct
from support.effort import examples
from support.stores import Store, require

from lexkey import F32, I8, I16, I32, U8, U16, U32, U64, EncodeError, Fixed

pa = require("pyarrow")
pq = require("pyarrow.parquet")


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(Struct, frozen=True):
    x: float
    y: U8 | None


class Renamed(Struct, rename="kebab"):
    first_name: str
    id: UUID


class Cat(Struct, tag=True):
    lives: int


class Dog(Struct, tag=True, array_like=True):
    name: str


class Bird(Struct, tag=True):
    flies: bool


class Sparse(Struct, omit_defaults=True):
    size: int = 5
    note: str | None = "none"


class Partial(TypedDict):
    note: NotRequired[str | None]


class Pair(NamedTuple):
    right: str
    left: date


@dataclasses.dataclass
class Parcel:
    corner: Point
    tags: list[str]


class Tree(Struct):
    children: list["Tree"]
    spare: "Tree | None"


class Empty(Struct):
    pass


def struct(**fields):
    return pa.struct([pa.field(name, *kind) for name, kind in fields.items()])


def list_of(item, nullable=False):
    return pa.large_list(pa.field("element", item, nullable))


def map_of(key, value, nullable=False):
    return pa.map_(key, pa.field("value", value, nullable))


TEXT, BINARY, INSTANT = pa.large_string(), pa.large_binary(), pa.timestamp("us", "UTC")
PACKED = pa.struct([("msgpack", BINARY)])
POINT = struct(x=(pa.float64(), False), y=(pa.uint8(), True))
ID = UUID("01234567-89ab-cdef-0123-456789abcdef")
NOON = datetime(2024, 2, 29, 12, 0, 0, 1, UTC)
LEAF = Tree([], None)

TYPES = {
    "bool": (bool, pa.bool_(), [True, False]),
    "int": (int, pa.int64(), [-(2**63), -33, -1, 0, 128, 2**63 - 1]),
    "U8": (U8, pa.uint8(), [0, 255]),
    "U16": (U16, pa.uint16(), [0, 2**16 - 1]),
    "U32": (U32, pa.uint32(), [0, 2**32 - 1]),
    "U64": (U64, pa.uint64(), [0, 2**64 - 1]),
    "I8": (I8, pa.int8(), [-128, 127]),
    "I16": (I16, pa.int16(), [-(2**15), 2**15 - 1]),
    "I32": (I32, pa.int32(), [-(2**31), 2**31 - 1]),
    "float": (float, pa.float64(), [-0.0, 0.1, 5e-324, math.inf, -math.inf, math.nan]),
    "F32": (F32, pa.float32(), [-0.0, 0.5, 2.0**127, -math.inf, math.nan]),
    "str": (str, TEXT, ["", "a\0b", "é\U0010ffff", "x" * 70_000]),
    "bytes": (bytes, BINARY, [b"", b"\0\xff", b"\xc0"]),
    "bytearray": (bytearray, BINARY, [bytearray(b"\0"), bytearray()]),
    "memoryview": (memoryview, BINARY, [memoryview(b"ab")]),
    "Fixed": (Annotated[bytes, Fixed(2)], pa.binary(2), [b"\0\0", b"\xffa"]),
    "bounded": (Annotated[str, Meta(max_length=2)], TEXT, ["ab"]),
    "UUID": (UUID, pa.uuid(), [UUID(int=0), ID, UUID(int=2**128 - 1)]),
    "Decimal": (Decimal, TEXT, list(map(Decimal, ["1.50", "-0", "1E+400", "NaN", "9" * 90]))),
    "datetime": (
        datetime,
        INSTANT,
        [NOON, datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)],
    ),
    "naive": (
        Annotated[datetime, Meta(tz=False)],
        pa.timestamp("us"),
        [datetime.min, datetime.max],
    ),
    "date": (date, pa.date32(), [date.min, date(1969, 12, 31), date(2024, 2, 29), date.max]),
    "timedelta": (timedelta, pa.duration("us"), [timedelta(0), timedelta(-(10**8), 1, 1)]),
    "time": (time, pa.time64("us"), [time.min, time.max]),
    "aware time": (Annotated[time, Meta(tz=True)], PACKED, [time(1, 2, 3, 4, UTC)]),
    "Enum": (Colour, TEXT, list(Colour)),
    "IntEnum": (Level, pa.int64(), list(Level)),
    "Flag": (Access, pa.int64(), [Access(0), Access.READ | Access.WRITE]),
    "Literal": (Literal["a", "b"], TEXT, ["b"]),
    "mixed Literal": (Literal["a", 1], PACKED, ["a", 1]),
    "list": (list[int | None], list_of(pa.int64(), True), [[], [1, None], [None]]),
    "lists": (list[list[UUID]], list_of(list_of(pa.uuid())), [[[], [ID, ID]], []]),
    "set": (set[int], list_of(pa.int64()), [set(), {1, 2}]),
    "frozenset": (frozenset[Point], list_of(POINT), [frozenset({Point(1.0, None)})]),
    "vartuple": (tuple[datetime, ...], list_of(INSTANT), [(), (NOON, NOON)]),
    "tuple": (
        tuple[int, str],
        struct(**{"0": (pa.int64(), False), "1": (TEXT, False)}),
        [(1, "a")],
    ),
    "dict": (dict[str, float], map_of(TEXT, pa.float64()), [{}, {"b": 1.0, "a": -0.0}]),
    "dict of UUID": (dict[UUID, Point | None], map_of(pa.uuid(), POINT, True), [{ID: None}]),
    "dict of Any": (dict[str, Any], map_of(TEXT, PACKED, True), [{"a": None, "b": [1, {2: b""}]}]),
    "dict of tuples": (dict[tuple[int, int], str], PACKED, [{(1, 2): "a"}]),
    "dict with None": (dict[int | None, str], PACKED, [{None: "a"}]),
    "Struct": (Point, POINT, [Point(1.5, None), Point(0.0, 255)]),
    "renamed": (
        Renamed,
        struct(**{"first-name": (TEXT, False), "id": (pa.uuid(), False)}),
        [Renamed("Ada", ID)],
    ),
    "tagged": (Cat, struct(lives=(pa.int64(), False)), [Cat(9)]),
    "tagged array": (Dog, struct(name=(TEXT, False)), [Dog("Rex")]),
    "NamedTuple": (
        Pair,
        struct(right=(TEXT, False), left=(pa.date32(), False)),
        [Pair("a", date.max)],
    ),
    "dataclass": (
        Parcel,
        struct(corner=(POINT, False), tags=(list_of(TEXT), False)),
        [Parcel(Point(1.0, 2), ["a"])],
    ),
    "omit_defaults": (Sparse, PACKED, [Sparse(), Sparse(1, None)]),
    "NotRequired": (Partial, PACKED, [{}, {"note": None}, {"note": "a"}]),
    "empty Struct": (Empty, PACKED, [Empty()]),
    "recursive": (
        Tree,
        struct(children=(list_of(PACKED), False), spare=(PACKED, True)),
        [LEAF, Tree([LEAF, Tree([LEAF], LEAF)], LEAF)],
    ),
    "union": (int | float | str | list[int], PACKED, [1, 1.0, "1", [1], 2**64 - 1]),
    "tagged union": (Cat | Bird, PACKED, [Cat(1), Bird(True)]),
    "Ext": (msgspec.msgpack.Ext, PACKED, [msgspec.msgpack.Ext(1, b"a")]),
    "Raw": (msgspec.Raw, PACKED, [msgspec.Raw(b"\x91\x01"), msgspec.Raw(b"\xc0")]),
    "Any": (Any, PACKED, [None, 1, True, b"\x01", NOON, {"a": [1.5, None]}]),
    "None": (None, pa.null(), [None]),
}
ALWAYS_NULLABLE = ("Raw", "Any", "None")
CASES = [
    *(pytest.param(*case, name in ALWAYS_NULLABLE, id=name) for name, case in TYPES.items()),
    *(
        pytest.param(annotation | None, arrow, [None, *values, None], True, id=f"{name} or None")
        for name, (annotation, arrow, values) in TYPES.items()
        if name not in ALWAYS_NULLABLE
    ),
]


def through_parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return pq.ParquetFile(file).read(use_threads=False)


def record_class(annotation):
    return msgspec.defstruct("Record", [("id", int), ("value", annotation)])


def holders(db, annotation, values):
    """A keyspace and a table of the values, each with the rows' ids as a column beside `value`."""
    keyspace = db.keyspace("keyspace", key={"id": int}, value=annotation)
    keyspace.put_many(enumerate(values))
    record = record_class(annotation)
    table = db.table("table", record, key="id")
    table.put_many(record(*row) for row in enumerate(values))
    return keyspace, table


def exactly(holder):
    """Unlike `==`, this tells 1 from 1.0 and 0.0 from -0.0, and finds NaN equal to itself."""
    rows = list(holder.scan())
    return msgspec.msgpack.encode(rows), [type(row) for row in holder.scan().iter_values()]


def assert_round_trips(db, holder, name):
    before, table = exactly(holder), holder.scan().to_arrow()
    table.validate(full=True)
    assert db[name].scan().to_arrow().schema == table.schema
    for data in (table, through_parquet(table), pa.concat_tables([table[:1], table[1:]])):
        for writer in (holder, db[name]):
            holder.delete_range(())
            writer.put_arrow(data)
            assert exactly(holder) == before


@pytest.mark.parametrize(("annotation", "arrow", "values", "nullable"), CASES)
def test_types_and_round_trips(memory_db, annotation, arrow, values, nullable):
    expected = pa.schema([pa.field("id", pa.int64(), False), pa.field("value", arrow, nullable)])
    both = holders(memory_db, annotation, values)
    for holder, name in zip(both, ("keyspace", "table"), strict=True):
        assert holder.scan().to_arrow().schema == expected
        empty = holder.scan(limit=0).to_arrow()
        assert (empty.schema, empty.num_rows) == (expected, 0)
        assert_round_trips(memory_db, holder, name)


@pytest.mark.parametrize(("annotation", "arrow", "values", "nullable"), CASES)
def test_round_trips_inside_containers(memory_db, annotation, arrow, values, nullable):
    box = msgspec.defstruct("Box", [("content", annotation)])
    boxes = [None, *map(box, values)]
    keyspace, _ = holders(memory_db, dict[int, list[box | None]] | None, [{1: boxes}, None, {}])
    assert_round_trips(memory_db, keyspace, "keyspace")


PLAIN = "bool int U64 I8 float F32 str bytes Fixed UUID datetime naive date timedelta time list"


@pytest.mark.parametrize("name", PLAIN.split())
def test_arrow_reads_the_values_that_were_stored(memory_db, name):
    annotation, _, values = TYPES[name]
    for holder in holders(memory_db, annotation | None, [*values, None]):
        column = holder.scan().to_arrow()["value"]
        assert msgspec.msgpack.encode(column.to_pylist()) == msgspec.msgpack.encode([*values, None])


def test_a_packed_column_holds_each_values_messagepack(memory_db):
    keyspace, _ = holders(memory_db, Any, [None, {"a": 1}])
    assert keyspace.scan().to_arrow()["value"].to_pylist() == [None, {"msgpack": b"\x81\xa1a\x01"}]


REFUSED = {
    "naive datetime": (datetime, datetime(2020, 1, 1), "no time zone.*tz=False"),
    "aware time": (time, time(1, tzinfo=timezone(timedelta(hours=1))), "a time zone.*tz=True"),
    "int above int64": (int, 2**63, "outside the range of int64"),
    "F32 overflow": (F32, 3.5e38, "outside the range of F32"),
    "F32 underflow of the negative range": (F32, -1e300, "outside the range of F32"),
    "timedelta": (timedelta, timedelta.max, "too large"),
    "in a list": (list[datetime], [NOON, datetime(2020, 1, 1)], "no time zone"),
    "in a dict's key": (dict[int, int], {2**63: 1}, "outside the range"),
    "in a struct": (Cat, Cat(2**64 - 1), "field 'lives'.*outside the range"),
    "in a nullable struct": (Cat | None, Cat(2**64 - 1), "field 'lives'.*outside the range"),
}


@pytest.mark.parametrize(("annotation", "value", "reason"), REFUSED.values(), ids=REFUSED)
def test_a_value_that_its_column_would_change_is_refused(memory_db, annotation, value, reason):
    for holder in holders(memory_db, annotation, [value]):
        with pytest.raises(EncodeError, match=f"column 'value'.*{reason}"):
            holder.scan().to_arrow()


def test_f32_rounds_to_nearest_as_it_does_in_a_key(memory_db):
    for holder in holders(memory_db, F32, [0.1]):
        assert holder.scan().to_arrow()["value"].to_pylist() == [0.10000000149011612]


def _scalar(name):
    annotation, _, values = TYPES[name]
    return annotation, st.sampled_from(values)


def _composed(inner):
    def box(parts):
        cls = msgspec.defstruct("Box", [(f"m{i}", part[0]) for i, part in enumerate(parts)])
        return cls, st.builds(cls, *(part[1] for part in parts))

    def optional(part):
        return part if part[0] in (None, msgspec.Raw) else (part[0] | None, st.none() | part[1])

    return st.one_of(
        inner.map(optional),
        inner.map(lambda part: (list[part[0]], st.lists(part[1], max_size=3))),
        inner.map(lambda p: (dict[str, p[0]], st.dictionaries(st.text(), p[1], max_size=2))),
        st.tuples(inner, inner).map(
            lambda p: (tuple[p[0][0], p[1][0]], st.tuples(p[0][1], p[1][1]))
        ),
        st.lists(inner, min_size=1, max_size=3).map(box),
    )


@examples(60)
@given(st.data())
def test_random_nested_types_round_trip(data):
    leaves = st.sampled_from(list(TYPES)).map(_scalar)
    annotation, values = data.draw(st.recursive(leaves, _composed, max_leaves=5))
    with Store(":memory:") as store:
        db = store.open()
        both = holders(db, annotation, data.draw(st.lists(values, min_size=1, max_size=4)))
        for holder, name in zip(both, ("keyspace", "table"), strict=True):
            assert_round_trips(db, holder, name)
