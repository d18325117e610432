"""A time series: (str, datetime) keys and float values."""

import random
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from peers import ENGINES, insert_many, new_lexkey, new_sqlite
from timing import Contender, race

SCHEMA = """CREATE TABLE series (
    sensor TEXT, at REAL, value REAL, PRIMARY KEY (sensor, at)
) WITHOUT ROWID"""


class Lexkey:
    def __init__(self, db):
        self.rows = db.keyspace("series", key={"sensor": str, "at": datetime}, value=float)
        self.put_many = self.rows.put_many

    def scan(self, sensor):
        return list(self.rows.scan(sensor))


class Sqlite:
    """SQLite has no type for times. Unix seconds are the fastest to convert both ways."""

    def __init__(self, connection):
        self.connection = connection

    def put_many(self, pairs):
        rows = [(sensor, at.timestamp(), value) for (sensor, at), value in pairs]
        insert_many(self.connection, "series", rows)

    def scan(self, sensor):
        query, convert = "SELECT * FROM series WHERE sensor = ? ORDER BY at", datetime.fromtimestamp
        rows = self.connection.execute(query, (sensor,))
        return [((sensor, convert(at, UTC)), value) for sensor, at, value in rows]


@contextmanager
def new_series(name):
    with new_sqlite(SCHEMA) if name == "sqlite3" else new_lexkey(name) as opened:
        yield (Sqlite if name == "sqlite3" else Lexkey)(opened)


def results(rows):
    chance, start = random.Random(0), datetime(2025, 1, 1, tzinfo=UTC)
    sensors = [f"sensor-{n}" for n in range(10)]
    pairs = [
        ((sensor, start + timedelta(minutes=minute)), chance.random())
        for sensor in sensors
        for minute in range(rows // 10)
    ]

    def contents(series, *_):
        return [series.scan(sensor) for sensor in sensors]

    def scan_all(series, _):
        for sensor in sensors:
            series.scan(sensor)

    names = (*ENGINES, "sqlite3")
    loads = {
        name: Contender(lambda series: series.put_many(pairs), partial(new_series, name), contents)
        for name in names
    }
    yield race("time series put_many", "row", len(pairs), loads)
    with ExitStack() as stack:
        scans = {}
        for name in names:
            series = stack.enter_context(new_series(name))
            series.put_many(pairs)
            scans[name] = Contender(partial(scan_all, series), answer=partial(contents, series))
        yield race("time series scan", "row", len(pairs), scans)
