"""When one type can take the place of another without rewriting a stored value."""

import re
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from lexkey.keys.kinds import KINDS
from lexkey.values.description import Description, describe, literal_of, union_of
from lexkey.values.models import ANY_FOREIGN_TEXT, python_pattern
from lexkey.values.restoration import restore

_WIDTHS = [
    describe(kind.annotation)
    for kind in sorted(KINDS.values(), key=attrgetter("width"))
    if kind.cls is int and not kind.value_feature
]
"""From the narrowest. A kind that needs a feature, as `UnixNanos` does, is more than a width."""
_INFINITY = float("inf")


class _AnotherType(Exception):
    pass


def widened(stored: Description, declared: Description) -> Description | None:
    """The narrowest type that holds the values of both, or None if that needs a migration.

    A class gains a field only if `declared` has a default for it, or lets values leave it out.
    """
    try:
        wider = _widened(stored, declared)
        if wider != stored:
            msgspec.msgpack.Decoder(restore(wider))
    except (_AnotherType, TypeError):  # msgspec refuses a union whose members are stored alike.
        return None
    return wider


def covers(stored: Description, declared: Description) -> bool:
    """Whether every value of the declared type is one of the stored type."""
    return stored == declared or widened(stored, declared) == stored


def counterparts(description: Description) -> dict[tuple[str, Any], Description]:
    """A type's alternatives, each under a key that stays the same when the type is widened."""
    found: dict[tuple[str, Any], Description] = {}
    for each in description.alternatives:
        key = each.base, each.tag or each.depth
        is_second_literal = each.values and key in found  # As in Literal["a"] | Literal["b"].
        found[key] = literal_of({*found[key].values, *each.values}) if is_second_literal else each
    return found


def _without_defaults(description: Description) -> Description:
    """For a part that is new. No stored value has it yet, so none needs a default."""
    parts = description.of and tuple(map(_without_defaults, description.of))
    return replace(description, of=parts, defaults=())


def _widened(stored: Description, declared: Description) -> Description:
    if stored == declared:
        return stored
    old, new = counterparts(stored), counterparts(declared)
    none = ("none", None)
    if not (old.keys() & new.keys()) - {none} and not (
        old.keys() <= new.keys() or new.keys() <= old.keys()
    ):
        raise _AnotherType
    merged = {
        key: _widened_alternative(old[key], new[key]) if key in old else _without_defaults(new[key])
        for key in new
    }
    merged = old | merged
    if merged == old:
        return stored
    values = [value for each in merged.values() for value in each.values]
    others = [each for each in merged.values() if not each.values]
    return union_of([*others, literal_of(values)] if values else others)


def _widened_alternative(stored: Description, declared: Description) -> Description:
    if stored.values and declared.values:
        if set(stored.values).isdisjoint(declared.values):
            raise _AnotherType
        return literal_of({*stored.values, *declared.values})
    if stored.values:
        stored = _as_plain_type(stored.values, declared)
    if declared.values:
        declared = _as_plain_type(declared.values, stored)
    if stored.fields is not None:
        return _widened_class(stored, declared)
    if len(stored.parts) != len(declared.parts):
        raise _AnotherType
    if stored.type == "dict" and stored.parts[0].has_class:
        # Entries with such keys cannot be matched up without the user's classes.
        if _without_defaults(stored) != _without_defaults(declared):
            raise _AnotherType
        return stored
    parts = stored.of and tuple(map(_widened, stored.parts, declared.parts))
    return _with_kind(replace(_loosened(stored, declared), of=parts), stored, declared)


def _as_plain_type(values: tuple[Any, ...], other: Description) -> Description:
    """The members of an enum as a plain type, with whichever constraints of `other` they meet."""
    if other.base == "str":
        lengths = list(map(len, values))
        is_matched = other.pattern is not None and all(re.search(other.pattern, v) for v in values)
        pattern = other.pattern if is_matched else None
        return Description("str", min_length=min(lengths), max_length=max(lengths), pattern=pattern)
    if other.base != "int":
        return other
    step = other.multiple_of
    step = step if step and not any(value % step for value in values) else None
    return Description("int", ge=min(values), le=max(values), multiple_of=step)


def _widened_class(stored: Description, declared: Description) -> Description:
    old, new = stored.members, declared.members
    if old and old.keys().isdisjoint(new):
        raise _AnotherType
    names = list(old | new)
    if stored.type == "object":
        names.sort()
    elif list(new) != names[: len(new)] or (
        len(old) != len(new) and (stored.optional or declared.optional)
    ):
        raise _AnotherType  # Fields that are stored by position can only come and go at the end.
    defaults, offered = dict(stored.defaults), dict(declared.defaults)
    optional = {*stored.optional, *declared.optional}
    if not optional.isdisjoint(defaults):
        raise _AnotherType  # An absent field could mean either the default or no value.
    members = dict(old)
    for name, part in new.items():
        members[name] = _widened(old[name], part) if name in old else _without_defaults(part)
        if name not in old and name not in optional:
            if name not in offered:
                raise _AnotherType
            defaults[name] = offered[name]
    return replace(
        stored,
        fields=tuple(names),
        of=tuple(members[name] for name in names),
        optional=tuple(name for name in names if name in optional),
        defaults=tuple((name, defaults[name]) for name in names if name in defaults),
    )


def _lowest(number: Description) -> tuple[float, bool]:
    """The lower bound, as a sort key by which a looser bound comes first."""
    if number.gt is not None:
        return (number.gt + 1, False) if number.type == "int" else (number.gt, True)
    return (-_INFINITY if number.ge is None else number.ge), False


def _highest(number: Description) -> tuple[float, bool]:
    """The upper bound, as a sort key by which a looser bound comes last."""
    if number.lt is not None:
        return (number.lt - 1, True) if number.type == "int" else (number.lt, False)
    return (_INFINITY if number.le is None else number.le), True


def _looser_pattern(stored: str | None, declared: str | None) -> str | None:
    """Only patterns that differ in how they mark the end of the text can be compared."""
    if stored != declared and any(ANY_FOREIGN_TEXT in (each or "") for each in (stored, declared)):
        return None
    if declared in (stored, python_pattern(stored)):
        return stored if declared else None
    return declared if stored and stored == python_pattern(declared) else None


def _loosened(stored: Description, declared: Description) -> Description:
    """`stored`, with the looser of each pair of constraints."""
    if {stored.tz, declared.tz} == {True, False}:
        raise _AnotherType
    both = stored, declared
    low, high = min(both, key=_lowest), max(both, key=_highest)
    shortest = min(both, key=lambda each: each.min_length or 0)
    longest = max(both, key=lambda each: _INFINITY if each.max_length is None else each.max_length)
    step = None
    if stored.multiple_of and declared.multiple_of:
        fine, coarse = sorted((stored.multiple_of, declared.multiple_of))
        step = None if coarse % fine else fine
    return replace(
        stored,
        gt=low.gt,
        ge=low.ge,
        lt=high.lt,
        le=high.le,
        multiple_of=step,
        min_length=shortest.min_length,
        max_length=longest.max_length,
        pattern=_looser_pattern(stored.pattern, declared.pattern),
        tz=stored.tz if stored.tz == declared.tz else None,
    )


def _with_kind(wider: Description, stored: Description, declared: Description) -> Description:
    """`wider` still has the stored `kind`. Keep, change or remove that, to suit its new limits."""
    kinds = {stored.kind, declared.kind}
    if stored.kind == "fixed":
        keeps_kind = wider == stored
    elif len(kinds) == 1:
        keeps_kind = True
    elif "naive" in kinds and wider.tz is not None:
        return replace(wider, kind="naive")
    elif any(KINDS[kind].value_feature for kind in kinds if kind):
        raise _AnotherType  # Such a kind gives its values a meaning that the other type lacks.
    elif wider.type == "int" and stored.kind:
        fitting = [
            width
            for width in _WIDTHS
            if _lowest(width) <= _lowest(wider) and _highest(wider) <= _highest(width)
        ]
        keeps_kind = any(width.kind == stored.kind for width in fitting)
        if not keeps_kind and fitting and declared.kind:
            return fitting[0]
    else:
        keeps_kind = False
    return wider if keeps_kind else replace(wider, kind=None)
