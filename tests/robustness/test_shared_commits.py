"""Commits that many threads share, when the process is killed, the disk fills or Ctrl-C strikes."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from robustness import disk
from robustness.child import EFFORT, linux_only, run, start
from robustness.test_interrupts import ignore_interrupted_finalizers, interrupt
from support.concurrency import in_one_line, race
from support.orders import Order, orders_in

import lexkey
from lexkey import StoreError
from lexkey.transactions import group_commit

ways = pytest.mark.parametrize("way", ["call", "transact"])


def made(db, way, call):
    """The call itself, or one that makes it through `transact`."""
    group_commit.GROUP_SECONDS = 60  # So that a busy machine does not end a group early.
    return call if way == "call" else lambda *given: db.transact(lambda: call(*given))


def count_syncs(path, engine, way):
    db = lexkey.open(path, engine)
    orders = orders_in(db)

    def put(n):
        made(db, way, orders.put)(Order("acme", n, receipt=str(n)))
        assert not any(name.endswith(("data.mdb", ".log")) for name in disk.unsynced_files())

    syncs = disk.variable("syncs")
    counts = [syncs.value]
    for numbers in ([0], range(1, 17)):
        errors = in_one_line(db, *(partial(put, n) for n in numbers))
        assert not any(errors), errors
        counts.append(syncs.value)
    assert counts[2] - counts[1] == counts[1] - counts[0] > 0, counts


@linux_only
@ways
def test_sixteen_calls_take_the_syncs_of_one_and_are_on_disk_when_they_return(
    disk_store, watched_disk, way
):
    run(count_syncs, disk_store.location, disk_store.engine, way, environment=watched_disk)


def write_until_killed(path, engine, way, round_, calls):
    db = lexkey.open(path, engine)
    put_many = made(db, way, orders_in(db).put_many)
    disk.variable("calls_to_live").value = calls

    def write(thread):
        for n in itertools.count(0, 2):
            tenant = f"{round_}/{thread}"
            put_many([Order(tenant, m, receipt=f"{tenant}/{m}") for m in (n, n + 1)])
            os.write(1, f"{tenant} {n + 2}\n".encode())

    race(8, write)


@linux_only
@ways
def test_a_kill_keeps_every_call_that_returned_and_no_half_of_one(disk_store, watched_disk, way):
    returned = {}
    for round_ in range(3 * EFFORT):
        arguments = disk_store.location, disk_store.engine, way, round_, 40 + round_
        process = start(write_until_killed, *arguments, environment=watched_disk)
        output, errors = process.communicate()
        assert (process.returncode, errors) == (-9, "")
        returned |= dict(map(str.split, output.splitlines()))
    orders = orders_in(disk_store.open())
    assert returned
    for tenant in {*orders.partitions(), *returned}:
        count = int(returned.get(tenant, 0))
        stored = [order.id for order in orders.scan(tenant)]
        assert stored in (list(range(count)), list(range(count + 2)))
    assert disk_store.db.check() == []


def fill_the_disk(path, engine, way):
    db = lexkey.open(path, engine)
    blobs = db.keyspace("blobs", key={"round": int, "n": int})
    disk.variable("room").value = 200_000
    for round_ in itertools.count():
        puts = [partial(made(db, way, blobs.put), (round_, n), os.urandom(5000)) for n in range(6)]
        if any(errors := in_one_line(db, *puts)):
            break
    assert [type(error) for error in errors] == [StoreError] * 6, errors
    assert len(set(map(str, errors))) == 1 and len(set(map(id, errors))) == 6
    disk.variable("room").value = -1
    db.close()
    with lexkey.open(path, engine) as db:
        assert round_ > 0
        assert list(db["blobs"].scan().iter_keys()) == [*itertools.product(range(round_), range(6))]


@linux_only
@ways
def test_a_full_disk_fails_every_call_of_the_commit(disk_store, watched_disk, way):
    run(fill_the_disk, disk_store.location, disk_store.engine, way, environment=watched_disk)


def interrupt_a_member(location, engine, way, place):
    """The main thread has this place in a line of three calls, each of which inserts a new key."""
    ignore_interrupted_finalizers()
    db = lexkey.open(location, engine, sync=False, timeout=20)
    orders, lock = orders_in(db), db._router.writer_lock
    insert, pool = made(db, way, orders.insert), ThreadPoolExecutor(3)

    def conduct(point, has_ended, ready):
        with db.transaction():
            others = []
            for position in range(3):
                if position == place:
                    ready.set()
                    while len(lock.line) < position + 2 and not has_ended.wait(0.0002):
                        pass
                else:
                    length = len(lock.line)
                    others.append(pool.submit(insert, Order(str(point), position)))
                    while len(lock.line) <= length and not has_ended.wait(0.0002):
                        pass
        return [each.exception() for each in others]

    for point in itertools.count():
        has_ended, ready = threading.Event(), threading.Event()
        conductor = pool.submit(conduct, point, has_ended, ready)
        ready.wait()
        struck, error = interrupt(partial(insert, Order(str(point), place)), point)
        is_stored = (str(point), place) in orders
        has_ended.set()
        assert conductor.result() == [None, None], point
        expected = [n for n in range(3) if n != place or is_stored]
        assert [order.id for order in orders.scan(str(point))] == expected, point
        assert (is_stored or error) and not lock.line, point
        if not struck:
            break
    assert point > 20 and db.check() == []


@ways
@pytest.mark.parametrize("place", [0, 1], ids=["leader", "member"])
def test_ctrl_c_anywhere_in_one_call_leaves_the_others_stored_once(store, way, place):
    run(interrupt_a_member, store.location, store.engine, way, place)
