"""A table of five fields, with one plain and one unique index."""

import random
from contextlib import ExitStack, contextmanager
from functools import partial

import msgspec
from peers import DRIVERS, ENGINES, insert_many, new_lexkey, new_sqlite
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

    def writes(job, units, write, write_sql):
        def table_rows(table, _):
            return as_rows(table.index("by_receipt").scan())

        def sql_rows(connection, _):
            return list(connection.execute("SELECT * FROM orders ORDER BY receipt"))

        contenders = {e: Contender(write, partial(new_table, e), table_rows) for e in ENGINES}
        for driver in DRIVERS:
            contenders[driver] = Contender(write_sql, partial(new_sqlite, SCHEMA, driver), sql_rows)
        return race(job, "row", units, contenders)

    few = random.Random(1).sample(orders, count // 50)
    few_rows = as_rows(few)

    def put_each(table):
        for order in few:
            table.put(order)

    def insert_each(connection):
        execute = connection.cursor().execute
        for row in few_rows:
            execute("INSERT OR REPLACE INTO orders VALUES (?, ?, ?, ?, ?)", row)

    load_sql = partial(insert_many, table="orders", rows=rows)
    yield writes("table load", count, lambda table: table.put_many(orders), load_sql)
    yield writes("table put, two indexes", len(few), put_each, insert_each)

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
        query = "SELECT * FROM orders INDEXED BY by_customer WHERE tenant = ? AND customer = ?"
        lookup = "SELECT * FROM orders WHERE receipt = ?"
        for driver in DRIVERS:
            connection = stack.enter_context(new_sqlite(SCHEMA, driver))
            load_sql(connection)
            connection.execute("ANALYZE")
            execute = connection.cursor().execute
            queries[driver] = asking(lambda group, x=execute: x(query, group).fetchall(), groups)
            lookups[driver] = asking(
                lambda key, x=execute: x(lookup, key).fetchone(), some_receipts, tuple
            )
        yield race("index query of 200 rows", "row", count, queries)
        yield race("unique index get", "call", len(some_receipts), lookups)
