"""What `where`, `latest`, `select`, `update` and `delete` promise. The models check which rows."""

import inspect
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum

import msgspec
import pytest
from support.concurrency import finish, race, start_python
from support.orders import INDEXES, Order, ids
from support.selection_model import all_pages
from support.stores import require

from lexkey import (
    ConflictError,
    DecodeError,
    EncodeError,
    Index,
    SchemaError,
    TransactionError,
    UniqueViolationError,
    col,
    rename_fields,
)

START = datetime(2025, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


class Status(Enum):
    OPEN = "open"
    SHUT = "shut"


class Address(msgspec.Struct):
    city: str


class Ticket(msgspec.Struct):
    id: int
    status: Status = Status.OPEN
    version: int = 0
    address: Address | None = None


@pytest.fixture
def tickets(db):
    table = db.table("tickets", Ticket, key="id", indexes={"by_status": Index("status")})
    table.put_many(Ticket(n, Status.SHUT if n % 3 else Status.OPEN) for n in range(10))
    return table


@pytest.fixture
def readings(memory_db):
    key = {"tenant": str, "sensor": str, "at": datetime}
    keyspace = memory_db.keyspace("readings", key=key, value=float)
    keyspace.put_many((("acme", s, START + n * HOUR), float(n)) for s in "abc" for n in range(4))
    return keyspace


def test_a_step_leaves_its_scan_as_it_was(tickets):
    everything = tickets.scan()
    assert ids(everything.where(status=Status.OPEN)) == [0, 3, 6, 9]
    assert everything.count() == 10


def test_steps_apply_in_order_and_the_limit_last(readings):
    scan, low = readings.scan("acme", limit=2), col("value") < 2
    assert list(scan.where(low).latest(per="sensor").select("sensor", "value")) == [
        ("a", 1),
        ("b", 1),
    ]
    assert list(scan.latest(per="sensor").where(low)) == []
    assert list(scan.select("value").where(lambda row: row == (3,))) == [(3,), (3,)]


def test_select_gives_the_programs_own_types_and_decodes_no_other_field(db, tickets):
    tickets.put(Ticket(1, address=Address("Oslo")))
    assert tickets.scan(1).select("address", "status").first() == (Address("Oslo"), Status.OPEN)
    assert db["tickets"].scan(1).select("status", "address").first() == ("open", {"city": "Oslo"})

    class Strict(Ticket):
        def __post_init__(self):
            raise ValueError

    strict = db.table("tickets", Strict, key="id").scan()
    assert list(strict.where(col("id") < 2, version=0).select("id")) == [(0,), (1,)]
    with pytest.raises(DecodeError):
        strict.first()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda scan: scan.where(colour="red"), SchemaError, "no field 'colour'"),
        (lambda scan: scan.where(value="1"), EncodeError, "field 'value'"),
        (lambda scan: scan.where(None), EncodeError, "expected a condition"),
        (lambda scan: scan.where("value > 1"), EncodeError, "expected a condition"),
        (lambda scan: scan.where(col("at") > datetime(2025, 1, 1)), EncodeError, "time zone"),
        (lambda scan: scan.latest(per="at"), SchemaError, "that another follows"),
        (lambda scan: scan.latest(per="value"), SchemaError, r"\(tenant, sensor, at\)"),
        (lambda scan: scan.select(), EncodeError, "select takes names"),
        (lambda scan: scan.select(["at"]), EncodeError, "select takes names"),
        (lambda scan: scan.select("at", "at"), EncodeError, "twice"),
        (lambda scan: scan.select("colour"), SchemaError, "no field 'colour'"),
        (lambda scan: scan.update(), EncodeError, "at least one field"),
        (lambda scan: scan.update(colour=1), SchemaError, "no field 'colour'"),
        (lambda scan: scan.update(sensor="z"), SchemaError, "in the key"),
        (lambda scan: scan.update(value="hot"), EncodeError, "'hot'"),
    ],
)
def test_a_mistake_is_refused_at_once_even_with_no_rows(readings, call, error, message):
    with pytest.raises(error, match=message):
        call(readings.scan("nobody"))


def test_is_in_takes_100_000_values(numbers):
    wanted = range(3, 100_003)
    for name, expected in (("n", range(3, 10)), ("value", range(2, 10))):
        assert list(numbers.scan().where(col(name).is_in(wanted)).select("n")) == [*zip(expected)]


def test_a_page_of_latest_gives_no_series_twice_though_it_has_a_newer_row(readings):
    scan = readings.scan("acme").latest(per="sensor").select("sensor")
    first = scan.page(1)
    readings["acme", "a", START + 9 * HOUR] = 9.0
    assert first.items + scan.page(5, first.next).items == [("a",), ("b",), ("c",)]


def test_a_token_survives_packing_and_a_new_field_but_no_migration(memory_db):
    require("pcodec")

    class Noted(Ticket):
        note: str = ""

    class Renamed(Ticket):
        remark: str = ""

    tickets = memory_db.table("t", Ticket, key="id")
    tickets.put_many(map(Ticket, range(300)))
    token = tickets.scan().page(3).next
    tickets.set_packed(True)
    noted = memory_db.table("t", Noted, key="id")
    assert (
        ids(noted.scan().page(2, token).items) == ids(tickets.scan().page(2, token).items) == [3, 4]
    )
    renamed = memory_db.table("t", Renamed, key="id", migrations=[rename_fields(note="remark")])
    with pytest.raises(DecodeError):
        renamed.scan().page(2, token)


def test_a_condition_may_name_a_field_that_the_class_lacks_until_it_is_dropped(db, tickets):
    class Rated(Ticket):
        stars: int = 3

    db.table("tickets", Rated, key="id").put(Rated(4, stars=5))
    liked = tickets.scan().where(col("stars") > 3)
    assert liked.update(version=1) == 1
    assert list(tickets.scan(4).select("stars", "version")) == [(5, 1)]
    tickets.drop_field("stars")
    for use in (list, type(liked).count, type(liked).delete):
        with pytest.raises(SchemaError, match="no field 'stars'"):
            use(liked)


def test_a_refused_update_changes_no_row(db, orders):
    orders.put_many(Order("acme", n) for n in range(3000))
    with pytest.raises(UniqueViolationError):
        orders.scan().where(col("id").is_in([0, 2999])).update(receipt="R", customer="eve")
    assert orders.scan().where(customer="bob", receipt=None).count() == 3000
    assert db.check() == []


def test_a_function_that_raises_leaves_every_row(db):
    orders = db.table("orders", Order, key=("tenant", "id"), indexes=INDEXES)
    orders.put_many(Order("acme", n) for n in range(200))
    doomed = orders.scan().where(lambda order: 1 / (order.id - 150))
    with pytest.raises(ZeroDivisionError):
        doomed.delete()
    with db.transaction(), pytest.raises(ZeroDivisionError):
        doomed.delete()
    assert (orders.scan().count(), db.check()) == (200, [])


def test_a_value_in_place_of_an_enum_member_is_refused_with_the_member(db, tickets):
    lists = db.keyspace("lists", key={"id": int}, value=list[Status])
    for write in (
        lambda: tickets.scan().update(status="shut"),
        lambda: tickets.put(Ticket(1, "shut")),
        lambda: lists.put(1, [Status.SHUT, Status.OPEN, "shut"]),
    ):
        with pytest.raises(EncodeError, match=r"give the member Status\.SHUT") as refusal:
            write()
        assert "Literal" not in str(refusal.value)


def test_an_update_that_moves_rows_within_its_index_meets_each_once(tickets):
    assert tickets.index("by_status").scan().update(status=Status.SHUT) == 10
    assert tickets.index("by_status").partitions() == [Status.SHUT]


def count_up(tickets):
    return sum(tickets.scan(1).where(version=n).update(version=n + 1) for n in range(40))


def test_of_threads_that_compare_and_set_one_wins_each_round(tickets):
    assert sum(race(4, lambda _: count_up(tickets))) == tickets[1].version == 40


def test_of_processes_that_compare_and_set_one_wins_each_round(store_on):
    store = store_on("lmdb")
    store.open().table("tickets", Ticket, key="id").put(Ticket(1))
    code = f"{inspect.getsource(count_up)}print()\ninput()\nprint(count_up(db['tickets']))"
    workers = [start_python(store, code) for _ in range(2)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert sum(int(finish(worker)) for worker in workers) == 40


def test_changes_belong_to_the_block_that_they_are_made_in(db, tickets):
    with db.snapshot(), pytest.raises(TransactionError):
        tickets.scan().delete()
    with db.transaction():
        stale = tickets.scan()
    with pytest.raises(TransactionError):
        stale.update(version=1)
    with db.begin() as tx:
        assert tx[tickets].scan().where(status=Status.SHUT).delete() == 6
        assert (tx[tickets].scan().count(), tickets.scan().count()) == (4, 10)
    assert ids(tickets.scan()) == [0, 3, 6, 9]


@pytest.mark.parametrize(
    ("key", "conflicts"), [((50, 500), True), ((200, 0), True), ((20, 5), False)]
)
def test_latest_in_a_transaction_conflicts_with_what_would_change_it(db, key, conflicts):
    series = db.keyspace("series", key={"sensor": int, "at": int}, value=int)
    series.put_many(((sensor, at), 0) for sensor in range(100) for at in range(40))
    tx = db.begin()
    tx[series][-1, 0] = tx[series].scan().latest(per="sensor").count()
    series[key] = 1
    if conflicts:
        with pytest.raises(ConflictError):
            tx.commit()
    else:
        tx.commit()


def test_explain_says_what_seeks_and_what_filters(readings):
    recent = readings.scan("acme", reverse=True, limit=5).where(
        col("at") >= START, col("value") > 1
    )
    lines = recent.latest(per="sensor").where(bool).select("value").explain().splitlines()
    assert [line.strip() for line in lines if "where:" not in line] == [
        "scan keyspace 'readings' in reverse",
        "select: tenant = 'acme'",
        "seek in each (tenant, sensor): 1 range of at",
        "filter rows: value",
        "latest: the greatest at of each (tenant, sensor)",
        "filter decoded rows: bool",
        "limit: 5",
        "decode: value",
    ]
    either = readings.scan("acme").where((col("sensor") == "a") | (col("at") > START)).explain()
    assert "seek" not in either
    assert "filter keys: sensor, at" in either
    both = readings.scan().where(col("sensor").is_in(["a", "c"]), tenant="acme").explain()
    assert both.endswith("seek: 2 ranges of tenant, sensor")


def test_to_pandas_keeps_integers_and_decimals_exact(memory_db):
    pandas = require("pandas")

    class Sale(msgspec.Struct):
        id: int
        units: int | None
        price: Decimal | None
        paid: bool | None

    sales = memory_db.table("sales", Sale, key="id")
    sales.put_many([Sale(1, 2**60 + 1, Decimal("0.10"), True), Sale(2, None, None, None)])
    frame = sales.scan().to_pandas()
    assert list(map(str, frame.dtypes)) == ["int64", "Int64", "object", "boolean"]
    assert frame.units.tolist() == [2**60 + 1, pandas.NA]
    assert frame.price.tolist() == [Decimal("0.10"), None]
    sales.put_arrow(frame)
    assert sales[1] == Sale(1, 2**60 + 1, Decimal("0.10"), True)
    assert list(sales.scan(3).select("price", "id").to_pandas()) == ["price", "id"]


def test_a_value_that_arrow_cannot_hold_spoils_no_packed_query_that_leaves_it_out(memory_db):
    require("pcodec")
    counts = memory_db.keyspace("counts", key={"n": int}, value=int, packed=True)
    counts.put_many((n, 2**64 - 1 if n == 70_000 else n) for n in range(70_001))
    small = counts.scan().where(col("value") < 2**40)
    assert small.count() == 70_000
    assert small.to_arrow()["value"].to_pylist() == list(range(70_000))
    assert all_pages(counts.scan().where(col("value") > 2**63), 1) == [[((70_000,), 2**64 - 1)]]
