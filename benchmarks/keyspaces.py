"""Reads and writes of a keyspace with (str, str, int) keys and 16-byte values."""

import random
from contextlib import ExitStack, closing, nullcontext
from functools import partial

from peers import DRIVERS, ENGINES, connect
from readings import SCHEMA, Bare, FdbTuples, Lexkey, Sqlite, holding, readings
from timing import Contender, Result, race, scratch

import lexkey

KINDS = {
    **{engine: (Lexkey, engine) for engine in ENGINES},
    **{driver: (Sqlite, driver) for driver in DRIVERS},
    **{f"{engine} fdb.tuple": (FdbTuples, engine) for engine in ENGINES},
    **{f"{engine} bare": (Bare, engine) for engine in ENGINES},
}


def reads(pairs):
    tenants = sorted({key[0] for key, _ in pairs})
    sensors = sorted({key[:2] for key, _ in pairs}) * 10
    keys = [key for key, _ in random.Random(1).sample(pairs, len(pairs) // 5)]
    tenths = [key for key, _ in pairs if key[2] >= 9]
    moments = random.Random(3).sample(tenths, len(sensors))
    # About half of the values, which are random bytes, lie above each of these.
    middles = [(*sensor, b"\x80" + n.to_bytes(2)) for n, sensor in enumerate(sensors)]

    def contender(store, method, arguments, gives_rows):
        call = getattr(store, method)
        arguments = store.keys(arguments) if method == "get" else arguments

        def run(_):
            # A program uses one result and drops it before it asks for the next.
            for argument in arguments:
                call(argument)

        def answer(*_):
            return [store.pairs(call(each)) if gives_rows else call(each) for each in arguments]

        return Contender(run, nullcontext, answer)

    with ExitStack() as stack:
        stores = {name: stack.enter_context(holding(*kind, pairs)) for name, kind in KINDS.items()}
        for job, unit, units, method, arguments, gives_rows in [
            ("scan", "row", len(pairs), "scan", tenants, True),
            ("reverse scan", "row", len(pairs), "scan_reverse", tenants, True),
            ("last 10 rows", "call", len(sensors), "last_ten", sensors, True),
            ("10 rows, where on the key", "call", len(moments), "ten_before", moments, True),
            ("10 rows, where on the value", "call", len(middles), "ten_above", middles, True),
            ("count", "row", len(pairs), "count", tenants, False),
            ("get", "call", len(keys), "get", keys, False),
        ]:
            contenders = {
                name: contender(store, method, arguments, gives_rows)
                for name, store in stores.items()
                if hasattr(store, method)
            }
            yield race(job, unit, units, contenders)


def writes(pairs):
    tenants = sorted({key[0] for key, _ in pairs})
    shuffled = random.Random(2).sample(pairs, len(pairs))
    few = shuffled[: len(pairs) // 50]

    def contents(store, _):
        return [store.pairs(store.scan(tenant)) for tenant in tenants]

    def put_each(items, store):
        for item in items:
            store.put(*item)

    def put_all(items, store):
        store.put_many(items)

    for job, write, written in [
        ("put_many", put_all, pairs),
        ("put_many, shuffled", put_all, shuffled),
        ("put", put_each, few),
    ]:
        contenders = {
            name: Contender(
                partial(write, kind.items(written)), partial(holding, kind, engine, []), contents
            )
            for name, (kind, engine) in KINDS.items()
        }
        yield race(job, "row", len(written), contenders)
    contenders = {
        name: Contender(
            lambda store: store.delete_tenant(tenants[3]), partial(holding, *kind, pairs), contents
        )
        for name, kind in KINDS.items()
        if hasattr(kind[0], "delete_tenant")
    }
    yield race("delete a tenant", "row", len(pairs) // len(tenants), contenders)


def bytes_on_disk(pairs):
    sizes = {}
    for name in (*ENGINES, "sqlite3"):
        with scratch() as path:
            if name == "sqlite3":
                with closing(connect(path, SCHEMA)) as connection:
                    Sqlite(connection).put_many(Sqlite.items(pairs))
                    connection.execute("VACUUM")
            else:
                with lexkey.open(path, name, sync=False) as db:
                    Lexkey(db).put_many(pairs)
                    db.compact()
            sizes[name] = sum(file.stat().st_blocks * 512 for file in path.iterdir()) / len(pairs)
    return Result("bytes on disk", "row", sizes)


def results(rows):
    pairs = readings(rows)
    yield from reads(pairs)
    yield from writes(pairs)
    yield bytes_on_disk(pairs)
