"""Columns of text, bytes and UUIDs. Offsets have 64 bits, so no column is too large to combine."""

from typing import Any
from uuid import UUID

import pyarrow as pa

from lexkey.arrow.column_type import Array, ColumnType, Misfit, is_binary, is_text
from lexkey.errors import brief


class Text(ColumnType):
    arrow, decoded, expected, kind = pa.large_string(), str, "text", "str"

    def _read(self, array: Array) -> list[Any] | None:
        return array.to_pylist() if is_text(array.type) else None


class Binary(ColumnType):
    decoded, expected = bytes, "binary data"

    def __init__(self, length: int = 0) -> None:
        self.length = length
        self.kind = "fixed" if length else "bytes"
        self.arrow = pa.binary(length) if length else pa.large_binary()

    def _read(self, array: Array) -> list[Any] | None:
        if not is_binary(array.type):
            return None
        values: list[Any] = array.to_pylist()
        if self.length and array.type != self.arrow:
            for value in values:
                if value is not None and len(value) != self.length:
                    raise Misfit(f"expected exactly {self.length} bytes, got {brief(value)}")
        return values


class Uuid(ColumnType):
    arrow, decoded, expected, kind = pa.uuid(), UUID, "UUIDs, as text or as 16 bytes", "uuid"

    def build(self, values: list[Any]) -> Array:
        storage = pa.array([value and value.bytes for value in values], self.arrow.storage_type)
        return pa.ExtensionArray.from_storage(self.arrow, storage)

    def _read(self, array: Array) -> list[Any] | None:
        if not (is_binary(array.type) or is_text(array.type)):
            return None
        return [None if value is None else _uuid(value) for value in array.to_pylist()]


def _uuid(value: str | bytes) -> UUID:
    try:
        return UUID(value) if isinstance(value, str) else UUID(bytes=value)
    except ValueError:
        raise Misfit(f"{brief(value)} is not a UUID") from None
