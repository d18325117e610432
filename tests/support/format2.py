"""A store that uses each lasting feature of format 2, as raw keys and values, and what it means.

`format2.txt` stands for the stores that users already have. If a test of it fails, the code is
wrong: add lines to it, but never change one.
"""

import enum
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec

from lexkey import Desc, Index, NaiveDatetime, UnixNanos, casefold, col, desc, each, rename_fields
from support.format1 import read_pairs

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


def stored_rows():
    return read_pairs("format2.txt")


class Status(enum.Enum):
    OPEN = "open"
    CLOSED = "closed"


class OldPlace(msgspec.Struct):
    city: str


class Place(OldPlace):
    zip: str = "none"


def _ticket(title, place):
    fields = [("id", int), (title, str), ("status", Status), ("tags", list[str]), ("place", place)]
    return msgspec.defstruct(
        "Ticket", [*fields, ("seen", NaiveDatetime), ("due", UnixNanos | None)]
    )


Ticket = _ticket("title", Place)
INDEXES = {
    "tag": Index(each("tags")),
    "title": Index(casefold("title"), unique=True),
    "open": Index(desc("seen"), where=(col("status") == Status.OPEN) & (col("id") < 9)),
}
SEEN = datetime(2025, 3, 1, 8, 30)
TICKETS = [
    Ticket(1, "Straße", Status.OPEN, ["b", "a", "b"], Place("Ulm"), SEEN, None),
    Ticket(2, "Done", Status.CLOSED, [], Place("Ely"), SEEN, 2**62),
]
EXPIRED = Ticket(3, "Old", Status.OPEN, ["a"], Place("Rye"), SEEN, 1)
KINDS = {"status": Status, "price": Desc[Decimal], "seen": NaiveDatetime, "at": UnixNanos}
PRICES = [((Status.OPEN, Decimal(price), SEEN, 1), b"") for price in ("12.5", "0", "-1E+50")]
POINTS = [
    (("acme", sensor, NOON + timedelta(seconds=n)), None if n == 5 else n / 4)
    for sensor in ("a", "b")
    for n in range(20)
]
COLUMNS = [{"id": n, "Temp (C)": n / 2, "note": "é" * (n % 3)} for n in range(12)]


def tickets_in(db, record=Ticket):
    steps = [rename_fields(subject="title")]
    return db.table("tickets", record, key="id", indexes=INDEXES, migrations=steps)


def write(db):
    first = _ticket("subject", OldPlace)
    db.table("tickets", first, key="id").put_many(
        first(t.id, t.title, t.status, t.tags, OldPlace(t.place.city), t.seen, t.due)
        for t in (*TICKETS, EXPIRED)
    )
    tickets_in(db, _ticket("title", OldPlace))
    tickets_in(db).set_expiry("due", timedelta(days=1))
    db.keyspace("prices", key=KINDS).put_many(PRICES)
    key = {"tenant": str, "sensor": str, "at": datetime}
    points = db.keyspace("points", key=key, value=float | None, packed=True)
    points.put_many((key, -1.0 if value == 1 else value) for key, value in POINTS)
    types = {"id": int, "Temp (C)": float, "note": str}
    db.table_from("columns", COLUMNS, key="id", types=types, packed=True)
    db.compact()
    points.put_many(row for row in POINTS if row[1] == 1)  # Loose rows, which hide packed ones.
