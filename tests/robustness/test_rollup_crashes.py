"""A kill or a power cut during a build, a settling or a sweep loses no bucket and spoils none."""

import json
import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from robustness import disk, power_cut
from robustness.child import EFFORT, linux_only, run, running
from support.packing import use_tiny_blocks
from support.rollup_stream import NOW, RETENTION, hourly_of, points, readings_in, shown, summed
from support.stores import require

import lexkey

pytestmark = linux_only
require("pcodec")

BATCHES = [points(0, 30), *(points(n, n + 5) | points(n - 9, n - 8, 1) for n in range(30, 60, 5))]
KINDS = ["load", "build", *["settling"] * (len(BATCHES) - 1), "sweep"]


def prepare(patch):
    patch.setattr(time, "time_ns", lambda: NOW)
    patch.setattr("lexkey.jobs.steps.STEP_ROWS", 10)
    use_tiny_blocks(patch, rows=8)


def story(db):
    """Yields after each of `KINDS`."""
    readings = readings_in(db, packed=True)
    yield readings.put_many(BATCHES[0])
    yield hourly_of(readings)
    yield from map(readings.put_many, BATCHES[1:])
    readings.set_expiry("at", RETENTION)
    yield db.expire()


def check_recovery(db, done):
    """The store has the buckets of the steps that returned, with or without the one after."""
    states = [
        summed({key: value for batch in BATCHES[:count] for key, value in batch.items()})
        for count in (max(done - 1, 1), max(done, 1))
    ]
    assert db.check() == []
    assert "hourly" in db or done < 2
    assert "hourly" not in db or shown(db["hourly"]) in states
    before = shown(hourly_of(readings := readings_in(db)))
    readings.set_expiry("at", RETENTION)
    db.expire()
    assert before in states and (shown(db["hourly"]), db.check()) == (before, [])


def tell_the_story(path, engine):
    prepare(pytest.MonkeyPatch())
    for done, _ in enumerate(story(lexkey.open(path, engine, sync=False)), 1):
        os.write(1, b"%d\n" % done)
    signal.pause()


def test_a_kill_at_any_stage(disk_engine, store_on, monkeypatch):
    prepare(monkeypatch)
    chance = random.Random(0)
    for kind in ["build", "settling", "sweep"] * EFFORT:
        store, done = store_on(disk_engine), 1
        with running(tell_the_story, store.location, disk_engine) as writer:
            while done < KINDS.index(kind):
                done = int(writer.stdout.readline())
            time.sleep(0.02 * chance.random())
            writer.kill()
            done = int([done, *writer.stdout.read().split()][-1])
        check_recovery(store.open(), done)


def cut_the_power(directory, engine, count):
    """Prints how many disks were built and checked in each kind of step."""
    prepare(pytest.MonkeyPatch())
    disk.variable("skips_syncs").value = 1
    root, image, chance = Path(directory, "live"), Path(directory, "image"), random.Random(0)
    root.mkdir()
    with power_cut.recording() as events, lexkey.open(root / "store", engine) as db:
        for number, _ in enumerate(story(db)):
            power_cut.mark(number)
    places, done = {kind: [] for kind in KINDS}, 0
    for place, event in enumerate(events):
        done += event.kind == power_cut.MARK
        if done < len(KINDS) and event.kind != power_cut.RENAME:
            places[KINDS[done]].append(place)
    cuts = Counter(p for kind in list(places)[1:] for p in chance.choices(places[kind], k=count))
    replayed, done, built = power_cut.Disk(root), 0, Counter()
    for place, event in enumerate(events):
        replayed.apply(event)
        done += event.kind == power_cut.MARK
        for _ in range(cuts[place]):
            replayed.save_after_cut(image, chance)
            with lexkey.open(image / "store", engine, sync=False) as db:
                check_recovery(db, done)
            built[KINDS[done]] += 1
            shutil.rmtree(image)
    print(json.dumps(built))


def test_a_power_cut_at_any_stage(tmp_path, watched_disk, disk_engine):
    built = run(cut_the_power, tmp_path, disk_engine, 4 * EFFORT, environment=watched_disk)
    assert json.loads(built) == dict.fromkeys(["build", "settling", "sweep"], 4 * EFFORT)
