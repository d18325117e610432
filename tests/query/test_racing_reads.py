"""Every kind of read, while another thread or process drops, redefines and changes the names."""

import inspect
import sys
import threading
from collections import Counter

import msgspec
import pytest
from support.concurrency import finish, race, start_python
from support.stores import require

import lexkey
from lexkey import Index, SchemaError, col


def define(db, *, extra=False, other=False):
    """The table and the keyspace. The `other` ones decode as these without error, but wrongly."""
    number = lexkey.U64 if other else int
    fields = [("group", number), ("id", number), ("name", str), ("code", str)]
    record = msgspec.defstruct("Row", [*fields, *[("extra", int, 5)] * extra])
    indexes = {"named": Index("code" if other else "name", unique=True)}
    table = db.table("t", record, key=("group", "id"), indexes=indexes)
    keyspace = db.keyspace("k", key={"group": number, "id": number}, value=int)
    return record, table, keyspace


def fill(db, *, other=False):
    record, table, keyspace = define(db, other=other)
    first = 2**63 if other else 0  # As a U64, this has the bytes of the int 0.
    keys = [(first + n // 3, first + n) for n in range(6)]
    names = [("theirs", f"n{n}") if other else (f"n{n}", "ours") for n in range(6)]
    table.put_many(record(*key, *name) for key, name in zip(keys, names, strict=True))
    keyspace.put_many((key, -1 if other else key[1]) for key in keys)


def change_names(db, rounds):
    for _ in range(rounds):
        define(db, extra=True)[1].scan().update(extra=7)
        _, table, _ = define(db)
        table.drop_field("extra")
        table.drop_index("named")
        for other in (True, False):
            db.drop("t")
            db.drop("k")
            fill(db, other=other)


def reads_of(table, keyspace, index, with_extra):
    reads = {
        "index get": lambda: index.get("n1"),
        "extra": lambda: with_extra.get((0, 1)),
        "extras": lambda: list(with_extra.scan().select("extra")),
        "sevens": lambda: with_extra.scan().where(extra=7).count(),
    }
    for name, handle in {"table": table, "keyspace": keyspace}.items():
        reads |= {
            f"{name} get": lambda h=handle: h.get((0, 1)),
            f"{name} get_many": lambda h=handle: h.get_many([(0, 1), (1, 5)]),
            f"{name} in": lambda h=handle: (0, 1) in h,
            f"{name} latest": lambda h=handle: list(h.scan().latest(per="group")),
        }
    for name, source in {"table": table, "keyspace": keyspace, "index": index}.items():
        scan = source.scan()
        reads |= {
            f"{name} partitions": source.partitions,
            f"{name} scan": lambda scan=scan: list(scan),
            f"{name} keys": lambda scan=scan: list(scan.iter_keys()),
            f"{name} values": lambda scan=scan: list(scan.iter_values()),
            f"{name} count": scan.count,
            f"{name} first": scan.first,
            f"{name} page": lambda scan=scan: scan.page(2),
            f"{name} where": lambda scan=scan: list(scan.where(col("id") > 1).select("id")),
            f"{name} arrow": lambda scan=scan: scan.to_arrow().to_pylist(),
            f"{name} sum": lambda scan=scan: scan.aggregate(n=col("id").sum()).to_pylist(),
        }
    return reads


def check_reads(db, start_changes):
    """`start_changes()` gives a function that returns once they are over."""
    require("pyarrow")
    _, table, keyspace = define(db)
    with_extra = define(db, extra=True)[1]
    reads = reads_of(table, keyspace, table.index("named"), with_extra)
    right = {name: [] for name in reads}
    for step in (lambda: None, lambda: fill(db), lambda: with_extra.scan().update(extra=7)):
        step()
        for name, read in reads.items():
            right[name].append(read())
    wait, is_over = start_changes(), threading.Event()

    def work(n):
        outcomes = Counter()
        if n == 0:
            try:
                wait()
            finally:
                is_over.set()
        while not is_over.is_set():
            for name, read in reads.items():
                try:
                    assert read() in right[name], name
                    outcomes["right"] += 1
                except SchemaError:
                    outcomes["refused"] += 1
        return outcomes

    assert sum(race(3, work), Counter()).keys() == {"right", "refused"}
    assert table.get((0, 1)).name == "n1"  # The name is as it was, so the handle works again.


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_each_answer_beside_a_thread_is_right_for_some_moment(db):
    check_reads(db, lambda: lambda: change_names(db, 8))


def test_each_answer_beside_a_process_is_right_for_some_moment(store_on):
    store = store_on("lmdb")
    functions = "".join(map(inspect.getsource, (define, fill, change_names)))
    code = f"import msgspec\nfrom lexkey import Index\n{functions}change_names(db, 40)"

    def start_changes():
        process = start_python(store, code)
        return lambda: finish(process)

    check_reads(store.open(), start_changes)
