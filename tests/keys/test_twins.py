"""The compiled kernel and its pure twin give the documented bytes, and refuse the same input."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntEnum, IntFlag, StrEnum
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fields import (
    FIELDS,
    KINDS,
    declared,
    in_stored_order,
    keys_of,
    placements,
    ranks,
    schemas,
    stored,
)
from support.stores import require
from support.wire import wire_key

from lexkey import DecodeError, EncodeError
from lexkey.keys.field import enumerations_of, parse_field

STRANGERS = [
    *(value for kind in KINDS.values() for value in kind.edges),
    *(None, math.nan, 2**53 + 1, 2**64, -(2**63) - 1, 10**400, 3.5e38, "\ud800", Decimal(1), [1]),
    *(bytearray(b"ab"), memoryview(b"a-b-")[::2], str(UUID(int=1)), (1,), object()),
    *(np.True_, np.int8(-1), np.uint64(2**64 - 1), np.float32(0.5), np.float64("nan")),
    *(np.str_("a"), np.bytes_(b"ab"), np.datetime64("2020-01-01"), np.timedelta64(1, "s")),
    *(IntEnum("Level", "LOW").LOW, StrEnum("Colour", "RED").RED),
    *(datetime(2020, 1, 1), datetime.max.replace(tzinfo=UTC), timedelta.min, date(2020, 1, 1)),
    *(pd.Timestamp(1, tz="UTC"), pd.Timestamp(1000, tz="UTC"), pd.Timedelta(1), pd.NaT, pd.NA),
    *Enum("Other", {"RED": "red", "ZERO": 0, "HALF": 0.5, "TRUE": True}),
    *(IntFlag("Bits", "A B")(3), pd.Timestamp(1), pd.Timestamp(1000), np.datetime64(1, "ns")),
    *(pd.Timestamp(np.datetime64("20000-01-01", "s"), tz=zone) for zone in (None, "UTC")),
    *(pd.Timedelta(np.timedelta64(10**15, "s")), datetime(2020, 1, 1, fold=1)),
    *map(Decimal, ["NaN", "sNaN", "-Infinity", "-0E+5", "1.50", "1" * 1001]),
]
prefixes = st.sampled_from([b"", b"name\x00"])
schemas_with_keys = schemas.flatmap(
    lambda schema: st.tuples(st.just(schema), st.lists(keys_of(schema), min_size=1, max_size=6))
)


def twins(schema, prefix=b""):
    """A (packer, unpacker) of each kind."""
    fields = [parse_field(*item) for item in declared(schema).items()]
    enumerations = enumerations_of(fields, declared(schema))
    return [
        (
            require(f"lexkey.keys.kernel.{twin}_pack").Packer(fields, prefix, enumerations),
            require(f"lexkey.keys.kernel.{twin}_unpack").Unpacker(fields, prefix, enumerations),
        )
        for twin in ("pure", "fast")
    ]


def outcome(function, argument, refusal):
    try:
        return function(argument)
    except refusal as error:
        return f"refused: {error}"


def assert_documented(schema, keys, prefix):
    packed = [prefix + wire_key(schema, key) for key in keys]
    read_back = repr([stored(schema, key) for key in keys])
    for packer, unpacker in twins(schema, prefix):
        assert [packer.pack(key) for key in keys] == packer.pack_many(keys) == packed
        assert repr([unpacker.unpack(key) for key in packed]) == read_back
        assert repr(unpacker.unpack_many(packed)) == read_back
    ordered = [wire_key(schema, key) for key in in_stored_order(schema, keys)]
    assert ordered == sorted(ordered)
    assert len(set(packed)) == len({ranks(schema, key) for key in keys})


def assert_read_alike(pair, data):
    (packer, pure), (_, fast) = pair
    result = outcome(pure.unpack, data, DecodeError)
    assert repr(outcome(fast.unpack, data, DecodeError)) == repr(result)
    # Only what pack writes may be read, or two byte strings would be one key.
    assert isinstance(result, str) or packer.pack(result) == data


@given(schemas_with_keys, prefixes)
def test_random_keys_have_the_documented_bytes_and_order(case, prefix):
    assert_documented(*case, prefix)


def test_edge_values_in_every_position_have_the_documented_bytes_and_order():
    for schema in (schema for field in FIELDS for schema in placements(field)):
        keys = [()]
        for field in schema:
            edges = field.edges if len(schema) < 3 else field.edges[::2]
            keys = [(*key, value) for key in keys for value in edges]
        assert_documented(schema, keys, b"")


@pytest.mark.parametrize("kind", KINDS)
def test_twins_accept_and_refuse_the_same_values(kind):
    for field in (field for field in FIELDS if field.kind == kind):
        (pure, _), (fast, _) = twins((field,))
        for value in STRANGERS:
            expected = outcome(pure.pack, (value,), EncodeError)
            assert outcome(fast.pack, (value,), EncodeError) == expected, (field, value)


@given(schemas_with_keys, prefixes, st.binary(max_size=12))
def test_twins_read_damaged_keys_alike(case, prefix, noise):
    schema, keys = case
    pair, whole = twins(schema, prefix), prefix + wire_key(schema, keys[0])
    assert_read_alike(pair, whole + noise)
    for at in range(len(whole)):
        assert_read_alike(pair, whole[:at])
        assert_read_alike(pair, whole[:at] + noise)
        for byte in (b"", b"\x00", b"\x01", b"\x03", b"\x80", b"\xfe", b"\xff"):
            assert_read_alike(pair, whole[:at] + byte + whole[at + 1 :])


@pytest.mark.parametrize("size", [255, 256, 257, 511, 512, 513, 4096, 70_000])
def test_long_parts(size):
    for field in (field for field in FIELDS if field.kind in ("str", "bytes")):
        value = "\x01" * size if field.kind == "str" else b"\x00" * size
        assert_documented((FIELDS[0], field), [(1, value)], b"name\x00")


@given(schemas_with_keys, prefixes, st.sampled_from([b"", b"\x00", b"\x00tail"]))
def test_the_end_of_the_leading_fields_is_found(case, prefix, tail):
    schema, keys = case
    tail = b"" if schema[-1].last_only else tail
    packed = [prefix + wire_key(schema, key) + tail for key in keys]
    for count in range(len(schema) + 1):
        ends = [len(prefix + wire_key(schema[:count], key[:count])) for key in keys]
        for _, unpacker in twins(schema, prefix):
            assert [unpacker.end_of(key, count) for key in packed] == ends
            assert unpacker.ends_of(packed, count) == ends


def test_a_refusal_gives_its_field_and_row():
    keys = [(1, 1), (2, 2), (3, "three")]
    for packer, _ in twins((FIELDS[0], FIELDS[0])):
        with pytest.raises(EncodeError) as alone:
            packer.pack(keys[2])
        with pytest.raises(EncodeError) as many:
            packer.pack_many(iter(keys))
        with pytest.raises(EncodeError) as rows:
            packer.pack_rows([(key, b"") for key in keys[1:]], bytes, True)
        with pytest.raises(EncodeError) as short:
            packer.pack_many([(1, 1), (2,)])
        found = [(each.value.field, each.value.row) for each in (alone, many, rows, short)]
        assert found == [("f1", None), ("f1", 2), ("f1", 1), (None, 1)]
