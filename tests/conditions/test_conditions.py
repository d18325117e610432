"""Conditions by themselves: what they accept, how they are stored, and the evaluator's twins."""

import math
import pickle
import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import reduce
from itertools import count
from operator import or_
from typing import Annotated, Literal

import msgspec
import pytest
from support.condition_model import random_condition, random_leaf
from support.fields import FIELDS, KINDS, Field

from lexkey import F32, U8, DecodeError, EncodeError, NaiveDatetime, SchemaError, UnixNanos, col
from lexkey.conditions import evaluator, kernel
from lexkey.conditions.kernel import pure_filters
from lexkey.conditions.predicates import Predicate, StoredCondition, fields_of, renamed, to_stored
from lexkey.keys.field import parse_key
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.description import describe
from lexkey.values.flat_row import FlatRow

BEYOND_KEYS = {
    "float": [math.nan],
    "F32": [math.nan, 0.10000000149011612],
    "int": [2**64 - 1],
    "Decimal": [Decimal("NaN"), Decimal("-Infinity"), Decimal("1.20")],
    "datetime": [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)],
    "timedelta": [timedelta.min, timedelta.max],
}
"""What a record can hold, though a key cannot."""


@pytest.fixture(params=[kernel, pure_filters], ids=["loaded", "pure"])
def twin(request, monkeypatch):
    for name in ("KeyTest", "ValueTest"):
        monkeypatch.setattr(evaluator, name, getattr(request.param, name))


def record_row(defaults=None, **annotations):
    types = {name: describe(each) for name, each in ({"id": int} | annotations).items()}
    return FlatRow("table 't'", KeyLayout("t", parse_key({"id": int})), types, defaults or {})


def assert_as_model(row, keys, values, rows, leaf, chance, conditions):
    for _ in range(conditions):
        model = random_condition(chance, leaf)
        stored = msgspec.json.encode(to_stored(model.build(), row))
        matches = Predicate(msgspec.json.decode(stored, type=StoredCondition), row)
        assert matches(keys, values) == [model.outcome(each) is True for each in rows], model


@pytest.mark.usefixtures("twin")
def test_every_type_of_key_field_compares_as_python_does():
    chance = random.Random(0)
    for field in FIELDS:
        for after in [{}] if field.last_only else [{}, {"z": U8}]:
            layout = KeyLayout("k", parse_key({"a": str, "x": field.annotation} | after))
            keys = layout.packer.pack_many(("a", x, *[255] * len(after)) for x in field.edges)
            row, rows = FlatRow("k", layout, describe(int), {}), [{"x": x} for x in field.edges]

            def leaf(field=field):
                return random_leaf(chance, "x", field, field.edges)

            assert_as_model(row, keys, [], rows, leaf, chance, 10)


@pytest.mark.usefixtures("twin")
@pytest.mark.parametrize("kind", KINDS)
def test_every_type_of_value_compares_as_python_does(kind):
    chance, field, annotation = random.Random(kind), Field(kind), KINDS[kind].annotation
    pool = [None, *KINDS[kind].edges, *BEYOND_KEYS.get(kind, [])]
    rows = [
        {"x": x, "items": chance.choice([None, *(chance.choices(pool, k=n) for n in range(4))])}
        for x in pool * 2
    ]
    values = [msgspec.msgpack.encode({"nested": [{"x": 1}], **each}) for each in rows]
    row = record_row(x=annotation | None, items=list[annotation | None] | None)

    def leaf(names=("x", "x", "items")):
        name = chance.choice(names)
        return random_leaf(chance, name, field, pool, is_list=name == "items")

    assert_as_model(row, values, values, rows, leaf, chance, 60)
    bare = FlatRow("k", KeyLayout("k", parse_key({"id": int})), describe(annotation | None), {})
    values, rows = list(map(msgspec.msgpack.encode, pool)), [{"value": x} for x in pool]
    assert_as_model(bare, values, values, rows, lambda: leaf(["value"]), chance, 20)


@pytest.mark.usefixtures("twin")
def test_a_row_that_lacks_an_added_field_has_its_default():
    row = record_row({"x": msgspec.msgpack.encode(7)}, x=int)
    values = [msgspec.msgpack.encode(each) for each in ({"id": 1}, {"id": 2, "x": 8})]
    assert Predicate(to_stored(col("x") == 7, row), row)(values, values) == [True, False]


@pytest.mark.usefixtures("twin")
def test_a_damaged_row_is_judged_or_refused_and_nothing_worse():
    noon = datetime(2025, 1, 1, 12, tzinfo=UTC)
    whole = {"id": 1, "map": {"a": [1.5]}, "n": 300, "at": noon, "tags": ["a", "b" * 40], "s": "é"}
    row = record_row(n=int, at=datetime, tags=list[str], s=str)
    key, value = row.keys.packer.pack(1), msgspec.msgpack.encode(whole)
    conditions = [col("id") == 1, col("n") > 5, col("at") <= noon, col("tags").contains("b" * 40)]
    refusals = 0
    for condition in (*conditions, col("s") != None, col("s") >= "é"):  # noqa: E711
        matches = Predicate(to_stored(condition, row), row)
        assert matches([key], [value]) == [True]
        for at in range(len(value)):
            for byte in (b"", *(bytes([n]) for n in b"\0\x8f\x9f\xbf\xc1\xc9\xcb\xd8\xdb\xdd\xdf")):
                try:
                    matches([key[:at] + byte], [value[:at] + byte + value[at + 1 :] * len(byte)])
                except DecodeError:
                    refusals += 1
    assert refusals > 1000


class Status(Enum):
    OPEN = "open"
    SHUT = "shut"


def test_equal_conditions_are_stored_alike():
    row = record_row(a=float, s=Status, at=datetime, d=Decimal)
    noon = datetime(2025, 1, 1, 12, tzinfo=UTC)
    one = (col("a") == 0) & col("s").is_in([Status.SHUT, "open"]) & (col("at") < noon)
    other = (col("at") < noon.astimezone(timezone(timedelta(hours=3)))) & ~~(
        col("s").is_in({"shut", Status.OPEN, "open"}) & (col("a") == -0.0)
    )
    assert msgspec.json.encode(to_stored(one, row)) == msgspec.json.encode(to_stored(other, row))
    assert to_stored(col("d") > Decimal("1.0"), row) == to_stored(col("d") > 1, row)
    assert to_stored(col("a") > 1, row) != to_stored(col("a") >= 1, row)
    assert pickle.loads(pickle.dumps(one)) == one


@pytest.mark.parametrize(
    ("narrow", "wide", "value"),
    [
        (U8, int | None, 5),
        (F32, float, 0.1),
        (Status, Literal["open", "shut", "new"], Status.OPEN),
        (Literal["a"], str, "a"),
        (NaiveDatetime, datetime, datetime(2025, 1, 1)),
        (Annotated[datetime, msgspec.Meta(tz=True)], datetime, datetime(2025, 1, 1, tzinfo=UTC)),
    ],
)
def test_a_stored_condition_survives_widening(narrow, wide, value):
    stored, row = to_stored(col("x") == value, record_row(x=narrow)), record_row(x=wide)
    assert stored == to_stored(col("x") == value, row)
    assert Predicate(stored, row)([b""], [msgspec.msgpack.encode({"x": value})]) == [True]


def test_renaming_gives_what_the_new_names_would():
    old = to_stored((col("a") > 1) | ~(col("b") == 2), record_row(a=int, b=int))
    assert fields_of(old) == {"a", "b"}
    assert renamed(old, {"a": "z"}) == to_stored(
        (col("z") > 1) | ~(col("b") == 2), record_row(z=int, b=int)
    )


@pytest.mark.parametrize(
    ("condition", "error", "message"),
    [
        (col("nope") == 1, SchemaError, "no field 'nope'; its fields are id, n"),
        (col("nope") == None, SchemaError, "no field 'nope'"),  # noqa: E711
        (col("n") > 256, EncodeError, "field 'n'"),
        (col("n") > 1.5, EncodeError, "field 'n'"),
        (col("n") == True, EncodeError, "field 'n'"),  # noqa: E712
        (col("n") == col("id"), EncodeError, "field 'n'"),
        (col("n").is_in([1, "2"]), EncodeError, "field 'n'"),
        (col("n").starts_with("1"), EncodeError, "text or bytes"),
        (col("n").contains(1), SchemaError, "list, set or tuple"),
        (col("either").contains("b"), SchemaError, "list, set or tuple"),
        (col("s") == "opne", EncodeError, "field 's'"),
        (col("s").starts_with(None), EncodeError, "field 's'"),
        (col("tags") == ["a"], SchemaError, "use contains"),
        (col("tags").contains(1), EncodeError, "field 'tags'"),
        (col("day") > datetime(2025, 1, 1), EncodeError, "field 'day'"),
        (col("wall") > datetime(2025, 1, 1, tzinfo=UTC), EncodeError, "without a time zone"),
        (col("nanos") > datetime(2025, 1, 1), EncodeError, "time zone"),
        (col("n"), EncodeError, "not a condition"),
        (True, EncodeError, "expected a condition"),
    ],
    ids=lambda value: repr(value) if not isinstance(value, str | type) else "",
)
def test_what_does_not_fit_is_refused(condition, error, message):
    times = {"day": date, "wall": NaiveDatetime, "nanos": UnixNanos}
    row = record_row(n=U8, s=Status, tags=list[str], either=list[str] | str, **times)
    with pytest.raises(error, match=message):
        to_stored(condition, row)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: (col("a") > 1) and (col("b") > 1),
        lambda: 1 < col("a") < 3,
        lambda: col("a") in [1, 2],
        lambda: col("a") == 1 & col("b") == 2,
        lambda: ~col("a"),
    ],
)
def test_python_syntax_that_would_drop_a_comparison_is_refused(mistake):
    with pytest.raises(TypeError, match=r"truth value|parentheses"):
        mistake()


def test_a_condition_past_a_limit_is_refused_as_it_is_built():
    def nested(depth):
        condition = col("id") == 0
        for level in range(depth):
            condition = condition & (col("id") < 9) if level % 2 else condition | (col("id") == 1)
        return condition

    row = record_row()
    keys = row.keys.packer.pack_many([0, 1000])
    widest = reduce(or_, (col("id") == n for n in range(1000)))
    for condition in (nested(32), widest):
        assert Predicate(to_stored(condition, row), row)(keys, []) == [True, False]
    with pytest.raises(EncodeError, match="at most 32 deep"):
        nested(33)
    with pytest.raises(EncodeError, match="at most 1,000 comparisons"):
        widest | (col("id") < 0)
    with pytest.raises(EncodeError, match="at most 1,000,000 values"):
        col("id").is_in(count())
    with pytest.raises(EncodeError, match="list of values"):
        col("id").is_in("abc")


@pytest.mark.usefixtures("twin")
def test_a_naive_time_is_not_compared_with_an_aware_one():
    row, naive = record_row(at=datetime), datetime(2025, 1, 1)
    values = [msgspec.msgpack.encode({"at": naive})]
    assert Predicate(to_stored(col("at") <= naive, row), row)(values, values) == [True]
    with pytest.raises(EncodeError, match="field 'at' holds 2025-01-01"):
        Predicate(to_stored(col("at") <= datetime.now(UTC), row), row)(values, values)
