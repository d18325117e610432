"""A killed writer loses no acknowledged commit and leaves no partial one.

`LEXKEY_TEST_EFFORT=30 pytest -s --timeout=0 tests/robustness/test_kills.py` kills 300 an engine.
"""

import ctypes
import itertools
import os
import random
import signal
import time
from collections import Counter

import msgspec
import pytest
from robustness import disk
from robustness.child import EFFORT, posix_only, run, running

import lexkey
from lexkey import Index, StoreError

pytestmark = posix_only

TENANTS = ["acme", "acme2", "bolt", "crux"]
KINDS = [
    *("put", "put_many", "put_many", "transaction", "purge", "delete_range"),
    *("build_index", "drop_index", "compact", "reopen"),
]


class Order(msgspec.Struct):
    tenant: str
    id: int
    step: int
    receipt: str
    notes: bytes = b""


INDEXES = {"by_step": Index("step"), "by_receipt": Index("receipt", unique=True)}
LATE_INDEX = {"late": Index("id", "step")}
# Never deleted, and large enough that an index build takes several commits.
BALLAST = [Order(f"{t}-big", n, 0, f"{t}{n}", bytes(400_000)) for t in TENANTS for n in range(4)]


def open_orders(db, indexes=INDEXES):
    return db.table("orders", Order, key=("tenant", "id"), indexes=indexes)


def open_events(db):
    return db.keyspace("events", key={"tenant": str, "step": int}, value=int)


def plan(step):
    """What the writer does at this step: its kind, a tenant, and the orders that it involves."""
    chance = random.Random(step)
    kind, tenant = chance.choice(KINDS), chance.choice(TENANTS)
    ids = chance.sample(range(400), 1 if kind == "put" else 150)
    return kind, tenant, [Order(tenant, n, step, f"{step}/{n}") for n in ids]


def write_for_ever(path, first_step, settings):
    db = lexkey.open(path, **settings)
    orders, events = open_orders(db), open_events(db)
    print("ready")
    for step in itertools.count(first_step):
        kind, tenant, batch = plan(step)
        os.write(1, b"%d\n" % step)  # Starting a step acknowledges all those before it.
        if kind == "put":
            orders.put(batch[0])
        elif kind == "put_many":
            orders.put_many(batch)
        elif kind == "transaction":
            with db.transaction():
                orders.put_many(batch)
                events[tenant, step] = len(batch)
        elif kind == "purge":
            db.purge({"tenant": tenant})
        elif kind == "delete_range":
            orders.delete_range(tenant, upper=batch[0].id)
        elif kind == "build_index":
            open_orders(db, LATE_INDEX)
        elif kind == "drop_index":
            try:  # noqa: SIM105
                orders.drop_index("late")
            except KeyError:
                pass
        elif kind == "compact":
            db.compact()
        else:
            db.close()
            db = lexkey.open(path, **settings)
            orders, events = open_orders(db), open_events(db)


def after(step, state):
    """The orders and events that follow from `state` by one step, in plain dicts."""
    kind, tenant, batch = plan(step)
    orders, events = state
    if kind in ("put", "put_many", "transaction"):
        orders = orders | {(order.tenant, order.id): order for order in batch}
    if kind == "transaction":
        events = events | {(tenant, step): len(batch)}
    if kind == "purge":
        orders, events = ({k: v for k, v in rows.items() if k[0] != tenant} for rows in state)
    if kind == "delete_range":
        orders = {k: v for k, v in orders.items() if k[0] != tenant or k[1] > batch[0].id}
    return orders, events


def kill_a_writer(path, first_step, settings, aim, chance):
    """Kill it at a random moment soon after it starts a step of one kind. Returns its last step."""
    with running(write_for_ever, path, first_step, settings) as writer:
        step = first_step - 1
        while step < first_step or plan(step)[0] != aim:
            line = writer.stdout.readline()
            assert line, writer.stderr.read()
            step = int(line)
        time.sleep(0.02 * chance.random() ** 3)
        writer.kill()
        later_steps = writer.stdout.read().split()
        assert writer.wait() == -signal.SIGKILL, writer.stderr.read()
    return int(later_steps[-1]) if later_steps else step


def test_a_killed_writer_leaves_exactly_its_acknowledged_commits(disk_store):
    db = disk_store.open()
    open_orders(db).put_many(BALLAST)
    open_events(db)
    state = {(order.tenant, order.id): order for order in BALLAST}, {}
    chance, step, struck, half_built = random.Random(4), 0, Counter(), 0
    for aim in KINDS * EFFORT:
        disk_store.close()
        settings = {"sync": chance.random() < 0.5}
        if disk_store.engine != "lmdb" and chance.random() < 0.5:
            settings["options"] = {"write_buffer_size": 1 << 16}  # To die in flushes too.
        last = kill_a_writer(disk_store.location, step, settings, aim, chance)
        struck[plan(last)[0]] += 1
        for acknowledged in range(step, last):
            state = after(acknowledged, state)

        db = disk_store.open()
        assert db.check() == []
        orders = open_orders(db)
        found = {(order.tenant, order.id): order for order in orders.scan()}
        found = found, dict(open_events(db).scan())
        is_whole = found in (state, after(last, state))
        assert is_whole, f"step {last}, a {plan(last)[0]}, left neither its start nor its end"
        state, step = found, last + 1
        try:
            assert orders.index("late").scan().count() == len(state[0])
        except lexkey.SchemaError as refusal:
            half_built += "not finished" in str(refusal)

    assert open_orders(db, LATE_INDEX).index("late").scan().count() == len(state[0])
    assert db.check() == []
    print(f"\n{db.engine}: {struck.total()} kills in {step} steps, during {dict(struck)};")
    print(f"{half_built} reopened with an index half built")


def die_at_each_file_operation(directory, engine):
    for calls in itertools.count():
        path = f"{directory}/{calls}"
        if os.fork() == 0:
            disk.variable("calls_to_live").value = calls
            with lexkey.open(path, engine) as db:
                open_orders(db).put(Order("acme", 1, 1, "first"))
            os._exit(0)
        _, status = os.wait()
        if status == 0:
            print(calls)
            return
        assert os.WTERMSIG(status) == signal.SIGKILL


def test_a_store_killed_at_any_write_of_its_creation_opens(disk_engine, tmp_path, watched_disk):
    deaths = int(run(die_at_each_file_operation, tmp_path, disk_engine, environment=watched_disk))
    counts = []
    for calls in range(deaths + 1):
        with lexkey.open(tmp_path / str(calls), disk_engine, sync=False) as db:
            assert db.check() == []
            counts.append(open_orders(db).scan().count())
    assert deaths > 5
    assert (counts[0], counts[-1], counts) == (0, 1, sorted(counts))


def watch_commits(path, engine, sync):
    with lexkey.open(path, engine, sync=sync) as db:
        orders, events = open_orders(db), open_events(db)
        for commit in (
            lambda: events.put(("acme", 1), 1),
            lambda: orders.put_many(Order("acme", n, 1, str(n)) for n in range(5)),
            lambda: db.transact(lambda: events.put(("acme", 2), 2)),
            lambda: orders.delete(("acme", 1)),
            lambda: db.purge({"tenant": "acme"}),
        ):
            ctypes.memset(disk.unsynced_flags(), 0, len(disk.unsynced_flags()))
            disk.variable("syncs").value = 0
            commit()
            unsynced = disk.unsynced_files() - {"LOG"}  # That one is text for people.
            # Unsynced or not, the bytes have left the process, which is what survives a kill.
            assert (disk.variable("syncs").value > 0, not unsynced) == (sync, sync), unsynced


@pytest.mark.parametrize("sync", [True, False])
def test_with_sync_a_commit_returns_after_fsync_of_all_it_wrote(disk_store, watched_disk, sync):
    run(watch_commits, disk_store.location, disk_store.engine, sync, environment=watched_disk)


def hold_a_transaction(path):
    db = lexkey.open(path)
    with db.transaction():
        open_events(db)["acme", 1] = 1
        print("holding")
        input()


def test_a_writer_killed_in_a_transaction_blocks_nobody_on_lmdb(store_on):
    store = store_on("lmdb")
    events = open_events(store.open(timeout=0.1))
    with running(hold_a_transaction, store.location):
        with pytest.raises(lexkey.LockedError, match="another process"):
            events["acme", 2] = 2
        assert events.scan().count() == 0
    events["acme", 3] = 3
    assert dict(events.scan()) == {("acme", 3): 3}


def hold_scans(path, count):
    scans = [iter(open_events(db).scan()) for db in [lexkey.open(path)] * count]
    print(len(scans))
    input()


def test_killed_readers_give_back_their_slots_on_lmdb(store_on):
    store = store_on("lmdb")
    events = open_events(store.open(options={"max_readers": 8}))
    events["acme", 1] = 1
    with running(hold_scans, store.location, 8), pytest.raises(StoreError, match="too many open"):
        events.scan().count()
    assert (events["acme", 1], events.scan().count()) == (1, 1)
