"""Reading through `each`, `casefold` and partial indexes, and from names with expiry."""

import hashlib
import sys
import time
import unicodedata
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from typing import Literal, NewType

import msgspec
import pytest
from support.orders import ids
from support.selection_model import all_pages
from support.stores import require

from lexkey import (
    F32,
    U8,
    Index,
    NaiveDatetime,
    SchemaError,
    UniqueViolationError,
    UnixNanos,
    casefold,
    col,
    desc,
    each,
)
from lexkey.catalog.indexes import IndexLayout, fold


class Post(msgspec.Struct):
    id: int
    tags: list[str] = []
    email: str | None = None
    stars: int = 0


def posts_in(db, **indexes):
    return db.table("posts", Post, key="id", indexes=indexes)


@pytest.mark.parametrize(("reverse", "expected"), [(False, [3, 1, 2]), (True, [3, 2, 1])])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_row_comes_once_at_its_first_selected_tag(db, reverse, expected, size):
    posts = posts_in(db, by_tag=Index(each("tags")))
    posts.put_many(
        [Post(1, ["a", "c", "z"]), Post(2, ["c", "d", "c"]), Post(3, ["e", "b"]), Post(4)]
    )
    scan = posts.index("by_tag").scan((), "b", "e", reverse=reverse)
    assert ids(scan) == [post.id for page in all_pages(scan, size) for post in page] == expected
    assert scan.count() == 3
    assert ids(scan.where(col("tags").contains("a"))) == [1]
    assert scan.delete() == 3
    assert (ids(posts.scan()), db.check()) == ([4], [])


@pytest.mark.parametrize("use", [lambda old: list(old.scan(3)), lambda old: old.get(3)])
def test_a_handle_on_a_dropped_index_does_not_disturb_a_new_one_of_its_name(memory_db, use):
    posts = posts_in(memory_db, ranked=Index("stars", unique=True))
    posts.put_many([Post(1, stars=3), Post(2, stars=5)])
    old = posts.index("ranked")
    posts.drop_index("ranked")
    posts_in(memory_db, ranked=Index(desc("stars"), unique=True))
    assert 1 in posts  # The table's handle now knows the new index.
    with pytest.raises(SchemaError, match="has been dropped"):
        use(old)
    new = posts.index("ranked")
    assert (ids(new.scan(3)), new.get(5)) == ([1], Post(2, stars=5))


def test_a_row_with_many_tags_has_its_entries_worked_out_once(memory_db, monkeypatch):
    posts = posts_in(memory_db, by_tag=Index(each("tags")))
    posts.put(Post(1, list(map(str, range(20_000)))))
    calls, entries = [], IndexLayout.entries
    monkeypatch.setattr(IndexLayout, "entries", lambda *given: calls.append(1) or entries(*given))
    assert ids(posts.index("by_tag").scan()) == [1]
    assert len(calls) <= 4  # The first chunk's 64 entries fetch the row in a few pieces.


def test_latest_gives_a_row_for_each_tag_and_changes_it_once(memory_db):
    posts = posts_in(memory_db, best=Index(each("tags"), "stars"))
    posts.put_many([Post(1, ["a", "b"], stars=5), Post(2, ["b", "c"], stars=1)])
    best = posts.index("best").scan().latest(per="tags")
    assert ids(best) == [1, 1, 2]
    assert best.update(email="x") == best.delete() == 2


def test_arguments_are_folded_and_conditions_are_not(db):
    posts = posts_in(db, by_email=Index(casefold("email"), unique=True))
    posts.put_many([Post(1, email="Straße@X"), Post(2, email="ann@x"), Post(3), Post(4)])
    index = posts.index("by_email")
    assert index.get("STRASSE@x").email == "Straße@X"
    assert index.get(None) is None
    assert ids(index.scan(starts_with="STRAß")) == ids(index.scan((), "B", "T")) == [1]
    assert ids(index.scan().where(email="Straße@X")) == [1]
    assert ids(index.scan().where(email="strasse@x")) == []
    assert index.partitions() == [None, "ann@x", "strasse@x"]
    token = index.scan((None,)).page(1).next
    assert ids(index.scan((None,)).page(1, token).items) == [4]
    with pytest.raises(UniqueViolationError):
        posts.put(Post(5, email="ANN@X"))


def test_every_character_folds_as_in_unicode_14_on_any_python():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    folded = fold("".join(characters))
    if unicodedata.unidata_version == "14.0.0":  # Python 3.11, where the digest was taken.
        assert folded == "".join(characters).casefold()
    assert hashlib.sha256(folded.encode()).hexdigest()[:32] == "0b6a26871128d7c8ad48627484bd71d3"


def test_unique_holds_among_the_rows_that_match(db):
    posts = posts_in(db, starred=Index("email", unique=True, where=col("stars") > 0))
    posts.put_many([Post(1, email="a", stars=1), Post(2, email="a"), Post(3, email="b")])
    assert (posts.index("starred").get("a").id, posts.index("starred").get("b")) == (1, None)
    with pytest.raises(UniqueViolationError):
        db["posts"].scan(2).update(stars=1)
    assert db.check() == []


def test_a_partial_index_stays_as_its_fields_are_widened(db):
    def declare(level, weight, members):
        status = Enum("Status", {name: name for name in members})
        fields = [("id", int), ("status", status), ("level", level), ("weight", weight)]
        record = msgspec.defstruct("Row", fields)
        chosen = (col("status") == status.open) & (col("level") < 5) & (col("weight") <= 0.1)
        return db.table("t", record, key="id", indexes={"some": Index("id", where=chosen)})

    declare(U8, F32, ["open", "shut"])
    rows = [(1, "open", 1, 0.10000000149011612), (2, "shut", 1, 0.0), (3, "open", 9, 0.0)]
    db["t"].put_many(
        dict(zip(["id", "status", "level", "weight"], row, strict=True)) for row in rows
    )
    wider = declare(int | None, float, ["open", "shut", "new"])
    assert (ids(wider.index("some").scan()), db.check()) == ([1], [])


NOON = datetime(2025, 6, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


@pytest.fixture
def set_clock(monkeypatch):
    def set_clock(moment, nanoseconds=0):
        now = int(moment.timestamp()) * 10**9 + nanoseconds
        monkeypatch.setattr(time, "time_ns", lambda: now)

    set_clock(NOON)
    return set_clock


class Session(msgspec.Struct):
    id: int
    user: str
    token: str
    seen: datetime | None


@pytest.fixture
def sessions(db, set_clock):
    """At noon only 2 and 4 are left, and user "b" has none."""
    indexes = {
        "by_user": Index("user", "id"),
        "by_token": Index("token", unique=True),
        "by_time": Index("user", "seen"),
    }
    table = db.table("sessions", Session, key="id", indexes=indexes)
    times = [NOON - 2 * HOUR, NOON, NOON - HOUR, None, NOON - HOUR]
    table.put_many(Session(n, "aabcc"[n - 1], f"t{n}", seen) for n, seen in enumerate(times, 1))
    table.set_expiry("seen", after=HOUR)
    return table


def test_no_read_shows_an_expired_row(db, sessions):
    require("pyarrow")
    assert [sessions.get(n) is not None for n in (1, 2, 3, 4)] == [False, True, False, True]
    assert (3 in sessions, sessions.get_many([3, 4])[0], sessions.partitions()) == (
        False,
        None,
        [2, 4],
    )
    assert [sessions.index("by_token").get(f"t{n}") is None for n in (1, 2)] == [True, False]
    for source in (sessions, *map(sessions.index, ["by_user", "by_token", "by_time"])):
        scan = source.scan()
        assert (
            ids(scan)
            == ids(scan.where(col("id") > 0))
            == scan.to_arrow()["id"].to_pylist()
            == [2, 4]
        )
        assert (scan.count(), scan.first().id, list(scan.iter_keys())) == (2, 2, [(2,), (4,)])
        assert [ids(page) for page in all_pages(scan, 1)] == [[2], [4]]
        assert scan.aggregate(n=col("id").count()).to_pylist() == [{"n": 2}]
    for index in map(sessions.index, ["by_user", "by_time"]):
        assert index.partitions() == ["a", "c"]
        assert ids(index.scan().latest(per="user")) == [2, 4]
    assert sessions.scan().update(user="z") == sessions.scan().delete() == 2
    sessions.set_expiry(None, revive=True)
    assert [(each.id, each.user) for each in sessions.scan()] == [(1, "a"), (3, "b"), (5, "c")]


def test_a_scan_and_a_snapshot_each_keep_one_time(db, sessions, set_clock):
    sessions.put_many(Session(n, "d", f"t{n}", NOON) for n in range(10, 1000))
    begun = iter(sessions.scan())
    with db.snapshot():
        assert sessions.get(2) is not None
        set_clock(NOON + HOUR)
        assert (sessions.get(2).id, sessions.scan().count()) == (2, 992)
    assert len(list(begun)) == 992
    assert (sessions.get(2), ids(sessions.scan())) == (None, [4])


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("in_key", [False, True])
@pytest.mark.parametrize("annotation", [datetime, UnixNanos], ids=["datetime", "nanos"])
def test_a_row_expires_at_the_very_instant(memory_db, set_clock, annotation, in_key, packed):
    require("pcodec")
    moment = NOON if annotation is datetime else int(NOON.timestamp()) * 10**9
    key = {"n": int, "at": annotation}
    times = memory_db.keyspace("times", key=key, value=annotation, packed=packed)
    times.put_many(((n, moment), moment) for n in range(300))
    memory_db.compact()
    times.set_expiry("at" if in_key else "value", after=HOUR)
    for nanoseconds, left in [(-1, 300), (0, 0), (-1, 300)]:
        set_clock(NOON + HOUR, nanoseconds)
        scan = times.scan()
        assert [scan.count(), len(list(scan)), len(scan.to_arrow()), len(times.partitions())] == [
            left
        ] * 4
        assert ((7, moment) in times) == bool(left)
    times.set_expiry("at" if in_key else "value", after=timedelta.max, revive=True)
    assert times.scan().count() == 300


@pytest.mark.parametrize("annotation", [int, date, NaiveDatetime, list[datetime], int | datetime])
def test_rows_expire_only_by_an_instant(memory_db, annotation):
    keyspace = memory_db.keyspace("k", key={"n": int}, value=annotation)
    with pytest.raises(SchemaError, match="a datetime with a time zone or a UnixNanos"):
        keyspace.set_expiry("value", after=HOUR)
    with pytest.raises(SchemaError, match="no field 'at'"):
        keyspace.set_expiry("at", after=HOUR)


@pytest.mark.parametrize("field", [casefold("size"), casefold(each("sizes"))], ids=repr)
def test_the_members_of_an_enum_are_folded_as_their_values(memory_db, field):
    Size = Enum("Size", {"LARGE": "XL"})
    Row = msgspec.defstruct("Row", [("id", int), ("size", Size), ("sizes", list[Size])])
    table = memory_db.table("t", Row, key="id", indexes={"i": Index(field)})
    table.put(Row(1, Size.LARGE, [Size.LARGE]))
    assert ids(table.index("i").scan("xl")) == ids(table.index("i").scan(Size.LARGE)) == [1]
    assert memory_db.check() == []


def test_each_takes_any_spelling_of_a_list_and_no_union_with_another_type(memory_db):
    def open_with(name, annotation):
        Row = msgspec.defstruct("Row", [("id", int), ("tags", annotation)])
        return Row, memory_db.table(name, Row, key="id", indexes={"i": Index(each("tags"))})

    for annotation in (Sequence[str], NewType("Tags", list[str]), list[str] | None):
        Row, table = open_with("t", annotation)
        table.put(Row(1, ["a"]))
        assert ids(table.index("i").scan("a")) == [1]
    for name in ("t", "new"):
        with pytest.raises(SchemaError, match="needs a list, set or tuple"):
            open_with(name, list[str] | str)


def test_an_index_on_a_width_serves_a_class_that_lists_its_values(memory_db):
    for annotation in (U8, Literal[1, 2]):
        Row = msgspec.defstruct("Row", [("id", int), ("n", annotation)])
        table = memory_db.table("t", Row, key="id", indexes={"i": Index("n")})
    table.put(Row(1, 2))
    assert ids(table.index("i").scan(2)) == [1]
