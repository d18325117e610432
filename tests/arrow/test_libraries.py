"""pandas, polars and DuckDB read scans, and `put_arrow` reads them."""

import math
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

import msgspec
import pytest
from support.stores import require

from lexkey import F32, I8, U64, EncodeError, Fixed

pa = require("pyarrow")
pd = require("pandas")
pl = require("polars")
duckdb = require("duckdb")

NOON = datetime(2025, 1, 1, 12, 0, 0, 1, UTC)
HOUR = timedelta(hours=1)
SERIES = {
    "sensor": ["boiler", "boiler", "pump"],
    "at": [NOON, NOON + HOUR, NOON],
    "value": [71.5, None, -3.0],
}
ROWS = [((sensor, at), value) for sensor, at, value in zip(*SERIES.values(), strict=True)]


@pytest.fixture
def sql():
    # Whatever a query needs is built in, and nothing is to be downloaded.
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        yield connection


def readings_in(db):
    return db.keyspace("readings", key={"sensor": str, "at": datetime}, value=float | None)


def test_pandas_both_ways(db):
    readings, frame = readings_in(db), pd.DataFrame(SERIES)
    readings.put_arrow(frame)
    assert list(readings.scan()) == ROWS
    pd.testing.assert_frame_equal(readings.scan().to_arrow().to_pandas(), frame)
    pd.testing.assert_frame_equal(pd.DataFrame.from_arrow(readings.scan()), frame)


def test_polars_both_ways(db):
    readings, frame = readings_in(db), pl.DataFrame(SERIES)
    readings.put_arrow(frame)
    assert list(readings.scan()) == ROWS
    for scan, expected in [(readings.scan(), frame), (readings.scan("none"), frame.clear())]:
        assert pl.DataFrame(scan).schema == frame.schema
        assert pl.DataFrame(scan).equals(expected)


def test_duckdb_both_ways(db, sql):
    readings = readings_in(db)
    readings.put_arrow(
        sql.sql("""FROM (VALUES
            ('boiler', TIMESTAMPTZ '2025-01-01 12:00:00.000001Z', 71.5),
            ('boiler', TIMESTAMPTZ '2025-01-01 14:00:00.000001+01', NULL),
            ('pump', TIMESTAMPTZ '2025-01-01 12:00:00.000001Z', -3)
        ) AS rows (sensor, "at", value)""")
    )
    assert list(readings.scan()) == ROWS
    scan = readings.scan()  # noqa: F841  DuckDB finds it by name.
    assert sql.sql("FROM scan").types == ["VARCHAR", "TIMESTAMP WITH TIME ZONE", "DOUBLE"]
    for query, expected in {
        "SELECT sensor, count(value) FROM scan GROUP BY ALL": [("boiler", 1), ("pump", 1)],
        "SELECT value FROM scan WHERE sensor = 'pump'": [(-3.0,)],
        "SELECT sensor FROM scan WHERE value IS NULL": [("boiler",)],
        "SELECT count(*) FROM scan a JOIN scan b USING (sensor)": [(5,)],
    }.items():
        assert sorted(sql.sql(query).fetchall()) == expected


@pytest.mark.parametrize("in_transaction", [False, True])
def test_duckdb_streams_from_a_keyspace_into_it(store_on, sql, in_transaction):
    db, count = store_on("lmdb").open(), 40_000
    numbers = db.keyspace("numbers", key={"n": int}, value=int)
    numbers.put_arrow(sql.sql(f"SELECT range AS n, range AS value FROM range({count})"))

    def double():
        sql.register("scan", numbers.scan())
        numbers.put_arrow(sql.sql("SELECT n, 2 * value AS value FROM scan"), batch_size=9000)

    db.transact(double) if in_transaction else double()
    assert pl.DataFrame(numbers.scan())["value"].to_list() == list(range(0, 2 * count, 2))


class Point(msgspec.Struct):
    x: float
    y: int | None


TYPES = {
    "flag": (bool, True),
    "small": (I8, -128),
    "large": (U64, 2**64 - 1),
    "single": (F32, 0.5),
    "double": (float, -math.inf),
    "text": (str, "é\0"),
    "data": (bytes, b"\0\xff"),
    "fixed": (Annotated[bytes, Fixed(2)], b"\0a"),
    "uuid": (UUID, UUID(int=2**127 + 1)),
    "price": (Decimal, Decimal("1.50")),
    "instant": (datetime, NOON),
    "day": (date, date(1969, 12, 31)),
    "span": (timedelta, timedelta(-40, 1, 1)),
    "clock": (time, time(23, 59, 59, 1)),
    "tags": (list[str], ["a", "b"]),
    "counts": (dict[str, int], {"a": 1}),
    "point": (Point, Point(0.5, None)),
    "anything": (Any, {"a": [1]}),
}
Everything = msgspec.defstruct(
    "Everything", [("id", int), *((name, kind | None, None) for name, (kind, _) in TYPES.items())]
)
LIBRARIES = {
    "pandas": lambda scan, _: scan.to_arrow().to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda scan, _: pl.DataFrame(scan),
    "duckdb": lambda scan, sql: sql.from_arrow(scan),
}


@pytest.mark.parametrize("through", LIBRARIES.values(), ids=LIBRARIES)
def test_every_type_comes_back_unchanged(memory_db, sql, through):
    source, target = (memory_db.table(name, Everything, key="id") for name in ("a", "b"))
    records = [Everything(0), Everything(1, *(value for _, value in TYPES.values()))]
    source.put_many(records)
    target.put_arrow(through(source.scan(), sql))
    assert repr(list(target.scan())) == repr(records)


FRAMES = {
    "pandas category": lambda: pd.DataFrame(SERIES).astype({"sensor": "category"}),
    "pandas objects": lambda: pd.DataFrame(SERIES, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(SERIES).convert_dtypes(),
    "pandas index": lambda: pd.DataFrame(SERIES).set_index(["sensor", "at"]),
    "pandas shuffled": lambda: pd.DataFrame(SERIES).iloc[[2, 0, 1]],
    "pandas zone": lambda: pd.DataFrame(SERIES).astype({"at": "datetime64[ns, Asia/Tokyo]"}),
    "polars category": lambda: pl.DataFrame(SERIES).cast({"sensor": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame(SERIES).cast({"sensor": pl.Enum(["pump", "boiler"])}),
    "polars chunks": lambda: pl.concat([pl.DataFrame(SERIES)] * 2, rechunk=False)[2:5],
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_frames_as_people_keep_them(memory_db, make):
    readings = readings_in(memory_db)
    readings.put_arrow(make())
    assert list(readings.scan()) == ROWS


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 7), pd.Index([5, 6])], ids=["range", "list"])
def test_a_named_pandas_index_is_a_column(memory_db, index):
    counts = memory_db.keyspace("counts", key={"id": int}, value=int | None)
    counts.put_arrow(pd.DataFrame({"value": [1, None]}, index.rename("id")))
    assert repr(list(counts.scan())) == "[((5,), 1), ((6,), None)]"


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"id": [1, 2], "value": [0.5, math.nan]}), "column 'value', row 1: .*null"),
        (pd.DataFrame({"id": [1, "2"], "value": [0.5, 0.5]}), "column 'id'"),
        (pd.DataFrame({"id": [2**70], "value": [0.5]}), "column 'id'"),
        (pd.DataFrame([[1, 1, 0.5]], columns=["id", "id", "value"]), "2 columns called 'id'"),
        (pl.DataFrame({"id": [1, None], "value": [0.5, 0.5]}), "column 'id', row 1: .*null"),
        (pl.LazyFrame({"id": [1], "value": [0.5]}), "got a LazyFrame"),
    ],
    ids=["NaN", "mixed", "huge", "repeated", "null", "lazy"],
)
def test_a_frame_that_does_not_fit_is_refused(memory_db, frame, message):
    values = memory_db.keyspace("values", key={"id": int}, value=float)
    with pytest.raises(EncodeError, match=message):
        values.put_arrow(frame)
    assert values.scan().count() == 0


def test_a_pandas_column_that_is_not_needed_may_hold_anything(memory_db):
    values = memory_db.keyspace("values", key={"id": int}, value=float)
    values.put_arrow(pd.DataFrame({"id": [1, 2], "value": [0.5, 1.5], 7: [object(), "a"]}))
    assert dict(values.scan()) == {(1,): 0.5, (2,): 1.5}


def test_a_failed_scan_fails_the_reader(memory_db, sql):
    times = memory_db.keyspace("times", key={"id": int}, value=datetime)
    times[1] = datetime(2025, 1, 1)
    with pytest.raises(Exception, match=r"column 'value'.*no time zone"):
        pl.DataFrame(times.scan())
    with pytest.raises(duckdb.Error, match=r"column 'value'.*no time zone"):
        sql.from_arrow(times.scan()).fetchall()


UNFINISHED = """
import sys, duckdb, lexkey, pyarrow
numbers = lexkey.open(sys.argv[1], sync=False).keyspace("numbers", key={"n": int})
numbers.put_many((n, b"") for n in range(50_000))
scan = numbers.scan()
other = duckdb.connect()
for connection in (duckdb, other):  # On a busy machine it would print one.
    connection.sql("SET enable_progress_bar = false")
stream = pyarrow.RecordBatchReader.from_stream(scan)
query = pyarrow.RecordBatchReader.from_stream(other.sql("SELECT n FROM scan"))
print(duckdb.sql("SELECT n FROM scan LIMIT 1").fetchall(), stream.read_next_batch()["n"][0])
"""


def test_a_program_exits_cleanly_with_streams_unfinished(tmp_path):
    command = [sys.executable, "-c", UNFINISHED, tmp_path / "store"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "[(0,)] 0\n", "")


def test_polars_types_that_arrow_lacks_are_passed_over_or_read(memory_db):
    wide = pl.Series([2**63 + 1], dtype=pl.Int128)
    frame = pl.DataFrame({"id": [1], "value": wide, "wider": wide * wide, "thing": [object()]})
    rows = memory_db.keyspace("rows", key={"id": int}, value=U64)
    rows.put_arrow(frame)
    assert rows[1] == memory_db.table_from("t", frame[:, :3], key="id")[1]["value"] == 2**63 + 1
    with pytest.raises(EncodeError, match="cannot read the data"):
        rows.put_arrow(frame.with_columns(value=pl.Series([2**127 - 1], dtype=pl.Int128)))


def test_duckdb_sees_the_transaction_on_whichever_thread_it_reads(memory_db, sql):
    readings = readings_in(memory_db)
    points = readings.scan()  # noqa: F841
    sql.execute("SET threads = 4")
    for value in range(30):
        with memory_db.transaction():
            readings["boiler", NOON] = value
            assert sql.sql("SELECT sum(value) FROM points").fetchall() == [(value,)]
