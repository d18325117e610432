"""Columns for the types that have no one Arrow type, such as unions, `Any` and recursive ones."""

from collections.abc import Collection
from typing import Any

import msgspec
import pyarrow as pa

from lexkey.arrow.column_type import Array, ColumnType, Misfit, is_binary, is_text, plain
from lexkey.errors import brief

_NIL = b"\xc0"
_one_message = msgspec.msgpack.Decoder(msgspec.Raw).decode
_PLAIN_TYPES = {
    "bool": pa.types.is_boolean,
    "int": pa.types.is_integer,
    "float": lambda given: given in (pa.float32(), pa.float64()),
    "str": is_text,
    "bytes": is_binary,
}


class Nothing(ColumnType):
    arrow, decoded, expected, nullable = pa.null(), None, "only nulls", True

    @property
    def annotation(self) -> Any:
        return None

    def _read(self, array: Array) -> None:
        return None


class Messages(ColumnType):
    """Each value's stored MessagePack.

    The struct around it is a label that every library keeps, as it would not keep metadata. Without
    one, a column of messages could not be told from a column of `bytes` values.
    """

    arrow = pa.struct([("msgpack", pa.large_binary())])

    def __init__(self, alternatives: Collection[str]) -> None:
        """`alternatives` names the types that a value may have; a column of one is taken too."""
        self._plain = [name for name in _PLAIN_TYPES if {name, "any"} & set(alternatives)]
        self.expected = " or ".join([*self._plain, "struct<msgpack: binary>"])

    @property
    def annotation(self) -> Any:
        return msgspec.Raw

    def build(self, values: list[Any]) -> Array:
        messages = [None if value is None else bytes(value) for value in values]
        if self.nullable:
            messages = [None if message == _NIL else message for message in messages]
        data = pa.array(messages, pa.large_binary())
        return pa.StructArray.from_arrays([data], fields=list(self.arrow), mask=data.is_null())

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if any(_PLAIN_TYPES[name](given) for name in self._plain):
            values: list[Any] = array.to_pylist()
            return values
        if not pa.types.is_struct(given) or [field.name for field in given] != ["msgpack"]:
            return None
        data = plain(array.flatten()[0])
        if not is_binary(data.type):
            return None
        return [None if message is None else _checked(message) for message in data.to_pylist()]


def _checked(message: bytes) -> msgspec.Raw:
    try:
        return _one_message(message)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Misfit(f"{brief(message)} is not one MessagePack value: {error}") from None
