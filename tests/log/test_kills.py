"""Writers and a reader are killed at random, and the reader still gets each change once."""

import itertools
import random
import threading
import time
from contextlib import ExitStack, suppress
from datetime import timedelta

from robustness.child import EFFORT, start
from support.replica import all_rows
from support.waiting import wait_for

import lexkey

COUNTERS = 3


def write(db):
    """Each commit raises a counter, records that number, and replaces a row without reading it."""
    counters, events, latest = db["counters"], db["events"], db["latest"]

    def count(counter, mark):
        events.put((counter, counters.add(counter)), mark)
        latest.put(random.randrange(2), mark)

    for attempt in itertools.count():
        if attempt % 10 == 0:
            time.sleep(0.01)  # Or the reader would fall ever further behind.
        with suppress(lexkey.StoreError, lexkey.ConflictError):  # An election may outlast a call.
            if attempt % 3:
                db.transact(lambda: count(random.randrange(COUNTERS), random.getrandbits(60)))
            else:
                latest.put(random.randrange(2), random.getrandbits(60))


def read_page(db, mine, **options):
    """Repeat some changes in the reader's own store, together with its token."""
    page = db.changes(mine["place"][0], **options)
    with mine.transaction():
        for change in page.items:
            rows, value = mine[change.name], change.row["value"]
            assert change.name != "counters" or value == rows.get(change.key, 0) + 1
            assert change.name != "events" or change.key not in rows
            rows.put(change.key, value)
        mine["place"].put(0, page.next)
    return page.items


def work(location, writes, own_store):
    with lexkey.open(location, sync=False) as db:
        if writes:
            threading.Thread(target=write, args=[db], daemon=True).start()
        if not own_store:
            print("started", flush=True)
            threading.Event().wait()
        with lexkey.open(own_store, sync=False) as mine:
            while not read_page(db, mine, limit=5, wait=1):
                pass
            print("started", flush=True)
            while True:
                read_page(db, mine, limit=random.choice([1, 5, 100]), wait=1)


def declare(db):
    db.keyspace("counters", key={"counter": int}, value=int)
    db.keyspace("events", key={"counter": int, "n": int}, value=int)
    db.keyspace("latest", key={"n": int}, value=int)


def check_kills(locations, own_store, kills, event=lambda: None):
    """With one location, one process writes and reads. `event` happens halfway."""
    chance = random.Random(kills)
    with lexkey.open(locations[0], sync=False) as db, lexkey.open(own_store, sync=False) as mine:
        db.set_log(timedelta(days=1))
        declare(db)
        declare(mine)
        mine.keyspace("place", key={"n": int}, value=str).put(0, db.log_position())
    roles = [(each, True, None) for each in locations[1:]]
    roles.append((locations[0], not roles, own_store))
    with ExitStack() as stack, lexkey.open(own_store, sync=False) as mine:

        def begin(role):
            process = stack.enter_context(start(work, *role))
            stack.callback(process.kill)
            assert process.stdout.readline(), process.stderr.read()
            return process

        def end(process):
            process.kill()
            assert (process.communicate()[1], process.returncode) == ("", -9)

        processes = list(map(begin, roles))
        for kill in range(kills):
            if kill == kills // 2:
                event()
            goal = mine["events"].scan().count() + chance.randrange(1, 20)
            wait_for(
                lambda goal=goal: mine["events"].scan().count() >= goal or processes[-1].poll(),
                "the reader",
            )
            victim = -kill % len(roles) - 1
            end(processes[victim])
            processes[victim] = begin(roles[victim])
        for process in processes:
            end(process)
        with lexkey.open(locations[0], sync=False) as db, db.snapshot():
            if mine["place"][0] != db.log_position():
                while read_page(db, mine):
                    pass
            mine.drop("place")
            assert all_rows(mine) == all_rows(db)
            assert db.check() == []
        return mine["events"].scan().count()


def test_no_change_is_missed_repeated_or_out_of_order(disk_store, tmp_path):
    disk_store.open()
    disk_store.close()
    processes = 3 if disk_store.engine == "lmdb" else 1
    assert check_kills([disk_store.location] * processes, tmp_path / "reader", 3 * EFFORT)
