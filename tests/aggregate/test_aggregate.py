"""`Scan.aggregate`: real data against DuckDB, exact sums, and what it refuses."""

import decimal
import math
import statistics
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from itertools import islice
from typing import Annotated

import msgspec
import pytest
from support.concurrency import on_another_thread
from support.nycflights import records
from support.stores import require

import lexkey
from lexkey import U64, EncodeError, NaiveDatetime, SchemaError, UnixNanos, col

pa = require("pyarrow")
duckdb = require("duckdb")

NEW_YORK = "America/New_York"
HOUR = timedelta(hours=1)
IN_SQL = {
    "count": "count({})",
    "sum": "sum({})",
    "mean": "avg({})",
    "min": "min({})",
    "max": "max({})",
    "first": "first({0} ORDER BY place) FILTER ({0} IS NOT NULL)",
    "last": "last({0} ORDER BY place) FILTER ({0} IS NOT NULL)",
    "std": "CASE WHEN count({0}) < 2 THEN NULL WHEN isnan(max({0})::DOUBLE) THEN 'nan' "
    "ELSE stddev_samp({0}) FILTER (isfinite({0}::DOUBLE)) END",  # It refuses NaN.
    "quantile": "quantile_cont({}, 0.95)",
}


class Weather(msgspec.Struct):
    origin: str
    at: datetime
    temp: float | None
    wind_dir: int | None
    wind_gust: float | None


class Flight(msgspec.Struct):
    number: int
    at: datetime
    carrier: str
    tailnum: str | None
    dep_delay: int | None


def rows_of(record, source):
    for number, row in enumerate(source):
        row = {name: None if text in ("NA", "") else text for name, text in row.items()}
        yield msgspec.convert(
            row | {"at": row["time_hour"], "number": number}, record, strict=False
        )


@pytest.fixture(scope="module")
def nyc():
    with lexkey.open(":memory:") as db:
        weather = db.table("weather", Weather, key=("origin", "at"))
        weather.put_many(rows_of(Weather, records("weather.csv")))
        flights = db.table("flights", Flight, key="number")
        flights.put_many(rows_of(Flight, islice(records("flights.csv.zip"), 0, None, 5)))
        yield {"weather": weather, "flights": flights}


def comparable(column):
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    return column.to_pylist()


def assert_equals_duckdb(scan, groups, field):
    """`groups` pairs each of our groups with its SQL."""
    source = scan.to_arrow()
    source = source.append_column("place", pa.array(range(len(source)), pa.int64()))
    measures = {name: getattr(col(field), name)(*[0.95] * (name == "quantile")) for name in IN_SQL}
    found = scan.aggregate(*(ours for ours, _ in groups), **measures)
    columns = [*(sql for _, sql in groups), *(sql.format(field) for sql in IN_SQL.values())]
    if any(not isinstance(ours, str) for ours, _ in groups):
        columns = [sql.replace("ORDER BY place", 'ORDER BY "at", place') for sql in columns]
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as sql:
        sql.execute("SET TimeZone = 'UTC'")
        query = f"SELECT {', '.join(columns)} FROM source GROUP BY ALL ORDER BY ALL"
        expected = pa.table(sql.sql(query))
    for name, theirs in zip(found.column_names, expected.columns, strict=True):
        values = comparable(theirs)
        if pa.types.is_floating(theirs.type):
            values = [
                each and pytest.approx(each, rel=1e-12, abs=1e-12, nan_ok=True) for each in values
            ]
        assert comparable(found[name]) == values, name
    return found


def bucket(every, tz=None):
    if isinstance(every, str):
        sql = f"""date_trunc('{every}', "at" AT TIME ZONE '{tz or "UTC"}')"""
        sql += f" AT TIME ZONE '{tz or 'UTC'}'"
    else:
        zone = f", '{tz}'" if tz else ""
        length = f"{every.days} days {every.seconds} seconds"
        sql = f"""time_bucket(INTERVAL '{length}', "at"{zone})"""
    return col("at").bucket(every, tz), sql


def by(name):
    return name, name


@pytest.mark.parametrize(
    ("name", "groups", "field"),
    [
        ("weather", [by("origin"), bucket("day", NEW_YORK)], "temp"),
        ("weather", [bucket(HOUR, NEW_YORK)], "wind_dir"),
        ("weather", [bucket(timedelta(days=3), NEW_YORK)], "temp"),
        ("weather", [bucket(7 * HOUR)], "wind_gust"),
        ("weather", [bucket("week", NEW_YORK), by("origin")], "wind_gust"),
        ("weather", [bucket("month", NEW_YORK), by("wind_dir")], "temp"),
        ("weather", [bucket("year")], "temp"),
        ("flights", [by("carrier"), bucket("day", NEW_YORK)], "dep_delay"),
        ("flights", [by("tailnum")], "dep_delay"),
        ("flights", [], "dep_delay"),
    ],
)
def test_real_data_equals_duckdb(nyc, name, groups, field):
    assert_equals_duckdb(nyc[name].scan(), groups, field)


def test_first_and_last_follow_a_reversed_scan(nyc):
    assert_equals_duckdb(nyc["weather"].scan(reverse=True), [by("origin")], "wind_gust")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("time", [datetime, lexkey.Desc[datetime]], ids=["asc", "desc"])
def test_first_and_last_of_a_bucket_are_the_earliest_and_latest(memory_db, time, reverse, packed):
    key, value = {"desk": str, "at": time}, col("value")
    prices = memory_db.keyspace("prices", key=key, value=int | None, packed=packed)
    midnight = datetime(2025, 1, 1, tzinfo=UTC)
    prices.put_many((("ba"[n % 2], midnight + n * HOUR), n or None) for n in range(47))
    memory_db.compact()
    scan, day = prices.scan(reverse=reverse), col("at").bucket("day")
    found = scan.aggregate(day, open=value.first(), close=value.last())
    assert (found["open"].to_pylist(), found["close"].to_pylist()) == ([1, 24], [23, 46])
    found = scan.aggregate("desk", day, open=value.first())
    assert found["open"].to_pylist() == [1, 25, 2, 24]


def test_a_mean_that_is_huge_beside_the_spread_costs_no_precision(nyc, memory_db, monkeypatch):
    monkeypatch.setattr("lexkey.aggregate.aggregation.STEP_ROWS", 100)
    values = [1e12 + (row.temp or 0) for row in nyc["weather"].scan("JFK")]
    scan, value = scan_of(memory_db, float, values), col("value")
    [found] = scan.aggregate(std=value.std(), median=value.quantile(0.5)).to_pylist()
    source = scan.to_arrow()
    theirs = duckdb.from_arrow(source).aggregate("stddev_samp(value), median(value)").fetchall()[0]
    assert found["std"] == pytest.approx(statistics.stdev(values), rel=1e-13)
    assert (found["std"], found["median"]) == (pytest.approx(theirs[0], rel=1e-4), theirs[1])


def test_only_the_rows_that_the_scan_yields_are_measured(nyc):
    weather = nyc["weather"]
    for scan in [
        (weather.scan().where(col("wind_dir") >= 350, col("origin") != "JFK")),
        (weather.scan(limit=700).where(col("wind_gust") > 20.0)),
        (weather.scan().where(lambda row: row.at.month == 3)),
        (weather.scan().latest(per="origin")),
    ]:
        assert_equals_duckdb(scan, [by("origin"), bucket("week", NEW_YORK)], "temp")
        assert scan.aggregate(rows=col("at").count()).to_pylist() == [{"rows": len(list(scan))}]


def test_the_days_on_which_the_clocks_change_have_23_and_25_hours(memory_db):
    hours = memory_db.keyspace("hours", key={"at": datetime}, value=int)
    hours.put_many((datetime(2013, 1, 1, 5, tzinfo=UTC) + n * HOUR, 1) for n in range(365 * 24))
    days = hours.scan().aggregate(col("at").bucket("day", NEW_YORK), hours=col("value").sum())
    unusual = {day["at"].date(): day["hours"] for day in days.to_pylist() if day["hours"] != 24}
    assert (len(days), unusual) == (365, {date(2013, 3, 10): 23, date(2013, 11, 3): 25})


@pytest.mark.parametrize("groups", [[], [by("origin"), bucket("month", NEW_YORK)]])
def test_no_rows_equal_duckdb(nyc, groups):
    found = assert_equals_duckdb(nyc["weather"].scan("nowhere"), groups, "temp")
    assert len(found) == (0 if groups else 1)
    assert found["mean"].type == pa.float64()


def test_times_before_1970_nan_and_none_equal_duckdb(db):
    readings = db.keyspace("readings", key={"at": datetime}, value=float | None)
    start, values = datetime(1968, 12, 1, tzinfo=UTC), [1.5, None, -2.0, -0.0, math.nan, 0.0, 4.0]
    readings.put_many(((start + 31 * HOUR * n,), values[n % 7]) for n in range(400))
    for every in (5 * HOUR, "day", "week", "month", "year"):
        assert_equals_duckdb(readings.scan(), [bucket(every)], "value")
    assert_equals_duckdb(readings.scan(), [bucket("month", NEW_YORK)], "value")
    assert_equals_duckdb(readings.scan(), [by("value")], "value")


def scan_of(db, kind, values):
    numbered = db.keyspace("values", key={"n": int}, value=kind)
    numbered.put_many(((n,), value) for n, value in enumerate(values))
    return numbered.scan()


@pytest.mark.parametrize(
    ("kind", "values", "total", "arrow"),
    [
        (int, [2**63 - 1, 1, -2], 2**63 - 2, "int64"),
        (int, [-(2**63)] * 5, -5 * 2**63, "decimal128(38, 0)"),
        (U64, [2**64 - 1] * 5, 5 * (2**64 - 1), "decimal128(38, 0)"),
        (bool, [True, False, True], 2, "int64"),
        (timedelta, [HOUR, -3 * HOUR], -2 * HOUR, "duration[us]"),
        (Decimal, [Decimal("0.10")] * 3, Decimal("0.30"), "decimal128(38, 2)"),
        (Decimal, [Decimal("1E+40"), Decimal(1)], 10**40 + 1, "decimal256(76, 0)"),
        (Decimal, [Decimal("1E+80"), Decimal(1)], str(10**80 + 1), "large_string"),
        (Decimal, [Decimal("NaN"), Decimal(1)], "NaN", "large_string"),
    ],
)
def test_sums_are_exact_in_any_decimal_context(memory_db, kind, values, total, arrow):
    scan = scan_of(memory_db, kind, values)
    with decimal.localcontext(prec=1, traps=[decimal.Inexact, decimal.Rounded]):
        found = scan.aggregate(total=col("value").sum())["total"]
    assert (found.to_pylist(), str(found.type)) == ([total], arrow)


def test_the_measures_of_durations_are_durations(memory_db):
    scan, value = (
        scan_of(memory_db, timedelta | None, [HOUR, None, 3 * HOUR, 2 * HOUR]),
        col("value"),
    )
    found = scan.aggregate(mean=value.mean(), std=value.std(), low=value.quantile(0.25))
    assert found.to_pylist() == [{"mean": 2 * HOUR, "std": HOUR, "low": 1.5 * HOUR}]


def test_one_row_is_each_of_its_quantiles_and_has_no_deviation(memory_db):
    scan, value = scan_of(memory_db, float | None, [None, 2.5]), col("value")
    found = scan.aggregate(std=value.std(), low=value.quantile(0), high=value.quantile(1))
    assert found.to_pylist() == [{"std": None, "low": 2.5, "high": 2.5}]


def test_a_nested_field_has_a_count_a_first_and_a_last(memory_db):
    scan, value = scan_of(memory_db, list[int] | None, [None, [1], [2, 3], None]), col("value")
    found = scan.aggregate(rows=value.count(), first=value.first(), last=value.last())
    assert found.to_pylist() == [{"rows": 2, "first": [1], "last": [2, 3]}]


Naive = Annotated[datetime, msgspec.Meta(tz=False)]


@pytest.mark.parametrize(
    ("kind", "value", "every", "start"),
    [
        (date, date(1969, 12, 31), "week", date(1969, 12, 29)),
        (date, date(1, 12, 31), "year", date.min),
        (date, date.max, "month", date(9999, 12, 1)),
        (date, date(2000, 1, 2), timedelta(days=10), date(1999, 12, 24)),
        (Naive, datetime(1969, 12, 31, 23, 59), HOUR, datetime(1969, 12, 31, 23)),
        (Naive, datetime.max, "year", datetime(9999, 1, 1)),
    ],
)
def test_dates_and_naive_times_keep_their_type(memory_db, kind, value, every, start):
    found = scan_of(memory_db, kind | None, [None, value]).aggregate(col("value").bucket(every))
    assert found["value"].to_pylist() == [start, None]


def test_a_bucket_is_shown_in_its_zone(nyc):
    days = nyc["weather"].scan("JFK").aggregate(col("at").bucket("day", NEW_YORK))["at"]
    assert days[0].as_py().isoformat() == "2013-01-01T00:00:00-05:00"


@pytest.mark.parametrize(
    ("kind", "by", "measure", "message"),
    [
        (str, None, "sum", r"cannot take the sum of 'value' \(large_string\): only numbers"),
        (datetime, None, "mean", "only numbers"),
        (list[int], None, "max", "no order"),
        (int | str, "value", "count", "cannot group by 'value'.*no order"),
        (Decimal, col("value").bucket("day"), "count", r"\(Decimal\): only times and dates"),
        (date, col("value").bucket(HOUR), "count", "whole days"),
        (date, col("value").bucket("day", NEW_YORK), "count", "no time zone"),
        (Naive, col("value").bucket("day", NEW_YORK), "count", "no time zone"),
    ],
)
def test_a_misfit_is_refused_even_without_rows(memory_db, kind, by, measure, message):
    scan, groups = scan_of(memory_db, kind, []), [] if by is None else [by]
    with pytest.raises(EncodeError, match=message):
        scan.aggregate(*groups, result=getattr(col("value"), measure)())


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (Decimal, [Decimal("1E+999999999"), Decimal(1)], "more than 10,000 digits"),
        (timedelta, [timedelta(days=10**8)] * 2, "outside the range"),
    ],
)
def test_a_sum_that_cannot_be_exact_is_refused(memory_db, kind, values, message):
    with pytest.raises(EncodeError, match=message):
        scan_of(memory_db, kind, values).aggregate(total=col("value").sum())


def test_a_length_may_be_given_in_words():
    words = {"hour": 3600, "15min": 900, "30s": 30, "6h": 21600, "7d": 604800, "2 days": 172800}
    for word, seconds in words.items():
        assert col("at").bucket(word) == col("at").bucket(timedelta(seconds=seconds))


def test_bad_arguments_are_refused(memory_db):
    scan = scan_of(memory_db, int, [1])
    for q in (95, -0.1, math.nan, "0.5", True, None):
        with pytest.raises(EncodeError, match="from 0 to 1"):
            col("value").quantile(q)
    for every in ("5m", "0s", "ss", "100001d", 60, timedelta(0), -HOUR, timedelta.max, None):
        with pytest.raises(EncodeError, match="a bucket is"):
            col("at").bucket(every)
    for zone in ("Nowhere/Land", "", "America", "../x", 5):
        with pytest.raises(EncodeError, match="time zone"):
            col("at").bucket("day", zone)
    with pytest.raises(EncodeError, match="two columns named 'n'"):
        scan.aggregate("n", n=col("value").sum())
    with pytest.raises(EncodeError, match="a group or a measure"):
        scan.aggregate()
    with pytest.raises(EncodeError, match="must be a measure"):
        scan.aggregate(total="value")


class Status(Enum):
    OPEN = "open"
    CLOSED = "closed"


class Level(IntEnum):
    HIGH = 10
    LOW = 9


@pytest.mark.parametrize(
    ("kind", "values", "shown"),
    [
        (Status, [Status.CLOSED, Status.OPEN], ["closed", "open"]),
        (Level, [Level.LOW, Level.HIGH], [9, 10]),
        (Decimal, [Decimal("9.5"), Decimal(10)], [Decimal("9.5"), 10]),
        (NaiveDatetime, [datetime.min, datetime.max], [datetime.min, datetime.max]),
    ],
)
def test_keys_of_any_type_group_and_compare_in_their_order(memory_db, kind, values, shown):
    rows = memory_db.keyspace("rows", key={"n": int, "of": kind}, value=int)
    rows.put_many(((n, value), n) for n in (1, 2) for value in values)
    scan = rows.scan(reverse=True)
    totals = scan.aggregate("of", total=col("value").sum())
    assert totals.to_pydict() == {"of": shown, "total": [3, 3]}
    ends = scan.aggregate(least=col("of").min(), greatest=col("of").max())
    assert list(ends.to_pylist()[0].values()) == shown


def test_buckets_of_nanoseconds_round_down_before_1970_too(memory_db):
    ticks = memory_db.keyspace("ticks", key={"at": UnixNanos}, value=int)
    ticks.put_many((at, 1) for at in (-1001, -1000, -1, 0, 999, 1000))
    found = ticks.scan().aggregate(col("at").bucket(timedelta.resolution), n=col("value").sum())
    assert found["at"].type == pa.timestamp("ns", "UTC")
    assert (comparable(found["at"]), comparable(found["n"])) == (
        [-2000, -1000, 0, 1000],
        [1, 2, 2, 1],
    )


def test_an_aggregate_reads_its_own_moment_and_definition(db):
    numbers = db.keyspace("numbers", key={"n": int}, value=int)
    numbers.put_many({1: 1, 2: 2})

    def total():
        return numbers.scan().aggregate(total=col("value").sum())["total"][0].as_py()

    def replace():
        db.drop("numbers")
        db.keyspace("numbers", key={"n": str}, value=float)["one"] = 0.5

    with db.transaction():
        numbers[3] = 4
        assert (total(), on_another_thread(total)) == (7, 3)
    with db.snapshot():
        on_another_thread(replace)
        assert total() == 7
    with pytest.raises(SchemaError):
        total()
