"""Tuples to keys, in plain Python."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lexkey.errors import EncodeError, brief, described
from lexkey.keys.annotations import Enumerations
from lexkey.keys.field import Field, fields_text
from lexkey.keys.parts import write_part


def split_item(item: Any) -> tuple[Any, Any]:
    """The key and the value of a pair."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise EncodeError(f"expected a (key, value) pair, got {described(item)}")
    return item[0], item[1]


class Packer:
    """Writes the keys of `fields`, each after `prefix`. A refusal in a batch gives its `row`."""

    def __init__(
        self, fields: Sequence[Field], prefix: bytes = b"", enumerations: Enumerations | None = None
    ) -> None:
        self._fields = tuple(fields)
        self._prefix = prefix
        self._declared = [(enumerations or {}).get(field.name) for field in self._fields]

    def pack(self, key: Any) -> bytes:
        values = key if isinstance(key, tuple) else (key,)
        if len(values) != len(self._fields):
            raise EncodeError(
                f"expected a key of {len(self._fields)} fields {fields_text(self._fields)}, "
                f"got {len(values)}: {brief(key)}"
            )
        return self.pack_leading(values)

    def pack_leading(self, values: tuple[Any, ...]) -> bytes:
        """The start of a key: the parts of as many fields as there are values."""
        if len(values) > len(self._fields):
            raise EncodeError(
                f"the selection gives {len(values)} values, {brief(values)}, "
                f"for the {len(self._fields)} fields {fields_text(self._fields)}"
            )
        return self._prefix + b"\0".join(map(write_part, self._fields, values, self._declared))

    def pack_many(self, keys: Iterable[Any]) -> list[bytes]:
        packed: list[bytes] = []
        for key in keys:
            try:
                packed.append(self.pack(key))
            except EncodeError as error:
                error.row = len(packed)
                raise
        return packed

    def pack_rows(
        self, items: Iterable[Any], encode: Callable[[Any], bytes], raw: bool
    ) -> tuple[list[bytes], list[bytes]]:
        """Packed keys, and their encoded values. If `raw`, a `bytes` value is its own encoding."""
        keys: list[bytes] = []
        values: list[bytes] = []
        for item in items:
            try:
                key, value = split_item(item)
                keys.append(self.pack(key))
                values.append(value if raw and type(value) is bytes else encode(value))
            except EncodeError as error:
                error.row = len(values)
                raise
        return keys, values
