"""`LexKey` and `Encoder`, beyond the bytes that the vectors pin."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexkey import DecodeError, EncodeError, Encoder, LexKey


@given(st.binary(max_size=3), st.binary(max_size=3))
def test_a_key_behaves_as_its_bytes(a, b):
    key = LexKey.from_bytes(a)
    assert key.compare_to(LexKey(b)) == (a > b) - (a < b)
    assert key.equals(b) == (a == b)
    assert (hash(key), key.is_empty()) == (hash(a), a == b"")
    assert (type(key.as_bytes()), key.as_bytes()) == (bytes, a)
    assert LexKey.from_hex(key.to_hex_string()) == LexKey.from_hex(a.hex().upper()) == a


def test_a_key_is_immutable_and_picklable():
    source = bytearray(b"ab")
    key = LexKey.from_bytes(source)
    source.clear()
    assert repr(pickle.loads(pickle.dumps(key))) == "LexKey.from_hex('6162')"
    assert LexKey.empty() == b""
    assert not key.equals("ab")
    with pytest.raises(AttributeError):
        key.note = 1


@pytest.mark.parametrize("text", ["a", "zz", "0x00", None])
def test_bad_hex(text):
    with pytest.raises(DecodeError):
        LexKey.from_hex(text)


@pytest.mark.parametrize("data", [5, "ab", [1]])
def test_a_key_is_made_only_of_bytes(data):
    with pytest.raises(EncodeError):
        LexKey(data)


def test_a_refused_write_appends_nothing():
    buffer, encoder = bytearray(b"x"), Encoder().write_bytes(b"x")
    for write in (
        lambda: LexKey.encode_composite_into(buffer, [b"a", "b"]),
        lambda: LexKey.encode_u8_into(bytes(buffer), 1),
        lambda: encoder.write_composite([b"a", "b"]),
        lambda: encoder.write_byte(256),
    ):
        with pytest.raises(EncodeError):
            write()
    assert buffer == encoder.as_bytes() == b"x"


def test_an_encoder_chains_and_is_reused():
    encoder = Encoder().write_string("a").write_separator().write_byte(7).write_nil()
    copy = encoder.as_bytes()
    frozen = encoder.write_end_marker().freeze()
    assert (copy, frozen, type(frozen)) == (b"a\0\7\0", b"a\0\7\0\xff", LexKey)
    assert len(encoder) == 0
    assert len(encoder.write_u32(1)) == 4
    encoder.clear()
    assert encoder.as_bytes() == b""
