"""Tokens, trimming, copies and damage: a reader gets every change or an error."""

import shutil
import time
from datetime import timedelta

import pytest
from log.test_changes import DAY, Note, notes_in, told
from support.migrating import every_key

import lexkey
from lexkey import ChangesLostError

LOG = b"\0lexkey\0log\0"


@pytest.fixture
def clock(monkeypatch):
    """Its one item is the time, in nanoseconds."""
    now = [time.time_ns()]
    monkeypatch.setattr(time, "time_ns", lambda: now[0])
    return now


HOUR = 3600 * 10**9


def test_the_log_stays_level_under_steady_writes_and_definitions(db, clock):
    notes, sizes, tokens = notes_in(db), [], []
    for hour in range(24 * 6):
        clock[0] += HOUR
        notes.put_many(Note(n, "a") for n in range(5))
        db.keyspace(f"{hour:03}", key={"n": int})
        db.drop(f"{hour:03}")
        sizes.append(db.usage()["/log"].bytes)
        tokens.append(db.log_position())
    assert max(sizes[48:]) < 1.05 * max(sizes[:48])
    assert len(told(db, tokens[-25])) == 24 * 6
    with pytest.raises(ChangesLostError, match="no longer reaches"):
        db.changes(tokens[-28])
    assert db.check() == []


def test_a_backlog_is_trimmed_by_the_next_writes_and_a_current_token_outlasts_it(memory_db, clock):
    notes = notes_in(memory_db)
    for n in range(250):
        notes.put(Note(n, "a"))
    token = memory_db.log_position()
    clock[0] += 2 * HOUR
    memory_db.set_log(timedelta(hours=1))
    for n in range(3):
        notes.put(Note(n, "b"))
    assert memory_db.usage()["/log"].rows == 4
    assert told(memory_db, token) == told(memory_db) == [("put", 0), ("put", 1), ("put", 2)]


def test_vacuum_trims_the_log_of_an_idle_store(disk_store, clock):
    notes_in(db := disk_store.open()).put(Note(1, "a"))
    token = db.log_position()
    clock[0] += 25 * HOUR
    db.vacuum()
    assert (db.usage()["/log"].rows, db.changes(token), db.check()) == (0, ([], token), [])


def test_a_malformed_token_is_refused(memory_db):
    notes_in(memory_db)
    token = memory_db.log_position()
    changed = [token[:n] + "AB"[token[n] == "A"] + token[n + 1 :] for n in range(len(token))]
    for bad in [*changed, token[:-1], token + "A", "", "é", None, 7, token.encode()]:
        with pytest.raises(lexkey.DecodeError, match="expected a token"):
            memory_db.changes(bad)


def test_turning_the_log_off_deletes_it_and_ends_its_tokens(db):
    notes = notes_in(db)
    token = db.log_position()
    with db.transaction():
        notes.put(Note(1, "a"))
        db.set_log(None)
    assert not [key for key in every_key(db) if key.startswith(LOG)]
    with pytest.raises(lexkey.StoreError, match="set_log"):
        db.log_position()
    for _ in ("off", "on again"):
        with pytest.raises(ChangesLostError):
            db.changes(token)
        db.set_log(DAY)


@pytest.mark.parametrize("later_writes", [0, 1, 2, 5])
@pytest.mark.parametrize("way", ["files", "copy_to"])
def test_a_restored_store_is_another_history(store_on, clock, way, later_writes):
    """The clock stands still, and the same rows are written, so only chance tells them apart."""
    store, backup = store_on("lmdb"), store_on("lmdb")
    notes_in(store.open()).put(Note(0, "a"))
    shared = store.db.log_position()
    if way == "files":
        store.close()
        shutil.copytree(store.location, backup.location)
    else:
        store.db.copy_to(backup.open())
    for each, count in (store, 2), (backup, later_writes):
        notes = notes_in(each.reopen())
        for n in range(count):
            notes.put(Note(n, "a"))
    assert len(told(backup.db, shared)) == later_writes
    with pytest.raises(ChangesLostError, match="another history"):
        backup.db.changes(store.db.log_position())


def test_a_tenants_export_has_no_log_and_its_return_is_logged(memory_db, store_on):
    notes_in(memory_db).put_many([Note(1, "a"), Note(2, "b", "secret")])
    export = store_on("memory").open()
    memory_db.copy_to(export, matching={"tenant": "a"})
    export["notes"].put({"id": 3, "tenant": "a", "text": ""})
    assert not [key for key in every_key(export) if key.startswith(LOG)]
    memory_db.drop("notes")
    token = memory_db.log_position()
    export.copy_to(memory_db, matching={"tenant": "a"})
    assert told(memory_db, token) == [("put", 1), ("put", 3)]


@pytest.mark.parametrize(
    "damage", ["lost entry", "garbled entry", "lost definition", "garbled head"]
)
def test_damage_is_reported_and_turning_the_log_off_mends_it(store_on, bare, damage):
    store = store_on("lmdb")
    notes = notes_in(store.open(checksums=False))
    for n in range(3):
        notes.put(Note(n, "a"))
    store.db.drop("notes")
    keys = [key for key in every_key(store.db) if key.startswith(LOG)]
    with pytest.raises(lexkey.DecodeError, match="the log's"):
        store.db.explain(keys[0])
    store.close()
    key = keys[{"entry": 3, "definition": 0, "head": -1}[damage.split()[1]]]
    bare.delete(store, key) if "lost" in damage else bare.put(store, {key: b"\xc1"})
    db = store.open()
    with pytest.raises(lexkey.CorruptionError, match=r"set_log\(None\)"):
        db.changes("oldest")
    assert ["the log is damaged" in problem for problem in db.check()] == [True]
    db.set_log(None)
    assert db.check() == []
