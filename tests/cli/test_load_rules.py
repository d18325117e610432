"""`load` changes and drops nothing, and the advice of each refusal leads to the right rows."""

import csv
import io
import json
import re
import shlex
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import pytest
from cli.command import run
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.stores import require

import lexkey
from lexkey import F32, UnixNanos


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text, options="", store="store"):
    form = "jsonl" if "{" in text else "tsv" if "\t" in text else "csv"
    return run("load", store, "t", "--format", form, *shlex.split(options), stdin=text)


def create(text, options=""):
    return load(text, f"--create --key id {options}")


def column(*cells):
    return "id,x\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))


def objects(*values):
    return "".join(json.dumps({"id": n, "x": x}) + "\n" for n, x in enumerate(values))


def stored(field="x"):
    return [row[field] for row in run("scan", "store", "t").rows]


NUMBERS = [f"{n}.5" for n in range(50)]
AUTUMN = column(*(f"2024-10-27 0{hour}:00" for hour in (1, 2, 2, 3)))
HOURS = ["2024-10-26T23:00:00Z", *(f"2024-10-27T0{hour}:00:00Z" for hour in range(3))]
BERLIN, NEW_YEAR = "--timezone Europe/Berlin", "2025-01-01T00:00:00Z"
TWO_MARKS = 'id,x,price\n1,"2,1",1.5\n2,"2,10",3.5\n'
# The file, the options that are refused, what the message says, the options that follow it, and x.
ADVICE = [
    ("a,b\nid,x\n1,2\n", "", 'line 1: "a,b" could be a row', "--header 2", [2]),
    (
        "1,a\n2,b\n",
        "",
        "--no-header",
        "--no-header --rename 'column 1=id' --rename 'column 2=x'",
        ["a", "b"],
    ),
    ("n,x\n1,a\n", "", "--rename COLUMN=FIELD", "--rename n=id", ["a"]),
    ("id,x\n# May\n1,a\n", "--pad-rows", "line 2: ", "--comment '#'", ["a"]),
    ("id,x\n1,5\n2,6\nTotal,11\n", "", "line 4: field 'id': \"Total\"", "--comment Total", [5, 6]),
    ("id,x\n1\n2,b\n", "", "line 2: field 'x'", "--pad-rows", [None, "b"]),
    ('id\tx\n1\t"a\n2\tb"\n', "", "line 2: its quotes join", "--no-quotes", ['"a', 'b"']),
    ('id\tx\n1\t"a" b\n', "", "line 2: it is not valid", "--no-quotes", ['"a" b']),
    (column(5, 6, "?"), "", "line 4: field 'x': \"?\"", "--null ?", [5, 6, None]),
    (
        column(*NUMBERS, *"abcd"),
        "",
        "line 52: field 'x': \"a\"",
        "--type x=str",
        [*NUMBERS, *"abcd"],
    ),
    (
        column(1.5, 2.5, "12e4567"),
        "",
        '"12e4567" is no number',
        "--type x=str",
        ["1.5", "2.5", "12e4567"],
    ),
    (column("1,234"), "", "could be 1234 or 1.234", "--decimal ,", [1.234]),
    (TWO_MARKS, "", "line 2: field 'x'", "--type x=str", ["2,1", "2,10"]),
    (TWO_MARKS, "", "line 2: field 'x'", "--type x=float", [2.1, 2.1]),
    (
        column("$1,200.50", "(3)", "4-"),
        "",
        '"$1,200.50"',
        "--type x=Decimal",
        ["1200.50", "-3", "-4"],
    ),
    (
        column("7/4/24", "7/16/24"),
        "",
        "no century",
        "--date-format %m/%d/%y",
        ["2024-07-04", "2024-07-16"],
    ),
    (
        column("7/16/24"),
        "--date-format %d/%m/%y",
        "does not fit",
        "--date-format %m/%d/%y",
        ["2024-07-16"],
    ),
    (
        column("2025-01-31", "01.02.2025"),
        "",
        "line 3: ",
        "--date-format %d.%m.%Y",
        ["2025-01-31", "2025-02-01"],
    ),
    (
        column("2025-02-27", "2025-02-28", "2025-02-30"),
        "",
        "line 4: ",
        "--null 2025-02-30",
        ["2025-02-27", "2025-02-28", None],
    ),
    (
        column("2025 032"),
        "--date-format %d/%m/%Y",
        "fits no column",
        "--type x=date --date-format '%Y %j'",
        ["2025-02-01"],
    ),
    (
        column("16/07/64", "1/2/03"),
        "--date-format %d/%m/%y",
        "century",
        "--first-year 1930",
        ["1964-07-16", "2003-02-01"],
    ),
    (column(1735689600), "--type x=UnixNanos", "no unit", "--epoch s", [NEW_YEAR]),
    (AUTUMN, BERLIN, "line 3: ", "--repeated-hour in-order", HOURS),
    (objects(1, 2, "?"), "", "line 3: field 'x': \"?\"", "--null ?", [1, 2, None]),
    (objects(1, 2, "?"), "", "line 3: field 'x': \"?\"", "--type x=Any", [1, 2, "?"]),
    (objects("1.50"), "", "line 1: field 'x': \"1.50\"", "--type x=Decimal", ["1.50"]),
    (objects("01/02/2025"), "", "line 1: ", "--date-format %m/%d/%Y", ["2025-01-02"]),
    (column("'@al'", "@bo"), "", "line 2: field 'x'", "--raw", ["'@al'", "@bo"]),
    (column("- a", "'- b"), "--type x=str", "line 3: field 'x'", "--raw", ["- a", "'- b"]),
    ("// May\n" + objects(1), "", "line 1: ", "--comment //", [1]),
    ("id,x\n1,a\n1,b\n", "", "line 3: ", "--on-conflict replace", ["b"]),
]


@pytest.mark.parametrize(("text", "first", "said", "then", "values"), ADVICE)
def test_advice_leads_to_the_right_rows(text, first, said, then, values):
    error = create(text, first).error
    assert said in error and then.split()[0] in error
    assert re.fullmatch(r"Loaded [^\n]*\n", create(text, f"{first} {then}").err)
    assert stored() == values


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("id,x\n1,a|b\n2,c\n3,new|id|gift\n", "", ["a|b", "c", "new|id|gift"]),
        ("Report\n# by day, in kg\nid,x\n1,2\n", "", [2]),
        ('id,x\n# a,"b\n1,"a\n#b"\n', "--comment #", ["a\n#b"]),
        ('id\tx\n1\t"a\n"\n2\t"b\n\nc"\n', "", ["a\n", "b\n\nc"]),
        ("id,x,x\n1,a,b\n", "--rename x=y --rename 'x 2=x'", ["b"]),
        (column("9:00", "8:30:00 PM"), "--type x=time", ["09:00:00", "20:30:00"]),
        (column("1/1/2025 00:00 GMT"), f"--date-format '%d/%m/%Y %H:%M %Z' {BERLIN}", [NEW_YEAR]),
        (column("1/1/2025 8 PM"), "--date-format '%d/%m/%Y %I %p'", ["2025-01-01T20:00:00"]),
        (
            column("2025-09-07"),
            "--type x=datetime --timezone America/Santiago",
            ["2025-09-07T04:00:00Z"],
        ),
        (column("2024-10-27 02:00"), f"{BERLIN} --repeated-hour first", HOURS[1:2]),
        (column("2024-10-27 02:00"), f"{BERLIN} --repeated-hour second", HOURS[2:3]),
        (column(45658), "--type x=date --epoch excel", ["2025-01-01"]),
        (column(20250101), "--type x=datetime --epoch s", ["1970-08-23T09:01:41Z"]),
        (column(1735689600 * 10**9), "--type x=UnixNanos", [NEW_YEAR]),
        (objects(1735689600000), "--type x=datetime --epoch ms", [NEW_YEAR]),
        (objects(1, "n/a", 2), "", [1, None, 2]),
        (objects("12345", "67890"), "", ["12345", "67890"]),
        (column("\uff11\uff12.\uff15"), "", [12.5]),
        (column("10²", "12e4567"), "", ["10²", "12e4567"]),
        (column("'+7", "'(empty)", "''=a", "-5"), "", ["+7", "", "'=a", "-5"]),
        (column("'-5", "'", "''", "' ", "'tis"), "", ["'-5", "'", "''", "' ", "'tis"]),
        (objects("true", "false"), "", ["true", "false"]),
        (column("'=a", "'"), "--raw", ["'=a", "'"]),
    ],
)
def test_an_ordinary_file_loads(text, options, values):
    assert (
        create(text, options).err == f"Loaded {len(values)} row{'s' * (len(values) > 1)} into t.\n"
    )
    assert stored() == values


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        (column("1/1/2025 8 PM"), "--date-format '%d/%m/%Y %H %p'", "need both %I"),
        (column("1/1/2025 0:00 CET"), "--date-format '%d/%m/%Y %H:%M %Z'", "fits no column"),
        (column(59), "--type x=date --epoch excel", "line 2: field 'x'"),
        (column("$1", "€2"), "--type x=int", "line 3: field 'x': \"€2\" has another currency"),
        (
            column("2024-10-27 03:00", "2024-10-27 02:00"),
            f"{BERLIN} --repeated-hour in-order",
            "sort",
        ),
    ],
)
def test_what_cannot_be_followed_whole_is_refused(text, options, said):
    assert said in create(text, options).error


def test_without_a_key_the_rows_are_numbered():
    assert "--no-header" in load("5;a\n5;a\n", "--create").error
    assert load("5;a\n5;a\n", "--create --no-header").rows[0]["key"] == {"row": "int"}
    assert (stored("row"), stored("column 1")) == ([1, 2], [5, 5])
    assert load("3,6,b\n", "--no-header").status == 0
    assert stored("column 2") == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x,y\n1,2\n,\n\n3,4\n,\n", [1, None, 3, None]),
        ('x\n1\n""\n3\n', [1, None, 3]),
        ("x\n\n1\n\n# May\n\n3\n\n", [None, 1, None, None, 3]),
    ],
)
def test_an_empty_row_is_numbered_like_any_other(text, values):
    assert load(text, "--create --comment '#'").status == 0
    assert stored() == values


def test_parquet_without_a_key_and_with_unix_seconds():
    table = require("pyarrow").table({"row": ["a"], "x": [1735689600]})
    require("pyarrow.parquet").write_table(table, "a.parquet")
    line = "load", "store", "t", "a.parquet", "--create", "--type", "x=UnixNanos"
    assert "--epoch s" in run(*line).error
    assert "--type FIELD=datetime" in run(*line[:-2], "--epoch", "s").error
    assert run(*line, "--epoch", "s").status == 0
    assert run("scan", "store", "t").rows == [{"row_": 1, "row": "a", "x": NEW_YEAR}]


def test_a_time_without_a_zone_is_refused_beside_stored_times_with_one():
    create(column(NEW_YEAR))
    assert "--timezone" in load(column("2025-01-01T01:00:00")).error
    assert load(column("2025-01-01T01:00:00"), BERLIN).status == 0
    assert stored() == [NEW_YEAR]


@pytest.mark.parametrize("last", [datetime(2025, 1, 1), datetime(2025, 1, 1, tzinfo=UTC)])
def test_every_stored_row_counts_in_whether_a_field_has_zones(last):
    with lexkey.open("store") as db:
        times = db.keyspace("t", key={"id": int}, value=datetime | None)
        times.put_many([*dict.fromkeys(range(200)).items(), (200, last)])
    for time in "2025-01-01T01:00:00", "2025-01-01 01:00":
        loaded = load(f"id,value\n0,{time}\n")
        assert "--timezone" in loaded.error if last.tzinfo else loaded.status == 0
    assert stored("value")[0] == (None if last.tzinfo else "2025-01-01T01:00:00")


def test_times_with_and_without_a_zone_load_back_over_themselves():
    items = [(n, datetime(2025, 1, 1, tzinfo=UTC if n < 600 else None)) for n in range(601)]
    with lexkey.open("store") as db, lexkey.open("empty") as empty:
        db.keyspace("t", key={"id": int}, value=datetime).put_many(items)
        empty.keyspace("t", key={"id": int}, value=datetime)
    dumped = run("dump", "store", "t").out
    for store in "store", "empty":
        assert load(dumped, store=store).status == 0
        assert run("dump", store, "t").out == dumped


@pytest.mark.parametrize("annotation", [datetime, UnixNanos])
@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("--lower 2025-09-07", 1),
        ("--upper 2025-09-06T23:59", 1),
        ("--lower 0001-01-01 --upper 9999-12-31T23:59:59", 2),
        ("--where at<=9999-12-31", 2),
    ],
)
def test_bounds_take_dates_and_a_zone(annotation, line, count):
    with lexkey.open("store") as db:
        db.keyspace("t", key={"at": annotation}, value=int)
    load("at,value\n2025-09-07T03:59Z,1\n2025-09-07T04:00Z,2\n")
    options = *line.split(), "--timezone", "America/Santiago", "--count"
    assert run("scan", "store", "t", *options).rows == [count]


def test_the_ways_on_from_a_time_that_meets_a_text_field():
    load(
        "s,at\n2025-02,2024-01-01T00:00Z\n2024,2025-06-01T00:00Z\n",
        "--create --key s,at --type s=str",
    )
    error = run("scan", "store", "t", "--lower", "2025-01-01").error
    [where] = re.findall('--where "(.*?)"', error)
    assert [row["s"] for row in run("scan", "store", "t", "--where", where).rows] == ["2024"]
    [row] = run("scan", "store", "t", "--lower", '"2025-01-01"', "--json-args").rows
    assert row["s"] == "2025-02"


_pieces = ["=", "-", "+1", "@", "'", '"', " ", "\t", "\n", "\r", ",", ";", "|", "#", "\ufeff", "\0"]
_words = ["5", "null", "NA", "{}", "(empty)"]
_text = st.lists(st.sampled_from([*_pieces, "id", "a", *_words]), max_size=3).map("".join)
_aware = st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))
_json = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats() | _text | st.binary(max_size=1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_text, inner, max_size=2),
    max_leaves=3,
)
_KEYS = [(str, _text.filter(lambda text: "\0" not in text)), (int, st.integers(-9, 9))]
_FIELDS = [
    (str, _text),
    (str | None, st.none() | _text),
    (bytes | None, st.none() | st.binary(max_size=2)),
    (float | None, st.none() | st.floats()),
    (Decimal, st.decimals(allow_nan=False, places=3)),
    (datetime | None, st.none() | _aware),
    (datetime, st.datetimes()),
    (list[str], st.lists(_text, max_size=2)),
    (int | str, st.integers(-9, 9) | _text),
    (Any, _json),
]


def is_formula(cell):
    return re.match(r"[\t\r]|\s*[-=+@]", cell) and not re.fullmatch(r"-[\d.]+([eE][+-]?\d+)?", cell)


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "parquet"])
@examples(25)
@given(data=st.data())
def test_any_table_comes_back_from_its_dump(tmp_path_factory, form, data):
    if form == "parquet":
        require("pyarrow")
    fields = [
        data.draw(st.sampled_from(_KEYS)),
        *data.draw(st.lists(st.sampled_from(_FIELDS), max_size=3)),
    ]
    names = ["id", "a", "=b; c", "'-d\n|e"][: len(fields)]
    types = {name: annotation for name, (annotation, _) in zip(names, fields, strict=True)}
    values = data.draw(st.lists(st.tuples(*(each for _, each in fields)), max_size=4))
    rows, folder = (
        [dict(zip(names, row, strict=True)) for row in values],
        tmp_path_factory.mktemp("t"),
    )
    source, target, file = folder / "source", folder / "target", folder / f"rows.{form}"
    for store, held in (source, rows), (target, []):
        with lexkey.open(store) as db:
            db.table_from("t", held, key="id", types=types, on_conflict="replace")
    dumped = run("dump", source, "t", file)
    if dumped.status:
        cause = "has no time zone" if form == "parquet" else "cannot hold"
        assert cause in dumped.error and form != "jsonl" and not file.exists()
        return
    assert run("load", target, "t", file).err.startswith("Loaded")
    assert run("dump", target, "t").out == run("dump", source, "t").out
    if form.endswith("sv"):
        text = io.StringIO(file.read_bytes().decode(), newline="")
        for row in csv.reader(text, delimiter="," if form == "csv" else "\t"):
            assert not any(map(is_formula, row))


@pytest.mark.parametrize(
    ("form", "annotation", "items"),
    [
        ("csv", str, {"id": "value"}),
        ("tsv", str, {"a": "b\nc\td"}),
        ("csv", str | None, {" ": None}),
        ("parquet", F32 | None, {"a": None, "b": 0.1}),
        ("parquet", dict[str, list[F32]], {"a": {"b": [0.5, 2.0**24 + 1]}}),
        ("csv", datetime, {"a": datetime(2025, 1, 1), "b": datetime(2025, 1, 1, tzinfo=UTC)}),
    ],
)
def test_dump_says_what_a_format_cannot_hold(form, annotation, items):
    if form == "parquet":
        require("pyarrow")
    with lexkey.open("store") as db:
        db.keyspace("t", key={"id": str}, value=annotation).put_many(items)
    assert "dump JSON Lines, or use --raw" in run("dump", "store", "t", f"a.{form}").error
    assert not Path(f"a.{form}").exists()
    assert run("dump", "store", "t", f"a.{form}", "--raw").status == 0
    assert len(run("dump", "store", "t").rows) == len(items)


def test_objects_come_back_from_parquet_as_a_new_table():
    require("pyarrow")
    create(objects({"city": ["York"]}, 5))
    run("dump", "store", "t", "a.parquet")
    run("load", "other", "t", "a.parquet", "--create", "--key", "id")
    assert run("dump", "other", "t").rows == run("dump", "store", "t").rows != []


class Pet(msgspec.Struct):
    id: int
    a: int | None
    b: int | None


def save(file, fields, rows):
    if file.suffix == ".parquet":
        pa = require("pyarrow")
        schema = pa.schema([(field, pa.int64()) for field in fields])
        require("pyarrow.parquet").write_table(pa.Table.from_pylist(rows, schema), file)
    elif file.suffix == ".jsonl":
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        file.write_text(
            "".join(",".join(map(str, r)) + "\n" for r in [fields, *map(dict.values, rows)])
        )


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@examples(25)
@given(
    before=st.sets(st.integers(0, 5)),
    cells=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 1), st.just(7)), max_size=6),
    width=st.integers(1, 3),
    choice=st.sampled_from([None, None, "replace", "ignore", "error"]),
    size=st.sampled_from([None, 1, 2]),
)
def test_every_row_is_accounted_for(tmp_path_factory, form, before, cells, width, choice, size):
    folder, fields = tmp_path_factory.mktemp("t"), Pet.__struct_fields__[:width]
    rows = [dict(zip(fields, row, strict=False)) for row in cells]
    with lexkey.open(folder / "store") as db:
        db.table("t", Pet, key="id").put_many(Pet(n, 1, 7) for n in before)
        model = {row["id"]: row for row in db["t"].scan()}
    save(file := folder / f"rows.{form}", fields, rows)
    options = ["--on-conflict", choice] * bool(choice) + ["--batch-size", size] * bool(size)
    loaded, earlier, taken = run("load", folder / "store", "t", file, *options), {}, 0
    for row in rows:
        key = row["id"]
        if (choice == "error" and key in model) or (
            not choice and earlier.setdefault(key, row) != row
        ):
            assert "--on-conflict" in loaded.error
            return
        taken += key in model
        if key not in model or choice != "ignore":
            model[key] = model.get(key, dict.fromkeys(Pet.__struct_fields__)) | row
    written, others = [*map(int, re.findall(r"\d+", loaded.err)), 0][:2]
    assert (written + others * (choice == "ignore"), others) == (len(rows), taken)
    assert run("scan", folder / "store", "t").rows == [model[key] for key in sorted(model)]
