"""A small stream with an hourly rollup, and checks of it that suit any store."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from lexkey import col
from lexkey.transactions.router import Router
from support.concurrency import race

START = datetime(2026, 1, 1, tzinfo=UTC)
NOW = int((START + timedelta(hours=12, minutes=30)).timestamp()) * 10**9
RETENTION = timedelta(hours=4)


def readings_in(db, packed=None):
    return db.keyspace("readings", key={"sensor": str, "at": datetime}, value=int, packed=packed)


def hourly_of(readings):
    return readings.rollup("hourly", "hour", total=col("value").sum(), high=col("value").max())


def points(first, stop, shift=0):
    """Five points an hour for each of two sensors, `shift` minutes late."""
    return {
        (sensor, START + timedelta(minutes=12 * n + shift)): n + shift + len(sensor)
        for sensor in ("attic", "boiler")
        for n in range(first, stop)
    }


def summed(rows):
    """What `shown` should give."""
    buckets = {}
    for (sensor, at), value in sorted(rows.items()):
        total, high = buckets.get(key := (sensor, at.replace(minute=0)), (0, value))
        buckets[key] = total + value, max(high, value)
    return buckets


def shown(hourly, *sensor):
    return {(row["sensor"], row["at"]): (row["total"], row["high"]) for row in hourly.scan(sensor)}


def check_stops_anywhere(new_store, monkeypatch, packed, stride=1):
    """Stops a build, a sweep and a drop before each commit in turn. The clock must be at `NOW`."""
    rows, write = points(0, 60), Router.write

    def stopped(commits, job):
        counter = itertools.count()

        def counting(router, *arguments):
            if next(counter) >= commits:
                raise KeyboardInterrupt
            return write(router, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Router, "write", counting)
            try:
                job()
            except KeyboardInterrupt:
                return True
        return False

    for commits in itertools.count(0, stride):
        with new_store() as store:
            readings = readings_in(db := store.open(), packed)
            readings.put_many(rows)
            readings.set_expiry("at", RETENTION)
            stops = [stopped(commits, lambda: hourly_of(readings))]  # noqa: B023
            if commits:  # A sweep finishes a build that has begun.
                stops.append(stopped(commits, db.expire))
            assert db.check() == []
            assert "hourly" not in db or shown(db["hourly"]) == summed(rows)
            hourly_of(readings)
            db.expire()
            assert (shown(db["hourly"]), db.usage()["readings"].rows) == (summed(rows), 40)
            stops.append(stopped(commits, lambda: db.drop("hourly")))
            assert "hourly" not in db or shown(db["hourly"]) == summed(rows)
            assert summed(points(40, 60)).items() <= shown(hourly_of(readings)).items()
        if not any(stops):
            assert commits > 5
            return


def check_racing_writers(dbs, packed, rounds=12):
    """All but the first write to the same buckets, while it builds, settles and sweeps."""
    rows = points(0, 60)
    readings_in(dbs[0], packed).put_many(rows)
    readings_in(dbs[0]).set_expiry("at", RETENTION)

    def work(number):
        readings, own = readings_in(dbs[number]), {}
        if not number:
            hourly_of(readings)
            dbs[0].compact()
            dbs[0].expire()
        for n in range(rounds * bool(number)):
            own |= (new := points(45 + n * 5 % 22, 46 + n * 5 % 22, shift=number))
            readings.put_many(new)
            if n % 3 == 2:
                readings.delete(own.popitem()[0])
        return own

    for own in race(len(dbs), work):
        rows |= own
    assert (shown(dbs[0]["hourly"]), dbs[0].check()) == (summed(rows), [])
    with pytest.raises(ValueError, match="sealed"):
        readings_in(dbs[1]).put_many(points(0, 1))
