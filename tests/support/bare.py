"""A closed store's bytes, through the engine's own binding and none of lexkey's code.

Where an LMDB store has checksums, they are added to what is put and removed from what is read.
"""

import json
import re
from contextlib import closing

from support.stores import BINDINGS, require

MARKER = b"\0lexkey\0format"


def without_secret(pairs):
    """The pairs, less the part of the marker that is random."""
    secret = re.compile(rb',"secret":"[^"]*"(,"plain_tokens":true)?')
    return {key: secret.sub(b"", value) if key == MARKER else value for key, value in pairs.items()}


def sealed(key, value):
    """What an LMDB store with checksums holds for a pair, as docs/format.md gives it."""
    for size, modulus, covered in ((2, 65521, False), (4, 4294967291, True)):
        number = int.from_bytes(len(key).to_bytes(2) + key + value * covered + bytes(size))
        value += (number % modulus).to_bytes(size)
    return b'{"format":3,"checksums":"%s"}' % value.hex().encode() if key == MARKER else value


def unsealed(key, stored):
    is_wrapped = key == MARKER and b'"checksums"' in stored
    return (bytes.fromhex(json.loads(stored)["checksums"]) if is_wrapped else stored)[:-6]


def _lmdb(lmdb, path, puts, deletes):
    with lmdb.open(path, map_size=1 << 32) as environment, environment.begin(write=True) as txn:
        key, stored = next(txn.cursor().iternext(), (b"", b""))
        has_checksums = key.startswith(b"\0lexkey\0") and stored == sealed(
            key, unsealed(key, stored)
        )
        for key in deletes:
            txn.delete(key)
        for key, value in puts.items():
            txn.put(key, sealed(key, value) if has_checksums else value)
        pairs = dict(txn.cursor().iternext())
    if not has_checksums:
        return pairs
    values = {key: unsealed(key, stored) for key, stored in pairs.items()}
    assert pairs == {key: sealed(key, value) for key, value in values.items()}
    return values


def _rocksdb(rocksdict, path, puts, deletes):
    return _through_handle(
        rocksdict.Rdict(path, rocksdict.Options(raw_mode=True)), "items", puts, deletes
    )


def _leveldb(plyvel, path, puts, deletes):
    return _through_handle(plyvel.DB(path, create_if_missing=True), "iterator", puts, deletes)


def _through_handle(handle, walker, puts, deletes):
    with closing(handle):
        for key in deletes:
            handle.delete(key)
        for key, value in puts.items():
            handle.put(key, value)
        return {key: value for key, value in getattr(handle, walker)()}  # noqa: C416


def _visit(store, puts, deletes):
    store.close()
    visit = {"lmdb": _lmdb, "rocksdb": _rocksdb, "leveldb": _leveldb}[store.engine]
    return visit(require(BINDINGS[store.engine]), str(store.location), puts, deletes)


def walk(store):
    """Close the store and return every key and value, in the engine's order, but for its secret."""
    return without_secret(_visit(store, {}, ()))


def put(store, rows):
    """Close the store, or create it, and write a mapping of keys to values."""
    _visit(store, rows, ())


def delete(store, *keys):
    """Close the store and delete these keys."""
    _visit(store, {}, keys)
