"""Queries through `to_dataset` and `to_polars`, against the same queries on a table in memory."""

import math
import random
import subprocess
import sys
import weakref
from dataclasses import make_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from operator import eq, ge, gt, le, lt, ne
from textwrap import dedent
from typing import Annotated, Any
from uuid import UUID

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from hypothesis import settings
from support.waiting import wait_for

import lexkey
from lexkey import F32, U8, U64, Fixed, NaiveDatetime, UnixNanos, col
from lexkey.query import dataset, lazy_frame, pushdown


class Colour(StrEnum):
    RED = "red"
    BLUE = "blue"


NOON = datetime(2025, 1, 1, 12)
TIMES = [NOON + timedelta(microseconds=n) for n in (-1, 0, 1, 10**11)]
FLOATS = [-math.inf, -1.5, -0.0, 0.0, 0.1, 2.0, math.inf, math.nan]
COLUMNS = {
    "flag": (bool, [False, True]),
    "whole": (int, [-(2**63), -1, 0, 2, 2**53 + 1]),
    "small": (U8, [0, 2, 255]),
    "large": (U64, [0, 2, 2**63 + 1]),
    "wide": (float, FLOATS),
    "narrow": (F32, [pa.scalar(each, pa.float32()).as_py() for each in FLOATS]),
    "text": (str, ["", "a", "a\0", "ab", "B", "é", "\uffff", "😀"]),
    "colour": (Colour, list(Colour)),
    "raw": (bytes, [b"", b"a", b"a\0", b"\xff"]),
    "pair": (Annotated[bytes, Fixed(2)], [b"ab", b"a\0", b"\xff\xff"]),
    "uuid": (UUID, [UUID(int=n) for n in (0, 1, 2**127, 2**128 - 1)]),
    "price": (Decimal, [Decimal(text) for text in ("9", "10", "10.0", "-1")]),
    "aware": (datetime, [each.replace(tzinfo=UTC) for each in TIMES]),
    "naive": (NaiveDatetime, TIMES),
    "nanos": (UnixNanos, [1735732800 * 10**9 + n for n in (-1, 0, 1, 999, 1000, 1001)]),
    "day": (date, [date(1969, 12, 31), date(2025, 1, 1), date(2025, 1, 2)]),
    "span": (timedelta, [timedelta(0), timedelta(hours=-1), timedelta(days=40)]),
    "clock": (time, [time(0), time(12, 0, 0, 1)]),
    "tags": (list[str], [[], ["a"]]),
    "counts": (dict[str, int], [{}, {"a": 1}]),
    "point": (tuple[int, str], [(0, "a"), (2, "b")]),
    "anything": (Any, [1, "a"]),
}
NESTED = ("tags", "counts", "point", "anything")
Row = make_dataclass(
    "Row", [("series", str), ("n", int), *((n, t | None) for n, (t, _) in COLUMNS.items())]
)
VALUES = {"series": ["a", "b", "c"], "n": [0, 3, 7, 19]} | {n: v for n, (_, v) in COLUMNS.items()}
# Values that their columns cannot hold, or that lie between those that they do.
STRANGERS = {
    "whole": [1.5, 2.0**53],
    "small": [-1, 256, 1.5],
    "narrow": [0.1, 1e300],
    "wide": [2],
    "colour": ["green", ""],
    "pair": [b"a", b"abc"],
    "nanos": [each.replace(tzinfo=UTC) for each in TIMES],
    "day": [NOON],
}
OPERATORS = {"=": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
QUERIES = settings().max_examples


@pytest.fixture(params=[False, True], ids=["unpacked", "packed"])
def rows(request, memory_db):
    chance = random.Random(0)
    options = {"packed": True} if request.param else {"indexes": {"by_text": lexkey.Index("text")}}
    table = memory_db.table(
        "packed" if request.param else "indexed", Row, key=("series", "n"), **options
    )
    table.put_many(
        Row(series, n, *(chance.choice([*values, None]) for _, values in COLUMNS.values()))
        for series in "abc"
        for n in range(20)
    )
    if request.param:
        memory_db.compact()
    return table


def some_scan(chance, rows):
    return chance.choice(
        [
            *[rows.scan()] * 4,
            rows.scan(limit=25, reverse=True),
            rows.scan(("b",), 3),
            rows.scan().latest("series"),
            rows.scan().where(lambda row: row.n % 2).select(*reversed(VALUES)),
            (rows.index("by_text") if rows.name == "indexed" else rows).scan().where(col("n") > 2),
        ]
    )


def some_filter(chance, depth=2):
    """A tree, of which each engine makes a filter of its own."""
    if depth and chance.random() < 0.55:
        op = chance.choice(["and", "or", "not"])
        return op, *(some_filter(chance, depth - 1) for _ in range(1 + (op != "not")))
    name = chance.choice([*VALUES, "wide", "narrow", "series"])
    if name in NESTED:
        return "null", name
    op = chance.choice([*OPERATORS, "null", "in", "between", *["prefix"] * (name == "text")])
    values = VALUES[name] + STRANGERS.get(name, []) + [None] * (op == "in")
    return op, name, *chance.choices(values, k={"null": 0, "in": 3, "between": 2}.get(op, 1))


def plain(name, value):
    """A value as its column has it."""
    if isinstance(value, Decimal | Colour):
        return str(value)
    return value.bytes if isinstance(value, UUID) else value


def as_sql(op, *parts):
    if op in ("and", "or", "not"):
        return f"({'not ' * (op == 'not')}{f' {op} '.join(as_sql(*part) for part in parts)})"
    name, *values = parts

    def literal(value):
        if value is None:
            return "null"
        if name == "nanos" and isinstance(value, int):
            return f"make_timestamp_ns({value})::timestamptz_ns"
        if isinstance(value, bytes):
            return f"unhex('{value.hex()}')"
        if isinstance(value, timedelta):
            return f"to_seconds({value.total_seconds()})"
        if isinstance(value, int | float):
            return f"'{value}'::double" if isinstance(value, float) else str(value)
        return "'{}'".format(str(value).replace("\0", "' || chr(0) || '"))

    texts = [f"({literal(value)})" for value in values]
    forms = {"null": "is null", "in": "in ({}, {}, {})", "between": "between {} and {}"}
    form = (forms | {"prefix": "^@ {}"}).get(op, op + " {}")
    return f'(r."{name}" {form.format(*texts)})'


def as_expression(engine, op, *parts):
    """`engine` is polars or pyarrow.compute."""
    if op in ("and", "or", "not"):
        first, *rest = (as_expression(engine, *part) for part in parts)
        return ~first if op == "not" else first & rest[0] if op == "and" else first | rest[0]
    name, values = parts[0], [plain(parts[0], value) for value in parts[1:]]
    column = pl.col(name) if engine is pl else pc.field(name)
    if name == "nanos" and op != "in":
        exact = pa.timestamp("ns", "UTC")
        values = [pa.scalar(v, exact) if isinstance(v, int) else v for v in values]
        if engine is pl:
            kind = pl.Datetime("ns", "UTC")
            values = [pl.lit(v.value, kind) if isinstance(v, pa.Scalar) else v for v in values]
    if op == "null":
        return column.is_null()
    if op == "in":
        return column.is_in(values) if engine is pl else column.isin(values)
    if op == "prefix":
        return column.str.starts_with(*values) if engine is pl else pc.starts_with(column, *values)
    if op == "between" and engine is pl:
        low, high = (v if isinstance(v, pl.Expr) else pl.lit(v) for v in values)
        return column.is_between(low, high, ["both", "left", "right", "none"][len(name) % 4])
    if op == "between":
        return (column >= values[0]) & (column <= values[1])
    return OPERATORS[op](column, values[0])


def through_duckdb(chance, scan):
    names = ", ".join(f'r."{name}"' for name in chance.sample(list(VALUES), 3))
    joined = chance.choice(["", "", "join source s on s.n = r.n + 1 and s.series = 'b'"])
    sql = f"select {names} from source r {joined} where {as_sql(*some_filter(chance))}"
    sql += chance.choice([" order by r.series, r.n", " order by r.n desc, r.series limit 4"])

    def ask(source):
        DUCK.register("source", source)
        return DUCK.sql(sql).to_arrow_table()

    def in_memory():
        DUCK.register("loaded", scan.to_arrow())
        DUCK.sql("create or replace table whole as from loaded")  # So that Arrow has no say.
        return DUCK.sql(sql.replace(" source ", " whole ")).to_arrow_table()

    return sql, in_memory, ask, scan.to_dataset()


def through_polars(chance, scan):
    tree, names = some_filter(chance), chance.sample(list(VALUES), 3)
    before, after = chance.choice([(None, None)] * 3 + [(30, None), (None, 4), (30, 4)])
    is_joined = chance.random() < 0.25

    def ask(frame):
        found = frame if before is None else frame.head(before)
        found = found.filter(as_expression(pl, *tree))
        if is_joined:
            others = frame.filter(series="b").select(pl.col("n") - 1)
            found = found.join(others, on="n", maintain_order="left")
        return (found if after is None else found.head(after)).select(names).collect().to_arrow()

    whole = pl.DataFrame(scan.to_arrow()).lazy()
    return (tree, before, after), lambda: ask(whole), ask, scan.to_polars()


def through_pyarrow(chance, scan):
    tree, names = some_filter(chance), chance.sample(list(VALUES), 3)

    def ask(source):
        return source.to_table(names, as_expression(pc, *tree))

    return tree, lambda: ask(ds.dataset(scan.to_arrow())), ask, scan.to_dataset()


DUCK = duckdb.connect(config={"threads": 2})
WAYS = [through_duckdb, through_polars, through_pyarrow]


def as_text(table):
    """So that NaN equals itself, and nanoseconds are kept."""
    return table.schema.types, [
        str(column.combine_chunks().to_string(window=999)) for column in table
    ]


@pytest.fixture
def conditions(monkeypatch):
    """The condition, or None, of each read that an engine makes."""
    seen, batches = [], pushdown.Source.batches

    def noting(self, names, condition, limit=None):
        seen.append(condition)
        return batches(self, names, condition, limit)

    monkeypatch.setattr(pushdown.Source, "batches", noting)
    return seen


def compare(way, rows, seeds):
    answered = 0
    for seed in seeds:
        chance = random.Random(seed)
        query, in_memory, ask, source = way(chance, some_scan(chance, rows))
        try:
            expected = as_text(in_memory())
        except (
            duckdb.Error,
            pl.exceptions.PolarsError,
            pa.ArrowException,
            TypeError,
            OverflowError,
        ):
            continue  # The engine itself refuses to compare those types.
        answered += 1
        for _ in range(2):
            assert as_text(ask(source)) == expected, (seed, query)
    assert answered > len(seeds) / 2


@pytest.mark.parametrize("way", WAYS)
def test_random_queries_equal_those_on_the_whole_table(way, rows, conditions):
    compare(way, rows, range(QUERIES // 3))
    assert sum(each is not None for each in conditions) > len(conditions) / 10


@pytest.mark.parametrize("rows", [False], indirect=True)
@pytest.mark.parametrize("way", WAYS)
def test_the_answers_are_the_same_if_no_filter_can_be_read(way, rows, conditions, monkeypatch):
    monkeypatch.setattr(dataset, "_Filter", None)
    monkeypatch.setattr(lazy_frame, "_narrowing", None)
    compare(way, rows, range(QUERIES // 10))
    assert conditions and all(each is None for each in conditions)


@pytest.mark.parametrize("rows", [False], indirect=True)
@pytest.mark.parametrize("name", [n for n in VALUES if n not in (*NESTED, "price", "clock")])
def test_each_type_narrows_and_keeps_nan_and_none_where_the_engine_does(name, rows, conditions):
    scan, value = rows.scan().select(name), VALUES[name][1]
    whole, frame, source = scan.to_arrow(), scan.to_polars(), scan.to_dataset()
    for tree in [(">", name, value), ("not", (">=", name, value)), ("in", name, value)]:
        if tree[:2] == ("in", "nanos"):
            tree = ("in", name, STRANGERS[name][1])
        test = as_expression(pl, *tree)
        assert frame.filter(test).collect().equals(pl.DataFrame(whole).filter(test))
        assert conditions[-1] is not None
    if name not in ("uuid", "span", "nanos"):  # DuckDB filters these itself.
        column, value = pc.field(name), pa.scalar(plain(name, value), whole[name].type)
        for test in [column > value, ~(column >= value), column.isin(pa.array([value]))]:
            assert as_text(source.to_table(filter=test)) == as_text(whole.filter(test))
            assert conditions[-1] is not None


@pytest.fixture
def readings(db):
    keyspace = db.keyspace("readings", key={"sensor": str, "n": int}, value=float)
    keyspace.put_many(((sensor, n), n / 2) for sensor in "abc" for n in range(3000))
    return keyspace


def counts(source, frame):
    DUCK.register("source", source)
    [(count,)] = DUCK.sql("select count(*) from source").fetchall()
    return count, frame.select(pl.len()).collect().item()


def test_only_the_rows_and_columns_of_a_query_are_read(readings, monkeypatch):
    read, batches = [], pushdown.promised_batches

    def noting(*arguments):
        for batch in batches(*arguments):
            read.append((batch.schema.names, len(batch)))
            yield batch

    monkeypatch.setattr(pushdown, "promised_batches", noting)
    DUCK.register("source", readings.scan().to_dataset())
    sql = "select sum(n) from source where sensor in ('a', 'c') and n between 1 and 3"
    assert DUCK.sql(sql).fetchall() == [(12,)]
    frame = readings.scan().to_polars().select("sensor", "n")
    assert len(frame.filter(pl.col("sensor").str.starts_with("b"), n=5).collect()) == 1
    assert len(frame.head(7).collect()) == 7
    assert read == [(["sensor", "n"], count) for count in (6, 1, 7)]


def test_each_query_reads_afresh_in_the_block_that_it_was_made_in(db, readings):
    scan = readings.scan("a")
    outside = scan.to_dataset(), scan.to_polars()
    with db.transaction():
        inside = scan.to_dataset(), scan.to_polars()
        readings.put(("a", -1), 0.0)
        assert counts(*inside) == (3001, 3001)
    assert counts(*outside) == (3001, 3001)
    with pytest.raises(duckdb.Error, match="has ended"):
        counts(*inside)
    with pytest.raises(Exception, match="has ended"):
        inside[1].collect()
    with db.begin() as tx:
        tx[readings].delete(("a", -1))
        scan = tx[readings].scan("a")
        assert counts(scan.to_dataset(), scan.to_polars()) == (3000, 3000)


def test_one_that_was_made_outside_a_block_is_refused_inside(db, readings):
    source, frame = readings.scan("a").to_dataset(), readings.scan("a").to_polars()
    DUCK.register("source", source)
    for ask in [
        lambda: len(DUCK.sql("from source").fetchall()),
        lambda: len(DUCK.from_arrow(source).fetchall()),
        lambda: len(frame.filter(pl.col("n") >= 0).collect()),
        lambda: source.sort_by("n").count_rows(),
    ]:
        with db.snapshot(), pytest.raises(Exception, match="inside the `with` block"):
            ask()
        assert ask() == 3000


def test_a_query_that_stops_early_leaves_nothing_open(readings, monkeypatch):
    reads, batches = [], pushdown.promised_batches

    def noting(*arguments):
        reads.append(weakref.ref(read := batches(*arguments)))
        return read

    monkeypatch.setattr(pushdown, "promised_batches", noting)
    source, frame = readings.scan().to_dataset(), readings.scan().to_polars()
    DUCK.register("source", source)
    for ask in [
        lambda: DUCK.sql("from source limit 1").fetchall(),
        lambda: source.head(1),
        lambda: frame.filter(pl.col("n") % 2 == 1).head(1).collect(),
    ]:
        assert len(ask()) == 1 and reads
        wait_for(lambda: not any(read() for read in reads), "the end of the read")


def test_what_arrow_does_without_a_scanner_sees_the_rows_too(memory_db, tmp_path):
    numbers = memory_db.keyspace("numbers", key={"n": int}, value=int)
    source = numbers.scan().to_dataset().filter(pc.field("n") > 0)
    numbers.put_many((n, -n) for n in range(4))
    assert source.filter(pc.field("n") < 3).count_rows() == 2
    assert source.to_table({"twice": pc.field("n") * 2}, pc.field(1) < -2)["twice"].to_pylist() == [
        6
    ]
    assert source.sort_by("value").to_table()["n"].to_pylist() == [3, 2, 1]
    assert (
        source.join(ds.dataset(pa.table({"n": [0, 1]})), "n", join_type="inner").count_rows() == 1
    )
    numbers.put(4, -4)
    ds.write_dataset(source, tmp_path / "out", format="parquet")
    assert ds.dataset(tmp_path / "out").count_rows() == 4


def test_a_changed_type_is_refused_until_the_scan_is_handed_over_again(memory_db):
    scan = memory_db.keyspace("numbers", key={"n": int}, value=U8).scan()
    source = scan.to_dataset()
    memory_db.keyspace("numbers", key={"n": int}, value=int).put(1, 1000)
    with pytest.raises(lexkey.SchemaError, match="hand the scan over again"):
        source.to_table()
    assert scan.to_dataset().to_table()["value"].to_pylist() == [1000]


def test_no_polars_frame_is_empty_the_second_time(readings):
    with pytest.raises(Exception, match=r"use scan\.to_polars"):
        pl.scan_arrow_c_stream(readings.scan())
    for frame in (readings.scan().to_polars(), pl.LazyFrame(readings.scan())):
        assert [len(frame.collect()), len(frame.collect())] == [9000, 9000]


def test_a_program_exits_cleanly_after_stopping_early_and_has_not_imported_polars():
    program = """
        import duckdb, lexkey, sys
        numbers = lexkey.open(":memory:").keyspace("numbers", key={"n": int}, value=int)
        numbers.put_many((n, n) for n in range(50_000))
        source = numbers.scan().to_dataset()
        assert len(source.head(1)) == 1 and "polars" not in sys.modules
        assert duckdb.sql("from source limit 1").fetchall() == [(0, 0)]
    """
    subprocess.run([sys.executable, "-c", dedent(program)], check=True)
