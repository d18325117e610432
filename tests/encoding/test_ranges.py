"""Composites and range bounds, the format's three traps included."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexkey
from lexkey import EncodeError, encode_composite

awkward_bytes = st.lists(st.sampled_from(b"\x00\x01a\xfe\xff"), max_size=4).map(bytes)
BOUNDS = [name for name in lexkey.__all__ if "range" in name or "prefix" in name]


@given(awkward_bytes, awkward_bytes, awkward_bytes)
def test_prefix_scan_bounds_hold_exactly_the_keys_with_the_prefix(prefix, other, suffix):
    start, end = lexkey.prefix_scan_bounds(prefix)
    for key in (other, prefix + suffix, prefix[:-1] + suffix):
        assert (start <= key and (end is None or key < end)) == key.startswith(prefix)


def test_parts_may_be_any_bytes_from_any_iterable():
    parts = [bytearray(b"a"), b"", memoryview(b"b"), lexkey.LexKey(b"c")]
    assert encode_composite(parts) == encode_composite(iter(parts)) == b"a\0\0b\0c"
    assert type(encode_composite(parts[-1:])) is bytes


@pytest.mark.parametrize("parts", [None, 1, "", b"ab", {b"a"}, ["a"], [b"a", None], [np.int64(1)]])
def test_anything_else_is_not_a_composite(parts):
    with pytest.raises(EncodeError):
        encode_composite(parts)


@pytest.mark.parametrize("name", BOUNDS)
def test_bounds_take_only_bytes(name):
    function = getattr(lexkey, name)
    assert repr(function(bytearray(b"p"))) == repr(function(b"p"))
    for misfit in ("p", 1, None):
        with pytest.raises(EncodeError):
            function(misfit)


def test_an_empty_upper_bound_is_not_none():
    assert lexkey.encode_range_upper(b"p", b"") == b"p\x00\xff"
    assert lexkey.encode_range_upper(b"p") == b"p\xff"


def test_the_three_traps_are_kept_for_compatibility_and_documented():
    start, end = lexkey.encode_range_bounds(b"acme")
    assert start <= encode_composite([b"acme2", b"row"]) < end
    assert "acme2" in lexkey.encode_range_bounds.__doc__

    assert encode_composite([b"p", b"bobby"]) < lexkey.encode_range_upper(b"p", b"bob")
    assert "bobby" in lexkey.encode_range_upper.__doc__

    assert encode_composite([b"a\0b", b"c"]) == encode_composite([b"a", b"b\0c"])
    assert "not escaped" in encode_composite.__doc__
