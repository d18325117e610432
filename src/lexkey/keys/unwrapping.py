"""Takes an annotation apart, through aliases, unions and `Annotated`."""

from datetime import date, datetime
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from lexkey.keys.annotations import NaiveDatetime
from lexkey.keys.enumeration import Enumeration

# These are marker classes, whose values are plain. Its other constrained types are `Annotated`.
_PYDANTIC_TYPES: dict[str, Any] = {
    "EmailStr": str,
    "NaiveDatetime": NaiveDatetime,
    **dict.fromkeys(("AwareDatetime", "PastDatetime", "FutureDatetime"), datetime),
    **dict.fromkeys(("PastDate", "FutureDate"), date),
}
_literal: Any = Literal


def unwrap(annotation: Any) -> tuple[set[Any], list[Any]]:
    """The plain types in an annotation, and all its `Annotated` metadata.

    An Enum or a Literal gives the type `Enumeration`, and an instance of it as metadata.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        types, metadata = unwrap(arguments[0])
        return types, metadata + list(arguments[1:])
    if origin in (Union, UnionType):
        return _unwrap_union(arguments)
    if origin is Literal:
        return {Enumeration, *[NoneType] * (None in arguments)}, [Enumeration(annotation)]
    if not isinstance(annotation, type):
        for alias_target in ("__supertype__", "__value__"):  # NewType, and the `type` statement
            if hasattr(annotation, alias_target):
                return unwrap(getattr(annotation, alias_target))
        return {object}, []
    if issubclass(annotation, Enum):
        return {Enumeration}, [Enumeration(annotation)]
    if annotation.__module__.startswith("pydantic.") and annotation.__name__ in _PYDANTIC_TYPES:
        return unwrap(_PYDANTIC_TYPES[annotation.__name__])
    return {annotation}, []


def _unwrap_union(arguments: tuple[Any, ...]) -> tuple[set[Any], list[Any]]:
    literals = tuple(each for each in arguments if get_origin(each) is Literal)
    members = [unwrap(each) for each in arguments if get_origin(each) is not Literal]
    if literals:
        members.append(unwrap(_literal[tuple(v for each in literals for v in get_args(each))]))
    types = {plain for member, _ in members for plain in member}
    # Two members of one plain type, as in U8 | U16, are no field type either.
    if sum(len(member - {NoneType}) for member, _ in members) > 1:
        types.add(Union)
    return types, [item for _, metadata in members for item in metadata]


def enumeration_in(annotation: Any) -> Enumeration | None:
    """The Enum or Literal that an annotation declares, if it declares one."""
    types, metadata = unwrap(annotation)
    if types - {NoneType} != {Enumeration}:
        return None
    return next(item for item in metadata if isinstance(item, Enumeration))
