"""CSV from `scan` and `dump`, and the newer key types in every format."""

import csv
import io
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from cli.command import on_terminal, run
from support.stores import require

import lexkey
from lexkey import NaiveDatetime, UnixNanos

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1"]
HARMLESS = ["a=1", "'quoted", 'say "a,b"', "one\rtwo\nthree", "\x1b[2J"]


def cells(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


@pytest.fixture
def notes(prepared):
    def fill(db):
        notes = db.keyspace("notes", key={"=n": int}, value=str)
        notes.put_many(enumerate([*FORMULAS, *HARMLESS], -20))

    return prepared(fill)


@pytest.mark.parametrize("command", ["scan --csv", "dump --format csv"])
def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe(notes, command):
    name, *options = command.split()
    safe, raw = run(name, notes, "notes", *options), run(name, notes, "notes", *options, "--raw")
    texts = [*(f"'{text}" for text in FORMULAS), *HARMLESS]
    assert cells(safe.out) == [["'=n", "value"], *([str(n), t] for n, t in enumerate(texts, -20))]
    assert f"before {len(FORMULAS) + 1} cells" in safe.err and "--raw" in safe.err
    assert [text for _, text in cells(raw.out)] == ["value", *FORMULAS, *HARMLESS]
    assert raw.err == ""
    assert [row["value"] for row in run(name, notes, "notes").rows] == [*FORMULAS, *HARMLESS]


def test_csv_does_not_act_on_a_terminal(notes):
    assert on_terminal("scan", notes, "notes", "--csv", "--raw")[-1] == "-8,\\u001b[2J"


def test_a_cell_is_spelled_as_in_json(prepared, tmp_path):
    def fill(db):
        rows = db.keyspace("k", key={"ok": bool, "cost": Decimal}, value=list[int] | None)
        rows.put_many([((False, Decimal("-1.5")), None), ((True, Decimal(2)), [1, 2])])

    file = tmp_path / "rows.tsv"
    assert run("dump", prepared(fill), "k", file).err == f"Dumped 2 rows to {file}, as TSV.\n"
    assert file.read_bytes() == b"ok\tcost\tvalue\nfalse\t-1.5\t\ntrue\t2\t[1,2]\n"


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


KEY = {"size": Size, "n": Literal[1, 2], "cost": Decimal, "wall": NaiveDatetime, "at": UnixNanos}
ROW = (Size.SMALL, 2, Decimal("0.1"), datetime(2025, 1, 31, 9, 30), -1), 1_738_315_800 * 10**9
WORDS = "s", "2", "0.1", "2025-01-31T09:30:00", "1969-12-31T23:59:59.999999999Z"


def typed(db):
    return db.keyspace("k", key=KEY, value=UnixNanos | None)


def test_the_newer_key_types_as_arguments(prepared):
    store = prepared(lambda db: typed(db).put(*ROW))
    shown = dict(zip(KEY, WORDS, strict=True)) | {"n": 2, "value": "2025-01-31T09:30:00Z"}
    assert run("get", store, "k", *WORDS).rows == [shown]
    others = "0.10", "2025-01-31 09:30", "1970-01-01T00:59:59.999999999+01:00"
    assert run("get", store, "k", *WORDS[:2], *others).rows == [shown]
    assert run("get", store, "k", *WORDS[:4], -1).rows == [shown]
    assert "'size'" in run("scan", store, "k", "xl").error
    for word, cause in [
        ("1970-01-01T00:00:00", "has no time zone"),
        ("1970-01-01T00:00:00.0000000001Z", "finer than a nanosecond"),
        ("2300-01-01T00:00Z", "outside the years"),
    ]:
        assert cause in run("get", store, "k", *WORDS[:4], word).error


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "parquet"])
def test_the_newer_key_types_survive_a_dump(prepared, tmp_path, suffix):
    if suffix == "parquet":
        require("pyarrow")
    file, target = tmp_path / f"rows.{suffix}", prepared(typed)
    assert run("dump", prepared(lambda db: typed(db).put(*ROW)), "k", file).status == 0
    assert run("load", target, "k", file).err == "Loaded 1 row into k.\n"
    with lexkey.open(target) as db:
        assert list(typed(db).scan()) == [ROW]
