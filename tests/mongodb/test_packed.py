"""Packed names where writers overlap: the models, and what must and must not conflict."""

import pytest
from support.concurrency import on_another_thread, race
from support.fields import FIELDS
from support.packing import blocks_of, loose_rows_of, pack_by_default, use_tiny_blocks
from support.purge_model import check_purge
from support.query_model import KeyspaceModel, check_random_queries
from support.selection_model import check_every_placement, check_random_schemas, check_transactions

from lexkey import ConflictError

pytestmark = pytest.mark.xdist_group("mongodb")


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    use_tiny_blocks(monkeypatch)


def numbers_in(db):
    return db.keyspace("k", key={"tenant": str, "n": int}, value=int, packed=True)


def test_the_models_pass_on_packed_names(new_store, monkeypatch):
    opened = pack_by_default(monkeypatch)
    check_random_schemas(new_store, 2)
    check_every_placement(new_store, FIELDS[::90], selections=1)
    check_transactions(new_store, 1)
    check_random_queries(new_store, KeyspaceModel, 1, with_arrow=True)
    monkeypatch.setattr("lexkey.backends.mongodb.MongodbBackend.max_commit_rows", 6)
    check_purge(new_store, 3)
    assert len(opened) > 10


def test_racing_writers_leave_no_overlapping_blocks(store, other):
    handles = [numbers_in(db) for db in (store.open(), other(), other())]

    def write(writer):
        for start in range(writer, 72, 12):
            handles[writer].put_many((("a", n), n) for n in range(start, start + 9, 3))
            handles[writer]["a", start + 9] = start + 9

    race(3, write)
    assert blocks_of(store.db, "k")
    assert (list(handles[0].scan().iter_values()), store.db.check()) == (list(range(72)), [])


def test_two_folds_of_different_rows_in_one_gap_conflict(store, monkeypatch):
    monkeypatch.setattr("lexkey.packed.folding.LONG_SERIES", 100)
    numbers = numbers_in(db := store.open())
    numbers.put_many({("a", 1): 1, ("a", 9): 9})

    def fold_from(transaction, n):
        from lexkey.packed import Compaction

        layout = db._layout("k")
        rows = Compaction(transaction, layout)
        loose = transaction.read(layout.keys.packer.pack(("a", n)), b"k\1", False, 2, True)
        rows._fold([], loose[:2])

    with pytest.raises(ConflictError), db.transaction():
        db._router.write(lambda transaction: fold_from(transaction, 1))
        on_another_thread(numbers.put_many, {("a", 4): 4, ("a", 5): 5})
        on_another_thread(db._router.write, lambda transaction: fold_from(transaction, 4))
    assert (list(numbers.scan().iter_values()), db.check()) == ([1, 4, 5, 9], [])


@pytest.mark.parametrize("rival", ["delete", "put and fold", "put many", "purge"])
def test_a_row_in_a_block_still_has_one_winner(store, rival):
    numbers = numbers_in(db := store.open())
    numbers.put_many((("a", n), 0) for n in range(8))
    assert loose_rows_of(db, "k") == {}
    change = {
        "delete": lambda: numbers.delete(("a", 2)),
        "put and fold": lambda: (numbers.put(("a", 2), 7), db.compact()),
        "put many": lambda: numbers.put_many((("a", n), 7) for n in range(8)),
        "purge": lambda: db.purge({"tenant": "a"}),
    }[rival]
    with pytest.raises(ConflictError), db.transaction():
        numbers["a", 2] += 1
        on_another_thread(change)
    assert numbers.get(("a", 2)) == (7 if "put" in rival else None)


def test_a_fold_does_not_fail_a_transaction_on_other_rows(store, monkeypatch):
    monkeypatch.setattr("lexkey.packed.folding.LONG_SERIES", 100)
    numbers = numbers_in(db := store.open())
    numbers.put_many((("a", n), n) for n in range(8))
    with db.transaction():
        numbers["a", 20] = numbers["a", 3]
        on_another_thread(db.compact)
    assert (list(loose_rows_of(db, "k").values()), numbers.scan().count()) == ([b"\3"], 9)


def test_the_latest_rows_of_many_series_share_their_requests(store, commands):
    numbers = numbers_in(db := store.open(options=commands.options))
    numbers.put_many(((f"{tenant:03}", n), n) for tenant in range(100) for n in range(60))
    db.compact()
    commands.clear()
    assert list(numbers.scan().latest(per="tenant").iter_values()) == [59] * 100
    assert len(commands) < 100
