"""A catalogued type description back to an annotation, without the user's classes."""

import typing
from typing import Annotated, Any

import msgspec

from lexkey.keys.annotations import KIND
from lexkey.values.description import CONSTRAINTS, SCALARS, Description

# Looked up through Any, since these annotations are computed and mypy wants them written out.
_forms: Any = typing
_CONTAINERS: dict[str, Any] = {
    "list": list,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "tuple": tuple,
}


class _WellFormed(msgspec.Struct, forbid_unknown_fields=True):
    """What a description may hold. A field name that is not text would crash msgspec later."""

    type: str
    of: "list[_WellFormed]" = []
    fields: list[str] = []
    optional: list[str] = []
    tag: tuple[str, str | int] = ("", "")
    values: list[Any] = []
    depth: Annotated[int, msgspec.Meta(ge=0)] = 0
    kind: str = ""
    gt: float = 0
    ge: float = 0
    lt: float = 0
    le: float = 0
    multiple_of: float = 0
    min_length: int = 0
    max_length: int = 0
    pattern: str = ""
    tz: bool = False


def restore(description: Description) -> Any:
    """Enums become their values, and objects dicts; a frozen Struct where a dict cannot serve."""
    msgspec.convert(description, _WellFormed)
    return _restore(description, [], hashable=False)


def _restore(description: Description, enclosing: list[Any], *, hashable: bool) -> Any:
    name = description["type"]
    if name == "recursion":
        return enclosing[description["depth"]]
    if name == "literal":
        return _forms.Literal[tuple(description["values"])]
    if "fields" in description:
        return _restore_object(description, enclosing, hashable=hashable)
    hashed = name in ("set", "frozenset", "dict")
    parts = tuple(
        _restore(part, enclosing, hashable=hashable or (hashed and position == 0))
        for position, part in enumerate(description.get("of", ()))
    )
    if name == "union":
        return _forms.Union[parts]
    if name == "vartuple":
        name, parts = "tuple", (*parts, ...)
    annotation = _CONTAINERS[name][parts] if name in _CONTAINERS else SCALARS[name][1]
    limits = {limit: description[limit] for limit in CONSTRAINTS if limit in description}
    if "kind" in description:
        limits["extra"] = {KIND: description["kind"]}
    return _forms.Annotated[annotation, msgspec.Meta(**limits)] if limits else annotation


def _restore_object(description: Description, enclosing: list[Any], *, hashable: bool) -> Any:
    names, optional = description["fields"], description.get("optional", ())
    shape = description["type"]
    attributes = names
    restored: Any
    if shape == "namedtuple":
        restored = _forms.NamedTuple("Value", [(name, Any) for name in names])
    elif shape == "object" and "tag" not in description and not hashable:
        # msgspec cannot decode Raw in a required field of a TypedDict.
        raw = [n for n, part in zip(names, description["of"], strict=True) if part["type"] == "raw"]
        wrappers = {n: _forms.NotRequired[Any] if n in (*optional, *raw) else Any for n in names}
        restored = _forms.TypedDict("Value", wrappers)
    else:
        tag_field, tag = description.get("tag", (None, None))
        attributes = [n if n.isidentifier() else f"field_{i}" for i, n in enumerate(names)]
        restored = msgspec.defstruct(
            "Value",
            [
                (attribute, Any, msgspec.field(name=name, default=msgspec.UNSET))
                if name in optional
                else (attribute, Any, msgspec.field(name=name))
                for attribute, name in zip(attributes, names, strict=True)
            ],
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
        for attribute, part in zip(attributes, description["of"], strict=True)
    }
    return restored
