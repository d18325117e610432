"""A store of format 1, as raw keys and values, and what it means.

`format1.txt` stands for the stores that users already have. If a test of it fails, the code is
wrong: add lines to it, but never change one.
"""

import ast
import enum
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

import msgspec

import lexkey
from lexkey import F32, I8, I16, I32, U8, U16, U32, U64, Desc, Escaped, Fixed, Index, desc
from lexkey.backends import Batch
from lexkey.backends.memory import MemoryBackend

NOON = datetime(2025, 3, 1, 12, 0, 0, 250, tzinfo=UTC)
ID = UUID("00010203-0405-0607-0809-0a0b0c0d0eff")


def read_pairs(file_name):
    lines = Path(__file__).with_name(file_name).read_text(encoding="ascii").splitlines()
    return dict(map(ast.literal_eval, lines))


def stored_rows():
    return read_pairs("format1.txt")


def holding(rows):
    """A backend in memory with exactly these keys and values."""
    backend = MemoryBackend()
    writer = backend.begin()
    writer.commit(Batch(puts=rows))
    writer.close()
    return backend


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Point(NamedTuple):
    x: int
    y: int


class Label(TypedDict):
    text: str
    size: NotRequired[int]


class Leaf(msgspec.Struct, tag=True):
    weight: F32


class Branch(msgspec.Struct, tag=True):
    children: "list[Branch | Leaf]"


class Span(msgspec.Struct, array_like=True):
    start: int
    end: int


@dataclass
class Scalars:
    at: datetime
    naive: datetime
    day: date
    clock: time
    lasts: timedelta
    id: UUID
    price: Decimal
    blob: bytes
    buffer: bytearray
    flag: bool
    nothing: None
    code: Annotated[str, msgspec.Meta(pattern="^[A-Z]+$", max_length=3)]
    mode: Literal["r", "w"]


class Order(msgspec.Struct):
    tenant: str
    id: U64
    placed: datetime
    total: float
    receipt: str | None


class OrderWithChannel(Order):
    channel: str = "shop"


class Note(msgspec.Struct):
    id: U8
    topic: str


SCALARS = Scalars(
    *(NOON, datetime(2025, 3, 1, 12), date(1969, 12, 31), time(8, 30), timedelta(1, 2, 3), ID),
    *(Decimal("1.10"), b"\0\xff", bytearray(b"ab"), True, None, "JFK", "r"),
)
WIDTHS = {"a": U8, "b": U16, "c": U32, "d": U64, "e": I8, "f": I16, "g": I32, "h": int}
KINDS = {
    "f32": F32,
    "f64": float,
    "flag": bool,
    "id": UUID,
    "at": datetime,
    "lasts": timedelta,
    "day": date,
    "text": str,
    "pair": Annotated[bytes, Fixed(2)],
    "rest": bytes,
}
FLAGS = {"a": Escaped[str], "b": Desc[bytes | None], "c": Desc[I16], "d": str | None}

# For each name: the key, the value's type, and the rows in stored order.
KEYSPACES = {
    "widths": (WIDTHS, bytes, {(1, 2, 3, 2**64 - 1, -1, -2, -3, -123): b"\0raw\xff"}),
    "kinds": (
        KINDS,
        Scalars,
        {(0.5, -3.14, True, ID, NOON, -timedelta(1), date.min, "é", b"\0\xff", b"\0\1"): SCALARS},
    ),
    "flags": (
        FLAGS,
        Any,
        {
            ("", b"\0\1\xff", 7, None): {"any": [1, 2.5, None]},
            ("", None, 7, ""): -1,
            ("a\0\1", b"", -7, "z"): "text",
        },
    ),
    "containers": (
        {"n": U8},
        tuple[dict[str, set[int]], frozenset[Colour], tuple[U8, ...], Point, Label, Span],
        {
            (1,): (
                *({"a": {1}}, frozenset([Colour.RED]), (1, 2)),
                *(Point(3, 4), {"text": "hi"}, Span(5, 6)),
            )
        },
    ),
    "trées": ({"n": U8}, Branch | Leaf, {(1,): Branch([Leaf(0.5), Branch([])])}),
}
ORDER_INDEXES = {
    "by_time": Index("tenant", desc("placed")),
    "by_total": Index("total"),
    "by_receipt": Index("receipt", unique=True),
}
OLD_ORDERS = [Order("acme", 1, NOON, -0.0, "R\0"), Order("acme", 2, NOON + timedelta(1), 9.5, None)]
NEW_ORDER = OrderWithChannel("acme2", 1, NOON, -2.0, None, "web")
ORDERS = [*(OrderWithChannel(*msgspec.structs.astuple(old)) for old in OLD_ORDERS), NEW_ORDER]

# The table "notes" was cut short in two jobs, one row into each: building `by_topic`, and
# dropping the field `draft`.
NOTES = [Note(1, "b"), Note(2, "a")]

# What `page` gave for the first of acme's orders, and for the two highest totals.
TABLE_TOKEN = "AQAAAAAAAAABb3JkZXJzAGFjbWUAAAAAAAAAAAFxhxdE"
INDEX_TOKEN = "AQAAAAAAAAACb3JkZXJzL2J5X3RvdGFsAIAAAAAAAAAAAGFjbWUAAAAAAAAAAAEk3BAK"


def orders_in(db, record=OrderWithChannel):
    return db.table("orders", record, key=("tenant", "id"), indexes=ORDER_INDEXES)


def write_all_but_notes(db: lexkey.Database):
    for name, (key, value, rows) in KEYSPACES.items():
        db.keyspace(name, key=key, value=value).put_many(rows.items())
    orders_in(db, Order).put_many(OLD_ORDERS)
    orders_in(db).put(NEW_ORDER)
