"""Whether two values are equal, in the cases where `==` cannot tell."""

import dataclasses
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from lexkey.keys.foreign_scalars import to_builtin
from lexkey.values.classes import Restored, field_names
from lexkey.values.models import is_model


def is_plain(cls: Any) -> bool:
    """Whether a class sets every field, and compares every field in its `==`."""
    if issubclass(cls, msgspec.Struct):
        return cls.__eq__ is msgspec.Struct.__eq__
    if is_model(cls):
        return bool(cls.__eq__.__module__ == "pydantic.main")
    return (
        dataclasses.is_dataclass(cls)
        and all(field.compare and field.init for field in dataclasses.fields(cls))
        and "__eq__" in vars(cls)
        # A generated method has no source file.
        and getattr(getattr(cls.__eq__, "__code__", None), "co_filename", "") == "<string>"
    )


def _is_same_class(given: Any, read: Any) -> bool:
    if isinstance(given, Restored) and isinstance(read, Restored):
        has_same_tag = given.__struct_config__.tag == read.__struct_config__.tag
        return has_same_tag and set(given.__struct_fields__) <= set(read.__struct_fields__)
    return type(given) is type(read)


def is_same(given: Any, read: Any) -> bool:
    """Like `==`, but NaN equals NaN, times are compared as instants, and objects by field."""
    if type(given) is type(read) in (int, str, bytes, bool):
        return bool(given == read)
    given = to_builtin(given)
    if isinstance(given, Decimal) and isinstance(read, Decimal):
        return given.compare_total(read) == 0
    if isinstance(given, float) and isinstance(read, float):
        return given == read or (given != given and read != read)
    if isinstance(given, datetime) and isinstance(read, datetime):
        # In the hour that a clock change repeats, a time equals nothing in another zone.
        same_kind = (given.utcoffset() is None) == (read.utcoffset() is None)
        return same_kind and given - read == timedelta(0)
    if (names := field_names(type(given))) is not None:
        if is_model(type(given)) and given.model_extra:
            return False  # Only declared fields are stored.
        return _is_same_class(given, read) and all(
            is_same(getattr(given, name, None), getattr(read, name, None)) for name in names
        )
    for sequence in (list, tuple):
        if isinstance(given, sequence) and isinstance(read, sequence):
            return len(given) == len(read) and all(map(is_same, given, read))
    if isinstance(given, Mapping) and isinstance(read, dict):
        return is_same(list(given.items()), list(read.items()))
    if isinstance(given, set | frozenset) and isinstance(read, set | frozenset):
        unmatched = read - given
        return len(given) == len(read) and all(
            any(is_same(item, other) for other in unmatched) for item in given - read
        )
    return bool(given == read)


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
