"""Which keyspaces and tables a purge, `usage` or a tenant's copy covers, and what it refuses."""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import pytest
from msgspec import Struct, defstruct
from support.migrating import every_key

from lexkey import EncodeError, SchemaError, UnknownNameError
from lexkey.catalog import layouts

ACME = {"tenant": "acme"}


@dataclass
class Session:
    tenant: str


class Tagged(Struct, tag=True):
    tenant: str


class Anonymous(Struct, tag=True):
    pass


class Listed(Struct, array_like=True):
    tenant: str


class Pair(NamedTuple):
    tenant: str


class Typed(TypedDict):
    tenant: str


def with_visits(db):
    visits = db.keyspace("visits", key={"tenant": str}, value=int)
    visits.put_many({"acme": 1, "other": 2})
    return visits


def assert_all_three_refuse(db, target, match, **names):
    before = every_key(db)
    for call in (
        lambda: db.purge(ACME, **names),
        lambda: db.purge(ACME, batch_size=1, **names),
        lambda: db.usage(matching=ACME, **names),
        lambda: db.copy_to(target, matching=ACME, **names),
    ):
        with pytest.raises(SchemaError, match=match):
            call()
    assert (every_key(db), target.names()) == (before, [])


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("value", "record", "another"),
    [
        *((cls, cls, cls(tenant="acme2")) for cls in (Session, Listed, Pair, Typed)),
        (Session | None, Session, None),
        (Session | str, Session, "acme"),
        (Session | list[str], Session, ["acme"]),
        (Tagged | Anonymous, Tagged, Anonymous()),
    ],
)
def test_a_field_inside_a_value_is_refused_until_its_keyspace_is_named(
    memory_db, store_on, value, record, another, packed
):
    db, target, visits = memory_db, store_on("memory").open(), with_visits(memory_db)
    sessions = db.keyspace("sessions", key={"n": int}, value=value, packed=packed)
    sessions.put_many((n, record(tenant="acme") if n % 2 else another) for n in range(20))
    db.compact()
    assert_all_three_refuse(db, target, "keyspace 'sessions' has 'tenant' inside a value.*names=")

    assert db.purge(ACME, names=["visits"], dry_run=True) == ["visits"]
    names = ["visits", "sessions"]
    assert [used.rows for used in db.usage(matching=ACME, names=names).values()] == [10, 1]
    db.copy_to(target, matching=ACME, names=names)
    assert list(target["sessions"].scan().iter_keys()) == [(n,) for n in range(1, 20, 2)]
    assert db.purge(ACME, names=names) == ["sessions", "visits"]
    assert (list(sessions.scan().iter_values()), list(visits.scan().iter_values())) == (
        [another] * 10,
        [2],
    )


@pytest.mark.parametrize("field", ["Tenant", "tenant_id", "tenantId", "_tenant", "TENANT_ID"])
def test_another_spelling_is_refused_and_takes_a_call_of_its_own(memory_db, store_on, field):
    db, target, visits = memory_db, store_on("memory").open(), with_visits(memory_db)
    old = db.keyspace("old", key={"n": int, field: str})
    old.put_many({(1, "acme"): b"", (1, "other"): b""})
    assert_all_three_refuse(db, target, f"keyspace 'old' has '{field}'")
    assert_all_three_refuse(db, target, f"though it has '{field}'", names=["old", "visits"])
    with pytest.raises(SchemaError, match="keyspace 'visits' has 'tenant'"):
        db.purge({field: "acme"})
    db.purge(ACME, names=["visits"])
    db.purge({field: "acme"}, names=["old"])
    assert (list(old.scan().iter_keys()), visits.scan().count()) == ([(1, "other")], 1)


def test_a_field_of_a_nested_record_is_refused_and_left_to_a_scan(memory_db, store_on):
    db, target = memory_db, store_on("memory").open()
    with_visits(db)
    record = defstruct("Invoice", [("id", int), ("payer", Session)])
    invoices = db.table("invoices", record, key="id")
    invoices.put(record(1, Session("acme")))
    assert_all_three_refuse(db, target, "table 'invoices' has 'tenant' inside a value")
    assert_all_three_refuse(db, target, r"scan\(\).where", names=["invoices"])
    assert invoices.scan().where(lambda row: row.payer.tenant == "acme").delete() == 1


def test_a_name_that_could_not_hold_the_rows_is_passed_over(memory_db):
    memory_db.keyspace("a", key={"tenant": str, "user": int})
    memory_db.keyspace("b", key={"tenant_id": str, "tenants": int, "user_name": str})
    assert memory_db.purge({"tenant": "acme", "user": 1}) == ["a"]


def test_names_alone_choose_whole_keyspaces_and_tables(memory_db, store_on):
    visits, target = with_visits(memory_db), store_on("memory").open()
    memory_db.keyspace("other", key={"n": int})
    memory_db.copy_to(target, names=["visits"])
    assert (target.names(), list(target["visits"].scan())) == (["visits"], list(visits.scan()))
    assert memory_db.usage(names=["visits"]) == target.usage()


@pytest.mark.parametrize(
    ("fields", "names", "error"),
    [
        (ACME, [], SchemaError),
        (ACME, "visits", SchemaError),
        (ACME, ["visits", "nothing"], UnknownNameError),
        (ACME, [["visits"]], UnknownNameError),
        (None, ["visits"], SchemaError),
        ({}, ["visits"], SchemaError),
        ({"tenant": None}, ["sessions"], EncodeError),
        ({"tenant": None}, ["table"], EncodeError),
    ],
)
def test_a_mistaken_purge_deletes_nothing(memory_db, fields, names, error):
    visits = with_visits(memory_db)
    memory_db.keyspace("sessions", key={"n": int}, value=Session)
    memory_db.table("table", defstruct("R", [("id", int), ("tenant", str)]), key="id")
    with pytest.raises(error):
        memory_db.purge(fields, names=names)
    assert visits.scan().count() == 2


@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_key_of_minus_zero_is_not_that_of_zero(memory_db, batch_size):
    zeros = memory_db.keyspace("k", key={"x": float, "n": int}, value=str)
    zeros.put_many([((0.0, 1), "plus"), ((-0.0, 1), "minus")])
    memory_db.purge({"x": 0.0}, batch_size=batch_size)
    assert list(zeros.scan().iter_values()) == ["minus"]


def test_a_purge_in_steps_does_not_read_the_whole_catalog_at_each_step(memory_db, monkeypatch):
    with memory_db.transaction():
        for n in range(1100):  # More than are cached.
            memory_db.keyspace(f"k{n}", key={"tenant": str}).put("acme", b"")
    decoded, decode = [], layouts.decode_definition
    monkeypatch.setattr(layouts, "decode_definition", lambda *a: decoded.append(a) or decode(*a))
    assert len(memory_db.purge(ACME, batch_size=200)) == 1100
    assert len(decoded) <= 2 * 1100
    assert len(every_key(memory_db)) == 1100 + 1
