"""Keeps from msgspec a union of a fixed-size tuple and a type with a bound or a length limit.

Its decoder for such a union mistakes the limit for the tuple's size, and crashes the interpreter.
The mistake does no harm where both are zero, as in `U64 | tuple[()]`.
`msgspec.inspect` makes a decoder too, so the annotation has to be walked here, beforehand.
"""

import math
import typing
from collections import defaultdict
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

import msgspec

from lexkey.values.classes import field_names, known_field_types, prepare_class, with_arguments
from lexkey.values.models import LIMITS

_Walked = defaultdict[type, list[tuple[Any, ...]]]
"""The classes met so far, each with the type arguments that it had."""


def check_unions(annotation: Any) -> None:
    """Raise `TypeError` if there is such a union at any depth."""
    _hazards(annotation, defaultdict(list))


def is_zero(name: str, limit: float, *, of_int: bool) -> bool:
    """Whether every bit of a limit is zero as msgspec holds it, so not for -0.0."""
    if name in ("gt", "lt"):
        # It holds an integer's bound as the nearest allowed value.
        return of_int and limit == (-1 if name == "gt" else 1)
    return limit == 0 and math.copysign(1, limit) == 1


def _stored_types(cls: type) -> list[Any]:
    """The annotations of the fields that msgspec decodes, if the class has any."""
    names = field_names(cls)
    if names is None:
        is_typed_dict_or_named_tuple = issubclass(cls, dict | tuple)
        return list(known_field_types(cls).values()) if is_typed_dict_or_named_tuple else []
    of_attrs = {field.name: field.type for field in getattr(cls, "__attrs_attrs__", ())}
    return list(map((of_attrs | known_field_types(cls)).get, names))


def _hazards(annotation: Any, walked: _Walked) -> set[str]:
    """The tuples and limits that this would bring to a union that it is a member of."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Literal, ClassVar):
        return set()
    if origin is Annotated:
        base, *marks = arguments
        return _hazards(base, walked) | {
            "zero limit" if is_zero(name, limit, of_int=base is int) else "limit"
            for mark in marks
            for name in LIMITS
            if isinstance(mark, msgspec.Meta) and (limit := getattr(mark, name)) is not None
        }
    if origin in (Union, UnionType):
        found = {hazard for member in arguments for hazard in _hazards(member, walked)}
        is_mixed = found & {"tuple", "empty tuple"} and found & {"limit", "zero limit"}
        if is_mixed and found != {"empty tuple", "zero limit"} and Any not in arguments:
            raise TypeError(
                "msgspec cannot decode a union of a fixed-size tuple and a type with a bound or a "
                "length limit, such as U8; use a NamedTuple in place of the tuple"
            )
        return found
    cls, inner = origin or annotation, list(arguments)
    if not isinstance(cls, type):
        # What a NewType, a `type` statement and a TypeVar stand for.
        for name in ("__supertype__", "__value__", "__bound__"):
            if (target := getattr(cls, name, None)) is not None:
                return _hazards(target[arguments] if arguments else target, walked)
    elif cls not in (dict, tuple) and arguments not in walked[cls]:
        walked[cls].append(arguments)
        prepare_class(cls)
        inner += [with_arguments(hint, annotation) for hint in _stored_types(cls)]
    for each in inner:
        _hazards(each, walked)
    is_fixed = origin is tuple and ... not in arguments and annotation is not typing.Tuple  # noqa: UP006
    return {"tuple" if arguments else "empty tuple"} if is_fixed else set()
