"""`lexkey rollup`, and `lexkey expire` with a rule."""

from datetime import UTC, datetime, timedelta

import pytest
from cli.command import run

import lexkey

START = datetime(2025, 1, 1, tzinfo=UTC)


def fill(db):
    readings = db.keyspace("readings", key={"sensor": str, "at": datetime}, value=float)
    readings.put_many((("a", START + timedelta(hours=n)), float(n)) for n in range(72))


def test_a_rollup_equals_the_aggregate_and_outlives_the_rows(prepared):
    store = prepared(fill)
    asked = "--count", "--std", "value", "--quantile", "value=0.5", "--timezone", "Asia/Tokyo"
    expected = run("aggregate", store, "readings", "--by", "sensor", "--bucket", "at=day", *asked)
    expected = [
        row | {"at": f"{datetime.fromisoformat(row['at']).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        for row in expected.rows
    ]
    for _ in range(2):
        run("rollup", store, "readings", "daily", "--every", "day", "--keep", "36500d", *asked)
    run("expire", store, "readings", "--field", "at", "--after", "30d")
    assert {"name": "readings", "rows": 72} in run("expire", store).rows
    assert run("scan", store, "daily").rows == expected and len(expected) == 4
    daily, readings = run("ls", store).rows
    assert ("Asia/Tokyo" in daily["rollup"], readings["rollups"]) == (True, ["daily"])


def test_a_rule_hides_rows_and_says_how_to_have_them_back(prepared):
    store = prepared(fill)
    run("expire", store, "readings", "--field", "at", "--after", "15min")
    assert run("scan", store, "readings").rows == []
    assert "--revive" in run("expire", store, "readings", "--never").error
    run("expire", store, "readings", "--never", "--revive")
    assert len(run("scan", store, "readings").rows) == 72


@pytest.mark.parametrize(
    "arguments",
    [
        ["readings"],
        ["readings", "--field", "at"],
        ["--field", "at", "--after", "1d"],
        ["readings", "--field", "at", "--after", "month"],
        ["readings", "--never", "--after", "1d"],
    ],
)
def test_half_a_rule_changes_nothing(prepared, arguments):
    store = prepared(fill)
    assert run("expire", store, *arguments).status == 2
    with lexkey.open(store) as db:
        assert db.describe("readings").expiry is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["readings", "a", "--upper", "2025-01-02"], "lexkey expire"),
        (["readings", "--where", "at < 2025-01-02"], "lexkey expire"),
        (["daily", "a"], "is a rollup"),
    ],
)
def test_a_dry_run_is_refused_like_the_delete(prepared, arguments, cause):
    store = prepared(fill)
    run("rollup", store, "readings", "daily", "--every", "day")
    refusal = run("delete", store, *arguments, "--dry-run").error
    assert cause in refusal and refusal == run("delete", store, *arguments, "--yes").error
    day = "--lower", "2025-01-01", "--upper", "2025-01-02", "--inclusive", "left"
    assert run("delete", store, "readings", "a", *day, "--dry-run").rows == [24]
    assert run("scan", store, "readings", "--count").rows == [72]


@pytest.mark.parametrize("swept", [False, True])
def test_a_load_can_ignore_the_rows_that_a_rollup_has_counted(prepared, tmp_path, swept):
    store, late = prepared(fill), tmp_path / "late.csv"
    run("rollup", store, "readings", "daily", "--every", "day", "--max", "value")
    run("expire", store, "readings", "--field", "at", "--after", "1d")
    late.write_text("sensor,at,value\na,2200-01-01T00:00Z,7\na,2025-01-01T05:00Z,99\n")
    if swept:
        run("expire", store)
        refusal = run("load", store, "readings", late).error
        assert "line 3" in refusal and "use --on-conflict ignore" in refusal
    loaded = run("load", store, "readings", late, "--on-conflict", "ignore")
    assert "Loaded 1 row into readings, and ignored 1 " in loaded.err
    assert [row["max_value"] for row in run("scan", store, "daily").rows] == [23, 47, 71, 7]
