"""One tenant's rows: matched, measured, moved and purged in steps."""

import enum
import itertools
from datetime import UTC, datetime
from decimal import Decimal
from math import nan
from typing import Any

import pytest
from msgspec import Struct, defstruct
from support.migrating import every_key
from support.orders import Order, orders_in
from support.stepping import pausing
from support.tenants import answers, check_move, populate

from lexkey import (
    F32,
    EncodeError,
    Index,
    SchemaError,
    UniqueViolationError,
    Usage,
    casefold,
    each,
    rename_fields,
)
from lexkey.jobs import purge


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Address(Struct, frozen=True):
    city: str
    colour: Colour = Colour.RED


class Wider(Struct):
    city: str
    colour: Colour
    street: str


AWARE, NAIVE = datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 1)

# The type, the value to purge, those that match it, and those that do not.
MATCHES = [
    (int | bool, True, [True], [1, 0]),
    (int | bool, 1, [1], [True]),
    (Any, [0], [[0], [0.0]], [[False], [0, 0]]),
    (dict[str, Any], {"a": True, "b": 1}, [{"b": 1, "a": True}], [{"a": 1, "b": 1}]),
    (set[int | bool], {True}, [{True}], [{1}, set()]),
    (F32, 0.1, [0.1, 0.10000000149011612], [0.5]),
    (float, 0.0, [0.0, -0.0], [1e-300]),
    (float, nan, [nan], [0.0]),
    (list[float], [nan], [[nan]], [[], [nan, nan]]),
    (list[str], ["a"], [["a"]], [["a", "b"]]),
    (Decimal, Decimal("1.0"), [Decimal("1.00"), Decimal(1)], [Decimal("1.01"), Decimal("NaN")]),
    (int, 2**64 - 1, [2**64 - 1], [1]),
    (int, 1, [1], [2**64 - 1]),
    (datetime, AWARE, [AWARE], [NAIVE]),
    (datetime, NAIVE, [NAIVE], [AWARE]),
    (Colour | None, Colour.RED, [Colour.RED], [Colour.BLUE, None]),
    (str | None, None, [None], [""]),
    (Address, Address("x"), [Address("x")], [Address("y"), Address("x", Colour.BLUE)]),
    (list[Address], [Address("x")], [[Address("x")]], [[]]),
    (frozenset[Address], frozenset({Address("x")}), [frozenset({Address("x")})], [frozenset()]),
]


@pytest.mark.parametrize(("annotation", "wanted", "matching", "others"), MATCHES, ids=repr)
def test_a_value_matches_as_its_index_would_or_else_exactly(
    memory_db, annotation, wanted, matching, others
):
    record = defstruct("R", [("id", int), ("f", annotation)])
    table = memory_db.table("t", record, key="id")
    table.put_many(record(*row) for row in enumerate([*others, *matching]))
    assert memory_db.usage(matching={"f": wanted})["t"].rows == len(matching)
    memory_db.purge({"f": wanted})
    assert [row.id for row in table.scan()] == list(range(len(others)))


def test_an_object_with_more_fields_is_refused_and_not_cut_down(memory_db):
    record = defstruct("R", [("id", int), ("f", Address)])
    memory_db.table("t", record, key="id").put(record(1, Address("x")))
    with pytest.raises(EncodeError, match="field 'f'"):
        memory_db.purge({"f": Wider("x", Colour.RED, "High Street")})


class Note(Struct):
    id: int
    tenant: str
    tags: list[str] = []


@pytest.mark.parametrize("batch_size", [None, 1, 7])
@pytest.mark.parametrize(
    "index",
    [
        Index("tenant"),
        Index("tenant", "id", unique=True),
        Index(casefold("tenant")),
        Index("tenant", each("tags")),
        Index("id", "tenant"),
    ],
    ids=repr,
)
def test_a_purge_is_exact_whatever_index_starts_with_the_field(db, index, batch_size):
    notes = db.table("notes", Note, key="id", indexes={"i": index})
    tenants = ["acme", "ACME", "acme2"]
    notes.put_many(Note(n, tenants[n % 3], ["a", "b"][: n % 4]) for n in range(60))
    assert db.purge({"tenant": "acme"}, batch_size=batch_size) == ["notes"]
    assert ([note.id for note in notes.scan()], db.check()) == ([n for n in range(60) if n % 3], [])


def test_through_an_index_no_other_row_is_read(disk_store, bare):
    notes = disk_store.open().table("notes", Note, key="id", indexes={"i": Index("tenant")})
    notes.put_many([Note(1, "acme"), Note(2, "other")])
    damaged = max(key for key in bare.walk(disk_store) if key.startswith(b"notes\0"))
    bare.put(disk_store, {damaged: b"\xc1"})
    db = disk_store.open()
    assert db.usage(matching={"tenant": "acme"})["notes"].rows == 1
    db.purge({"tenant": "acme"})
    assert list(db["notes"].scan().iter_keys()) == [(2,)]


def between_steps(monkeypatch, action):
    """Call `action(number)` before each step of a purge."""
    monkeypatch.setattr(purge, "run_steps", pausing(action))


def test_each_step_is_consistent_and_takes_at_most_the_batch_size(db, monkeypatch):
    populate(db, "acme", "acme2")
    left = []

    def look(_):
        assert db.check() == []
        left.append(sum(each.rows for each in db.usage(matching={"tenant": "acme"}).values()))

    between_steps(monkeypatch, look)
    db.purge({"tenant": "acme"}, batch_size=25)
    look(None)
    assert left[-1] == 0 and max(a - b for a, b in itertools.pairwise(left)) == 25


@pytest.mark.parametrize("change", ["drop_index", "migrate"])
def test_a_purge_in_steps_outlasts_a_change_of_definition(db, monkeypatch, change):
    notes = db.table("notes", Note, key="id", indexes={"i": Index("tenant")})
    notes.put_many(Note(n, "acme" if n % 2 else "other") for n in range(40))

    def act(number):
        if number == 2 and change == "drop_index":
            notes.drop_index("i")
        elif number == 2:
            db.table("notes", Note, key="id", migrations=[lambda row: row | {"id": -row["id"]}])

    between_steps(monkeypatch, act)
    db.purge({"tenant": "acme"}, batch_size=3)
    assert [note["tenant"] for note in db["notes"].scan()] == ["other"] * 20


def test_a_purge_in_steps_says_so_if_its_field_is_renamed_under_it(db, monkeypatch):
    db.keyspace("other", key={"tenant": str})
    db.keyspace("k", key={"tenant": str, "n": int}).put_many((("acme", n), b"") for n in range(9))

    def rename(number):
        if number == 1:
            db.keyspace("k", key={"org": str, "n": int}, migrations=[rename_fields(tenant="org")])

    between_steps(monkeypatch, rename)
    with pytest.raises(SchemaError, match="some of the rows may remain"):
        db.purge({"tenant": "acme"}, batch_size=3)


def test_usage_agrees_with_a_walk_of_the_bare_engine(disk_store, bare):
    def stored():
        sizes = {}
        for key, value in bare.walk(disk_store).items():
            name = key.replace(b"\1", b"\0").replace(b"/", b"\0").partition(b"\0")[0].decode()
            sizes[name] = sizes.get(name, 0) + len(key) + len(value)
        return {name: size for name, size in sizes.items() if name}

    populate(disk_store.open(), "acme", "acme2")
    whole, acme = disk_store.db.usage(), disk_store.db.usage(matching={"tenant": "acme"})
    assert {name: each.bytes for name, each in whole.items()} == stored()
    disk_store.open().purge({"tenant": "acme"})
    assert {name: whole[name].bytes - acme[name].bytes for name in whole} == stored()
    assert {(whole[name].rows, acme[name].rows) for name in whole} == {(120, 60)}
    assert set(disk_store.open().usage(matching={"tenant": "acme"}).values()) == {Usage(0, 0)}


@pytest.mark.parametrize("target_engine", ["lmdb", "rocksdb"])
def test_a_tenant_moves_between_stores_that_hold_others(db, store_on, target_engine):
    check_move(db, store_on(target_engine).open())


def test_into_an_empty_store_the_copy_is_that_of_a_store_with_only_the_tenant(db, store_on):
    populate(db, "acme", "acme2")
    alone, target = store_on("memory").open(), store_on("memory").open()
    populate(alone, "acme")
    db.keyspace("unrelated", key={"n": int}).put(1, b"")
    db.copy_to(target, matching={"tenant": "acme"})
    assert (target.names(), target.check()) == (alone.names(), [])
    assert answers(target, "acme") == answers(alone, "acme")
    assert answers(target, "acme2") == answers(alone, "acme2")


def test_the_target_keeps_its_own_indexes_and_the_rows_their_own_defaults(db, memory_db):
    def starred(default):
        return defstruct("Starred", [("stars", int, default)], bases=(Note,))

    db.table("notes", Note, key="id").put(Note(1, "acme"))
    db.table("notes", starred(1), key="id")
    memory_db.table("notes", Note, key="id").put(Note(2, "other"))
    target = memory_db.table("notes", starred(5), key="id", indexes={"i": Index("stars")})
    db.copy_to(memory_db, matching={"tenant": "acme"})
    assert [(note.id, note.stars) for note in target.index("i").scan()] == [(1, 1), (2, 5)]
    assert memory_db.check() == []


OBSTACLES = {
    "key": (lambda db: orders_in(db).put(Order("acme", 59)), UniqueViolationError),
    "unique": (
        lambda db: orders_in(db).put(Order("b", 1, receipt="acme 59")),
        UniqueViolationError,
    ),
    "fields": (lambda db: db.table("orders", Note, key=("tenant", "id")), SchemaError),
    "kind": (lambda db: db.keyspace("orders", key={"tenant": str, "id": int}), SchemaError),
    "migrations": (
        lambda db: db.table("orders", Order, key=("tenant", "id"), migrations=[dict]),
        SchemaError,
    ),
}


@pytest.mark.parametrize(("prepare", "error"), OBSTACLES.values(), ids=OBSTACLES)
def test_a_refused_copy_changes_nothing(db, memory_db, prepare, error):
    populate(memory_db, "acme")
    prepare(db)
    before = every_key(db)
    with pytest.raises(error, match="orders"):
        memory_db.copy_to(db, matching={"tenant": "acme"})
    assert every_key(db) == before


@pytest.mark.parametrize("matching", [{}, "acme", {"nobody": 1}])
def test_matching_must_name_fields_that_something_has(memory_db, store_on, matching):
    populate(memory_db, "acme")
    target = store_on("memory").open()
    with pytest.raises(SchemaError):
        memory_db.copy_to(target, matching=matching)
    with pytest.raises(SchemaError):
        memory_db.usage(matching=matching)
    assert every_key(target) == {}


@pytest.mark.parametrize(("on_conflict", "receipts"), [("replace", "abc"), ("ignore", "bac")])
def test_a_restore_settles_taken_keys_as_put_many_does(db, memory_db, on_conflict, receipts):
    orders_in(memory_db).put_many(Order("acme", n, receipt=r) for n, r in enumerate("abc"))
    orders_in(db).put_many(Order("acme", n, receipt=r) for n, r in enumerate("ba"))
    with pytest.raises(EncodeError, match="on_conflict"):
        memory_db.copy_to(db, matching={"tenant": "acme"}, on_conflict="skip")
    memory_db.copy_to(db, matching={"tenant": "acme"}, on_conflict=on_conflict)
    assert ("".join(order.receipt for order in orders_in(db).scan()), db.check()) == (receipts, [])


def test_a_restore_fills_the_fields_added_since_and_loses_none(db, memory_db):
    place = defstruct("Place", [("city", str)])
    zipped = defstruct("Place", [("zip", str, "none")], bases=(place,))
    old = defstruct("R", [("id", int), ("tenant", str), ("place", place)])
    new = defstruct("R", [("id", int), ("tenant", str), ("place", zipped), ("stars", int, 3)])
    for store in (db, memory_db):
        store.table("t", old, key="id").put(old(1, "acme", place("Ulm")))
    live = db.table("t", new, key="id", indexes={"i": Index("stars")})
    live.put(new(1, "acme", zipped("Ely", "CB7"), 5))

    def copy(source, target):
        source.copy_to(target, matching={"tenant": "acme"}, on_conflict="replace")

    with pytest.raises(SchemaError, match="newest code"):
        copy(db, memory_db)
    copy(memory_db, db)
    assert (list(live.index("i").scan(3)), db.check()) == ([new(1, "acme", zipped("Ulm"))], [])
    backup = memory_db.table("t", new, key="id")
    live.scan().update(stars=4)
    copy(db, memory_db)
    assert backup[1].stars == 4


def test_a_step_takes_no_row_whose_index_entries_it_has_no_room_for(memory_db, monkeypatch):
    orders, left = orders_in(memory_db), []
    orders.put_many(Order("acme", n, receipt=str(n)) for n in range(20))
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 11)  # Each row has three keys.
    between_steps(monkeypatch, lambda _: left.append(orders.scan().count()))
    memory_db.purge({"tenant": "acme"}, batch_size=100)
    assert max(a - b for a, b in itertools.pairwise(left)) <= 3
