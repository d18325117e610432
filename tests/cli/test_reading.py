"""`ls`, `scan`, `get` and `explain`."""

import shlex
from datetime import UTC, date, datetime, timedelta
from typing import Annotated
from uuid import UUID

import pytest
from cli.command import run
from cli.shop import day, fill

from lexkey import F32, U64, Desc, Escaped, Fixed, KeySchema

BOB = {
    "tenant": "acme",
    "id": 1,
    "customer": "bob",
    "placed": "2025-01-02T00:00:00Z",
    "receipt": "R-1",
}


def test_ls(shop_on_each):
    key, text = {"tenant": "str", "id": "U64"}, "Escaped[str]"
    orders, readings = run("ls", shop_on_each).rows
    assert orders == {
        "name": "orders",
        "kind": "table",
        "key": key,
        "fields": key | {"customer": "str", "placed": "datetime", "receipt": "str | None"},
        "indexes": {
            "by_customer": {
                "fields": {"tenant": text, "customer": text, "placed": "datetime"},
                "unique": False,
                "ready": True,
            },
            "by_receipt": {"fields": {"receipt": f"{text} | None"}, "unique": True, "ready": True},
        },
    }
    assert readings == {
        "name": "readings",
        "kind": "keyspace",
        "key": {"tenant": "str", "at": "datetime"},
        "fields": {"tenant": "str", "at": "datetime", "value": "float"},
        "indexes": {},
    }


def test_ls_of_an_empty_store(prepared):
    assert run("ls", prepared(lambda db: None)).rows == []


def test_scan_and_get_give_flat_rows(shop_on_each):
    assert run("scan", shop_on_each, "orders", "acme", 1).rows == [BOB]
    assert run("get", shop_on_each, "orders", "acme", 1).rows == [BOB]
    assert run("get", shop_on_each, "readings", "acme", "2025-01-03T01:00+01:00").rows == [
        {"tenant": "acme", "at": "2025-01-03T00:00:00Z", "value": 1.5}
    ]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("", "007/1 acme/1 acme/2 acme2/1"),
        ("acme", "acme/1 acme/2"),
        ("007", "007/1"),
        ("7", ""),
        ("--lower acme", "acme/1 acme/2 acme2/1"),
        ("--upper acme", "007/1 acme/1 acme/2"),
        ("--lower acme --lower 2", "acme/2 acme2/1"),
        ("--upper acme --upper 1", "007/1 acme/1"),
        ("acme --lower 1 --upper 2 --inclusive both", "acme/1 acme/2"),
        ("acme --lower 1 --upper 2 --inclusive left", "acme/1"),
        ("acme --lower 1 --upper 2 --inclusive right", "acme/2"),
        ("acme --lower 1 --upper 2 --inclusive neither", ""),
        ("acme --lower 2 --upper 1", ""),
        ("--starts-with acme", "acme/1 acme/2 acme2/1"),
        ("--starts-with ''", "007/1 acme/1 acme/2 acme2/1"),
        ("--upper ''", ""),
        ("--reverse --limit 3", "acme2/1 acme/2 acme/1"),
        ("--limit 0", ""),
        ("--index by_customer acme --upper bob", "acme/1"),
        ("--index by_customer acme --starts-with bob --reverse", "acme/2 acme/1"),
        ("--index by_receipt", "acme/2 acme/1 007/1 acme2/1"),
        ("--index by_receipt --json-args null", "acme/2"),
        ("--index by_receipt --json-args '\"null\"'", "acme2/1"),
    ],
)
def test_a_selection_and_its_count(shop, selection, expected):
    command = "scan", shop, "orders", *shlex.split(selection)
    assert [f"{row['tenant']}/{row['id']}" for row in run(*command).rows] == expected.split()
    assert run(*command, "--count").rows == [len(expected.split())]


@pytest.mark.parametrize(
    ("annotation", "word", "value"),
    [
        (str, "007", "007"),
        (str, "-5", "-5"),
        (str, "null", "null"),
        (str, '{"a": 1}', '{"a": 1}'),
        (str, " é ", " é "),
        (str, "", ""),
        (str | None, "007", "007"),
        (Desc[Escaped[str]], "true", "true"),
        (int, "-5", -5),
        (int, "007", 7),
        (int | None, "null", None),
        (U64, "18446744073709551615", 2**64 - 1),
        (float, "-.5", -0.5),
        (float, "-1e3", -1000.0),
        (float, "-0", -0.0),
        (float, "-inf", float("-inf")),
        (F32, "0.1", 0.1),
        (bool, "False", False),
        (bytes, "0010", b"\0\x10"),
        (Annotated[bytes, Fixed(2)], "1e10", b"\x1e\x10"),
        (UUID, "0" * 31 + "7", UUID(int=7)),
        (date, "1969-12-31", date(1969, 12, 31)),
        (datetime, "2025-01-01 19:00-05:00", datetime(2025, 1, 2, tzinfo=UTC)),
        (timedelta, "-PT90S", timedelta(seconds=-90)),
    ],
    ids=lambda each: ascii(each) if isinstance(each, str) else "",
)
def test_an_argument_is_read_by_its_declared_type(prepared, annotation, word, value):
    store = prepared(lambda db: db.keyspace("k", key={"f": annotation}, value=int).put((value,), 1))
    [row] = run("get", store, "k", word).rows
    assert row["value"] == 1
    assert run("scan", store, "k", word).rows == [row]
    if value is not None:
        assert run("scan", store, "k", "--lower", word, "--upper", word).rows == [row]


def test_text_that_looks_like_an_option_follows_two_dashes(prepared):
    store = prepared(lambda db: db.keyspace("k", key={"f": str}).put("--json", b""))
    assert run("get", store, "k", "--", "--json").rows == [{"f": "--json", "value": ""}]


def test_get_tells_a_value_of_none_from_no_row(prepared):
    store = prepared(lambda db: db.keyspace("k", key={"n": int}, value=int | None).put(1, None))
    assert run("get", store, "k", 1).rows == [{"n": 1, "value": None}]
    absent = run("get", store, "k", 2)
    assert (absent.status, absent.out) == (1, "")
    assert absent.err == "lexkey: keyspace 'k' has no row with that key\n"


def test_explain_names_every_key_that_the_engine_holds(disk_store, bare):
    fill(disk_store.open())
    keys = [key for key in bare.walk(disk_store) if not key.startswith(b"\0")]
    rows = [run("explain", disk_store.location, key.hex()).rows[0] for key in keys]
    assert len(rows) == 4 * 3 + 6
    primary = {"tenant": "acme", "id": 1}
    by_customer = {"tenant": "acme", "customer": "bob", "placed": BOB["placed"]}
    for index, indexed, key in [
        (None, {}, primary),
        ("by_customer", by_customer, primary),
        ("by_receipt", {"receipt": "R-1"}, {}),
        ("by_receipt", {"receipt": None}, {"tenant": "acme", "id": 2}),
    ]:
        assert {"name": "orders", "index": index, "indexed": indexed, "key": key} in rows


def test_explain_takes_hex_as_tools_print_it(shop):
    key = b"readings\0" + KeySchema({"t": str, "at": datetime}).pack(("absent", day(9)))
    listed = " ".join(f"0x{byte:02x}" for byte in key)
    for digits in (key.hex(), f"0x{key.hex().upper()}", key.hex(":"), f" {key.hex(' ')}\n", listed):
        [row] = run("explain", shop, digits).rows
        assert row["key"] == {"tenant": "absent", "at": "2025-01-09T00:00:00Z"}


def test_get_reads_dates_and_local_times_as_where_does(shop):
    def value(*words):
        return run("get", shop, "readings", "acme", *words).rows[0]["value"]

    assert value("2025-01-02") == value("2025-01-02 09:00", "--timezone", "Asia/Tokyo") == 1.0
    assert (
        run("get", shop, "readings", "acme", "2025-01-02", "--timezone", "Asia/Tokyo").status == 1
    )
    assert "--timezone" in run("get", shop, "readings", "acme", "2025-01-02 09:00").error


def test_a_date_in_a_partition_is_refused_since_it_could_mean_the_whole_day(shop):
    assert "expected a date and time" in run("scan", shop, "readings", "acme", "2025-01-02").error
