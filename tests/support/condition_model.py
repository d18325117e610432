"""Random conditions, and what they mean in plain Python. Nothing here knows an encoding."""

import math
import operator
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import reduce

from lexkey import col

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def is_nan(value):
    return isinstance(value, float | Decimal) and value != value


def _plain(field, value):
    """The value as it is compared: an F32 is rounded, and an enum's member is its value."""
    value = field.stored(value) if field.kind == "F32" else value
    return value.value if isinstance(value, Enum) else value


def _any(outcomes):
    """SQL's OR, in which None is "unknown"."""
    outcomes = list(outcomes)
    return True if True in outcomes else None if None in outcomes else False


def _not(outcome):
    return None if outcome is None else not outcome


@dataclass(frozen=True)
class Leaf:
    name: str
    field: object
    op: str
    argument: object

    def build(self):
        if self.op in COMPARISONS:
            return COMPARISONS[self.op](col(self.name), self.argument)
        return getattr(col(self.name), self.op)(self.argument)

    def _compare(self, op, value, argument):
        if value is None or argument is None:
            return None
        if is_nan(value) or is_nan(argument):
            return False
        return COMPARISONS[op](_plain(self.field, value), _plain(self.field, argument))

    def outcome(self, row):
        value, argument = row[self.name], self.argument
        if self.op in ("==", "!=") and argument is None:
            return (value is None) == (self.op == "==")
        if self.op in COMPARISONS:
            return self._compare(self.op, value, argument)
        if self.op == "is_in":
            return _any(self._compare("==", value, each) for each in argument)
        if value is None or argument is None:
            return None
        if self.op == "starts_with":
            return _plain(self.field, value).startswith(argument)
        return any(self._compare("==", item, argument) for item in value)


@dataclass(frozen=True)
class Branch:
    op: str
    parts: tuple

    def build(self):
        built = [part.build() for part in self.parts]
        if self.op == "~":
            return ~built[0]
        return reduce(operator.and_ if self.op == "&" else operator.or_, built)

    def outcome(self, row):
        outcomes = [part.outcome(row) for part in self.parts]
        if self.op == "~":
            return _not(outcomes[0])
        return _any(outcomes) if self.op == "|" else _not(_any(map(_not, outcomes)))


def random_leaf(chance, name, field, pool, *, is_list=False):
    """`pool` has values of the field or, for a list, of its items."""

    def argument():
        if chance.random() < 0.04:
            return math.nan if field.kind in ("float", "F32", "F64") else None
        value = chance.choice(pool)
        return Decimal(0) if isinstance(value, Decimal) and not value.is_finite() else value

    roll = chance.random()
    if roll < 0.08:
        return Leaf(name, field, chance.choice(["==", "!="]), None)
    if is_list:
        return Leaf(name, field, "contains", argument())
    if roll < 0.28:
        return Leaf(name, field, "is_in", [argument() for _ in range(chance.randint(0, 4))])
    text = _plain(field, chance.choice(pool))
    if isinstance(text, str | bytes) and roll < 0.5:
        return Leaf(name, field, "starts_with", text[: chance.randint(0, len(text))])
    return Leaf(name, field, chance.choice(list(COMPARISONS)), argument())


def random_condition(chance, leaf, depth=2):
    """`leaf()` gives a random comparison."""
    if not depth or chance.random() < 0.4:
        return leaf()
    op = chance.choice("&&|~")
    count = 1 if op == "~" else chance.randint(2, 3)
    return Branch(op, tuple(random_condition(chance, leaf, depth - 1) for _ in range(count)))
