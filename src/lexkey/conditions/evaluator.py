"""Judges stored rows by a test, a chunk at a time, without building their records."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from lexkey.conditions.kernel import KeyCuts, KeyTest, ValueTest
from lexkey.conditions.value_sets import Test, ValueSet, sets_in
from lexkey.keys.field import Field
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.flat_row import FieldReader, FlatRow

Filter = Callable[..., bytes]
"""Takes a mask and then some rows, and gives the mask of those among them that pass.

A mask has a byte for each row: 1 if it is chosen, and 0 if it is not.
"""
Prepared = Callable[[Any], Filter]
"""Gives the filter of any test that has the shape of the one that it was prepared from."""


def without(mask: bytes, some: bytes) -> bytes:
    """The rows of `mask` that are not in `some`, which is a part of it."""
    return (int.from_bytes(mask) ^ int.from_bytes(some)).to_bytes(len(mask))


def _pass_all(parts: list[Filter], mask: bytes, keys: list[bytes], values: list[bytes]) -> bytes:
    for part in parts:
        mask = part(mask, keys, values)
    return mask


def _pass_any(parts: list[Filter], mask: bytes, keys: list[bytes], values: list[bytes]) -> bytes:
    failing = mask
    for part in parts:
        failing = without(failing, part(failing, keys, values))
    return without(mask, failing)


def _position_in(fields: Sequence[Field | None], passing: ValueSet) -> int | None:
    """Which of these key fields holds the values that the set is about, if any does."""
    for position, field in enumerate(fields):
        if field is not None and field.name == passing.field and passing.items is None:
            return position if passing.type in ("", field.compared_as) else None
    return None


def is_in_key(fields: Sequence[Field | None], test: Test) -> bool:
    """Whether these key fields are enough to decide the test."""
    return all(_position_in(fields, passing) is not None for passing in sets_in(test))


@lru_cache(maxsize=1024)
def _column(row: FlatRow, name: str) -> FieldReader:
    return row.keys.naming_rows(row.columns([name]))


@lru_cache(maxsize=1024)
def _prepared_for_key(keys: KeyLayout, position: int) -> Prepared:
    fields, cuts = keys.fields[: position + 1], KeyCuts(keys.fields[position])
    return lambda passing: KeyTest(fields, keys.prefix, cuts.of(passing))


def prepare_filter(
    test: Test, row: FlatRow, keys: KeyLayout, fields: Sequence[Field | None], is_lenient: bool
) -> Prepared:
    """Prepare the filter of tests shaped like `test`, for rows whose keys have the layout `keys`.

    It reads `fields` from the keys, and any other field from the values. Each part of the test
    looks only at the rows that the parts before it left undecided.
    """
    if isinstance(test, ValueSet):
        if (position := _position_in(fields, test)) is not None:
            return _prepared_for_key(keys, position)
        return partial(ValueTest, row, partial(_column, row, test.field), is_lenient)
    parts = [
        (place, prepare_filter(part, row, keys, fields, is_lenient))
        for place, part in enumerate(test.parts)
    ]
    parts.sort(key=lambda part: not is_in_key(fields, test.parts[part[0]]))  # Keys are quicker.
    combine = _pass_all if test.needs_all else _pass_any
    return lambda bound: partial(combine, [make(bound.parts[place]) for place, make in parts])


def row_filter(test: Test, row: FlatRow, *, is_lenient: bool = False) -> Filter:
    """The filter of a test, for a name's own rows. It needs no values if the test `is_in_key`.

    It raises `EncodeError` if it must compare a naive time with an aware one, unless it is
    lenient, and then such a time is judged as None would be.
    """
    return prepare_filter(test, row, row.keys, row.keys.fields, is_lenient)(test)
