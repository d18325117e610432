"""When the bytes of deleted rows leave the files, as docs/backup.md states it."""

import hashlib

import pytest
from support.files import contents_under
from support.orders import Order, orders_in
from support.waiting import wait_for


def secret(n):
    """Text that does not compress, so that a search of the files finds it."""
    return hashlib.sha256(b"%d" % n).hexdigest()


def traces(store, count):
    """The kinds of file that hold part of any secret."""
    parts = [secret(n)[20:44].encode() for n in range(0, count, max(count // 50, 1))]
    parts += [min(map(secret, range(count)))[20:44].encode()]
    parts += [max(map(secret, range(count)))[20:44].encode()]
    return {
        file.suffix or file.name.split("-")[0]
        for file, content in contents_under(store.location).items()
        if any(map(content.__contains__, parts))
    }


def fill_and_purge(store, count):
    orders = orders_in(store.open())
    orders.put_many(Order("acme", n, receipt=secret(n)) for n in range(count))
    orders.put(Order("bolt", 1))
    store.db.compact()
    assert traces(store, count)
    store.db.purge({"tenant": "acme"})


@pytest.mark.parametrize("count", [10, 3000])
@pytest.mark.parametrize("name", ["rocksdb", "leveldb"])
def test_compacting_erases_deleted_rows_but_for_keys_in_the_engines_records(store_on, name, count):
    store = store_on(name)
    fill_and_purge(store, count)
    store.db.compact()
    assert wait_for(lambda: traces(store, count) <= {"MANIFEST", "LOG"}, "the old tables to go")


@pytest.mark.parametrize("name", ["rocksdb", "leveldb"])
def test_compacting_erases_every_deleted_value_that_no_open_scan_can_see(store_on, name):
    store = store_on(name)
    notes = store.open().keyspace("notes", key={"n": int}, value=str)
    notes.put_many((n, secret(n)) for n in range(3000))
    store.db.compact()
    rows = iter(notes.scan())
    next(rows)
    notes.delete_range(())
    store.db.compact()
    assert traces(store, 3000)
    rows.close()
    store.db.compact()
    assert wait_for(lambda: traces(store, 3000) == set(), "the old tables to go")


def test_a_copy_is_free_of_deleted_rows(disk_store, store_on):
    fill_and_purge(disk_store, 10)
    assert traces(disk_store, 10)
    copy = store_on(disk_store.engine)
    disk_store.db.copy_to(copy.open())
    assert (traces(copy, 10), copy.db["orders"].scan().count()) == (set(), 1)
