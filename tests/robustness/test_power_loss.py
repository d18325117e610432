"""After a simulated power cut a store opens, has each commit that returned, and no part of another.

`LEXKEY_TEST_IMAGES=1000 pytest -s --timeout=0 tests/robustness/test_power_loss.py -k every` builds
1,000 disks an engine.
"""

import contextlib
import io
import itertools
import json
import os
import random
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from unittest import mock

import msgspec
import pytest
from robustness import child, disk, power_cut
from robustness.child import EFFORT, linux_only, run
from support.packing import use_tiny_blocks
from support.replica import Replica, all_rows
from support.stores import require
from support.waiting import wait_for

import lexkey
from lexkey import Index, cli

pytestmark = linux_only

IMAGES = int(os.environ.get("LEXKEY_TEST_IMAGES", 24 * EFFORT))
THREADS, PUTS_EACH = 4, 6


class Order(msgspec.Struct):
    tenant: str
    id: int
    receipt: str
    notes: bytes = b""


class Migrated(msgspec.Struct):
    tenant: str
    id: int
    invoice: str
    notes: bytes = b""


def order(tenant, n, size=40):
    return Order(tenant, n, f"{tenant}/{n}", random.Random(n).randbytes(size))


class Story:
    """A store's life. Each step changes its rows in one commit, or not at all, but for `shared`."""

    def __init__(self, root, engine, sync):
        self.root, self.engine, self.sync = root, engine, sync
        self.db = None

    def _open(self):
        # Small enough for the engine to start new logs, flush and compact all the time.
        options = None if self.engine == "lmdb" else {"write_buffer_size": 1 << 16}
        self.db = lexkey.open(self.root / "a/store", self.engine, sync=self.sync, options=options)

    def _orders(self, **indexes):
        return self.db.table("orders", Order, key=("tenant", "id"), indexes=indexes)

    def _put_from_threads(self):
        orders = self._orders()

        def put_each(thread):
            for n in range(thread * PUTS_EACH, (thread + 1) * PUTS_EACH):
                orders.put(order("shared", n))
                power_cut.mark(-1 - n)

        with ThreadPoolExecutor(THREADS) as pool:
            with self.db.transaction():  # Those that wait for this share a commit.
                putting = pool.map(put_each, range(THREADS))
                wait_for(lambda: len(self.db._router.writer_lock.line) > THREADS, "writers")
            list(putting)

    def _copy(self):
        self.db.close()
        arguments = ["copy", self.root / "a/store", self.root / "b/copy", "--engine", self.engine]
        with contextlib.redirect_stderr(io.StringIO()):
            assert cli.main(list(map(str, arguments))) == 0
        self._open()

    def steps(self):
        """Each step's kind, once it has returned."""
        self._open()
        yield "creating"
        orders = self._orders(by_receipt=Index("receipt", unique=True))
        yield "creating"
        self.db.set_log(timedelta(days=1))
        yield "creating"
        for batch in range(6):
            orders.put_many(order("acme", n, 900) for n in range(batch * 50, batch * 50 + 60))
            yield "commits"
            orders.put(order("bolt", batch))
            yield "commits"
        self._put_from_threads()
        yield "shared commits"
        with mock.patch("lexkey.jobs.steps.STEP_ROWS", 100):
            self._orders(late=Index("id"))
            yield "index builds"
            renaming = [lexkey.rename_fields(receipt="invoice")]
            orders = self.db.table("orders", Migrated, key=("tenant", "id"), migrations=renaming)
            yield "migrations"
        readings = self.db.keyspace("readings", key={"tenant": str, "n": int}, packed=True)
        yield "folding"
        for batch in range(3):
            readings.put_many({("acme", n): b"%d" % batch for n in range(batch, 90, 1 + batch)})
            yield "folding"
        self.db.compact()
        yield "folding"
        self._copy()
        yield "lexkey copy"
        self.db.purge({"tenant": "acme"})
        yield "commits"
        self.db.vacuum()
        yield "vacuum"
        self.db["readings"].put(("bolt", 1), b"after the vacuum")
        yield "vacuum"


def contents(db):
    """Each name's rows, and its index entries as far as they can be queried."""
    found = {}
    for name in db.names():
        found[name] = list(db[name].scan())
        for index in ("by_receipt", "late") if name == "orders" else ():
            with contextlib.suppress(lexkey.SchemaError):
                found[index] = list(db[name].index(index).scan())
    return found


def shared_ids(found):
    return {row["id"] for row in found.get("orders", ()) if row["tenant"] == "shared"}


def with_only(ids, found):
    return {
        name: [row for row in rows if row["tenant"] != "shared" or row["id"] in ids]
        for name, rows in found.items()
    }


def files_under(path):
    files = (file for file in path.rglob("*") if file.is_file() and "LOG" not in file.name)
    return {f.relative_to(path): f.read_bytes() for f in files if f.name != "lock.mdb"}


class Recording:
    """The story's events, and what the store held before the first step and after each."""

    def __init__(self, directory, engine, sync):
        self.root, self.engine = directory / "live", engine
        self.root.mkdir()
        story, self.kinds, self.states = Story(self.root, engine, sync), [], [{}]
        with power_cut.recording() as self.events:
            for kind in story.steps():
                power_cut.mark(len(self.kinds))
                self.kinds.append(kind)
                self.states.append(contents(story.db))
            story.db.close()
        # The shim has missed nothing if the events rebuild the files.
        replayed = power_cut.Disk(self.root)
        for event in self.events:
            replayed.apply(event)
        replayed.save_whole(directory / "replayed")
        assert files_under(directory / "replayed") == files_under(self.root)

    def cuts(self, count, kinds, chance):
        """How many disks to build after each event. Every kind of step gets an equal share."""
        positions, step = {kind: [] for kind in kinds or self.kinds}, 0
        for position, event in enumerate(self.events):
            if step < len(self.kinds) and event.kind != power_cut.RENAME:  # That is half an event.
                # What a step has left unsynced matters most at the moment that it returns.
                weight = 1 + len(self.events) // 200 * (event.kind == power_cut.MARK)
                positions.get(self.kinds[step], []).extend([position] * weight)
            step += event.kind == power_cut.MARK and event.number >= 0
        shares = itertools.islice(itertools.cycle(positions.items()), count)
        return sorted((chance.choice(among), kind) for kind, among in shares)

    def check(self, image, steps_done, returned_ids):
        with lexkey.open(image / "a/store", self.engine, sync=False) as db:
            found = contents(db)
            assert db.check() == []
            if steps_done > 2:  # The log has been on since before the first row.
                reader = Replica(db, after="oldest")
                assert reader.catch_up(db) == all_rows(db), "the log does not give the rows"
        allowed = self.states[steps_done : steps_done + 2]
        if self.kinds[steps_done : steps_done + 1] == ["shared commits"]:
            assert returned_ids <= shared_ids(found), "a shared commit that returned is lost"
            allowed = [with_only(shared_ids(found), allowed[1])]
        is_whole = found in allowed
        assert is_whole, "the rows are those of neither the step's start nor its end"
        copying = self.kinds.index("lexkey copy")
        if steps_done > copying or (image / "b/copy").exists():
            with lexkey.open(image / "b/copy", sync=False, create=False) as copy:
                is_whole = (contents(copy), copy.check()) == (self.states[copying], [])
            assert is_whole, "the copy is not whole"


class Replay:
    """A recording's disk as of some event, and what had returned by then."""

    def __init__(self, recording):
        self.recording, self.disk = recording, power_cut.Disk(recording.root)
        self.applied, self.steps_done, self.returned_ids = 0, 0, set()

    def go_through(self, position):
        for event in self.recording.events[self.applied : position + 1]:
            self.disk.apply(event)
            if event.kind == power_cut.MARK and event.number < 0:
                self.returned_ids.add(-1 - event.number)
            elif event.kind == power_cut.MARK:
                self.steps_done += 1
        self.applied = position + 1

    def faults_of(self, image):
        try:
            self.recording.check(image, self.steps_done, self.returned_ids)
        except (AssertionError, lexkey.LexKeyError) as error:
            return [f"event {self.applied - 1}, after {self.steps_done} steps: {error!r}"]
        return []


def record(directory, engine, sync=True, removed_sync=None):
    disk.variable("skips_syncs").value = 1
    use_tiny_blocks(pytest.MonkeyPatch(), rows=16)
    with mock.patch(removed_sync) if removed_sync else contextlib.nullcontext():
        return Replay(Recording(Path(directory), engine, sync))


def cut_the_power(directory, engine, count, kinds, sync, removed_sync):
    """Prints how many disks were built in each kind of step, and what was wrong with any."""
    replay, image = record(directory, engine, sync, removed_sync), Path(directory, "image")
    chance, built, failures = random.Random(count), Counter(), []
    for position, kind in replay.recording.cuts(count, kinds, chance):
        replay.go_through(position)
        replay.disk.save_after_cut(image, chance)
        built[kind] += 1
        failures += replay.faults_of(image)
        if failures and (removed_sync or not sync):
            break
        shutil.rmtree(image)
    print(json.dumps([built, failures]))


def cut_at_every_event(directory, engine):
    """Prints how many different disks that gave, and what was wrong with any."""
    replay, image = record(directory, engine), Path(directory, "image")
    seen, failures = set(), []
    for position, keeps_names in itertools.product(range(len(replay.recording.events)), (0, 1)):
        replay.go_through(position)
        if not replay.disk.is_mid_rename:
            replay.disk.save_lopsided(image, keeps_names)
            files = frozenset(files_under(image).items())
            if (case := (hash(files), replay.steps_done, len(replay.returned_ids))) not in seen:
                seen.add(case)
                failures += replay.faults_of(image)
            shutil.rmtree(image)
    print(json.dumps([len(seen), failures]))


@pytest.fixture
def cut(tmp_path, watched_disk, monkeypatch):
    require("pcodec")

    def cut(engine, count, kinds=None, sync=True, removed_sync=None):
        monkeypatch.setattr(child, "PATIENCE", child.PATIENCE + count)
        arguments = tempfile.mkdtemp(dir=tmp_path), engine, count, kinds, sync, removed_sync
        return json.loads(run(cut_the_power, *arguments, environment=watched_disk))

    return cut


def test_every_disk_that_a_cut_could_leave_is_whole(cut, disk_engine):
    built, failures = cut(disk_engine, IMAGES)
    print(f"\n{disk_engine}: {len(failures)} of {sum(built.values())} disks failed; {built}")
    print(*failures, sep="\n")
    assert (failures, sum(built.values())) == ([], IMAGES)


def test_a_cut_after_any_event_may_keep_only_names_or_only_contents(
    tmp_path, watched_disk, disk_engine, monkeypatch
):
    """Random cuts rarely fall in a gap that is one event wide."""
    require("pcodec")
    monkeypatch.setattr(child, "PATIENCE", 280)
    output = run(cut_at_every_event, tmp_path, disk_engine, environment=watched_disk)
    built, failures = json.loads(output)
    print(f"\n{disk_engine}: {len(failures)} of {built} disks failed")
    assert failures == [] and built > 300


@pytest.mark.parametrize(
    ("engine", "kind", "removed_sync"),
    [
        ("rocksdb", "commits", None),
        ("leveldb", "commits", "lexkey.backends.leveldb.sync_directory"),
        ("lmdb", "creating", "lexkey.backends.embedded.base.sync_directory"),
        ("lmdb", "vacuum", "lexkey.backends.lmdb.vacuum.sync_file"),
    ],
)
def test_the_simulation_notices_a_missing_sync(cut, engine, kind, removed_sync):
    """With no function named, it is the commits' own: the story runs with `sync=False`."""
    # An engine's own thread may happen to sync in time, which leaves that recording with no gap.
    sync = removed_sync is not None
    assert any(cut(engine, 150 + n, [kind], sync, removed_sync)[1] for n in range(12))
