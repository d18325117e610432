"""Reads, and the deletes and updates built on them, give the right rows or raise."""

import operator
import random
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from itertools import product
from typing import Literal

import pytest
from support.stores import require

import lexkey
from lexkey import DecodeError, Desc, EncodeError, Index, col
from lexkey.backends import Batch
from lexkey.backends.memory import MemoryBackend
from lexkey.query.kernel.range_reading import MAX_PLANS


@pytest.fixture
def pages(memory_db):
    pages = memory_db.keyspace("pages", key={"site": str, "path": str | None}, value=int)
    pages.put_many({("a", None): 0, ("a", ""): 1, ("a", "/"): 2, ("b", "/"): 3})
    return pages


async def coroutine(row):
    return False


def generator(row):
    yield False


async def async_generator(row):
    yield False


class AsyncCall:
    async def __call__(self, row):
        return False


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function",
    [
        coroutine,
        generator,
        async_generator,
        AsyncCall(),
        lambda row: coroutine(row),
        lambda row: async_generator(row),
        lambda row: (part == "z" for part in row[0]),
        lambda row: filter(None, []),
        lambda row: row[0][0].isupper,
        lambda row: Future(),
    ],
)
def test_a_condition_that_is_always_true_changes_nothing(pages, function):
    for use in (list, lexkey.Scan.delete, lambda scan: scan.update(value=9)):
        with pytest.raises(EncodeError, match="plain function"):
            use(pages.scan().where(function))
    assert list(pages.scan().iter_values()) == [0, 1, 2, 3]
    assert pages.scan().where(lambda row: row[0][1] and datetime.now()).delete() == 2


def test_an_update_takes_no_function(pages):
    for function in (coroutine, generator, abs):
        with pytest.raises(EncodeError):
            pages.scan().update(value=function)
    assert list(pages.scan().iter_values()) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "bound"),
    [*product(["lower", "upper"], [None, "", ()]), ("starts_with", None), ("starts_with", "")],
)
def test_a_missing_bound_is_read_but_deletes_and_updates_nothing(pages, name, bound):
    scan = pages.scan("a", **{name: bound})
    assert scan.count() > 0
    for change in (
        scan.delete,
        scan.where(col("value") >= 0).delete,
        lambda: scan.update(value=9),
        lambda: pages.delete_range("a", **{name: bound}),
    ):
        with pytest.raises(EncodeError, match=f"{name}=.*leave the argument out"):
            change()
    assert list(pages.scan().iter_values()) == [0, 1, 2, 3]


def test_the_ways_on_from_a_missing_bound(pages):
    with pytest.raises(EncodeError, match="!= None"):
        pages.scan().where(col("path").starts_with("") & (col("value") > 0)).delete()
    assert pages.scan().where(col("path") != None).update(value=9) == 3  # noqa: E711
    assert pages.scan("a", upper=(None,)).delete() == 1
    assert pages.scan("a", upper=("",)).delete() == 1
    pages.delete_range("a")
    assert list(pages.scan()) == [(("b", "/"), 9)]


ENDS = {"both": ("le", "le"), "left": ("le", "lt"), "right": ("lt", "le"), "neither": ("lt", "lt")}


def between(keys, lower, upper, inclusive):
    above, below = (getattr(operator, name) for name in ENDS[inclusive])
    return [k for k in keys if above(lower, k[: len(lower)]) and below(k[: len(upper)], upper)]


@pytest.mark.parametrize("kind", [float, lexkey.F32, Desc[float]])
def test_bounds_take_both_zeros_as_equal(memory_db, kind):
    grid, chance = memory_db.keyspace("grid", key={"x": kind, "y": kind}), random.Random(0)
    numbers = [-1.0, -0.0, 0.0, 1.0]
    for _ in range(150):
        grid.put_many((key, b"") for key in product(numbers, numbers))
        keys = list(grid.scan().iter_keys())
        lower, upper = (tuple(chance.choices(numbers, k=chance.randint(1, 2))) for _ in range(2))
        inclusive = chance.choice(list(ENDS))
        expected = between(keys, lower, upper, inclusive)
        assert repr(list(grid.scan((), lower, upper, inclusive=inclusive).iter_keys())) == repr(
            expected
        )
        grid.delete_range((), lower, upper, inclusive=inclusive)
        assert grid.scan().count() == len(keys) - len(expected)


NOW = datetime(2025, 1, 1, tzinfo=UTC)
WEST, EAST = timezone(timedelta(hours=-8)), timezone(timedelta(hours=8))
TIMES = NOW, datetime.min.replace(tzinfo=EAST), datetime.max.replace(tzinfo=WEST)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (datetime, TIMES),
        (Desc[datetime | None], TIMES),
        (lexkey.UnixNanos, TIMES),
        (lexkey.UnixNanos, (5, -(10**30), 10**30)),
        (timedelta, (timedelta(1), timedelta.min, timedelta.max)),
    ],
)
def test_a_bound_may_be_a_time_that_no_key_can_hold(memory_db, kind, values, packed):
    require("pyarrow")
    held, early, late = values
    rows = memory_db.keyspace("k", key={"at": kind, "n": int}, value=int, packed=packed)
    rows[held, 0] = 0
    memory_db.compact()
    for bound, is_above in [(early, False), (late, True)]:
        assert rows.scan(upper=bound).count() == rows.scan(upper=(bound,)).count() == is_above
        assert rows.scan(lower=bound).count() == (not is_above)
        for condition, found in [(col("at") <= bound, is_above), (col("at") > bound, not is_above)]:
            scan = rows.scan().where(condition)
            assert len(list(scan)) == scan.count() == scan.to_arrow().num_rows == found
    with pytest.raises(EncodeError):
        rows[late, 0] = 0


def test_long_chains_of_calls(pages):
    scan = pages.scan()
    for n in range(2000):
        scan = scan.latest("site").where(col("value") != -n - 1).where(bool)
    assert list(scan.iter_values()) == [2, 3]
    with pytest.raises(EncodeError, match="is_in"):
        for _ in range(10_000):
            scan = scan.where(bool)


@dataclass
class Order:
    id: int
    code: str
    status: Literal["new"]


@dataclass
class NewerOrder:
    id: int
    code: str
    status: Literal["new", "refunded"]


@pytest.mark.parametrize(
    "read",
    [
        lambda orders: list(orders.scan()),
        lambda orders: orders.scan().page(9),
        lambda orders: list(orders.scan().select("status")),
        lambda orders: orders.scan().where(bool).count(),
        lambda orders: list(orders.index("code").scan().iter_values()),
        lambda orders: orders.index("code").get("b"),
        lambda orders: orders[4711],
        lambda orders: orders.get_many([1, 2, 4711]),
    ],
)
def test_a_row_that_cannot_be_read_is_named(memory_db, read):
    orders = memory_db.table("t", Order, key="id", indexes={"code": Index("code", unique=True)})
    orders.put_many([Order(1, "a", "new"), Order(9000, "c", "new")])
    memory_db.table("t", NewerOrder, key="id").put(NewerOrder(4711, "b", "refunded"))
    with pytest.raises(DecodeError, match=r"refunded.*\(row \(4711,\)\)$"):
        read(orders)


@pytest.mark.parametrize(
    "use",
    [
        lambda scan: scan.to_arrow(),
        lambda scan: scan.where(col("status") == "new").count(),
        lambda scan: scan.update(code="z"),
    ],
)
def test_a_malformed_row_is_named_where_no_record_is_built(use):
    require("pyarrow")
    with lexkey.Database(backend := MemoryBackend()) as db:
        orders = db.table("t", Order, key="id")
        orders.put(Order(1, "a", "new"))
        key = lexkey.KeySchema({"name": str, "id": int}).pack(("t", 4711))
        backend.begin().commit(Batch(puts={key: b"\x83\xa2id\xc1"}))
        with pytest.raises(DecodeError, match=r"\(row \(4711,\)\)$"):
            use(orders.scan())


def test_one_plan_serves_every_value_and_plans_are_bounded(pages):
    plans = pages._resolver.latest.plans
    for value in range(4):
        assert pages.scan().where(col("value") >= value).count() == 4 - value
    assert len(plans) == 1
    condition = ~(col("value") == 1) | (col("site") == "b")
    for _ in range(MAX_PLANS + 1):
        condition &= (col("site") == "a") | (col("value") == 3)
        assert pages.scan().where(condition).count() == 3
    assert len(plans) < MAX_PLANS


def test_a_handle_has_its_name_and_a_scan_shows_its_selection_without_reading(memory_db, pages):
    scan = pages.scan("a", upper="/", reverse=True, limit=5).where(col("value") > 1, bool)
    scan = scan.latest("site").select("path")
    memory_db.close()
    assert pages.name == "pages"
    assert repr(scan) == (
        "<lexkey scan of keyspace 'pages', site = 'a', upper='/', where col('value') > 1, "
        "where bool, latest per site, in reverse, limit 5, select path>"
    )


@pytest.mark.parametrize("change", [lambda scan: scan.delete(), lambda scan: scan.update(value=9)])
def test_a_change_refuses_a_where_without_conditions(pages, change):
    filters, before = {}, list(pages.scan())
    for scan in (
        pages.scan().where(**filters),
        pages.scan("a").where(*[]).where(col("value") > 0).latest("site").select("path"),
        pages.scan().where(site="a").where(**filters),
    ):
        with pytest.raises(EncodeError, match="where with no conditions"):
            change(scan)
    assert list(pages.scan().where(**filters)) == before
    assert change(pages.scan()) == len(before)
