"""From a condition's comparisons to the sets of values that pass them."""

from typing import Any

from lexkey.conditions.expressions import Condition
from lexkey.conditions.literals import as_f32, check_field, operand_of
from lexkey.conditions.value_sets import AFTER, ALWAYS, BEFORE, NEVER, Edge, Test, ValueSet, joined
from lexkey.encoding.bounds import prefix_successor
from lexkey.errors import EncodeError, SchemaError, brief
from lexkey.values.flat_row import FlatRow

_BOUNDS = {"<": (BEFORE, True), "<=": (AFTER, True), ">": (AFTER, False), ">=": (BEFORE, False)}
"""The side of the value that the edge is on, and whether what lies below it passes."""


def checked_values(comparison: Condition, row: FlatRow) -> tuple[str, list[Any], bool]:
    """The type of its values, the plain values with any None last, and whether the field is F32."""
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


def comparison_test(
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
    """The test that a row passes if the condition is true of it; or, if not `outcome`, false.

    Raises `SchemaError` for a field that cannot be tested so, and `EncodeError` for a misfit.
    """
    op = condition._op
    if not condition._parts:
        type_, values, narrow = checked_values(condition, row)
        return comparison_test(op, condition._field, type_, values, narrow, outcome)
    if op == "not":
        return checked_test(condition._parts[0], row, not outcome)
    parts = [checked_test(part, row, outcome) for part in condition._parts]
    return joined((op == "and") == outcome, parts)
