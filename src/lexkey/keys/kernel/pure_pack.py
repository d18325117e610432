"""Tuples to keys, in plain Python."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lexkey.errors import EncodeError, brief, described
from lexkey.keys.field import Field, fields_text
from lexkey.keys.part_writer import write_part


def split_item(item: Any) -> tuple[Any, Any]:
    """The key and the value of a pair."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise EncodeError(f"expected a (key, value) pair, got {described(item)}")
    return item[0], item[1]


class Packer:
    """Writes the keys of `fields`, each after `prefix`."""

    def __init__(self, fields: Sequence[Field], prefix: bytes = b"") -> None:
        self._fields = tuple(fields)
        self._prefix = prefix

    def pack(self, key: Any) -> bytes:
        values = key if isinstance(key, tuple) else (key,)
        if len(values) != len(self._fields):
            raise EncodeError(
                f"expected a key of {len(self._fields)} fields {fields_text(self._fields)}, "
                f"got {len(values)}: {brief(key)}"
            )
        return self._prefix + b"\0".join(map(write_part, self._fields, values))

    def pack_many(self, keys: Iterable[Any]) -> list[bytes]:
        return [self.pack(key) for key in keys]

    def pack_rows(
        self, items: Iterable[Any], encode: Callable[[Any], bytes], raw: bool
    ) -> tuple[list[bytes], list[bytes]]:
        """Packed keys, and their encoded values. If `raw`, a `bytes` value is its own encoding."""
        keys, values = [], []
        for item in items:
            key, value = split_item(item)
            keys.append(self.pack(key))
            values.append(value if raw and type(value) is bytes else encode(value))
        return keys, values
