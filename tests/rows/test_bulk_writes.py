"""Writes of hundreds of rows take another path than small ones, and must act the same."""

import gc
import random
import weakref

import msgspec
import pytest

import lexkey
from lexkey import Index


class Item(msgspec.Struct):
    id: int
    group: str
    code: str | None


INDEXES = {"by_group": Index("group"), "by_code": Index("code", unique=True)}


@pytest.fixture
def items(db):
    return db.table("items", Item, key="id", indexes=INDEXES)


def test_the_last_of_equal_keys_wins(db):
    chance = random.Random(0)
    pairs = [((chance.randrange(700),), n) for n in range(2000)]
    numbers = db.keyspace("numbers", key={"n": int}, value=int)
    numbers.put_many(pairs)
    assert list(numbers.scan()) == sorted(dict(pairs).items())


@pytest.mark.parametrize("count", [255, 256, 512, 1500])
@pytest.mark.parametrize("repeats", [False, True])
def test_overlapping_loads_keep_the_indexes_exact(db, items, count, repeats):
    chance, model = random.Random(count), {}
    for load in range(3):
        ids = (chance.choices if repeats else chance.sample)(range(2 * count), k=count)
        records = [
            Item(id, chance.choice("abc"), chance.choice([None, f"{load}-{id}"])) for id in ids
        ]
        items.put_many(records)
        model |= {record.id: record for record in records}
        assert list(items.scan()) == [model[id] for id in sorted(model)]
        by_group = sorted(model.values(), key=lambda item: (item.group, item.id))
        assert list(items.index("by_group").scan()) == by_group
        assert db.check() == []


def test_a_duplicate_anywhere_in_a_load_writes_nothing(items):
    items.put(Item(-1, "a", "taken"))
    records = [Item(id, "a", str(id)) for id in range(1000)]
    for code in ("3", "taken"):
        with pytest.raises(lexkey.UniqueViolationError, match=code):
            items.put_many([*records, Item(1000, "a", code)])
    assert items.scan().count() == 1


def test_unique_values_can_change_hands_in_one_load(db, items):
    items.put_many(Item(id, "a", str(id)) for id in range(600))
    items.put_many(Item(id, "a", str(599 - id)) for id in range(600))
    assert items.index("by_code").get("0").id == 599
    assert db.check() == []


def test_a_load_maintains_an_index_added_while_its_records_were_read(db, items):
    def records():
        yield from (Item(id, "a", None) for id in range(600))
        db.table("items", Item, key="id", indexes={"late": Index("group", "code")})

    items.put_many(records())
    assert items.index("late").scan("a").count() == 600
    assert db.check() == []


def test_a_cycle_through_a_scanned_row_is_collected(memory_db):
    class Watched:
        pass

    documents = memory_db.keyspace("documents", key={"n": int}, value=dict[str, int])
    documents[1] = {}
    [row] = documents.scan()
    row[1].update(row=row, watched=Watched())
    watch = weakref.ref(row[1]["watched"])
    del row
    gc.collect()
    assert watch() is None
