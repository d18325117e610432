"""What every job gets from the runner: short steps, and no trace left by a kill."""

import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace

import pytest
from msgspec import Struct
from support.migrating import every_key
from support.stepping import pausing

from lexkey import Index
from lexkey.jobs import migrate, steps


@pytest.mark.parametrize(
    ("overhead", "a_row", "longest", "most_steps"),
    [(0, 0.001, 0.1, 60), (0, 1e-7, 0.1, 3), (0.3, 0.001, 1.0, 30)],
    ids=["slow rows", "quick rows", "a slow machine"],
)
def test_steps_are_sized_by_time(memory_db, monkeypatch, overhead, a_row, longest, most_steps):
    durations = []
    monkeypatch.setattr(steps, "time", SimpleNamespace(monotonic=lambda: sum(durations)))

    def task(step):
        done = int.from_bytes(step.start)
        step.spend(rows := min(step.room(), 5000 - done))
        durations.append(overhead + rows * a_row)
        return (done + rows).to_bytes(2) if done + rows < 5000 else None

    assert steps.run_steps(memory_db._router, task) == [5000]
    assert max(durations) <= longest + 1e-9 and len(durations) <= most_steps


def test_a_task_that_watches_the_clock_never_gets_longer_steps(memory_db, monkeypatch):
    ticks, ends = [], [0]
    monkeypatch.setattr(steps, "time", SimpleNamespace(monotonic=lambda: len(ticks) * 0.03))

    def search_in_vain(step):
        while not step.is_over:
            ticks.append(None)
        ends.append(len(ticks))
        return b"" if len(ends) < 100 else None

    steps.run_steps(memory_db._router, search_in_vain)
    assert {after - before for before, after in pairwise(ends)} == {4}


@pytest.mark.parametrize("packed", [False, True])
def test_a_sweep_ends_its_step_when_the_time_is_up(memory_db, monkeypatch, packed):
    now = datetime.now(UTC)
    readings = memory_db.keyspace("r", key={"sensor": int, "at": datetime}, packed=packed)
    readings.put_many(((s, now - timedelta(days=n)), b"") for s in range(40) for n in range(99))
    readings.set_expiry("at", timedelta(days=97, hours=12))
    monkeypatch.setattr(steps.Step, "is_over", True)
    left = []
    look = pausing(lambda _: left.append(memory_db.usage()["r"].rows))
    monkeypatch.setattr("lexkey.jobs.expire.run_steps", look)
    assert memory_db.expire() == {"r": 40}
    assert set(left) >= set(range(40 * 98 + 1, 40 * 99))


class User(Struct):
    email: str
    n: int


class Killed(BaseException):
    pass


def kill_before_step(patch, db, module, number):
    """From then on no write succeeds, so that the job cannot clean up."""

    def die(*_):
        raise Killed

    def act(step):
        if step == number:
            patch.setattr(db._router, "write", die)

    patch.setattr(steps, "STEP_ROWS", 10)
    patch.setattr(f"lexkey.jobs.{module}.run_steps", pausing(act))


@pytest.mark.parametrize(
    ("module", "change"),
    [("indexes", {"indexes": {"i": Index("n")}}), ("migrate", {"migrations": [dict]})],
)
def test_a_copy_takes_no_deleted_key_from_a_killed_job(db, store_on, monkeypatch, module, change):
    monkeypatch.setattr(migrate, "PATIENCE", 0)
    users, copy = db.table("u", User, key="email"), store_on("memory").open()
    users.put_many(User(f"{n:02}@{'secret' if n else 'kept'}", n) for n in range(50))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        kill_before_step(patch, db, module, 2)
        db.table("u", User, key="email", **change)
    users.scan(lower="01").delete()
    db.copy_to(copy)
    assert b"@secret" not in b"".join(key + value for key, value in every_key(copy).items())
    assert copy.check() == []
    finished = copy.table("u", User, key="email", **change)
    assert (list(finished.scan()), copy.check()) == ([User("00@kept", 0)], [])


def test_a_killed_build_keeps_no_deleted_key_through_a_vacuum(disk_store):
    db, indexes = disk_store.open(), {"i": Index("n")}
    users = db.table("u", User, key="email")
    users.put_many(User(f"{n:02}@secret.example", n) for n in range(50))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        kill_before_step(patch, db, "indexes", 2)
        db.table("u", User, key="email", indexes=indexes)
    users.scan(lower="01").delete()
    db.vacuum()
    stored = b"".join(key + value for key, value in every_key(db).items())
    assert stored.count(b"@secret") == stored.count(b"00@secret")
    assert db.table("u", User, key="email", indexes=indexes).index("i").scan().count() == 1


@pytest.fixture
def hours(monkeypatch):
    """A list whose items put the clock ahead."""
    ahead, real = [], time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + sum(ahead) * 3600 * 10**9)
    return ahead


@pytest.mark.parametrize("by_version_0_2", [False, True])
def test_a_killed_migration_stops_costing_the_old_code_anything(db, hours, by_version_0_2):
    queue = db.keyspace("q", key={"n": int}, value=int)
    queue.put_many((n, n) for n in range(50))
    before = every_key(db)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        kill_before_step(patch, db, "migrate", 2)
        if by_version_0_2:
            patch.setattr(migrate, "heartbeat", lambda owner, _: owner + bytes(8))
        db.keyspace("q", key={"n": int}, value=int, migrations=[dict])
    sizes = []
    for n in range(100, 105):
        queue[n] = 0
        del queue[n]
        sizes.append(db.usage()["q"].bytes)
        hours.append(1)
    assert (len(set(sizes)), db.check()) == (1, [])
    db.keyspace("q", key={"n": int}, value=int)
    assert every_key(db).keys() == before.keys()


def test_a_migration_that_was_taken_for_killed_starts_again_and_loses_no_write(
    db, hours, monkeypatch
):
    old = db.keyspace("q", key={"n": int}, value=int)
    old.put_many((n, 0) for n in range(50))

    def stall(number):
        if number == 2 and not hours:
            hours.append(1)
            old[0] = old[1] = 1

    monkeypatch.setattr(steps, "STEP_ROWS", 10)
    monkeypatch.setattr(migrate, "run_steps", pausing(stall))
    new = db.keyspace("q", key={"n": int}, value=int, migrations=[dict])
    assert (list(new.scan().iter_values()), db.check()) == ([1, 1] + [0] * 48, [])


def test_a_long_begin_does_not_take_a_running_migration_for_killed(memory_db, hours, monkeypatch):
    old, calls, held = memory_db.keyspace("q", key={"n": int}, value=int), [], []
    old.put_many((n, 0) for n in range(50))

    def act(number):
        if number == 1:
            held.append(memory_db.begin())
            hours.append(1)  # The heartbeat that this transaction sees is now out of date.
        elif number == 2:
            held[0][old].put(0, 1)
            held[0].commit()

    monkeypatch.setattr(steps, "STEP_ROWS", 10)
    monkeypatch.setattr(migrate, "PATIENCE", 600)
    monkeypatch.setattr(migrate, "run_steps", pausing(act))
    counting = [lambda row: calls.append(row) or row]
    new = memory_db.keyspace("q", key={"n": int}, value=int, migrations=counting)
    assert (new[0], len(calls)) == (1, 51)
