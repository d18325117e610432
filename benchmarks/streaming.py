"""A fleet's telemetry as it arrives, measured live, beside DuckDB taking the same upserts.

Each minute is one commit, with a real temperature for each series. One point in 100 comes up to
two hours late, and one in 500 is sent again, corrected, up to six hours on. Nothing is compacted
before it is measured. Commits wait for the disk, as by default they do in both. Linux only.
"""

import argparse
import re
import shutil
from collections import defaultdict
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import duckdb
import memory
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import timing
from packed import AT, START, nycflights, readings_in
from peers import ENGINES
from timing import Contender, disk_bytes, race, scratch

import lexkey
from lexkey import col

DAY = 1440
HOT = 100.0
"""New York passed it in one afternoon of the year."""
UPSERT = """MERGE INTO readings USING arrived ON sensor = s AND "at" = t
    WHEN MATCHED THEN UPDATE SET value = v WHEN NOT MATCHED THEN INSERT VALUES (s, t, v)"""
HOURLY = """SELECT sensor, date_trunc('hour', "at"), avg(value) AS value FROM readings
    GROUP BY ALL ORDER BY ALL"""


def commits(series, minutes):
    """For each commit, a list of `(series, minute, value)`. Every run gives the same."""
    temperatures = nycflights("weather.csv")["temp"].drop_null().to_numpy()
    chance, numbers, waiting = np.random.default_rng(0), np.arange(series), defaultdict(list)
    for minute in range(minutes):
        values = temperatures[(minute + 257 * numbers) % len(temperatures)].tolist()
        points = [(number, minute, value) for number, value in enumerate(values)]
        luck = chance.random(series)
        for number in np.flatnonzero(luck > 0.998).tolist():
            later = minute + chance.integers(1, 361)
            waiting[later].append((number, minute, round(values[number] - 0.18, 2)))
        for number in np.flatnonzero(luck < 0.01).tolist():
            waiting[minute + chance.integers(1, 121)].append(points[number])
            points[number] = None
        yield [*filter(None, points), *waiting.pop(minute, ())]
    yield [point for points in waiting.values() for point in points]


def names(series):
    return [f"truck-{number:05}" for number in range(series)]


def bytes_written():
    """What this process has asked the system to write, whether or not the cache has merged it."""
    return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])


def ingest(prepare, put, series, minutes):
    """Seconds, CPU seconds and bytes written for all the commits, without making their rows."""
    costs = np.array([0.0, 0.0, -bytes_written()])
    for points in filter(None, commits(series, minutes)):
        rows = prepare(points)
        costs[:2] -= perf_counter(), process_time()
        put(rows)
        costs[:2] += perf_counter(), process_time()
    costs[2] += bytes_written()
    return costs


def rollup_in(db):
    return readings_in(db).rollup("hourly", "hour", value=col("value").mean())


def into_lexkey(path, engine, series, minutes, with_rollup=False):
    sensors = names(series)

    def prepare(points):
        times = {minute: START + timedelta(minutes=minute) for minute in {p[1] for p in points}}
        return [((sensors[number], times[minute]), value) for number, minute, value in points]

    with lexkey.open(path, engine) as db:
        if with_rollup:
            rollup_in(db)
        return ingest(prepare, readings_in(db).put_many, series, minutes)


def into_duckdb(path, series, minutes):
    """Its times are quickest without a time zone, and its file is smallest without a key."""
    sensors = pa.array(names(series))

    def prepare(points):
        numbers, minutes, values = map(np.array, zip(*points, strict=True))
        times = pa.array(minutes * 60_000_000 + int(START.timestamp()) * 10**6)
        return pa.table(
            [sensors.take(numbers), times.cast(pa.timestamp(AT.unit)), values], [*"stv"]
        )

    def put(rows):
        duck.register("arrived", rows)
        duck.execute(UPSERT)

    path.mkdir()
    with duckdb.connect(path / "duck") as duck:
        duck.execute('CREATE TABLE readings (sensor TEXT, "at" TIMESTAMP, value DOUBLE)')
        return ingest(prepare, put, series, minutes)


def load(directory, contender, series, minutes):
    """Runs in a process of its own, and returns the heap from just before."""
    next(commits(1, 1))
    before, path = memory.heap_of("self"), directory / contender
    into = into_duckdb if contender == "DuckDB" else partial(into_lexkey, engine=contender)
    np.save(directory / "costs", into(path, series=series, minutes=minutes))
    return before


def hourly(readings, _):
    return readings.scan().aggregate(
        "sensor", col("at").bucket(timedelta(hours=1)), value=col("value").mean()
    )


def total(_, table):
    return len(table), round(pc.sum(table["value"]).as_py() or 0, 1)


def reads(directory, engine, points, with_duckdb):
    """Nanoseconds a point for each read, by the name of its row."""
    with ExitStack() as stack:
        shutil.copytree(directory / engine, directory / "compacted")
        stack.callback(shutil.rmtree, directory / "compacted")
        live, compacted = (
            stack.enter_context(lexkey.open(directory / name)) for name in (engine, "compacted")
        )
        compacted.compact()
        runs = {"live": partial(hourly, live["readings"])}
        runs["compacted"] = partial(hourly, compacted["readings"])
        if with_duckdb:
            duck = stack.enter_context(duckdb.connect(directory / "DuckDB" / "duck"))
            runs["DuckDB"] = lambda _: duck.sql(HOURLY).to_arrow_table()
        each = {name: Contender(run, answer=total) for name, run in runs.items()}
        means = race("hourly means", "point", points, each).costs
        scan = live["readings"].scan()
        each = {
            "where": Contender(lambda _: scan.where(col("value") > HOT).to_arrow(), answer=total),
            "whole": Contender(
                lambda _: scan.to_arrow(),
                answer=lambda _, table: total(_, table.filter(pc.field("value") > HOT)),
            ),
        }
        hot = race("hot points", "point", points, each).costs
    return {
        "Hourly means, live, ns": means["live"],
        "... times the time when compacted": means["live"] / means["compacted"],
        "... compacted, times as fast as DuckDB": means.get("DuckDB", np.nan) / means["compacted"],
        f"`value > {HOT:.0f}`, live, ns": hot["where"],
        "... times as fast as a whole scan": hot["whole"] / hot["where"],
    }


def month_of_means(path, engine, series, minutes):
    """Its first 29 days are loaded a day at a time, and the last is streamed as above."""
    temperatures = nycflights("weather.csv")["temp"].drop_null().to_numpy()
    numbers, offsets = np.divmod(np.arange(series * DAY), DAY)
    with lexkey.open(path, engine) as db:
        rollup_in(db)
        for at in (offsets - days * DAY for days in range(29, 0, -1)):
            times = pa.array(at * 60_000_000 + int(START.timestamp()) * 10**6).cast(AT)
            values = temperatures[(at + 257 * numbers) % len(temperatures)]
            columns = pa.array(names(series)).take(numbers), times, values
            readings_in(db).put_arrow(pa.table(columns, ["sensor", "at", "value"]))
    into_lexkey(path, engine, series, minutes)
    with lexkey.open(path) as db:
        runs = {"rows": partial(hourly, db["readings"])}
        runs["rollup"] = lambda _: db["hourly"].scan().to_arrow()
        each = {name: Contender(run, answer=total) for name, run in runs.items()}
        means = race("a month's means", "point", series * (29 * DAY + minutes), each).costs
    return {
        f"A month of hourly means of {series} series, from a rollup, ns": means["rollup"],
        "... times as fast as from the rows": means["rows"] / means["rollup"],
    }


def rollup_costs(directory, engine, series, minutes):
    """Both ingests run here, one after the other, so that they meet the same conditions."""
    costs = []
    for with_rollup in (False, True):
        costs.append(into_lexkey(directory / "again", engine, series, minutes, with_rollup))
        shutil.rmtree(directory / "again")
    seconds, cpu_seconds, _ = costs[1] / costs[0]
    return {
        "Ingest with an hourly rollup, times that without": seconds,
        "... times the CPU": cpu_seconds,
    } | month_of_means(directory / f"{engine} month", engine, min(series, 100), min(minutes, DAY))


def measure(contenders, series, minutes, with_rollup):
    """For each contender, its figures by the name of their row."""
    points, figures = series * minutes, {}
    with scratch() as directory:
        for contender in contenders:
            heap = memory.growth(load, directory, contender, series, minutes)
            seconds, cpu_seconds, written = np.load(directory / "costs.npy")
            figures[contender] = {
                "Ingest, ns": seconds * 1e9 / points,
                "... of CPU, ns": cpu_seconds * 1e9 / points,
                "Written to disk, bytes": written / points,
                "Live files, bytes": disk_bytes(directory / contender) / points,
                "Peak heap of the ingest, MiB in all": heap / 2**20,
            }
        for engine in set(contenders) - {"DuckDB"}:
            figures[engine] |= reads(directory, engine, points, "DuckDB" in contenders)
            if with_rollup:
                figures[engine] |= rollup_costs(directory, engine, series, minutes)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--days", type=float, nargs="+", default=[1, 10])
    everyone = [*ENGINES, "DuckDB"]
    parser.add_argument("--only", choices=everyone, nargs="+", default=everyone)
    parser.add_argument("--rounds", type=int, default=5, help="of each read")
    arguments = parser.parse_args()
    if min(arguments.series, arguments.rounds, min(arguments.days) * DAY) < 1:
        parser.error("it needs at least one series, one minute and one round")
    timing.ROUNDS = arguments.rounds
    for days in arguments.days:
        # A rollup's figures need two more ingests, so they are left out of the long runs.
        figures = measure(arguments.only, arguments.series, round(days * DAY), days <= 1)
        print(f"## {arguments.series:,} series for {days:g} days, per point\n")
        print(f"| | {' | '.join(figures)} |\n|{' --- |' * (len(figures) + 1)}")
        for row in max(figures.values(), key=len):
            cells = [
                f"{each[row]:,.{2 if each[row] < 10 else 0}f}" if row in each else ""
                for each in figures.values()
            ]
            print(f"| {row} | {' | '.join(cells)} |")
        print(flush=True)


if __name__ == "__main__":
    main()
