"""A writer that is killed while it folds, packs or unpacks leaves exactly its acknowledged rows."""

import itertools
import os
import random
import signal
import time

from robustness.child import EFFORT, posix_only, running
from support.stores import require

import lexkey

pytestmark = posix_only

KINDS = ["put", "put_many", "put_many", "delete_range", "compact", "unpack", "pack"]


def plan(step):
    chance = random.Random(step)
    kind, tenant = KINDS[step % len(KINDS)], chance.choice("ab")
    return kind, {(tenant, n): step for n in chance.sample(range(900), 1 if kind == "put" else 150)}


def after(step, rows):
    kind, batch = plan(step)
    if kind == "delete_range":
        tenant, low = next(iter(batch))
        return {k: v for k, v in rows.items() if k[0] != tenant or not low <= k[1] <= low + 90}
    return rows | batch if kind.startswith("put") else rows


def open_rows(db):
    return db.keyspace("rows", key={"tenant": str, "n": int}, value=int)


def write_for_ever(path, first_step):
    from lexkey.jobs import steps
    from lexkey.packed import folding

    folding.BLOCK_ROWS, folding.LONG_SERIES, folding.FOLD_ROWS, steps.STEP_ROWS = 32, 16, 12, 30
    db = lexkey.open(path, sync=False)
    rows = open_rows(db)
    print("ready")
    for step in itertools.count(first_step):
        kind, batch = plan(step)
        os.write(1, b"%d\n" % step)  # Starting a step acknowledges all those before it.
        if kind.startswith("put"):
            rows.put_many(batch)
        elif kind == "delete_range":
            tenant, low = next(iter(batch))
            rows.delete_range(tenant, low, low + 90)
        elif kind == "compact":
            db.compact()
        else:
            rows.set_packed(kind == "pack")


def test_a_kill_during_a_fold_or_a_conversion_loses_nothing(disk_store):
    require("pcodec")
    state = {(tenant, n): -1 for tenant in "ab" for n in range(0, 900, 2)}
    open_rows(disk_store.open()).put_many(state)
    open_rows(disk_store.db).set_packed(True)
    chance, step = random.Random(0), 0
    for aim in ["put_many", "pack", "unpack"] * EFFORT:
        disk_store.close()
        with running(write_for_ever, disk_store.location, step) as writer:
            last = step - 1
            while last < step + 2 or plan(last)[0] != aim:
                line = writer.stdout.readline()
                assert line, writer.stderr.read()
                last = int(line)
            time.sleep(0.005 * chance.random())
            writer.kill()
            last = int([last, *writer.stdout.read().split()][-1])
            assert writer.wait() == -signal.SIGKILL, writer.stderr.read()
        for done in range(step, last):
            state = after(done, state)
        rows = open_rows(db := disk_store.open())
        found = dict(rows.scan())
        assert found in (state, after(last, state))
        assert (rows.scan().count(), db.check()) == (len(found), [])
        state, step = found, last + 1
    rows.set_packed(False)
    assert (dict(rows.scan()), db.check()) == (state, [])
    assert not db._layout("rows").has_blocks
