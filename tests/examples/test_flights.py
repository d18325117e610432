"""examples/flights.py, and the store that it leaves, against sqlite3 on all 336,776 flights."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from operator import itemgetter

import pytest
from support.examples import run_example
from support.nycflights import records
from support.sql import select, to_sql

COLUMNS = ("carrier", "time_hour", "flight", "origin", "dest", "tailnum", "dep_delay")
KEY = COLUMNS[:3]
ORDERS = {None: KEY, "by_tail": ("tailnum", *KEY), "by_delay": ("dep_delay", *KEY)}
JULY_1, JULY_4 = datetime(2013, 7, 1, tzinfo=UTC), datetime(2013, 7, 4, tzinfo=UTC)
NOON = JULY_1.replace(hour=12)

PRINTED = {
    "Hawaiian Airlines, 1 to 3 July": (
        None,
        {"partition": ("HA",), "lower": JULY_1, "upper": JULY_4, "inclusive": "left"},
    ),
    "Three flights of plane N14228": ("by_tail", {"partition": ("N14228",), "limit": 3}),
    "The three longest delays": ("by_delay", {"lower": 600, "reverse": True, "limit": 3}),
}
QUERIES = [
    (None, {}),
    (None, {"partition": ("AS",), "reverse": True}),
    (None, {"partition": ("UA", NOON)}),
    (None, {"partition": ("UA", NOON), "lower": 500, "inclusive": "neither"}),
    (None, {"partition": ("DL",), "lower": (NOON, 1000), "upper": JULY_4, "reverse": True}),
    (None, {"lower": "F9", "upper": "HA", "inclusive": "right"}),
    (None, {"starts_with": "Y"}),
    (None, {"partition": ("U",)}),
    ("by_tail", {"partition": (None,)}),
    ("by_tail", {"partition": ("N725MQ",), "reverse": True}),
    ("by_tail", {"partition": ("N1422",)}),
    ("by_tail", {"starts_with": "N142"}),
    ("by_tail", {"upper": "N10575"}),
    ("by_delay", {"partition": (None,), "reverse": True}),
    ("by_delay", {"upper": -15}),
    ("by_delay", {"lower": -1, "upper": 1, "inclusive": "neither"}),
    ("by_delay", {"lower": 300, "reverse": True}),
    ("by_delay", {"lower": 5, "upper": -5}),
]


@pytest.fixture(scope="module")
def sql():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(
            "CREATE TABLE flights (carrier, time_hour, flight INT, origin, dest, tailnum,"
            f" dep_delay INT, PRIMARY KEY ({', '.join(KEY)})) WITHOUT ROWID"
        )
        connection.executemany(
            "INSERT INTO flights VALUES (?, CAST(strftime('%s', ?) AS REAL), ?, ?, ?,"
            " nullif(?, 'NA'), nullif(?, 'NA'))",
            map(itemgetter(*COLUMNS), records("flights.csv.zip")),
        )
        yield connection


def expected_lines(sql):
    (early,) = sql.execute("SELECT count(*) FROM flights WHERE dep_delay < 0").fetchone()
    yield from ("Flights: 336,776", "With no tail number: 2,512", "Never left: 8,255")
    yield f"Left early: {early:,}"
    for title, (index, selection) in PRINTED.items():
        yield f"{title}:"
        for carrier, at, flight, origin, dest, tail, delay in select(
            sql, "flights", ORDERS[index], **selection
        ):
            when = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}"
            yield f"  {when} {carrier}{flight} {origin}-{dest} {tail} delay {delay}"


def test_answers_and_queries_equal_sqlites(disk_store, sql, tmp_path):
    arguments = ("--engine", disk_store.engine, "--path", disk_store.location)
    finished = run_example("flights", *arguments, cwd=tmp_path)
    assert finished.stdout.splitlines() == list(expected_lines(sql))
    assert "100%" in finished.stderr

    flights, as_tuple = disk_store.open()["flights"], itemgetter(*COLUMNS)
    for index, selection in QUERIES:
        scan = (flights.index(index) if index else flights).scan(**selection)
        expected = select(sql, "flights", ORDERS[index], **selection)
        assert scan.count() == len(expected), (index, selection)
        for record, row in zip(scan, expected, strict=True):
            assert to_sql(as_tuple(record)) == row, (index, selection)
