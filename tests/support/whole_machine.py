"""One state machine that mixes every feature, against `whole_model`."""

import asyncio
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import lexkey
from lexkey.catalog.storing import all_layouts
from support.copies import Copy, Moment
from support.mirror import Mirror, stored_rows
from support.packing import use_tiny_blocks
from support.replica import Replica
from support.stepping import killed_after
from support.stores import Store
from support.whole_calls import NAMES, TENANTS, calls, queries
from support.whole_model import KEYS, ROLLUP, Model, key_of
from support.whole_program import INDEXES, Program, open_name, open_rollup

KEPT = timedelta(minutes=61)
EVERYTHING = (None, (), None, False, False, None)
COMMITS = st.none() | st.integers(1, 4) | st.integers(1, 12)
"""How many commits a job makes before it is killed, if it is."""


def is_idle(machine):
    return machine.open_transaction is None


class WholeMachine(RuleBasedStateMachine):
    def __init__(self, new_store, new_copy_store=None):
        super().__init__()
        self.moments, self.resets, self.logs = [], 0, 0
        self.model, self.cleanup = Model(), ExitStack()
        patch = self.cleanup.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(time, "time_ns", self.clock)
        patch.setattr("lexkey.jobs.migrate.PATIENCE", 0.001)
        patch.setattr("lexkey.jobs.steps.STEP_SECONDS", 1000)  # So that a kill's place repeats.
        use_tiny_blocks(patch)
        self.mirror = Mirror.attached(patch)
        self.store = self.cleanup.enter_context(new_store())
        self.db = self.store.open()
        self.is_embedded = self.db.engine != "mongodb"
        self.migrations, self.widened = dict.fromkeys(KEYS, 0), set()
        self.open_transaction = self.held_scan = None
        self.changes = 0
        self.has_log, self.readers = False, {}
        self.followers, self.laggards = [], []
        self.new_copy_store = new_copy_store or new_store
        self.open_handles()

    def clock(self):
        """It goes on by a microsecond after each step, so that each moment has its own time."""
        return int(self.model.now.timestamp()) * 10**9 + len(self.moments) * 1000

    def teardown(self):
        if self.open_transaction:
            self.open_transaction[0].rollback()
        self.cleanup.close()

    def open_handles(self):
        """The newer class goes first, since a migration's result must have the stored fields."""
        versions = [(name, True) for name in self.widened] + [(name, False) for name in KEYS]
        handles = {(n, new): open_name(self.db, n, self.migrations[n], new) for n, new in versions}
        self.program = Program(handles, self.migrations)
        self.open_the_rollup()

    def open_the_rollup(self):
        handles = self.program.handles
        handles.pop((ROLLUP, False), None)
        if self.model.rollup == "built":
            handles[ROLLUP, False] = open_rollup(handles["readings", False], self.model.keep)

    def layouts(self):
        """Only these tell how far a killed job came."""
        return self.db._router.read(all_layouts)

    def both(self, call):
        assert self.program.call(*call) == self.model.call(*call), call
        self.changes += 1

    @initialize(packed=st.sets(st.sampled_from(["readings", "log"])), data=st.data())
    def start(self, packed, data):
        if data.draw(st.sampled_from([True, True, False])):
            self.set_log(True, data.draw(st.booleans()))
        for name in sorted(packed):
            self.program.newest(name).set_packed(True)
        self.several(data)
        if data.draw(st.sampled_from([True, True, False])):
            self.build_or_drop_the_rollup(data.draw(st.sampled_from([None, 6])), None)
            self.set_expiry("readings", data.draw(st.integers(0, 2)), True)
        kinds = data.draw(st.permutations([None, data.draw(TENANTS)]))
        store = self.new_copy_store()
        options = {"checksums": data.draw(st.booleans())} if store.engine == "lmdb" else {}
        self.followers.append(self.new_copy(kinds[0], store, **options))
        self.start_a_lagging_copy(kinds[1])

    @rule(data=st.data())
    def several(self, data):
        for call in data.draw(st.lists(calls(self.widened), min_size=3, max_size=12)):
            self.both(call)

    @rule(data=st.data(), commits=st.booleans())
    def block(self, data, commits):
        before = self.model.copy()
        with suppress(InterruptedError), self.db.transaction():
            self.several(data)
            if not commits:
                self.model = before
                raise InterruptedError

    @rule(data=st.data())
    def share_a_commit(self, data):
        """Each function sees those that ran before it, less the ones that raised."""
        tasks = st.lists(st.tuples(calls(self.widened), st.booleans()), min_size=2, max_size=6)
        tasks, answers = data.draw(tasks)[: None if self.is_embedded else 1], {}

        def work(number, call, raises):
            answers.pop(number, None)
            answers[number] = self.program.call(*call)
            if raises:
                raise InterruptedError

        async def run():
            functions = (partial(work, number, *task) for number, task in enumerate(tasks))
            return await asyncio.gather(
                *map(self.db.transact_async, functions), return_exceptions=True
            )

        outcomes = asyncio.run(run())
        for number, (call, raises) in ((number, tasks[number]) for number in answers):
            assert answers[number] == (self.model.copy() if raises else self.model).call(*call)
        assert [type(each) for each in outcomes] == [
            InterruptedError if raises else type(None) for _, raises in tasks
        ]
        self.changes += 1

    @rule(data=st.data(), name=NAMES)
    def use_the_event_loop(self, data, name):
        call, query = data.draw(calls(self.widened)), data.draw(queries(name))

        async def run():
            token = self.has_log and self.db.log_position()
            async with self.db.begin() as transaction:
                assert self.program.inside(transaction).call(*call) == self.model.call(*call)
            rows = [self.program.row(name, r) async for r in self.program.selection(name, query)]
            assert rows == self.model.scan(name, query)
            assert not token or await self.db.changes_async(token) == self.db.changes(token)

        asyncio.run(run())
        self.changes += 1

    @rule(data=st.data())
    def use_explicit_transaction(self, data):
        if self.open_transaction is None:
            transaction = self.db.begin()
            inside = self.program.inside(transaction), self.model.copy(), set(self.widened)
            self.open_transaction = transaction, *inside, [], self.changes
        _, program, model, widened, answered, _ = self.open_transaction
        for call in data.draw(st.lists(calls(widened), min_size=1, max_size=4)):
            answered.append((call, answer := program.call(*call)))
            assert answer == model.call(*call), call
        if not self.is_embedded:  # Snapshot isolation promises no serial order.
            self.commit_explicit_transaction()

    @precondition(lambda self: self.open_transaction)
    @rule()
    def commit_explicit_transaction(self):
        """Unless it conflicts or wrote nothing, it is as if all its calls were made now."""
        transaction, *_, answered, changes = self.open_transaction
        self.open_transaction = None
        before = self.stored()
        try:
            transaction.commit()
        except lexkey.ConflictError:
            assert self.changes != changes
            return
        replayed = self.model.copy()
        answers = [(call, replayed.call(*call)) for call, _ in answered]
        if answers == answered or self.stored() != before:
            assert answers == answered
            self.model = replayed
        self.changes += 1

    def stored(self):
        return self.db.usage(), [self.program.scan(name, EVERYTHING, "list") for name in KEYS]

    @rule(name=NAMES, data=st.data())
    def hold_a_scan(self, name, data):
        """An iterator keeps its moment, whatever happens before it is read on."""
        self.finish_held_scan()
        query = data.draw(queries(name))
        rows = iter(self.program.selection(name, query))
        self.held_scan = self.program, name, rows, self.model.copy().scan(name, query)

    def finish_held_scan(self):
        if self.held_scan:
            program, name, rows, expected = self.held_scan
            assert [program.row(name, item) for item in rows] == expected
        self.held_scan = None

    @rule(name=NAMES, hours=st.sampled_from([1, 0, 2, 4, None]), revive=st.booleans())
    def set_expiry(self, name, hours, revive):
        arguments = [None] if hours is None else ["at", timedelta(hours=hours)]
        set_expiry = partial(self.program.newest(name).set_expiry, *arguments)
        model, before = self.model, self.model.expiry[name]
        is_longer = before is not None and (hours is None or hours > before)
        if is_longer and not revive:
            if name == "readings":
                self.seal()
            model.remove(lambda n, row: n == name and model.can_be_swept(n, row))
        live, model.expiry[name] = model.live(name), hours
        if is_longer and not revive and model.live(name) != live:
            with pytest.raises(lexkey.SchemaError, match="a rollup needs them"):
                set_expiry(revive=False)
            revive = True
        set_expiry(revive=revive)
        self.resets += is_longer
        self.changes += 1
        self.open_the_rollup()

    @precondition(is_idle)
    @rule()
    def pass_an_hour(self):
        self.model.now += timedelta(hours=1)

    def seal(self):
        """A sweep first finishes the build of a rollup."""
        self.resets += self.model.rollup == "building"
        self.model.seal()

    @rule(commits=COMMITS)
    def sweep(self, commits):
        model, counts = self.model, None
        with killed_after(self.db, commits):
            counts = self.db.expire()
        layouts = self.layouts()
        if model.rollup == "building" and ROLLUP in self.db:
            model.rollup, self.resets = "built", self.resets + 1
        sealed = model.rollup and layouts[ROLLUP].rollup.sealed
        if counts or sealed != (model.sealed and int(model.sealed.timestamp()) * 10**9):
            self.seal()
        if counts is None:
            left = self.db._router.read(lambda v: {n: stored_rows(v, layouts[n]) for n in KEYS})
            left = {(n, k) for n in KEYS for k in layouts[n].keys.unpacker.unpack_many([*left[n]])}
            model.remove(lambda n, r: model.can_be_swept(n, r) and (n, key_of(n, r)) not in left)
        else:
            swept = model.remove(model.can_be_swept)
            counts.pop(ROLLUP, None)
            assert counts == {n: swept[n] for n in KEYS if model.expiry[n] is not None}
        self.changes += 1
        self.open_the_rollup()

    @rule(hours=st.sampled_from([None, 6]), commits=COMMITS)
    def build_or_drop_the_rollup(self, hours, commits):
        model = self.model
        if model.rollup == "built":
            self.db.drop(ROLLUP)
            model.set_rollup(None)
        else:
            keep = model.keep if model.rollup else hours and timedelta(hours=hours)
            with killed_after(self.db, commits):
                open_rollup(self.program.newest("readings"), keep)
            model.set_rollup("built" if ROLLUP in self.db else "building", keep)
            self.resets += 1
        self.changes += 1
        self.open_the_rollup()

    @rule(name=st.sampled_from(["readings", "log", ROLLUP]), packed=st.booleans(), commits=COMMITS)
    def set_packed(self, name, packed, commits):
        if name in self.db:
            with killed_after(self.db, commits):
                self.program.newest(name).set_packed(packed)
        self.changes += 1

    @rule(vacuums=st.booleans(), commits=COMMITS)
    def tidy(self, vacuums, commits):
        with killed_after(self.db, commits):
            self.db.vacuum() if vacuums and self.is_embedded else self.db.compact()

    @rule(name=st.sampled_from(["tickets", "log"]))
    def deploy_the_newer_class(self, name):
        self.widened.add(name)
        self.open_handles()
        self.changes += 1

    @rule(name=NAMES, commits=COMMITS)
    def migrate(self, name, commits):
        old, count = self.program.newest(name), self.migrations[name] + 1
        if name == "readings" and self.model.rollup:
            with pytest.raises(lexkey.SchemaError, match="rollup"):
                open_name(self.db, name, count, False)
            return
        with killed_after(self.db, commits):
            open_name(self.db, name, count, name in self.widened)
        self.changes += 1
        if self.db.describe(name).migrations < count:
            return
        self.migrations[name] += 1
        self.resets += 1
        self.open_handles()
        if name == "readings":
            rows = self.model.rows[name]
            self.model.rows[name] = {k: row | {"value": -row["value"]} for k, row in rows.items()}
        with pytest.raises(lexkey.SchemaError, match="migrated"):
            old.scan().first()

    @rule(index=st.sampled_from(list(INDEXES)))
    def rebuild_an_index(self, index):
        self.program.newest("tickets").drop_index(index)
        self.open_handles()
        self.changes += 1

    @rule(drops=st.booleans(), commits=COMMITS)
    def build_or_drop_another_index(self, drops, commits):
        """No query uses it, so the programs go on while it is half built."""
        with killed_after(self.db, commits):
            if drops and "other" in self.layouts()["tickets"].indexes:
                self.program.newest("tickets").drop_index("other")
            else:
                version = self.migrations["tickets"], "tickets" in self.widened
                open_name(self.db, "tickets", *version, other=lexkey.Index("status", "at"))
        self.changes += 1

    @rule(
        tenant=TENANTS,
        batch_size=st.none() | st.integers(1, 4),
        comes_back=st.booleans(),
        commits=COMMITS,
    )
    def move_a_tenant_away(self, tenant, batch_size, comes_back, commits):
        fields = {"tenant": tenant}
        with lexkey.open(":memory:") as elsewhere:
            self.db.copy_to(elsewhere, matching=fields)
            measured = {name: each.rows for name, each in self.db.usage(matching=fields).items()}
            if commits is not None:
                with killed_after(self.db, commits):
                    self.db.purge(fields, batch_size=batch_size)
                assert self.db.check() == []
            assert {*self.db.purge(fields, batch_size=batch_size)} - {ROLLUP} == {*KEYS}
            assert elsewhere.check() == []
            self.mirror.check(elsewhere)
            for copy in self.laggards:
                copy.in_doubt.add(tenant)
            without = self.model.copy()
            assert without.purge(tenant).items() <= measured.items()
            if comes_back:
                elsewhere.copy_to(self.db, matching=fields)
                moved = self.model.copy()
                if moved.rollup == "building":  # It did not go along.
                    moved.set_rollup(None)
                self.model.remove(lambda n, r: r["tenant"] == tenant and moved.can_be_swept(n, r))
                self.resets += moved.sealed is not None
            else:
                self.model = without
        self.changes += 1

    @precondition(is_idle)
    @rule()
    def reopen(self):
        self.finish_held_scan()
        closed, self.db = self.db._router.backend, self.store.reopen()
        self.mirror.follow(closed, self.db)
        self.open_handles()

    @rule(is_on=st.sampled_from([True, True, True, False]), old_rows=st.booleans())
    def set_log(self, is_on, old_rows):
        self.db.set_log(KEPT if is_on else None, old_rows=old_rows)
        self.logs += not (is_on and self.has_log)
        self.has_log, self.changes = is_on, self.changes + 1
        if not is_on:
            self.readers = {}
        elif not self.readers:
            for tenant, limit in (None, 1000), (None, 2), ("a", 1), ("b", 5):
                self.start_a_reader(tenant, limit)

    @precondition(lambda self: self.has_log)
    @rule(tenant=st.none() | TENANTS, limit=st.integers(1, 8))
    def start_a_reader(self, tenant, limit):
        self.readers[Replica(self.db, tenant and {"tenant": tenant}, limit)] = self.model.now

    @precondition(lambda self: self.readers)
    @rule(data=st.data())
    def read_the_log(self, data):
        reader = data.draw(st.sampled_from(list(self.readers)))
        self.check_reader(reader)

    def check_reader(self, reader):
        """It may lose its place only if it has fallen further behind than the log is kept."""
        try:
            found = reader.catch_up(self.db)
        except lexkey.ChangesLostError:
            assert self.model.now - self.readers.pop(reader) > KEPT
            return
        self.readers[reader] = self.model.now
        for name in KEYS:
            rows = [self.program.row(name, row) for _, row in sorted(found.get(name, {}).items())]
            tenant = reader.matching and reader.matching["tenant"]
            expected = [row for row in self.model.live(name) if tenant in (None, row["tenant"])]
            assert [row for row in rows if self.model.is_live(name, row)] == expected

    def moment(self):
        time = self.model.now + timedelta(microseconds=len(self.moments))
        return Moment(time, self.model.copy(), dict(self.migrations), self.resets, self.logs)

    def new_copy(self, tenant, store, **options):
        copy = Copy(self.cleanup.enter_context(store).open(**options), tenant)
        copy.update(self.db, self.moment(), self.model.now)
        return copy

    @rule(tenant=st.none() | TENANTS)
    def start_a_lagging_copy(self, tenant):
        self.laggards[1:] = [self.new_copy(tenant, Store(":memory:"))]

    @rule(commits=COMMITS, job=st.sampled_from(["expire", "compact"]))
    def update_and_tidy_a_copy(self, commits, job):
        """With a log, neither job counts as a write to the copy."""
        for copy in self.followers:
            with killed_after(copy.db, commits):
                copy.follow(self.db)
            copy.update(self.db, self.moment(), self.model.now)
            if self.has_log:
                getattr(copy.db, job)()
                copy.check(self.model.now)

    @precondition(lambda self: self.moments and self.has_log)
    @rule(data=st.data())
    def go_to_a_past_moment(self, data):
        """It must get there unless a reset lies between, or it has fallen too far behind."""
        for copy in self.laggards:
            later = [each for each in self.moments if each.time >= copy.moment.time]
            moment = data.draw(st.sampled_from(later))
            is_kept = (
                self.model.now - copy.moment.model.now < KEPT and copy.moment.logs == self.logs
            )
            must_reach = is_kept and moment.resets == copy.moment.resets
            copy.go_to(self.db, moment, self.model.now, must_reach)
            if copy.moment is not moment:
                copy.update(self.db, self.moment(), self.model.now)

    @invariant()
    def holds_the_models_rows(self):
        for name in KEYS:
            assert self.program.scan(name, EVERYTHING, "list") == self.model.live(name)
        every_bucket = "readings", None, False
        assert self.program.buckets(*every_bucket) == self.model.buckets(*every_bucket)
        stored = {name: each.rows for name, each in self.db.usage().items() if name in KEYS}
        assert stored == {name: len(rows) for name, rows in self.model.rows.items()}
        assert self.db.check() == []
        self.mirror.check(self.db)
        for reader in list(self.readers)[::2][:2]:  # The others fall behind.
            self.check_reader(reader)
        moment = self.moment()
        for copy in self.followers * (len(self.moments) % 4 == 3):
            copy.update(self.db, moment, self.model.now)
        self.moments.append(moment)
