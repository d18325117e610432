"""`expire` and `set_expiry`. That no read shows an expired row is in tests/whole."""

import time
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest
from msgspec import Struct
from support.concurrency import finish, start_python
from support.migrating import every_key
from support.packing import use_tiny_blocks
from support.stepping import pausing

from lexkey import (
    Desc,
    EncodeError,
    Index,
    NaiveDatetime,
    SchemaError,
    UniqueViolationError,
    UnixNanos,
)
from lexkey.rows.write import apply

START, HOUR = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1)


class Clock:
    def __init__(self, patch):
        self.now, self.reads = START, 0
        patch.setattr(time, "time_ns", self.read)

    def read(self):
        self.reads += 1
        return int(self.now.timestamp()) * 10**9


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


class Session(Struct):
    id: int
    token: str
    at: datetime | None


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        {"at": datetime, "sensor": int},
        {"sensor": int, "at": datetime},
        {"sensor": int, "at": Desc[datetime]},
        {"sensor": int, "at": UnixNanos | None},
    ],
    ids=lambda key: repr(list(key.values())),
)
def test_a_sweep_deletes_exactly_the_expired_rows_and_changes_no_answer(
    db, clock, monkeypatch, key, packed
):
    use_tiny_blocks(monkeypatch)
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 7)
    readings = db.keyspace("r", key=key, value=int, packed=packed)
    rows = [{"sensor": s, "at": START - n * HOUR} for s in range(4) for n in range(30)]
    readings.put_many((tuple(row[field] for field in key), 0) for row in rows)
    db.keyspace("other", key={"at": datetime}).put(START - 99 * HOUR, b"")
    readings.set_expiry("at", 10 * HOUR)
    before = list(readings.scan())
    assert (len(before), db.expire(), db.expire()) == (40, {"r": 80}, {"r": 0})
    readings.set_expiry(None, revive=True)
    assert (list(readings.scan()), db.check(), db["other"].scan().count()) == (before, [], 1)


@pytest.mark.parametrize("index", [Index("at"), Index("token", "at"), Index("token", unique=True)])
def test_a_sweep_takes_index_entries_along(db, clock, monkeypatch, index):
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 7)
    sessions = db.table("s", Session, key="id", indexes={"i": index})
    sessions.put_many(Session(n, f"t{n}", START - n * HOUR if n % 5 else None) for n in range(50))
    sessions.set_expiry("at", 10 * HOUR)
    assert (db.expire(), db.usage()["s"].rows, db.check()) == ({"s": 32}, 18, [])


@pytest.mark.parametrize("through", ["key", "index"])
def test_a_sweep_reads_about_what_it_deletes_however_much_it_keeps(
    store_on, clock, monkeypatch, through
):
    def keys_read(kept):
        db, read = store_on("memory").open(), []
        times = [(s, START + n * HOUR) for s in range(10) for n in range(-4, kept)]
        if through == "key":
            name = db.keyspace("k", key={"sensor": int, "at": datetime})
            name.put_many((key, b"") for key in times)
        else:
            name = db.table("k", Session, key="id", indexes={"i": Index("token", "at")})
            name.put_many(Session(n, str(s), at) for n, (s, at) in enumerate(times))
        name.set_expiry("at", timedelta(0))
        view_class = type(db._router.backend.begin())
        with monkeypatch.context() as patch:
            real = view_class.read
            patch.setattr(view_class, "read", lambda *a: read.append(c := real(*a)) or c)
            assert db.expire() == {"k": 50}
        return sum(len(keys) for keys, _, _ in read)

    assert 50 <= keys_read(3000) <= keys_read(300) < 1000


def test_a_write_or_a_build_takes_the_key_or_unique_value_of_an_expired_row(db, clock):
    sessions = db.table("s", Session, key="id")
    sessions.set_expiry("at", HOUR)
    old = START - 2 * HOUR
    sessions.put_many([Session(1, "a", old), Session(2, "a", START), Session(3, "a", old)])
    sessions.put_many([Session(4, "b", old), Session(5, "c", old)])
    sessions = db.table("s", Session, key="id", indexes={"u": Index("token", unique=True)})
    sessions.insert(Session(4, "new", START))
    sessions.insert(Session(6, "c", START))
    with pytest.raises(UniqueViolationError):
        sessions.insert(Session(7, "a", START))
    sessions.set_expiry("at", 99 * HOUR, revive=True)
    assert ([session.id for session in sessions.scan()], db.check()) == ([2, 4, 6], [])


def test_a_block_reads_the_clock_once_and_a_name_without_expiry_never(db, clock):
    sessions = db.table("s", Session, key="id", indexes={"u": Index("token", unique=True)})
    clock.reads = 0
    sessions.put(session := Session(1, "a", START))
    assert [sessions.get(1), sessions.index("u").get("a"), *sessions.scan()] == [session] * 3
    assert clock.reads == 0
    sessions.set_expiry("at", HOUR)
    with db.transaction():
        assert 1 in sessions
        clock.now += HOUR
        assert (sessions.get(1), db.expire()) == (session, {"s": 0})
    assert sessions.get(1) is None
    with pytest.raises(KeyError):
        del sessions[1]


def test_another_process_takes_up_expiry_through_a_handle_that_it_holds(store_on):
    store = store_on("lmdb")
    sessions = store.open().table("s", Session, key="id")
    sessions.put(Session(1, "a", datetime(2000, 1, 1, tzinfo=UTC)))
    code = "s = db['s']\nprint(1 in s)\ninput()\nprint(1 in s, db.expire())"
    with start_python(store, code) as process:
        assert process.stdout.readline() == "True\n"
        sessions.set_expiry("at", HOUR)
        print(file=process.stdin)
        assert finish(process) == "False {'s': 1}\n"


@pytest.mark.parametrize(
    "arguments",
    [("at",), ("at", 60), ("at", -HOUR), ("token", HOUR), ("x", HOUR), (None, HOUR), (1, HOUR)],
    ids=repr,
)
def test_a_mistaken_expiry_changes_nothing(memory_db, arguments):
    sessions = memory_db.table("s", Session, key="id")
    before = every_key(memory_db)
    with pytest.raises(SchemaError):
        sessions.set_expiry(*arguments)
    assert every_key(memory_db) == before


def test_a_time_without_a_zone_cannot_expire(memory_db):
    with pytest.raises(SchemaError, match="time zone"):
        memory_db.keyspace("k", key={"at": NaiveDatetime}).set_expiry("at", HOUR)
    sessions = memory_db.table("s", Session, key="id")
    sessions.set_expiry("at", HOUR)
    sessions.put(Session(1, "a", None))
    with pytest.raises(EncodeError, match="time zone"):
        sessions.put(Session(1, "a", datetime(2000, 1, 1)))
    with pytest.raises(EncodeError, match="time zone"):
        sessions.scan().update(at=datetime(2000, 1, 1))


@pytest.mark.parametrize(
    "change", [("at", 9 * HOUR), (None,), ("seen", HOUR)], ids=["longer", "none", "another field"]
)
@pytest.mark.parametrize("revive", [True, False])
def test_expired_rows_come_back_only_if_that_is_asked_for(db, clock, change, revive):
    seen = db.keyspace("k", key={"n": int, "at": datetime, "seen": datetime})
    seen.put_many(((n, START - n * HOUR, START), b"") for n in range(3))
    seen.set_expiry("at", 2 * HOUR)
    before = every_key(db)
    with pytest.raises(SchemaError, match=r"bring back.*\(2, .*revive=True"):
        seen.set_expiry(*change)
    assert every_key(db) == before
    seen.set_expiry(*change, revive=revive)
    assert (seen.scan().count(), db.check()) == (2 + revive, [])


def test_an_expiry_that_brings_no_row_back_needs_no_answer(memory_db, clock):
    sessions = memory_db.table("s", Session, key="id")
    sessions.put_many([Session(1, "a", START), Session(2, "b", START - 9 * HOUR)])
    for hours in (2, 1, 9):
        sessions.set_expiry("at", hours * HOUR)
    memory_db.expire()
    sessions.set_expiry(None)
    assert [session.id for session in sessions.scan()] == [1]


def test_a_row_that_expires_while_the_others_are_deleted_stays_gone(memory_db, clock, monkeypatch):
    sessions = memory_db.table("s", Session, key="id")
    sessions.put(Session(1, "a", START))
    sessions.set_expiry("at", HOUR)
    wait = pausing(lambda _: setattr(clock, "now", START + HOUR))
    monkeypatch.setattr("lexkey.jobs.expire.run_steps", wait)
    sessions.set_expiry(None, revive=False)
    assert sessions.get(1) is None


@pytest.mark.parametrize("packed", [False, True])
def test_a_stored_naive_time_is_refused_by_set_expiry_and_stops_no_job(
    db, store_on, clock, monkeypatch, packed
):
    sessions, naive = db.table("s", Session, key="id", packed=packed), datetime(2000, 1, 1)
    sessions.put_many(Session(n, "a", naive if n == 7 else START - n * HOUR) for n in range(20))
    db.compact()
    with pytest.raises(SchemaError, match=r"row \(7,\).*no time zone"):
        sessions.set_expiry("at", HOUR)
    assert db.describe("s").expiry is None
    with monkeypatch.context() as as_in_version_0_2:
        as_in_version_0_2.setattr("lexkey.jobs.expire._refuse_naive_times", lambda *_: None)
        sessions.set_expiry("at", HOUR)

    empty, in_use = store_on("memory").open(), store_on("memory").open()
    in_use.table("s", Session, key="id")
    for target in (empty, in_use):
        db.copy_to(target, matching={"token": "a"})
        assert ([row["id"] for row in target["s"].scan()], target.usage()["s"].rows) == ([0, 7], 2)
    assert db.expire() == {"s": 18}
    sessions.put(Session(7, "a", naive.replace(tzinfo=UTC)))
    sessions.set_expiry("at", 2 * HOUR)
    assert [session.id for session in sessions.scan()] == [0]


def test_a_naive_time_written_during_set_expiry_leaves_it_unset(memory_db, clock, monkeypatch):
    sessions, write = memory_db.table("s", Session, key="id"), memory_db._router.write
    sessions.put(Session(1, "a", START - 2 * HOUR))

    def after_a_rival(work):
        monkeypatch.setattr(memory_db._router, "write", write)
        sessions.put(Session(2, "a", datetime(2000, 1, 1)))
        return write(work)

    monkeypatch.setattr(memory_db._router, "write", after_a_rival)
    for _ in range(2):
        with pytest.raises(SchemaError, match=r"row \(2,\).*no time zone"):
            sessions.set_expiry("at", HOUR)
    assert (memory_db.describe("s").expiry, sessions.scan().count()) == (None, 2)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("revive", [False, True])
def test_a_migration_neither_revives_a_row_nor_makes_it_last_for_ever(db, clock, packed, revive):
    sessions = db.table("s", Session, key="id", packed=packed)
    sessions.put_many(Session(n, "a", START - n * HOUR) for n in range(4))
    sessions.set_expiry("at", 2 * HOUR)

    def migrated(time_of):
        change = [lambda row: row | {"at": time_of(row["at"])}]
        return db.table("s", Session, key="id", migrations=change)

    with pytest.raises(EncodeError, match=r"row \(0,\).*time zone"):
        migrated(lambda at: at.replace(tzinfo=None))
    with pytest.raises(SchemaError, match=r"row \(2,\).*set_expiry\(None, revive="):
        migrated(lambda at: at + HOUR)
    sessions.set_expiry(None, revive=revive)
    sessions = migrated(lambda at: at + HOUR)
    sessions.set_expiry("at", 2 * HOUR)
    assert [session.id for session in sessions.scan()] == [0, 1, 2][: 2 + revive]


def test_a_packed_block_is_not_written_again_for_each_series_in_it(memory_db, clock, monkeypatch):
    key = {"tenant": str, "sensor": int, "at": datetime}
    readings = memory_db.keyspace("r", key=key, value=int, packed=True)
    readings.put_many((("a", s, START - n * HOUR), 0) for s in range(200) for n in range(31))
    memory_db.compact()
    readings.set_expiry("at", 30 * HOUR)
    monkeypatch.setattr("lexkey.jobs.steps.STEP_SECONDS", 600)
    monkeypatch.setattr("lexkey.jobs.selection.apply", rewrite := Mock(wraps=apply))
    assert memory_db.expire() == {"r": 200}
    assert rewrite.call_count < 20


@pytest.mark.parametrize("packed", [False, True])
def test_expired_rows_are_deleted_with_the_begin_that_lifts_their_expiry(db, clock, packed):
    sessions = db.table("s", Session, key="id", packed=packed)
    sessions.put_many(Session(n, "a", START - n * HOUR) for n in range(20))
    db.compact()
    sessions.set_expiry("at", 2 * HOUR)
    with db.begin() as transaction:
        with pytest.raises(SchemaError, match="revive"):
            transaction[sessions].set_expiry(None)
        transaction[sessions].set_expiry(None, revive=False)
        assert db.usage()["s"].rows == 20
    assert ([session.id for session in sessions.scan()], db.check()) == ([0, 1], [])
