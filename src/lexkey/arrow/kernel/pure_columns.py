"""Stored keys and MessagePack scalars to the buffers of Arrow columns, in plain Python."""

import math
from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import msgspec

from lexkey.keys.field import Field
from lexkey.keys.kernel.pure_unpack import Unpacker
from lexkey.keys.parts import read_body
from lexkey.values.map_class import Member, map_class

Buffers = tuple[bytes | None, ...]
"""A column as Arrow lays it out: a validity bitmap if it has nulls, 64-bit offsets if its width
varies, and the data, which is each value's `Kind.cell`. A null's data is zero.

An enum's column is that of its values, whichever members the field lists."""

# A naive datetime is the TypeError, and a number that its column cannot hold the OverflowError.
_UNFIT = (msgspec.MsgspecError, TypeError, ValueError, OverflowError, RecursionError)


def total_size(strings: list[bytes]) -> int:
    return sum(map(len, strings))


def _bitmap(flags: list[bool]) -> bytes:
    digits = "".join("1" if flag else "0" for flag in reversed(flags))
    return int(digits or "0", 2).to_bytes((len(flags) + 7) // 8, "little")


def _buffers(field: Field, values: Sequence[Any]) -> Buffers:
    present = [value is not None for value in values]
    validity = None if all(present) else _bitmap(present)
    if field.kind == "bool":
        return validity, _bitmap([bool(value) for value in values])
    kind = field.traits
    blank = 0 if kind.cell_type else bytes(field.width)
    data: list[Any] = [blank if value is None else kind.cell(value) for value in values]
    if kind.cell_type:
        numbers = array(kind.cell_type, data)
        if field.kind == "f32" and sum(map(math.isinf, numbers)) > sum(map(math.isinf, data)):
            raise OverflowError
        return validity, numbers.tobytes()
    if field.width:
        return validity, b"".join(data)
    return validity, array("q", accumulate(map(len, data), initial=0)).tobytes(), b"".join(data)


def _cell_data(field: Field, value: Any) -> bytes:
    kind = field.traits
    cell = kind.cell(value)
    return array(kind.cell_type, [cell]).tobytes() if kind.cell_type else bytes(cell)


def key_cell(field: Field, body: bytes) -> bytes | None:
    """For the compiled twin: the column data of a part's body, or None if it is malformed."""
    try:
        return _cell_data(field, read_body(field, body))
    except ValueError:
        return None


def value_cell(field: Field, message: bytes) -> bytes | None:
    """For the compiled twin: the column data of a message other than nil, or None if it misfits."""
    try:
        return _cell_data(field, msgspec.msgpack.decode(message, type=field.traits.annotation))
    except _UNFIT:
        return None


class KeyColumns:
    """Reads the keys of `fields`, each after `prefix`. Anything else is a `DecodeError`."""

    def __init__(self, fields: Sequence[Field], prefix: bytes = b"") -> None:
        self._fields = tuple(field.plain for field in fields)
        self._unpacker = Unpacker(self._fields, prefix)

    def read(self, keys: list[bytes]) -> list[Buffers]:
        """A column for each field."""
        rows = self._unpacker.unpack_many(keys)
        return [
            _buffers(field, [row[place] for row in rows])
            for place, field in enumerate(self._fields)
        ]


class ValueColumns:
    """Reads MessagePack maps for the entries that `fields` name, and skips their other entries.

    `defaults` has, for each field, None or the message that stands in where a map lacks it.
    Without `defaults`, there is one field and each message is a bare value of it.
    """

    def __init__(
        self, fields: Sequence[Field], defaults: Sequence[bytes | None] | None = None
    ) -> None:
        self._fields = fields = tuple(field.plain for field in fields)
        self._defaults = defaults
        if defaults is None:
            [field] = fields
            self._decode = msgspec.msgpack.Decoder(field.annotation).decode
            return
        row = map_class(
            Member(f"field_{place}", field.name, field.annotation, lambda: ...)
            for place, (field, _) in enumerate(zip(fields, defaults, strict=True))
        )
        self._decode = msgspec.msgpack.Decoder(row).decode

    def _columns(self, values: list[bytes]) -> list[list[Any]]:
        rows = list(map(self._decode, values))
        if self._defaults is None:
            return [rows]
        columns = []
        for place, (field, default) in enumerate(zip(self._fields, self._defaults, strict=True)):
            column = [getattr(row, f"field_{place}") for row in rows]
            if any(value is ... for value in column):
                filler = msgspec.msgpack.decode(default or b"", type=field.annotation)
                column = [filler if value is ... else value for value in column]
            columns.append(column)
        return columns

    def read(self, values: list[bytes]) -> list[Buffers] | None:
        """A column for each field; None if a message is malformed or a value misfits its column."""
        try:
            return list(map(_buffers, self._fields, self._columns(values)))
        except _UNFIT:
            return None
