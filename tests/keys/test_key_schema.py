"""`KeySchema`: what each field type accepts, and what its errors say."""

import math
import os
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Optional
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from msgspec import Meta
from support.fields import FIELDS

import lexkey
from lexkey import (
    F32,
    I8,
    U8,
    U64,
    DecodeError,
    Desc,
    EncodeError,
    Escaped,
    Fixed,
    KeySchema,
    NaiveDatetime,
    SchemaError,
    UnixNanos,
    encode_i64,
)

NEW_YORK = ZoneInfo("America/New_York")


def one(annotation):
    return KeySchema({"the_field": annotation})


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (int, -123, "7fffffffffffff85"),
        (float, -3.14, "3ff6e147ae147ae0"),
        (datetime, datetime(1970, 1, 1, 0, 0, 0, 1, UTC), "80000000000003e8"),
        (timedelta, timedelta(microseconds=-1), "7ffffffffffffc18"),
        (date, date(1970, 1, 2), "80000001"),
        (Escaped[bytes], b"\x00\x01\x02", "0101010202"),
        (U8 | None, None, "00"),
        (U8 | None, 0, "0100"),
        (Desc[U8 | None], None, "ff"),
        (Desc[U8 | None], 1, "fefe"),
        (Desc[str], "a\0", "9efefeff"),
        (NaiveDatetime, datetime(1970, 1, 1, 0, 0, 1), "80000000000f4240"),
        (UnixNanos, 1, "8000000000000001"),
        (Decimal, Decimal(0), "80"),
        (Decimal, Decimal("12.5"), "c1334711"),
        (Decimal, Decimal("-12.5"), "3eccb8ee"),
        (Decimal, Decimal("0.05"), "bf9711"),
        (Decimal, Decimal("1.2E+50"), "c2723411"),
        (Desc[Decimal], Decimal("1.5"), "3edc8eff"),
    ],
)
def test_bytes_worked_out_from_the_format(annotation, value, expected):
    assert one(annotation).pack((value,)).hex() == expected
    assert one(annotation).unpack(bytes.fromhex(expected)) == (value,)


@pytest.mark.parametrize(
    ("annotation", "value", "read_back"),
    [
        (float, 2**53, 2.0**53),
        (float, np.float32(0.5), 0.5),
        (float, np.int16(3), 3.0),
        (F32, 0.1, 0.10000000149011612),
        (F32, -1e-60, -0.0),
        (int, np.int8(-5), -5),
        (U64, np.uint64(2**64 - 1), 2**64 - 1),
        (bool, np.False_, False),
        (str, np.str_("a"), "a"),
        (bytes, bytearray(b"a"), b"a"),
        (datetime, pd.Timestamp(1000, tz="UTC"), datetime(1970, 1, 1, 0, 0, 0, 1, UTC)),
        (timedelta, pd.Timedelta(1000), timedelta(microseconds=1)),
        (NaiveDatetime, pd.Timestamp(1000), datetime(1970, 1, 1, 0, 0, 0, 1)),
        (NaiveDatetime, np.datetime64(1000, "ns"), datetime(1970, 1, 1, 0, 0, 0, 1)),
        (UnixNanos, pd.Timestamp(-1, tz="Asia/Tokyo"), -1),
        (UnixNanos, pd.Timestamp(2**63 - 1, tz="UTC"), 2**63 - 1),
        (UnixNanos, pd.Timestamp(1383458400 * 10**9 + 1, tz=NEW_YORK), 1383458400 * 10**9 + 1),
        (UnixNanos, datetime(2013, 11, 3, 1, tzinfo=NEW_YORK, fold=1), 1383458400 * 10**9),
        (UnixNanos, np.int64(5), 5),
        (Decimal, 100, Decimal(100)),
        (Decimal, Decimal("1.500"), Decimal("1.5")),
        # The hour that happens twice.
        (
            datetime,
            datetime(2013, 11, 3, 1, tzinfo=NEW_YORK),
            datetime(2013, 11, 3, 5, tzinfo=UTC),
        ),
        (
            datetime,
            datetime(2013, 11, 3, 1, tzinfo=NEW_YORK, fold=1),
            datetime(2013, 11, 3, 6, tzinfo=UTC),
        ),
    ],
)
def test_conversions(annotation, value, read_back):
    schema = one(annotation)
    assert repr(schema.unpack(schema.pack((value,)))) == repr((read_back,))


@pytest.mark.parametrize(
    ("annotation", "value", "told"),
    [
        (int, True, "bool"),
        (int, np.True_, "bool"),
        (int, 1.0, "float"),
        (int, "1", "str"),
        (int, None, "None"),
        (int, 2**63, str(2**63)),
        (U8, 256, "256"),
        (U8, -1, "-1"),
        (I8, -129, "-129"),
        (float, True, "bool"),
        (float, 2**53 + 1, str(2**53 + 1)),
        (float, math.nan, "(?i)nan"),
        (F32, 3.5e38, "3.5e"),
        (bool, 1, "int"),
        (UUID, 1, "int"),
        (str, b"a", "bytes"),
        (str, "a\0b", "Escaped"),
        (str, "\ud800", "surrogate"),
        (bytes, "a", "str"),
        (bytes, np.int64(1), "int 1"),
        (Annotated[bytes, Fixed(2)], b"a", "2"),
        (Annotated[bytes, Fixed(2)], b"abc", "2"),
        (datetime, datetime(2020, 1, 1), "naive|zone"),
        (datetime, datetime(2263, 1, 1, tzinfo=UTC), "2263"),
        (datetime, datetime.min.replace(tzinfo=NEW_YORK), "datetime"),
        (datetime, date(2020, 1, 1), "date"),
        (datetime, pd.Timestamp(1, tz="UTC"), "microsecond"),
        (datetime, pd.NaT, "NaT"),
        (timedelta, pd.Timedelta(-1), "microsecond"),
        (timedelta, timedelta.max, "timedelta"),
        (date, datetime(2020, 1, 1, tzinfo=UTC), "datetime"),
        (Annotated[datetime, Meta(tz=False)], datetime(2020, 1, 1), "NaiveDatetime"),
        (NaiveDatetime, datetime(2020, 1, 1, tzinfo=UTC), "without a time zone"),
        (NaiveDatetime, pd.Timestamp(1), "UnixNanos"),
        (NaiveDatetime, pd.NaT, "NaT"),
        (NaiveDatetime, pd.Timestamp(np.datetime64("20000-01-01", "s")), "years"),
        (UnixNanos, pd.Timestamp(np.datetime64("20000-01-01", "s"), tz="UTC"), "2262"),
        (UnixNanos, datetime(2020, 1, 1), "with a time zone"),
        (UnixNanos, datetime(2263, 1, 1, tzinfo=UTC), "2262"),
        (UnixNanos, 2**63, str(2**63)),
        (UnixNanos, 1.0, "float"),
        (Decimal, 0.5, "float"),
        (Decimal, True, "bool"),
        (Decimal, Decimal("sNaN"), "finite"),
        (Decimal, Decimal("Infinity"), "finite"),
    ],
)
def test_a_misfit_is_refused_with_the_field_and_the_cause(annotation, value, told):
    with pytest.raises(EncodeError, match=told) as raised:
        one(annotation).pack((value,))
    assert "the_field" in str(raised.value)
    assert raised.value.field == "the_field"


@pytest.mark.parametrize(
    ("annotation", "data"),
    [
        (int, bytes(7)),
        (int, bytes(9)),
        (bool, b"\x02"),
        (float, b"\xff" * 8),
        (F32, bytes(4)),
        (str, b"\xff"),
        (str, b"a\x00b"),
        (str, b"\xed\xa0\x80"),
        (Escaped[bytes], b"\x01"),
        (Escaped[bytes], b"\x01\x03"),
        (Desc[str], b"\x9e"),
        (U8 | None, b""),
        (U8 | None, b"\x02\x00"),
        (U8 | None, b"\x00\x00"),
        (datetime, encode_i64(1)),
        (timedelta, encode_i64(-1)),
        (date, b"\xff" * 4),
        (NaiveDatetime, b"\xff" * 8),
        # Nothing, no end mark, a trailing zero, a leading zero, and an exponent of 01 and of -0.
        *((Decimal, bytes.fromhex(text)) for text in ["", "c123", "c12321", "c12231"]),
        *((Decimal, bytes.fromhex(text)) for text in ["c22331", "bfb311"]),
    ],
)
def test_malformed_keys_are_refused(annotation, data):
    with pytest.raises(DecodeError):
        one(annotation).unpack(data)


@pytest.mark.parametrize("key", [(), ("a",), ("a", 1, 2), "a", None])
def test_a_key_needs_every_field(key):
    with pytest.raises(EncodeError):
        KeySchema({"name": str, "n": int}).pack(key)


def test_many_takes_any_iterable():
    schema, keys = KeySchema({"name": str, "n": U8}), [("a", 1), ("b", 2)]
    assert schema.pack_many(iter(keys)) == [b"a\0\1", b"b\0\2"]
    assert schema.unpack_many(iter([lexkey.LexKey(b"a\0\1"), b"b\0\2"])) == keys


@pytest.mark.parametrize(
    "spelling",
    [
        Desc[str] | None,
        Desc[Desc[str | None]],
        Escaped[Desc[str] | None] | None,
        Desc[Escaped[Escaped[str]] | None],
        Optional[Desc[str]],  # noqa: UP045
    ],
)
def test_order_and_repetition_of_flags_do_not_matter(spelling, memory_db):
    keys = [(None,), ("",), ("a\0",)]
    assert one(spelling).pack_many(keys) == one(Desc[str | None]).pack_many(keys)
    memory_db.keyspace("k", key={"f": Desc[str | None]})["a"] = b"1"
    assert memory_db.keyspace("k", key={"f": spelling})["a"] == b"1"


@pytest.mark.parametrize("annotation", [bytes, bytes | None])
def test_raw_bytes_come_last_only(annotation):
    with pytest.raises(SchemaError, match=r"Escaped.*Fixed|Fixed.*Escaped"):
        KeySchema({"blob": annotation, "n": int})


@pytest.mark.parametrize("annotation", [list, int | str, None, object, 5, Annotated[str, Fixed(2)]])
def test_other_types_are_not_field_types(annotation):
    with pytest.raises(SchemaError, match="the_field"):
        one(annotation)


@pytest.mark.parametrize("fields", [{}, {1: int}, [("a", int)], None])
def test_a_schema_is_a_mapping_of_names(fields):
    with pytest.raises(SchemaError):
        KeySchema(fields)


def test_every_schema_can_be_pickled_under_its_public_name():
    for field in FIELDS:
        schema, keys = one(field.annotation), [(value,) for value in field.edges]
        pickled = pickle.dumps(schema)
        assert b"lexkey.keys" not in pickled
        loaded = pickle.loads(pickled)
        assert loaded == schema
        assert loaded.unpack_many(loaded.pack_many(keys)) == schema.unpack_many(
            schema.pack_many(keys)
        )


def test_the_pure_twin_can_be_forced():
    command = [sys.executable, "-c", "import lexkey; print(lexkey.COMPILED)"]
    assert (
        subprocess.check_output(command, env=os.environ | {"LEXKEY_PURE": "1"}).strip() == b"False"
    )
