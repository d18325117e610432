"""What has to be checked or arranged before msgspec is given a type.

This walks the annotation itself, because even `msgspec.inspect` makes a decoder for it.
"""

import dataclasses
import dis
import math
import typing
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from types import MemberDescriptorType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

import msgspec

from lexkey.values.classes import HOOKS, field_names, known_field_types, with_arguments
from lexkey.values.models import LIMITS

_CACHED_HASH = "_attrs_cached_hash"

_Walked = defaultdict[type, list[tuple[Any, ...]]]
"""The classes met so far, each with the type arguments that it had."""


def screen(annotation: Any) -> None:
    """Prepare each class in a type, and raise `TypeError` for a type that msgspec would mishandle.

    That includes a union of a fixed-size tuple and a type with a bound or a length limit. The
    decoder mistakes the limit for the tuple's size, and crashes the interpreter. The mistake does
    no harm where both are zero, as in `U64 | tuple[()]`.
    """
    _hazards(annotation, defaultdict(list))


def is_zero(name: str, limit: float, *, of_int: bool) -> bool:
    """Whether every bit of a limit is zero as msgspec holds it, so not for -0.0."""
    if name in ("gt", "lt"):
        # msgspec holds an integer's exclusive bound as the nearest allowed value.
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
    """Screen a type. Gives the tuples and limits that it would bring to a union as a member."""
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
        _prepare_class(cls)
        inner += [with_arguments(hint, annotation) for hint in _stored_types(cls)]
    for each in inner:
        _hazards(each, walked)
    is_fixed = origin is tuple and ... not in arguments and annotation is not typing.Tuple  # noqa: UP006
    return {"tuple" if arguments else "empty tuple"} if is_fixed else set()


def _names_used(cls: type, method: str) -> tuple[str, ...]:
    return getattr(getattr(getattr(cls, method, None), "__code__", None), "co_names", ())


def _attributes_set(method: Any) -> Iterator[str]:
    """The name in each `self.name = ...` of a method."""
    if code := getattr(method, "__code__", None):
        for before, step in pairwise(dis.get_instructions(code)):
            loaded = before.argval if isinstance(before.argval, tuple) else (before.argval,)
            if step.opname == "STORE_ATTR" and loaded[-1:] == code.co_varnames[:1]:
                yield step.argval


def _prepare_class(cls: Any) -> None:
    """Make sure that msgspec, which never calls `__init__`, builds working instances of a class.

    Raises `TypeError` if only `__init__` sets an attribute that is no field.
    """
    if not (dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")):
        return
    pre_init = "__attrs_pre_init__"
    known = {_CACHED_HASH, *(field_names(cls) or ())}
    known.update(*(_names_used(cls, hook) for hook in (pre_init, *HOOKS)))
    for name in _attributes_set(cls.__init__):
        if name not in known and (
            not hasattr(cls, name) or isinstance(getattr(cls, name), MemberDescriptorType)
        ):
            raise TypeError(
                f"{cls.__name__}.__init__ sets {name!r}, which is no field, and records are read "
                f"without __init__; set it in {HOOKS[not dataclasses.is_dataclass(cls)]}"
            )
    if _CACHED_HASH in _names_used(cls, "__hash__") and not hasattr(cls, "_starts_hash_cache"):
        # With `cache_hash=True`, attrs starts the cache in `__init__`. This hook is the only code
        # that msgspec runs early enough, since it may put the new instance in a set at once.
        own = getattr(cls, pre_init, lambda self: None)

        def start_hash_cache(self: Any, *arguments: Any, **named: Any) -> None:
            object.__setattr__(self, _CACHED_HASH, None)
            own(self, *arguments, **named)

        cls.__attrs_pre_init__, cls._starts_hash_cache = start_hash_cache, True
        if "__msgspec_cache__" in vars(cls):
            del cls.__msgspec_cache__
