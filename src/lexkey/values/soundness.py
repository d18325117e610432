"""Whether a stored type description is one that a declared type could have given."""

import msgspec

from lexkey.errors import SchemaError, brief
from lexkey.keys.kinds import KINDS, SCALARS
from lexkey.values.description import Description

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
    """Raise if its members contradict each other. The rest of lexkey relies on them."""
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
