"""Migrations: what they give, what they refuse, and what goes on around them."""

import enum
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct, defstruct
from support.concurrency import race
from support.migrating import RACE_STEPS, backlog_steps, check_race, every_key
from support.packing import use_tiny_blocks
from support.stepping import pausing

import lexkey
from lexkey import (
    DecodeError,
    EncodeError,
    Index,
    SchemaError,
    UniqueViolationError,
    casefold,
    each,
    rename_fields,
)
from lexkey.catalog.names import MARKER_KEY
from lexkey.jobs import steps

NOW = datetime.now(UTC)


class Old(Struct):
    tenant: str
    id: int
    subject: str
    tags: list[str] = []
    at: datetime = NOW


class New(Struct):
    tenant: str
    id: int
    title: str
    tags: list[str] = []
    at: datetime = NOW
    stars: int = 3


KEY = ("tenant", "id")
RENAME = rename_fields(subject="title")


def old_table(db, rows=200, **options):
    table = db.table("t", Old, key=KEY, **options)
    table.put_many(Old("acme", n, f"S{n}", [f"tag{n % 3}"]) for n in range(rows))
    return table


def test_a_rename_keeps_the_values_and_a_new_field_gets_its_default(db):
    old_table(db)
    new = db.table("t", New, key=KEY, migrations=[RENAME])
    assert list(new.scan()) == [New("acme", n, f"S{n}", [f"tag{n % 3}"]) for n in range(200)]
    assert (db.describe("t").migrations, db.describe("t").prefix) == (1, b"t//1\0")
    assert db.check() == []
    assert all(key.startswith((b"\0lexkey", b"t//1\0")) for key in every_key(db))


def test_only_the_missing_migrations_run_and_all_in_one_pass(db):
    calls = []

    def step(name):
        def add(row):
            calls.append(name)
            return row | {"value": row["value"] + name}

        return add

    db.keyspace("k", key={"n": int}, value=str, migrations=[step("a")]).put(1, "")
    steps = [step("a"), step("b"), step("c")]
    assert db.keyspace("k", key={"n": int}, value=str, migrations=steps).get(1) == "bc"
    assert db.keyspace("k", key={"n": int}, value=str, migrations=steps).get(1) == "bc"
    assert calls == ["b", "c"]


def test_a_keyspace_changes_its_key_and_its_value(db):
    db.keyspace("k", key={"n": int}).put_many((n, b"%d" % n) for n in range(100))

    def split(row):
        return {"tens": row["n"] // 10, "units": str(row["n"] % 10), "value": float(row["value"])}

    new = db.keyspace("k", key={"tens": int, "units": str}, value=float, migrations=[split])
    assert dict(new.scan(4)) == {(4, str(n)): 40.0 + n for n in range(10)}


def test_older_code_handles_and_page_tokens_are_refused_afterwards(db):
    old = old_table(db)
    token = old.scan().page(5).next
    new = db.table("t", New, key=KEY, migrations=[RENAME])
    for use in (lambda: old.get(("acme", 1)), lambda: old.put(Old("a", 1, "")), old.scan().count):
        with pytest.raises(SchemaError, match="migrated"):
            use()
    with pytest.raises(SchemaError, match="older than the store"):
        db.table("t", New, key=KEY)
    with pytest.raises(DecodeError, match="page token"):
        new.scan().page(5, token)


def test_a_snapshot_from_before_keeps_the_old_version(db):
    old = old_table(db)
    with db.snapshot():
        race(1, lambda _: db.table("t", New, key=KEY, migrations=[RENAME]))
        assert (old.scan().count(), old.get(("acme", 7)).subject) == (200, "S7")


def test_undeclared_indexes_and_expiry_follow_a_rename(db):
    class Renamed(Struct):
        tenant: str
        id: int
        title: str
        labels: list[str]
        opened: datetime

    indexes = {
        "text": Index(casefold("subject"), unique=True),
        "tag": Index(each("tags"), where=lexkey.col("subject") != "S0"),
    }
    old = old_table(db, indexes=indexes)
    old.put(Old("acme", 900, "gone", at=NOW - timedelta(days=2)))
    old.set_expiry("at", timedelta(days=1))
    steps = [RENAME, rename_fields(tags="labels", at="opened")]
    new = db.table("t", Renamed, key=KEY, migrations=steps)
    assert new.index("text").get("s7").title == "S7"
    assert [row.id for row in new.index("tag").scan("tag0")] == list(range(3, 200, 3))
    assert db.describe("t").expiry == ("opened", timedelta(days=1))
    assert (new.get(("acme", 900)), db.check()) == (None, [])
    new.set_expiry(None, revive=True)
    assert new.get(("acme", 900)).title == "gone"


def test_a_migration_may_give_the_programs_own_classes(memory_db):
    class Status(enum.Enum):
        OPEN = "open"

    class Place(Struct):
        names: set[str]

    class Rich(Struct):
        status: Status
        id: int
        place: Place

    old_table(memory_db, 3)

    def enrich(row):
        return {"id": row["id"], "status": Status.OPEN, "place": Place(set(row["tags"]))}

    new = memory_db.table("t", Rich, key=("status", "id"), migrations=[enrich])
    assert new.get((Status.OPEN, 2)) == Rich(Status.OPEN, 2, Place({"tag2"}))


def at_150(change):
    return lambda row: change(RENAME(row)) if row["id"] == 150 else RENAME(row)


def without(name):
    return lambda row: {field: value for field, value in row.items() if field != name}


REFUSALS = {
    "none": (at_150(lambda row: None), SchemaError, "got None"),
    "omitted": (at_150(without("tags")), SchemaError, "lacks the field 'tags'"),
    "unknown": (at_150(lambda row: row | {"x": 1}), SchemaError, "'x', which is not declared"),
    "misfit": (at_150(lambda row: row | {"title": 5}), EncodeError, "title"),
    "overwriting": (at_150(rename_fields(title="tags")), SchemaError, "overwrite the field 'tags'"),
    "near key": (at_150(lambda row: row | {"id": 149}), UniqueViolationError, "key"),
    "far key": (at_150(lambda row: row | {"id": 0}), UniqueViolationError, "key"),
    "unique": (at_150(lambda row: row | {"title": "S1"}), UniqueViolationError, "title='S1'"),
    "its own": (at_150(lambda row: 1 / 0), ZeroDivisionError, "division"),
}


@pytest.mark.parametrize(("function", "error", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_names_the_row_and_leaves_the_table_as_it_was(db, function, error, cause):
    old = old_table(db)
    before, indexes = every_key(db), {"u": Index("title", unique=True)}
    with pytest.raises(error, match=cause) as raised:
        db.table("t", New, key=KEY, indexes=indexes, migrations=[function])
    assert raised.match(r"row \('acme', 150\) of table 't'")
    after = every_key(db) | {MARKER_KEY: before[MARKER_KEY]}  # A marker never falls again.
    assert (after, old.get(("acme", 150)).subject) == (before, "S150")


@pytest.mark.parametrize("user", ["index", "expiry"])
@pytest.mark.parametrize("fields", [[], [("at", str)]], ids=["removed", "retyped"])
def test_it_does_not_start_if_an_undeclared_user_would_lose_its_field(memory_db, user, fields):
    from msgspec import defstruct

    old = old_table(memory_db, indexes={"i": Index("at")} if user == "index" else None)
    if user == "expiry":
        old.set_expiry("at", timedelta(days=1))
    before, record = every_key(memory_db), defstruct("R", [("id", int), *fields])
    with pytest.raises(SchemaError, match=f"{user}.* uses the field 'at'"):
        memory_db.table("t", record, key="id", migrations=[lambda row: 1 / 0])
    assert every_key(memory_db) == before


def test_a_migration_in_a_block_that_fails_is_undone(db):
    old = old_table(db)
    with pytest.raises(KeyError), db.transaction():
        assert db.table("t", New, key=KEY, migrations=[RENAME]).scan().count() == 200
        raise KeyError
    assert (old.scan().count(), db.describe("t").migrations, db.check()) == (200, 0, [])


def test_threads_that_start_together_migrate_once(db):
    db.keyspace("k", key={"n": int}, value=int).put_many((n, n) for n in range(2000))
    calls = []

    def double(row):
        calls.append(row["n"])
        return row | {"value": 2 * row["value"]}

    handles = race(4, lambda _: db.keyspace("k", key={"n": int}, value=int, migrations=[double]))
    assert [sum(each.scan().iter_values()) for each in handles] == [2000 * 1999] * 4
    assert set(calls) == set(range(2000))


@pytest.mark.parametrize("bad", ["rename", [None], {"a": len}])
def test_migrations_must_be_a_list_of_functions(memory_db, bad):
    with pytest.raises(SchemaError, match="list of functions"):
        memory_db.table("t", Old, key=KEY, migrations=bad)


@pytest.mark.parametrize("names", [{}, {"a": 1}, {"a": "c", "b": "c"}])
def test_rename_fields_checks_its_arguments(names):
    with pytest.raises(SchemaError, match="rename_fields"):
        rename_fields(**names)


def test_rename_fields_can_swap_two():
    assert rename_fields(a="b", b="a")({"a": 1, "b": 2, "c": 3}) == {"b": 1, "a": 2, "c": 3}


@settings(max_examples=settings().max_examples // 4)
@given(steps=RACE_STEPS, packed=st.booleans())
def test_no_write_of_old_code_between_the_steps_is_lost_or_undone(
    new_store, monkeypatch, steps, packed
):
    use_tiny_blocks(monkeypatch)
    with new_store() as store:
        check_race(store.open(), steps, packed)


@pytest.mark.parametrize("packed", [False, True])
def test_a_row_that_changes_again_while_it_waits_in_a_backlog_is_copied_once(
    new_store, monkeypatch, packed
):
    use_tiny_blocks(monkeypatch)
    for seed in range(settings().max_examples // 10):
        with new_store() as store:
            check_race(store.open(), backlog_steps(seed), packed)


def test_a_class_that_lacks_an_added_field_still_writes_after_a_migration(memory_db):
    class Starred(Old):
        stars: int = 3

    old_table(memory_db, 1)
    memory_db.table("t", Starred, key=KEY)
    new = memory_db.table("t", Starred, key=KEY, migrations=[dict])
    memory_db.table("t", Old, key=KEY, migrations=[dict]).put(Old("acme", 1, "later"))
    assert [row.stars for row in new.scan()] == [3, 3]


class Cat(Struct, tag=True, frozen=True):
    lives: int


class Dog(Struct, tag=True, frozen=True):
    tricks: int


class Point(Struct, array_like=True):
    x: int


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(Cat | Dog, Dog(2)), (list[Point], [Point(1)]), (frozenset[Cat], frozenset({Cat(9)}))],
    ids=str,
)
def test_values_that_are_not_read_as_dicts_pass_through(memory_db, annotation, value):
    memory_db.keyspace("k", key={"a": int}, value=annotation)[1] = value
    renamed = [rename_fields(a="b")]
    assert memory_db.keyspace("k", key={"b": int}, value=annotation, migrations=renamed)[1] == value


def test_such_a_value_does_not_lose_a_field_unasked(memory_db):
    memory_db.keyspace("k", key={"a": int}, value=Cat)[1] = Cat(9)
    Bare = defstruct("Cat", [], tag=True)
    with pytest.raises(EncodeError, match="row"):
        memory_db.keyspace("k", key={"a": int}, value=Bare, migrations=[dict])


def test_a_nested_field_that_is_new_gets_its_default(memory_db):
    Street = defstruct("Street", [("name", str), ("number", int)])
    Coded = defstruct("Coded", [("name", str), ("number", int, 0), ("code", str, "none")])
    Before = defstruct("Before", [("id", int), ("homes", list[Street])])
    After = defstruct("After", [("id", int), ("places", list[Coded])])
    memory_db.table("t", Before, key="id").put(Before(1, [Street("High", 7)]))
    rename = rename_fields(homes="places")

    def without_numbers(row):
        return row | {"places": [{"name": place["name"]} for place in row["places"]]}

    with pytest.raises(EncodeError, match="number"):
        memory_db.table("t", After, key="id", migrations=[rename, without_numbers])
    table = memory_db.table("t", After, key="id", migrations=[rename])
    assert table[1] == After(1, [Coded("High", 7, "none")])

    memory_db.keyspace("k", key={"a": int}, value=Street)[1] = Street("Low", 2)
    space = memory_db.keyspace("k", key={"b": int}, value=Coded, migrations=[rename_fields(a="b")])
    assert space[1] == Coded("Low", 2, "none")


def test_a_stop_iteration_from_a_function_is_raised_as_it_is(memory_db):
    old_table(memory_db)
    with pytest.raises(StopIteration) as failure:
        memory_db.table("t", Old, key=KEY, migrations=[lambda row: next(iter(()))])
    assert "cannot migrate row ('acme', 0)" in failure.value.__notes__[0]


def test_a_function_may_put_a_member_of_an_enum_inside_a_dict(memory_db):
    Kind = enum.Enum("Kind", {"HOME": "home", "WORK": "work"})
    Phone = defstruct("Phone", [("number", str), ("kind", Kind)])
    memory_db.keyspace("k", key={"id": int}, value=str)[1] = "555"

    def as_phones(row):
        return row | {"value": [{"number": row["value"], "kind": Kind.WORK}]}

    phones = memory_db.keyspace("k", key={"id": int}, value=list[Phone], migrations=[as_phones])
    assert phones[1] == [Phone("555", Kind.WORK)]


def test_a_packed_name_overtakes_a_writer_of_large_batches(memory_db, monkeypatch):
    old = memory_db.keyspace("k", key={"n": int}, value=int, packed=True)
    rounds = []

    def write(number):
        assert number < 30
        rounds.append(number)
        old.put_many(dict.fromkeys(range(600), number))

    monkeypatch.setattr("lexkey.jobs.migrate.run_steps", pausing(write))
    new = memory_db.keyspace("k", key={"n": int}, value=float, migrations=[dict])
    assert list(new.scan()) == [((n,), rounds[-1]) for n in range(600)]


def test_a_sweep_beside_an_interrupted_index_build_does_not_restart_it(memory_db, monkeypatch):
    old = old_table(memory_db)
    old.set_expiry("at", timedelta(days=1))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("lexkey.jobs.indexes.run_steps", Mock(side_effect=KeyboardInterrupt))
        memory_db.table("t", Old, key=KEY, indexes={"by_subject": Index("subject")})
    numbers = []

    def sweep(number):
        assert number == len(numbers)  # A second attempt would count from 0 again.
        numbers.append(number)
        memory_db.expire()

    monkeypatch.setattr("lexkey.jobs.migrate.run_steps", pausing(sweep))
    new = memory_db.table("t", New, key=KEY, migrations=[RENAME])
    assert (new.scan().count(), memory_db.check()) == (200, [])


def test_the_old_version_is_deleted_in_steps(db, monkeypatch):
    """One commit for it all would hold every key in memory on LevelDB, and keep writers waiting."""
    old_table(db, indexes={"by_subject": Index("subject")})
    monkeypatch.setattr(steps, "STEP_ROWS", 30)
    sizes, write = [], db._router.write

    def measuring(*arguments):
        result = write(*arguments)
        sizes.append(len(every_key(db)))
        return result

    monkeypatch.setattr(db._router, "write", measuring)
    assert len(list(db.table("t", New, key=KEY, migrations=[RENAME]).scan())) == 200
    assert max(sizes) - sizes[-1] >= 400
    assert max(before - after for before, after in pairwise(sizes)) <= 60
    assert db.check() == []
