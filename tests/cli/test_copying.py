"""`lexkey copy --update`, `--until` and `--follow`."""

from datetime import timedelta

import pytest
from cli.command import run, start
from support.waiting import wait_for

import lexkey


def fill(db):
    db.set_log(timedelta(days=1))
    db.keyspace("notes", key={"tenant": int, "id": int}, value=str).put_many(
        {(1, 1): "own", (2, 1): "another's"}
    )


def notes_in(location):
    with lexkey.open(location, read_only=True, create=False) as db:
        return [note for _, note in db["notes"].scan()]


def test_it_updates_an_earlier_copy_as_far_as_it_is_told(prepared, tmp_path):
    store, copy = prepared(fill), tmp_path / "copy"
    own = "--matching", "tenant=1"
    assert run("copy", store, copy, *own).status == 0
    with lexkey.open(store) as db:
        db["notes"][1, 2] = "kept"
        db["notes"].scan(1).delete()
    *_, put, _, _ = run("changes", store).rows
    assert "only to any time from" in run("copy", store, copy, *own, "--until=2001-01-01T00Z").error
    assert run("copy", store, copy, *own, "--until", put["time"]).status == 0
    assert notes_in(copy) == ["own", "kept"]
    assert "another store, tenant" in run("copy", store, copy, "--update").error
    assert run("copy", store, copy, *own, "--update").status == 0
    assert notes_in(copy) == []


def test_bad_options_are_refused_before_anything_is_copied(shop, tmp_path):
    copy = tmp_path / "copy"
    assert "with a zone" in run("copy", shop, copy, "--until", "2025-03-01T12:00").error
    assert "not both" in run("copy", shop, copy, "--until", "2025-03-01T12:00Z", "--follow").error
    assert "lexkey log --keep" in run("copy", shop, copy, "--follow").error
    assert not copy.exists()


@pytest.mark.parametrize("engine", ["lmdb", "rocksdb"])
def test_it_follows_a_writer_in_another_process(prepared, tmp_path, engine):
    store, copy = prepared(fill, engine), tmp_path / "copy"
    with lexkey.open(store) as db, start("copy", store, copy, "--follow") as follower:
        try:
            assert follower.stderr.readline().startswith(b"Copied")
            db["notes"][3, 1] = "later"
            wait_for(lambda: "later" in notes_in(copy), "the put")
            db.purge({"tenant": 1})
            wait_for(lambda: notes_in(copy) == ["another's", "later"], "the purge")
        finally:
            follower.kill()
    assert run("copy", store, copy, "--update").status == 0
