"""Conditions as data, and their evaluation on stored rows."""

from typing import Any

import msgspec

from lexkey.conditions.evaluator import row_filter
from lexkey.conditions.expressions import SYMBOLS, Condition, check_condition
from lexkey.conditions.kernel import checked_values, comparison_test
from lexkey.conditions.literals import check_field, operand_of
from lexkey.conditions.value_sets import Test, joined
from lexkey.errors import SchemaError
from lexkey.keys.kinds import COMPARED
from lexkey.values.flat_row import FlatRow


class StoredCondition(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A condition whose fields and values have been checked against a flat row."""

    op: str
    field: str = ""
    type: str = ""
    """The type of the values. It is empty if they are all None."""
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


def to_stored(condition: Any, row: FlatRow) -> StoredCondition:
    """Check a user's condition. Equal conditions give equal results, in any process.

    Raises `SchemaError` for a field that cannot be tested so, and `EncodeError` for a misfit.
    """
    if check_condition(condition)._parts:
        return _combined(condition._op, [to_stored(part, row) for part in condition._parts])
    type_, values, narrow = checked_values(condition, row)
    texts = sorted({COMPARED[type_].to_text(value) for value in values if value is not None})
    nulls = [value for value in values[-1:] if value is None]
    return StoredCondition(condition._op, condition._field, type_, (*texts, *nulls), narrow)


def fields_of(condition: StoredCondition) -> set[str]:
    return set().union(*map(fields_of, condition.of)) if condition.of else {condition.field}


def renamed(condition: StoredCondition, names: dict[str, str]) -> StoredCondition:
    """The same condition, on fields that have been given these new names."""
    if condition.of:
        return _combined(condition.op, [renamed(part, names) for part in condition.of])
    return msgspec.structs.replace(condition, field=names.get(condition.field, condition.field))


def _values(condition: StoredCondition) -> list[Any]:
    """The values, parsed from their text, with any None last."""
    values = [COMPARED[condition.type].from_text(t) for t in condition.values if t is not None]
    return values + [None] * (None in condition.values)


def from_stored(condition: StoredCondition) -> Condition:
    """A condition for which `to_stored` gives this one."""
    parts = tuple(map(from_stored, condition.of))
    return Condition(condition.op, condition.field, tuple(_values(condition)), parts)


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
    return comparison_test(op, name, type_, _values(condition), condition.narrow, outcome)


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
    """Judges stored rows by a stored condition. Making one raises if that is damaged or misfits."""

    def __init__(self, condition: StoredCondition, row: FlatRow) -> None:
        if not _is_well_formed(condition):
            raise SchemaError("a condition has the wrong number of values or parts")
        self._condition = from_stored(condition)  # So that a damaged value fails now.
        self._filter = row_filter(test_of(condition, row), row)

    def __call__(self, keys: list[bytes], values: list[bytes]) -> list[bool]:
        """Whether each of these stored rows matches."""
        return list(map(bool, self._filter(b"\1" * len(keys), keys, values)))

    def __str__(self) -> str:
        return repr(self._condition)
