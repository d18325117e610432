"""`dump` and then `load` restores every type exactly."""

import math
import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

import msgspec
import pytest
from cli.command import run
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET, Meta, Raw, Struct, UnsetType
from msgspec.msgpack import Ext
from support import bare, fields
from support.effort import examples
from support.stores import require

import lexkey
from lexkey import F32, I64, U64, Fixed, Index, desc


class Colour(Enum):
    RED = "red"
    NULL = "null"


class Point(NamedTuple):
    x: float
    y: bytes


class Tree(Struct):
    children: list["Tree"]
    data: bytes | None


class Cat(Struct, tag=True, rename={"lives": "nine lives"}):
    lives: int


class Dog(Struct, tag=True):
    born: date


class Left(Struct, tag=1, array_like=True):
    data: bytes


class Right(Struct, tag=2, array_like=True):
    at: datetime


class Cell(Struct, frozen=True):
    column: int
    row: int


class Sparse(Struct, omit_defaults=True):
    a: int = 0
    b: bytes | UnsetType | None = UNSET


class Partial(TypedDict):
    a: float
    b: NotRequired[bytes]


@dataclass
class Pair:
    left: Decimal
    right: Point | None


def nan(bits):
    return struct.unpack(">d", bytes.fromhex(bits))[0]


FLOATS = [0.0, -0.0, 1.0, 0.1, 1e16, 5e-324, 1.7976931348623157e308, math.inf, -math.inf]
NANS = [math.nan, -math.nan, nan("7ff80000000007a2")]
AWARE = [datetime(2020, 1, 1, 0, 0, 0, 1, UTC), datetime.min.replace(tzinfo=UTC)]
NAIVE = [datetime(2020, 1, 1), datetime.min, datetime.max]
ZONE = timezone(timedelta(hours=5, minutes=45))
TEXTS = ["", "null", "NaN", "007", '\0\n"\\', "\x1b[2J\x7f\x9b\u202e\u2028\ufeff", "é\U0010ffff"]
LOOKALIKES = [{"$bytes": "00"}, {"$dict": {"$float": "NaN"}}, {"$none": None}, {"$ref": 1}]

VALUES = {
    "bytes": (bytes, [b"", bytes(range(256))]),
    "bytearray": (bytearray, [bytearray(b"\0")]),
    "memoryview": (memoryview, [memoryview(b"\xff")]),
    "fixed": (Annotated[bytes, Fixed(2)] | None, [b"\0\xff", None]),
    "raw": (Raw, [Raw(b"\xcd\0\1"), Raw(b"\xc0")]),
    "ext": (Ext | list[int], [Ext(-5, b"\0"), [1, 2]]),
    "none": (None, [None]),
    "bool": (bool | None, [True, False, None]),
    "I64": (I64, [-(2**63), 2**63 - 1, 2**53 + 1]),
    "U64": (U64 | None, [0, 2**64 - 1, None]),
    "int": (int, [-(2**63), 2**64 - 1]),
    "float": (float, FLOATS + NANS),
    "float or none": (float | None, [None, -0.0, math.inf, *NANS]),
    "F32": (F32, [0.5, -0.0, math.inf, math.nan]),
    "nested F32": (dict[str, list[F32 | None]], [{"a": [0.5, None]}]),
    "str": (str | None, [None, *TEXTS]),
    "aware": (datetime, [*AWARE, datetime(2020, 1, 1, tzinfo=ZONE)]),
    "naive": (Annotated[datetime, Meta(tz=False)], NAIVE),
    "naive and aware": (datetime, AWARE + NAIVE),
    "date": (date, [date.min, date.max]),
    "time": (time, [time.min, time.max]),
    "time with a zone": (time, [time(1, 2, tzinfo=ZONE), time(1, tzinfo=UTC)]),
    "timedelta": (timedelta, [timedelta(0), -timedelta.resolution, timedelta(400, 1, 1)]),
    "longest timedelta": (timedelta, [timedelta.max, timedelta.min]),
    "UUID": (UUID, [UUID(int=0), UUID(int=2**128 - 1)]),
    "Decimal": (Decimal, list(map(Decimal, ["1.10", "-0", "1E+400", "-Inf", "sNaN1", "9" * 99]))),
    "enum": (Colour | None, [*Colour, None]),
    "literal": (Literal[1, "1", None], [1, "1", None]),
    "number": (int | float, [1, 1.0, 0, -0.0, 2**63, 2.0**63]),
    "float or text": (float | str, [math.inf, "Infinity", math.nan, "NaN", 1.5]),
    "float or Decimal": (float | Decimal, [1.5, Decimal("1.5"), math.inf, Decimal("Inf")]),
    "list": (list[list[bytes | None]], [[], [[], [b"", None]]]),
    "tuple": (tuple[int, tuple[float, ...]], [(1, ()), (2, (math.inf, -0.0))]),
    "empty tuple": (tuple[()], [()]),
    "set": (set[int], [set(), {1, 2, 3}]),
    "frozenset": (frozenset[tuple[int, bytes]], [frozenset({(1, b"a")})]),
    "text keys": (dict[str, Any] | None, [None, {}, {"b": 1, "a": 2}, *LOOKALIKES]),
    "int keys": (dict[int, str], [{-(2**63): "a", 0: "b"}]),
    "float keys": (dict[float, int], [{}, {-0.0: 1, math.inf: 2}]),
    "bytes keys": (dict[bytes, int], [{b"\x12": 1, b"": 2}]),
    "date keys": (dict[date, Decimal], [{date.min: Decimal("1.0")}]),
    "nullable keys": (dict[str | None, int], [{"null": 1}, {None: 1, "null": 2}]),
    "tuple keys": (dict[tuple[int, str], int] | list[int], [{(1, "a"): 2}, {}, [], [1]]),
    "struct keys": (dict[Cell, int], [{Cell(1, 2): 3}]),
    "namedtuple": (Point, [Point(math.inf, b"\0")]),
    "recursive": (Tree, [Tree([Tree([Tree([], b"a")], None)], b"")]),
    "tagged": (Cat | Dog, [Cat(9), Dog(date.max)]),
    "tagged arrays": (Left | Right | None, [Left(b"a"), Right(AWARE[0]), None]),
    "one tagged": (Cat, [Cat(9)]),
    "omitted": (Sparse, [Sparse(), Sparse(1), Sparse(b=None), Sparse(b=b"a")]),
    "TypedDict": (Partial, [{"a": -0.0}, {"a": math.nan, "b": b""}]),
    "dataclass": (Pair, [Pair(Decimal("0.10"), None), Pair(Decimal(1), Point(1.0, b""))]),
    "Any": (
        Any,
        [
            *(None, True, 1, 2**64 - 1, b"\0", Ext(1, b"a"), [1, "00"], [[1, 2]]),
            *(*FLOATS, *NANS, *TEXTS, *AWARE, *LOOKALIKES),
            {1: "a", "1": "b", None: [b""], (1, (b"", 2.0)): {AWARE[0]: math.inf}},
        ],
    ),
}
# One Arrow column cannot hold these, so Parquet refuses them.
NOT_IN_PARQUET = {"int", "naive and aware", "time with a zone", "longest timedelta"}


@pytest.fixture(params=["jsonl", "parquet"])
def file(request, tmp_path):
    if request.param == "parquet":
        require("pyarrow")
    return tmp_path / f"rows.{request.param}"


def assert_restores(store_on, engine, file, declare, items):
    """A second store ends up with the same bytes as the first, by the engine's own binding."""
    with store_on(engine) as source, store_on(engine) as target:
        declare(source.open()).put_many(items)
        declare(target.open())
        source.close(), target.close()
        dumped = run("dump", source.location, "rows", file)
        assert dumped.status == 0, dumped.err
        loaded = run("load", target.location, "rows", file)
        assert loaded.status == 0, loaded.err
        assert bare.walk(target) == bare.walk(source)


def values_of(annotation):
    return lambda db: db.keyspace("rows", key={"n": int}, value=annotation)


def key_cases():
    """Declarations with their items, which between them have every field type's edge values."""
    usable = [field for field in fields.FIELDS if not field.last_only]
    schemas = [usable[start : start + 40] for start in range(0, len(usable), 40)]
    for schema in schemas + [[field] for field in fields.FIELDS if field.last_only]:
        count = max(len(field.edges) for field in schema)
        keys = [tuple(f.edges[n % len(f.edges)] for f in schema) for n in range(count)]

        def declare(db, schema=schema):
            return db.keyspace("rows", key=fields.declared(schema))

        yield declare, dict.fromkeys(keys, b"\0\xff")


def record_case(file):
    """A table with a field of every type that the file can hold, and its records."""
    cases = [
        case
        for name, case in VALUES.items()
        if file.suffix == ".jsonl" or name not in NOT_IN_PARQUET
    ]
    declared = [(f"f{place}", annotation) for place, (annotation, _) in enumerate(cases)]
    record = msgspec.defstruct("Row", [("n", int), ("rank", float | None), *declared])
    records = [
        record(n, None if n % 2 else -math.inf, *(values[n % len(values)] for _, values in cases))
        for n in range(max(len(values) for _, values in cases))
    ]

    def declare(db):
        return db.table("rows", record, key="n", indexes={"by_rank": Index(desc("rank"))})

    return declare, records


def test_every_key_and_record_type_on_each_engine(store_on, disk_engine, file):
    for declare, items in (*key_cases(), record_case(file)):
        assert_restores(store_on, disk_engine, file, declare, items)


@pytest.mark.xdist_group("cli on mongodb")
def test_every_key_and_record_type_on_mongodb(replica_set, file):
    def documents(database):
        rows = replica_set.primary().client[database].lexkey_rows
        return list(rows.find().sort("_id"))[1:]  # The marker comes first, with its own secret.

    names = f"source_{file.suffix[1:]}", f"target_{file.suffix[1:]}"
    urls = list(map(replica_set.url, names))
    with lexkey.open(urls[0]) as source, lexkey.open(urls[1]) as target:
        for declare, items in (*key_cases(), record_case(file)):
            declare(source).put_many(items)
            declare(target)
            assert run("dump", urls[0], "rows", file).status == 0
            assert run("load", urls[1], "rows", file).status == 0
            assert len(documents(names[1])) > len(items)
            assert documents(names[1]) == documents(names[0])
            source.drop("rows"), target.drop("rows")


@pytest.mark.parametrize("name", VALUES)
def test_every_value_type(store_on, prepared, file, name):
    annotation, values = VALUES[name]
    items = list(enumerate(values))
    if file.suffix == ".parquet" and name in NOT_IN_PARQUET:
        store = prepared(lambda db: values_of(annotation)(db).put_many(items))
        assert "column 'value'" in run("dump", store, "rows", file).error
        assert not file.exists()
    else:
        assert_restores(store_on, "lmdb", file, values_of(annotation), items)


def test_every_line_is_standard_json(prepared):
    def fill(db):
        for name, (annotation, values) in VALUES.items():
            db.keyspace(name, key={"n": int}, value=annotation).put_many(enumerate(values))

    store = prepared(fill)
    for name, (_, values) in VALUES.items():
        dumped = run("dump", store, name)
        assert [row["n"] for row in dumped.rows] == list(range(len(values)))
        assert dumped.out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("annotation", "value", "text"),
    [
        (bytes, b"\0\xff", '"00ff"'),
        (float, -0.0, "-0.0"),
        (float, -math.inf, '"-Infinity"'),
        (float | None, math.nan, '"NaN"'),
        (U64, 2**64 - 1, "18446744073709551615"),
        (datetime, datetime(2020, 1, 1, 5, 45, tzinfo=ZONE), '"2020-01-01T00:00:00Z"'),
        (datetime, datetime(2020, 1, 1), '"2020-01-01T00:00:00"'),
        (timedelta, timedelta(1, 1, 1), '"P1DT1.000001S"'),
        (Decimal, Decimal("1.10"), '"1.10"'),
        (str, "é\u202e", '"é\\u202e"'),
        (set[str], set("cab"), '["a","b","c"]'),
        (dict[int, bool], {1: True}, '{"1":true}'),
        (dict[float, bool], {1.5: True}, "[[1.5,true]]"),
        (Cat | Dog, Cat(9), '{"type":"Cat","nine lives":9}'),
        (Any, {"a": [1, 1.0, None]}, '{"a":[1,1.0,null]}'),
        (Any, [b"\1", math.inf], '[{"$bytes":"01"},{"$float":"Infinity"}]'),
    ],
    ids=lambda each: each if isinstance(each, str) and each.isascii() else "",
)
def test_how_a_value_is_written(prepared, annotation, value, text):
    store = prepared(lambda db: values_of(annotation)(db).put(1, value))
    assert run("dump", store, "rows").out == f'{{"n":1,"value":{text}}}\n'


def test_a_key_field_called_value(store_on, file):
    def declare(db):
        return db.keyspace("rows", key={"value": int}, value=str)

    assert_restores(store_on, "lmdb", file, declare, {1: "a"})
    if file.suffix == ".jsonl":
        assert file.read_text() == '{"value":1,"value_":"a"}\n'


def test_an_f32_value_is_rounded_only_by_a_raw_parquet_dump(prepared, file):
    store = prepared(lambda db: values_of(F32)(db).put(1, 0.1))
    dumped = run("dump", store, "rows", file, "--raw")
    assert dumped.status == run("load", store, "rows", file).status == 0
    [rounded] = struct.unpack("f", struct.pack("f", 0.1))
    [row] = run("scan", store, "rows").rows
    assert row["value"] == (rounded if file.suffix == ".parquet" else 0.1)


def test_no_rows(store_on, file):
    assert_restores(store_on, "lmdb", file, values_of(float), [])


def test_a_value_that_is_nested_as_deep_as_the_store_allows(store_on, file):
    value = b""
    for _ in range(100):
        value = {1: value}
    assert_restores(store_on, "lmdb", file, values_of(Any), {1: value})


_scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False)
    | st.text(max_size=4)
    | st.sampled_from(["$bytes", "$dict", "$float", "$list", "$str"])
    | st.binary(max_size=4)
    | st.datetimes(timezones=st.just(UTC))
)
_anything = st.recursive(
    _scalars | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(_scalars | st.tuples(_scalars), inner, max_size=2)
    ),
    max_leaves=6,
)
_typed = tuple[Any, timedelta, Decimal, datetime, time, float]
_values = st.tuples(
    _anything, st.timedeltas(), st.decimals(), st.datetimes(), st.times(), st.floats()
)


@examples(40)
@given(st.data(), fields.schemas)
def test_random_keys_and_values(store_on, tmp_path, data, schema):
    items = data.draw(st.lists(st.tuples(fields.keys_of(schema), _values), max_size=6))

    def declare(db):
        return db.keyspace("rows", key=fields.declared(schema), value=_typed)

    assert_restores(store_on, "lmdb", tmp_path / "rows.jsonl", declare, items)
