"""Conditions as data, and their evaluation on stored rows."""

from typing import Any

import msgspec

from lexkey.conditions.evaluator import row_sieve
from lexkey.conditions.expressions import SYMBOLS, Condition, check_condition
from lexkey.conditions.literals import as_f32, check_field, operand_of
from lexkey.conditions.value_sets import AFTER, ALWAYS, BEFORE, NEVER, Edge, Test, ValueSet, joined
from lexkey.encoding import prefix_successor
from lexkey.errors import EncodeError, SchemaError, brief
from lexkey.keys.kinds import COMPARED
from lexkey.values.flat_row import FlatRow

_BOUNDS = {"<": (BEFORE, True), "<=": (AFTER, True), ">": (AFTER, False), ">=": (BEFORE, False)}
"""The side of the value that the edge is on, and whether what lies below it passes."""


class StoredCondition(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A condition whose fields and values have been checked against a flat row."""

    op: str
    field: str = ""
    type: str = ""
    """That of the values. It is empty if they are all None."""
    values: tuple[str | None, ...] = ()
    narrow: bool = False
    """Whether the field was an F32, so that floats are rounded to 32 bits and then compared."""
    of: "tuple[StoredCondition, ...]" = ()

    def _identity(self) -> tuple[Any, ...]:
        # Without `narrow`, so that an index stays the one declared when its F32 becomes a float.
        return self.op, self.field, self.type, self.values, self.of

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StoredCondition) and self._identity() == other._identity()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._identity())


def _combined(op: str, parts: list[StoredCondition]) -> StoredCondition:
    """The order of the parts, and repeats among them, make no difference to the result."""
    if op == "not":
        return parts[0].of[0] if parts[0].op == "not" else StoredCondition(op, of=tuple(parts))
    distinct = {inner for part in parts for inner in (part.of if part.op == op else [part])}
    if len(distinct) == 1:
        return distinct.pop()
    return StoredCondition(op, of=tuple(sorted(distinct, key=_order)))


def _order(condition: StoredCondition) -> tuple[Any, ...]:
    values = [(value is None, value or "") for value in condition.values]
    return condition.field, condition.op, condition.type, values, list(map(_order, condition.of))


def _checked(comparison: Condition, row: FlatRow) -> tuple[str, list[Any], bool]:
    """The type of its values, the plain values with any None last, and whether it is `narrow`."""
    op, name, given = comparison._op, comparison._field, comparison._values
    if op in ("==", "!=") and given[0] is None:
        check_field(row, name)
        return "", [None], False
    operand = operand_of(row, name, op == "contains")
    type_, values = "", []
    for each in given:
        if op == "starts_with":
            own_type, value = operand.prefix(each)
        elif each is not None:
            own_type, value = operand.value(each, op in _BOUNDS)
        else:
            continue
        if type_ and own_type != type_:
            raise EncodeError(f"field {name!r}: is_in got both naive and aware times", field=name)
        type_ = own_type
        values.append(value)
    if len(values) < len(given):
        values.append(None)
    return type_, values, operand.is_narrow and bool(type_)


def _bind(condition: Condition, row: FlatRow) -> StoredCondition:
    if condition._parts:
        return _combined(condition._op, [_bind(part, row) for part in condition._parts])
    type_, values, narrow = _checked(condition, row)
    texts = sorted({COMPARED[type_].to_text(value) for value in values if value is not None})
    nulls = [value for value in values[-1:] if value is None]
    return StoredCondition(condition._op, condition._field, type_, (*texts, *nulls), narrow)


def bind(condition: Any, row: FlatRow) -> StoredCondition:
    """Check a user's condition. Equal conditions give equal results, in any process.

    Raises `SchemaError` for a field that cannot be tested so, and `EncodeError` for a misfit.
    """
    return _bind(check_condition(condition), row)


def fields_of(condition: StoredCondition) -> set[str]:
    return set().union(*map(fields_of, condition.of)) if condition.of else {condition.field}


def renamed(condition: StoredCondition, names: dict[str, str]) -> StoredCondition:
    """The same condition, on fields that have been given these new names."""
    if condition.of:
        return _combined(condition.op, [renamed(part, names) for part in condition.of])
    return msgspec.structs.replace(condition, field=names.get(condition.field, condition.field))


def _values(condition: StoredCondition) -> list[Any]:
    """With any None last."""
    texts = [text for text in condition.values if text is not None]
    return [COMPARED[condition.type].from_text(t) for t in texts] + [None] * (
        None in condition.values
    )


def unbound(condition: StoredCondition) -> Condition:
    """A condition that binds to this one."""
    parts = tuple(map(unbound, condition.of))
    return Condition(condition.op, condition.field, tuple(_values(condition)), parts)


def _after_prefix(prefix: str | bytes) -> str | bytes | None:
    """The lowest value above all that start with `prefix`, if there is one."""
    if isinstance(prefix, bytes):
        return prefix_successor(prefix)
    if not (stem := prefix.rstrip("\U0010ffff")):
        return None
    return stem[:-1] + ("\ue000" if stem[-1] == "\ud7ff" else chr(ord(stem[-1]) + 1))


def _edges(op: str, values: list[Any]) -> list[Edge]:
    if op == "starts_with":
        ends = (values[0], _after_prefix(values[0]))
        return [(end, BEFORE) for end in ends if end is not None]
    if op not in ("==", "!=", "is_in", "contains"):
        raise SchemaError(f"a condition has the unknown operator {brief(op)}")
    return [(value, side) for value in sorted(set(values)) for side in (BEFORE, AFTER)]


def _compared(
    op: str, name: str, type_: str, values: list[Any], narrow: bool, outcome: bool
) -> Test:
    """What passes where one comparison has this outcome. Any None is the last of its values."""
    if values and values[-1] is None:
        if op in ("==", "!="):
            wants_null = (op == "==") == outcome
            return ValueSet(name, lowest=not wants_null, null=wants_null, nan=not wants_null)
        if not (type_ and outcome):
            return NEVER
        values = values[:-1]
    if not values:
        return NEVER if outcome else ALWAYS
    if type_ in ("float", "decimal"):  # No value compares with NaN.
        values = [as_f32(value) if narrow else value for value in values if value == value]
    if values and op in _BOUNDS:
        side, lowest = _BOUNDS[op]
        edges: tuple[Edge, ...] = ((values[0], side),)
    else:
        edges, lowest = (tuple(_edges(op, values)), op == "!=") if values else ((), False)
    if op == "contains":
        return ValueSet(name, type_, edges, narrow=narrow, items=outcome)
    return ValueSet(name, type_, edges, lowest == outcome, False, not outcome, narrow)


def checked_test(condition: Condition, row: FlatRow, outcome: bool = True) -> Test:
    """`test_of(bind(condition, row), row, outcome)`, with no value written as text on the way."""
    op = condition._op
    if not condition._parts:
        type_, values, narrow = _checked(condition, row)
        return _compared(op, condition._field, type_, values, narrow, outcome)
    if op == "not":
        return checked_test(condition._parts[0], row, not outcome)
    parts = [checked_test(part, row, outcome) for part in condition._parts]
    return joined((op == "and") == outcome, parts)


def test_of(condition: StoredCondition, row: FlatRow, outcome: bool = True) -> Test:
    """What passes where the condition is true; or, for an `outcome` of False, where it is false.

    Where it meets None it is neither. Raises `SchemaError` if it does not fit the row.
    """
    op, name, type_ = condition.op, condition.field, condition.type
    if op == "not":
        return test_of(condition.of[0], row, not outcome)
    if op in SYMBOLS:
        return joined((op == "and") == outcome, [test_of(c, row, outcome) for c in condition.of])
    check_field(row, name)
    has_values = any(text is not None for text in condition.values)
    if has_values and type_ not in operand_of(row, name, op == "contains").types:
        raise SchemaError(f"field {name!r} of {row.owner} cannot be compared with a {type_}")
    return _compared(op, name, type_, _values(condition), condition.narrow, outcome)


def _is_well_formed(condition: StoredCondition) -> bool:
    op, parts = condition.op, condition.of
    if op == "not" or op in SYMBOLS:
        return (
            len(parts) > 0
            and (len(parts) == 1) == (op == "not")
            and all(map(_is_well_formed, parts))
        )
    return not parts and (op == "is_in" or len(condition.values) == 1)


class Predicate:
    """Raises if the condition, which may be damaged, does not fit the row."""

    def __init__(self, condition: StoredCondition, row: FlatRow) -> None:
        if not _is_well_formed(condition):
            raise SchemaError("a condition has the wrong number of values or parts")
        self._condition = unbound(condition)  # A damaged value fails now, and not in a message.
        self.test = test_of(condition, row)
        self._sieve = row_sieve(self.test, row)

    def __call__(self, keys: list[bytes], values: list[bytes]) -> list[bool]:
        """Whether each of these stored rows matches."""
        return list(map(bool, self._sieve(b"\1" * len(keys), keys, values)))

    def __str__(self) -> str:
        return repr(self._condition)
