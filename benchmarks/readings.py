"""The rows of the keyspace benchmarks, and the same jobs on them in each contender's own way."""

import random
from contextlib import contextmanager

import fdb.tuple
from peers import insert_many, new_bare, new_lexkey, new_sqlite

import lexkey
from lexkey import col

KEY = {"tenant": str, "sensor": str, "n": int}
SCHEMA = """CREATE TABLE readings (
    tenant TEXT, sensor TEXT, n INTEGER, value BLOB, PRIMARY KEY (tenant, sensor, n)
) WITHOUT ROWID"""
_SELECT = "SELECT tenant, sensor, n, value FROM readings WHERE tenant = ?"


def readings(count):
    """`(key, value)` pairs in key order: ten tenants, with ten sensors each."""
    chance, per_sensor = random.Random(0), count // 100
    return [
        ((f"tenant-{tenant:03}", f"sensor-{sensor}", n), chance.randbytes(16))
        for tenant in range(10)
        for sensor in range(10)
        for n in range(per_sensor)
    ]


class Lexkey:
    """Each job takes what `items` and `keys` made, and `pairs` reads its rows, all untimed."""

    opened = staticmethod(new_lexkey)
    items = keys = pairs = staticmethod(list)

    def __init__(self, db):
        self.db = db
        self.rows = db.keyspace("readings", key=KEY)
        self.put_many, self.put, self.get = self.rows.put_many, self.rows.put, self.rows.get

    def scan(self, tenant):
        return list(self.rows.scan(tenant))

    def scan_reverse(self, tenant):
        return list(self.rows.scan(tenant, reverse=True))

    def last_ten(self, sensor):
        return list(self.rows.scan(sensor, reverse=True, limit=10))

    def ten_before(self, key):
        return list(self.rows.scan(key[:2], reverse=True, limit=10).where(col("n") <= key[2]))

    def ten_above(self, asked):
        return list(self.rows.scan(asked[:2], limit=10).where(col("value") > asked[2]))

    def count(self, tenant):
        return self.rows.scan(tenant).count()

    def delete_tenant(self, tenant):
        self.db.purge({"tenant": tenant})


class Sqlite:
    opened = staticmethod(lambda driver: new_sqlite(SCHEMA, driver))
    keys = staticmethod(list)
    items = staticmethod(lambda pairs: [(*key, value) for key, value in pairs])
    pairs = staticmethod(lambda rows: [(row[:3], row[3]) for row in rows])

    def __init__(self, connection):
        self.connection = connection
        self.execute = connection.cursor().execute

    def put_many(self, items):
        insert_many(self.connection, "readings", items)

    def put(self, *row):
        self.execute("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?)", row)

    def get(self, key):
        query = "SELECT value FROM readings WHERE tenant = ? AND sensor = ? AND n = ?"
        return self.execute(query, key).fetchone()[0]

    def scan(self, tenant):
        return self.execute(f"{_SELECT} ORDER BY sensor, n", (tenant,)).fetchall()

    def scan_reverse(self, tenant):
        return self.execute(f"{_SELECT} ORDER BY sensor DESC, n DESC", (tenant,)).fetchall()

    def last_ten(self, sensor):
        return self.execute(f"{_SELECT} AND sensor = ? ORDER BY n DESC LIMIT 10", sensor).fetchall()

    def ten_before(self, key):
        query = f"{_SELECT} AND sensor = ? AND n <= ? ORDER BY n DESC LIMIT 10"
        return self.execute(query, key).fetchall()

    def ten_above(self, asked):
        query = f"{_SELECT} AND sensor = ? AND value > ? ORDER BY n LIMIT 10"
        return self.execute(query, asked).fetchall()

    def count(self, tenant):
        query = "SELECT count(*) FROM readings WHERE tenant = ?"
        return self.execute(query, (tenant,)).fetchone()[0]

    def delete_tenant(self, tenant):
        self.execute("DELETE FROM readings WHERE tenant = ?", (tenant,))


class FdbTuples:
    """A binding, with FoundationDB's tuple encoding for its keys."""

    opened = staticmethod(new_bare)
    items = keys = pairs = staticmethod(list)

    def __init__(self, store):
        self.store = store

    def put_many(self, items):
        pack = fdb.tuple.pack
        self.store.put_many([(pack(key), value) for key, value in items])

    def put(self, key, value):
        self.store.put(fdb.tuple.pack(key), value)

    def get(self, key):
        return self.store.get(fdb.tuple.pack(key))

    def scan(self, tenant):
        unpack, bounds = fdb.tuple.unpack, fdb.tuple.range((tenant,))
        return [(unpack(key), value) for key, value in self.store.scan(bounds.start, bounds.stop)]


class Bare:
    """The floor: a binding, whose keys are encoded beforehand and never decoded."""

    opened = staticmethod(new_bare)
    _schema = lexkey.KeySchema(KEY)
    keys = staticmethod(_schema.pack_many)
    items = staticmethod(lambda pairs: [(Bare._schema.pack(key), value) for key, value in pairs])
    pairs = staticmethod(lambda rows: [(Bare._schema.unpack(key), value) for key, value in rows])

    def __init__(self, store):
        self.store = store
        self.put_many, self.put, self.get = store.put_many, store.put, store.get

    def scan(self, tenant):
        return self.store.scan(tenant.encode() + b"\0", tenant.encode() + b"\1")


@contextmanager
def holding(kind, engine, pairs):
    """A new store of one of the kinds above, with these rows in it."""
    with kind.opened(engine) as opened:
        store = kind(opened)
        if pairs:
            store.put_many(kind.items(pairs))
        yield store
