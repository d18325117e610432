"""`--where`, `--latest` and `--select`, and the commands that take a selection."""

import operator
from dataclasses import asdict, dataclass
from datetime import timedelta

import pytest
from cli.command import Terminal, run
from cli.shop import day, readings_in
from hypothesis import given
from hypothesis import strategies as st
from support.stores import require

import lexkey


@dataclass
class Note:
    id: int
    text: str | None
    tags: list[str]
    stars: int | None


NOTES = [
    Note(1, "007", ["a"], 3),
    Note(2, "null", ["a", "b"], None),
    Note(3, None, [], -5),
    Note(4, "a, b and id = 1", ["7"], 0),
    Note(5, "", [], 9),
]


def fill_notes(db):
    db.table("notes", Note, key="id").put_many(NOTES)


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    store = tmp_path_factory.mktemp("notes") / "store"
    with lexkey.open(store) as db:
        fill_notes(db)
    return store


def ids(store, *options):
    return [row["id"] for row in run("scan", store, "notes", *options).rows]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("text = 007", [1]),
        ("text==7", []),
        ("text = '007'", [1]),
        ("text = null", [3]),
        ('text = "null"', [2]),
        ("text <> null", [1, 2, 4, 5]),
        ('text = ""', [5]),
        ('text = "a, b and id = 1"', [4]),
        ("text starts_with a,", [4]),
        ("text in 007, 'a, b and id = 1'", [1, 4]),
        ("id in (1, 5)", [1, 5]),
        ("id in []", []),
        ("tags contains 7", [4]),
        (" stars<-1 ", [3]),
        ("stars != 3", [3, 4, 5]),
        ("text = __import__('os').abort()", []),
    ],
)
def test_a_value_is_read_by_the_type_of_its_field(notes, condition, expected):
    assert ids(notes, "--where", condition) == expected


TESTS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
COMPARISONS = st.tuples(
    st.sampled_from(["id", "stars"]), st.sampled_from(sorted(TESTS)), st.integers(-6, 10)
)


@given(st.lists(COMPARISONS, max_size=3))
def test_conditions_select_what_python_does(notes, comparisons):
    def meets(note, field, test, bound):
        value = getattr(note, field)
        return value is not None and getattr(operator, TESTS[test])(value, bound)

    options = [f"--where={field} {test} {bound}" for field, test, bound in comparisons]
    assert ids(notes, *options) == [n.id for n in NOTES if all(meets(n, *c) for c in comparisons)]


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("colour = red", "FIELD is one of id, text, tags, stars"),
        ("text => a", "OP is =, !="),
        ("text like a%", "OP is =, !="),
        ("text != ", 'write empty text as ""'),
        ("stars > many", "field 'stars': expected an integer"),
        ("text != a and stars > 3", "a --where of its own"),
        ("text contains a", "for text there is starts_with"),
        ("stars in 1,null", "test for it with = null"),
        ("stars > null", "test for it with = null"),
        ("id in 1,,2", "values between commas"),
    ],
)
def test_a_bad_condition_deletes_nothing(notes, condition, cause):
    assert cause in run("delete", notes, "notes", "--where", condition, "--yes").error
    assert len(ids(notes)) == len(NOTES)


def test_conditions_as_json(notes):
    assert ids(notes, "--json-args", "--where", 'text in ["null", "007"]') == [1, 2]
    assert ids(notes, "--json-args", "--where", "text = null") == [3]


def test_a_name_that_holds_an_operator(prepared):
    rows, types = [{"a": 1, "a > b": 0}, {"a": 2, "a > b": 5}], {"a": int, "a > b": int}
    store = prepared(lambda db: db.table_from("t", rows, key="a", types=types))
    assert run("scan", store, "t", "--where", "a > b > 1").rows == rows[1:]


def values(shop, *options):
    return [row["value"] for row in run("scan", shop, "readings", *options).rows]


def test_a_date_is_its_first_moment(shop):
    assert values(shop, "acme", "--where", "at > 2025-01-02") == [1.5]
    assert values(shop, "acme", "--where", "at > 2025-01-02", "--timezone", "Asia/Tokyo") == [
        1,
        1.5,
    ]
    assert "--timezone" in run("scan", shop, "readings", "--where", "at > 2025-01-02 09:00").error


def test_latest_comes_after_where_and_before_limit(shop):
    options = "--latest", "tenant", "--where", "at <= 2025-01-02"
    assert values(shop, *options) == [1.0, 1.0]
    assert values(shop, *options, "--limit", 1) == [1.0]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_dump_takes_the_filters(shop, tmp_path, suffix):
    file = tmp_path / f"rows.{suffix}"
    read = getattr(require("polars"), f"read_{suffix.replace('jsonl', 'ndjson')}")
    options = "--select", "value,tenant", "--where", "tenant != acme", "--latest", "tenant"
    assert run("dump", shop, "readings", file, *options).err.startswith("Dumped 1 row to")
    assert read(file).rows() == [(1.5, "acme2")]


def test_select_names_the_fields_that_there_are(shop):
    assert "it has tenant, at, value" in run("scan", shop, "readings", "--select", "v").error


@pytest.mark.parametrize(
    "bound", ["--lower 2025-01-02T00:00Z", "--upper 2025-01-02", "--lower 2025-01", "--upper 9:30"]
)
def test_a_time_as_the_bound_of_a_text_field_is_refused(shop, bound):
    for command in "scan", "aggregate":
        assert (
            "text field 'tenant', not with 'at'"
            in run(command, shop, "readings", *bound.split()).error
        )
    assert "not with 'at'" in run("delete", shop, "readings", "--yes", *bound.split()).error
    assert len(values(shop)) == 6


@pytest.mark.parametrize("line", ["acme --lower 2025-01-02T00:00Z", "--lower acme2"])
def test_a_bound_in_its_place_is_taken(shop, line):
    assert run("scan", shop, "readings", *line.split()).err == ""


@pytest.mark.parametrize(
    "line",
    [
        "acme",
        "--where value>1",
        "--latest tenant",
        "acme2 --reverse --limit 2",
        "--starts-with acme2",
    ],
)
def test_delete_takes_exactly_what_scan_prints(shop_on_each, line):
    def on_readings(command, *options):
        return run(command, shop_on_each, "readings", *options)

    before, chosen = on_readings("scan").rows, on_readings("scan", *line.split()).rows
    assert on_readings("delete", *line.split(), "--dry-run").rows == [len(chosen)]
    said = on_readings("delete", *line.split(), "--yes").err
    assert said == f"Deleted {len(chosen)} rows from readings.\n"
    assert on_readings("scan").rows == [row for row in before if row not in chosen]


def test_delete_needs_a_selection_or_all_and_an_answer(prepared):
    store = prepared(fill_notes)
    assert "--all" in run("delete", store, "notes", "--yes").error
    assert "--all" in run("delete", store, "notes", 1, "--all", "--yes").error
    assert "no terminal to ask on" in run("delete", store, "notes", 1).error
    with Terminal("delete", store, "notes", "--all") as terminal:
        terminal.wait_for(r"Delete 5 rows from notes, for good\? \[y/N\]")
        terminal.type("\n")
        assert terminal.finish() == 1
    assert run("scan", store, "notes").rows == list(map(asdict, NOTES))
    assert run("delete", store, "notes", "--all", "--yes").status == 0
    assert ids(store) == []


@pytest.mark.parametrize(
    "unset",
    [
        ["--lower", ""],
        ["--starts-with", ""],
        ["--where", "tenant >= "],
        ["--where", "tenant starts_with "],
    ],
)
def test_an_unset_shell_variable_deletes_nothing(prepared, unset):
    store = prepared(lambda db: readings_in(db).put(("a", day(1)), 1))
    assert run("delete", store, "readings", *unset, "--yes").error
    assert len(run("scan", store, "readings").rows) == 1


def test_expired_rows_are_hidden_and_then_swept(prepared):
    def fill(db):
        readings_in(db).put_many((("a", at), 1) for at in (day(1), day(2).replace(year=2250)))
        readings_in(db).set_expiry("at", timedelta(hours=36))

    store = prepared(fill)
    assert run("ls", store).rows[0]["expiry"] == {"field": "at", "after": "P1DT43200S"}
    assert run("scan", store, "readings", "--count").rows == [1]
    assert run("expire", store).rows == [{"name": "readings", "rows": 1}]
    assert run("expire", store).err == "Deleted 0 expired rows.\n"
