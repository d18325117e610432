"""What a user would do without lexkey: SQLite, or an engine's binding, each tuned for speed."""

import sqlite3
import sys
from contextlib import closing, contextmanager

import apsw
import lmdb
import rocksdict
from timing import scratch

import lexkey

if sys.version_info >= (3, 13):
    import plyvel_next as plyvel
else:
    import plyvel

ENGINES = ("lmdb", "rocksdb", "leveldb")
DRIVERS = ("sqlite3", "apsw")
"""Of SQLite. APSW is the faster."""


@contextmanager
def new_lexkey(engine):
    with scratch() as path, lexkey.open(path, engine, sync=False) as db:
        yield db


def connect(path, schema, driver="sqlite3"):
    script = (
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA cache_size=-262144;"
        f"PRAGMA mmap_size={1 << 30}; PRAGMA temp_store=MEMORY; {schema}"
    )
    if driver == "apsw":
        connection = apsw.Connection(str(path / "sqlite.db"))
        connection.execute(script).fetchall()
    else:
        connection = sqlite3.connect(path / "sqlite.db", isolation_level=None)
        connection.executescript(script)
    return connection


@contextmanager
def new_sqlite(schema, driver="sqlite3"):
    with scratch() as path, closing(connect(path, schema, driver)) as connection:
        yield connection


def insert_many(connection, table, rows):
    """One transaction that, like put_many, replaces rows that exist."""
    connection.execute("BEGIN")
    marks = ", ".join("?" * len(rows[0]))
    connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", rows)
    connection.execute("COMMIT")


class BareLmdb:
    def __init__(self, path):
        self.environment = lmdb.open(str(path), map_size=1 << 36, sync=False, metasync=False)
        self.close = self.environment.close

    def put_many(self, rows):
        with self.environment.begin(write=True) as transaction:
            transaction.cursor().putmulti(rows)

    def put(self, key, value):
        with self.environment.begin(write=True) as transaction:
            transaction.put(key, value)

    def get(self, key):
        with self.environment.begin() as transaction:
            return transaction.get(key)

    def scan(self, start, stop):
        rows = []
        with self.environment.begin() as transaction:
            cursor = transaction.cursor()
            for row in cursor if cursor.set_range(start) else ():
                if row[0] >= stop:
                    break
                rows.append(row)
        return rows


class BareRocksdb:
    def __init__(self, path):
        self.store = rocksdict.Rdict(str(path), rocksdict.Options(raw_mode=True))
        self.close, self.put, self.get = self.store.close, self.store.put, self.store.get

    def put_many(self, rows):
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in rows:
            batch.put(key, value)
        self.store.write(batch)

    def scan(self, start, stop):
        options = rocksdict.ReadOptions()
        options.set_iterate_upper_bound(stop)
        return list(self.store.items(from_key=start, read_opt=options))


class BareLeveldb:
    def __init__(self, path):
        self.store = plyvel.DB(
            str(path), create_if_missing=True, write_buffer_size=32 << 20, lru_cache_size=64 << 20
        )
        self.close, self.put, self.get = self.store.close, self.store.put, self.store.get

    def put_many(self, rows):
        with self.store.write_batch() as batch:
            for key, value in rows:
                batch.put(key, value)

    def scan(self, start, stop):
        return list(self.store.iterator(start=start, stop=stop))


@contextmanager
def new_bare(engine):
    binding = {"lmdb": BareLmdb, "rocksdb": BareRocksdb, "leveldb": BareLeveldb}[engine]
    with scratch() as path, closing(binding(path)) as store:
        yield store
