"""Record classes with their own ideas of equality, defaults or types."""

import threading
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from itertools import count
from typing import Any, Generic, TypeVar

import msgspec
import pytest

from lexkey import EncodeError, Index, SchemaError, UniqueViolationError

T = TypeVar("T")
U = TypeVar("U")


@dataclass
class Uncompared:
    id: int
    extra: Any = field(compare=False)


@dataclass
class EqualById:
    id: int
    extra: Any

    def __eq__(self, other):
        return self.id == other.id


class AlwaysEqual(msgspec.Struct):
    id: int
    extra: Any

    def __eq__(self, other):
        return True


@pytest.mark.parametrize("cls", [Uncompared, EqualById, AlwaysEqual])
def test_a_field_that_equality_skips_must_still_read_back(memory_db, cls):
    table = memory_db.table("t", cls, key="id")
    nested = memory_db.keyspace("k", key={"id": int}, value=dict[str, list[cls]])
    for write in (table.put, lambda record: nested.put(1, {"a": [record]})):
        write(cls(1, "text"))
        with pytest.raises(EncodeError, match="would read back"):
            write(cls(1, Decimal("1.10")))
    assert table[1].extra == nested[1]["a"][0].extra == "text"


def test_a_record_that_changes_each_time_it_is_read_is_refused(memory_db):
    clock = count()

    @dataclass
    class Stamped:
        id: int
        stamp: int = field(init=False, compare=False)

        def __post_init__(self):
            self.stamp = next(clock)

    table = memory_db.table("t", Stamped, key="id", indexes={"stamp": Index("stamp")})
    with pytest.raises(EncodeError, match="would read back"):
        table.put(Stamped(1))


def test_a_default_that_only_the_class_holds_is_stored(memory_db):
    @dataclass
    class Job:
        id: int
        retries: int = field(init=False, default=0)

    memory_db.table("t", Job, key="id").put(Job(1))
    memory_db.keyspace("k", key={"id": int}, value=Job)[1] = Job(1)
    assert memory_db["t"][1] == memory_db["k"][1] == {"id": 1, "retries": 0}


def test_a_dataclass_that_was_decoded_without_a_field_is_stored_with_it(memory_db):
    @dataclass
    class Job:
        id: int
        retries: int = 0

    job = msgspec.convert({"id": 1}, Job)
    memory_db.table("t", Job, key="id").put(job)
    memory_db.keyspace("k", key={"id": int}, value=list[Job])[1] = [job]
    assert [memory_db["t"][1]] == memory_db["k"][1] == [{"id": 1, "retries": 0}]
    assert vars(job) == {"id": 1}


@dataclass
class Base(Generic[T]):
    id: T
    others: list[T] | None


@dataclass
class Middle(Base[U], Generic[U]):
    pass


@dataclass
class Numbers(Middle[int]):
    pass


@dataclass
class MoreNumbers(Numbers):
    pass


@dataclass
class Texts(Base[str]):
    pass


def test_a_generic_base_gives_its_fields_their_bound_types(memory_db):
    memory_db.table("t", MoreNumbers, key="id").put(MoreNumbers(1, [2]))
    assert [f.type_text for f in memory_db.describe("t").fields] == ["int", "list[int] | None"]
    with pytest.raises(SchemaError):
        memory_db.table("t", Texts, key="id")


def test_purge_takes_a_member_of_a_records_enum(memory_db):
    Plan = Enum("Plan", {"FREE": "free", "PAID": "paid"})
    Account = msgspec.defstruct("Account", [("id", int), ("plan", Plan)])
    accounts = memory_db.table("t", Account, key="id")
    accounts.put_many([Account(1, Plan.FREE), Account(2, Plan.PAID)])
    memory_db.purge({"plan": Plan.FREE})
    assert list(accounts.scan()) == [Account(2, Plan.PAID)]


class Old(msgspec.Struct):
    id: int


class New(Old):
    email: str = ""


def test_a_failed_index_on_a_new_field_says_that_the_field_remains(memory_db):
    memory_db.table("t", Old, key="id").put_many([Old(1), Old(2)])
    with pytest.raises(UniqueViolationError, match="drop_field"):
        memory_db.table("t", New, key="id", indexes={"email": Index("email", unique=True)})


def test_an_old_snapshot_does_not_hide_a_new_field_from_later_reads(db):
    db.table("t", Old, key="id", indexes={"id": Index("id")}).put(Old(1))
    dicts = db["t"]
    index = dicts.index("id")

    def upgrade():
        db.table("t", New, key="id").put(New(1, "a@example.com"))
        dicts.get(1)

    with db.snapshot():
        thread = threading.Thread(target=upgrade)
        thread.start()
        thread.join()
        assert index.scan().first() == {"id": 1}
    assert dicts[1] == {"id": 1, "email": "a@example.com"}


def test_one_iteration_keeps_its_fields(db):
    db.table("t", New, key="id").put_many(New(id, "x") for id in range(200))
    dicts = db["t"]
    rows = iter(dicts.scan())
    db.table("t", Old, key="id").drop_field("email")
    assert dicts[0] == {"id": 0}
    assert list(rows) == [{"id": id, "email": "x"} for id in range(200)]
