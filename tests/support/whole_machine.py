"""One state machine that mixes every feature, against `whole_model`."""

import time
from contextlib import ExitStack, suppress
from datetime import timedelta

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import lexkey
from support.copies import Copy, Moment
from support.mirror import Mirror
from support.packing import use_tiny_blocks
from support.replica import Replica
from support.stores import Store
from support.whole_model import KEYS, START, Model
from support.whole_program import INDEXES, Program, open_name

NAMES = st.sampled_from(list(KEYS))
TENANTS = st.sampled_from(["a", "ab", "b"])
SENSORS, TAGS, IDS = (
    st.sampled_from(["x", "y"]),
    st.sampled_from(["p", "q", "r"]),
    st.integers(0, 11),
)
TIMES = st.integers(-4, 7).map(lambda hours: START + timedelta(hours=hours))
EMAILS = st.sampled_from(["maß@x", "MASS@X", "b@x", "c@x", "d@x", "e@x"])
VALUES = st.integers(-3, 3).map(float)
PRIORITIES = st.none() | st.integers(0, 3)
FIELDS = {
    "readings": {"tenant": TENANTS, "sensor": SENSORS, "at": TIMES, "value": VALUES},
    "table": {
        "tenant": TENANTS,
        "id": IDS,
        "title": st.sampled_from(["", "hello"]),
        "status": st.sampled_from(["open", "closed"]),
        "priority": PRIORITIES,
        "tags": st.lists(TAGS, max_size=3),
        "email": st.none() | st.none() | EMAILS,
        "at": st.none() | TIMES,
    },
}
NEWER = {"status": st.sampled_from(["open", "closed", "held"]), "stars": st.integers(0, 5)}
KEPT = timedelta(minutes=61)
EVERYTHING = (None, (), None, False, False, None)


def _fields(name):
    return FIELDS["readings" if name == "readings" else "table"]


def _conditions(name):
    def leaves(field):
        values = _fields(name)[field]
        present = values.filter(lambda value: value is not None)
        if field == "tags":
            return st.tuples(st.just("contains"), st.just(field), TAGS)
        return st.one_of(
            st.tuples(st.sampled_from(["==", "!="]), st.just(field), values),
            st.tuples(st.sampled_from(["<", ">="]), st.just(field), present),
            st.tuples(st.just("in"), st.just(field), st.lists(present, max_size=3)),
        )

    leaf = st.one_of([leaves(field) for field in _fields(name) if field != "title"])
    pair = st.tuples(st.sampled_from(["and", "or"]), leaf, leaf)
    return leaf | pair | st.tuples(st.just("not"), leaf | pair)


CONDITIONS = {name: _conditions(name) for name in KEYS}


@st.composite
def queries(draw, name):
    index = draw(st.sampled_from([None, "tag", "open"])) if name == "tickets" else None
    partition = () if name == "log" else draw(st.just(()) | st.tuples(TENANTS))
    if index == "tag":
        partition = draw(st.tuples(TENANTS, TAGS))
    is_latest = name != "log" and index is None and draw(st.integers(0, 3)) == 0
    condition, limit = draw(st.none() | CONDITIONS[name]), draw(st.none() | st.integers(0, 5))
    return index, partition, condition, is_latest, draw(st.booleans()), limit


@st.composite
def calls(draw, widened):
    """`widened` are the tables that the newer class has opened."""
    name = draw(NAMES)
    fields = _fields(name)
    key = st.tuples(*(TIMES if field == "at" else fields[field] for field in KEYS[name]))
    verbs = ["put"] * 4 + ["scan"] * 3 + ["get", "delete", "update_where", "delete_where", "other"]
    verb = draw(st.sampled_from(verbs))
    if verb == "put":
        fields = fields | NEWER if name in widened and draw(st.booleans()) else fields
        rows = st.tuples(*fields.values()).map(lambda row: dict(zip(fields, row, strict=True)))
        choice = draw(st.sampled_from(["replace", "replace", "ignore", "error"]))
        return (
            verb,
            name,
            draw(st.lists(rows, min_size=1, max_size=draw(st.integers(1, 9)))),
            choice,
        )
    if verb == "scan":
        how = draw(st.sampled_from(["list", "pages", "arrow", "count", "aggregate"]))
        return verb, name, draw(queries(name)), how
    if verb == "update_where":
        changing = (
            ["value"] if name == "readings" else ["status", "tags", "email", "at", "priority"]
        )
        field = draw(st.sampled_from(changing))
        return verb, name, draw(queries(name)), {field: draw(fields[field])}
    if verb != "other":
        return verb, name, draw(queries(name) if verb == "delete_where" else key)
    *partition, upper = draw(key)
    others = [("delete_range", name, tuple(partition), upper), ("tenants", "readings")]
    return draw(st.sampled_from([*others, ("by_email", "tickets", draw(EMAILS))]))


def is_idle(machine):
    return machine.open_transaction is None


class WholeMachine(RuleBasedStateMachine):
    def __init__(self, new_store, new_copy_store=None):
        super().__init__()
        self.moments, self.resets, self.logs = [], 0, 0
        self.model, self.cleanup = Model(), ExitStack()
        patch = self.cleanup.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(time, "time_ns", self.clock)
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
        kinds = data.draw(st.permutations([None, data.draw(TENANTS)]))
        self.followers.append(self.new_copy(kinds[0], self.new_copy_store()))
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
        self.program.newest(name).set_expiry(*arguments, revive=revive)
        before, is_live = self.model.expiry[name], self.model.is_live
        if not revive and before is not None and (hours is None or hours > before):
            self.model.remove(lambda n, row: n == name and not is_live(n, row))
        self.resets += before is not None and (hours is None or hours > before)
        self.model.expiry[name] = hours
        self.changes += 1

    @precondition(is_idle)
    @rule()
    def pass_an_hour(self):
        self.model.now += timedelta(hours=1)

    @rule()
    def sweep(self):
        counts = self.model.remove(lambda name, row: not self.model.is_live(name, row))
        expiring = {name for name, after in self.model.expiry.items() if after is not None}
        assert self.db.expire() == {name: counts[name] for name in expiring}
        self.changes += 1

    @rule(name=st.sampled_from(["readings", "log"]), packed=st.booleans())
    def set_packed(self, name, packed):
        self.program.newest(name).set_packed(packed)
        self.changes += 1

    @rule(vacuums=st.booleans())
    def tidy(self, vacuums):
        self.db.vacuum() if vacuums and self.is_embedded else self.db.compact()

    @rule(name=st.sampled_from(["tickets", "log"]))
    def deploy_the_newer_class(self, name):
        self.widened.add(name)
        self.open_handles()
        self.changes += 1

    @rule(name=NAMES)
    def migrate(self, name):
        old = self.program.newest(name)
        self.migrations[name] += 1
        self.resets += 1
        self.open_handles()
        if name == "readings":
            rows = self.model.rows[name]
            self.model.rows[name] = {k: row | {"value": -row["value"]} for k, row in rows.items()}
        with pytest.raises(lexkey.SchemaError, match="migrated"):
            old.scan().first()
        self.changes += 1

    @rule(index=st.sampled_from(list(INDEXES)))
    def rebuild_an_index(self, index):
        self.program.newest("tickets").drop_index(index)
        self.open_handles()
        self.changes += 1

    @rule(tenant=TENANTS, batch_size=st.none() | st.integers(1, 4), comes_back=st.booleans())
    def move_a_tenant_away(self, tenant, batch_size, comes_back):
        fields = {"tenant": tenant}
        with lexkey.open(":memory:") as elsewhere:
            self.db.copy_to(elsewhere, matching=fields)
            measured = {name: each.rows for name, each in self.db.usage(matching=fields).items()}
            assert self.db.purge(fields, batch_size=batch_size) == sorted(KEYS)
            assert elsewhere.check() == []
            self.mirror.check(elsewhere)
            for copy in self.laggards:
                copy.in_doubt.add(tenant)
            without = self.model.copy()
            assert measured == without.remove(lambda _, row: row["tenant"] == tenant)
            if comes_back:
                elsewhere.copy_to(self.db, matching=fields)
                is_live = self.model.is_live
                self.model.remove(lambda n, row: row["tenant"] == tenant and not is_live(n, row))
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

    def new_copy(self, tenant, store):
        copy = Copy(self.cleanup.enter_context(store).open(), tenant)
        copy.update(self.db, self.moment(), self.model.now)
        return copy

    @rule(tenant=st.none() | TENANTS)
    def start_a_lagging_copy(self, tenant):
        self.laggards[1:] = [self.new_copy(tenant, Store(":memory:"))]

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
        stored = {name: each.rows for name, each in self.db.usage(names=list(KEYS)).items()}
        assert stored == {name: len(rows) for name, rows in self.model.rows.items()}
        assert self.db.check() == []
        self.mirror.check(self.db)
        for reader in list(self.readers)[::2][:2]:  # The others fall behind.
            self.check_reader(reader)
        moment = self.moment()
        for copy in self.followers * (len(self.moments) % 4 == 3):
            copy.update(self.db, moment, self.model.now)
        self.moments.append(moment)
