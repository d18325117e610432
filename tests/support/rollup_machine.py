"""Holds rollups against a plain model, which keeps rows and sealed buckets in dicts."""

import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import lexkey
from lexkey import Desc, EncodeError, col
from support.effort import examples
from support.packing import use_tiny_blocks

NEW_YORK = ZoneInfo("America/New_York")
CLOCK_CHANGES = [datetime(2026, 3, 8, 7, tzinfo=UTC), datetime(2026, 11, 1, 6, tzinfo=UTC)]
TICK, HOUR, RETENTION = timedelta(minutes=20), timedelta(hours=1), timedelta(hours=3)
RULES = {"hourly": (HOUR, 8 * HOUR), "daily": ("day", None), "odd": (1.5 * HOUR, None)}
"""Each rollup's `every` and `keep`. When the clocks go back, an odd bucket is in two pieces."""
MEASURES = {
    "n": col("value").count(),
    "total": col("value").sum(),
    "high": col("value").max(),
    "open": col("value").first(),
    "median": col("value").quantile(0.5),
}


def start_of(at, every):
    """The start of a time's bucket in New York."""
    wall = at.astimezone(NEW_YORK).replace(tzinfo=None, fold=0)
    midnight = wall.replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight if every == "day" else wall - (wall - midnight) % every
    early, late = (start.replace(tzinfo=NEW_YORK, fold=fold).astimezone(UTC) for fold in (0, 1))
    return late if early < late <= at else early


def measured(values):
    """The measures of a bucket's values, which are in order of time."""
    present = [value for value in values if value is not None]
    if not present:
        return {"n": 0} | dict.fromkeys(list(MEASURES)[1:])
    ranked, count = sorted(present), len(present)
    median = (ranked[(count - 1) // 2] + ranked[count // 2]) / 2
    return dict(zip(MEASURES, (count, sum(present), ranked[-1], present[0], median), strict=True))


class Model:
    def __init__(self, now):
        self.now, self.rows = now, {}
        self.sealed, self.horizons = {}, {}

    def is_sealed(self, name, at):
        return name in self.horizons and start_of(at, RULES[name][0]) < self.horizons[name]

    def buckets(self, name):
        groups = defaultdict(list)
        for (tenant, sensor, at), value in sorted(self.rows.items()):
            if not self.is_sealed(name, at):
                groups[tenant, sensor, start_of(at, RULES[name][0])].append(value)
        return self.sealed[name] | {key: measured(values) for key, values in groups.items()}

    def shown(self, name, descending):
        keep, sign = RULES[name][1], -1 if descending else 1
        found = sorted(
            self.buckets(name).items(), key=lambda b: (b[0][:2], sign * b[0][2].timestamp())
        )
        return [
            dict(zip(("tenant", "sensor", "at"), key, strict=True)) | measures
            for key, measures in found
            if keep is None or key[2] + keep > self.now
        ]

    def is_live(self, key):
        return key[2] + RETENTION > self.now

    def put(self, rows, on_conflict):
        late = {key for key in rows if any(self.is_sealed(name, key[2]) for name in self.sealed)}
        if late and on_conflict != "ignore":
            return "refused"
        taken = self.rows if on_conflict == "ignore" else ()
        skipped = late.union(taken)
        self.rows |= {key: value for key, value in rows.items() if key not in skipped}

    def delete(self, is_meant):
        self.rows = {key: value for key, value in self.rows.items() if not is_meant(key, value)}

    def sweep(self):
        for name in self.sealed:
            buckets = self.buckets(name)
            horizon = start_of(self.now - RETENTION + timedelta.resolution, RULES[name][0])
            self.horizons[name] = horizon = max(horizon, self.horizons.get(name, horizon))
            self.sealed[name] = {key: each for key, each in buckets.items() if key[2] < horizon}
        self.delete(
            lambda key, _: not self.is_live(key) and all(key[2] < h for h in self.horizons.values())
        )

    def purge(self, tenant):
        self.delete(lambda key, _: key[0] == tenant)
        for name, buckets in self.sealed.items():
            self.sealed[name] = {key: each for key, each in buckets.items() if key[0] != tenant}


TENANTS, SENSORS = st.sampled_from(["a", "ab"]), st.integers(0, 1)
AGES = st.integers(-3, 15) | st.integers(-3, 90)
VALUES = st.none() | st.integers(-9, 9) | st.integers(-9, 9)
PUTS = st.tuples(
    st.sampled_from(["put_many", "put_many", "put_arrow"]),
    st.lists(st.tuples(TENANTS, SENSORS, AGES, st.integers(1, 9), VALUES), min_size=1, max_size=4),
    st.sampled_from(["replace", "ignore"]),
)
CHANGES = st.one_of(
    PUTS,
    PUTS,
    st.tuples(st.sampled_from(["delete", "delete_range"]), TENANTS, SENSORS, AGES, AGES),
    st.tuples(st.sampled_from(["update", "delete_where"]), TENANTS, st.integers(-9, 9)),
)


def check_reads(rollup, expected, every_way):
    assert list(rollup.scan()) == expected
    if not every_way:
        return
    keys = [(row["tenant"], row["sensor"], row["at"]) for row in expected]
    assert rollup.scan().to_arrow().to_pylist() == expected
    assert (rollup.scan().count(), rollup.get_many(keys)) == (len(expected), expected)
    assert list(rollup.scan(reverse=True, limit=3)) == expected[::-1][:3]
    assert list(rollup.scan().where(col("n") > 1)) == [row for row in expected if row["n"] > 1]
    assert list(rollup.partitions()) == sorted({key[0] for key in keys})
    [total] = rollup.scan().aggregate(n=col("n").sum())["n"].to_pylist()
    assert (total or 0) == sum(row["n"] for row in expected)
    latest = {key[:2]: rollup[key] for key in sorted(keys, key=lambda key: key[2])[-8:]}
    found = {(row["tenant"], row["sensor"]): row for row in rollup.scan().latest(per="sensor")}
    assert found.keys() == {key[:2] for key in keys} and latest.items() <= found.items()
    paged, token = rollup.scan().page(5)
    while token:
        items, token = rollup.scan().page(5, token)
        paged += items
    assert paged == expected


class RollupMachine(RuleBasedStateMachine):
    def __init__(self, new_store):
        super().__init__()
        self.cleanup, self.model = ExitStack(), Model(CLOCK_CHANGES[0])
        patch = self.cleanup.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(time, "time_ns", lambda: int(self.model.now.timestamp()) * 10**9)
        patch.setattr("lexkey.jobs.steps.STEP_ROWS", 16)
        use_tiny_blocks(patch)
        self.store = self.cleanup.enter_context(new_store())
        self.db = self.store.open()
        self.follower = self.cleanup.enter_context(lexkey.open(":memory:"))

    def teardown(self):
        self.cleanup.close()

    @initialize(
        change=st.sampled_from(CLOCK_CHANGES),
        flags=st.tuples(*[st.booleans()] * 4),
        name=st.sampled_from(list(RULES)),
        first=PUTS,
    )
    def start(self, change, flags, name, first):
        self.model.now = change + HOUR
        self.descending, packed, self.is_table, has_log = flags
        self.db.set_log(1000 * HOUR if has_log else None)
        key = {"tenant": str, "sensor": int, "at": Desc[datetime] if self.descending else datetime}
        if self.is_table:
            record = msgspec.defstruct("Reading", [*key.items(), ("value", int | None)])
            self.db.table("readings", record, key=list(key), packed=packed)
        else:
            self.db.keyspace("readings", key=key, value=int | None, packed=packed)
        self.db["readings"].set_expiry("at", RETENTION)
        self.apply(self.db["readings"], first)
        self.declare(name)

    def time(self, age):
        return self.model.now - age * TICK

    def put(self, readings, verb, runs, on_conflict):
        rows = {
            (tenant, sensor, self.time(age + n)): value and value + n
            for tenant, sensor, age, count, value in runs
            for n in range(count)
        }
        flat = [
            dict(zip(("tenant", "sensor", "at", "value"), (*k, v), strict=True))
            for k, v in rows.items()
        ]
        outcome = None
        try:
            if verb == "put_arrow":
                import pyarrow as pa

                schema = readings.scan(limit=0).to_arrow().schema
                readings.put_arrow(pa.Table.from_pylist(flat, schema), on_conflict=on_conflict)
            else:
                readings.put_many(flat if self.is_table else rows, on_conflict=on_conflict)
        except EncodeError as error:
            at = flat[error.row]["at"]
            assert any(self.model.is_sealed(name, at) for name in self.model.sealed)
            outcome = "refused"
        assert outcome == self.model.put(rows, on_conflict)

    def apply(self, readings, change):
        model = self.model
        match change:
            case "delete", tenant, sensor, age, _:
                readings.delete(gone := (tenant, sensor, self.time(age)))
                model.delete(lambda key, _: key == gone)
            case "delete_range", tenant, sensor, *ages:
                low, high = sorted(map(self.time, ages))
                readings.delete_range((tenant, sensor), low, high)
                model.delete(lambda key, _: key[:2] == (tenant, sensor) and low <= key[2] <= high)
            case "delete_where" | "update" as verb, tenant, least:
                scan = readings.scan(tenant).where(col("value") >= least)
                meant = {
                    key
                    for key, value in model.rows.items()
                    if key[0] == tenant
                    and model.is_live(key)
                    and value is not None
                    and value >= least
                }
                if verb == "update":
                    assert scan.update(value=least) == len(meant)
                    model.rows |= dict.fromkeys(meant, least)
                else:
                    assert scan.delete() == len(meant)
                    model.delete(lambda key, _: key in meant)
            case _:
                self.put(readings, *change)

    def compare(self, through=lambda handle: handle, every_way=False, model=None):
        for name in (model := model or self.model).sealed:
            check_reads(through(self.db[name]), model.shown(name, self.descending), every_way)

    @rule(name=st.sampled_from(list(RULES)))
    def declare(self, name):
        every, keep = RULES[name]
        self.db["readings"].rollup(name, every, tz=NEW_YORK, keep=keep, **MEASURES)
        self.model.sealed.setdefault(name, {})

    @rule(changes=st.lists(CHANGES, min_size=1, max_size=3), every_way=st.booleans())
    def change(self, changes, every_way):
        for change in changes:
            self.apply(self.db["readings"], change)
        self.compare(every_way=every_way)

    @rule(changes=st.lists(CHANGES, max_size=3), begins=st.booleans(), fails=st.booleans())
    def transaction(self, changes, begins, fails):
        before = deepcopy(self.model)
        with (
            suppress(KeyboardInterrupt),
            self.db.begin() if begins else self.db.transaction() as tx,
        ):
            through = tx.__getitem__ if begins else lambda handle: handle
            for change in changes:
                self.apply(through(self.db["readings"]), change)
            self.compare(through, every_way=True)
            if fails:
                self.model = before
                raise KeyboardInterrupt

    @rule(change=CHANGES)
    def read_an_earlier_moment(self, change):
        before = deepcopy(self.model)
        with self.db.begin() as earlier:
            self.apply(self.db["readings"], change)
            self.compare(earlier.__getitem__, model=before)

    @rule(ticks=st.integers(0, 12) | st.just(75), sweeps=st.booleans())
    def wait(self, ticks, sweeps):
        self.model.now += ticks * TICK
        if sweeps:
            self.db.expire()
            self.model.sweep()
            assert self.db.usage()["readings"].rows == len(self.model.rows)

    @rule(tenant=TENANTS, batch_size=st.none() | st.just(3))
    def purge(self, tenant, batch_size):
        names = self.db.purge({"tenant": tenant}, batch_size=batch_size)
        assert names == sorted(["readings", *self.model.sealed])
        self.model.purge(tenant)

    @rule()
    def move_each_tenant(self):
        with lexkey.open(":memory:") as other:
            for tenant in ("ab", "a"):
                self.db.copy_to(other, matching={"tenant": tenant})
            self.compare(lambda handle: other[handle.name])
            assert list(other["readings"].scan()) == list(self.db["readings"].scan())
            assert other.check() == []

    @rule()
    def update_a_copy(self):
        self.db.copy_to(self.follower, update=True)
        self.compare(lambda handle: self.follower[handle.name])

    @rule(how=st.sampled_from(["reopen", "compact", "pack", "unpack"]))
    def look_after(self, how):
        if how == "reopen":
            self.db = self.store.reopen(read_only=True)
            self.compare(every_way=True)
            self.db = self.store.reopen()
        elif how == "compact":
            self.db.compact()
        else:
            self.db["readings"].set_packed(how == "pack")
        assert self.db.check() == []

    @invariant()
    def rollups_equal_the_model(self):
        with self.db.snapshot():
            self.compare()


def check_rollups(new_store, count, steps=20):
    settings = examples(count, stateful_step_count=steps)
    run_state_machine_as_test(lambda: RollupMachine(new_store), settings=settings)
