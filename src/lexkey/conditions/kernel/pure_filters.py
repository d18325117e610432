"""Tests one field of stored rows, in plain Python.

A test takes a mask, with a 1 for each row to look at, and the rows' keys and values. It gives the
mask of those that pass.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import compress
from typing import Any

from lexkey.conditions.literals import as_f32
from lexkey.conditions.value_sets import ValueSet
from lexkey.errors import EncodeError
from lexkey.keys.field import Field
from lexkey.keys.kernel.pure_unpack import Unpacker
from lexkey.values.flat_row import FieldReader, FlatRow


def _narrowed(mask: bytes, outcomes: Iterable[int]) -> bytes:
    """The mask less the rows that fail. `outcomes` has one item for each row that it chooses."""
    rest = iter(outcomes)
    return bytes([flag and next(rest) for flag in mask])


class KeyTest:
    """Passes the keys in which the last of `fields` lies between these cuts."""

    def __init__(self, fields: Sequence[Field], prefix: bytes, cuts: list[bytes]) -> None:
        self._unpacker = Unpacker(fields, prefix)
        self._before = len(fields) - 1
        self._cuts = cuts

    def _passes(self, key: bytes) -> int:
        start = self._unpacker.end_of(key, self._before) + bool(self._before)
        return bisect_right(self._cuts, key[start:]) % 2

    def __call__(self, mask: bytes, keys: list[bytes], values: list[bytes]) -> bytes:
        return _narrowed(mask, map(self._passes, compress(keys, mask)))


class ValueTest:
    """Passes the rows whose field is in the set. `column()` gives the reader of that field.

    A value that is not of the field's type may raise `DecodeError`, or be judged by its bytes.
    """

    def __init__(
        self, row: FlatRow, column: Callable[[], FieldReader], is_lenient: bool, passing: ValueSet
    ) -> None:
        self._passing = passing
        self._owner = row.owner
        self._column = column
        self._is_lenient = is_lenient

    def _has(self, value: Any) -> bool:
        passing = self._passing
        if value is None:
            return passing.null
        if not passing.type:
            return passing.lowest
        if value.is_nan() if isinstance(value, Decimal) else value != value:
            return passing.nan
        if isinstance(value, datetime) and (value.tzinfo is None) != (passing.type == "naive"):
            if self._is_lenient:
                return passing.null
            raise EncodeError(
                f"{self._owner}: field {passing.field!r} holds {value}, and a time with a zone "
                "cannot be compared with one without",
                field=passing.field,
            )
        return passing.has(as_f32(value) if passing.narrow else value)

    def _passes(self, value: Any) -> bool:
        if self._passing.items is None or value is None:
            return self._has(value)
        return any(map(self._has, value)) == self._passing.items

    def __call__(self, mask: bytes, keys: list[bytes], values: list[bytes]) -> bytes:
        [found] = self._column()(list(compress(keys, mask)), list(compress(values, mask)))
        return _narrowed(mask, map(self._passes, found))
