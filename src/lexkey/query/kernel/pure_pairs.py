"""Pairs keys with values, in plain Python."""

from typing import Any


def pair_up(keys: list[Any], values: list[Any]) -> list[tuple[Any, Any]]:
    """Each key with its value. The list of keys is used up."""
    return list(zip(keys, values, strict=True))
