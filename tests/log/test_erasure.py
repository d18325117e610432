"""A purge takes its rows out of the log, and leaves every reader right."""

import random

import msgspec
import pytest
from log.test_changes import DAY, Note, notes_in, told
from support.files import contents_under
from support.packing import use_tiny_blocks
from support.replica import Replica, all_rows
from support.stores import require

import lexkey
from lexkey.jobs import purge as purging

SECRET = random.Random(0).randbytes(24).hex()
SIZES = pytest.mark.parametrize("batch_size", [None, 2])


def has_secret(db):
    return SECRET in repr(db.changes("oldest", limit=10**6).items)


@SIZES
def test_after_a_purge_and_a_vacuum_no_file_has_the_rows(disk_store, batch_size):
    options = {"compression": None} if disk_store.engine == "leveldb" else None
    notes = notes_in(db := disk_store.open(options=options), old_rows=True)
    notes.put_many([Note(1, "a"), Note(2, "b"), Note(3, "a")])
    readers = [Replica(db, matching) for matching in (None, {"tenant": "a"}, {"tenant": "b"})]
    notes.put_many(Note(n, "a", SECRET) for n in range(1, 9))
    notes.put_many([Note(4, "b"), Note(5, "a")])
    notes.delete(6)
    db.table("dropped", Note, key="id").put(Note(1, "a", SECRET))
    db.drop("dropped")
    db.vacuum()
    assert any(SECRET.encode() in data for data in contents_under(disk_store.location).values())
    db.purge({"tenant": "a"}, batch_size=batch_size)
    db.vacuum()
    assert not any(SECRET.encode() in data for data in contents_under(disk_store.location).values())
    for reader in readers:
        assert reader.catch_up(db) == all_rows(db, reader.matching)
    assert db.check() == []


@SIZES
def test_it_erases_what_its_own_transaction_wrote_before_it(memory_db, batch_size):
    notes = notes_in(memory_db)
    with memory_db.transaction():
        notes.put_many([Note(1, "a", SECRET), Note(2, "b")])
        memory_db.table("notes", Note, key="id", indexes={"text": lexkey.Index("text")})
        memory_db.purge({"tenant": "a"}, batch_size=batch_size)
        notes.put(Note(3, "a"))
    assert told(memory_db) == [("purge",), ("put", 2), ("put", 3)]


def test_it_erases_part_of_a_block(memory_db, monkeypatch):
    require("pcodec")
    pa = require("pyarrow")
    use_tiny_blocks(monkeypatch, rows=16)
    memory_db.set_log(DAY)
    notes, reader = memory_db.table("notes", Note, key="id", packed=True), Replica(memory_db)
    notes.put_arrow(
        pa.table({"id": range(64), "tenant": ["a", "b"] * 32, "text": [SECRET, ""] * 32})
    )
    memory_db.purge({"tenant": "a"})
    assert not has_secret(memory_db)
    assert reader.catch_up(memory_db) == all_rows(memory_db)


@pytest.mark.parametrize("how", ["renamed", "added", "added for another"])
def test_it_erases_rows_from_before_they_had_the_field(memory_db, how):
    memory_db.set_log(DAY)
    before = msgspec.defstruct("Row", [("id", int), ("text", str), ("org", str)])
    memory_db.table("notes", before, key="id").put(before(1, SECRET, "a"))
    reader = Replica(memory_db)
    if how == "renamed":
        memory_db.table("notes", Note, key="id", migrations=[lexkey.rename_fields(org="tenant")])
    else:
        added = [("tenant", str, "a" if how == "added" else "b")]
        memory_db.table("notes", msgspec.defstruct("Row", added, bases=(before,)), key="id")
    memory_db.purge({"tenant": "a"})
    assert has_secret(memory_db) == (how == "added for another")
    if how != "added for another":
        assert reader.catch_up(memory_db) == {}


def test_a_tenant_is_not_shown_the_values_of_a_purge_that_may_be_anothers(memory_db):
    notes_in(memory_db).put_many([Note(1, "a", SECRET), Note(2, "b", SECRET)])
    start = memory_db.log_position()
    memory_db.purge({"text": SECRET})
    memory_db.purge({"tenant": "b", "id": 2})
    memory_db.purge({"tenant": "a", "id": 1})
    found = memory_db.changes(start, matching={"tenant": "a"}).items
    assert [(c.kind, c.row) for c in found] == [
        ("reset", None),
        ("purge", {"tenant": "a", "id": 1}),
    ]


@pytest.mark.parametrize("fate", ["overtaken", "stopped"])
def test_readers_stay_right_through_a_purge_in_steps(memory_db, monkeypatch, fate):
    notes = notes_in(memory_db)
    notes.put_many(Note(n, "a", SECRET) for n in range(1, 9))
    reader, log_the_end = Replica(memory_db), purging._log_the_end

    def meanwhile(*arguments):
        monkeypatch.undo()
        notes.put(Note(0, "a", SECRET))
        assert reader.catch_up(memory_db) == all_rows(memory_db)
        if fate == "stopped":
            raise InterruptedError
        return log_the_end(*arguments)

    monkeypatch.setattr(purging, "_log_the_end", meanwhile)
    try:
        memory_db.purge({"tenant": "a"}, batch_size=2)
    except InterruptedError:
        memory_db.purge({"tenant": "a"}, batch_size=2)
    assert reader.catch_up(memory_db) == all_rows(memory_db) == {}
    assert not has_secret(memory_db)
