"""What a maintainer hears, when it hears it, and what it may do about it."""

import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from support.mirror import Mirror, attach
from support.orders import Order, ids, orders_in
from support.packing import blocks_of, use_tiny_blocks
from support.selection_model import RollBack
from support.stores import require

import lexkey
from lexkey import ConflictError, EncodeError, SchemaError, UniqueViolationError
from lexkey.rows.changes import Purge
from lexkey.rows.maintainer import Maintainer


@pytest.fixture
def mirror(monkeypatch):
    return Mirror.attached(monkeypatch)


def verbs(commit):
    return [verb for _, verb, _ in commit]


def test_the_guard_catches_another_writer_of_rows(mirror, memory_db):
    key = orders_in(memory_db)._resolver.latest.keys.packer.pack(("acme", 1))
    with pytest.raises(AssertionError):
        memory_db._router.write(lambda transaction: transaction.delete_many([key]))


def test_it_hears_nothing_of_what_was_undone(mirror, db):
    orders = orders_in(db)
    with suppress(RollBack), db.transaction():
        orders.put(Order("acme", 1))
        raise RollBack
    with suppress(RollBack), db.begin() as tx:
        tx[orders].put(Order("acme", 2))
        raise RollBack
    assert mirror.heard == []
    with db.transaction():
        orders.put(Order("acme", 3, receipt="r"))
        with pytest.raises(EncodeError), pytest.MonkeyPatch.context() as patch:
            patch.setattr(db._router.backend, "max_value_size", 20)  # The row fails last of all.
            orders.put(Order("acme", 4))
        orders.delete(("acme", 3))
    assert list(map(verbs, mirror.heard)) == [["put", "delete"]]


def test_calls_that_share_a_commit_reach_its_hook_together(mirror, store_on):
    db = store_on("lmdb").open()
    orders = orders_in(db)

    def insert(number):
        with suppress(UniqueViolationError):
            orders.insert(Order("acme", number % 3))

    threads = [threading.Thread(target=insert, args=(number,)) for number in range(6)]
    with db.transaction():
        for thread in threads:
            thread.start()
        while len(db._router.writer_lock.line) <= len(threads):
            threads[0].join(0.001)
    for thread in threads:
        thread.join()
    assert list(map(verbs, mirror.heard)) == [["put"] * 3]
    mirror.check(db)


def test_it_tells_a_delete_from_a_sweep_and_a_purge(mirror, db):
    orders = orders_in(db)
    orders.put_many(Order(tenant, 1, placed=datetime.now(UTC)) for tenant in "abc")
    orders.put_many([Order("d", 1, customer="eve"), Order("e", 1)])
    mirror.heard.clear()
    orders.delete(("a", 1))
    db.purge({"tenant": "b"})
    db.purge({"customer": "eve"})
    orders.set_expiry("placed", timedelta(days=1))
    db.expire()
    causes = [detail[1] for commit in mirror.heard for _, _, detail in commit if detail[0]]
    assert causes == ["delete", Purge({"tenant": "b"}), Purge({"customer": "eve"}), "sweep"]
    mirror.check(db)


@pytest.mark.parametrize("batch_size", [None, 5])
@pytest.mark.parametrize("field", ["tenant", "customer"])
def test_it_hears_of_a_purge_that_finds_no_row(mirror, memory_db, field, batch_size):
    orders_in(memory_db)
    memory_db.purge({field: "gone"}, batch_size=batch_size)
    cause = Purge({field: "gone"}, is_atomic=batch_size is None)
    assert [detail[1] for [(_, _, detail)] in mirror.heard] == [cause]


def test_it_follows_loads_and_whatever_is_not_itemised(mirror, db, monkeypatch):
    pyarrow = require("pyarrow")
    use_tiny_blocks(monkeypatch)

    def heard():
        mirror.check(db)
        items = [item for commit in mirror.heard for item in commit]
        mirror.heard.clear()
        return {detail if verb == "reset" else verb for _, verb, detail in items}

    data = pyarrow.table({"n": range(20), "a": range(20), "b": range(20)})
    table = db.table_from("t", data[:10], key="n", packed=True)
    assert heard() == {"columns", "put", "load"}
    with db.begin() as tx:
        tx[table].put_arrow(data[10:])
    assert heard() == {"columns", "put"}
    table.put({"n": 3, "a": None, "b": None})
    heard()
    db.compact()
    table.set_packed(False)
    assert (heard(), blocks_of(db, "t")) == (set(), {})
    table.drop_field("b")
    assert heard() == {"drop_field"}
    with lexkey.open(":memory:") as copy:
        db.copy_to(copy)
        mirror.check(copy)
    assert heard() == {"copy"}
    db.drop("t")
    assert heard() == {"drop", "dropped"}


class Counter(Maintainer):
    """Every write reads and writes one key, as a log's would."""

    @classmethod
    def of(cls, layout):
        return [cls(layout)]

    def put(self, write, new, old):
        count = int(write.transaction.get(b"counter") or 0) + len(new.rows)
        write.transaction.put_many({b"counter": b"%d" % count}, "the counter")


@pytest.mark.parametrize("size", [1, 100])
def test_its_own_keys_make_no_two_transactions_conflict(mirror, db, monkeypatch, size):
    attach(monkeypatch, Counter)
    orders, transactions = orders_in(db), [db.begin(), db.begin()]
    for side, tx in enumerate(transactions):
        assert tx[orders].get(("acme", side)) is None
        tx[orders].put_many(Order("acme", n, receipt=str(n)) for n in range(side, 2 * size, 2))
    for tx in transactions:
        tx.commit()
    assert db._router.get_many([b"counter"]) == [b"%d" % (2 * size)]
    assert ids(orders.scan()) == list(range(2 * size))
    mirror.check(db)


class Seal(Maintainer):
    """Once the key `sealed` is there, it refuses the odd orders and any change of definition."""

    may_refuse = True

    @classmethod
    def of(cls, layout):
        return [cls(layout)]

    @classmethod
    def redefine(cls, transaction, name, after):
        if transaction.get(b"sealed"):
            raise SchemaError("sealed")
        return after

    def refusals(self, write, rows):
        is_sealed = write.transaction.get(b"sealed")
        return {key: EncodeError("sealed") for key in rows if is_sealed and key[-1] % 2}


def test_it_can_refuse_rows_and_definitions(db, monkeypatch):
    attach(monkeypatch, Seal)
    orders, tx = orders_in(db), db.begin()
    records = [Order("acme", number) for number in (4, 2, 3, 1)]
    tx[orders].put_many(records)
    db._router.write(lambda transaction: transaction.put_many({b"sealed": b"1"}, "the seal"))
    with pytest.raises(ConflictError, match="sealed"):
        tx.commit()
    with pytest.raises(EncodeError, match="sealed") as refusal:
        orders.put_many(records)
    assert (refusal.value.row, ids(orders.scan())) == (2, [])
    orders.put_many(records, on_conflict="ignore")
    with pytest.raises(SchemaError, match="sealed"):
        db.drop("orders")
    assert ids(orders.scan()) == ids(orders.index("by_customer").scan()) == [2, 4]
