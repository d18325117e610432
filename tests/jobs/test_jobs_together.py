"""Where purges, vacuums, migrations and copies meet rollups, the log and jobs that were killed."""

import itertools
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
import pytest
from support.packing import stored_rows
from support.replica import Replica, all_rows
from support.stepping import killed_after
from support.stores import require

import lexkey
from lexkey import col

require("pyarrow")
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


class Visit(msgspec.Struct):
    page: str
    at: datetime
    user: str


class Renamed(msgspec.Struct):
    page: str
    at: datetime
    visitor: str


def visits_in(db, record=Visit, **options):
    return db.table("visits", record, key=("page", "at"), **options)


def hourly_of(visits):
    return visits.rollup("hourly", "hour", visits=col("page").count())


def kill_a_build(db, pages=("home",)):
    """It has passed the first four rows. Each page has six, an hour apart."""
    visits = visits_in(db)
    visits.put_many(Visit(page, LONG_AGO + n * HOUR, "al") for page in pages for n in range(6))
    with killed_after(db, 2) as job:
        hourly_of(visits)
    assert job.is_killed
    return visits


def holds(db, text):
    return any(text.encode() in key + value for key, value in stored_rows(db).items())


@pytest.fixture
def source(store_on):
    db = store_on("lmdb").open()
    db.set_log(DAY)
    return db


def test_a_vacuum_leaves_no_replaced_value_in_a_rollup(store_on):
    visits = visits_in(db := store_on("lmdb").open())
    visits.put(Visit("home", LONG_AGO, "private"))
    visits.rollup("hourly", "hour", latest=col("user").last())
    visits.put(Visit("home", LONG_AGO, "al"))
    db.vacuum()
    assert not holds(db, "private")


@pytest.mark.parametrize("way", ["purge", "delete"])
def test_a_killed_build_does_not_keep_the_key_of_a_deleted_row(store_on, way):
    visits = kill_a_build(db := store_on("lmdb").open(), ["private"])
    if way == "purge":
        db.purge({"user": "al"})
    else:
        visits.scan("private").delete()
        db.vacuum()
    assert not holds(db, "private")


def test_a_build_that_outlasts_a_migration_misses_no_bucket(memory_db):
    # The new version's prefix is three bytes longer, so it would take "attic" for "ic".
    kill_a_build(memory_db, ["attic", "ic"])
    visits = visits_in(memory_db, Renamed, migrations=[lexkey.rename_fields(user="visitor")])
    assert (hourly_of(visits).scan().count(), memory_db.check()) == (12, [])


def test_a_killed_build_does_not_make_a_tenants_copy_revive_rows(source, memory_db):
    kill_a_build(source).set_expiry("at", DAY)
    visits = visits_in(memory_db)
    source.copy_to(memory_db, matching={"page": "home"})
    assert visits.scan().count() == 0


def test_a_copy_has_the_sealed_buckets_that_a_purge_has_left(source, memory_db):
    visits = visits_in(source)
    visits.set_expiry("at", DAY)
    hourly_of(visits)
    source.copy_to(memory_db)
    visits.put_many([Visit("home", LONG_AGO, "al"), Visit("home", LONG_AGO + HOUR / 2, "bo")])
    source.expire()
    source.purge({"user": "al"}, names=["visits"])
    source.copy_to(memory_db, update=True)
    assert [bucket["visits"] for bucket in memory_db["hourly"].scan()] == [2]


def test_a_purge_reaches_the_copy_of_a_killed_load(source, memory_db):
    rows = [{"user": "al", "id": n, "note": "private"} for n in range(40)]
    with killed_after(source, 2):
        source.table_from("notes", rows, key="id", types={"user": str, "id": int, "note": str})
    assert holds(source, "private")
    source.copy_to(memory_db)
    source.purge({"user": "al"})
    source.copy_to(memory_db, update=True)
    assert (holds(memory_db, "private"), memory_db.check()) == (False, [])


@pytest.mark.parametrize("matching", [None, {"user": "al"}])
def test_a_purge_reaches_a_copys_log_if_its_commit_drops_the_table(source, memory_db, matching):
    visits = visits_in(source)
    source.table("other", Visit, key="page")
    source.copy_to(memory_db, matching=matching, update=True)
    visits.put(Visit("private", LONG_AGO, "al"))
    source.copy_to(memory_db, matching=matching, update=True)
    with source.transaction():
        source.purge({"user": "al"}, names=["visits"])
        source.drop("visits")
    source.copy_to(memory_db, matching=matching, update=True)
    assert not holds(memory_db, "private")


def test_a_dropped_keyspace_whose_field_had_another_type_stops_no_tenant(source, memory_db):
    source.keyspace("mistake", key={"user": int})
    source.drop("mistake")
    visits_in(source).put(Visit("home", LONG_AGO, "al"))
    [change] = source.changes("oldest", matching={"user": "al"}).items
    assert change.kind == "put"
    source.copy_to(memory_db, matching={"user": "al"})
    assert all_rows(memory_db) == all_rows(source)


def test_a_copy_gets_no_row_that_its_log_would_lack(source, memory_db):
    visits = visits_in(source)
    with source.transaction():
        visits.put(Visit("home", LONG_AGO, "al"))
        with pytest.raises(lexkey.TransactionError, match="after the block"):
            source.copy_to(memory_db)
    assert stored_rows(memory_db) == {}


def test_followers_lose_the_rows_swept_between_two_expiries_of_one_commit(source, memory_db):
    visits = visits_in(source)
    visits.put(Visit("home", LONG_AGO, "al"))
    source.copy_to(memory_db)
    reader = Replica(source)
    with source.transaction():
        visits.set_expiry("at", DAY)
        visits.set_expiry(None, revive=False)
    source.copy_to(memory_db, update=True)
    assert all_rows(source) == all_rows(memory_db) == reader.catch_up(source) == {}


@pytest.mark.parametrize("tidying", ["compact", "vacuum"])
@pytest.mark.parametrize("job", ["set_packed", "drop_field", "migration"])
def test_a_copy_that_was_made_during_a_job_can_be_tidied_and_updated(
    source, store_on, job, tidying
):
    require("pcodec")
    visits = visits_in(source, packed=job == "set_packed")
    visits.put_many(Visit("home", LONG_AGO + n * HOUR, "al") for n in range(40))
    source.compact()
    run = {
        "set_packed": lambda: visits.set_packed(False),
        "drop_field": lambda: source["visits"].drop_field("user"),
        "migration": lambda: visits_in(
            source, Renamed, migrations=[lexkey.rename_fields(user="visitor")]
        ),
    }[job]
    with killed_after(source, 2 if job == "migration" else 1) as killed:
        run()
    assert killed.is_killed
    source.copy_to(copy := store_on("lmdb").open(), update=True)
    getattr(copy, tidying)()
    for change in (lambda: source["visits"].delete(("home", LONG_AGO)), run):
        change()
        source.copy_to(copy, update=True)
        assert (all_rows(copy), copy.check()) == (all_rows(source), [])


def test_a_tenants_copy_survives_a_kill_in_the_update_that_gives_it_a_log(store_on):
    for commits in itertools.count():
        source, copy = store_on("memory").open(), store_on("memory").open()
        visits = visits_in(source)
        update = partial(source.copy_to, copy, matching={"page": "home"}, update=True)
        update()
        visits.put_many(Visit("home", LONG_AGO + n * HOUR, "al") for n in range(10))
        source.set_log(DAY)
        with killed_after(copy, commits) as job:
            update()
        update()
        assert (all_rows(copy), copy.check()) == (all_rows(source), [])
        if not job.is_killed:
            break
    assert commits > 5
