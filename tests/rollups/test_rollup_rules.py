"""What a rollup accepts and refuses, and how it follows its source's definition."""

import re
import time
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec
import pytest
from support.packing import stored_rows
from support.stores import require

import lexkey
from lexkey import EncodeError, Index, SchemaError, UniqueViolationError, col, rename_fields

require("pcodec")

START, HOUR, MINUTE = datetime(2026, 1, 1, tzinfo=UTC), timedelta(hours=1), timedelta(minutes=1)
TOTAL = {"total": col("value").sum()}


class Reading(msgspec.Struct):
    sensor: str
    at: datetime
    value: int
    site: str = "north"


@pytest.fixture(autouse=True)
def at_half_past_five(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: int((START + 5.5 * HOUR).timestamp()) * 10**9)


def readings_in(db, sensors=("boiler", "attic"), **options):
    """Six hours of three ones each, with an hourly rollup."""
    readings = db.table("readings", Reading, key=("sensor", "at"), **options)
    readings.put_many(Reading(s, START + n * 20 * MINUTE, 1) for s in sensors for n in range(18))
    return readings, readings.rollup("hourly", "hour", **TOTAL)


def swept(db, *arguments, **options):
    """The first three hours are sealed, and the fourth has partly expired."""
    readings, hourly = readings_in(db, *arguments, **options)
    readings.set_expiry("at", 2 * HOUR)
    db.expire()
    return readings, hourly


def totals(rollup, sensor="boiler"):
    return [row["total"] for row in rollup.scan(sensor)]


class Kind(Enum):
    COLD, HOT = "cold", "hot"


NANOS = int(START.timestamp()) * 10**9


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("series", "labels", "time_type", "times", "every"),
    [
        (float, [-0.0, 0.0, 1.5], datetime, [START + n * 7 * MINUTE for n in range(40)], "15min"),
        (UUID, [UUID(int=1)], lexkey.UnixNanos, [NANOS + n * 10**12 + 1 for n in range(40)], HOUR),
        (Kind, list(Kind), date, [date(1969, 12, 1) + n * 96 * HOUR for n in range(40)], "month"),
        (
            lexkey.Desc[str | None],
            [None, "", "a"],
            lexkey.Desc[lexkey.NaiveDatetime],
            [datetime(1, 1, 1) + n * 1000 * HOUR for n in range(40)],
            "year",
        ),
        (Decimal, [Decimal("1.50")], lexkey.Desc[date], [date.max, date(2026, 1, 1)], "week"),
    ],
)
def test_each_series_of_any_key_equals_its_aggregate(
    memory_db, packed, series, labels, time_type, times, every
):
    source = memory_db.keyspace("k", key={"s": series, "t": time_type}, value=float, packed=packed)
    measures = {"mean": col("value").mean(), "std": col("value").std(), "end": col("t").max()}
    rows = [((s, t), n * (1.0 + m)) for m, s in enumerate(labels) for n, t in enumerate(times)]
    source.put_many(rows[::2])
    rollup = source.rollup("r", every, **measures)
    for row in rows[1::2]:
        source.put(*row)
    for label in labels:
        expected = source.scan((label,)).aggregate(col("t").bucket(every), **measures)
        found = rollup.scan((getattr(label, "value", label),)).select("t", *measures).to_arrow()
        assert found.sort_by("t").cast(expected.schema).equals(expected)
    assert memory_db.check() == []


@pytest.mark.parametrize(
    "values",
    [
        [Decimal("0.10"), Decimal("0.25")],
        [HOUR, MINUTE],
        [True, True],
        [2**62, -5],
        [1.5, float("inf")],
    ],
)
def test_a_measure_has_the_value_that_aggregate_gives(memory_db, values):
    source = memory_db.keyspace("k", key={"at": datetime}, value=type(values[0]))
    functions = ["count", "sum", "mean", "min", "max", "first", "last"]
    measures = {name: getattr(col("value"), name)() for name in functions}
    rollup = source.rollup("r", "day", **measures)
    source.put_many((START + n * HOUR, value) for n, value in enumerate(values))
    expected = source.scan().aggregate(col("at").bucket("day"), **measures).to_pylist()
    assert list(rollup.scan()) == expected
    memory_db.compact()
    assert (list(rollup.scan()), memory_db.check()) == (expected, [])


@pytest.mark.parametrize(
    ("type_", "value"),
    [(list[int], [1]), (Any, {"a": [1.5]}), (int | str, "a"), (bytes, b"a"), (UUID, UUID(int=3))],
)
def test_any_type_has_a_last_value_and_only_numbers_a_sum(memory_db, type_, value):
    source = memory_db.keyspace("k", key={"at": datetime}, value=type_)
    source.put(START, value)
    assert source.rollup("r", "day", end=col("value").last())[START]["end"] == value
    with pytest.raises(EncodeError, match="only numbers"):
        source.rollup("s", "day", **TOTAL)


def test_a_sum_that_overflows_fails_its_reads_and_no_write(memory_db):
    source = memory_db.keyspace("k", key={"at": datetime}, value=int)
    rollup = source.rollup("r", "hour", **TOTAL)
    source.put_many((START + n * 10 * MINUTE, 2**62 if n < 6 else 1) for n in range(30))
    with pytest.raises(EncodeError, match="total"):
        rollup.get(START)
    assert rollup[START + HOUR]["total"] == 6
    assert len(stored_rows(memory_db, b"r\2")) == 2
    source.set_expiry("at", HOUR)
    with pytest.raises(EncodeError, match="total"):
        memory_db.expire()
    source.put_many((START + n * 10 * MINUTE, 2) for n in range(30))
    memory_db.expire()
    assert [row["total"] for row in rollup.scan()] == [12] * 5


def test_reopening_only_reads_and_another_rule_is_refused(disk_store):
    readings_in(disk_store.open())[1].set_expiry("at", 3 * HOUR)
    db = disk_store.reopen(read_only=True)
    assert totals(db["readings"].rollup("hourly", HOUR, tz=UTC, **TOTAL)) == [3] * 3
    assert db.describe("readings").rollups == ("hourly",)
    assert db.describe("hourly").rollup == "total=sum(value) of 'readings' every 1:00:00"
    for name, every in [("hourly", "day"), ("readings", "hour")]:
        with pytest.raises(SchemaError, match=r"exists already.*another name"):
            db["readings"].rollup(name, every, **TOTAL)


def test_a_longer_keep_asks_whether_buckets_come_back(memory_db):
    readings, _ = readings_in(memory_db)
    hourly = readings.rollup("hourly", "hour", keep=2 * HOUR, **TOTAL)
    memory_db.expire()
    with pytest.raises(SchemaError, match="revive=True"):
        readings.rollup("hourly", "hour", keep=9 * HOUR, **TOTAL)
    hourly.set_expiry("at", 9 * HOUR, revive=True)
    assert totals(hourly) == [3] * 6


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "needs a measure"),
        ({"total": 3}, "must be a measure"),
        ({"at": col("value").sum()}, "is a key field"),
        ({"total": col("site").sum()}, "only numbers"),
        ({"total": col("valeu").sum()}, "valeu"),
        ({**TOTAL, "keep": 7}, "keep is a timedelta"),
        ({**TOTAL, "tz": timezone(2 * HOUR)}, "names look like"),
    ],
)
def test_bad_arguments_leave_no_rollup(memory_db, arguments, problem):
    readings = memory_db.table("readings", Reading, key=("sensor", "at"))
    with pytest.raises((EncodeError, SchemaError), match=problem):
        readings.rollup("hourly", "hour", **arguments)
    assert list(memory_db.usage()) == ["readings"]


def test_what_cannot_be_a_source(memory_db):
    _, hourly = readings_in(memory_db)
    with pytest.raises(SchemaError, match="holds the rows themselves"):
        hourly.rollup("daily", "day", total=col("total").sum())
    with pytest.raises(SchemaError, match="ends with a time"):
        memory_db.keyspace("k", key={"at": datetime, "n": int}, value=int).rollup(
            "r", HOUR, **TOTAL
        )
    ends = memory_db.keyspace("ends", key={"at": datetime}, value=datetime)
    ends.rollup("r", HOUR, n=col("value").count())
    with pytest.raises(SchemaError, match="must expire by 'at'"):
        ends.set_expiry("value", HOUR)
    ends.set_expiry("at", HOUR)


@pytest.mark.parametrize("packed", [False, True])
def test_a_rollup_is_read_only(memory_db, packed):
    _, hourly = readings_in(memory_db, packed=packed)
    row = hourly["boiler", START]
    wider = msgspec.defstruct("Hour", [*((n, type(v)) for n, v in row.items()), ("note", str, "")])
    for change in [
        lambda: hourly.put(row),
        lambda: hourly.put_arrow(hourly.scan().to_arrow()),
        lambda: hourly.delete(("boiler", START)),
        lambda: hourly.delete_range("boiler"),
        lambda: hourly.scan().update(total=0),
        lambda: hourly.scan().where(total=3).delete(),
        lambda: hourly.drop_field("total"),
        lambda: memory_db.table("hourly", wider, key=("sensor", "at")),
        lambda: memory_db.table("hourly", wider, key=("sensor", "at"), migrations=[dict]),
        lambda: memory_db.purge({"sensor": "boiler"}, names=["hourly"]),
    ]:
        with pytest.raises(SchemaError, match="is a rollup"):
            change()
    assert totals(hourly) == [3] * 6


def test_a_sealed_bucket_refuses_rows_and_ignores_deletes(db):
    readings, hourly = swept(db)
    assert db.usage()["readings"].rows == 18
    rows = [Reading("boiler", START + hours * HOUR + MINUTE, 10) for hours in (3, 2)]
    with pytest.raises(EncodeError, match=r"'boiler'.*too late.*'hourly'.*ignore") as refusal:
        readings.put_many(rows)
    assert (refusal.value.row, refusal.value.field, totals(hourly)) == (1, "at", [3] * 6)
    readings.put_many(rows, on_conflict="ignore")
    assert totals(hourly) == [3, 3, 3, 13, 3, 3]
    readings.delete_range("boiler")
    assert (totals(hourly), db.check()) == ([3, 3, 3], [])


@pytest.mark.parametrize("packed", [False, True])
def test_an_expired_row_keeps_its_key_while_it_counts_in_a_rollup(db, packed):
    readings, hourly = swept(db, packed=packed)
    again = [Reading("boiler", START + 3 * HOUR, 10)]
    assert readings.get(("boiler", START + 3 * HOUR)) is None
    readings.put_many(again, on_conflict="ignore")
    with pytest.raises(UniqueViolationError, match=r"expired row.*still counts in a rollup"):
        readings.put_many(again, on_conflict="error")
    assert totals(hourly) == [3] * 6
    readings.put_many(again)
    assert totals(hourly) == [3, 3, 3, 12, 3, 3]


def test_a_late_row_is_told_the_time_from_which_corrections_are_stored(memory_db):
    readings, hourly = readings_in(memory_db)
    readings.rollup("two_hourly", "2h", **TOTAL)
    readings.set_expiry("at", 2 * HOUR)
    memory_db.expire()
    rows = [Reading("boiler", START + hours * HOUR, 10) for hours in range(6)]
    with pytest.raises(EncodeError, match=r"ignore.*also skips corrections") as refusal:
        readings.put_many(rows)
    [time] = re.findall(r"Leave out the rows before (\S+),", str(refusal.value))
    readings.put_many(row for row in rows if row.at >= datetime.fromisoformat(time))
    assert totals(hourly) == [3, 3, 3, 12, 12, 12]


def test_a_seal_since_begin_is_a_conflict_and_another_writer_is_not(memory_db):
    readings, hourly = readings_in(memory_db)
    readings.set_expiry("at", 2 * HOUR)
    with memory_db.begin() as tx:
        tx[readings].put(Reading("boiler", START + MINUTE, 10))
        readings.put(Reading("boiler", START + 2 * MINUTE, 100))
    with pytest.raises(lexkey.ConflictError, match="sealed"), memory_db.begin() as tx:
        tx[readings].put(Reading("boiler", START + 3 * MINUTE, 1000))
        memory_db.expire()
    with pytest.raises(lexkey.ConflictError), memory_db.begin() as tx:
        tx[readings].put(Reading("attic", START + 5 * HOUR, totals(tx[hourly])[-1]))
        readings.put(Reading("boiler", START + 5 * HOUR, 2))
    assert totals(hourly) == [113, 3, 3, 3, 3, 4]


def test_a_delete_that_looks_like_retention_is_refused(memory_db):
    older = memory_db.table("readings", Reading, key=("sensor", "at"), indexes={"at": Index("at")})
    _, hourly = readings_in(memory_db)
    cutoff = START + HOUR
    for delete in [
        lambda: older.delete_range("boiler", upper=cutoff),
        older.scan("boiler", upper=cutoff).delete,
        older.scan().where(col("at") < cutoff).delete,
        older.scan().where(~(col("at") > cutoff), sensor="boiler").delete,
        older.index("at").scan(upper=cutoff).delete,
    ]:
        with pytest.raises(SchemaError, match=r"set_expiry\('at'.*lower bound"):
            delete()
    older.delete_range("boiler", START, cutoff)
    older.scan("boiler", lower=START + 2 * HOUR).where(col("at") < START + 3 * HOUR).delete()
    older.scan().where(at=START + 5 * HOUR).delete()
    assert totals(hourly) == [2, 3, 3, 2]


def test_a_unique_index_does_not_sweep_a_row_that_still_counts(memory_db):
    indexes = {"value": Index("value", unique=True)}
    readings = memory_db.table("readings", Reading, key=("sensor", "at"), indexes=indexes)
    hourly = readings.rollup("hourly", "hour", **TOTAL)
    readings.set_expiry("at", 2 * HOUR)
    readings.put(Reading("boiler", START, 7))
    again = Reading("boiler", START + 5 * HOUR, 7)
    with pytest.raises(EncodeError, match="until a sweep has taken it") as refusal:
        readings.put_many([Reading("attic", START + 5 * HOUR, 8), again])
    assert (refusal.value.row, refusal.value.field) == (1, "value")
    memory_db.expire()
    readings.put(again)
    assert totals(hourly) == [7, 7]


def test_rows_of_an_open_bucket_cannot_be_kept_from_coming_back(memory_db):
    readings, hourly = swept(memory_db)
    with pytest.raises(SchemaError, match=r"revive=True.*a rollup needs them"):
        readings.set_expiry("at", 9 * HOUR, revive=False)
    readings.set_expiry("at", 9 * HOUR, revive=True)
    assert (totals(hourly), readings.scan("boiler").count()) == ([3] * 6, 9)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_purge_leaves_no_byte_of_a_series(memory_db, packed, batch_size):
    readings, hourly = swept(memory_db, packed=packed)
    readings.put(Reading("boiler", START + 9 * HOUR, 1))
    assert memory_db.usage(matching={"sensor": "boiler"})["hourly"].rows == 7
    memory_db.purge({"sensor": "boiler"}, names=["readings"], batch_size=batch_size)
    assert not [pair for pair in stored_rows(memory_db).items() if b"boiler" in b"".join(pair)]
    assert totals(hourly, "attic") == [3] * 6


def test_a_purge_by_a_field_that_sealed_buckets_lack_asks_what_is_meant(memory_db):
    _, hourly = swept(memory_db)
    with pytest.raises(SchemaError, match=r"sealed buckets.*names=\['readings'\]"):
        memory_db.purge({"site": "north"})
    assert memory_db.purge({"site": "north"}, names=["readings"]) == ["readings"]
    assert totals(hourly) == [3] * 3


def test_a_tenant_moves_into_a_store_that_has_sealed_less_or_more(memory_db, store_on):
    readings, hourly = swept(memory_db)
    other = store_on("memory").open()
    theirs, _ = readings_in(other, ["cellar"])
    with pytest.raises(SchemaError, match="declare the same"):
        memory_db.copy_to(other, matching={"sensor": "boiler"})
    theirs.set_expiry("at", 2 * HOUR)
    memory_db.copy_to(other, matching={"sensor": "boiler"})
    assert totals(other["hourly"]) == totals(other["hourly"], "cellar") == [3] * 6
    with pytest.raises(UniqueViolationError):
        memory_db.copy_to(other, matching={"sensor": "boiler"})
    for handle in (theirs, readings):
        handle.set_expiry("at", HOUR)
    other.expire()
    for on_conflict, sensor in [("error", "attic"), ("ignore", "attic"), ("replace", "boiler")]:
        memory_db.copy_to(other, matching={"sensor": sensor}, on_conflict=on_conflict)
        assert totals(other["hourly"], sensor) == totals(hourly, sensor)
    assert other.check() == []


@pytest.mark.parametrize("packed", [False, True])
def test_renames_carry_over(db, packed):
    swept(db, packed=packed)[1].set_expiry("at", 5 * HOUR)
    renamed = msgspec.defstruct("R", [("id", str), ("t", datetime), ("v", int), ("site", str)])
    renames = [rename_fields(sensor="id", at="t", value="v")]
    readings = db.table("readings", renamed, key=("id", "t"), migrations=renames)
    readings.put(renamed("boiler", START + 5 * HOUR, 10, ""))
    hourly = readings.rollup("hourly", "hour", total=col("v").sum())
    assert hourly.scan("boiler").first() == {"id": "boiler", "t": START + HOUR, "total": 3}
    assert (totals(hourly), db.check()) == ([3, 3, 3, 3, 12], [])


def test_a_wider_type_carries_over(memory_db):
    _, hourly = swept(memory_db)
    fields = [("sensor", str), ("at", datetime), ("value", int | None), ("site", str)]
    wider = msgspec.defstruct("Wider", fields)
    readings = memory_db.table("readings", wider, key=("sensor", "at"))
    readings.put(wider("boiler", START + 5 * HOUR, None, ""))
    assert (totals(hourly), memory_db.check()) == ([3, 3, 3, 3, 3, 2], [])


def test_other_changes_wait_until_the_rollup_is_dropped(db):
    readings_in(db)
    changes = [
        lambda: db.table("readings", Reading, key=("sensor", "at"), migrations=[dict]),
        lambda: db["readings"].drop_field("value"),
        lambda: db.drop("readings"),
    ]
    for change in changes:
        with pytest.raises(SchemaError, match=r"rollups?.*'hourly'"):
            change()
    assert totals(db["hourly"]) == [3] * 6
    db.drop("hourly")
    assert (db.describe("readings").rollups, db.check()) == ((), [])
    for change in changes:
        change()


def test_a_migration_that_changes_the_key_leaves_both_as_they_were(memory_db):
    readings_in(memory_db)
    renamed = msgspec.defstruct(
        "R", [("sensor", str), ("at", datetime), ("value", int), ("s", str)]
    )
    with pytest.raises(SchemaError, match="has the rollup 'hourly'"):
        key = ("s", "sensor", "at")
        memory_db.table("readings", renamed, key=key, migrations=[rename_fields(site="s")])
    assert (totals(memory_db["hourly"]), memory_db.check()) == ([3] * 6, [])


def test_check_finds_a_bucket_that_is_wrong_missing_or_left_over(memory_db):
    readings_in(memory_db)
    first, second, *_ = rows = stored_rows(memory_db, b"hourly\0")

    def damage(transaction):
        transaction.put_many({first: rows[first][:-1] + b"\4"}, "")
        transaction.delete_many([second, *list(stored_rows(memory_db, b"readings\0"))[-3:]])

    memory_db._router.write(damage)
    verdicts = [problem.split()[-1] for problem in memory_db.check()]
    assert verdicts == ["missing", "wrong", "wrong"]


def test_a_rollup_whose_definition_is_damaged_can_be_dropped(memory_db):
    readings, _ = readings_in(memory_db)
    memory_db._router.write(lambda each: each.put_many({b"\0lexkey\0name\0hourly": b"{"}, ""))
    with pytest.raises(lexkey.CorruptionError, match="'hourly'"):
        readings.put(Reading("boiler", START, 2))
    memory_db.drop("hourly")
    readings.put(Reading("boiler", START, 2))
    assert memory_db.check() == []


def test_a_stream_leaves_few_buckets_to_compute(memory_db):
    readings, _ = readings_in(memory_db)
    for minutes in range(0, 3000, 25):
        readings.put(Reading("boiler", START + minutes * MINUTE, 1))
        assert len(stored_rows(memory_db, b"hourly\2")) <= 2
    memory_db.compact()
    assert stored_rows(memory_db, b"hourly\2") == {}


def test_the_log_has_only_the_rows_of_the_source(memory_db):
    memory_db.set_log(HOUR)
    position = memory_db.log_position()
    swept(memory_db)
    memory_db.purge({"sensor": "boiler"})
    assert {change.name for change in memory_db.changes(position).items} == {"readings"}
