"""Downsampling: the hourly mean of each of 100 series, which have a point a minute."""

import random
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

from peers import ENGINES
from series import new_series
from timing import Contender, race

from lexkey import col

# Of the ways to round a time down, integer division is SQLite's fastest.
QUERY = """SELECT sensor, CAST(at AS INTEGER) / 3600 * 3600 AS hour, avg(value)
    FROM series GROUP BY sensor, hour ORDER BY sensor, hour"""


def _ours(series, _):
    hour = col("at").bucket(timedelta(hours=1))
    return series.rows.scan().aggregate("sensor", hour, mean=col("value").mean())


def _our_answer(_, table):
    return [(row["sensor"], int(row["at"].timestamp()), row["mean"]) for row in table.to_pylist()]


def _sqlite(series, _):
    return series.connection.execute(QUERY).fetchall()


def results(rows):
    chance, start = random.Random(0), datetime(2025, 1, 1, tzinfo=UTC)
    # Eighths add up exactly in any order, so the answers can be compared.
    pairs = [
        ((f"sensor-{n:03}", start + timedelta(minutes=minute)), chance.randrange(400) / 8)
        for n in range(100)
        for minute in range(rows // 100)
    ]
    with ExitStack() as stack:
        contenders = {}
        for name in (*ENGINES, "sqlite3"):
            series = stack.enter_context(new_series(name))
            series.put_many(pairs)
            if name == "sqlite3":
                contenders[name] = Contender(partial(_sqlite, series))
            else:
                contenders[name] = Contender(partial(_ours, series), answer=_our_answer)
        yield race("hourly mean", "row", len(pairs), contenders)
