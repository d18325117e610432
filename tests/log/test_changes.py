"""What `changes` gives for each kind of write."""

import time
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from support.concurrency import in_one_line
from support.packing import use_tiny_blocks
from support.replica import Replica, all_rows
from support.stores import require

import lexkey

DAY = timedelta(days=1)


class Note(msgspec.Struct):
    id: int
    tenant: str
    text: str = ""


def notes_in(db, **options):
    db.set_log(DAY, **options)
    return db.table("notes", Note, key="id")


def told(db, after="oldest", **options):
    return [(change.kind, *change.key) for change in db.changes(after, **options).items]


def test_a_commit_gives_each_key_once_from_its_first_state_to_its_last(db):
    notes = notes_in(db, old_rows=True)
    notes.put_many([Note(1, "a", "first"), Note(2, "a")])
    start, before = db.log_position(), datetime.now(UTC)
    with db.transaction():
        notes.put_many([Note(1, "a", "second"), Note(3, "a")])
        notes.scan().delete()
        notes.put(Note(1, "a", "last"))
        assert db.log_position() == start
    one, two = db.changes(start).items
    assert (one.name, one.kind, one.key) == ("notes", "put", (1,))
    assert (one.old["text"], one.row) == ("first", {"id": 1, "tenant": "a", "text": "last"})
    assert (two.kind, two.key, two.row, two.old["id"]) == ("delete", (2,), None, 2)
    assert one.commit == two.commit == db.log_position()
    assert before <= one.time <= datetime.now(UTC)


def test_nothing_is_told_of_what_changed_nothing(memory_db):
    notes, counts = notes_in(memory_db), memory_db.keyspace("counts", key={"n": int}, value=int)
    notes.put(Note(1, "a"))
    start = memory_db.log_position()
    notes.delete(7)
    counts.delete(7)
    notes.put_many([Note(1, "b")], on_conflict="ignore")
    with pytest.raises(lexkey.UniqueViolationError):
        notes.put_many([Note(2, "a"), Note(1, "a")], on_conflict="error")
    with memory_db.begin() as transaction:
        transaction[notes].put(Note(3, "a"))
        transaction.rollback()
    assert memory_db.changes(start) == ([], start)


def test_a_page_has_whole_commits_and_at_least_one(memory_db):
    notes = notes_in(memory_db)
    for ids in ([1, 2, 3], [4], [5], [6, 7]):
        notes.put_many(Note(n, "a") for n in ids)
    token, pages = "oldest", []
    while (page := memory_db.changes(token, limit=2)).items:
        pages.append([change.key[0] for change in page.items])
        token = page.next
    assert pages == [[1, 2, 3], [4, 5], [6, 7]]


def test_calls_that_share_a_commit_are_told_but_for_those_that_failed(memory_db):
    notes = notes_in(memory_db)

    def fail():
        notes.put(Note(2, "a"))
        raise ValueError

    def failing():
        with pytest.raises(ValueError):
            memory_db.transact(fail)

    in_one_line(
        memory_db, lambda: notes.put(Note(1, "a")), failing, lambda: notes.put(Note(3, "a"))
    )
    assert told(memory_db) == [("put", 1), ("put", 3)]


def test_begin_transactions_on_other_rows_do_not_conflict_over_the_log(memory_db):
    notes = notes_in(memory_db)
    with memory_db.begin() as first, memory_db.begin() as second:
        first[notes].put(Note(1, "a"))
        second[notes].put(Note(2, "a"))
    assert told(memory_db) == [("put", 2), ("put", 1)]


@pytest.mark.parametrize("old_rows", [False, True])
def test_a_row_that_moves_shows_neither_tenant_the_others_values(memory_db, old_rows):
    notes = notes_in(memory_db, old_rows=old_rows)
    notes.put(Note(1, "a"))
    start = memory_db.log_position()
    notes.put(Note(1, "b"))
    [left], [came] = (memory_db.changes(start, matching={"tenant": t}).items for t in "ab")
    assert (left.kind, left.row, bool(left.old)) == ("delete", None, old_rows)
    assert (came.kind, came.old) == ("put", None)
    assert memory_db.changes(start, matching={"tenant": "c"}) == ([], memory_db.log_position())


def test_matching_is_refused_where_purge_is_and_names_settle_it(memory_db):
    notes_in(memory_db)
    drafts = memory_db.keyspace("drafts", key={"n": int}, value=Note)
    drafts.put_many({1: Note(1, "a"), 2: Note(2, "b")})
    drafts.delete_range((), upper=9)
    with pytest.raises(lexkey.SchemaError, match="inside a value"):
        told(memory_db, matching={"tenant": "a"})
    assert told(memory_db, matching={"tenant": "a"}, names=["drafts"]) == [
        ("put", 1),
        ("delete", 1),
    ]
    with pytest.raises(lexkey.UnknownNameError):
        told(memory_db, names=["draft"])


def test_a_packed_load_stays_in_columns(db, monkeypatch):
    require("pcodec")
    pa = require("pyarrow")
    db.set_log(DAY)
    points = db.keyspace("points", key={"tenant": str, "n": int}, value=float, packed=True)
    readers = Replica(db), Replica(db, {"tenant": "b"})
    rows = {"tenant": ["a"] * 5000 + ["b"] * 5000, "n": range(10_000), "value": [0.5] * 10_000}
    with db.transaction():
        points.put_arrow(pa.table(rows))
        points.delete(("b", 5001))
    assert db.usage()["/log"].bytes < 10_000
    for reader in readers:
        assert reader.catch_up(db) == all_rows(db, reader.matching)


def test_folds_and_sweeps_are_not_told_and_an_expired_row_is_no_old_row(memory_db, monkeypatch):
    require("pcodec")
    use_tiny_blocks(monkeypatch)
    memory_db.set_log(DAY, old_rows=True)
    points = memory_db.keyspace("points", key={"at": datetime}, value=int, packed=True)
    points.set_expiry("at", DAY)
    times = [datetime(2020, 1, day, tzinfo=UTC) for day in range(1, 20)]
    points.put_many(dict.fromkeys(times, 0))
    start = memory_db.log_position()
    points.put(times[0], 1)
    memory_db.compact()
    assert memory_db.expire() == {"points": 19}
    assert [(change.kind, change.old) for change in memory_db.changes(start).items] == [
        ("put", None)
    ]


def test_old_entries_stay_readable_through_every_change_of_definition(store):
    db = store.open()
    notes_in(db).put(Note(1, "a", "x"))
    wider = msgspec.defstruct(
        "Note", [("id", int), ("tenant", str), ("text", str | None), ("n", int, 7)]
    )
    db.table("notes", wider, key="id").put(wider(2, "a", None))
    db["notes"].drop_field("text")
    renamed = msgspec.defstruct("Note", [("id", int), ("org", str), ("n", int)])
    steps = [lexkey.rename_fields(tenant="org")]
    db.table("notes", renamed, key="id", migrations=steps).put(renamed(3, "a", 0))
    db.drop("notes")
    db.table_from("notes", [{"id": "four"}], key="id", types={"id": str})
    db = store.reopen()
    assert [change.row or change.kind for change in db.changes("oldest").items] == [
        {"id": 1, "tenant": "a", "text": "x"},
        {"id": 2, "tenant": "a", "text": None, "n": 7},
        *["reset"] * 2,
        {"id": 3, "org": "a", "n": 0},
        *["reset"] * 2,
    ]
    assert told(db, matching={"tenant": "a"}) == [("put", 1), ("put", 2), ("reset",), ("reset",)]
    assert db.check() == []


def test_a_tenant_hears_of_rows_that_a_new_fields_default_gives_it(memory_db):
    notes_in(memory_db)
    memory_db.table("plain", msgspec.defstruct("Row", [("id", int)]), key="id")
    memory_db["plain"].put({"id": 1})
    reader = Replica(memory_db, {"tenant": "a"})
    memory_db.table(
        "plain", msgspec.defstruct("Row", [("id", int), ("tenant", str, "a")]), key="id"
    )
    assert reader.catch_up(memory_db) == {"plain": {(1,): {"id": 1, "tenant": "a"}}}


def test_a_commit_larger_than_any_value_is_kept_whole(db):
    db.set_log(DAY)
    db.keyspace("blobs", key={"n": int}).put_many((n, bytes([n]) * 700_000) for n in range(4))
    values = [change.row["value"] for change in db.changes("oldest").items]
    assert values == [bytes([n]) * 700_000 for n in range(4)]


def test_times_never_fall_when_the_clock_does(memory_db, monkeypatch):
    notes = notes_in(memory_db)
    notes.put(Note(1, "a"))
    earlier = time.time_ns() - 10**10
    monkeypatch.setattr(time, "time_ns", lambda: earlier)
    notes.put(Note(2, "a"))
    first, second = memory_db.changes("oldest").items
    assert first.time == second.time


@pytest.mark.parametrize("keep", [7, "7d", timedelta(0), -DAY])
def test_keep_is_a_length_above_zero(memory_db, keep):
    with pytest.raises(lexkey.SchemaError, match="keep is a timedelta"):
        memory_db.set_log(keep)


def test_another_programs_store_gains_no_log(memory_db):
    memory_db.keyspace(None, key={"n": int}).put(1, b"")
    with pytest.raises(lexkey.SchemaError, match="cannot keep a log"):
        memory_db.set_log(DAY)
    memory_db.set_log(None)
    assert list(memory_db.keyspace(None, key={"n": int}).scan()) == [((1,), b"")]


@pytest.mark.parametrize("value", [list[str], dict[str, int], tuple[int, ...] | None])
def test_a_keyspace_of_containers_is_logged_and_purged_by_name(memory_db, value):
    memory_db.set_log(DAY)
    empty = {} if value == dict[str, int] else [] if value == list[str] else ()
    memory_db.keyspace("lists", key={"n": int}, value=value).put_many({1: empty, 2: empty})
    memory_db.purge({"n": 1}, names=["lists"])
    assert told(memory_db, names=["lists"]) == [("put", 2), ("purge",)]


def test_a_delete_is_told_though_its_commit_turns_old_rows_on(memory_db):
    memory_db.set_log(DAY)
    counts = memory_db.keyspace("counts", key={"n": int}, value=int)
    counts.put(1, 1)
    start = memory_db.log_position()
    with memory_db.transaction():
        counts.delete(1)
        counts.put(2, 2)
        memory_db.set_log(DAY, old_rows=True)
    assert told(memory_db, start) == [("delete", 1), ("put", 2)]


def test_nothing_is_told_of_a_rollup(memory_db):
    require("pyarrow")
    memory_db.set_log(DAY)
    points = memory_db.keyspace("points", key={"tenant": str, "at": datetime}, value=int)
    points.rollup("hourly", "hour", total=lexkey.col("value").sum())
    points.put(("a", datetime.now(UTC)), 1)
    memory_db.purge({"tenant": "a"})
    memory_db.drop("hourly")
    assert [(c.name, c.kind) for c in memory_db.changes("oldest").items] == [("points", "purge")]
