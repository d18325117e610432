"""`load` reads CSV as people save it, and refuses what is unclear with the way to settle it."""

import csv
import gzip
import io
import sys
import zipfile
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from cli.command import finish, run, start
from hypothesis import given, settings
from hypothesis import strategies as st

import lexkey

HEADER = "id,name,day,at,price,count,code\n"
CLEAN = HEADER + (
    "1,Café,2025-01-31,2025-01-31T09:30:00Z,1234.5,1200,007\n"
    '2,"Smith, ""Ann""",2025-02-01,2025-02-01T18:05:00Z,-0.25,,012\n'
    "3,NA,2025-03-04,2025-03-04T00:00:00Z,,45000,100\n"
)
FIELDS = HEADER.strip().split(",")
SALES = [
    dict(zip(FIELDS, values, strict=True))
    for values in (
        (
            1,
            "Café",
            date(2025, 1, 31),
            datetime(2025, 1, 31, 9, 30, 0, 0, UTC),
            1234.5,
            1200,
            "007",
        ),
        (
            2,
            'Smith, "Ann"',
            date(2025, 2, 1),
            datetime(2025, 2, 1, 18, 5, 0, 0, UTC),
            -0.25,
            None,
            "012",
        ),
        (3, "NA", date(2025, 3, 4), datetime(2025, 3, 4, tzinfo=UTC), None, 45000, "100"),
    )
]


@dataclass
class Sale:
    id: int
    name: str | None
    day: date | None
    at: datetime | None
    price: float | None
    count: int | None
    code: str | None


def resaved(change=lambda field, cell: cell, **dialect):
    header, *rows = csv.reader(io.StringIO(CLEAN))
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *(map(change, header, row) for row in rows)])
    return text.getvalue()


def with_days(spelling):
    return resaved(lambda f, cell: f"{date.fromisoformat(cell):{spelling}}" if f == "day" else cell)


def with_numbers(spell, **dialect):
    def change(field, cell):
        return spell(cell) if cell and field in ("price", "count") else cell

    return resaved(change, **dialect)


def grouped(cell):
    return f"{Decimal(cell):,}"


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(name="sales"):
    with lexkey.open("store", read_only=True) as db:
        assert db.check() == []
        return list(db[name].scan())


def declare():
    with lexkey.open("store") as db:
        db.table("sales", Sale, key="id")


def load(text, *options, name="sales"):
    return run("load", "store", name, "--format", "csv", *options, stdin=text)


def create(text, *options, key="id"):
    return load(text, "--create", "--key", key, *options)


@pytest.fixture(params=["new", "existing"])
def load_sales(request):
    if request.param == "new":
        return create
    declare()
    return load


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN[:-1],
    "semicolons, decimal commas": with_numbers(lambda c: c.replace(".", ","), delimiter=";"),
    "semicolons, thousands": with_numbers(
        lambda cell: grouped(cell).translate(str.maketrans(".,", ",.")), delimiter=";"
    ),
    "thousands": with_numbers(grouped),
    "tabs": resaved(delimiter="\t"),
    "bars": resaved(delimiter="|"),
    "title": "Sales by id; all shops, 2025\n,,,,,,\n\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + resaved(delimiter=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
    "spaces in the header": CLEAN.replace(HEADER, " id , name,day ,at,price,count,code \n"),
    "all quoted": resaved(quoting=csv.QUOTE_ALL),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "joined files": CLEAN.replace("\n3,", f"\n\ufeff{HEADER}3,"),
    "padded numbers": with_numbers(lambda cell: f" {cell} "),
    "NA": CLEAN.replace(",,012", ",NA,012").replace(",,45000", ",n/a,45000"),
    "offsets": CLEAN.replace("T09:30:00Z", " 10:30+01:00").replace("T18:05:00Z", " 6:05 PM UTC"),
    **{
        spelling: with_days(spelling)
        for spelling in (
            *("%Y/%m/%d", "%d.%m.%Y", "%b %d %Y", "%B %d, %Y"),
            *("%d-%b-%Y", "%d/%m/%Y", "%m/%d/%Y"),
        )
    },
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(load_sales, form):
    assert load_sales(SAVED[form]).err.endswith("Loaded 3 rows into sales.\n")
    assert repr(stored()) == repr(SALES)


@pytest.mark.parametrize("row", ["{n},{word},{n}", "{word},{n},{n}"])
def test_a_row_that_holds_the_keys_name_is_no_header_though_a_column_has_no_name(row):
    header = row.replace("{n}", "", 1).format(word="word", n="n")
    words = ["apple", "word", "zebra"]
    lines = [header, *(row.format(word=word, n=n) for n, word in enumerate(words))]
    assert create("\n".join(lines), key="word").err == "Loaded 3 rows into sales.\n"
    assert [(each["word"], each["n"]) for each in stored()] == [*zip(words, range(3), strict=True)]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2\nword,n\n",
        "word,,\napple,0,1\nword,1,odd\n",
    ],
)
def test_two_lines_that_could_each_be_the_header_are_refused(tmp_path, text):
    error = create(text, key="word").error
    assert "could be a row" in error and "--header 3 or --header" in error
    assert list(tmp_path.iterdir()) == []


def test_one_more_known_name_settles_which_line_is_the_header():
    create("word,n,\napple,0,\nword,1,odd\n", "--type", "n=int", key="word")
    assert [list(row.values()) for row in stored()] == [["apple", 0, None], ["word", 1, "odd"]]


@pytest.mark.parametrize("title", ["id", "id,,,,,,"])
def test_a_title_that_holds_the_keys_name_is_no_header(load_sales, title):
    load_sales(f"{title}\n{CLEAN}")
    assert stored() == SALES


def test_a_header_in_another_case_and_order():
    declare()
    rows = [row[::-1] for row in csv.reader(io.StringIO(CLEAN.replace(HEADER, HEADER.upper())))]
    csv.writer(text := io.StringIO()).writerows(rows)
    assert load(text.getvalue()).status == 0
    assert stored() == SALES


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.csv.zip"])
def test_the_name_tells_the_format(tmp_path, name):
    data = SAVED["tabs" if "TSV" in name else "clean"].encode()
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("sales.csv", data)
    else:
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert run("load", "store", "sales", name, "--create", "--key", "id").status == 0
    assert stored() == SALES


def test_an_archive_that_is_cut_short(tmp_path):
    declare()
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-9])
    assert "cannot unpack a.csv.gz" in run("load", "store", "sales", "a.csv.gz").error
    assert stored() == []


AMBIGUOUS_DAYS = "id,day\n1,01/02/2025\n2,03/04/2025\n"
NAIVE = CLEAN.replace("T18:05:00Z", "T19:05:00")
UNCLEAR = {
    "day or month": (AMBIGUOUS_DAYS, "line 2: field 'day'", "--date-format %d/%m/%Y"),
    "two spellings": (
        CLEAN.replace(",2025-02-01,", ",01.02.2025,"),
        "line 3: field 'day'",
        "--date-format",
    ),
    "both orders": ("id,day\n1,13/02/2025\n2,02/13/2025\n", "line 3: field 'day'", "--date-format"),
    "no century": ("id,day\n1,31/01/25\n", "line 2: field 'day'", "--date-format"),
    "thousands or fraction": ('id,price\n1,"1,234"\n', "line 2: field 'price'", "--decimal"),
    "too many cells": (CLEAN.replace("Café", "Café, Inc"), "line 2: ", "put quotes around"),
    "too few cells": (CLEAN.replace(",012", ""), "line 3: field 'code'", "--pad-rows"),
    "open quote": (CLEAN.replace("3,NA", '3,"NA'), "line 4: ", "not valid CSV"),
    "naive time": (NAIVE, "line 3: field 'at'", "--timezone"),
    "Windows-1252": (CLEAN.encode("cp1252"), "the text is not UTF-8", "--encoding"),
    "UTF-16": (CLEAN.encode("utf-16"), "the text is not UTF-8", "--encoding"),
    "no key": (CLEAN.replace("\n3,", "\n,"), "line 4: field 'id'", "needs one"),
    "no header": (CLEAN.removeprefix(HEADER), "no header names id", "--rename"),
    "endless header": ("id" + ",x" * 20_000, "line 1: ", "more than 20,000 cells"),
}


@pytest.mark.parametrize("fault", UNCLEAR)
def test_what_is_unclear_is_refused_and_nothing_is_written(load_sales, tmp_path, fault):
    text, place, advice = UNCLEAR[fault]
    result = load_sales(text)
    result.err = result.err.splitlines(True)[-1]
    assert result.error.startswith(place) and advice in result.error
    assert list(tmp_path.iterdir()) == [] if load_sales is create else stored() == []


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (NAIVE, "--timezone Europe/Paris"),
        (CLEAN.encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (with_days("%d/%m/%y"), "--date-format %d/%m/%y"),
        (with_days("%Y%m%d"), "--date-format %Y%m%d"),
        (CLEAN.replace(",,", ",-999,"), "--null -999"),
        (CLEAN.replace("id,name", "Nr.,Who"), "--rename Nr.=id --rename Who=name"),
    ],
    ids=lambda each: each if str(each).startswith("--") else "",
)
def test_an_option_settles_it(load_sales, text, options):
    assert load_sales(text, *options.split()).status == 0
    assert stored() == SALES


@pytest.mark.parametrize(("spelling", "day"), [("%d/%m/%Y", (2, 1)), ("%m/%d/%Y", (1, 2))])
def test_the_format_says_whether_the_day_comes_first(load_sales, spelling, day):
    assert load_sales(AMBIGUOUS_DAYS, "--date-format", spelling).status == 0
    assert stored()[0]["day"] == date(2025, *day)


def test_the_last_row_can_settle_the_first(load_sales):
    rows = "".join(f"{n},01/02/2025,{n}\n" for n in range(1500))
    assert load_sales(f"id,day,price\n{rows}1500,01/13/2025,0.5\n").status == 0
    first = stored()[0]
    assert (first["day"], repr(first["price"])) == (date(2025, 1, 2), "0.0")


@pytest.mark.parametrize(
    ("clock", "problem"), [("2025-10-26 02:30", "comes twice"), ("2025-03-30 02:30", "is skipped")]
)
def test_a_time_that_the_clocks_repeat_or_skip_is_refused(clock, problem):
    assert problem in create(f"id,at\n1,{clock}\n", "--timezone", "Europe/Paris").error


def test_a_line_break_in_a_cell_does_not_shift_the_line_numbers():
    declare()
    error = load('id,name,count\n1,"a\nb",1\n2,c,many\n').error
    assert error.startswith("line 4: field 'count': \"many\" is no number") and "--null" in error


def test_a_column_that_is_no_field():
    declare()
    text = "id,colour\n1,red\n"
    assert load(text).error.startswith("line 1: column 'colour': there is no such field; use --r")
    assert load(text, "--ignore-extra").err == "Loaded 1 row into sales.\n"
    assert stored() == [dict.fromkeys(FIELDS) | {"id": 1}]


@pytest.mark.parametrize(
    ("cells", "type_text", "values"),
    [
        (["007", "12"], "str", ["007", "12"]),
        (["+4930123456"], "str", ["+4930123456"]),
        (["1", "2.5", "1e3"], "float", [1.0, 2.5, 1000.0]),
        (["9007199254740993", "NA"], "int", [9007199254740993, None]),
        (["9007199254740993", "0.5"], "Decimal", [Decimal(9007199254740993), Decimal("0.5")]),
        (["0.1234567890123456789"], "Decimal", [Decimal("0.1234567890123456789")]),
        (["12345678901234567890123"], "str", ["12345678901234567890123"]),
        (["TRUE", "false", ""], "bool", [True, False, None]),
        (["NA", "", "n/a", "US"], "str", ["NA", None, "n/a", "US"]),
        (["1.2.3", "10.20.30"], "str", ["1.2.3", "10.20.30"]),
        (["2025-01-31 09:30", "NA"], "NaiveDatetime", [datetime(2025, 1, 31, 9, 30), None]),
        (["1970-01-01T00:00:01.000000002Z"], "UnixNanos", [1_000_000_002]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_inferred_type_holds_every_cell_unchanged(cells, type_text, values):
    [shown] = create("id,x\n" + "".join(f"{n},{c}\n" for n, c in enumerate(cells))).rows
    assert shown["fields"] == {"id": "int", "x": f"{type_text} | None"}
    assert repr([row["x"] for row in stored()]) == repr(values)


def test_a_given_type_wins():
    create("id,a,b\n1,1.10,7\n", "--type", "id=str", "--type", "a=Decimal", "--type", "b=U8")
    assert repr(stored()) == repr([{"id": "1", "a": Decimal("1.10"), "b": 7}])


CELLS = st.one_of(
    st.lists(st.none() | st.integers(-(2**63), 2**63 - 1), min_size=1),
    st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.lists(st.none() | st.dates(), min_size=1),
    st.lists(st.none() | st.datetimes().map(lambda t: t.replace(tzinfo=UTC, fold=0)), min_size=1),
    st.lists(st.text(st.sampled_from('ab ,;"\n\r\té'), min_size=1), min_size=1),
)


@settings(max_examples=settings().max_examples // 2)
@given(values=CELLS, separator=st.sampled_from(",\t|"), quoting=st.sampled_from([0, 1]))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, values, separator, quoting):
    store, text = tmp_path_factory.mktemp("csv") / "store", io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(
        [("id", "x"), *enumerate(values)]
    )
    options = "--format", "csv", "--create", "--key", "id"
    assert run("load", store, "t", *options, stdin=text.getvalue()).status == 0
    with lexkey.open(store) as db:
        assert repr([row["x"] for row in db["t"].scan()]) == repr(values)


@pytest.mark.parametrize(
    ("cell", "last", "type_text"),
    [
        ("{}", "007", "str"),
        ("{}", "0.5", "float"),
        ("{}.25", "0.1234567890123456789", "Decimal"),
        ("{}-01-01", "2025-01-01 09:30:00", "NaiveDatetime"),
        ("{}-01-01T00:00:00Z", "2025-01-01T00:00:00.000000001Z", "UnixNanos"),
    ],
)
def test_one_odd_cell_after_many_common_ones_still_counts(cell, last, type_text):
    cells = [cell.format(1700 + n % 500) for n in range(600)] + [last]
    [shown] = create("id,x\n" + "".join(f"{n},{c}\n" for n, c in enumerate(cells))).rows
    assert shown["fields"]["x"] == f"{type_text} | None"


def test_a_load_needs_no_pyarrow():
    program = "import sys; sys.modules['pyarrow'] = None; from lexkey.cli import main; main()"
    arguments = "load", "store", "sales", "--format", "csv", "--create", "--key", "id"
    loading = start(*arguments, command=[sys.executable, "-c", program])
    assert finish(loading, CLEAN.encode()).err == "Loaded 3 rows into sales.\n"
    assert stored() == SALES
