"""Every refusal of a write says which row it was, and which field."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from support.packing import use_tiny_blocks
from support.stores import require

from lexkey import EncodeError, Index, UniqueViolationError, col, each

NEVER = datetime(2200, 1, 1, tzinfo=UTC)


class User(msgspec.Struct):
    name: str
    email: str | None = None
    tags: list[str] = []
    seen: datetime | None = None
    ends: datetime = NEVER
    visits: list[datetime] = []


INDEXES = {
    "email": Index("email", unique=True),
    "tag": Index(each("tags")),
    "visit": Index(each("visits")),
    "seen": Index("seen", where=col("email") == "seen"),
}
LONG = "x" * 600
REFUSED = {
    "a taken key": (User("stored"), "name"),
    "a repeated key": (User("user 1"), "name"),
    "a taken unique value": (User("new", "taken"), "email"),
    "a repeated unique value": (User("new", "mail 1"), "email"),
    "a value of the wrong type": (User("new", 5), "email"),
    "a key that cannot be written": (User("a\0b"), "name"),
    "a long key": (User(LONG), "name"),
    "a long indexed value": (User("new", LONG), "email"),
    "a long item": (User("new", tags=["a", "b", LONG]), "tags"),
    "an item that no key can hold": (User("new", visits=[NEVER, datetime(2020, 1, 1)]), "visits"),
    "a misfit in a partial index": (User("new", "seen", seen=datetime(2020, 1, 1)), "seen"),
    "a naive time to expire by": (User("new", ends=datetime(2200, 1, 1)), "ends"),
}


@pytest.mark.parametrize("case", REFUSED)
@pytest.mark.parametrize(("count", "batch_size"), [(8, None), (8, 3), (400, None)])
def test_put_many_names_the_row_and_field(store_on, case, count, batch_size):
    users = store_on("lmdb").open().table("users", User, key="name", indexes=INDEXES)
    users.set_expiry("ends", timedelta(0))
    users.put(User("stored", "taken"))
    refused, field = REFUSED[case]
    records = [User(f"user {n}", f"mail {n}", ["a", "b"], visits=[NEVER]) for n in range(count)]
    records.insert(count - 3, refused)
    with pytest.raises((EncodeError, UniqueViolationError)) as refusal:
        users.put_many(records, batch_size=batch_size, on_conflict="error")
    assert (refusal.value.row, refusal.value.field) == (count - 3, field)


@pytest.mark.parametrize(("on_conflict", "row"), [("replace", 3), ("ignore", 2)])
def test_of_rows_with_one_key_it_names_the_one_that_would_be_kept(memory_db, on_conflict, row):
    users = memory_db.table("users", User, key="name", indexes=INDEXES)
    users.put(User("stored", "taken"))
    records = [User("stored", "taken"), User("a"), User("b", "taken"), User("b", "taken")]
    with pytest.raises(UniqueViolationError) as refusal:
        users.put_many(records, on_conflict=on_conflict)
    assert (refusal.value.row, refusal.value.index) == (row, "email")


def test_a_single_put_has_a_field_and_no_row(store_on):
    pairs = store_on("lmdb").open().keyspace("pairs", key={"short": str, "long": str})
    with pytest.raises(EncodeError, match="limit") as refusal:
        pairs["a", LONG] = b""
    assert (refusal.value.row, refusal.value.field) == (None, "long")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("batch_size", [None, 7])
def test_columns_name_the_row_as_it_was_given(memory_db, monkeypatch, packed, batch_size):
    pyarrow = require("pyarrow")
    use_tiny_blocks(monkeypatch)
    numbers = memory_db.keyspace("numbers", key={"n": int}, value=int, packed=packed)
    numbers[9] = 0
    data = pyarrow.table({"n": range(39, -1, -1), "value": range(40)})
    with pytest.raises(UniqueViolationError) as refusal:
        numbers.put_arrow(data, batch_size=batch_size, on_conflict="error")
    assert (refusal.value.row, refusal.value.field) == (30, "n")
