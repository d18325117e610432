"""Turns a chunk of stored rows into the items that a program sees."""

from collections.abc import Callable
from typing import Any

from lexkey import compiled
from lexkey.errors import DecodeError
from lexkey.keys.key_layout import KeyLayout
from lexkey.query.kernel.filtering import Rows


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


class Decoder:
    """Calls `read` on the rows' keys and values, which it needs only if `with_values`."""

    def __init__(
        self,
        keys: KeyLayout,
        read: Callable[[list[bytes], list[bytes]], list[Any]],
        with_values: bool,
    ) -> None:
        self._read, self._read_naming, self.with_values = read, keys.naming_rows(read), with_values

    def __call__(self, rows: Rows) -> list[Any]:
        try:
            return self._read(rows[1], rows[2])
        except DecodeError:
            pass  # The same read fails again, with a clearer error.
        return self._read_naming(rows[1], rows[2])
