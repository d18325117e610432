"""Judges stored rows by a test, a chunk at a time, without building their records."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from lexkey.conditions.kernel import KeyTest, ValueTest
from lexkey.conditions.literals import type_of
from lexkey.conditions.value_sets import Junction, Test, ValueSet, key_cuts, sets_in
from lexkey.keys.field import Field
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.flat_row import Columns, FlatRow

Sieve = Callable[..., bytes]
"""Takes a mask and then some rows, and gives the mask of those among them that pass.

A mask has a byte for each row: 1 if it is chosen, and 0 if it is not.
"""


def without(mask: bytes, some: bytes) -> bytes:
    """The rows of `mask` that are not in `some`, which is a part of it."""
    return (int.from_bytes(mask) ^ int.from_bytes(some)).to_bytes(len(mask))


def sieve_of(test: Test, sieve_of_set: Callable[[ValueSet], Sieve]) -> Sieve:
    """Each part of the test looks only at the rows that the parts before it left undecided."""
    if isinstance(test, ValueSet):
        return sieve_of_set(test)
    parts = [sieve_of(part, sieve_of_set) for part in test.parts]

    def pass_all(mask: bytes, *rows: object) -> bytes:
        for part in parts:
            mask = part(mask, *rows)
        return mask

    def pass_any(mask: bytes, *rows: object) -> bytes:
        failing = mask
        for part in parts:
            failing = without(failing, part(failing, *rows))
        return without(mask, failing)

    return pass_all if test.needs_all else pass_any


def position_in(fields: Sequence[Field | None], passing: ValueSet) -> int | None:
    """Which of these key fields holds the values that the set is about, if any does."""
    for position, field in enumerate(fields):
        if field is not None and field.name == passing.field and passing.items is None:
            return position if passing.type in ("", type_of(field)) else None
    return None


def is_in_key(fields: Sequence[Field | None], test: Test) -> bool:
    """Whether these key fields are enough to decide the test."""
    return all(position_in(fields, passing) is not None for passing in sets_in(test))


def key_sieve(keys: KeyLayout, passing: ValueSet, position: int) -> Sieve:
    return KeyTest(
        keys.fields[: position + 1], keys.prefix, key_cuts(passing, keys.fields[position])
    )


@lru_cache(maxsize=1024)
def _column(row: FlatRow, name: str) -> Columns:
    return row.columns([name])


def row_sieve(test: Test, row: FlatRow, *, is_lenient: bool = False) -> Sieve:
    """For rows as their keys and their values, which are not looked at if the test `is_in_key`.

    It raises `EncodeError` if it must compare a naive time with an aware one, unless it is
    lenient, and then the comparison is as with None.
    """

    def sieve_of_set(passing: ValueSet) -> Sieve:
        name = passing.field
        if (position := position_in(row.keys.fields, passing)) is not None:
            return key_sieve(row.keys, passing, position)
        return ValueTest(passing, row, lambda values: _column(row, name)([], values)[0], is_lenient)

    if isinstance(test, Junction):  # Keys are quicker to judge.
        parts = sorted(test.parts, key=lambda part: not is_in_key(row.keys.fields, part))
        test = Junction(test.needs_all, tuple(parts))
    return sieve_of(test, sieve_of_set)
