"""Scans as Arrow tables and back, against doing the same through lexkey's own rows.

Run as a program, it times how much a query gains when its filter narrows the scan.
"""

import argparse
import random
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

import duckdb
import msgspec
import polars as pl
import pyarrow as pa
import report
import timing
from peers import ENGINES, new_lexkey
from timing import Contender, Result, race

import lexkey

START = datetime(2025, 1, 1, tzinfo=UTC)
SCHEMA = pa.schema(
    [
        pa.field("sensor", pa.large_string(), nullable=False),
        pa.field("at", pa.timestamp("us", "UTC"), nullable=False),
        pa.field("value", pa.float64(), nullable=False),
    ]
)


class Reading(msgspec.Struct):
    sensor: str
    at: datetime
    value: float


def series(count):
    """A hundred sensors, each with a reading a minute."""
    chance, minutes = random.Random(0), range(count // 100)
    columns = [
        [f"sensor-{sensor:02}" for sensor in range(100) for _ in minutes],
        [START + timedelta(minutes=minute) for minute in minutes] * 100,
        [chance.gauss(20, 5) for _ in range(100 * len(minutes))],
    ]
    return pa.table(columns, schema=SCHEMA)


def keyspace(db):
    return db.keyspace("readings", key={"sensor": str, "at": datetime}, value=float)


def table(db):
    return db.table("readings", Reading, key=("sensor", "at"))


def table_of_pairs(readings):
    # With the types given, this beats `zip(*rows)`, `from_pylist` and appending in a loop.
    rows = list(readings.scan())
    columns = [[key[0] for key, _ in rows], [key[1] for key, _ in rows], [v for _, v in rows]]
    return pa.table(columns, schema=SCHEMA)


def table_of_records(readings):
    rows = list(readings.scan())
    columns = [[r.sensor for r in rows], [r.at for r in rows], [r.value for r in rows]]
    return pa.table(columns, schema=SCHEMA)


def put_pairs(data, readings):
    sensors, times, values = data.to_pydict().values()
    readings.put_many(zip(zip(sensors, times, strict=True), values, strict=True))


def put_records(data, readings):
    readings.put_many(map(Reading, *data.to_pydict().values()))


@contextmanager
def empty(define, engine):
    with new_lexkey(engine) as db:
        yield define(db)


def contents(data):
    return data.combine_chunks().to_batches()[0].serialize().to_pybytes()


def exports(job, define, from_rows, data, engine):
    with empty(define, engine) as readings:
        readings.put_arrow(data)
        ways = {
            engine: lambda _: readings.scan().to_arrow(),
            f"{engine} from rows": lambda _: from_rows(readings),
        }
        contenders = {
            name: Contender(way, answer=lambda _, result: contents(result))
            for name, way in ways.items()
        }
        return race(job, "row", len(data), contenders)


def imports(job, define, put_rows, data, engine):
    ways = {
        engine: lambda readings: readings.put_arrow(data),
        f"{engine} from rows": partial(put_rows, data),
    }
    contenders = {
        name: Contender(
            way,
            partial(empty, define, engine),
            lambda readings, _: contents(readings.scan().to_arrow()),
        )
        for name, way in ways.items()
    }
    return race(job, "row", len(data), contenders)


def through_duckdb(source):
    return duckdb.from_arrow(source).filter("sensor = 'sensor-42'").to_arrow_table().num_rows


def one_series(rows):
    """A query for one sensor of a hundred, against the same query over the whole scan's stream."""
    data, wanted = series(rows), pl.col("sensor") == "sensor-42"
    for job, hand_over, narrowed, whole in [
        ("DuckDB", lexkey.Scan.to_dataset, through_duckdb, through_duckdb),
        (
            "polars",
            lexkey.Scan.to_polars,
            lambda frame: len(frame.filter(wanted).collect()),
            lambda scan: len(pl.DataFrame(scan).filter(wanted)),
        ),
    ]:
        for is_packed in (False, True):
            costs = {}
            for engine in ENGINES:
                with empty(keyspace, engine) as readings:
                    readings.set_packed(is_packed)
                    readings.put_arrow(data)
                    scan = readings.scan()
                    contenders = {
                        engine: Contender(narrowed, partial(nullcontext, hand_over(scan))),
                        f"{engine} whole scan": Contender(whole, partial(nullcontext, scan)),
                    }
                    costs |= race(job, "query", 1, contenders).costs
            yield Result(f"one series of 100, {job}{', packed' * is_packed}", "query", costs)


def results(rows):
    data = series(rows)
    for measure, job, define, through_rows in [
        (exports, "to_arrow, keyspace", keyspace, table_of_pairs),
        (exports, "to_arrow, table", table, table_of_records),
        (imports, "put_arrow, keyspace", keyspace, put_pairs),
        (imports, "put_arrow, table", table, put_records),
    ]:
        costs = {}
        for engine in ENGINES:
            costs |= measure(job, define, through_rows, data, engine).costs
        yield Result(job, "row", costs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="a multiple of 100")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    timing.ROUNDS = args.rounds
    print(report.against_each(list(one_series(args.rows)), "whole scan"))
