"""A scan's columns hold what its rows do, for every key type, selection and kind of scan."""

import dataclasses
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.fields import FIELDS, declared, in_stored_order, keys_of, ranks, schemas, stored
from support.orders import Order, orders_in
from support.stores import require

from lexkey import DecodeError, KeySchema

pa = require("pyarrow")

KEY_TYPES = {
    "int": pa.int64(),
    **{f"U{bits}": pa.type_for_alias(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"I{bits}": pa.type_for_alias(f"int{bits}") for bits in (8, 16, 32, 64)},
    "float": pa.float64(),
    "F64": pa.float64(),
    "F32": pa.float32(),
    "bool": pa.bool_(),
    "UUID": pa.uuid(),
    "datetime": pa.timestamp("us", "UTC"),
    "timedelta": pa.duration("us"),
    "date": pa.date32(),
    "str": pa.large_string(),
    "bytes": pa.large_binary(),
    "Fixed": pa.binary(2),
    "NaiveDatetime": pa.timestamp("us"),
    "UnixNanos": pa.timestamp("ns", "UTC"),
    **dict.fromkeys(("Decimal", "Colour", "Words"), pa.large_string()),
    **dict.fromkeys(("Level", "Numbers"), pa.int64()),
}
NOON = datetime(2025, 1, 1, 12, tzinfo=UTC)


def key_values(field, column):
    if field.kind == "UnixNanos":
        return column.cast(pa.int64()).to_pylist()
    if field.kind == "Decimal":
        return [text and Decimal(text) for text in column.to_pylist()]
    return column.to_pylist()


def assert_keys_cross(db, schema, keys):
    """`keys` are distinct. Each row's value is its place in stored order."""
    keys = in_stored_order(schema, keys)
    keyspace = db.keyspace("rows", key=declared(schema), value=int)
    fields = [
        pa.field(name, KEY_TYPES[field.kind], field.nullable)
        for name, field in zip(declared(schema), schema, strict=True)
    ]
    expected = pa.schema([*fields, pa.field("value", pa.int64(), False)])
    assert keyspace.scan().to_arrow() == expected.empty_table()

    keyspace.put_many((key, place) for place, key in enumerate(keys))
    table = keyspace.scan().to_arrow()
    table.validate(full=True)
    assert table.schema == expected
    key_columns = map(key_values, schema, table.columns)
    assert table["value"].to_pylist() == list(range(len(keys)))
    assert [ranks(schema, key) for key in zip(*key_columns, strict=True)] == [
        ranks(schema, key) for key in keys
    ]

    keyspace.delete_range(())
    keyspace.put_arrow(table)
    assert repr(list(keyspace.scan())) == repr(
        [(stored(schema, key), place) for place, key in enumerate(keys)]
    )


@pytest.mark.parametrize("field", FIELDS, ids=repr)
def test_each_key_type_crosses_both_ways(memory_db, field):
    assert_keys_cross(memory_db, (field,), [(value,) for value in field.edges])


@examples(15)
@given(data=st.data())
def test_random_keys_cross_both_ways(new_store, data):
    schema = data.draw(schemas)
    keys = st.lists(keys_of(schema), max_size=12, unique_by=lambda key: ranks(schema, key))
    with new_store() as store:
        assert_keys_cross(store.open(), schema, data.draw(keys))


SELECTIONS = [
    {},
    {"partition": "acme"},
    {"partition": "acme", "reverse": True, "limit": 3},
    {"partition": "acme", "lower": 5, "upper": 700, "inclusive": "neither"},
    {"partition": "acme", "lower": 9, "upper": 2},
    {"partition": "nobody"},
    {"starts_with": "acme2"},
    {"limit": 0},
]


def test_selections_give_the_rows_of_the_scan(db):
    keyspace = db.keyspace("rows", key={"tenant": str, "n": int})
    keyspace.put_many(((t, n), b"%d" % n) for t in ("acme", "acme2") for n in range(800))
    for selection in SELECTIONS:
        scan = keyspace.scan(**selection)
        rows = [{"tenant": tenant, "n": n, "value": value} for (tenant, n), value in scan]
        for table in (scan.to_arrow(), pa.table(scan)):
            assert table.to_pylist() == rows
            assert table.schema.types == [pa.large_string(), pa.int64(), pa.large_binary()]


def test_the_value_column_gives_way_to_a_key_field_of_its_name(memory_db):
    keyspace = memory_db.keyspace("rows", key={"value": int, "value_": int}, value=str)
    keyspace.put_arrow(pa.table({"value": [1], "value_": [2], "value__": ["a"]}))
    assert list(keyspace.scan()) == [((1, 2), "a")]
    assert keyspace.scan().to_arrow().column_names == ["value", "value_", "value__"]


def test_an_unnamed_keyspace_crosses_both_ways(db):
    keyspace = db.keyspace(None, key={"n": int})
    keyspace.put_arrow(pa.table({"n": [2, 1], "value": [b"b", b""]}))
    assert keyspace.scan().to_arrow().to_pydict() == {"n": [1, 2], "value": [b"", b"b"]}


def test_tables_and_indexes_give_a_column_for_each_field(db):
    orders = orders_in(db)
    expected = pa.schema(
        [
            pa.field("tenant", pa.large_string(), False),
            pa.field("id", pa.uint64(), False),
            pa.field("customer", pa.large_string(), False),
            pa.field("placed", pa.timestamp("us", "UTC"), False),
            pa.field("receipt", pa.large_string(), True),
        ]
    )
    assert orders.index("by_receipt").scan().to_arrow() == expected.empty_table()
    rows = [
        {
            "tenant": "acme",
            "id": n,
            "customer": f"c{n % 3}",
            "placed": NOON - timedelta(days=n),
            "receipt": f"R{999 - n}" if n % 2 else None,
        }
        for n in range(700)
    ]
    orders.put_arrow(pa.Table.from_pylist(rows))
    assert list(orders.scan()) == [Order(**row) for row in rows]
    assert db.check() == []
    for handle in (orders, db["orders"]):
        for scan, selected in [
            (handle.scan(), rows),
            (handle.scan("nobody"), []),
            (handle.index("by_customer").scan(("acme", "c1")), rows[1::3][::-1]),
            (handle.index("by_receipt").scan(), rows[::2] + rows[1::2][::-1]),
            (handle.index("by_receipt").scan(lower="R", reverse=True, limit=2), rows[1:4:2]),
        ]:
            assert scan.to_arrow() == pa.table(scan) == pa.Table.from_pylist(selected, expected)


@dataclasses.dataclass
class Narrow:
    id: int
    name: str


class Wide(msgspec.Struct):
    id: int
    name: str
    score: float | None = 1.5
    since: date = date(2020, 2, 29)
    token: UUID = UUID(int=7)
    spans: tuple[timedelta, ...] = (timedelta(1),)


def test_old_rows_get_the_default_that_a_field_was_added_with(memory_db):
    memory_db.table("rows", Narrow, key="id").put(Narrow(1, "old"))
    new = Wide(2, "new", None, date.max, UUID(int=8), ())
    memory_db.table("rows", Wide, key="id").put(new)
    later = msgspec.defstruct("Later", [("id", int), ("score", float | None, 9.0)])
    assert memory_db.table("rows", later, key="id").scan().to_arrow()["score"].to_pylist() == [
        1.5,
        None,
    ]
    assert memory_db["rows"].scan().to_arrow().to_pylist() == [
        {**msgspec.structs.asdict(row), "spans": list(row.spans)} for row in (Wide(1, "old"), new)
    ]


def test_a_class_that_lacks_a_field_exports_and_imports_its_own(memory_db):
    memory_db.table("rows", Wide, key="id").put(Wide(1, "a", 2.5))
    narrow = memory_db.table("rows", Narrow, key="id")
    table = narrow.scan().to_arrow()
    assert table.to_pylist() == [{"id": 1, "name": "a"}]
    narrow.put_arrow(pa.table({"id": [1], "name": ["b"]}))
    assert (memory_db["rows"][1]["name"], memory_db["rows"][1]["score"]) == ("b", 2.5)


@pytest.mark.parametrize(
    ("key_end", "value"),
    [(b"\0", b"\x01"), (b"", b""), (b"", b"\xa1a"), (b"", b"\x01\x01"), (b"", b"\xc0")],
    ids=["long key", "no value", "text", "two values", "null"],
)
def test_a_damaged_row_raises_as_iterating_does(store_on, bare, key_end, value):
    store = store_on("lmdb")
    store.open().keyspace("rows", key={"n": int}, value=float).put(1, 0.5)
    store.close()
    bare.put(store, {b"rows\0" + KeySchema({"n": int}).pack(2) + key_end: value})
    scan = store.open()["rows"].scan()
    with pytest.raises(DecodeError) as iterating:
        list(scan)
    with pytest.raises(DecodeError) as exporting:
        scan.to_arrow()
    assert str(exporting.value) == str(iterating.value)
    with pytest.raises(pa.ArrowException) as streaming:
        pa.table(scan)
    assert str(iterating.value) in str(streaming.value)


WITHOUT_PYARROW = """
import sys
sys.modules["pyarrow"] = None
import lexkey
rows = lexkey.open(":memory:").keyspace("rows", key={"n": int})
for call in (rows.scan().to_arrow, rows.scan().__arrow_c_stream__, lambda: rows.put_arrow(None)):
    try:
        call()
    except ImportError as error:
        print(isinstance(error, lexkey.LexKeyError), error)
"""


def test_a_missing_extra_is_named():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_PYARROW], text=True)
    assert printed == "True dataframes need the module pyarrow: install lexkey[arrow]\n" * 3
