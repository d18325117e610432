"""Turns a chunk of stored rows into the items that a program sees."""

from collections.abc import Sequence
from typing import Any, Literal

from lexkey import compiled
from lexkey.catalog.records import Records
from lexkey.catalog.resolver import Resolved
from lexkey.conditions.literals import check_field
from lexkey.errors import DecodeError
from lexkey.query.kernel.filtering import Rows

Wanted = tuple[str, ...] | Literal["keys", "values"] | None
"""Tuples of some fields, or the rows' keys or values, or for None the scan's own items."""


def needs_values(resolved: Resolved, names: Sequence[str] | None) -> bool:
    """Whether these fields, or for None all, need more of a row than its key."""
    flat = resolved.layout.flat
    # A record has its key fields too, and there a Decimal or a time keeps its own spelling.
    return names is None or flat.value_name is None or flat.value_name in names


def _pair_up(keys: list[Any], values: list[Any]) -> list[tuple[Any, Any]]:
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
    """Gives what is wanted of some rows. It needs their values only if `with_values`."""

    def __init__(self, resolved: Resolved, wanted: Wanted) -> None:
        flat, codec, self._keys = resolved.layout.flat, resolved.codec, resolved.layout.keys
        self._unpack, self._decode = resolved.keys.unpacker.unpack_many, codec.decode_many
        self._gives_keys = wanted == "keys" or (wanted is None and not isinstance(codec, Records))
        self.with_values, self._columns = wanted != "keys", None
        if isinstance(wanted, tuple):
            self._columns = codec.columns(flat, tuple([check_field(flat, name) for name in wanted]))
            self.with_values = needs_values(resolved, wanted)

    def _read(self, keys: list[bytes], values: list[bytes]) -> list[Any]:
        if self._columns is not None:
            return list(zip(*self._columns(keys, values), strict=True))
        if not self._gives_keys:
            return self._decode(values)
        items = self._unpack(keys)
        return _pair_up(items, self._decode(values)) if self.with_values else items

    def __call__(self, rows: Rows) -> list[Any]:
        try:
            return self._read(rows[1], rows[2])
        except DecodeError:
            pass  # The same read fails again, with a clearer error.
        return self._keys.naming_rows(self._read)(rows[1], rows[2])
