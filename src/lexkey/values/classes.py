"""What Structs, dataclasses, attrs classes and pydantic models have in common."""

import dataclasses
import inspect
import typing
from collections.abc import Iterator
from typing import Any

import msgspec

from lexkey.values.models import Constant, is_model, struct_like

# msgspec turns a default of [] into the factory `list`, so these factories count as constants.
_EMPTY_CONTAINERS = (list, dict, set, frozenset, tuple, bytearray)
HOOKS = ("__post_init__", "__attrs_post_init__")


class Restored(msgspec.Struct, frozen=True):
    """The base of the Structs that are made from the catalog, anew for each definition."""


def field_names(cls: Any) -> tuple[str, ...] | None:
    """The fields of a record class, in declared order. None for any other class."""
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

    That is no error, because msgspec also resolves a type parameter that is named in a string.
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
    return is_model(cls) or any(hasattr(cls, hook) for hook in HOOKS)
