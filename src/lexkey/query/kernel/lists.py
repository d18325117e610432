"""Loops over the lists of a chunk."""

from typing import Any

from lexkey import compiled


def pair_up(keys: list[Any], values: list[Any]) -> list[tuple[Any, Any]]:
    """Each key with its value. The list of keys is used up."""
    if len(keys) != len(values):
        raise ValueError("there are not as many values as keys")
    for i in range(len(keys)):
        key, value = keys[i], values[i]
        pair = key, value
        if not compiled.may_join_a_cycle(key) and not compiled.may_join_a_cycle(value):
            compiled.untrack(pair)
        keys[i] = pair
    return keys


def chosen(items: list[bytes], mask: bytes) -> list[bytes]:
    """The items at which the mask is not 0."""
    return [items[i] for i in range(min(len(items), len(mask))) if mask[i]]
