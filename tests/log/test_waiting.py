"""Calls that wait for changes, on threads and on an event loop."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from log.test_changes import Note, notes_in
from support.waiting import wait_for

import lexkey
from lexkey.log import waiting


@pytest.fixture
def polls(monkeypatch):
    """A list that grows with each look at the log."""
    seen, has_moved = [], waiting._has_moved
    monkeypatch.setattr(waiting, "_has_moved", lambda *given: seen.append(0) or has_moved(*given))
    return seen


def test_a_call_waits_past_other_tenants_changes_and_holds_no_snapshot(db, polls):
    notes = notes_in(db)
    with ThreadPoolExecutor(1) as pool:
        page = pool.submit(db.changes, db.log_position(), matching={"tenant": "a"}, wait=100)
        notes.put(Note(1, "b"))
        wait_for(lambda: len(polls) > 2 and not db._router.engine.views, "the reader to sleep")
        notes.put(Note(2, "a"))
        assert [change.key for change in page.result().items] == [(2,)]
    assert db.changes(page.result().next, wait=0.01) == ([], db.log_position())


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("error", [lexkey.ClosedError, lexkey.ChangesLostError])
def test_a_wait_ends_when_the_store_closes_or_the_log_stops(memory_db, polls, error, is_async):
    notes_in(memory_db)
    with ThreadPoolExecutor(1) as pool:
        if is_async:
            page = pool.submit(asyncio.run, memory_db.changes_async("oldest", wait=1000))
        else:
            page = pool.submit(memory_db.changes, "oldest", wait=1000)
        wait_for(lambda: polls, "the reader to wait")
        memory_db.close() if error is lexkey.ClosedError else memory_db.set_log(None)
        assert type(page.exception()) is error


def test_a_wait_that_could_never_end_is_refused(store_on):
    store = store_on("rocksdb")
    notes_in(db := store.open()).put(Note(1, "a"))
    with db.snapshot(), pytest.raises(lexkey.TransactionError, match="outside"):
        db.changes("oldest", wait=1)
    with pytest.raises(lexkey.StoreError, match="cannot wait; call changes without wait"):
        store.reopen(read_only=True).changes("oldest", wait=1)
    assert len(store.db.changes("oldest").items) == 1


def test_a_thousand_waiting_calls_share_one_poller_and_a_few_threads(memory_db):
    notes = notes_in(memory_db)

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        threads, token = threading.active_count(), memory_db.log_position()
        calls = [asyncio.create_task(memory_db.changes_async(token, wait=100)) for _ in range(1000)]
        while [watch.waiting for watch in waiting._watches.values()] != [1000]:
            await asyncio.sleep(0.01)
        assert threading.active_count() <= threads + 2
        calls.pop(0).cancel()  # The call that started the poller.
        await memory_db.transact_async(lambda: notes.put(Note(1, "a")))
        assert [len(page.items) for page in await asyncio.gather(*calls)] == [1] * 999
        assert (await memory_db.changes_async(memory_db.log_position(), wait=0.01)).items == []
        await asyncio.sleep(0)
        assert (waiting._watches, len(asyncio.all_tasks())) == ({}, 1)

    asyncio.run(main())
