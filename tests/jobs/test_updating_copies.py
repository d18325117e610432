"""`copy_to(update=True)`. The whole-store state machine holds it against a model."""

import itertools
import re
import time
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import msgspec
import pytest
from support.files import contents_under
from support.replica import Replica, all_rows
from support.stepping import killed_after
from support.stores import require
from support.unfinished_jobs import JOBS, ROWS, Row
from support.unfinished_jobs import _kill_midway as kill_midway

import lexkey
from lexkey import Index, StoreError, col
from lexkey.jobs.copies import afresh, update

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
ACME = {"tenant": "acme"}
BY_EMAIL = {"by_email": Index("email", unique=True)}
either_kind = pytest.mark.parametrize("matching", [None, ACME], ids=["whole", "tenant"])


class User(msgspec.Struct):
    tenant: str
    id: int
    email: str


class Starred(User):
    stars: int = 3


def users_in(db, record=User, **options):
    return db.table("users", record, key=("tenant", "id"), **options)


def user(tenant, id):
    return User(tenant, id, f"{id}@{tenant}.example")


class Clock:
    now = datetime(2030, 1, 1, tzinfo=UTC)

    def advance(self, length=timedelta(minutes=1)):
        """Returns the time before."""
        before, self.now = self.now, self.now + length
        return before


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "time_ns", lambda: int(clock.now.timestamp()) * 10**9)
    return clock


@pytest.fixture
def source(store_on, clock):
    db = store_on("lmdb").open()
    db.set_log(DAY)
    users_in(db, indexes=BY_EMAIL).put_many(user(t, n) for t in ("acme", "bolt") for n in range(20))
    clock.advance()
    return db


@pytest.fixture
def fresh_copies(monkeypatch):
    """Has an item for each time that a copy is made afresh."""
    made = []
    monkeypatch.setattr(update, "replace_with", lambda *a: made.append(afresh.replace_with(*a)))
    return made


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 7)


def pairs(db):
    return db._router.read(lambda view: view.read(b"", None, False, 10**6, True))


def brought_up(source, copy, matching=None):
    source.copy_to(copy, matching=matching, update=True)
    assert all_rows(copy) == all_rows(source, matching)
    assert copy.check() == []


def add_index(db):
    users_in(db, indexes={"by_id": Index("id")})


def migrate(db):
    users_in(db, migrations=[lambda row: row | {"email": row["email"].upper()}], indexes=BY_EMAIL)


@either_kind
@pytest.mark.parametrize("first", [{}, {"update": True}], ids=["plain", "updated"])
def test_it_gets_rows_and_definitions_from_the_log(source, db, matching, first, fresh_copies):
    require("pcodec")
    source.copy_to(db, matching=matching, **first)
    users = source["users"]
    for change in (
        lambda: users.scan("acme", upper=4).delete(),
        lambda: users_in(source, Starred).put(Starred("acme", 1, "new", 5)),
        lambda: users_in(source, Starred, indexes={"by_stars": Index("stars")}),
        lambda: users.drop_index("by_email"),
        lambda: source.keyspace("hits", key={"tenant": str, "n": int}, value=int, packed=True),
        lambda: source["hits"].put_many({("acme", n): n for n in range(3000)}),
        lambda: source["hits"].set_packed(False),
        lambda: source.set_log(2 * DAY, old_rows=True),
        lambda: source.drop("hits"),
    ):
        change()
        brought_up(source, db, matching)
        assert [db.describe(name) for name in db.names()] == [
            source.describe(name) for name in source.names()
        ]
    assert [row["id"] for row in db["users"].index("by_stars").scan(5)] == [1]
    assert fresh_copies == []


def test_a_field_its_index_and_its_rows_may_come_in_one_commit(source, db, fresh_copies):
    brought_up(source, db)
    with source.transaction():
        users = users_in(source, Starred)
        users.put_many(Starred(u.tenant, u.id, u.email, n) for n, u in enumerate([*users.scan()]))
        users_in(source, Starred, indexes={"by_stars": Index("stars", unique=True)})
    brought_up(source, db)
    assert (db["users"].index("by_stars").scan().count(), fresh_copies) == (40, [])


@either_kind
@pytest.mark.parametrize("cause", ["reset", "trimmed", "off", "off and on"])
def test_it_is_made_afresh_if_the_log_cannot_serve(
    source, db, matching, cause, clock, fresh_copies, small_steps
):
    brought_up(source, db, matching)
    source["users"].delete(("acme", 3))
    if cause == "reset":
        migrate(source)
    elif cause == "trimmed":
        clock.advance(2 * DAY)
    else:
        source.set_log(None)
        source.set_log(DAY if cause == "off and on" else None)
    for n in (50, 51):
        source["users"].put(msgspec.structs.asdict(user("acme", n)))
        brought_up(source, db, matching)
    assert len(fresh_copies) == 1 + (cause == "off")


@either_kind
@pytest.mark.parametrize("keep", [DAY, None])
@pytest.mark.parametrize("write", ["put", "define", "log"])
def test_a_copy_that_was_written_is_refused(source, memory_db, matching, keep, write, clock):
    source.set_log(keep)
    brought_up(source, memory_db, matching)
    if write == "put":
        users_in(memory_db).put(user("acme", 99))
    elif write == "define":
        memory_db.keyspace("other", key={"id": int})
    else:
        memory_db.set_log(None if keep else DAY)
    clock.advance(2 * DAY)
    users_in(source).put(user("acme", 98))
    before = pairs(memory_db)
    with pytest.raises(StoreError, match=r"written since.*an empty database"):
        source.copy_to(memory_db, matching=matching, update=True)
    assert pairs(memory_db) == before


def test_only_an_earlier_copy_of_the_same_rows_is_updated(source, store_on):
    old, new, export, other = (store_on("memory").open() for _ in range(4))
    source.copy_to(old)
    users_in(source).put(user("acme", 99))
    source.copy_to(new)
    source.copy_to(export, matching=ACME)
    other.set_log(DAY)
    users_in(other)
    for problem, copy in {
        "neither empty": lambda: new.copy_to(source, update=True),
        "another store": lambda: other.copy_to(new, update=True),
        "tenant or": lambda: source.copy_to(export, matching={"tenant": "bolt"}, update=True),
        "list of names": lambda: source.copy_to(export, update=True),
        "commits that this store lacks": lambda: old.copy_to(new, update=True),
    }.items():
        with pytest.raises(StoreError, match=problem):
            copy()
    users_in(old).put_many([user("acme", 98)])  # A restored store goes its own way.
    users_in(old).put_many([user("acme", 97)])
    with pytest.raises(StoreError, match="commits that this store lacks"):
        old.copy_to(new, update=True)
    assert all_rows(new) == all_rows(source)


def test_a_copy_is_the_same_history_until_it_is_written(source, db, memory_db):
    brought_up(source, db)
    brought_up(db, memory_db)
    reader = Replica(source)
    users_in(source, Starred, indexes={"by_stars": Index("stars")}).put(Starred("acme", 99, "x"))
    brought_up(source, db)
    brought_up(db, memory_db)
    assert memory_db.changes(reader.token) == source.changes(reader.token)
    users_in(db).put(user("acme", 98))
    users_in(source).put(user("acme", 97))
    assert [change.key[1] for change in db.changes(reader.token).items] == [99, 98]
    for one, other in (db, source), (source, db):
        with pytest.raises(lexkey.ChangesLostError):
            one.changes(other.log_position())


@either_kind
@pytest.mark.parametrize("is_empty", [False, True])
def test_until_stops_at_the_last_commit_not_after_it(source, db, matching, is_empty, clock):
    if not is_empty:
        brought_up(source, db, matching)
    moments = {}
    for n in range(3):
        source["users"].delete(("acme", n))
        moments[clock.advance()] = all_rows(source, matching)
    source.drop("users")
    for until, rows in moments.items():
        source.copy_to(db, matching=matching, update=True, until=until)
        assert (all_rows(db), db.check()) == (rows, [])


def test_until_takes_the_time_of_a_change(memory_db, store_on):
    memory_db.set_log(DAY)
    token, copy = memory_db.log_position(), store_on("memory").open()
    for n in range(2):
        users_in(memory_db).put(user("acme", n))
    first, second = memory_db.changes(token).items
    memory_db.copy_to(copy, until=first.time)
    assert copy["users"].scan().count() == 1 + (first.time == second.time)


def test_an_until_out_of_reach_gives_those_in_reach(source, db, clock):
    too_early = clock.now - HOUR
    brought_up(source, db)
    users_in(source).put(user("acme", 99))
    clock.advance()
    migrate(source)
    too_late = clock.advance()
    source["users"].delete(("acme", 1))
    before = pairs(db)
    for until in too_early, too_late:
        with pytest.raises(StoreError, match="cannot be brought") as raised:
            source.copy_to(db, update=True, until=until)
        assert pairs(db) == before
    _, start, stop, latest = map(datetime.fromisoformat, re.findall(r"20\S+:00", str(raised.value)))
    for until, count in (start, 40), (stop - timedelta.resolution, 41), (latest, 40):
        source.copy_to(db, update=True, until=until)
        assert db["users"].scan().count() == count
    assert all_rows(db) == all_rows(source)


def test_an_empty_target_cannot_reach_rows_from_before_the_log(source, db, clock):
    source.set_log(None)
    source.set_log(DAY)
    until = clock.advance()
    source["users"].delete(("acme", 1))
    with pytest.raises(StoreError, match=re.escape(f"any time from {clock.now.isoformat()} on")):
        source.copy_to(db, update=True, until=until)
    assert pairs(db)[0] == []


def test_bad_calls_are_refused(source, memory_db, store_on):
    with pytest.raises(lexkey.EncodeError, match="time zone"):
        source.copy_to(memory_db, update=True, until=datetime(2030, 1, 1))
    for db in source, memory_db:
        with pytest.raises(lexkey.TransactionError), db.transaction():
            source.copy_to(memory_db, update=True)
    foreign = store_on("memory").open()
    foreign.keyspace(None, key={"id": int})[1] = b""
    with pytest.raises(StoreError, match="copy without update"):
        foreign.copy_to(memory_db, update=True)
    source.copy_to(memory_db)
    with pytest.raises(StoreError, match="update=True"):
        source.copy_to(memory_db, until=datetime.now(UTC))


@either_kind
def test_a_purge_reaches_every_file_of_a_copy(source, disk_store, matching, fresh_copies):
    copy = disk_store.open()
    brought_up(source, copy, matching)
    source.table("gone", User, key=("tenant", "id")).put(user("acme", 1))
    users_in(source).put(User("acme", 1, "changed@acme.example"))
    brought_up(source, copy, matching)
    source.drop("gone")
    source.purge(ACME)
    brought_up(source, copy, matching)
    copy.vacuum()
    assert b"acme.example" not in contents_under(disk_store.location)
    users_in(source).put(user("acme", 1))
    brought_up(source, copy, matching)
    assert fresh_copies == []


def test_a_lagging_copy_keeps_a_purged_tenant_but_not_its_unique_values(source, db, clock):
    brought_up(source, db)
    source["users"].delete(("acme", 1))
    users_in(source).put(User("bolt", 1, "1@acme.example"))
    rows, until = all_rows(source), clock.advance()
    source.purge(ACME)
    source.copy_to(db, update=True, until=until)
    assert (all_rows(db), db.check()) == (rows, [])


def test_a_copys_log_stays_level(source, memory_db, clock):
    sizes = []
    for n in range(12):
        users_in(source).put(User("acme", 1, str(n % 2)))
        brought_up(source, memory_db)
        sizes.append(len(pairs(memory_db)[0]))
        clock.advance(9 * HOUR)
    assert sizes[-1] == sizes[5]


@either_kind
def test_it_ends_with_the_same_buckets(source, db, matching, clock, fresh_copies):
    require("pyarrow")
    readings = source.keyspace("readings", key={"tenant": str, "at": datetime}, value=int)
    readings.set_expiry("at", 2 * HOUR)
    brought_up(source, db, matching)
    readings.rollup("hourly", "hour", total=col("value").sum())
    for n in range(24):
        readings.put_many({(tenant, clock.advance(HOUR / 6)): n for tenant in ("acme", "bolt")})
        source.expire()
        if n % 5 == 0:
            db.expire()
            brought_up(source, db, matching)
    brought_up(source, db, matching)
    assert db["hourly"].scan("acme").count() == 8 > db["readings"].scan("acme").count()
    assert db.expire()["readings"] > 0
    source.purge(ACME)
    brought_up(source, db, matching)
    source.drop("hourly")
    brought_up(source, db, matching)
    assert len(fresh_copies) == 1


def test_it_finishes_the_jobs_that_it_was_copied_in_the_middle_of(
    source, db, fresh_copies, monkeypatch
):
    require("pcodec")
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 20)
    for name in sorted(JOBS.keys() - {"loading"}):
        source.table(name, Row, key="id", packed=name == "unpacking")
        source[name].put_many(ROWS)
    source.compact()
    for name in JOBS:
        kill_midway(source, name)
    brought_up(source, db)
    JOBS["building"](source, "building")
    source.vacuum()
    brought_up(source, db)
    assert fresh_copies == []
    for name in db.names():
        assert db._layout(name).stored == source._layout(name).stored


def test_a_tenants_copy_can_be_swept_wherever_its_update_was_cut_short(source, store_on):
    key = {"tenant": str, "at": datetime}
    visits = source.keyspace("visits", key=key)
    visits.put(("acme", Clock.now), b"")
    for commits in itertools.count():
        visits.set_expiry("at", DAY)
        brought_up(source, copy := store_on("memory").open(), ACME)
        visits.set_expiry("at", 2 * DAY)  # After this, the copy is made afresh.
        with killed_after(copy, commits) as job:
            source.copy_to(copy, matching=ACME, update=True)
        brought_up(source, copy, ACME)
        with patch("time.time_ns", lambda: 2**62):
            assert copy.expire() == {"visits": 1}
        source.copy_to(copy, matching=ACME, update=True)
        if not job.is_killed:
            break


@either_kind
@pytest.mark.parametrize("change", [None, migrate, add_index], ids=["first", "afresh", "index"])
def test_an_update_that_is_cut_short_leaves_a_whole_moment(store_on, matching, change):
    for commits in range(1000):
        source, store = store_on("memory").open(), store_on("lmdb")
        source.set_log(DAY)
        users_in(source, indexes=BY_EMAIL).put_many(user("acme", n) for n in range(8))
        copy = store.open()
        if change:
            brought_up(source, copy, matching)
            change(source)
        moments = [all_rows(copy), all_rows(source)]
        with killed_after(copy, commits) as job:
            source.copy_to(copy, matching=matching, update=True)
        if not job.is_killed:
            break
        try:
            assert all_rows(copy) in moments
        except StoreError as error:
            assert "opening it for writing" in str(error)
            copy = store.reopen()
            assert all_rows(copy) == moments[1]
        assert not change or copy.check() == []
        brought_up(source, copy, matching)
        assert copy.describe("users") == source.describe("users")
    assert commits > 2


def test_a_write_or_another_update_meanwhile_stops_it(source, store_on, monkeypatch, small_steps):
    copies = [store_on("lmdb").open() for _ in range(3)]
    for copy in copies:
        brought_up(source, copy)
    migrate(source)
    meanwhile = {
        "written since": lambda copy: users_in(copy).put(user("acme", 99)),
        "another update": lambda copy: brought_up(source, copy),
        "vacuumed": lambda copy: copy.vacuum(),
    }
    differences = afresh._differences
    for copy, (problem, action) in zip(copies, meanwhile.items(), strict=True):

        def interrupted(*views, copy=copy, action=action):
            monkeypatch.setattr(afresh, "_differences", differences)
            yield from differences(*views)
            action(copy)

        monkeypatch.setattr(afresh, "_differences", interrupted)
        with pytest.raises(StoreError, match=problem):
            source.copy_to(copy, update=True)
        assert copy.check() == []
    assert ("acme", 99) in copies[0]["users"]
    brought_up(source, copies[2])


def test_a_key_that_the_copy_cannot_hold_leaves_it_as_it_was(store_on, small_steps):
    source, copy = store_on("memory").open(), store_on("lmdb").open()
    source.set_log(DAY)
    users_in(source).put(user("acme", 0))
    brought_up(source, copy)
    before = all_rows(copy)
    users_in(source).put_many([*(user("acme", n) for n in range(30)), user("z" * 600, 0)])
    with pytest.raises(lexkey.EncodeError, match="511"):
        source.copy_to(copy, update=True)
    assert (all_rows(copy), copy.check()) == (before, [])
    source["users"].delete(("z" * 600, 0))
    brought_up(source, copy)
