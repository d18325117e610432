"""Parquet files that other programs read and write, and bad ones."""

import sys
from datetime import datetime

import pytest
from cli.command import run
from cli.shop import day
from support.stores import require

import lexkey
from lexkey import F32, U8


@pytest.fixture
def file(tmp_path):
    return tmp_path / "rows.PARQUET"


@pytest.fixture
def counts(prepared):
    return prepared(lambda db: db.keyspace("k", key={"name": str}, value=U8))


def write(file, **columns):
    require("pyarrow.parquet").write_table(require("pyarrow").table(columns), file)


def test_polars_reads_a_dump(shop, file):
    require("pyarrow")
    assert run("dump", shop, "readings", file).err == f"Dumped 6 rows to {file}, as Parquet.\n"
    assert require("polars").read_parquet(file).to_dicts() == [
        {"tenant": tenant, "at": day(n), "value": n / 2}
        for tenant in ("acme", "acme2")
        for n in (1, 2, 3)
    ]


def test_a_file_from_pandas_with_row_labels_and_nanosecond_times(prepared, file):
    require("pyarrow")
    store = prepared(lambda db: db.keyspace("k", key={"at": datetime}, value=int | None))
    frame = require("pandas").DataFrame({"value": [7, None], "at": [day(1), day(2)]}, ["a", "b"])
    frame.astype({"at": "datetime64[ns, UTC]"}).to_parquet(file)
    assert run("load", store, "k", file).err == "Loaded 2 rows into k.\n"
    with lexkey.open(store) as db:
        assert dict(db["k"].scan()) == {(day(1),): 7, (day(2),): None}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({}, "row 1: field 'value': it is missing"),
        ({"value": [1, 2, 3], "note": [1, 2, 3]}, "column 'note': there is no such field"),
        ({"value": ["1", "2", "3"]}, "row 1: column 'value': expected integers"),
        ({"value": [1, None, 3]}, "row 2: column 'value': "),
        ({"value": [1, 2, 256]}, "row 3: column 'value': "),
        ({"value": [1.5, 2, 3]}, "row 1: column 'value': "),
        ({"value": [1, 2, 3], "name": ["a", "\0", "c"]}, "row 2: "),
    ],
    ids=["missing", "unknown", "text", "null", "out of range", "fraction", "NUL in a key"],
)
def test_a_bad_column_or_row_is_named_and_nothing_is_written(counts, file, columns, cause):
    write(file, **{"name": ["a", "b", "c"]} | columns)
    error = run("load", counts, "k", file).error
    assert error.startswith(cause) and error.endswith("; nothing was written")
    assert "row 0" not in error
    assert run("scan", counts, "k").rows == []


def test_batches_before_a_bad_row_are_kept_and_counted(counts, file):
    write(file, name=list("abcdefg"), value=[1, 2, 3, 4, 5, -6, 7])
    error = run("load", counts, "k", file, "--batch-size", 2).error
    assert error.startswith("row 6: ") and error.endswith("; 4 rows were written")
    assert [row["name"] for row in run("scan", counts, "k").rows] == list("abcd")


@pytest.mark.parametrize("length", [0, 100])
def test_a_file_that_is_cut_short(counts, file, length):
    write(file, name=["a"], value=[1])
    file.write_bytes(file.read_bytes()[:length])
    assert run("load", counts, "k", file).error.startswith(f"cannot read {file} as Parquet: ")


def test_a_damaged_row_stops_a_dump_and_leaves_no_file(store_on, bare, file):
    require("pyarrow")
    store = store_on("lmdb")
    store.open().keyspace("k", key={"name": str}, value=int)
    bare.put(store, {b"k\0a": b"\xc1"})
    error = run("dump", store.location, "k", file).error
    assert error.startswith("keyspace 'k': ") and "cannot decode a stored value" in error
    assert not file.exists()


def test_without_pyarrow_the_error_names_the_extra(counts, file, monkeypatch):
    monkeypatch.delitem(sys.modules, "lexkey.cli.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "install lexkey[arrow]" in run("dump", counts, "k", file).error
    assert not file.exists()


def test_a_number_that_would_be_rounded_is_found_beside_its_rounded_self(prepared, file):
    require("pyarrow")
    rows = {1: 0.1, 2: 0.10000000149011612}
    store = prepared(lambda db: db.keyspace("k", key={"n": int}, value=F32).put_many(rows))
    assert "round to 32 bits" in run("dump", store, "k", file).error
