"""The compiled column kernel and its pure twin fill the same buffers, and refuse the same bytes."""

import math
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.fields import FIELDS, KINDS, Field, declared, keys_of, placements, schemas
from support.stores import require
from support.wire import wire_key

from lexkey import DecodeError
from lexkey.arrow.kernel import pure_columns
from lexkey.keys.field import parse_field

fast_columns = require("lexkey.arrow.kernel.fast_columns")

encode = msgspec.msgpack.encode
# A timedelta is stored as text, which is left to msgspec.
VALUE_FIELDS = [
    Field(kind, nullable=nullable)
    for kind in KINDS
    for nullable in (False, True)
    if kind != "timedelta"
]
ODD_BYTES = bytes.fromhex("00 01 02 1f 2d 30 39 41 67 7f 80 91 a1 c0 c1 c3 c6 cf d3 db df fe ff")
UNUSUAL_MESSAGES = [
    *map(encode, [math.nan, 3.5e38, 2**53 + 1, [], {"a": [1, {"b": None}]}, "x" * 300, bytes(16)]),
    *map(encode, [datetime(2020, 1, 1), datetime.min.replace(tzinfo=UTC), "2020-01-01T00:00:00Z"]),
    *map(encode, ["2023-02-29", "2024-02-29", "0000-01-01", "2024-01-00", "A" * 32]),
    *map(bytes.fromhex, ["d001", "d10001", "d3" + "00" * 8, "cf" + "00" * 8, "ca3f000000"]),
    *map(bytes.fromhex, ["ca7fc00000", "d90161", "db0000000161", "c600000000", "a2c080"]),
    *map(bytes.fromhex, ["d7ff" + "00000004" * 2, "d7ff" + "ff" * 8, "c70cff" + "7f" * 12]),
    *map(bytes.fromhex, ["d60100000000", "dbffffffff", "ddffffffff", "dfffffffff"]),
    b"\x91" * 40 + b"\x01",
]


def parsed(schema):
    return [parse_field(*item) for item in declared(schema).items()]


class Twins:
    def __init__(self, name, *arguments):
        self.pure = getattr(pure_columns, name)(*arguments)
        self.fast = getattr(fast_columns, name)(*arguments)

    def read(self, rows):
        """What both give."""
        outcomes = []
        for twin in (self.pure, self.fast):
            try:
                outcomes.append(twin.read(rows))
            except DecodeError as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1], rows
        return outcomes[0]

    def read_damaged(self, whole, replacements=ODD_BYTES):
        self.read([whole, whole + b"\0"])
        for at in range(len(whole)):
            self.read([whole[:at], whole])
            self.read([whole, whole[:at] + whole[at + 1 :]])
            for byte in replacements:
                self.read([whole[:at] + bytes([byte]) + whole[at + 1 :]])


def messages_of(field):
    return [encode(value) for value in field.edges]


def test_edge_keys_are_read_alike_and_by_the_compiled_code_itself(monkeypatch):
    cases = []
    for schema in (schema for field in FIELDS for schema in placements(field)):
        keys = [tuple(f.edges[row % len(f.edges)] for f in schema) for row in range(23)]
        rows = [b"name\0" + wire_key(schema, key) for key in keys]
        twins = Twins("KeyColumns", parsed(schema), b"name\0")
        cases.append((twins.fast, rows, twins.read(rows)))
    monkeypatch.delattr(pure_columns.KeyColumns, "read")
    for fast, rows, expected in cases:
        assert fast.read(rows) == expected


def test_usual_values_are_read_alike_and_by_the_compiled_code_itself(monkeypatch):
    cases = []
    for field in VALUE_FIELDS:
        maps = [encode({"other": [{"f0": 1}], "f0": value}) for value in field.edges]
        for defaults, rows in [
            (None, messages_of(field)),
            (messages_of(field)[-1:], [*maps, encode({})]),
        ]:
            twins = Twins("ValueColumns", parsed([field]), defaults)
            cases += [(twins.fast, rows[:count], twins.read(rows[:count])) for count in range(25)]
    monkeypatch.delattr(pure_columns.ValueColumns, "read")
    for fast, rows, expected in cases:
        assert expected is not None
        assert fast.read(rows) == expected


@examples(60)
@given(st.data(), st.sampled_from([b"", b"n\0"]))
def test_random_and_damaged_keys_are_read_alike(data, prefix):
    schema = data.draw(schemas)
    keys = data.draw(st.lists(keys_of(schema), min_size=1, max_size=9))
    rows = [prefix + wire_key(schema, key) for key in keys]
    twins = Twins("KeyColumns", parsed(schema), prefix)
    assert len(twins.read(rows)) == len(schema)
    twins.read_damaged(rows[0], b"\x00\x01\x03\x80\xfe\xff")


@pytest.mark.parametrize("field", VALUE_FIELDS, ids=repr)
def test_foreign_unusual_and_damaged_values_are_read_alike(field):
    bare, in_map = (Twins("ValueColumns", parsed([field]), each) for each in (None, [None]))
    foreign = {message for other in VALUE_FIELDS for message in messages_of(other)}
    usual = b"\xa2f0" + messages_of(field)[-1]
    for message in [*sorted(foreign), *UNUSUAL_MESSAGES]:
        bare.read([message])
        in_map.read([message])
        in_map.read([b"\x82" + usual + b"\xa2f0" + message])
        in_map.read([b"\x82\xa1x" + message + usual])
        in_map.read([b"\x82" + message + b"\x01" + usual])
    for message in messages_of(field)[-2:]:
        bare.read_damaged(message)
    assert bare.read([b""]) is in_map.read([b"\x80"]) is None


@examples(40)
@given(st.data())
def test_random_and_damaged_records_are_read_alike(data):
    schema = data.draw(st.lists(st.sampled_from(VALUE_FIELDS), min_size=1, max_size=4))
    defaults = [data.draw(st.sampled_from([None, *messages_of(field)])) for field in schema]
    rows = []
    for values in data.draw(st.lists(keys_of(schema), min_size=1, max_size=4)):
        entries = [*zip(declared(schema), values, strict=True), ("other", [1.5, {"a": b"b"}])]
        rows.append(encode(dict(data.draw(st.permutations(entries)))))
    twins = Twins("ValueColumns", parsed(schema), defaults)
    assert len(twins.read(rows)) == len(schema)
    twins.read_damaged(rows[0], data.draw(st.binary(min_size=3, max_size=3)))


@pytest.mark.parametrize("size", [7, 8, 9, 16, 23])
def test_bad_utf8_is_found_wherever_it_is(size):
    fields = parsed([Field("str")])
    keys, values = Twins("KeyColumns", fields), Twins("ValueColumns", fields)
    for at in range(size):
        text = b"a" * at + b"\x80" + b"a" * (size - at - 1)
        assert "'f0'" in keys.read([text])
        assert values.read([bytes([0xA0 + size]) + text]) is None


def test_sizes_are_added_alike():
    strings = [b"", b"abc", bytes(70_000)]
    assert pure_columns.total_size(strings) == fast_columns.total_size(strings) == 70_003
