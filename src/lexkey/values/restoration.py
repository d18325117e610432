"""Checks a stored type description, and makes an annotation of it without the user's classes."""

import typing
from typing import Any

import msgspec
from msgspec.structs import replace

from lexkey.errors import SchemaError, brief
from lexkey.keys.annotations import KIND
from lexkey.keys.kinds import KINDS, SCALARS
from lexkey.values.classes import Restored
from lexkey.values.description import Description
from lexkey.values.map_class import is_attribute, prepare_keys
from lexkey.values.models import LIMITS, limited
from lexkey.values.screening import is_zero

# mypy accepts only annotations that are written out, so computed ones go through Any.
_forms: Any = typing
_CONTAINERS: dict[str, Any] = {
    "list": list,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "tuple": tuple,
}


def restore(description: Description) -> Any:
    """An annotation in which enums are plain values, and objects are dicts.

    An object that has a tag, is stored as an array or must be hashable is a frozen Struct instead.
    """
    return _restore(description, [], hashable=False)


def _safe_beside(size: int, member: Description) -> Description:
    """A union's member, less limits that msgspec would take for the `size` of a tuple beside it."""
    limits = [(name, limit) for name, limit in member.constraints.items() if name in LIMITS]
    if all(size == 0 and is_zero(*each, of_int=member.type == "int") for each in limits):
        return member
    return replace(member, kind=None, **dict.fromkeys(LIMITS))


def _restore(description: Description, enclosing: list[Any], *, hashable: bool) -> Any:
    name = description.type
    if name == "recursion" and description.depth is not None:
        return enclosing[description.depth]
    if name == "literal":
        return _forms.Literal[description.values]
    if description.fields is not None:
        return _restore_object(description, enclosing, hashable=hashable)
    members = description.alternatives if name == "union" else []
    if sizes := [len(each.parts) for each in members if each.type == "tuple"]:
        # Widening can produce a union that `screen` would refuse to declare. Such a union is safe
        # to decode once its limits are removed.
        description = replace(description, of=tuple(_safe_beside(max(sizes), m) for m in members))
    hashed = name in ("set", "frozenset", "dict")
    parts = tuple(
        _restore(part, enclosing, hashable=hashable or (hashed and position == 0))
        for position, part in enumerate(description.parts)
    )
    if name == "union":
        return _forms.Union[parts]
    if name == "vartuple":
        name, parts = "tuple", (*parts, ...)
    annotation = _CONTAINERS[name][parts] if name in _CONTAINERS else SCALARS[name].cls
    limits = description.constraints
    if description.kind:
        limits["extra"] = {KIND: description.kind}
    return limited(annotation, limits)


def _restore_object(description: Description, enclosing: list[Any], *, hashable: bool) -> Any:
    names, optional = list(description.members), description.optional
    shape = description.type
    attributes = names
    restored: Any
    if shape == "namedtuple":
        restored = _forms.NamedTuple("Value", [(name, Any) for name in names])
    elif shape == "object" and not description.tag and not hashable:
        # msgspec cannot decode Raw in a required field of a TypedDict.
        raw = [n for n, part in description.members.items() if part.type == "raw"]
        wrappers = {n: _forms.NotRequired[Any] if n in (*optional, *raw) else Any for n in names}
        prepare_keys(names)
        restored = _forms.TypedDict("Value", wrappers)
    else:
        tag_field, tag = description.tag or (None, None)
        attributes = [n if is_attribute(n) else f"field_{i}" for i, n in enumerate(names)]
        restored = msgspec.defstruct(
            "Value",
            [
                (attribute, Any, msgspec.field(name=name, default=msgspec.UNSET))
                if name in optional
                else (attribute, Any, msgspec.field(name=name))
                for attribute, name in zip(attributes, names, strict=True)
            ],
            bases=(Restored,),
            frozen=True,
            kw_only=shape == "object",
            array_like=shape == "array",
            omit_defaults=bool(optional),
            tag_field=tag_field,
            tag=tag,
        )
    # The types go in last, because they may refer to the class itself.
    restored.__annotations__ = {
        attribute: _restore(part, [*enclosing, restored], hashable=hashable)
        for attribute, part in zip(attributes, description.parts, strict=True)
    }
    return restored


_CLASSES = ("object", "array", "namedtuple")
_PART_COUNTS = {
    **dict.fromkeys((*SCALARS, "literal", "recursion"), 0),
    **dict.fromkeys(("list", "set", "frozenset", "vartuple"), 1),
    "dict": 2,
}


def _has_its_parts(part: Description) -> bool:
    if part.type in _PART_COUNTS:
        return len(part.parts) == _PART_COUNTS[part.type] and part.of != ()
    if part.type in _CLASSES:
        return part.of is not None and len(part.of) == len(set(part.fields or ()))
    return part.of is not None if part.type == "tuple" else part.type == "union" and bool(part.of)


def _has_its_kind(part: Description) -> bool:
    if part.kind == "fixed":  # `Fixed` is a limit on length, so text and containers take it too.
        return part.max_length is not None
    if (kind := KINDS.get(part.kind or "")) is None:
        return part.kind is None
    return kind.type == part.type and kind.annotation is not kind.cls


def check_description(part: Description, enclosing_classes: int = 0) -> None:
    """Raise `SchemaError` if the members of a stored description contradict each other."""
    is_class, names = part.type in _CLASSES, set(part.fields or ())
    for member, fits in {
        "of": _has_its_parts(part),
        "kind": _has_its_kind(part),
        "fields": (part.fields is not None) == is_class,
        "tag": part.tag is None or part.type in ("object", "array"),
        "values": bool(part.values) == (part.type == "literal"),
        "depth": part.depth in (range(enclosing_classes) if part.type == "recursion" else [None]),
        "optional": names.issuperset(part.optional),
        "defaults": names.issuperset(dict(part.defaults)),
    }.items():
        if not fits:
            raise SchemaError(f"{member!r} does not fit in the description of {brief(part.type)}")
    for _, default in part.defaults:
        msgspec.msgpack.decode(default, type=msgspec.Raw)
    for inner in part.parts:
        check_description(inner, enclosing_classes + is_class)
