"""Builds, sweeps and drops of rollups, beside writers and readers and when they are cut short."""

import itertools
import json
import time
from datetime import timedelta

import pytest
from support.concurrency import finish, race, start_python
from support.packing import stored_rows
from support.rollup_stream import (
    NOW,
    START,
    check_racing_writers,
    check_stops_anywhere,
    hourly_of,
    points,
    readings_in,
    shown,
    summed,
)
from support.stepping import pausing
from support.stores import require

import lexkey

require("pcodec")
HOUR = timedelta(hours=1)


@pytest.fixture(autouse=True)
def small_steps_at_a_fixed_time(monkeypatch):
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 10)
    monkeypatch.setattr(time, "time_ns", lambda: NOW)


@pytest.mark.parametrize("packed", [False, True])
def test_a_build_takes_steps_and_misses_no_write_between_them(db, monkeypatch, packed):
    readings, rows = readings_in(db, packed), points(0, 60)
    readings.put_many(rows)
    steps = []

    def write(number):
        steps.append(number)
        assert "hourly" not in db
        for key in list(rows)[number :: 41 + number]:
            readings.delete(key)
            del rows[key]
        if number < 6:
            rows.update(late := points(7 * number, 7 * number + 2, shift=3))
            readings.put_many(late)

    monkeypatch.setattr("lexkey.jobs.rollups.run_steps", pausing(write))
    assert (shown(hourly_of(readings)), db.check()) == (summed(rows), [])
    assert len(steps) > 10


def test_a_purge_during_a_build_leaves_no_key_in_its_progress(memory_db, monkeypatch):
    readings = readings_in(memory_db)
    readings.put_many(points(0, 60))

    def purge(number):
        if number == 2:
            memory_db.purge({"sensor": "attic"})
            assert b"attic" not in b"".join(itertools.chain(*stored_rows(memory_db).items()))

    monkeypatch.setattr("lexkey.jobs.rollups.run_steps", pausing(purge))
    assert shown(hourly_of(readings)) == summed(dict(readings.scan()))


@pytest.mark.parametrize("packed", [False, True])
def test_a_job_may_stop_before_any_commit(store_on, monkeypatch, packed):
    monkeypatch.setattr("lexkey.backends.memory.MemoryBackend.max_commit_rows", 10)
    check_stops_anywhere(lambda: store_on("memory"), monkeypatch, packed)


def test_threads_write_while_others_build_and_sweep(db):
    check_racing_writers([db] * 4, packed=True)


def test_two_threads_may_declare_one_rollup(db):
    readings = readings_in(db)
    readings.put_many(rows := points(0, 60))
    assert race(2, lambda _: shown(hourly_of(readings))) == [summed(rows)] * 2


def test_a_handle_of_a_dropped_rollup_does_not_read_its_unfinished_successor(
    memory_db, monkeypatch
):
    readings = readings_in(memory_db)
    readings.put_many(rows := points(0, 60))
    old = hourly_of(readings)
    memory_db.drop("hourly")

    def read(_):
        with pytest.raises(lexkey.SchemaError, match="being made again"):
            old.scan().count()

    monkeypatch.setattr("lexkey.jobs.rollups.run_steps", pausing(read))
    hourly_of(readings)
    assert shown(old) == summed(rows)


def test_a_read_only_process_sees_exact_buckets_beside_the_writer(store_on):
    store = store_on("lmdb")
    readings = readings_in(store.open(), packed=True)
    hourly_of(readings)
    reader = start_python(
        store,
        f"""
        import json
        db.close()
        db = lexkey.open({str(store.location)!r}, read_only=True)
        for _ in sys.stdin:
            with db.snapshot():
                total = sum(db["readings"].scan().iter_values())
                print(json.dumps([total, [row["total"] for row in db["hourly"].scan()]]))
        """,
    )
    states = {}
    for step in range(40):
        print(file=reader.stdin, flush=True)
        readings.put_many(
            points(step, step + 1) | {("attic", START + step // 2 * HOUR): 100 + step}
        )
        rows = dict(readings.scan())
        states[sum(rows.values())] = [total for total, _ in summed(rows).values()]
        total, buckets = json.loads(reader.stdout.readline())
        assert buckets == states.get(total, [])

    finish(reader)
