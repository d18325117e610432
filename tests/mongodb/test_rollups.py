"""Rollups where writers overlap."""

import itertools
import time
from contextlib import suppress
from datetime import timedelta

import pytest
from support.concurrency import on_another_thread
from support.rollup_machine import check_rollups
from support.rollup_stream import (
    NOW,
    RETENTION,
    START,
    check_racing_writers,
    hourly_of,
    points,
    readings_in,
    shown,
    summed,
)

from lexkey import ConflictError, EncodeError
from lexkey.jobs.rollups import _build_some, _settle_some
from lexkey.jobs.steps import Step, run_at_once

pytestmark = pytest.mark.xdist_group("mongodb")


@pytest.fixture(autouse=True)
def fixed_time(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: NOW)


def test_rollups_equal_the_model(new_store):
    check_rollups(new_store, 2, steps=8)


def test_clients_write_while_another_builds_and_sweeps(store, other, monkeypatch):
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 30)
    check_racing_writers([store.open(), other(), other()], packed=True, rounds=6)


def test_no_two_overlapping_commits_leave_a_bucket_wrong(store):
    """Each pair starts from a bucket with two rows, once settled and once marked."""
    readings = readings_in(db := store.open())
    hourly = hourly_of(readings)

    def at(minutes):
        return START + timedelta(minutes=minutes)

    def settle(transaction):
        run_at_once(transaction, lambda step: _settle_some("hourly", None, step))

    changes = [
        lambda s, n: readings.put((s, at(10 + n)), 10),
        lambda s, n: readings.put_many({(s, at(60 * hour + 20 + n)): 20 for hour in range(3)}),
        lambda s, n: readings.delete((s, at(n))),
        lambda s, n: db._router.write(settle),
    ]
    for case, (is_settled, first, second) in enumerate(itertools.product((0, 1), changes, changes)):
        readings.put_many({(sensor := f"s{case}", at(n)): 1 + n for n in (0, 1)})
        if is_settled:
            db._router.write(settle)
        with suppress(ConflictError), db.transaction():
            first(sensor, 0)
            on_another_thread(second, sensor, 1)
        assert shown(hourly, sensor) == summed(dict(readings.scan(sensor))), case
    assert db.check() == []


def test_a_step_of_a_build_does_not_store_a_bucket_that_was_emptied_meanwhile(store, monkeypatch):
    readings = readings_in(db := store.open())
    readings.put_many(points(0, 20))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("lexkey.jobs.rollups._build", lambda *_: 1 / 0)
        hourly_of(readings)

    with suppress(ConflictError), db.transaction():
        db._router.write(lambda transaction: _build_some("hourly", Step(transaction, 10, 10, 9)))
        on_another_thread(readings.delete_range, "attic")
    assert shown(hourly_of(readings)) == summed(dict(readings.scan()))


def test_a_write_that_overlaps_a_sweep_is_not_lost(store):
    readings = readings_in(db := store.open())
    readings.put_many(rows := points(0, 60))
    readings.set_expiry("at", RETENTION)
    hourly = hourly_of(readings)
    with pytest.raises(ConflictError), db.transaction():
        readings.put_many(points(0, 1, shift=1))
        on_another_thread(db.expire)
    with pytest.raises(EncodeError, match="sealed"):
        readings.put_many(points(0, 1, shift=1))
    assert shown(hourly) == summed(rows)
