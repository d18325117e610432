"""pydantic models and attrs classes serve wherever a Struct does."""

import subprocess
import sys
import threading
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Generic, TypeVar
from uuid import UUID, uuid4

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.stores import require

import lexkey
from lexkey import DecodeError, EncodeError, Index, SchemaError
from lexkey.catalog.layouts import layout_of
from lexkey.values.description import describe
from lexkey.values.widening import covers

attrs, pydantic = require("attrs"), require("pydantic")
BaseModel, Field = pydantic.BaseModel, pydantic.Field
T = TypeVar("T")


class Plan(Enum):
    FREE = "free"
    PAID = "paid"


def model(name, annotations, **defaults):
    return type(name, (BaseModel,), {"__annotations__": annotations, **defaults})


KINDS = {
    "struct": lambda name, hints, **defaults: type(msgspec.Struct)(
        name, (msgspec.Struct,), {"__annotations__": hints, **defaults}
    ),
    "dataclass": lambda name, hints, **defaults: dataclass(
        type(name, (), {"__annotations__": hints, **defaults})
    ),
    "attrs": lambda name, hints, **defaults: attrs.define(
        type(name, (), {"__annotations__": hints, **defaults})
    ),
    "pydantic": model,
}


def account(outer, inner):
    """A record, in a class of one kind that holds classes of another."""
    Address = KINDS[inner]("Address", {"city": str, "since": date | None})
    hints = {"id": lexkey.U32, "plan": Plan, "at": datetime, "token": UUID, "owed": Decimal}
    hints |= {"homes": list[Address], "work": Address | None, "photo": bytes}
    return KINDS[outer]("Account", hints)(
        id=7,
        plan=Plan.PAID,
        at=datetime(2025, 1, 1, tzinfo=UTC),
        token=UUID(int=5),
        owed=Decimal("1.50"),
        homes=[Address(city="Oslo", since=date(2020, 2, 2))],
        work=None,
        photo=b"\xff",
    )


def test_every_kind_of_class_opens_one_table_and_one_keyspace(memory_db):
    pairs = [(kind, kind) for kind in KINDS]
    pairs += [("struct", "pydantic"), ("attrs", "pydantic"), ("pydantic", "dataclass")]
    records = [account(*pair) for pair in pairs]
    handles, definitions = [], set()
    for record in records:
        table = memory_db.table("t", type(record), key="id", indexes={"i": Index("plan", "owed")})
        space = memory_db.keyspace("k", key={"id": int}, value=type(record))
        handles.append((record, table, space))
        definitions.add((memory_db.describe("t"), memory_db.describe("k")))
    assert len(definitions) == 1
    for written, table, space in handles:
        table.put(written)
        space[1] = written
        for record, reader, values in handles:
            assert list(reader.index("i").scan(Plan.PAID)) == [record] == [values[1]]
        columns = table.scan().to_arrow()
        table.delete(7)
        table.put_arrow(columns)
        assert table[7] == written
    assert memory_db.check() == []


class Box(BaseModel, Generic[T]):
    item: T


class User(BaseModel):
    model_config = pydantic.ConfigDict(strict=True)

    id: pydantic.PositiveInt = Field(alias="userId")
    email: pydantic.EmailStr
    age: int | None = Field(default=None, ge=0, lt=150)
    name: Annotated[str, pydantic.StringConstraints(max_length=5, pattern="^[A-Z]")] = "Ann"
    price: pydantic.condecimal(gt=0, decimal_places=2) = Decimal("0.10")
    scores: list[pydantic.confloat(ge=0, le=1)] = Field(default=[0.5])
    site: pydantic.HttpUrl = pydantic.HttpUrl("https://example.com/")
    home: Path = Path("a/b")
    token: pydantic.UUID4 = Field(default_factory=uuid4)
    seen: pydantic.AwareDatetime = datetime(2025, 1, 1, tzinfo=UTC)
    woke: pydantic.NaiveDatetime = datetime(2025, 1, 1)
    box: Box[int] = Box[int](item=1)
    ids: pydantic.RootModel[list[int]] = pydantic.RootModel[list[int]]([1])
    extra: pydantic.JsonValue = Field(default={"a": [1]})
    boss: "User | None" = None


def test_the_usual_field_types_of_pydantic(db):
    indexes = {name: Index(name, unique=True) for name in ("email", "site", "woke", "price")}
    users = db.table("users", User, key="id", indexes=indexes)
    ann = User(userId=1, email="ann@example.com", age=30, boss=User(userId=2, email="b@b.org"))
    users.put(ann)
    assert users[1] == users.index("email").get("ann@example.com") == ann
    assert users.index("site").get("https://example.com/") == ann
    row = db["users"][1]
    assert (row["id"], row["box"], row["home"]) == (1, {"item": 1}, str(Path("a/b")))
    for name, misfit in {"id": 0, "age": 150, "name": "ann", "scores": [2.0]}.items():
        with pytest.raises(EncodeError) as refusal:
            db["users"].put(row | {name: misfit})
        assert refusal.value.field == name
    db["users"].put(row | {"email": "no address"})
    with pytest.raises(DecodeError, match="email"):
        users.get(1)
    assert db.check() == []


def test_a_model_that_would_not_read_back_is_refused(memory_db):
    class Loose(BaseModel, extra="allow"):
        id: int
        n: int = 0

    class Child(Loose):
        more: int = 0

    table = memory_db.table("t", Loose, key="id")
    lists = memory_db.keyspace("k", key={"id": int}, value=list[Loose])
    for record in (Loose(id=1, other=2), Child(id=1), Loose.model_construct(id=1, n="2")):
        for write in (table.put, lambda record: lists.put(1, [record])):
            with pytest.raises(EncodeError):
                write(record)
    assert table.scan().count() == lists.scan().count() == 0


@pytest.mark.parametrize("hint", [pydantic.SecretStr, complex, Box[int] | Box[str], "Missing"])
def test_a_field_that_cannot_be_stored_is_refused_when_the_table_opens(memory_db, hint):
    with pytest.raises(SchemaError, match="cannot store"):
        memory_db.table("t", model("Row", {"id": int, "other": hint}), key="id")


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_of_any_kind_adds_and_lacks_fields(memory_db, kind):
    make = KINDS[kind]
    Inner, Wider = make("Inner", {"a": int}), make("Inner", {"a": int, "b": int}, b=2)
    Old = make("Row", {"id": int, "inner": Inner})
    New = make("Row", {"id": int, "inner": Wider, "plan": Plan}, plan=Plan.FREE)
    old = memory_db.table("t", Old, key="id")
    old.put(Old(id=1, inner=Inner(a=1)))
    new = memory_db.table("t", New, key="id")
    assert new[1] == New(id=1, inner=Wider(a=1))
    new.put(paid := New(id=1, inner=Wider(a=1, b=3), plan=Plan.PAID))
    old.put(old[1])
    assert new[1] == paid


def test_attrs_factories_and_stray_attributes(memory_db):
    @attrs.define(slots=False)
    class Row:
        id: int
        tags: list[str] = attrs.Factory(list)

    memory_db.table("t", msgspec.defstruct("Row", [("id", int)]), key="id")
    row = Row(1, ["a"])
    row.scratch = "not a field"
    memory_db.table("t", Row, key="id").put(row)
    assert memory_db["t"][1] == {"id": 1, "tags": ["a"]}


@dataclass
class Derived:
    id: int
    email: str
    domain: str = field(init=False, default="")

    def __post_init__(self):
        self.domain = self.email.partition("@")[2]


class Lowered(BaseModel):
    id: int
    email: Annotated[str, pydantic.AfterValidator(str.lower)]


@attrs.define
class Stripped:
    id: int
    email: str

    def __attrs_post_init__(self):
        self.email = self.email.strip()


@pytest.mark.parametrize(
    ("cls", "name"), [(Derived, "domain"), (Lowered, "email"), (Stripped, "email")]
)
def test_a_hook_that_would_change_a_stored_row_is_refused_until_a_migration(memory_db, cls, name):
    Plain = msgspec.defstruct("Plain", [("id", int), ("email", str)])
    for table in ("clean", "changed"):
        memory_db.table(table, Plain, key="id").put(Plain(1, "ann"))
    memory_db["changed"].put({"id": 2, "email": " Bob@x"})
    before, options = memory_db.describe("changed"), {"key": "id", "indexes": {"i": Index(name)}}
    memory_db.table("clean", cls, **options)
    for migrations in ([], [], [dict]):
        with pytest.raises(SchemaError, match=rf"field '{name}' of the row \(2,\).*migrations"):
            memory_db.table("changed", cls, **options, migrations=migrations)
    assert memory_db.describe("changed") == before
    migrations = [lambda row: row | {name: getattr(cls(**row), name)}]
    table = memory_db.table("changed", cls, **options, migrations=migrations)
    assert list(table.index("i").scan(getattr(table[2], name))) == [table[2]]


def test_a_hook_inside_a_keyspaces_value_is_refused_too(memory_db):
    Plain = msgspec.defstruct("Plain", [("id", int), ("email", str)])
    memory_db.keyspace("k", key={"id": int}, value=list[Plain])[1] = [Plain(1, "ann@x")]
    with pytest.raises(SchemaError, match=r"field 'value' of the row \(1,\).*migrations"):
        memory_db.keyspace("k", key={"id": int}, value=list[Derived])


def test_update_runs_the_hook_as_put_would(memory_db):
    derived = memory_db.table("derived", Derived, key="id", indexes={"i": Index("domain")})
    derived.put(Derived(1, "ann@x"))
    derived.scan().update(email="ann@y")
    assert list(derived.index("i").scan("y")) == [Derived(1, "ann@y")]
    users = memory_db.table("users", User, key="id")
    users.put(User(userId=1, email="ann@example.com"))
    users.scan().update(site=pydantic.HttpUrl("https://example.org/"))
    with pytest.raises(EncodeError, match="email"):
        users.scan().update(email="no address")
    assert (users[1].email, users[1].site.host) == ("ann@example.com", "example.org")
    assert memory_db.check() == []


@pytest.mark.parametrize(
    "fields",
    [{"_secret": 1}, {"copy": attrs.Factory(lambda self: self.id, takes_self=True)}],
    ids=["private", "takes self"],
)
def test_an_attrs_field_that_msgspec_cannot_keep_is_refused(memory_db, fields):
    Row = KINDS["attrs"]("Row", dict.fromkeys(["id", *fields], int), **fields)
    with pytest.raises(SchemaError, match="cannot store"):
        memory_db.table("t", Row, key="id")


def test_neither_library_is_imported_unasked():
    program = """
import sys, dataclasses, lexkey
Row = dataclasses.make_dataclass("Row", [("id", int)])
lexkey.open(":memory:").table("t", Row, key="id").put(Row(1))
print({"attr", "attrs", "pydantic"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_pattern_keeps_the_meaning_that_pydantic_gives_it(memory_db):
    # Python's `\w` leaves out the vowel signs of Hindi, and pydantic's takes them.
    Word = model("Word", {"id": int, "text": Annotated[str, Field(pattern=r"^\w+$")]})
    words = memory_db.table("words", Word, key="id")
    words.put(Word(id=1, text="हिन्दी"))
    assert words[1].text == memory_db["words"][1]["text"] == "हिन्दी"
    with pytest.raises(EncodeError):
        memory_db["words"].put({"id": 2, "text": "two words"})


def test_urls_and_paths_serve_as_defaults_and_in_updates(memory_db):
    Old = model("Old", {"id": int})
    memory_db.table("t", Old, key="id").put(Old(id=1))
    link = pydantic.HttpUrl("https://example.com/")
    hints = {"id": int, "home": Path, "links": list[pydantic.HttpUrl]}
    New = model("New", hints, home=Path("a"), links=[link])
    table = memory_db.table("t", New, key="id")
    assert table[1] == New(id=1)
    table.scan().update(links=[link, link])
    assert table[1].links == [link, link]


PIECES = [*"^$.a|()*+?[]-{}\n", r"\z", r"\A", r"\d", r"\$", r"\\", "[$a]", "[^a]", "{1,2}", "(?:"]
TEXTS = ["", "a", "a\n", "\n", "aa", "a1", "$", "a$", "\\", "1\n", "\na", "-", "]", "a]"]
PIECES += [r"\w", r"\W", r"\s", r"\S", r"\b", r"[\w-]", r"[^\s]", "(?i)"]
TEXTS += ["A", " ", "a a", "_"]
FOREIGN_TEXTS = ["é", "²", "हि", "\x1c", "a\xa0"]


@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join))
@example("^a$")
@example(r"^a\z")
@example(r"(?i)^a\s?\b\S*$")
@example("^a++a")
@example("^[a[1]]$")
def test_a_pattern_that_the_catalog_keeps_means_what_it_does_to_pydantic(pattern):
    try:
        Row = model("Row", {"id": int, "text": Annotated[str, Field(pattern=pattern)]})
    except Exception:
        return  # It is no pattern.

    def accepts(write, text):
        try:
            write({"id": 1, "text": text})
        except ValueError:
            return False
        return True

    with lexkey.open(":memory:") as db:
        db.table("t", Row, key="id")
        is_kept = "pattern" in db.describe("t").fields[1].type_text
        assert is_kept or pattern not in ("^a$", r"^a\z", r"(?i)^a\s?\b\S*$")
        for text in TEXTS:
            assert accepts(db["t"].put, text) == (accepts(Row.model_validate, text) or not is_kept)
        for text in FOREIGN_TEXTS:
            assert accepts(db["t"].put, text) or not accepts(Row.model_validate, text)


def test_a_model_takes_its_own_words_in_a_table_made_with_pythons(memory_db):
    text = Annotated[str, msgspec.Meta(pattern=r"^\w+$")]
    memory_db.table("t", msgspec.defstruct("Word", [("id", int), ("text", text)]), key="id")
    Word = model("Word", {"id": int, "text": Annotated[str, Field(pattern=r"^\w+$")]})
    memory_db.table("t", Word, key="id").put(Word(id=1, text="हिन्दी"))
    assert memory_db["t"][1]["text"] == "हिन्दी"


def test_a_model_with_pythons_patterns_keeps_their_meaning(memory_db):
    hints = {"id": int, "text": Annotated[str, Field(pattern="^a$")]}
    Row = model("Row", hints, model_config={"regex_engine": "python-re"})
    memory_db.table("t", Row, key="id").put(Row(id=1, text="a\n"))
    assert memory_db["t"][1]["text"] == "a\n"


@pytest.mark.parametrize("stored", ["^a$", r"^a\z"])
def test_a_pattern_that_was_stored_in_rusts_spelling_opens_and_stays(stored):
    description = {"type": "str", "pattern": stored}
    definition = {"is": "keyspace", "key": [{"name": "id", "kind": "i64"}], "value": description}
    layout = layout_of("k", msgspec.json.encode(definition))
    Row = model("Row", {"text": Annotated[str, Field(pattern=stored)]})
    assert covers(layout.definition.value, describe(Row).members["text"])
    assert layout.flat.values.decode(b"\xa1a") == "a"
    with pytest.raises(DecodeError):
        layout.flat.values.decode(b"\xa1b")


@pytest.mark.parametrize("slots", [True, False])
def test_an_attrs_instance_comes_back_with_working_caches(memory_db, slots):
    @attrs.frozen(cache_hash=True, slots=slots)
    class Tag:
        id: int

        @cached_property
        def lock(self):
            return threading.Lock()

    Post = msgspec.defstruct("Post", [("id", int), ("tags", set[Tag]), ("votes", dict[Tag, int])])
    tag = Tag(1)
    assert not tag.lock.locked()
    tags, posts = memory_db.table("tags", Tag, key="id"), memory_db.table("posts", Post, key="id")
    tags.put(tag)
    posts.put(post := Post(1, {tag}, {tag: 2}))
    assert (hash(tags[1]), tags[1].lock.locked(), posts[1]) == (hash(tag), False, post)
    assert list(posts.scan().select("tags")) == [({tag},)]
    assert memory_db.check() == []


def test_an_attribute_that_only_init_sets_is_refused_until_a_hook_sets_it(memory_db):
    @dataclass
    class Page:
        id: int

        def __init__(self, id):
            self.id, self.cache = id, {}

    class HookedPage(Page):
        def __post_init__(self):
            self.cache = {}

    with pytest.raises(SchemaError, match=r"sets 'cache'.*__post_init__"):
        memory_db.keyspace("k", key={"id": int}, value=list[Page])
    pages = memory_db.table("t", HookedPage, key="id")
    pages.put(HookedPage(1))
    assert pages[1].cache == {}
