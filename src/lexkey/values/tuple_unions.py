"""Keeps from msgspec a union of a fixed-size tuple and a type with a bound or a length limit.

Its decoder for such a union mistakes the limit for the tuple's size, and crashes the interpreter.
`msgspec.inspect` makes a decoder too, so the annotation has to be walked here, beforehand.
"""

import typing
from collections import defaultdict
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

import msgspec

from lexkey.values.classes import field_names, field_types, with_arguments

LIMITS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length")

_Walked = defaultdict[type, list[tuple[Any, ...]]]
"""The classes met so far, each with the type arguments that it had."""


def check_unions(annotation: Any) -> None:
    """Raise `TypeError` if there is such a union at any depth."""
    _hazards(annotation, defaultdict(list))


def _is_limit(mark: Any) -> bool:
    return isinstance(mark, msgspec.Meta) and any(getattr(mark, n) is not None for n in LIMITS)


def _has_fields(cls: type) -> bool:
    is_typed_dict_or_named_tuple = issubclass(cls, dict | tuple) and cls not in (dict, tuple)
    return is_typed_dict_or_named_tuple or bool(field_names(cls))


def _hazards(annotation: Any, walked: _Walked) -> set[str]:
    """Which of "tuple" and "limit" this would bring to a union that it is a member of."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Literal, ClassVar):
        return set()
    if origin is Annotated:
        return _hazards(arguments[0], walked) | {"limit" for m in arguments[1:] if _is_limit(m)}
    if origin in (Union, UnionType):
        found = {hazard for member in arguments for hazard in _hazards(member, walked)}
        if len(found) > 1:
            raise TypeError(
                "msgspec cannot decode a union of a fixed-size tuple and a type with a bound or a "
                "length limit, such as U8; use a NamedTuple in place of the tuple"
            )
        return found
    cls = origin or annotation
    bound = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
    inner = list(arguments)
    if not isinstance(cls, type):
        # What a NewType, a `type` statement and a TypeVar stand for.
        for alias_target in ("__supertype__", "__value__", "__bound__"):
            if hasattr(cls, alias_target):
                return _hazards(with_arguments(getattr(cls, alias_target), bound), walked)
    elif _has_fields(cls) and arguments not in walked[cls]:
        walked[cls].append(arguments)
        inner += [with_arguments(hint, bound) for hint in field_types(cls).values()]
    for each in inner:
        _hazards(each, walked)
    is_fixed = origin is tuple and ... not in arguments and annotation is not typing.Tuple  # noqa: UP006
    return {"tuple"} if is_fixed else set()
