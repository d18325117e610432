"""Old and new versions of a record class never lose or silently change a field."""

import dataclasses
import uuid

import msgspec
import pytest

from lexkey import U8, Index, SchemaError

BASE = [("id", int), ("name", str)]


@pytest.fixture(params=[msgspec.defstruct, dataclasses.make_dataclass], ids=["struct", "dataclass"])
def version(request, db):
    """Opens the table with a class of the given fields, and returns (class, table)."""

    def open_as(*fields, **indexes):
        record = request.param("User", fields)
        return record, db.table("users", record, key=("id",), indexes=indexes)

    return open_as


def test_rows_keep_the_default_that_a_field_had_when_added(db, version):
    Old, old = version(*BASE)
    old.put(Old(1, "ann"))
    version(*BASE, ("plan", str, "free"))
    New, new = version(*BASE, ("plan", str, "paid"), by_plan=Index("plan"))
    new.put(New(2, "bob"))
    assert list(new.scan()) == [New(1, "ann", "free"), New(2, "bob", "paid")]
    assert list(new.index("by_plan").scan("free")) == [new[1]]
    assert db["users"][1] == {"id": 1, "name": "ann", "plan": "free"}
    db.purge({"plan": "free"})
    assert (list(new.scan().iter_keys()), db.check()) == ([(2,)], [])


def test_a_class_that_lacks_a_field_reads_but_does_not_write(version):
    opened_before = version(*BASE)
    New, new = version(*BASE, ("plan", str, "free"))
    new.put(New(1, "ann", "paid"))
    for Old, old in (opened_before, version(*BASE)):
        assert old[1] == Old(1, "ann")
        for write, argument in [
            (old.put, Old(1, "anne")),
            (old.insert, Old(2, "bob")),
            (old.put_many, [Old(1, "anne")]),
            (old.delete, 1),
            (old.delete_range, ()),
        ]:
            with pytest.raises(SchemaError, match="plan"):
                write(argument)
    assert list(new.scan()) == [New(1, "ann", "paid")]


def test_a_dropped_field_is_gone_from_every_row(db, version):
    New, new = version(*BASE, ("plan", str, "free"))
    new.put_many(New(n, "ann", "paid") for n in range(2500))
    Old, old = version(*BASE)
    old.drop_field("plan")
    old.put(Old(1, "anne"))
    assert db["users"][1] == {"id": 1, "name": "anne"}
    with pytest.raises(SchemaError, match="plan"):
        new.put(New(1, "ann", "paid"))
    _, again = version(*BASE, ("plan", int, 7))
    assert ({user.plan for user in again.scan()}, db.check()) == ({7}, [])


@pytest.mark.parametrize("name", ["id", "name", "absent"])
def test_a_key_or_indexed_field_cannot_be_dropped(db, version, name):
    User, users = version(*BASE, by_name=Index("name"))
    users.put(User(1, "ann"))
    with pytest.raises(SchemaError, match=name):
        db["users"].drop_field(name)
    assert users[1] == User(1, "ann")


@pytest.mark.parametrize(
    "fields",
    [
        [*BASE, ("plan", str)],
        [*BASE, ("plan", int, "free")],
        [("id", int), ("name", bytes)],
        [("id", int), ("name", str | None)],
        [("id", U8), ("name", str)],
        [("name", str)],
    ],
    ids=str,
)
def test_any_other_change_is_refused(db, version, fields):
    User, users = version(*BASE)
    with pytest.raises(SchemaError):
        version(*fields)
    users.put(User(1, "ann"))
    assert db["users"][1] == {"id": 1, "name": "ann"}


def test_a_default_that_is_not_constant_or_another_key_is_refused(memory_db):
    User = msgspec.defstruct("User", BASE)
    memory_db.table("users", User, key=("id",))
    token = ("token", uuid.UUID, msgspec.field(default_factory=uuid.uuid4))
    with pytest.raises(SchemaError, match="token"):
        memory_db.table("users", msgspec.defstruct("User", [*BASE, token]), key=("id",))
    with pytest.raises(SchemaError):
        memory_db.table("users", User, key=("name",))


def test_fields_may_be_reordered(version):
    User, users = version(*BASE, by_name=Index("name"))
    users.put(User(1, "ann"))
    Reordered, reordered = version(*reversed(BASE))
    reordered.put(Reordered("bob", 2))
    assert list(users.index("by_name").scan()) == [User(1, "ann"), User(2, "bob")]
