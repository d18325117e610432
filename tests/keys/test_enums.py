"""An Enum or a Literal in a key: its bytes are its value's, and its members can change."""

import enum
from datetime import datetime
from decimal import Decimal
from typing import Literal

import pytest
from support.fields import FIELDS

from lexkey import (
    I32,
    DecodeError,
    Desc,
    EncodeError,
    KeySchema,
    NaiveDatetime,
    SchemaError,
    UnixNanos,
)
from lexkey.keys.field import FEATURES, parse_field, parse_key
from lexkey.keys.key_layout import KeyLayout

Old = enum.Enum("Old", {"OPEN": "open", "DONE": "done"})
New = enum.Enum("New", {"OPEN": "open", "HELD": "held", "DONE": "done"})
Rights = enum.Flag("Rights", "READ WRITE")


def one(annotation):
    return KeySchema({"state": annotation})


def field(annotation):
    return parse_field("state", annotation)


def test_a_new_member_changes_no_key():
    assert one(Old).pack(Old.OPEN) == one(New).pack(New.OPEN) == one(Old).pack("open") == b"open"
    assert one(New).unpack(b"open")[0] is New.OPEN


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        *((Old, value) for value in ("held", "OPEN", New.OPEN, 1, None)),
        *((Literal[1, 2], value) for value in (3, True, 1.0, "1")),
        *((Rights, value) for value in (4, -1)),
    ],
)
def test_what_is_no_member_is_refused(annotation, value):
    with pytest.raises(EncodeError, match="'state'"):
        one(annotation).pack(value)


def test_flags_combine():
    for rights in (Rights(0), Rights.WRITE, Rights.READ | Rights.WRITE):
        assert one(Rights).pack(rights) == one(int).pack(rights.value)
        assert one(Rights).unpack(one(Rights).pack(rights)) == (rights,)


def test_none_may_be_inside_a_literal_or_beside_it():
    assert one(Literal["a", None]) == one(Literal["a"] | None)  # noqa: PYI061, RUF100
    assert one(Literal["a"] | Literal["b"]) == one(Literal["b", "a"])


@pytest.mark.parametrize(
    "annotation",
    [
        *(Literal[1, "a"], Literal[True], Literal[b"a"], Literal[2**63], Literal["\ud800"]),
        *(enum.Enum("Empty", {}), enum.Enum("Real", {"HALF": 0.5}), Old | New, Old | str),
    ],
)
def test_other_enums_are_not_field_types(annotation):
    with pytest.raises(SchemaError, match="'state'"):
        one(annotation)


@pytest.mark.parametrize(
    ("left", "right", "both"),
    [
        (Old, New, New),
        (Old, Literal["open", "lost"], Literal["done", "lost", "open"]),
        (Desc[Old | None], Desc[New | None], Desc[New | None]),
        (Old, str, str),
        (Literal[1], int, int),
        (Decimal, Decimal, Decimal),
        (Old, Literal["lost"], None),
        (Old, Desc[Old], None),
        (Old, Old | None, None),
        (Literal[1], I32, None),
        (int, UnixNanos, None),
        (datetime, NaiveDatetime, None),
    ],
)
def test_widening_keeps_the_bytes_and_every_value(left, right, both):
    expected = both and field(both)
    assert field(left).widened(field(right)) == field(right).widened(field(left)) == expected


def test_only_the_types_that_format_1_lacks_need_a_feature():
    features = {each: field(each.annotation).feature for each in FIELDS}
    newer = {"Decimal", "NaiveDatetime", "UnixNanos", "Colour", "Level", "Words", "Numbers"}
    assert all(bool(needed) == (each.kind in newer) for each, needed in features.items())
    assert set(features.values()) == {None, *FEATURES}


def test_a_layout_reads_plain_values_until_it_is_declared():
    stored = KeyLayout("t", parse_key({"n": int, "state": New}))
    old = stored.declared_as({"state": Old, "not a key field": list})
    opened, held = stored.packer.pack_many([(1, New.OPEN), (1, "held")])
    assert stored.unpacker.unpack(opened) == (1, "open")
    assert old.unpacker.unpack(opened) == (1, Old.OPEN)
    assert old.packer.pack((1, Old.OPEN)) == opened
    assert old.value_at(held, 0) == 1
    with pytest.raises(DecodeError, match="'held', which this program's Old lacks"):
        old.unpacker.unpack(held)
    with pytest.raises(EncodeError, match="a member of Old"):
        old.packer.pack((1, "held"))
    assert stored.declared_as({"n": int}) is stored


def test_a_bound_need_not_be_a_member_but_a_partition_must():
    layout = KeyLayout("t", parse_key({"state": New, "n": int})).declared_as({"state": New})
    start, stop = layout.select(lower="e", upper=New.OPEN, inclusive="left")
    assert [each for each in New if start <= layout.packer.pack((each, 0)) < stop] == [New.HELD]
    with pytest.raises(EncodeError, match="a member of New"):
        layout.select("e")
