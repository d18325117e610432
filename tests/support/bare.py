"""A closed store's bytes, through the engine's own binding and none of lexkey's code."""

from contextlib import closing

from support.stores import BINDINGS, require


def _lmdb(lmdb, path, puts, deletes):
    with lmdb.open(path, map_size=1 << 32) as environment, environment.begin(write=True) as txn:
        for key in deletes:
            txn.delete(key)
        for key, value in puts.items():
            txn.put(key, value)
        return dict(txn.cursor().iternext())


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
    """Close the store and return every key and value, in the engine's order."""
    return _visit(store, {}, ())


def put(store, rows):
    """Close the store, or create it, and write a mapping of keys to values."""
    _visit(store, rows, ())


def delete(store, *keys):
    """Close the store and delete these keys."""
    _visit(store, {}, keys)
