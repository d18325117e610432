"""Scalars keep their order, and refuse what they cannot hold."""

import math
import pickle
import subprocess
import sys
from decimal import Decimal
from enum import IntEnum, StrEnum
from fractions import Fraction
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexkey
from lexkey import EncodeError

RANGES = {
    **{f"u{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
    **{f"i{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    "time_unix_nanos": (-(2**63), 2**63 - 1),
}
ORDERED = {
    **{kind: st.integers(*limits) for kind, limits in RANGES.items()},
    "f32": st.floats(allow_nan=False, width=32),
    "f64": st.floats(allow_nan=False),
    "string": st.text(),
    "bytes": st.binary(),
    "bool": st.booleans(),
    "uuid": st.uuids(),
}
A_UUID = UUID("36f84455-c4be-8c88-12ba-57852f1e4718")
NOT_NUMBERS = [
    None,
    True,
    np.True_,
    "1",
    b"1",
    Decimal(1),
    Fraction(1),
    1j,
    np.timedelta64(1, "s"),
    [1],
]
REFUSED = {
    **{
        kind: [*NOT_NUMBERS, low - 1, high + 1, 10**5000, 1.0, np.float64(1)]
        for kind, (low, high) in RANGES.items()
    },
    "f64": [*NOT_NUMBERS, math.nan, np.float32("nan"), 2**53 + 1, np.int64(2**53 + 1), 10**5000],
    "f32": [*NOT_NUMBERS, math.nan, 3.5e38, -3.5e38, 2**128, 2**53 + 1],
    "string": [None, b"a", 1, "a\ud800", "\udc00\ud800"],
    "bytes": [None, "a", 3, [1], np.int64(1)],
    "bool": [None, 0, 1, "", np.int8(1)],
    "uuid": [None, 1, A_UUID.bytes, "", A_UUID.hex[1:], "+" + A_UUID.hex[1:], "1_" + "1" * 30],
}


def encoder(kind):
    return getattr(lexkey, f"encode_{kind}")


@pytest.mark.parametrize("kind", ORDERED)
@given(data=st.data())
def test_byte_order_is_value_order(kind, data):
    a, b = data.draw(ORDERED[kind]), data.draw(ORDERED[kind])
    if a != b:
        assert (encoder(kind)(a) < encoder(kind)(b)) == (a < b)


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_negative_zero_sorts_just_before_zero(kind):
    assert int.from_bytes(encoder(kind)(-0.0)) + 1 == int.from_bytes(encoder(kind)(0.0))


@pytest.mark.parametrize("kind", REFUSED)
def test_misfits_are_refused(kind):
    for value in REFUSED[kind]:
        with pytest.raises(EncodeError, match=r"expected .*, got"):
            encoder(kind)(value)


@pytest.mark.parametrize(
    ("kind", "value", "plain"),
    [
        ("i8", np.int8(127), 127),
        ("u64", np.uint64(2**64 - 1), 2**64 - 1),
        ("i64", IntEnum("Level", "LOW").LOW, 1),
        ("f64", 2**53, 2.0**53),
        ("f64", np.int32(-3), -3.0),
        ("f64", np.float32(0.5), 0.5),
        ("f32", np.float64(0.1), float(np.float32(0.1))),
        ("bool", np.True_, True),
        ("string", np.str_("é"), "é"),
        ("string", StrEnum("Colour", "RED").RED, "red"),
        ("bytes", bytearray(b"ab"), b"ab"),
        ("bytes", memoryview(b"a-b-")[::2], b"ab"),
        ("bytes", lexkey.LexKey(b"ab"), b"ab"),
        ("uuid", str(A_UUID).upper(), A_UUID),
        ("uuid", A_UUID.urn, A_UUID),
    ],
)
def test_equivalent_values_give_the_same_plain_bytes(kind, value, plain):
    encoded = encoder(kind)(value)
    assert type(encoded) is bytes
    assert encoded == encoder(kind)(plain)


def test_markers():
    assert (lexkey.SEPARATOR, lexkey.END_MARKER) == (0, 255)
    assert (lexkey.encode_nil(), lexkey.encode_end_marker()) == (b"\x00", b"\xff")


def test_functions_can_be_sent_to_another_process():
    for kind in ORDERED:
        assert pickle.loads(pickle.dumps(encoder(kind))) is encoder(kind)


def test_importing_lexkey_loads_no_binding_or_heavy_library():
    code = "import sys, lexkey; lexkey.encode_f64(1); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    bindings = {"lmdb", "rocksdict", "plyvel", "plyvel_next", "pymongo"}
    assert not loaded & {*bindings, "pyarrow", "numpy", "click", "rich"}
