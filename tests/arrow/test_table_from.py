"""`table_from` infers a table from a frame, gives the frame back, and fails without a trace."""

import threading
import tracemalloc
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexkey
from lexkey import U8, EncodeError, Index, SchemaError, UniqueViolationError

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
duckdb = pytest.importorskip("duckdb")

NOON = datetime(2025, 1, 2, 12, tzinfo=UTC)
WEATHER = {
    "Station id": [1, 2],
    "Temp (C)": [1.5, None],
    "Sky": ["clear", "rain"],
    "class": [NOON, None],
    'a "b"\\\n': [date(2025, 1, 2), None],
}
RECORDS = [dict(zip(WEATHER, row, strict=True)) for row in zip(*WEATHER.values(), strict=True)]


def types_of(db, name="t"):
    return {field.name: field.type_text for field in db.describe(name).fields}


def test_pandas_with_a_named_index_and_a_categorical(db):
    frame = pd.DataFrame(WEATHER).astype({"Sky": "category"}).set_index("Station id")
    before = frame.copy()
    table = db.table_from("t", frame, key="Station id", indexes={"by_sky": Index("Sky")})
    assert list(table.scan()) == RECORDS
    assert list(table.index("by_sky").scan("rain")) == RECORDS[1:]
    back = table.scan().to_arrow().to_pandas().astype({"Sky": "category"}).set_index("Station id")
    pd.testing.assert_frame_equal(back, before)
    pd.testing.assert_frame_equal(frame, before)
    assert db.check() == []


def test_pandas_with_several_index_levels_and_labels_that_are_no_text(memory_db):
    index = pd.MultiIndex.from_tuples([("a", 1, 0), ("a", 2, 0)], names=["site", "n", None])
    table = memory_db.table_from("t", pd.DataFrame({2024: [5, 6]}, index), key=["site", "n"])
    assert table["a", 2] == {"site": "a", "n": 2, "2024": 6}


def test_polars(memory_db):
    frame = pl.DataFrame(WEATHER, schema_overrides={"Sky": pl.Categorical})
    back = pl.DataFrame(memory_db.table_from("t", frame, key="Station id").scan())
    assert back.cast({"Sky": pl.Categorical}).equals(frame)


def test_duckdb(memory_db):
    connection = duckdb.connect()
    relation = connection.from_arrow(pa.table(WEATHER))
    table = memory_db.table_from("t", relation, key="Station id")
    assert connection.from_arrow(table.scan().to_arrow()).types == relation.types
    assert list(table.scan()) == RECORDS


def of(arrow_type, values, type_text):
    return st.tuples(st.just(arrow_type), st.lists(st.none() | values), st.just(type_text))


AWARE = st.datetimes(timezones=st.just(UTC))
INT8 = st.integers(-128, 127)
COLUMNS = st.one_of(
    of(pa.bool_(), st.booleans(), "bool"),
    of(pa.int8(), INT8, "I8"),
    of(pa.uint64(), st.integers(0, 2**64 - 1), "U64"),
    of(pa.int64(), st.integers(-(2**63), 2**63 - 1), "int"),
    of(pa.float32(), st.floats(width=32, allow_nan=False), "F32"),
    of(pa.float64(), st.floats(allow_nan=False), "float"),
    of(pa.string_view(), st.text(), "str"),
    of(pa.dictionary(pa.int32(), pa.string()), st.sampled_from(["a", ""]), "str"),
    of(pa.binary(), st.binary(), "bytes"),
    of(pa.date32(), st.dates(), "date"),
    of(pa.time64("us"), st.times(), "time"),
    of(pa.duration("us"), st.timedeltas(timedelta(-9999), timedelta(9999)), "timedelta"),
    of(pa.timestamp("us", "UTC"), AWARE, "datetime"),
    of(pa.timestamp("us"), st.datetimes(), "NaiveDatetime"),
    of(pa.decimal128(20, 2), st.decimals(-(10**17), 10**17, places=2), "Decimal"),
    of(pa.list_(pa.int8()), st.lists(st.none() | INT8), "list[I8 | None]"),
    of(pa.struct({"in °C": pa.int8()}), st.fixed_dictionaries({"in °C": st.none() | INT8}), None),
)


@given(column=COLUMNS, name=st.text(min_size=1).filter("id".__ne__))
def test_any_column_keeps_its_name_and_values(column, name):
    arrow_type, values, type_text = column
    data = pa.table(
        {"id": pa.array(range(len(values)), "int64"), name: pa.array(values, arrow_type)}
    )
    with lexkey.open(":memory:") as db:
        table = db.table_from("t", data, key="id")
        assert [record[name] for record in table.scan()] == values
        assert type_text is None or types_of(db) == {"id": "int", name: f"{type_text} | None"}
        assert list(db.table_from("again", table.scan().to_arrow(), key="id").scan()) == list(
            table.scan()
        )


def test_rarer_arrow_types(memory_db):
    data = {
        "raw": [b"a\0"],
        "id": pa.array([UUID(int=7).bytes], pa.uuid()),
        "none": pa.nulls(1),
        "map": pa.array([[("a", time(9))]], pa.map_(pa.string(), pa.time32("s"))),
        "cost": [Decimal("1.50")],
    }
    [record] = memory_db.table_from("t", pa.table(data), key=("raw", "id")).scan()
    assert list(record.values()) == [b"a\0", UUID(int=7), None, {"a": time(9)}, Decimal("1.50")]


def stream(*counts, zone="UTC"):
    """It can be read only once, and has a batch for each count of nanoseconds."""
    schema = pa.schema({"at": pa.timestamp("ns", zone)})
    return pa.RecordBatchReader.from_batches(
        schema, (pa.record_batch([[n]], schema) for n in counts)
    )


@pytest.mark.parametrize("source", [lambda s: s, lambda s: s.read_pandas()], ids=["once", "pandas"])
def test_times_become_nanoseconds_only_where_they_need_it(memory_db, source):
    memory_db.table_from("coarse", source(stream(0, 1000)), key="at")
    memory_db.table_from("naive", source(stream(0, 1000, zone=None)), key="at")
    fine = memory_db.table_from("fine", source(stream(0, 1000, 1001)), key="at")
    found = [types_of(memory_db, name)["at"] for name in ("coarse", "naive", "fine")]
    assert found == ["datetime", "NaiveDatetime", "UnixNanos"]
    assert fine.scan().to_arrow().to_pandas().equals(stream(0, 1000, 1001).read_pandas())


def test_nanoseconds_without_a_zone_are_refused_until_they_have_one_or_are_rounded(memory_db):
    table = stream(0, 1001, zone=None).read_all()
    times = table["at"].combine_chunks()
    nested = [times.dictionary_encode(), pa.ListArray.from_arrays([0, 1, 2], times)]
    frame, polars = table.to_pandas(), pl.DataFrame(table)
    for data in [table, frame, polars, *(pa.table({"at": each}) for each in nested)]:
        with pytest.raises(EncodeError, match=r"'at' has nanoseconds but no time zone.*localize"):
            memory_db.table_from("t", data, key="at")
    assert memory_db.names() == []
    ways = {
        "pandas": frame.assign(at=frame["at"].dt.tz_localize("Etc/GMT-1")),
        "polars": polars.with_columns(pl.col("at").dt.replace_time_zone("Etc/GMT-1")),
        "rounded": frame.assign(at=frame["at"].dt.round("us")),
    }
    stored = [list(memory_db.table_from(*way, key="at").scan().iter_keys()) for way in ways.items()]
    assert stored[0] == stored[1] == [(-3600 * 10**9,), (-3600 * 10**9 + 1001,)]
    assert stored[2][1] == (datetime(1970, 1, 1, microsecond=1),)


def test_types_take_the_place_of_those_inferred(memory_db):
    memory_db.table_from("t", pa.table({"id": [1], "n": [2.0]}), key="id", types={"n": U8})
    assert types_of(memory_db) == {"id": "int", "n": "U8 | None"}


def test_dicts_need_their_types(memory_db):
    rows = [{"id": 1, "n": None}]
    with pytest.raises(EncodeError, match="dicts together with types="):
        memory_db.table_from("t", rows, key="id")
    table = memory_db.table_from("t", iter(rows), key="id", types={"id": int, "n": str})
    assert list(table.scan()) == rows


@pytest.mark.parametrize("packed", [None, True], ids=["unpacked", "packed"])
def test_a_repeated_key_is_shown_and_leaves_no_table(db, packed):
    if packed:
        pytest.importorskip("pcodec")
    data = pa.table({"id": [*range(10_500), 77]})
    with pytest.raises(UniqueViolationError, match=r"the key \(77,\)") as caught:
        db.table_from("t", data, key="id", packed=packed)
    assert (caught.value.row, caught.value.index) == (10_500, None)
    assert db.names() == [] and db.check() == []
    assert db.table_from("t", data[-1:], key="id").scan().count() == 1


@pytest.mark.parametrize(("choice", "kept"), [("replace", 2), ("ignore", 1)])
def test_on_conflict(memory_db, choice, kept):
    data = pa.table({"id": [7, 7], "n": [1, 2]})
    assert memory_db.table_from("t", data, key="id", on_conflict=choice)[7]["n"] == kept


@pytest.mark.parametrize(
    ("data", "options", "error", "cause"),
    [
        (pa.table({"id": [1, None]}), {}, EncodeError, "column 'id', row 1"),
        (pa.table({"ID": [1]}), {}, SchemaError, r"key names 'id', but the data has \('ID',\)"),
        (pa.table([[1], [2]], ["id", "id"]), {}, EncodeError, "two columns called 'id'"),
        (pa.table({"id": [[1]]}), {}, SchemaError, "a key cannot hold"),
        (pa.table({"id": [1]}), {"types": {"x": int}}, SchemaError, "types names 'x'"),
        (pa.table({"id": [1]}), {"indexes": {"i": Index("x")}}, SchemaError, "'x'"),
        (pd.DataFrame({"id": [1, 2], "x": [1, "a"]}), {}, EncodeError, "column 'x'"),
        (
            pd.DataFrame({"id": [1], "x": pd.period_range("2025", periods=1)}),
            {},
            SchemaError,
            "'x'",
        ),
        (
            pa.table({"id": [1, 2], "x": [5, 5]}),
            {"indexes": {"i": Index("x", unique=True)}},
            UniqueViolationError,
            "x=5",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_refusal_names_its_cause_and_leaves_no_table(memory_db, data, options, error, cause):
    with pytest.raises(error, match=cause):
        memory_db.table_from("t", data, key="id", **options)
    assert memory_db.names() == []


def test_a_packed_table_is_packed_whole(memory_db):
    pytest.importorskip("pcodec")
    data = pa.table({"group": [n // 50 for n in range(500)], "n": range(500), "x": [0.5] * 500})
    for name, packed in (("plain", None), ("packed", True)):
        table = memory_db.table_from(name, data, key=("group", "n"), packed=packed)
        assert list(table.scan()) == data.to_pylist()
    assert memory_db.usage()["packed"].bytes < memory_db.usage()["plain"].bytes / 3


def test_a_name_that_exists_is_left_alone(memory_db):
    table = memory_db.table_from("t", pa.table({"id": [1]}), key="id")
    with pytest.raises(SchemaError, match="exists already"):
        memory_db.table_from("t", pa.table({"id": [2]}), key="id")
    assert list(table.scan()) == [{"id": 1}]


def test_another_thread_sees_the_table_whole_or_not_at_all(db):
    seen = []

    def rows():
        yield from ({"id": n} for n in range(10_500))
        looking = threading.Thread(target=lambda: seen.append(db.names()))
        looking.start()
        looking.join()

    assert db.table_from("t", rows(), key="id", types={"id": int}).scan().count() == 10_500
    assert seen == [[]]


def test_large_records_are_not_all_held_at_once(store_on):
    rows = ({"id": n, "data": bytes(1 << 17)} for n in range(1000))
    db = store_on("lmdb").open(sync=False)
    tracemalloc.start()
    try:
        db.table_from("t", rows, key="id", types={"id": int, "data": bytes})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1000 * (1 << 17) / 2


def test_it_joins_a_transaction(memory_db):
    with pytest.raises(ZeroDivisionError), memory_db.transaction():
        assert memory_db.table_from("t", pa.table({"id": [1]}), key="id")[1] == {"id": 1}
        raise ZeroDivisionError
    assert memory_db.names() == []
