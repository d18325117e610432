"""Aggregates of batches, in any encoding and cut anywhere, against plain Python."""

import math
import statistics
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.stores import require

from lexkey.conditions.measures import Bucket, Measure

pa = require("pyarrow")
pc = require("pyarrow.compute")

from lexkey.aggregate import Aggregation, aggregation  # noqa: E402
from lexkey.arrow.mapping import column_type  # noqa: E402
from lexkey.values.description import describe  # noqa: E402

from lexkey import F32, I8, U64  # noqa: E402  # isort: skip

# Floats whose sums are exact in any order.
FLOATS = [0.0, -0.0, 1.5, -2.25, 1024.0, math.inf, -math.inf, math.nan, -math.nan]
VALUES = {
    bool: [False, True],
    I8: [-128, 0, 127],
    int: [-(2**63), -1, 0, 7, 2**63 - 1],
    U64: [0, 1, 2**63, 2**64 - 1],
    float: FLOATS,
    F32: FLOATS,
    Decimal: [*map(Decimal, ["1.0", "1.00", "-0", "0", "9", "10", "1E+30", "-1E-30"])],
    str: ["", "a", "a\0", "b", "é", "\U0001f600", "\uffff"],
    bytes: [b"", b"\0", b"\xff"],
    UUID: [UUID(int=0), UUID(int=1), UUID(int=2**127)],
    date: [date.min, date(1969, 12, 31), date.max],
    datetime: [datetime(1969, 12, 31, tzinfo=UTC), datetime(2024, 1, 1, tzinfo=UTC)],
}
NUMBERS = [bool, I8, int, U64, float, F32, Decimal]
ORDERED = ["count", "min", "max", "first", "last"]


def rank(value):
    """Sorts None after NaN after the rest, and is equal for the values of one group."""
    return (2, 0) if value is None else (1, 0) if value != value else (0, value)


def model(function, values):
    values = [value for value in values if value is not None]
    if function == "count" or not values:
        return len(values) if function == "count" else None
    if function in ("sum", "mean"):
        total = sum(values) if isinstance(values[0], float) else sum(map(Fraction, values))
        return (
            total if function == "sum" else pytest.approx(float(total / len(values)), nan_ok=True)
        )
    if function == "std":
        floats = [*map(float, values)]
        if len(floats) == 1 or not all(map(math.isfinite, floats)):
            return None if len(floats) == 1 else pytest.approx(math.nan, nan_ok=True)
        return pytest.approx(statistics.stdev(floats))
    if function == "quantile":
        floats, (place, quarters) = sorted(map(float, values), key=rank), divmod(len(values) - 1, 4)
        nearest = [floats[place]] * (4 - quarters) + floats[place + 1 : place + 2] * quarters
        return pytest.approx(sum(nearest) / 4, nan_ok=True)
    ends = {"min": min(values, key=rank), "max": max(values, key=rank)}
    return (ends | {"first": values[0], "last": values[-1]})[function]


def encodings(column):
    """Packed rows give strings as they are or with a dictionary, which may repeat them."""
    strings = getattr(column, "storage", column)
    if pa.types.is_primitive(strings.type):
        return [column]
    encoded = pc.dictionary_encode(strings)
    twice = pa.concat_arrays([encoded.dictionary] * 2)
    return [column, encoded, pa.DictionaryArray.from_arrays(encoded.indices, twice)]


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(aggregation, "STEP_ROWS", 24)


@given(st.data())
@examples(150)
def test_any_groups_and_measures_equal_the_model(small_steps, data):
    draw = data.draw
    kinds = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=3))
    *key_kinds, measured = kinds
    random = draw(st.randoms(use_true_random=True))
    rows, longest_run = [], draw(st.sampled_from([1, 20]))
    for _ in range(draw(st.integers(0, 30))):
        key = [random.choice([None, *VALUES[kind]]) for kind in key_kinds]
        choices = random.sample([None, *VALUES[measured]], 2)
        rows += [(*key, random.choice(choices)) for _ in range(random.randint(1, longest_run))]
    if draw(st.booleans()):  # As a scan in key order has them.
        rows = [row for row in rows if all(rank(value)[0] == 0 for value in row[:-1])]
        rows.sort(key=lambda row: row[:-1])

    names = [*"ab"[: len(key_kinds)], "value"]
    types = [column_type(describe(kind | None)) for kind in kinds]
    schema = pa.schema([kind.arrow_field(name) for name, kind in zip(names, types, strict=True)])
    columns = [kind.build([row[place] for row in rows]) for place, kind in enumerate(types)]
    cuts = sorted(random.choices(range(len(rows) + 1), k=random.randint(0, 8)))
    batches = [
        pa.record_batch([random.choice(encodings(each))[start:end] for each in columns], names)
        for start, end in pairwise([0, *cuts, len(rows)])
    ]

    functions = ORDERED + ["sum", "mean", "std", "quantile"] * (measured in NUMBERS)
    measures = {function: Measure("value", function, 0.25) for function in functions}
    found = Aggregation(names[:-1], measures).run(schema, batches)
    found.validate(full=True)

    groups = {} if key_kinds else {(): []}
    for *key, value in rows:
        groups.setdefault(tuple(map(rank, key)), []).append(value)
    assert found.column_names == [*names[:-1], *functions]
    assert [tuple(rank(row[name]) for name in names[:-1]) for row in found.to_pylist()] == sorted(
        groups
    )
    for function in functions:
        expected = [model(function, groups[key]) for key in sorted(groups)]
        values = found[function].to_pylist()
        if function in ("mean", "std", "quantile"):
            assert values == expected
        else:
            assert [*map(rank, values)] == [*map(rank, expected)]
    if measured is not Decimal:
        assert found["first"].type == found["min"].type == schema.field("value").type


def starts_by_watching_the_clock(zone, every, instants):
    """A bucket starts at each of the `instants` at which the clock reaches or jumps over a mark."""

    def mark(wall):
        if isinstance(every, timedelta):
            return wall - (wall - datetime(2000, 1, 3)) % every
        day = wall.date()
        monday = day - timedelta(day.weekday())
        return {"day": day, "week": monday, "month": (day.year, day.month)}[every]

    start = last_mark = None
    for instant in instants:
        wall = instant.astimezone(zone).replace(tzinfo=None)
        is_repeated = mark(wall) == wall and every < timedelta(days=1)
        if mark(wall) != last_mark or is_repeated:
            start, last_mark = instant, mark(wall)
        yield start


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", date(2013, 3, 10)),
        ("America/New_York", date(2013, 11, 3)),
        ("America/New_York", date(1967, 10, 29)),
        ("America/New_York", date(2100, 3, 14)),
        ("America/Sao_Paulo", date(2017, 10, 15)),  # no midnight
        ("America/Havana", date(2020, 11, 1)),  # two midnights
        ("Australia/Lord_Howe", date(2023, 10, 1)),  # half an hour forward
        ("Pacific/Apia", date(2011, 12, 30)),  # no such day
        (timezone(timedelta(hours=5, minutes=45)), date(1970, 1, 1)),
    ],
    ids=str,
)
def test_buckets_follow_the_clocks(zone, day):
    clocks = ZoneInfo(zone) if isinstance(zone, str) else zone
    first = datetime(day.year, day.month, day.day, tzinfo=UTC) - timedelta(days=35)
    instants = [first + timedelta(minutes=15) * step for step in range(96 * 38)]
    tested = 96 * 32
    for every in [*(timedelta(hours=n) for n in (0.5, 1, 2, 6, 24, 48)), "day", "week", "month"]:
        seen = instants if isinstance(every, str) else instants[tested - 96 * 3 :]
        expected = list(starts_by_watching_the_clock(clocks, every, seen))[tested - len(instants) :]
        for unit in ("us", "ns"):
            times = pa.array(instants[tested:], pa.timestamp(unit, "UTC"))
            batch = pa.record_batch({"row": range(len(times)), "at": times})
            found = Aggregation(["row", Bucket("at", every, zone)], {}).run(batch.schema, [batch])
            assert found["at"].cast(pa.timestamp("us", "UTC")).to_pylist() == expected, every


def test_memory_grows_with_the_groups_and_not_the_rows():
    def batches(count):
        for _ in range(count):
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch({"group": pc.add(groups, 0)})

    groups = pa.array([number % 10_000 for number in range(70_000)])
    counting = Aggregation(["group"], {"rows": Measure("group", "count")})
    held = []
    found = counting.run(pa.schema({"group": pa.int64()}), batches(60))
    assert found["rows"].to_pylist() == [7 * 60] * 10_000
    assert max(held[30:]) < max(held[:15]) + 100_000
