"""A table of five fields, with one plain and one unique index."""

import random
from contextlib import ExitStack, contextmanager
from functools import partial

import msgspec
from peers import ENGINES, insert_many, new_lexkey, new_sqlite
from timing import Contender, race

from lexkey import Index

SCHEMA = """CREATE TABLE orders (
    tenant TEXT, id INTEGER, customer TEXT, total REAL, receipt TEXT, PRIMARY KEY (tenant, id)
) WITHOUT ROWID;
CREATE INDEX by_customer ON orders (tenant, customer);
CREATE UNIQUE INDEX by_receipt ON orders (receipt)"""


class Order(msgspec.Struct):
    tenant: str
    id: int
    customer: str
    total: float
    receipt: str


@contextmanager
def new_table(engine):
    indexes = {
        "by_customer": Index("tenant", "customer"),
        "by_receipt": Index("receipt", unique=True),
    }
    with new_lexkey(engine) as db:
        yield db.table("orders", Order, key=("tenant", "id"), indexes=indexes)


def as_rows(orders):
    return list(map(msgspec.structs.astuple, orders))


def results(count):
    chance, per_tenant = random.Random(0), count // 10
    customers = max(per_tenant // 200, 1)
    receipts = iter(chance.sample(range(10**9), count))
    rows = [
        (f"tenant-{t}", n, f"customer-{n % customers}", chance.random(), f"R-{next(receipts):09}")
        for t in range(10)
        for n in range(per_tenant)
    ]
    orders = [Order(*row) for row in rows]

    loads = {
        engine: Contender(
            lambda table: table.put_many(orders),
            partial(new_table, engine),
            lambda table, _: as_rows(table.index("by_receipt").scan()),
        )
        for engine in ENGINES
    }
    loads["sqlite3"] = Contender(
        lambda connection: insert_many(connection, "orders", rows),
        partial(new_sqlite, SCHEMA),
        lambda connection, _: list(connection.execute("SELECT * FROM orders ORDER BY receipt")),
    )
    yield race("table load", "row", count, loads)

    groups = sorted({(row[0], row[2]) for row in rows})
    chance.shuffle(groups)
    some_receipts = [(row[4],) for row in chance.sample(rows, count // 20)]

    def asking(ask, arguments, read=list):
        def run(_):
            for argument in arguments:
                ask(argument)

        return Contender(run, answer=lambda *_: [read(ask(each)) for each in arguments])

    with ExitStack() as stack:
        queries, lookups = {}, {}
        for engine in ENGINES:
            table = stack.enter_context(new_table(engine))
            table.put_many(orders)
            scan, get = table.index("by_customer").scan, table.index("by_receipt").get
            queries[engine] = asking(lambda group, scan=scan: list(scan(group)), groups, as_rows)
            lookups[engine] = asking(get, some_receipts, msgspec.structs.astuple)
        connection = stack.enter_context(new_sqlite(SCHEMA))
        insert_many(connection, "orders", rows)
        connection.execute("ANALYZE")
        execute = connection.cursor().execute
        query = "SELECT * FROM orders INDEXED BY by_customer WHERE tenant = ? AND customer = ?"
        queries["sqlite3"] = asking(lambda group: execute(query, group).fetchall(), groups)
        lookup = "SELECT * FROM orders WHERE receipt = ?"
        lookups["sqlite3"] = asking(
            lambda key: execute(lookup, key).fetchone(), some_receipts, tuple
        )
        yield race("index query of 200 rows", "row", count, queries)
        yield race("unique index get", "call", len(some_receipts), lookups)
