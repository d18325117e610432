"""The command on another program's store, and the privacy of what it writes."""

import json
import os
import stat

import pytest
from backends.test_existing_stores import PROGRAMS
from cli.command import Terminal, run
from support.stores import require

from lexkey import I32, KeySchema

PACK = KeySchema({"tenant": str, "id": I32}).pack
EVENTS = {
    b"app/" + PACK((tenant, n)): json.dumps({"n": n}).encode()
    for tenant in ("acme", "acme2")
    for n in (-1, 1, 2)
}
OPTIONS = ["--family", "events", "--key", "tenant:str,id:I32", "--prefix", "6170702f"]
JSON = [*OPTIONS, "--codec", "json"]


@pytest.fixture(params=PROGRAMS)
def theirs(request, tmp_path):
    program = PROGRAMS[request.param](tmp_path / "theirs")
    program.write({"events": EVENTS, "empty": {}})
    return program


def test_ls_shows_each_family_and_its_first_keys(theirs):
    rows = run("ls", theirs.path).rows
    assert rows[0] == {"family": "empty", "hex": None, "text": "no rows"}
    assert [row["hex"] for row in rows[1:]] == [key.hex() for key in list(EVENTS)[:5]]
    assert rows[1] == {"family": "events", "hex": rows[1]["hex"], "text": "app/acme....."}
    assert run("ls", theirs.path, "--family", "events").rows == rows[1:]


def test_reading(theirs):
    row = {"tenant": "acme", "id": -1, "value": {"n": -1}}
    assert run("scan", theirs.path, "-", "acme", "--upper", 0, *JSON).rows == [row]
    assert run("get", theirs.path, "-", "acme", -1, *JSON).rows == [row]
    assert run("scan", theirs.path, "-", "acme", "--count", *OPTIONS).out == "3\n"
    [explained] = run("explain", theirs.path, min(EVENTS).hex(), *OPTIONS).rows
    assert explained["key"] == {"tenant": "acme", "id": -1}
    require("pyarrow")
    counts = run("aggregate", theirs.path, "-", "--by", "tenant", *JSON).rows
    assert counts == [{"tenant": "acme", "count": 3}, {"tenant": "acme2", "count": 3}]


@pytest.mark.parametrize("options", [OPTIONS, JSON], ids=["bytes", "json"])
@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_a_dump_brings_back_what_was_deleted(theirs, tmp_path, options, name):
    assert run("dump", theirs.path, "-", tmp_path / name, *options).status == 0
    assert "Deleted 3 rows" in run("delete", theirs.path, "-", "acme", "--yes", *options).err
    assert theirs.read("events") == {k: v for k, v in EVENTS.items() if b"acme2" in k}
    assert "Loaded 6 rows" in run("load", theirs.path, "-", tmp_path / name, *options).err
    stored = theirs.read("events")
    assert {k: json.loads(v) for k, v in stored.items()} == {
        k: json.loads(v) for k, v in EVENTS.items()
    }


def test_copy_and_check_name_the_families_that_they_would_leave_out(theirs, tmp_path):
    for command in (["copy", theirs.path, tmp_path / "copy"], ["check", theirs.path]):
        assert "'empty', 'events'" in run(*command).error
        assert run(*command, "--family", "events").status == 0
    assert run("scan", tmp_path / "copy", "-", "--count", *OPTIONS[2:]).out == "6\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scan", "-"], "needs --key"),
        (["scan", "-", "--key", "tenant"], "FIELD:TYPE"),
        (["scan", "-", "--key", "a:str,a:int"], "twice"),
        (["scan", "-", "--key", "a:str", "--prefix", "app/"], "hex digits"),
        (["scan", "events", "--key", "a:str"], "go with -"),
        (["load", "-", "--create", "--key", "a:str"], "--create"),
        (["delete", "-", "acme", "--yes", "--key", "t:str", *OPTIONS[4:]], "nothing was deleted"),
    ],
)
def test_mistakes(tmp_path, arguments, message):
    (theirs := PROGRAMS["lmdb"](tmp_path)).write({"events": EVENTS})
    assert message in run(arguments[0], tmp_path, *arguments[1:], "--family", "events").error
    assert theirs.read("events") == EVENTS


def test_a_delete_that_would_ask_does_not_take_a_short_key_for_no_rows(tmp_path):
    PROGRAMS["lmdb"](tmp_path).write({"": EVENTS})
    with Terminal("delete", tmp_path, "-", "acme", "--key", "t:str", *OPTIONS[4:]) as terminal:
        assert terminal.finish() == 2
        assert "Correct the fields" in terminal.screen


@pytest.mark.parametrize(("mode", "allowed"), [(0o700, 0), (0o755, 0o044)])
def test_a_dump_or_copy_is_as_private_as_its_store(shop, tmp_path, mode, allowed):
    before = os.umask(0o022)
    try:
        shop.chmod(mode)
        (shop / "data.mdb").chmod(mode)
        run("dump", shop, "orders", tmp_path / "orders.csv")
        run("copy", shop, tmp_path / "copy")
    finally:
        os.umask(before)
    for path in ("orders.csv", "copy", "copy/data.mdb"):
        assert stat.S_IMODE((tmp_path / path).stat().st_mode) & 0o044 == allowed
