"""Keys made of several encoded parts."""

from collections.abc import Iterable

from lexkey.encoding.coercion import BytesLike, as_bytes
from lexkey.errors import EncodeError, described

# These can be iterated, but not as parts in an order that the caller chose.
_NOT_PARTS = (str, bytes, bytearray, memoryview, set, frozenset)


def encode_composite(parts: Iterable[BytesLike]) -> bytes:
    """Join encoded parts with one `00` between them and none after. Empty parts are kept.

    Warning: `00` inside a part is not escaped, so `[b"a\\0b", b"c"]` and `[b"a", b"b\\0c"]`
    are one key. `KeySchema` never gives two keys the same bytes.
    """
    if type(parts) is not list and type(parts) is not tuple:
        if isinstance(parts, _NOT_PARTS) or not isinstance(parts, Iterable):
            raise EncodeError(f"expected a sequence of encoded parts, got {described(parts)}")
        parts = list(parts)
    for part in parts:
        if type(part) is not bytes:
            parts = [as_bytes(each, f" as part {place}") for place, each in enumerate(parts)]
            break
    return b"\x00".join(parts)


def encode_first(parts: Iterable[BytesLike]) -> bytes:
    """The composite and then `00`: the lowest key that has these parts and another."""
    return encode_composite(parts) + b"\x00"


def encode_last(parts: Iterable[BytesLike]) -> bytes:
    """The composite and then `ff`: above every key that has these parts and another.

    Warning: it is also above the keys whose last given part merely starts the same, so a range
    from `encode_first` to `encode_last` of `acme` holds the rows of `acme2`.
    """
    return encode_composite(parts) + b"\xff"
