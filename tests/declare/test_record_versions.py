"""Old and new versions of a record class never lose or silently change a field."""

import dataclasses
import subprocess
import sys
import uuid

import msgspec
import pytest
from msgspec import defstruct
from support.stores import require

import lexkey
from lexkey import U8, DecodeError, EncodeError, Index, SchemaError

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


def test_a_class_that_lacks_a_field_keeps_its_values(db, version):
    opened_before = version(*BASE)
    New, new = version(*BASE, ("plan", str, "free"), by_plan=Index("plan"))
    for Old, old in (opened_before, version(*BASE)):
        new.put_many([New(1, "ann", "paid"), New(3, "cy", "paid"), New(4, "di", "paid")])
        assert old[1] == Old(1, "ann")
        old.put(Old(1, "anne"))
        old.insert(Old(2, "bob"))
        old.delete(4)
        old.put_many([Old(3, "cyd"), Old(4, "dee")])
        paid, free = [New(1, "anne", "paid"), New(3, "cyd", "paid")], [New(2, "bob"), New(4, "dee")]
        assert list(new.index("by_plan").scan()) == free + paid
        old.delete_range(())
        assert (list(new.scan()), db.check()) == ([], [])


def test_a_new_row_cannot_do_without_a_field_that_has_no_stored_default(version):
    Whole, whole = version(*BASE)
    whole.put(Whole(1, "ann"))
    Part, part = version(("id", int))
    part.put(Part(1))
    with pytest.raises(SchemaError, match=r"'name'.*migrations.*drop_field, which deletes"):
        part.put_many([Part(1), Part(2)])
    assert list(whole.scan()) == [Whole(1, "ann")]


def test_a_narrower_class_refuses_only_the_rows_that_do_not_fit(version):
    Old, old = version(*BASE)
    New, new = version(("id", int), ("name", str | None))
    new.put_many([New(1, None), New(2, "bob")])
    old.put(Old(3, "cy"))
    assert old[2] == Old(2, "bob")
    with pytest.raises(DecodeError, match="name"):
        old.get(1)
    assert list(new.scan()) == [New(1, None), New(2, "bob"), New(3, "cy")]


@pytest.mark.parametrize("new", [("title", str, ""), ("title", int | None, None)])
def test_what_looks_like_a_rename_is_refused_every_time_and_changes_nothing(db, version, new):
    Old, old = version(*BASE)
    old.put(Old(1, "ann"))
    before = db.describe("users")
    for _ in range(2):
        with pytest.raises(SchemaError, match=r"rename_fields\(name='title'\).*retired=\['name'\]"):
            version(("id", int), new, by_id=Index("id"))
    assert db.describe("users") == before


def test_a_refused_rename_goes_through_with_its_migration(db, version):
    Old, old = version(*BASE)
    old.put(Old(1, "ann"))
    New = defstruct("New", [("id", int), ("title", str, "")])
    new = db.table("users", New, key="id", migrations=[lexkey.rename_fields(name="title")])
    assert new[1] == New(1, "ann")


def test_a_retired_field_keeps_its_values_through_a_deploy_and_a_rollback(db, version):
    Old, old = version(("id", int), ("name", str, ""), ("nick", str, ""))
    old.put(Old(1, "ann", "an"))
    New = defstruct("New", [("id", int), ("age", int, 0)])
    with pytest.raises(SchemaError, match=r"If 'nick' was.*retired=\['nick', 'name'\]"):
        db.table("users", New, key="id", retired=["name"])
    db.table("users", New, key="id", retired=["name", "nick"]).put(New(1, 30))
    old.put(Old(1, "anne", "an"))
    assert db.table("users", Old, key="id")[1] == Old(1, "anne", "an")
    assert db["users"][1] == {"id": 1, "name": "anne", "nick": "an", "age": 30}
    assert list(db.table("fresh", New, key="id", retired=["name", "nick"]).scan()) == []
    with pytest.raises(SchemaError, match="retired is a list"):
        db.table("users", New, key="id", retired="name")


def test_the_refusal_says_that_new_rows_need_a_first_field_until_it_is_dropped(db, version):
    version(*BASE)
    New = defstruct("New", [("id", int), ("age", int, 0)])
    with pytest.raises(SchemaError, match=r"New rows.*db\['users'\].drop_field\('name'\)"):
        db.table("users", New, key="id")
    new = db.table("users", New, key="id", retired=["name"])
    with pytest.raises(SchemaError, match="needs a value for 'name'"):
        new.put(New(1, 30))
    db["users"].drop_field("name")
    new.put(New(1, 30))
    assert db["users"][1] == {"id": 1, "age": 30}


def test_a_field_that_moves_into_a_nested_class_looks_like_a_rename(db, version):
    Home, Zipped = defstruct("Home", [("city", str)]), [("city", str), ("zip", str, "")]
    version(("id", int), ("home", Home), ("zip", str))
    with pytest.raises(SchemaError, match=r"If 'zip' was renamed to 'home.zip'"):
        version(("id", int), ("home", defstruct("Home", Zipped)))


@pytest.mark.parametrize("column", ["Temp (C)", "from"])
def test_the_refusal_spells_a_rename_of_any_column_as_python(db, column):
    db.table_from("t", [{"id": 1, column: "a"}], key="id", types={"id": int, column: str})
    Renamed = msgspec.defstruct("Renamed", [("id", int), ("title", str | None, None)])
    with pytest.raises(SchemaError) as caught:
        db.table("t", Renamed, key="id")
    assert f"rename_fields(**{{'{column}': 'title'}})" in str(caught.value)


def test_a_catalog_handle_need_not_give_the_fields_added_since_it_was_opened(db, version):
    version(*BASE)
    dicts = db["users"]
    New, new = version(*BASE, ("plan", str, "free"), by_plan=Index("plan"))
    new.put_many([New(1, "ann", "paid"), New(2, "bob", "paid")])
    dicts.put({"id": 1, "name": "anne"})  # Encoded under the old definition
    dicts.put_many([{"id": 2, "name": "rob"}, {"id": 3, "name": "cy"}, dicts[1] | {"id": 4}])
    assert [user.plan for user in new.scan()] == ["paid", "paid", "free", "paid"]
    assert db.check() == []
    with pytest.raises(EncodeError, match="lacks the field 'plan'"):
        db["users"].put({"id": 5, "name": "ed"})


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


def test_a_handle_survives_a_dropped_field_that_returns_with_another_type(memory_db):
    def open_with(*fields):
        Row = defstruct("Row", [("id", int), *fields])
        return Row, memory_db.table("t", Row, key="id")

    Numbered, numbered = open_with(("x", int))
    numbered.put(Numbered(1, 2))
    (Bare, bare), rows = open_with(), memory_db["t"]
    rows.drop_field("x")
    assert rows[1] == {"id": 1}
    open_with(("x", str, "none"))
    assert (bare[1], rows[1]) == (Bare(1), {"id": 1, "x": "none"})
    with pytest.raises(SchemaError):
        numbered.get(1)


def test_a_field_that_is_named_like_a_special_method_can_be_a_key(memory_db):
    Row = defstruct("Row", [("__id__", int), ("__rank__", int)])
    table = memory_db.table("t", Row, key="__id__", indexes={"i": lexkey.Index("__rank__")})
    table.put(Row(1, 2))
    assert [table[1]] == list(table.index("i").scan(2)) == [Row(1, 2)]


@pytest.mark.parametrize("packed", [False, True])
def test_a_newer_class_reads_a_read_only_backup(tmp_path, packed):
    if packed:
        require("pcodec")
    Home = defstruct("Home", [("city", str)])
    Zipped = defstruct("Home", [("city", str), ("zip", str, "?")])
    Old = defstruct("Old", [("id", int), ("n", U8), ("home", Home)])
    New = defstruct("New", [("id", int), ("n", int | None), ("home", Zipped), ("rank", int, 5)])
    with lexkey.open(tmp_path) as db:
        db.table("t", Old, key="id", packed=packed).put(Old(1, 2, Home("Oslo")))
        db.keyspace("k", key={"id": int}, value=Home, packed=packed)[1] = Home("Rome")
        db.compact()
        before = db.describe("t")
    with lexkey.open(tmp_path, read_only=True) as db:
        table = db.table("t", New, key="id", indexes={} if packed else {"i": Index("rank")})
        row = New(1, 2, Zipped("Oslo"))
        assert [table[1]] == list(table.scan().where(lexkey.col("rank") == 5)) == [row]
        assert list(table.scan().select("rank", "home")) == [(5, row.home)]
        if packed:
            assert table.scan().to_arrow()["rank"].to_pylist() == [5]
        assert db.keyspace("k", key={"id": int}, value=Zipped)[1] == Zipped("Rome")
        assert db.describe("t") == before
        with pytest.raises(KeyError, match="no index"):
            table.index("i")
        with pytest.raises(lexkey.ReadOnlyError):
            table.put(row)
        with pytest.raises(SchemaError, match="retired"):
            db.table("t", defstruct("Renamed", [("id", int), ("count", int, 0)]), key="id")
        with pytest.raises(lexkey.ReadOnlyError) as error:
            db.table("t", New, key="id", migrations=[dict])
        assert "db['t'] reads it as it is" in error.value.__notes__[0]


def test_a_newer_read_only_class_follows_what_a_writer_does_to_the_definition(tmp_path):
    def write(field, row):
        program = f"""
import lexkey, msgspec
Row = msgspec.defstruct("Row", [("id", int), {field}])
db = lexkey.open({str(tmp_path)!r})
db.table("t", Row, key="id", retired=["note"]).put(Row{row})
"""
        subprocess.run([sys.executable, "-c", program], check=True)

    write("", "(1)")
    New = defstruct("New", [("id", int), ("rank", int, 5)])
    with lexkey.open(tmp_path, read_only=True) as db:
        table = db.table("t", New, key="id")
        write("('note', str, '')", "(2, 'hi')")
        assert list(table.scan()) == [New(1), New(2)]
        write("('rank', int, 5)", "(3, 7)")
        assert list(table.scan()) == [New(1), New(2), New(3, 7)]
