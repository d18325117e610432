"""What a notebook shows for a scan or a handle."""

from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

import lexkey

MARKUP = "<script>alert('x')</script> &amp; </td>"


@dataclass
class Note:
    id: int
    text: str | None
    tags: list[str]


def shown(thing):
    """The caption, and the text of each cell. There must be no other element than the view's."""
    root = ElementTree.fromstring(thing._repr_html_().replace("<br>", " "))
    own = {"div", "p", "table", "thead", "tbody", "tr", "th", "td", "small", "i"}
    assert {element.tag for element in root.iter()} <= own
    return root.find("p").text, [["".join(c.itertext()) for c in row] for row in root.iter("tr")]


@pytest.fixture
def notes(db):
    table = db.table("notes", Note, key="id", indexes={"newest": lexkey.Index(lexkey.desc("id"))})
    table.put_many(Note(n, None, ["a"]) for n in range(500))
    return table


def test_handles_and_scans_show_their_fields_and_first_rows(notes):
    caption, (head, *rows) = shown(notes)
    assert caption == "table 'notes': the first 10 rows"
    assert head == ["id int", "text str | None", "tags list[str]"]
    assert rows == [[str(n), "None", "['a']"] for n in range(10)]
    assert shown(notes.index("newest"))[1][1][0] == "499"
    assert shown(notes.scan(limit=2).select("id"))[1] == [["id int"], ["0"], ["1"]]
    assert shown(notes.scan(900))[0] == "table 'notes', id = 900: 0 rows"


def test_only_the_rows_that_are_shown_are_read(notes):
    asked = []
    shown(notes.scan().where(lambda note: asked.append(note.id) or True))
    assert asked == list(range(10))


def test_stored_text_stays_text(memory_db):
    memory_db.table_from("<b>", [{"<u>": MARKUP}], key="<u>", types={"<u>": str})
    caption, cells = shown(memory_db["<b>"].scan(MARKUP))
    assert "<b>" in caption and cells == [["<u> str"], [MARKUP]]
    words = memory_db.keyspace("words", key={"word": str}, value=list[str])
    words.put_many([("a\u202e\n", ["<b>"]), ("z" * 200, [])])
    assert shown(words)[1][1:] == [["a\\u202e\\n", "['<b>']"], ["z" * 80 + "…", "[]"]]


def test_the_unnamed_keyspace_is_shown(memory_db):
    plain = memory_db.keyspace(None, key={"n": int})
    plain.put(1, b"\xff")
    assert shown(plain)[1][1] == ["1", "b'\\xff'"]
