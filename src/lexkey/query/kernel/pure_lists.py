"""Loops over the lists of a chunk, in plain Python."""

from itertools import compress
from typing import Any


def pair_up(keys: list[Any], values: list[Any]) -> list[tuple[Any, Any]]:
    """Each key with its value. The list of keys is used up."""
    return list(zip(keys, values, strict=True))


def chosen(items: list[bytes], mask: bytes) -> list[bytes]:
    """The items at which the mask is not 0."""
    return list(compress(items, mask))
