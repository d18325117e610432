"""Parquet as pandas, polars, DuckDB and Spark write it: files, and folders of them."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from cli.command import run
from support.stores import require

import lexkey

NOON = datetime(2025, 1, 2, 12, tzinfo=UTC)


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    require("pyarrow")
    monkeypatch.chdir(tmp_path)


def write(file, options=None, **columns):
    table = require("pyarrow").table(columns)
    require("pyarrow.parquet").write_table(table, file, **options or {})


def stored():
    with lexkey.open("store") as db:
        return list(db["t"].scan())


def created(file, *options):
    """The rows of a new table, which the same file then loads again without a change."""
    loaded = run("load", "store", "t", file, "--create", "--key", "id", *options)
    assert loaded.status == 0, loaded.err
    rows = stored()
    assert f"{len(rows)} of them replaced" in run("load", "store", "t", file, *options).err
    assert stored() == rows
    return rows


@pytest.mark.parametrize("ids", [[1, 2, 3], [30, 20, 10], [1, 2, 4]], ids=str)
def test_a_pandas_index_whether_or_not_it_is_evenly_spaced(ids):
    frame = require("pandas").DataFrame({"id": ids, "value": [5, 6, 7]})
    frame.set_index("id").to_parquet("a.parquet")
    with lexkey.open("store") as db:
        db.keyspace("t", key={"id": int}, value=int)
    assert run("load", "store", "t", "a.parquet", "--batch-size", 2).status == 0
    assert dict(stored()) == {(ids[n],): 5 + n for n in range(3)}


def test_pandas_with_a_range_index_categories_and_nullable_types():
    pd = require("pandas")
    columns = {
        "kind": pd.Categorical(["a", None]),
        "n": pd.array([None, 2**60], "Int64"),
        "at": pd.to_datetime([NOON, None], utc=True).tz_convert("Asia/Tokyo").as_unit("ns"),
    }
    pd.DataFrame(columns, pd.RangeIndex(5, 7, name="id")).to_parquet("a.parquet")
    assert created("a.parquet") == [
        {"id": 5, "kind": "a", "n": None, "at": NOON},
        {"id": 6, "kind": None, "n": 2**60, "at": None},
    ]


def test_polars():
    pl = require("polars")
    row = {"id": 1, "kind": "a", "size": "S", "cost": Decimal("1.50"), "xs": [1, 2], "gap": None}
    kinds = {"kind": pl.Categorical, "size": pl.Enum(["S", "L"]), "xs": pl.Array(pl.Int8, 2)}
    pl.DataFrame([row], schema_overrides=kinds).write_parquet("a.parquet")
    assert created("a.parquet") == [row]


def test_duckdb():
    require("duckdb").sql(f"""
        copy (select 1 as id, uuid '{UUID(int=7)}' as u, interval '2 days 3 seconds' as span,
              timestamptz '2025-01-02 12:00:00Z' as "at", 1.50 as cost, map {{'a': 1}} as m,
              {{'x': 1}} as s) to 'a.parquet'
    """)
    expected = {"id": 1, "u": UUID(int=7), "span": timedelta(2, 3), "at": NOON}
    assert created("a.parquet") == [
        expected | {"cost": Decimal("1.5"), "m": {"a": 1}, "s": {"x": 1}}
    ]


SPARK = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def test_sparks_folder_with_its_notes_and_timestamps(tmp_path):
    (tmp_path / "out").mkdir()
    never = datetime(9999, 12, 31, tzinfo=UTC)
    write("out/part-00000.snappy.parquet", SPARK, id=[1], at=[NOON])
    write("out/part-00001.snappy.parquet", SPARK, id=[2], at=[never])
    for note in ("_SUCCESS", ".part-00000.snappy.parquet.crc"):
        (tmp_path / "out" / note).touch()
    assert created("out") == [{"id": 1, "at": NOON}, {"id": 2, "at": never}]


def test_old_timestamps_keep_their_nanoseconds():
    pa = require("pyarrow")
    write("a.parquet", SPARK, id=[1], at=pa.array([1001], pa.timestamp("ns")))
    assert created("a.parquet") == [{"id": 1, "at": 1001}]


@pytest.mark.parametrize("writer", ["pandas", "polars", "duckdb"])
def test_the_names_of_folders_are_columns(writer):
    rows = [
        {"id": 1, "code": "007", "day": date(2025, 1, 2), "place": "a/b c"},
        {"id": 2, "code": "12", "day": date(2025, 1, 3), "place": None},
        {"id": 3, "code": "12", "day": date(2025, 1, 3), "place": "NA"},
    ]
    table, by = require("pyarrow").Table.from_pylist(rows), ["code", "day", "place"]
    if writer == "pandas":
        table.to_pandas().to_parquet("out", partition_cols=by)
    elif writer == "polars":
        require("polars").from_arrow(table).write_parquet("out", partition_by=by)
    else:
        require("duckdb").from_arrow(table).write_parquet("out", partition_by=by)
    assert created("out") == rows


def test_files_whose_columns_grew(tmp_path):
    (tmp_path / "out").mkdir()
    write("out/1.parquet", id=[1], n=[1])
    write("out/2.parquet", id=[2], n=[0.5], note=["new"])
    assert created("out") == [{"id": 1, "n": 1, "note": None}, {"id": 2, "n": 0.5, "note": "new"}]


def test_a_refusal_names_the_file_of_a_folder(tmp_path):
    (tmp_path / "out").mkdir()
    write("out/1.parquet", id=[1, 2])
    write("out/2.parquet", id=[3, 1])
    error = run("load", "store", "t", "out", "--create", "--key", "id").error
    assert error.startswith("out/2.parquet: row 2: ")
    (tmp_path / "out" / "_delta_log").mkdir()
    assert "Delta table" in run("load", "store", "t", "out", "--create", "--key", "id").error


def test_times_without_a_zone_need_one_for_an_aware_field():
    write("a.parquet", id=[1], value=[datetime(2025, 1, 2, 13)])
    with lexkey.open("store") as db:
        db.keyspace("t", key={"id": int}, value=datetime)
    assert "--timezone" in run("load", "store", "t", "a.parquet").error
    assert run("load", "store", "t", "a.parquet", "--timezone", "Europe/Paris").status == 0
    assert stored() == [((1,), NOON)]
