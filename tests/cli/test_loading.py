"""What `load` does in every format: new tables, repeated keys and missing fields."""

import gzip
import json
import signal
from dataclasses import dataclass
from datetime import UTC, date, datetime

import pytest
from cli.command import Terminal, finish, run, start
from support.stores import require

import lexkey
from lexkey import Index

REPEATING = [{"id": n, "value": v} for n, v in [(1, "a"), (2, "b"), (1, "c"), (3, "d"), (1, "e")]]


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["csv", "jsonl", "json", "jsonl.gz", "parquet"])
def saved(request, tmp_path_factory):
    """`saved(rows)` gives a file of each format. In text, row n is on line n + 1."""

    def save(rows):
        file = tmp_path_factory.mktemp("input") / f"rows.{request.param}"
        lines = "".join(f"\n{json.dumps(row)}" for row in rows)
        if request.param == "csv":
            file.write_text(
                "\n".join(",".join(map(str, r)) for r in [rows[0], *map(dict.values, rows)])
            )
        elif request.param == "json":
            file.write_text(f"[{lines.replace('}', '},')[:-1]}\n]")
        elif request.param == "parquet":
            require("pyarrow.parquet").write_table(require("pyarrow").Table.from_pylist(rows), file)
        else:
            file.write_bytes((gzip.compress if "gz" in request.param else bytes)(lines.encode()))
        return file

    return save


def place(file, row):
    return f"row {row}: " if file.suffix == ".parquet" else f"line {row + 1}: "


def values(store="store"):
    return {row["id"]: row["value"] for row in run("scan", store, "t").rows}


def create(file, *options, store="store"):
    return run("load", store, "t", file, "--create", "--key", "id", *options)


def test_create_makes_the_store_and_prints_the_types(saved):
    created = create(saved(REPEATING[:2]), store="a/b/store")
    assert created.rows == run("ls", "a/b/store").rows
    assert created.rows[0]["fields"] == {"id": "int", "value": "str | None"}
    assert values("a/b/store") == {1: "a", 2: "b"}


def test_a_repeated_key_is_shown_and_nothing_is_created(saved, tmp_path):
    file = saved(REPEATING)
    error = create(file, store="a/store").error
    assert error.startswith(place(file, 3)) and "the key (1,) in id; use --on-conflict" in error
    assert error.endswith("; nothing was created")
    assert list(tmp_path.iterdir()) == []


def test_a_failure_after_many_commits_leaves_a_store_as_it_was(disk_store, bare, tmp_path):
    disk_store.open().keyspace("other", key={"n": int}).put(1, b"")
    before = bare.walk(disk_store)
    (tmp_path / "a.csv").write_text("id\n" + "".join(f"{n}\n" for n in [*range(12_000), 7]))
    assert create("a.csv", store=disk_store.location).error.startswith("line 12002: ")
    marker = {b"\0lexkey\0format": None}  # The store's format never goes back down.
    assert bare.walk(disk_store) | marker == before | marker


def test_create_leaves_a_name_that_exists_alone(saved):
    create(saved(REPEATING[:1]))
    assert "leave out --create" in create(saved(REPEATING[1:2])).error
    assert values() == {1: "a"}


@pytest.mark.parametrize(
    ("choice", "said", "kept"),
    [
        ("replace", "Loaded 5 rows into t; 2 of them replaced others.\n", "e"),
        ("ignore", "Loaded 3 rows into t, and ignored 2 whose key was taken.\n", "a"),
    ],
)
def test_create_can_settle_a_repeated_key(saved, choice, said, kept):
    assert create(saved(REPEATING), "--on-conflict", choice).err == said
    assert values() == {1: kept, 2: "b", 3: "d"}


@pytest.mark.parametrize("batches", [[], ["--batch-size", 2]], ids=["whole", "in batches"])
@pytest.mark.parametrize(
    ("options", "said", "kept"),
    [
        (
            ["--on-conflict", "replace"],
            "Loaded 5 rows into t; 3 of them replaced others.\n",
            {1: "e", 3: "d"},
        ),
        (["--on-conflict", "ignore"], "Loaded 2 rows into t, and ignored 3", {1: "a", 3: None}),
    ],
    ids=["replace", "ignore"],
)
def test_stored_and_repeated_keys_are_counted(saved, batches, options, said, kept):
    with lexkey.open("store") as db:
        db.keyspace("t", key={"id": int}, value=str | None).put(3, None)
    assert run("load", "store", "t", saved(REPEATING), *options, *batches).err.startswith(said)
    assert values() == {2: "b"} | kept


def test_on_conflict_error_names_the_first_row_whose_key_is_taken(saved):
    create(saved([{"id": 2, "value": "old"}]))
    file = saved(REPEATING)
    assert run("load", "store", "t", file, "--on-conflict", "error").error.startswith(
        place(file, 2)
    )
    assert values() == {2: "old"}


@dataclass
class Before:
    id: int
    value: str
    note: str | None


@dataclass
class After(Before):
    stars: int = 3


def test_a_missing_field_takes_its_stored_default_or_none(saved):
    with lexkey.open("store") as db:
        db.table("t", Before, key="id")
        db.table("t", After, key="id")
    assert run("load", "store", "t", saved(REPEATING[:1])).status == 0
    assert run("scan", "store", "t").rows == [{"id": 1, "value": "a", "note": None, "stars": 3}]
    assert "'value'" in run("load", "store", "t", saved([{"id": 2}])).err.splitlines()[-1]


def test_rename_and_ignore_extra(saved):
    create(saved(REPEATING[:1]))
    file = saved([{"Nr": 2, "value": "b", "colour": "red"}])
    assert "--ignore-extra" in run("load", "store", "t", file, "--rename", "Nr=id").error
    assert run("load", "store", "t", file, "--rename", "Nr=id", "--ignore-extra").status == 0
    assert values() == {1: "a", 2: "b"}


def test_a_unique_index_still_refuses(saved):
    with lexkey.open("store") as db:
        db.table("t", Before, key="id", indexes={"one": Index("value", unique=True)})
    file = saved([{"id": 1, "value": "a", "note": "x"}, {"id": 2, "value": "a", "note": "y"}])
    error = run("load", "store", "t", file, "--on-conflict", "ignore").error
    assert error.startswith(place(file, 2)) and "is unique" in error and "--on-c" not in error


def test_the_types_of_json():
    rows = [
        {"id": 1, "n": 1, "zip": "007", "on": "2025-01-31", "at": "2025-01-31T10:30+01:00"},
        {"id": 2, "n": 0.5, "zip": "12", "ok": True, "tags": ["a"], "more": {"a": [1, None]}},
    ]
    created = run("load", "store", "t", "--create", "--key", "id", stdin=json.dumps(rows, indent=2))
    assert [text.removesuffix(" | None") for text in created.rows[0]["fields"].values()] == [
        *("int", "float", "str", "date", "datetime", "bool", "list[str]", "Any")
    ]
    with lexkey.open("store") as db:
        first, second = db["t"].scan()
    assert (first["on"], first["at"]) == (
        date(2025, 1, 31),
        datetime(2025, 1, 31, 9, 30, 0, 0, UTC),
    )
    assert second == rows[1] | {"on": None, "at": None}


def test_an_array_that_is_longer_than_a_block_of_text():
    rows = [{"id": n, "value": "é\U0001f600" * (n % 50), "x": n / 7} for n in range(1500)]
    assert run("load", "store", "t", "--create", "--key", "id", stdin=json.dumps(rows)).status == 0
    assert run("scan", "store", "t").rows == rows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n{"id": 1}\n{"id": 2}]', "line 3: not valid JSON: expected a comma"),
        ('[{"id": 1},\n{"id": 2', "line 2: not valid JSON"),
        ('[{"id": 1}]\n[{"id": 2}]', "line 2: not valid JSON: there is more after"),
        ("[1]", "line 1: expected an object, got 1"),
        ("id,value\n1,a", "if this is CSV, use --format csv"),
        ('{"ID": 1}', "there is no such column among ID"),
    ],
)
def test_bad_json_creates_nothing(tmp_path, text, cause):
    assert cause in run("load", "store", "t", "--create", "--key", "id", stdin=text).error
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--key id", "--key goes with --create"),
        ("--create --key id,id", "'id' is given twice"),
        ("--create --key id --type id=text", "'text' is not one of "),
        ("--create --key id --type x=int", "field 'x': there is no such column"),
        ("--create --key id --type id=time", "a key cannot hold"),
        ("--encoding rot13", "no encoding of text is named 'rot13'"),
        ("--timezone Mars/Olympus", "no time zone is named"),
        ("--date-format DD/MM/YYYY", "expected a year, a month and a day"),
        ("--date-format %d/%M/%Y", "expected a year, a month and a day"),
        ("--rename id", "expected COLUMN=FIELD"),
        ("--create --format parquet --null x", "--null is not for Parquet"),
    ],
)
def test_a_mistaken_option_creates_nothing(tmp_path, options, cause):
    error = run("load", "store", "t", "--format", "csv", *options.split(), stdin="id\n1\n").error
    assert cause in error
    assert list(tmp_path.iterdir()) == []


def test_a_workbook_is_not_taken_for_text():
    assert "save its sheet as CSV" in create("sales.XLSX").error


@pytest.mark.xdist_group("cli on mongodb")
def test_a_new_table_on_mongodb(replica_set, tmp_path):
    url, file = replica_set.url("created"), tmp_path / "a.csv"
    file.write_text("id,value\n" + "".join(f"{n},{n}\n" for n in [*range(12_000), 7]))
    assert create(file, store=url).error.startswith("line 12002: ")
    assert "1 of them replaced another" in create(file, "--on-conflict", "replace", store=url).err
    assert values(url) == {n: n for n in range(12_000)}


@pytest.fixture
def long_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("input") / "long.csv"
    file.write_text("id,value\n" + "".join(f"{n},x\n" for n in range(100_000)))
    return file


def test_a_load_shows_its_progress_and_a_signal_leaves_nothing(long_file, tmp_path):
    with Terminal("load", "store", "t", long_file, "--create", "--key", "id") as terminal:
        terminal.wait_for(r"Loading t .* \d+%")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.finish() == 143
        assert terminal.screen == "lexkey: terminated; nothing was created"
    assert list(tmp_path.iterdir()) == []


def test_a_killed_load_leaves_no_table_and_the_next_succeeds(long_file):
    lexkey.open("store").close()
    with Terminal("load", "store", "t", long_file, "--create", "--key", "id") as terminal:
        terminal.wait_for(r"Loading t .* [1-9]\d%")
    assert run("ls", "store").rows == []
    arguments = "load", "store", "t", "--create", "--key", "id"
    assert finish(start(*arguments), b'{"id": -1, "value": "a"}').status == 0
    assert values() == {-1: "a"}
