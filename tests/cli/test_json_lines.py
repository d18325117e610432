"""`load` reads JSON Lines as people save it, and says exactly what is wrong with a bad line."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pytest
from cli.command import run
from support.stores import require

import lexkey
from lexkey import U8, Index

NOON = datetime(2025, 1, 2, 12, tzinfo=UTC)


@dataclass
class Sale:
    tenant: str
    at: datetime
    count: U8
    price: float
    receipt: str | None
    tags: dict[str, list[bytes]]


SALES = [
    Sale("007", NOON, 1, 2.0, None, {}),
    Sale("café\u2028", NOON, 2, float("inf"), "R/1", {"a": [b"\xab"]}),
]
CLEAN = (
    '{"tenant":"007","at":"2025-01-02T12:00:00Z","count":1,"price":2.0,"receipt":null,"tags":{}}\n'
    '{"tenant":"café\u2028","at":"2025-01-02T12:00:00Z","count":2,"price":"Infinity",'
    '"receipt":"R/1","tags":{"a":["ab"]}}\n'
)
ROWS = [json.loads(line) for line in CLEAN.split("\n")[:-1]]


def sales_in(db):
    indexes = {"by_receipt": Index("receipt", unique=True)}
    return db.table("sales", Sale, key=("tenant", "at"), indexes=indexes)


def stored(store):
    with lexkey.open(store, read_only=True) as db:
        assert db.check() == []
        return list(sales_in(db).scan())


def line(**changes):
    return json.dumps(ROWS[0] | changes) + "\n"


def numbered(count):
    return "".join(line(tenant=f"t{n:05}") for n in range(count))


@pytest.fixture
def sales(prepared):
    return prepared(sales_in)


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "joined files with marks": "\ufeff" + CLEAN.replace("\n", "\n\ufeff"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "numbers in quotes": CLEAN.replace('"count":1', '"count":"1"'),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n \t\r\n"),
    "no final newline": CLEAN[:-1],
    "all that Notepad does": "\ufeff" + CLEAN.replace("\n", "\r\n\r\n").rstrip(),
    "indented": "  " + CLEAN.replace("\n", " \n\t"),
    "other field order": "".join(json.dumps(dict(reversed(row.items()))) + "\n" for row in ROWS),
    "zero offset": CLEAN.replace("Z", "+00:00"),
    "offset": CLEAN.replace("12:00:00Z", "17:45:00+05:45"),
    "offset into another day": CLEAN.replace("02T12:00:00Z", "03T01:00:00+1300"),
    "time as SQL prints it": CLEAN.replace("T12:00:00Z", " 07:00:00-05"),
    "time in small letters": CLEAN.replace("T12:00:00Z", "t12:00:00z"),
    "nanosecond zeros": CLEAN.replace(":00Z", ":00.000000000Z"),
    "whole float": CLEAN.replace("2.0", "2"),
    "integer as a float": CLEAN.replace('"count":1', '"count":1.0'),
    "bare Infinity": CLEAN.replace('"Infinity"', "Infinity"),
    "escaped slash": CLEAN.replace("/", "\\/"),
    "capital hex": CLEAN.replace('"ab"', '"AB"'),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(sales, tmp_path, form):
    file = tmp_path / "sales.jsonl"
    file.write_bytes(SAVED[form].encode())
    assert run("load", sales, "sales", file).err == "Loaded 2 rows into sales.\n"
    assert stored(sales) == SALES


@pytest.mark.parametrize("file", [[], ["-"]], ids=["no file", "dash"])
def test_standard_input(sales, file):
    assert run("load", sales, "sales", *file, stdin=SAVED["all that Notepad does"]).status == 0
    assert stored(sales) == SALES


def test_what_pandas_and_polars_write(prepared):
    columns = {"at": [NOON, NOON], "n": [1, 2], "value": [7, None]}
    texts = [
        require("pandas")
        .DataFrame(columns)
        .to_json(orient="records", lines=True, date_format="iso"),
        require("polars").DataFrame(columns).write_ndjson(),
    ]
    for text in texts:
        store = prepared(
            lambda db: db.keyspace("k", key={"at": datetime, "n": int}, value=int | None)
        )
        assert run("load", store, "k", stdin=text).status == 0
        with lexkey.open(store) as db:
            assert dict(db["k"].scan()) == {(NOON, 1): 7, (NOON, 2): None}


def test_an_empty_file_loads_no_rows(sales):
    assert run("load", sales, "sales", stdin="\ufeff\r\n").err == "Loaded 0 rows into sales.\n"


def test_a_later_row_replaces_one_with_its_key(sales):
    text = CLEAN + line(receipt="R/2")
    assert run("load", sales, "sales", "--on-conflict", "replace", stdin=text).status == 0
    assert stored(sales) == [replace(SALES[0], receipt="R/2"), SALES[1]]


BAD = {
    "text for a number": (line(count="one"), "field 'count': \"one\" is no number"),
    "number for text": (line(tenant=7), "field 'tenant': expected text, got 7"),
    "fraction": (line(count=1.5), "field 'count': expected an integer, got 1.5"),
    "bool": (line(count=True), "field 'count': expected an integer, got true"),
    "null": (line(price=None), "field 'price': expected a number, got null"),
    "out of range": (line(count=256), "field 'count': Expected `int` <= 255"),
    "inexact": (line(price=2**53 + 1), "field 'price': a float cannot hold 9007199254740993"),
    "overflow": (line().replace("2.0", "1e999"), "field 'price': a float cannot hold 1E+999"),
    "day first": (line(at="02/01/2025 12:00"), "settle it with --date-format %d/%m/%Y or"),
    "no such day": (line(at="2025-02-30T00:00Z"), "is no date or time"),
    "epoch": (line(at=1735819200), "--epoch s"),
    "no zone": (line(at="2025-01-02T12:00:00"), "name one with --timezone"),
    "nanoseconds": (line(at="2025-01-02T12:00:00.0000001Z"), "finer than a microsecond"),
    "NUL in a key": (line(tenant="a\0"), "field 'tenant' (str): expected text without NUL"),
    "half a surrogate pair": (line(receipt="\ud800"), "field 'receipt': 'utf-8' codec"),
    "nested": (line(tags={"a": ["00", "0g"]}), "field 'tags'['a'][1]: expected bytes in hex"),
    "missing": (line(tenant="new").replace('"count": 1,', ""), "field 'count': it is missing"),
    "unknown": (line(colour=1), "field 'colour': there is no such field"),
    "misspelled": (line().replace("count", "Count"), "field 'Count': there is no such field"),
    "repeated": (line().replace("{", '{"count":2,', 1), "field 'count': it appears more than once"),
    "not unique": (
        line(tenant="new", receipt="R/1"),
        "is unique, and another row has receipt='R/1'",
    ),
    "long key": (line(tenant="x" * 600), "over lmdb's limit of 511 bytes"),
    "array": (f"[{line().strip()}]", "expected an object, got an array of 1"),
    "cut short": (line()[:14], "not valid JSON at column 12"),
    "pretty-printed": (json.dumps(ROWS[0], indent=2), "each line is one whole JSON object"),
    "deep": ("[" * 100_000, "nested too deeply"),
    "endless number": (line().replace("2.0", "9" * 100_000), "a number is too large"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_line_is_named_and_nothing_is_written(sales, fault):
    text, cause = BAD[fault]
    data = text if isinstance(text, bytes) else text.encode()
    error = run("load", sales, "sales", stdin=f"{CLEAN}\n".encode() + data).error
    assert error.startswith("line 4: ") and error.endswith("; nothing was written")
    assert cause in error and len(error) < 250
    assert stored(sales) == []


def test_a_value_of_a_keyspace_is_blamed_by_name(prepared):
    store = prepared(lambda db: db.keyspace("k", key={"n": int}, value=U8))
    error = run("load", store, "k", stdin='{"n":1,"value":1}\n{"n":2,"value":-1}').error
    assert error.startswith("line 2: field 'value': cannot store int -1 as U8")


def test_a_long_load_is_still_all_or_nothing(prepared, disk_engine):
    store = prepared(lambda db: sales_in(db).put(SALES[1]), disk_engine)
    error = run(
        "load", store, "sales", stdin=numbered(4200) + line(receipt="R/1") + numbered(9)
    ).error
    assert error.startswith("line 4201: ") and error.endswith("; nothing was written")
    assert stored(store) == [SALES[1]]


@pytest.mark.parametrize("fault", ["text for a number", "out of range"])
@pytest.mark.parametrize(
    ("size", "good", "kept", "outcome"),
    [
        (3, 2, 0, "nothing was written"),
        (1, 1, 1, "1 row was written"),
        (3, 6, 6, "6 rows were written"),
        (3, 8, 6, "6 rows were written"),
    ],
)
def test_batches_before_a_bad_line_are_kept_and_counted(sales, fault, size, good, kept, outcome):
    text = numbered(good) + BAD[fault][0] + line()
    error = run("load", sales, "sales", "--batch-size", size, stdin=text).error
    assert error.startswith(f"line {good + 1}: field 'count'") and error.endswith(f"; {outcome}")
    assert [sale.tenant for sale in stored(sales)] == [f"t{n:05}" for n in range(kept)]


def test_the_last_short_batch_is_written(sales):
    loaded = run("load", sales, "sales", "--batch-size", 3, stdin=numbered(7))
    assert loaded.err == "Loaded 7 rows into sales.\n"
    assert len(stored(sales)) == 7
