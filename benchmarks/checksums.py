"""The price of LMDB's checksums: the same jobs on a store with them and on one without."""

import random
from contextlib import contextmanager
from functools import partial

from readings import Lexkey, readings
from timing import Contender, race, scratch

import lexkey

VARIANTS = {"lexkey": True, "without checksums": False}


@contextmanager
def holding(checksums, pairs):
    with scratch() as path, lexkey.open(path, sync=False, checksums=checksums) as db:
        store = Lexkey(db)
        store.put_many(pairs)
        yield store


def each(method, arguments, store):
    call = getattr(store, method)
    for argument in arguments:
        last = call(argument)
    return last


def results(rows):
    small = readings(rows)
    large = [(key, value * 64) for key, value in small[::10]]
    for pairs, size in ((small, ""), (large, ", 1 kB values")):
        tenants = sorted({key[0] for key, _ in pairs})
        keys = [key for key, _ in random.Random(1).sample(pairs, len(pairs) // 5)]
        absent = [(tenant, sensor, -n) for tenant, sensor, n in keys]
        for job, unit, units, method, arguments, stored in [
            ("scan", "row", len(pairs), "scan", tenants, pairs),
            ("get", "call", len(keys), "get", keys, pairs),
            ("put_many", "row", len(pairs), "put_many", [pairs], []),
            ("get of an absent key", "call", len(keys), "get", absent, pairs),
            ("last 10 rows", "call", len(keys), "last_ten", [key[:2] for key in keys], pairs),
            ("count", "row", len(pairs), "count", tenants, pairs),
        ]:
            contenders = {
                name: Contender(partial(each, method, arguments), partial(holding, has, stored))
                for name, has in VARIANTS.items()
            }
            yield race(job + size, unit, units, contenders)
