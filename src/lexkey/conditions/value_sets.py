"""What a condition means: for each field that it names, the set of values that pass.

Negation is worked into the sets, so nothing here is ever "unknown" as a comparison with None is
in SQL: a row passes or it does not. Both the evaluator and the seeks of a scan start from this.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

BEFORE, AT, AFTER = -1, 0, 1

Edge = tuple[Any, int]
"""The place just `BEFORE` or just `AFTER` a value."""


class ValueSet(msgspec.Struct, frozen=True, gc=False):
    """The values of one field that pass."""

    field: str
    type: str = ""
    """The type of the values in `edges`, as `Operand` names it. It may be empty without edges."""
    edges: tuple[Edge, ...] = ()
    """Where, from the lowest value upward, passing turns to failing or back."""
    lowest: bool = False
    """Whether the values before the first edge pass."""
    null: bool = False
    nan: bool = False
    narrow: bool = False
    """Whether floats are rounded to 32 bits first."""
    items: bool | None = None
    """For a list: True if one of its items must be in the set, and False if none may be."""

    def has(self, value: Any) -> bool:
        """Whether a value that is neither None nor NaN passes."""
        return bisect_left(self.edges, (value, AT)) % 2 != self.lowest


class Junction(NamedTuple):
    """Passes if all its parts do, or if any does. So `ALWAYS` and `NEVER` have no parts."""

    needs_all: bool
    parts: tuple["Test", ...]


Test = ValueSet | Junction
ALWAYS, NEVER = Junction(True, ()), Junction(False, ())


def _merged(needs_all: bool, sets: list[ValueSet]) -> ValueSet:
    """The intersection or the union of sets of one field's values."""
    if len(sets) == 1:
        return sets[0]
    changes: dict[Edge, int] = {}
    for each in sets:
        step = -1 if each.lowest else 1
        for edge in each.edges:
            changes[edge] = changes.get(edge, 0) + step
            step = -step
    needed, combine = (len(sets), all) if needs_all else (1, any)
    inside = sum(each.lowest for each in sets)
    lowest = inside >= needed
    edges = []
    for edge in sorted(changes):
        if (inside >= needed) != (inside + changes[edge] >= needed):
            edges.append(edge)
        inside += changes[edge]
    null, nan = combine(each.null for each in sets), combine(each.nan for each in sets)
    return msgspec.structs.replace(sets[0], edges=tuple(edges), lowest=lowest, null=null, nan=nan)


def joined(needs_all: bool, tests: Iterable[Test]) -> Test:
    """The simplest test that passes if all of these do, or if any does."""
    sets: dict[tuple[str, str, bool], list[ValueSet]] = {}
    others: list[Test] = []
    for test in tests:
        is_alike = isinstance(test, Junction) and test.needs_all == needs_all
        for part in test.parts if isinstance(test, Junction) and is_alike else (test,):
            if isinstance(part, Junction) and not part.parts:
                return part
            if isinstance(part, ValueSet) and part.items is None:
                sets.setdefault((part.field, part.type, part.narrow), []).append(part)
            else:
                others.append(part)
    for name, type_, narrow in list(sets):
        if type_ and (name, "", False) in sets:  # Tests for None, which suit any type.
            sets[name, type_, narrow] += sets.pop((name, "", False))
    parts = (*(_merged(needs_all, alike) for alike in sets.values()), *others)
    return parts[0] if len(parts) == 1 else Junction(needs_all, parts)


def required(test: Test) -> tuple[Test, ...]:
    """Tests that a row passes all of, exactly when it passes this one."""
    return test.parts if isinstance(test, Junction) and test.needs_all else (test,)


def sets_in(test: Test) -> Iterator[ValueSet]:
    if isinstance(test, ValueSet):
        yield test
    else:
        for part in test.parts:
            yield from sets_in(part)


def shape_of(test: Test) -> Hashable:
    """What is left of a test without its values. Tests of one shape can share a plan."""
    if isinstance(test, ValueSet):
        return test.field, test.type, test.narrow, test.items
    return test.needs_all, *map(shape_of, test.parts)


def implied(test: Test, field: str) -> Test:
    """A test of this field alone, which every row that passes `test` passes too."""
    if isinstance(test, ValueSet):
        return test if test.field == field else ALWAYS
    return joined(test.needs_all, [implied(part, field) for part in test.parts])
