"""Migrations beside other processes, and killed."""

import random
import time

import pytest
from support.concurrency import finish, start_python
from support.migrating import every_key

import lexkey

ROWS = 3000
PROGRAM = """
    import os, signal, time
    from lexkey.jobs import migrate, steps
    migrate.PATIENCE, steps.STEP_SECONDS = float(sys.argv[1]), 0.002
    calls = 0
    def double(row):
        global calls
        calls += 1
        if calls == int(sys.argv[2]):
            os.kill(os.getpid(), signal.SIGKILL)
        return {"name": str(row["n"]), "value": int(sys.argv[3]) * row["value"]}
    print("ready")
    input()
    new = db.keyspace("k", key={"name": str}, value=int, migrations=[double])
    print(sum(new.scan().iter_values()), calls)
"""


def old_in(db):
    return db.keyspace("k", key={"n": int}, value=int)


def started(store, *, patience=0.01, die_at=-1, factor=2):
    process = start_python(store, PROGRAM, patience, die_at, factor)
    assert process.stdout.readline() == "ready\n"
    return process


def go(process):
    print(file=process.stdin, flush=True)
    return process


def test_killed_at_any_point_it_leaves_one_version_whole_and_then_finishes(disk_store):
    old_in(disk_store.open()).put_many((n, n) for n in range(ROWS))
    chance, killed_midway = random.Random(1), 0
    for attempt in range(5):
        disk_store.close()
        # The earlier attempts multiply by three, as a migration with a mistake in it might.
        process = go(started(disk_store, die_at=chance.randrange(1, ROWS), factor=3))
        if attempt % 2:  # From outside, so that it can be in the middle of a commit.
            time.sleep(chance.uniform(0, 0.03))
            process.kill()
        process.communicate()
        db = disk_store.open()
        assert (dict(old_in(db).scan()), db.check()) == ({(n,): n for n in range(ROWS)}, [])
        killed_midway += any(key.startswith(b"k//1\0") for key in every_key(db))
    old_in(db).delete(1)
    disk_store.close()
    assert int(finish(go(started(disk_store))).split()[0]) == ROWS * (ROWS - 1) - 2
    db = disk_store.open()
    assert killed_midway and (len(every_key(db)), db.check()) == (2 + ROWS - 1, [])


def test_a_kill_after_the_switch_leaves_keys_that_the_same_call_then_deletes(db, monkeypatch):
    def open_new():
        return db.keyspace("k", key={"n": int}, value=int, migrations=[dict])

    def die(*_):
        raise SystemExit

    old_in(db).put_many((n, n) for n in range(10))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(lexkey.jobs.migrate, "clear_leftovers", die)
        open_new()
    assert (db["k"].scan().count(), db.check()) == (10, []) and len(every_key(db)) > 12
    assert (open_new().scan().count(), len(every_key(db))) == (10, 12)


def test_four_workers_that_start_together_migrate_once(store_on):
    store = store_on("lmdb")
    old_in(store.open()).put_many((n, n) for n in range(ROWS))
    workers = [started(store, patience=30) for _ in range(4)]
    results = [finish(worker).split() for worker in list(map(go, workers))]
    assert [int(total) for total, _ in results] == [ROWS * (ROWS - 1)] * 4
    assert sorted(int(calls) for _, calls in results) == [0, 0, 0, ROWS]


@pytest.mark.parametrize("burst", [1, 500])
def test_it_finishes_beside_a_writer_that_never_pauses_and_loses_none_of_its_writes(
    store_on, burst
):
    store = store_on("lmdb")
    old = old_in(db := store.open())
    model, chance = {n: n for n in range(ROWS)}, random.Random(2)
    old.put_many(model)
    migrator = go(started(store))
    with pytest.raises(lexkey.SchemaError, match="migrated"):
        while not migrator.poll():  # None while it runs, and 0 once it has succeeded.
            rows = {chance.randrange(2 * ROWS): chance.randrange(99) for _ in range(burst)}
            old.put_many(rows)
            model |= rows
            old.delete(gone := chance.randrange(2 * ROWS))
            model.pop(gone, None)
    finish(migrator)
    assert dict(db["k"].scan()) == {(str(n),): 2 * value for n, value in model.items()}
    assert db.check() == []
