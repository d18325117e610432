"""`lexkey log` and `lexkey changes`."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from cli.command import run, start

import lexkey

AT = datetime(2025, 1, 1, tzinfo=UTC)


def points_in(db):
    db.set_log(timedelta(days=1), old_rows=True)
    return db.keyspace("points", key={"tenant": int, "at": datetime}, value=bytes)


def fill(db):
    points_in(db).put_many({(1, AT): b"a", (2, AT): b"b"})
    db["points"].delete((1, AT))


def test_it_prints_changes_as_scan_prints_rows(prepared):
    store = prepared(fill)
    lines = run("changes", store).rows
    assert [(line["kind"], line["key"][0]) for line in lines] == [
        ("put", 1),
        ("put", 2),
        ("delete", 1),
    ]
    assert [lines[1]["row"]] == run("scan", store, "points").rows
    assert lines[2]["old"] == lines[0]["row"]
    own = run("changes", store, "--matching", "tenant=1", "--name", "points").rows
    assert [line["kind"] for line in own] == ["put", "delete"]


def test_going_on_from_any_line_skips_nothing(prepared):
    store = prepared(fill)
    tokens = [line["token"] for line in run("changes", store).rows]
    assert [len(run("changes", store, "--after", token).rows) for token in tokens] == [3, 1, 0]
    assert run("log", store).out == tokens[-1] + "\n"


@pytest.mark.parametrize("ending", ["migrated", "dropped"])
def test_rows_of_an_earlier_definition_are_printed(prepared, ending):
    def change(db):
        fill(db)
        steps = [lambda row: {"at": 5, "value": ["x"]}]
        db.keyspace("points", key={"at": int}, value=list[str], migrations=steps)
        if ending == "dropped":
            db.drop("points")

    lines = run("changes", prepared(change), "--name", "points").rows
    assert (lines[0]["key"], lines[-1]["kind"]) == ([1, "2025-01-01T00:00:00Z"], "reset")


def test_each_refusal_names_a_way_on(shop):
    assert "lexkey log --keep" in run("changes", shop).error
    assert "7d" in run("log", shop, "--keep", "soon").error
    assert "--keep" in run("log", shop, "--old-rows").error
    assert run("log", shop, "--keep", "7d").status == 0
    token = run("log", shop).out.strip()
    assert run("changes", shop, "--after", token).rows == []
    assert "expected a token" in run("changes", shop, "--after", token[1:]).error
    assert run("log", shop, "--off").status == 0
    assert "no log" in run("changes", shop, "--after", token).error


def test_it_follows_a_writer_in_another_process(prepared, disk_engine):
    store = prepared(fill, disk_engine)
    if disk_engine == "leveldb":
        assert "leave out --follow" in run("changes", store, "--follow").error
        return
    with lexkey.open(store) as db, start("changes", store, "--follow") as follower:
        try:
            assert all(follower.stdout.readline() for _ in range(3))
            for tenant in (3, 4):
                db["points"].put((tenant, AT), b"")
                assert json.loads(follower.stdout.readline())["key"][0] == tenant
        finally:
            follower.kill()
