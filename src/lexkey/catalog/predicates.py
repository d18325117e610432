"""Conditions as data, and their evaluation on stored rows."""

from typing import Any

import msgspec

from lexkey.catalog.flat_row import FlatRow


class StoredCondition(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A condition whose fields and values have been checked against a flat row."""


def bind(condition: Any, row: FlatRow) -> StoredCondition:
    """Check a user's condition. Equal conditions give equal results, in any process."""
    raise NotImplementedError


def fields_of(condition: StoredCondition) -> set[str]:
    raise NotImplementedError


def renamed(condition: StoredCondition, names: dict[str, str]) -> StoredCondition:
    """The same condition, on fields that have been given these new names."""
    raise NotImplementedError


class Predicate:
    """Raises a lexkey error if the condition, which may be damaged, does not fit the row."""

    def __init__(self, condition: StoredCondition, row: FlatRow) -> None:
        raise NotImplementedError

    def __call__(self, keys: list[bytes], values: list[bytes]) -> list[bool]:
        """Whether each of these stored rows matches."""
        raise NotImplementedError

    def __str__(self) -> str:
        raise NotImplementedError
