"""After a power cut or a kill, a copy that was being updated is a whole moment, and can go on."""

import itertools
import random
import shutil
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

import msgspec
from robustness import disk, power_cut
from robustness.child import EFFORT, linux_only, run, running
from support.replica import all_rows

import lexkey
from lexkey import Index
from lexkey.jobs.copies import afresh

pytestmark = linux_only


class Account(msgspec.Struct):
    id: int
    tenant: str
    balance: int
    notes: bytes = b""


def accounts_in(db, migrations=0, **indexes):
    steps = [lambda row: row | {"balance": -row["balance"]}] * migrations
    return db.table("accounts", Account, key="id", indexes=indexes, migrations=steps)


def updates(db):
    """For each update of the copy, the commits before it."""

    def put(first):
        rows = (Account(n, f"t{n % 3}", first + 1, bytes(300)) for n in range(first, first + 30))
        return lambda: db["accounts"].put_many(map(msgspec.structs.asdict, rows))

    yield [lambda: accounts_in(db, by_balance=Index("balance"))]
    yield [put(0), put(20), put(40), lambda: db["accounts"].delete_range((), upper=5)]
    yield [lambda: accounts_in(db, by_tenant=Index("tenant")), put(50)]
    yield [lambda: accounts_in(db, 1, by_tenant=Index("tenant"))]
    yield [lambda: db.purge({"tenant": "t1"})]


def cut_the_power(directory, engine, count):
    """Prints how many of the disks were in the middle of a switch."""
    disk.variable("skips_syncs").value = 1
    live, image, source = Path(directory, "live"), Path(directory, "image"), lexkey.open(":memory:")
    live.mkdir()
    source.set_log(timedelta(days=1))
    moments, reached, switches = [{}], 0, 0
    small_steps = mock.patch("lexkey.jobs.steps.STEP_ROWS", 40)
    with power_cut.recording() as events, small_steps, lexkey.open(live / "copy", engine) as copy:
        for commits in updates(source):
            for commit in commits:
                commit()
                moments.append(all_rows(source))
            source.copy_to(copy, update=True)
            power_cut.mark(len(moments) - 1)
    first = next(n for n, event in enumerate(events) if event.kind == power_cut.MARK)
    whole = [n for n in range(first, len(events)) if events[n].kind != power_cut.RENAME]
    chance, replayed = random.Random(count), power_cut.Disk(live)
    cuts = chance.choices(whole, k=count)
    for position, event in enumerate(events):
        replayed.apply(event)
        reached = event.number if event.kind == power_cut.MARK else reached
        for _ in range(cuts.count(position)):
            replayed.save_after_cut(image, chance)
            with mock.patch.object(afresh, "finish_switch", wraps=afresh.finish_switch) as finish:
                copy = lexkey.open(image / "copy", sync=False)
            with copy:
                assert all_rows(copy) in moments[reached:] and copy.check() == []
                source.copy_to(copy, update=True)
                assert all_rows(copy) == moments[-1] and copy.check() == []
            switches += finish.call_count
            shutil.rmtree(image)
    print(switches)


def test_every_disk_that_a_cut_could_leave_is_a_whole_moment(tmp_path, watched_disk, disk_engine):
    switches = run(cut_the_power, tmp_path, disk_engine, 30 * EFFORT, environment=watched_disk)
    print(f"\n{disk_engine}: {switches.strip()} of {30 * EFFORT} disks were in a switch")


def write_and_update(source, target, engine):
    """In every commit, all the balances are equal."""
    with (
        lexkey.open(source, sync=False) as db,
        lexkey.open(target, engine, sync=False) as copy,
        mock.patch("lexkey.jobs.steps.STEP_ROWS", 20),
    ):
        db.set_log(timedelta(days=1))
        for turn in itertools.count():
            migrations = db.describe("accounts").migrations if "accounts" in db else 0
            accounts = accounts_in(db, migrations + turn % 2, by_balance=Index("balance"))
            if turn % 2 == 0:
                accounts.put_many(Account(n, "acme", turn + migrations) for n in range(60))
            db.copy_to(copy, update=True)
            print(flush=True)


def test_a_killed_update_leaves_a_whole_moment(tmp_path, disk_engine):
    chance = random.Random(0)
    for _ in range(2 * EFFORT):
        with running(write_and_update, tmp_path / "source", tmp_path / "copy", disk_engine):
            time.sleep(chance.uniform(0, 0.2))
        with lexkey.open(tmp_path / "copy") as copy:
            balances = [row["balance"] for row in copy["accounts"].scan()]
            assert (balances, copy.check()) == (balances[:1] * 60, [])
    with lexkey.open(tmp_path / "source") as db, lexkey.open(tmp_path / "copy") as copy:
        db.copy_to(copy, update=True)
        assert all_rows(copy) == all_rows(db)
