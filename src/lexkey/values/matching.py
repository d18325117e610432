"""Whether a stored value is the one that a user asks for, where no key could hold it."""

from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec

from lexkey.errors import EncodeError
from lexkey.values.classes import field_names
from lexkey.values.codec import CODEC_ERRORS, MessageCodec, pack_message
from lexkey.values.description import Description
from lexkey.values.equality import is_same


def _entry_count(value: Any) -> int:
    """How many entries the maps in an untyped value have."""
    if isinstance(value, dict):
        return len(value) + sum(map(_entry_count, value.values()))
    return sum(map(_entry_count, value)) if isinstance(value, list | tuple) else 0


def has_own_classes(value: Any) -> bool:
    """Whether it holds a member of an enum, or an instance of a record class."""
    if isinstance(value, dict):
        return any(map(has_own_classes, value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(has_own_classes, value))
    return isinstance(value, Enum) or field_names(type(value)) is not None


def as_stored(owner: str, annotation: Any, description: Description, value: Any) -> Any:
    """A value as the catalog's type reads it back, which knows no enum or class of the user's.

    Raises `EncodeError` if it does not fit.
    """
    codec = MessageCodec(owner, annotation, description)
    try:
        return codec.round_trip(value)[1]
    except EncodeError as refusal:
        try:
            if has_own_classes(value):
                copy = codec.unchecked(data := pack_message(value))
                given, kept = map(msgspec.msgpack.decode, (data, pack_message(copy)))
                if _entry_count(kept) >= _entry_count(given):  # No field has been ignored.
                    return copy
        except CODEC_ERRORS:
            pass
        raise refusal from None


def is_equal(a: Any, b: Any) -> bool:
    """`==` of two decoded values, except that NaN equals NaN, and no `bool` equals a number."""
    if isinstance(a, bool) or isinstance(b, bool):
        return a is b
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(is_equal, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return is_equal(set(a), set(b)) and all(is_equal(a[key], b.get(key)) for key in a)
    if isinstance(a, set | frozenset) and isinstance(b, set | frozenset):
        twins = {item: item for item in b}
        return len(a) == len(b) and all(
            is_equal(item, twins[item]) if item in twins else any(is_equal(item, x) for x in b - a)
            for item in a
        )
    if isinstance(a, msgspec.Struct) and type(a) is type(b):
        return is_equal(msgspec.structs.astuple(a), msgspec.structs.astuple(b))
    if isinstance(a, Decimal) and isinstance(b, Decimal) and not (a.is_nan() or b.is_nan()):
        return a == b
    return is_same(a, b)
