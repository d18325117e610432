"""Every release reads the stored example of format 3, and writes it alike."""

from datetime import timedelta

import pytest
from support import format1, format3
from support.format3 import DAYS, NOON, NOTES, POINTS
from support.migrating import every_key
from support.replica import all_rows
from support.stores import require

import lexkey

COPY_KEY = b"\0lexkey\0copy"


@pytest.fixture(autouse=True)
def _extra():
    require("pcodec")


@pytest.fixture
def db(store, bare):
    """The fixture, as each engine's own binding stores it."""
    if store.engine is None:
        store.db = lexkey.Database(format1.holding(format3.stored_rows()))
        return store.db
    bare.put(store, format3.lmdb_rows() if store.engine == "lmdb" else format3.stored_rows())
    return store.open()


def test_its_rows_buckets_and_page_token_read(db, bare):
    assert list(db["points"].scan()) == POINTS
    assert list(db["points"].scan().where(lexkey.col("value") > 298)) == POINTS[-1:]
    assert list(format3.days_of(db["points"]).scan()) == DAYS
    assert db["notes"].scan().page(9, format3.PAGE_TOKEN).items == NOTES[1:]
    with pytest.raises(lexkey.EncodeError, match="sealed"):
        db["points"].put(("a", DAYS[0]["at"]), 1)
    assert (db.check(), every_key(db)) == ([], bare.without_secret(format3.stored_rows()))


def test_its_log_reads_and_goes_on(db):
    changes = db.changes("oldest").items
    assert [(each.name, each.kind, each.row) for each in changes if not each.key] == [
        *[("dropped", "reset", None)] * 2,
        ("notes", "purge", {"tenant": "c"}),
        ("points", "purge", {"tenant": "c"}),
    ]
    assert [(each.key, each.row["value"]) for each in changes[2:302]] == POINTS
    db["notes"].delete(3)
    *stored, added = db.changes(format3.LOG_TOKEN).items
    assert [(each.key, each.old, each.row, each.time) for each in stored] == [
        ((0,), {"id": 0, "tenant": "a"}, NOTES[0], NOON),
        ((1,), {"id": 1, "tenant": "b"}, None, NOON),
    ]
    assert (added.old, added.row) == (NOTES[1], None)


def test_it_is_a_copy_that_can_be_updated(db):
    rows = {key: value for key, value in format3.stored_rows().items() if key != COPY_KEY}
    with lexkey.Database(format1.holding(rows)) as source:
        source["points"].put(("b", format3.LATER + timedelta(days=1)), 5)
        source.copy_to(db, update=True)
        assert (all_rows(db), db.log_position()) == (all_rows(source), source.log_position())


def test_it_is_written_alike_but_for_what_is_random_or_compressed(memory_db):
    def fixed(rows):
        varies = b"\0lexkey\0format", b"\0lexkey\0log\0", b"points\1", b"days\1"
        is_kept = {key: not key.startswith((COPY_KEY, b"\0lexkey\0log\0d")) for key in rows}
        return {k: None if k.startswith(varies) else v for k, v in rows.items() if is_kept[k]}

    format3.write(memory_db)
    assert fixed(every_key(memory_db)) == fixed(format3.stored_rows())
