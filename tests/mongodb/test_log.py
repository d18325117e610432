"""The log where writers overlap: its tracks, their order, and a failover."""

import time
from datetime import timedelta

import pytest
from log.test_changes import DAY, Note, notes_in, told
from log.test_kills import check_kills
from robustness.child import EFFORT
from support.concurrency import on_another_thread
from support.replica import Replica, all_rows

import lexkey

pytestmark = pytest.mark.xdist_group("mongodb")


def test_overlapping_commits_share_no_document_and_a_late_one_is_not_skipped(store, other):
    notes = notes_in(db := store.open())
    theirs, reader = other().table("notes", Note, key="id"), Replica(db)
    with db.transaction():
        notes.put(Note(1, "a"))
        notes.delete(2)  # It is absent at this transaction's moment.
        theirs.put(Note(2, "b"))
        assert on_another_thread(reader.catch_up, other()).keys() == {"notes"}
    assert reader.catch_up(db) == all_rows(db)
    assert len(reader.rows["notes"]) == 2


def test_a_rows_changes_come_in_order_across_tracks_and_copies(store, other, store_on):
    notes_in(db := store.open())
    writers = [each["notes"] for each in (other(), other(), db)]
    texts = [str(n) for n in range(9)]
    for n, text in enumerate(texts[:-1]):
        writers[n % 3].put({"id": 1, "tenant": "a", "text": text})
    token, copy = db.log_position(), store_on("lmdb").open()
    db.copy_to(copy)
    copy["notes"].put({"id": 1, "tenant": "a", "text": texts[-1]})
    assert [change.row["text"] for change in copy.changes("oldest").items] == texts
    assert told(copy, token) == [("put", 1)]


def test_a_track_that_its_writer_left_is_trimmed_by_another(store, other, monkeypatch):
    notes = notes_in(db := store.open())
    other()["notes"].put({"id": 1, "tenant": "a", "text": ""})
    token, later = db.log_position(), time.time_ns() + 2 * DAY // timedelta(microseconds=1) * 1000
    monkeypatch.setattr(time, "time_ns", lambda: later)
    notes.put(Note(2, "a"))
    assert (db.usage()["/log"].rows, told(db, token), db.check()) == (1, [("put", 2)], [])


def test_short_programs_use_the_same_track_again(store):
    notes_in(db := store.open())
    sizes = set()
    for n in range(4):
        with lexkey.open(store.location) as short:
            short["notes"].put({"id": n, "tenant": "a", "text": ""})
        sizes.add(len(db.log_position()))
    assert len(sizes) == 1


def test_a_purge_in_steps_erases_every_track(store, other, small_commits):
    notes = notes_in(db := store.open())
    reader = Replica(db)
    notes.put_many(Note(n, "ab"[n % 2], "secret" * (n % 2)) for n in range(1000))
    other()["notes"].put({"id": 0, "tenant": "b", "text": "secret"})
    db.purge({"tenant": "b"})
    assert "secret" not in repr(db.changes("oldest", limit=10_000))
    assert reader.catch_up(db) == all_rows(db)


def test_killed_clients_and_a_failover_lose_and_repeat_nothing(servers, name, tmp_path):
    cluster = servers.cluster(members=(3, 1), routers=2)
    cluster.spread(name, [b"events"])
    for member in (member for shard in cluster.shards for member in shard.members):
        # A killed client's rows stay locked for this long.
        member.client.admin.command("setParameter", 1, transactionLifetimeLimitSeconds=3)
    first, second = (router.url(name) for router in cluster.routers)
    lexkey.open(first).close()
    fail_over = lambda: cluster.shards[0].primary().kill()  # noqa: E731
    assert check_kills([first, first, second], tmp_path / "reader", 4 * EFFORT, fail_over)
