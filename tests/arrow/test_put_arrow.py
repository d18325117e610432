"""`put_arrow` stores exactly what a column holds, or names the column and writes nothing."""

import enum
import math
import traceback
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import msgspec
import pytest
from support.orders import ids, orders_in
from support.stores import require

from lexkey import (
    F32,
    U8,
    U64,
    EncodeError,
    Fixed,
    ReadOnlyError,
    SchemaError,
    UniqueViolationError,
)

pa = require("pyarrow")
pc = require("pyarrow.compute")

NOON = datetime(2025, 1, 1, 12, tzinfo=UTC)
ID = UUID(int=2**127 + 1)
INTERVAL = pa.month_day_nano_interval()
NAIVE = Annotated[datetime, msgspec.Meta(tz=False)]


class Colour(enum.Enum):
    RED = "red"


class Point(msgspec.Struct):
    x: int
    y: int


def array(values, arrow):
    return pa.array(values, pa.type_for_alias(arrow) if isinstance(arrow, str) else arrow)


def instants(counts, unit, zone="UTC"):
    return pa.array(counts, pa.timestamp(unit, zone))


def as_value(db, annotation):
    record = msgspec.defstruct("Record", [("id", int), ("value", annotation)])
    return db.keyspace("values", key={"id": int}, value=annotation), db.table("t", record, key="id")


def with_ids(column):
    return pa.table({"value": column, "id": range(len(column))})


CONVERTED = {
    "narrower integers": (U8, array([0, 255], "int64"), [0, 255]),
    "whole floats": (int | None, array([1.0, math.nan, None], "double"), [1, None, None]),
    "whole decimals": (U64, array([2**64 - 1], pa.decimal128(38, 0)), [2**64 - 1]),
    "exact integers": (float, array([2**53, -1], "int64"), [2.0**53, -1.0]),
    "short decimals": (float, pa.array([Decimal("0.1")]), [0.1]),
    "float32": (float, array([0.5], "float"), [0.5]),
    "exact in F32": (F32, array([0.5, math.inf], "double"), [0.5, math.inf]),
    "decimals": (Decimal, pa.array([Decimal("1.50")]), [Decimal("1.50")]),
    "views": (str, array(["a"], "string_view"), ["a"]),
    "categories": (str | None, pa.array(["a", None]).dictionary_encode(), ["a", None]),
    "runs": (int, pc.run_end_encode(pa.array([7, 7])), [7, 7]),
    "only nulls": (date | None, pa.nulls(1), [None]),
    "enum values": (Colour, pa.array(["red"]), [Colour.RED]),
    "UUID text": (UUID, pa.array([str(ID)]), [ID]),
    "UUID bytes": (UUID, pa.array([ID.bytes]), [ID]),
    "seconds elsewhere": (datetime, instants([1735732800], "s", "Asia/Tokyo"), [NOON]),
    "nanoseconds": (datetime, instants([1735732800 * 10**9], "ns"), [NOON]),
    "midnights": (date, instants([86_400], "s", None), [date(1970, 1, 2)]),
    "intervals": (timedelta, array([(0, 1, 1000)], INTERVAL), [timedelta(1, 0, 1)]),
    "fixed lists": (list[int], array([[1, 2]], pa.list_(pa.int8(), 2)), [[1, 2]]),
    "struct by name": (Point, pa.array([{"y": 2, "z": 3, "x": 1}]), [Point(1, 2)]),
    "one type of a union": (int | str, pa.array(["a"]), ["a"]),
}


@pytest.mark.parametrize(("annotation", "column", "expected"), CONVERTED.values(), ids=CONVERTED)
def test_a_cast_that_loses_nothing_is_made(memory_db, annotation, column, expected):
    keyspace, table = as_value(memory_db, annotation)
    keyspace.put_arrow(with_ids(column))
    table.put_arrow(with_ids(column))
    assert repr(list(keyspace.scan().iter_values())) == repr(expected)
    assert repr([record.value for record in table.scan()]) == repr(expected)


# In each, the last row is the one at fault.
KEY_MISFITS = {
    "null": (int, pa.array([1, None]), "null"),
    "null category": (str, pa.array(["a", None]).dictionary_encode(), "null"),
    "only nulls": (str, pa.nulls(1), "null"),
    "NaN for an integer": (int, pa.array([1.0, math.nan]), "null"),
    "too large": (U8, pa.array([255, 256]), "256 is outside"),
    "negative": (U64, pa.array([0, -1]), "-1 is outside"),
    "above int64": (int, array([1, 2**63], "uint64"), "outside the range of int64"),
    "fraction": (int, pa.array([1.0, 1.5]), "1.5 is not a whole"),
    "decimal fraction": (int, pa.array([Decimal(1), Decimal("1.5")]), "not a whole"),
    "rounded integer": (int, pa.array([1.0, 2.0**53]), "too large to stand for"),
    "infinity": (int, pa.array([1.0, math.inf]), "too large"),
    "inexact integer": (float, pa.array([1, 2**53 + 1]), "would change"),
    "long decimal": (float, pa.array([Decimal(1), Decimal("0." + "1" * 30)]), "would change"),
    "rounding to F32": (F32, pa.array([0.5, 0.1]), "cast it to float32"),
    "overflowing F32": (F32, pa.array([0.5, 1e300]), "F32 would change"),
    "nanoseconds": (datetime, instants([1000, 1001], "ns"), "lose data"),
    "year 10000": (datetime, instants([0, 253_402_300_800], "s"), "outside the range"),
    "time of day": (date, instants([0, 1], "s", None), "time of day"),
    "fine duration": (timedelta, array([0, 1], "duration[ns]"), "lose data"),
    "months": (timedelta, array([(0, 1, 0), (1, 0, 0)], INTERVAL), "months"),
    "fine interval": (timedelta, array([(0, 1, 0), (0, 0, 1)], INTERVAL), "finer"),
    "length": (Annotated[bytes, Fixed(2)], pa.array([b"ab", b"a"]), "exactly 2 bytes"),
    "UUID": (UUID, pa.array([str(ID), "x"]), "not a UUID"),
    "UTF-8": (str, pa.array([b"a", b"\xff"]).view(pa.string()), "utf-8"),
}
VALUE_MISFITS = {
    "enum": (Colour, pa.array(["red", "blue"]), "blue"),
    "literal": (Literal[1], pa.array([1, 2]), "2"),
    "constraint": (Annotated[int, msgspec.Meta(gt=0)], pa.array([1, 0]), ">= 1"),
    "decimal text": (Decimal, pa.array(["1", "one"]), "not a decimal"),
    "fine time": (time, array([0, 1], "time64[ns]"), "lose data"),
    "null item": (list[int], pa.array([[1], [None]]), "null"),
    "set": (set[int], pa.array([[1], [1, 1]]), "repeats an item"),
    "map": (
        dict[str, int],
        array([[], [("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8())),
        "repeats a key",
    ),
    "member": (Point, pa.array([{"x": 1, "y": 1}, {"x": 1, "y": None}]), "field 'y'.*null"),
    "message": (int | str, pa.array([{"msgpack": b"\x01"}, {"msgpack": b"\xc1"}]), "MessagePack"),
    "message of another type": (int | str, pa.array([{"msgpack": b"\x90"}]), "array"),
}
KEY_WRONG_TYPES = {
    "text for a number": (int, pa.array(["1"])),
    "booleans for numbers": (int, pa.array([True])),
    "numbers for booleans": (bool, pa.array([1])),
    "numbers for text": (str, pa.array([1])),
    "bytes for text": (str, pa.array([b"a"])),
    "text for bytes": (bytes, pa.array(["a"])),
    "numbers for times": (datetime, pa.array([1])),
    "dates for times": (datetime, pa.array([date(2025, 1, 1)])),
    "naive times": (datetime, instants([0], "s", None)),
    "instants for dates": (date, instants([0], "s")),
    "numbers for durations": (timedelta, pa.array([1])),
}
VALUE_WRONG_TYPES = {
    "instants for naive times": (NAIVE, instants([0], "s")),
    "floats for decimals": (Decimal, pa.array([0.1])),
    "text for a list": (list[str], pa.array(["ab"])),
    "missing member": (Point, pa.array([{"x": 1}])),
    "no type of a union": (int | str, pa.array([0.5])),
}


def assert_refused(holder, data, message):
    with pytest.raises(EncodeError, match=message):
        holder.put_arrow(data)
    assert holder.scan().count() == 0


def holders_of(db, annotation, fits_a_key):
    """Everything that can have a column `value` of this type, beside `id`."""
    yield from as_value(db, annotation)
    if fits_a_key:
        yield db.keyspace("keys", key={"value": annotation}, value=int)


def cases(for_keys, for_values):
    return [
        pytest.param(*case, name in for_keys, id=name)
        for name, case in (for_keys | for_values).items()
    ]


@pytest.mark.parametrize(
    ("annotation", "column", "reason", "fits_a_key"), cases(KEY_MISFITS, VALUE_MISFITS)
)
def test_a_misfit_is_refused_by_column_and_row(memory_db, annotation, column, reason, fits_a_key):
    data = with_ids(column).append_column("value_", [range(len(column))])
    for holder in holders_of(memory_db, annotation, fits_a_key):
        assert_refused(holder, data, f"column 'value', row {len(column) - 1}: .*{reason}")


@pytest.mark.parametrize(
    ("annotation", "column", "fits_a_key"), cases(KEY_WRONG_TYPES, VALUE_WRONG_TYPES)
)
def test_a_column_of_the_wrong_type_is_refused(memory_db, annotation, column, fits_a_key):
    data = with_ids(column).append_column("value_", [[0]])
    for holder in holders_of(memory_db, annotation, fits_a_key):
        assert_refused(holder, data, "column 'value': expected .*the Arrow type")


@pytest.mark.parametrize(
    ("annotation", "column"),
    [
        (float, pa.array([math.nan])),
        (str, pa.array(["a\0b"])),
        (datetime, instants([10**10], "s")),
    ],
    ids=["NaN", "NUL", "after 2262"],
)
def test_what_no_key_can_hold_is_refused_by_name(memory_db, annotation, column):
    record = msgspec.defstruct("Record", [("part", annotation)])
    for holder in (
        memory_db.keyspace("keys", key={"part": annotation}, value=int),
        memory_db.table("records", record, key="part"),
    ):
        assert_refused(holder, pa.table({"part": column, "value": [1]}), "'part'")


@pytest.mark.parametrize("rows", [0, 1])
def test_a_missing_or_repeated_column_is_named(memory_db, rows):
    for holder in as_value(memory_db, int | None):
        column = array([1] * rows, "int64")
        for names, message in [
            (["ID", "value"], r"lacks the column 'id'; it has \('ID', 'value'\)"),
            (["id"], "lacks the column 'value'"),
            (["id", "value", "id"], "2 columns called 'id'"),
        ]:
            assert_refused(holder, pa.table([column] * len(names), names), message)


def test_other_columns_are_passed_over_and_the_last_of_equal_keys_wins(memory_db):
    keyspace, _ = as_value(memory_db, str)
    keyspace.put_arrow(pa.record_batch({"note": [0, 0], "value": ["a", "b"], "id": [1, 1]}))
    assert list(keyspace.scan()) == [((1,), "b")]


@pytest.mark.parametrize(
    "data",
    [None, "rows.parquet", {"id": [1], "value": [1]}, [(1, 1)], pa.chunked_array([[1]])],
    ids=lambda data: type(data).__name__,
)
def test_what_is_not_a_stream_of_columns_is_refused(memory_db, data):
    assert_refused(as_value(memory_db, int)[0], data, "expected a dataframe|cannot read the data")


@pytest.mark.parametrize("batch_size", [0, -1, 1.0, True])
def test_a_batch_size_is_a_positive_whole_number(memory_db, batch_size):
    with pytest.raises(EncodeError, match="batch_size"):
        as_value(memory_db, int)[0].put_arrow(with_ids([1]), batch_size=batch_size)


@pytest.mark.parametrize(("batch_size", "kept"), [(None, 0), (7, 14), (10, 20), (21, 0)])
def test_a_refusal_keeps_just_the_batches_before_it(db, batch_size, kept):
    whole = with_ids([1] * 20 + [None] + [1] * 9)
    data = pa.Table.from_batches(whole.to_batches(max_chunksize=8))
    for holder in as_value(db, int):
        with pytest.raises(EncodeError, match="column 'value', row 20"):
            holder.put_arrow(data, batch_size=batch_size)
        assert list(holder.scan().iter_keys()) == [(n,) for n in range(kept)]


def test_a_refusal_far_into_a_long_batch_writes_nothing(memory_db):
    for holder in as_value(memory_db, U8):
        assert_refused(holder, with_ids([1] * 5000 + [256, 1, 257]), "row 5000: 256")


def test_an_error_of_the_source_is_raised_as_it_is(memory_db):
    keyspace, _ = as_value(memory_db, int)
    rows = with_ids([1, 2, 3])

    def failing():
        yield from rows.to_batches()
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        keyspace.put_arrow(pa.RecordBatchReader.from_batches(rows.schema, failing()), batch_size=2)
    assert list(keyspace.scan().iter_values()) == [1, 2]


def test_a_records_own_check_is_run(memory_db):
    class Span(msgspec.Struct):
        id: int
        value: int

        def __post_init__(self):
            if self.value < self.id:
                raise ValueError("it ends before it starts")

    table = memory_db.table("spans", Span, key="id")
    assert_refused(table, with_ids([0, 0]), "row 1: it ends before it starts")


def order_rows(numbers, receipts):
    shared = {"tenant": "acme", "customer": "bob", "placed": NOON}
    rows = zip(numbers, receipts, strict=True)
    return pa.Table.from_pylist([{**shared, "id": n, "receipt": receipt} for n, receipt in rows])


def test_a_refusal_leaves_indexes_and_the_transaction_whole(db):
    orders = orders_in(db)
    with db.transaction():
        orders.put_arrow(order_rows([1], ["R-1"]))
        with pytest.raises(UniqueViolationError, match="by_receipt"):
            orders.put_arrow(order_rows([2, 3], ["R-2", "R-1"]))
        with pytest.raises(EncodeError, match="column 'id'"):
            orders.put_arrow(order_rows([4, -4], ["R-4", None]))
        orders.put_arrow(order_rows([5], [None]))
    assert ids(orders.scan()) == [1, 5]
    assert db.check() == []


def test_a_handle_that_may_not_write_is_refused(disk_store):
    db = disk_store.open()
    _, table = as_value(db, int)
    db.drop("t")
    with pytest.raises(SchemaError, match="dropped"):
        table.put_arrow(with_ids([1]))
    with pytest.raises(ReadOnlyError):
        disk_store.reopen(read_only=True)["values"].put_arrow(with_ids([1]))


def test_put_many_sends_a_dataframe_to_put_arrow(memory_db):
    pd, pl = require("pandas"), require("polars")
    data = with_ids([1, 2])
    keyspace, table = as_value(memory_db, int)
    for handle in (keyspace, table):
        for frame in (data, data.to_reader(), data.to_pandas(), pl.from_arrow(data)):
            with pytest.raises(EncodeError, match="use put_arrow"):
                handle.put_many(frame)
    # These are Arrow streams too, but they iterate over rows.
    keyspace.put_many(pd.Series([(1, 2)]))
    keyspace.put_many(keyspace.scan())
    assert keyspace[1] == 2


@pytest.mark.parametrize("packed", [False, True])
def test_a_refused_column_raises_the_public_class(memory_db, packed):
    if packed:
        require("pcodec")
    times = memory_db.keyspace("times", key={"id": int}, value=datetime, packed=packed)
    naive = with_ids(instants([0], "s", None))
    for load in (
        lambda: times.put_arrow(naive),
        lambda: memory_db.table_from(
            "t", naive, key="id", types={"value": datetime}, packed=packed
        ),
    ):
        with pytest.raises(EncodeError, match="with a time zone") as refusal:
            load()
        assert type(refusal.value) is EncodeError
        assert (refusal.value.field, refusal.value.row) == ("value", 0)
        assert "ColumnError" not in "".join(traceback.format_exception(refusal.value))


def as_runs(values):
    return pa.RunEndEncodedArray.from_arrays([2, 3, 5], values)


def as_dictionary(values):
    return pa.DictionaryArray.from_arrays([0, 0, 1, 2, 2], values)


@pytest.mark.parametrize(
    "encode", [as_runs, as_dictionary, lambda values: as_runs(as_dictionary(values)[1:4])]
)
@pytest.mark.parametrize(
    ("kind", "arrow", "values"),
    [
        (str, pa.string_view(), ["a", "b" * 20]),
        (bytes, pa.binary_view(), [b"a", b""]),
        (UUID, pa.uuid(), [ID, UUID(int=0)]),
        (list[str], pa.list_(pa.string_view()), [["a"], []]),
        (list[str], pa.large_list_view(pa.string_view()), [["a"], ["b", "c"]]),
        (dict[str, int], pa.map_(pa.string_view(), pa.int8()), [{"a": 1}, {}]),
        (tuple[str], pa.struct({"0": pa.string_view()}), [("a",), ("b",)]),
    ],
    ids=str,
)
def test_encoded_columns_of_any_type_are_read_as_their_values(
    memory_db, encode, kind, arrow, values
):
    first, last = values
    column = encode(pa.array([first, None, last], arrow))[1:]
    rows = memory_db.keyspace("rows", key={"id": int}, value=kind | None)
    rows.put_arrow(pa.table({"id": range(4), "value": column}))
    assert list(rows.scan().iter_values()) == [first, None, last, last]


def test_a_sliced_array_of_structs_is_read_as_rows(memory_db):
    structs = pa.array([{"id": n, "value": -n} for n in range(3)])
    rows = memory_db.keyspace("rows", key={"id": int}, value=int)
    rows.put_arrow(pa.chunked_array([structs[2:], structs[1:2]]))
    assert dict(rows.scan()) == {(1,): -1, (2,): -2}
