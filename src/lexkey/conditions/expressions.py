"""`col` and `Condition`: how a program says which rows it means."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta, tzinfo
from itertools import islice
from typing import Any, NoReturn, final

import msgspec

from lexkey.conditions.measures import Bucket, Measure
from lexkey.errors import EncodeError, brief, described

MAX_DEPTH = 32
MAX_COMPARISONS = 1000
MAX_VALUES = 1_000_000

SYMBOLS = {"and": "&", "or": "|"}


@final
class Condition(msgspec.Struct, frozen=True):
    """A test of a row, made by comparing a `col`. Conditions combine with `&`, `|` and `~`."""

    __module__ = "lexkey"

    _op: str
    _field: str = ""
    _values: tuple[Any, ...] = ()
    _parts: tuple["Condition", ...] = ()
    _size: tuple[int, int, int] = (0, 1, 1)
    """How deep it nests, and how many comparisons and values it has."""

    def _within_limits(self) -> "Condition":
        depth, comparisons, values = self._size
        if depth > MAX_DEPTH:
            raise EncodeError(f"a condition nests &, | and ~ at most {MAX_DEPTH} deep")
        if comparisons > MAX_COMPARISONS:
            raise EncodeError(
                f"a condition has at most {MAX_COMPARISONS:,} comparisons; is_in counts as one"
            )
        if values > MAX_VALUES:
            raise EncodeError(f"a condition has at most {MAX_VALUES:,} values")
        return self

    def __and__(self, other: "Condition") -> "Condition":
        return combined("and", [self, other])

    def __or__(self, other: "Condition") -> "Condition":
        return combined("or", [self, other])

    def __invert__(self) -> "Condition":
        if self._op == "not":
            return self._parts[0]
        depth, comparisons, values = self._size
        size = depth + 1, comparisons, values
        return Condition("not", _parts=(self,), _size=size)._within_limits()

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a condition has no truth value; use &, | and ~ in place of and, or and not, is_in in "
            "place of in, and (a < col(x)) & (col(x) < b) in place of a < col(x) < b"
        )

    def __repr__(self) -> str:
        if self._op == "not":
            return f"~({self._parts[0]!r})"
        if self._op in SYMBOLS:
            return f" {SYMBOLS[self._op]} ".join(f"({part!r})" for part in self._parts)
        shown = brief(list(self._values[:7]) if self._op == "is_in" else self._values[0])
        if self._op.isidentifier():
            return f"col({self._field!r}).{self._op}({shown})"
        return f"col({self._field!r}) {self._op} {shown}"


def check_condition(condition: Any) -> Condition:
    if isinstance(condition, Condition):
        return condition
    if isinstance(condition, Col):
        raise EncodeError(
            f"{condition!r} is a field, not a condition; compare it, as in {condition!r} == True, "
            "and put each comparison in parentheses beside & or |"
        )
    raise EncodeError(
        f'expected a condition, such as col("status") == "open", got {described(condition)}'
    )


def combined(op: str, conditions: Sequence[Condition]) -> Condition:
    """The "and" or the "or" of one or more conditions."""
    if len(conditions) == 1:
        return check_condition(conditions[0])
    parts: list[Condition] = []
    depth = comparisons = values = 0
    for condition in map(check_condition, conditions):
        is_alike = condition._op == op
        parts += condition._parts if is_alike else [condition]
        depth = max(depth, condition._size[0] + (not is_alike))
        comparisons += condition._size[1]
        values += condition._size[2]
    return Condition(op, _parts=tuple(parts), _size=(depth, comparisons, values))._within_limits()


def has_empty_prefix(condition: Condition) -> bool:
    """Whether some part of it is a `starts_with` that every value meets."""
    if condition._op == "starts_with":
        return condition._values[0] in ("", b"")
    return any(map(has_empty_prefix, condition._parts))


@final
class Col:
    """A field of the flat row. Compare it for a `Condition`, or take a measure of it."""

    __slots__ = ("_name",)
    __array_ufunc__ = None  # So that NumPy leaves `number < column` to this class.

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise EncodeError(f"col takes a field's name, got {described(name)}")
        self._name = name

    def __eq__(self, value: Any) -> Condition:  # type: ignore[override]
        return Condition("==", self._name, (value,))

    def __ne__(self, value: Any) -> Condition:  # type: ignore[override]
        return Condition("!=", self._name, (value,))

    def __lt__(self, value: Any) -> Condition:
        return Condition("<", self._name, (value,))

    def __le__(self, value: Any) -> Condition:
        return Condition("<=", self._name, (value,))

    def __gt__(self, value: Any) -> Condition:
        return Condition(">", self._name, (value,))

    def __ge__(self, value: Any) -> Condition:
        return Condition(">=", self._name, (value,))

    def is_in(self, values: Iterable[Any]) -> Condition:
        """Whether it equals one of the values. As in SQL, a None among them matches nothing."""
        if isinstance(values, str | bytes | bytearray | Mapping) or not isinstance(
            values, Iterable
        ):
            raise EncodeError(f"is_in takes a list of values, got {described(values)}")
        listed = tuple(islice(values, MAX_VALUES + 1))
        return Condition("is_in", self._name, listed, _size=(0, 1, len(listed)))._within_limits()

    def starts_with(self, prefix: str | bytes) -> Condition:
        """Whether this text, or these bytes, begin with `prefix`."""
        return Condition("starts_with", self._name, (prefix,))

    def contains(self, item: Any) -> Condition:
        """Whether this list, set or tuple has an item that equals `item`."""
        return Condition("contains", self._name, (item,))

    def bucket(self, every: timedelta | str, tz: tzinfo | str | None = None) -> Bucket:
        """For `aggregate`: this time, rounded down on the clocks of `tz`, or of UTC.

        `every` is the calendar's "day", "week" (from Monday), "month" or "year"; or a length, as a
        timedelta or in words such as "hour", "15min", "30s", "6h" and "7d".
        """
        return Bucket(self._name, every, tz)

    def count(self) -> Measure:
        """For `aggregate`: how many values are not None."""
        return Measure(self._name, "count")

    def sum(self) -> Measure:
        """For `aggregate`: the sum, which is exact for integers and Decimals."""
        return Measure(self._name, "sum")

    def mean(self) -> Measure:
        """For `aggregate`: the arithmetic mean."""
        return Measure(self._name, "mean")

    def std(self) -> Measure:
        """For `aggregate`: the standard deviation of a sample, which is None for one value."""
        return Measure(self._name, "std")

    def quantile(self, q: float) -> Measure:
        """For `aggregate`: the exact quantile, with linear interpolation. 0.5 is the median."""
        return Measure(self._name, "quantile", q)

    def min(self) -> Measure:
        """For `aggregate`: the least value."""
        return Measure(self._name, "min")

    def max(self) -> Measure:
        """For `aggregate`: the greatest value."""
        return Measure(self._name, "max")

    def first(self) -> Measure:
        """For `aggregate`: the first value that is not None, in a bucket's time or scan order."""
        return Measure(self._name, "first")

    def last(self) -> Measure:
        """For `aggregate`: the last value that is not None, in a bucket's time or scan order."""
        return Measure(self._name, "last")

    def _refuse(self, _: Any = None) -> NoReturn:
        raise TypeError(
            f"{self!r} is a field, not a condition; compare it, and put each comparison in "
            "parentheses beside & or |"
        )

    __bool__ = __invert__ = __and__ = __rand__ = __or__ = __ror__ = _refuse

    def __repr__(self) -> str:
        return f"col({self._name!r})"


def col(name: str) -> Col:
    """A field of a record, or of a keyspace: a key field, or `value`."""
    return Col(name)
