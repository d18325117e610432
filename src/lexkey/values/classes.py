"""What Structs, dataclasses, attrs classes and pydantic models have in common."""

import dataclasses
import dis
import inspect
import typing
from collections.abc import Iterator
from itertools import pairwise
from types import MemberDescriptorType
from typing import Any

import msgspec

from lexkey.values.models import Constant, is_model, struct_like

# msgspec turns a default of [] into the first of these, so they count as constants.
_EMPTY_CONTAINERS = (list, dict, set, frozenset, tuple, bytearray)
_HOOKS = ("__post_init__", "__attrs_post_init__")
_CACHED_HASH = "_attrs_cached_hash"


class Restored(msgspec.Struct, frozen=True):
    """The base of the Structs that are made from the catalog, anew for each definition."""


def field_names(cls: Any) -> tuple[str, ...] | None:
    """In declared order. None for a class of any other kind."""
    if issubclass(cls, msgspec.Struct):
        return tuple(cls.__struct_fields__)
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    if hasattr(cls, "__attrs_attrs__"):
        return tuple(field.name for field in cls.__attrs_attrs__)
    return struct_like(cls).__struct_fields__ if is_model(cls) else None


def _variables(hint: Any) -> tuple[Any, ...]:
    if isinstance(hint, typing.TypeVar):
        return (hint,)
    return () if isinstance(hint, type) else getattr(hint, "__parameters__", ())


def with_arguments(hint: Any, alias: Any) -> Any:
    """The annotation of a generic class's field, as it is in an `alias` such as `Box[int]`."""
    variables = getattr(typing.get_origin(alias), "__parameters__", ())
    bound = dict(zip(variables, typing.get_args(alias), strict=False))
    filled = tuple(bound.get(variable, variable) for variable in _variables(hint))
    return filled[0] if isinstance(hint, typing.TypeVar) else hint[filled] if filled else hint


def field_types(cls: type) -> dict[str, Any]:
    """The class's annotations, with the type variables of its generic bases filled in."""
    cls = struct_like(cls) if is_model(cls) else cls
    hints = typing.get_type_hints(cls, include_extras=True)
    # A TypedDict lists the fields of its bases as its own.
    inherited = hints.keys() - (() if issubclass(cls, dict) else inspect.get_annotations(cls))
    for alias in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
        base = typing.get_origin(alias) or alias
        for name, hint in field_types(base).items() if isinstance(base, type) else ():
            if name in inherited and _variables(hints[name]):
                hints[name] = with_arguments(hint, alias)
    return hints


def known_field_types(cls: type) -> dict[str, Any]:
    """`field_types`, or none if `typing` cannot resolve them.

    msgspec may yet: unlike `typing`, it always finds a type parameter that is named in a string.
    """
    try:
        return field_types(cls)
    except NameError:
        return {}


def constant_default(field: msgspec.inspect.Field) -> Any:
    """The field's default if it is the same every time, or else `NODEFAULT`."""
    factory = field.default_factory
    if factory in _EMPTY_CONTAINERS or isinstance(factory, Constant):
        return factory()
    return field.default


def classes_in(annotation: Any) -> Iterator[type]:
    """The classes at any depth of a type for which there are `field_names`."""
    info = msgspec.inspect
    waiting: list[Any] = [info.type_info(annotation)]
    seen: dict[int, object] = {}
    while waiting:
        part = waiting.pop()
        if isinstance(part, tuple):
            waiting += part
        elif isinstance(part, info.CustomType):
            if is_model(part.cls) and id(part.cls) not in seen:
                seen[id(part.cls)] = part
                yield part.cls
                waiting.append(info.type_info(struct_like(part.cls)))
        elif isinstance(part, info.Type | info.Field) and id(part) not in seen:
            seen[id(part)] = part
            if isinstance(part, info.StructType | info.DataclassType):
                yield typing.get_origin(part.cls) or part.cls
            waiting += msgspec.structs.astuple(part)


def has_hook(cls: type) -> bool:
    """Whether reading an instance runs code that could change its fields."""
    return is_model(cls) or any(hasattr(cls, hook) for hook in _HOOKS)


def _names_used(cls: type, method: str) -> tuple[str, ...]:
    return getattr(getattr(getattr(cls, method, None), "__code__", None), "co_names", ())


def _attributes_set(method: Any) -> Iterator[str]:
    """The name in each `self.name = ...` of a method."""
    if code := getattr(method, "__code__", None):
        for before, step in pairwise(dis.get_instructions(code)):
            loaded = before.argval if isinstance(before.argval, tuple) else (before.argval,)
            if step.opname == "STORE_ATTR" and loaded[-1:] == code.co_varnames[:1]:
                yield step.argval


def prepare_class(cls: Any) -> None:
    """Make sure that msgspec, which never calls `__init__`, builds working instances of a class.

    Raises `TypeError` if only `__init__` sets an attribute that is no field.
    """
    if not (dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")):
        return
    pre_init = "__attrs_pre_init__"
    known = {_CACHED_HASH, *(field_names(cls) or ())}
    known.update(*(_names_used(cls, hook) for hook in (pre_init, *_HOOKS)))
    for name in _attributes_set(cls.__init__):
        if name not in known and (
            not hasattr(cls, name) or isinstance(getattr(cls, name), MemberDescriptorType)
        ):
            raise TypeError(
                f"{cls.__name__}.__init__ sets {name!r}, which is no field, and records are read "
                f"without __init__; set it in {_HOOKS[not dataclasses.is_dataclass(cls)]}"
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
