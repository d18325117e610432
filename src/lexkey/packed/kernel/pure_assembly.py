"""Columns to the stored keys or values that they were taken from, in plain Python."""

import struct
from collections.abc import Sequence
from typing import Any, overload

import msgspec

from lexkey.keys.field import Field
from lexkey.keys.parts import write_part

Cells = tuple[Any, Any, Any, Any]
"""The buffers of a column, of which all but the first may be None:

- a 64-bit number for each row: its `Kind.cell`, or where that is bytes, the place of those bytes
  among the column's distinct strings;
- a byte for each row, which is 0 for a null;
- the 64-bit offsets of the distinct strings, one more than there are strings;
- their data.
"""


def write_cell(field: Field, cell: Any, is_key: bool) -> bytes:
    """A cell as a key's part or as a MessagePack item. `ValueError` if the field has no such."""
    try:
        value = cell if cell is None else field.traits.from_cell(cell)
    except (ArithmeticError, KeyError):
        raise ValueError(f"a cell is outside the range of {field.type_text}") from None
    return write_part(field, value) if is_key else msgspec.msgpack.encode(value)


class Template:
    """How a row is put together: for each column, its head and then its cell.

    Cells are key parts if `is_key`, and else MessagePack. Under a field of None they are as given.
    """

    def __init__(self, heads: Sequence[bytes], fields: Sequence[Field | None], is_key: bool):
        self.columns = list(zip(heads, fields, strict=True))
        self.is_key = is_key


class Assembled(Sequence[bytes]):
    """A sequence of `count` rows, each put together when it is asked for.

    Making one, or asking for a row, raises `ValueError` if the buffers do not hold such rows.
    """

    def __init__(self, template: Template, columns: Sequence[Cells], count: int) -> None:
        self._is_key = template.is_key
        self._columns = list(zip(template.columns, columns, strict=True))
        self._count = count
        for (_, field), cells in self._columns:
            takes_numbers = field is not None and (field.traits.cell_type or field.kind == "bool")
            if bool(takes_numbers) != (cells[2] is None):
                raise ValueError("a column lacks some of its cells")

    def __len__(self) -> int:
        return self._count

    def _write(self, field: Field | None, cells: Cells, row: int) -> bytes:
        numbers, valid, offsets, data = cells
        cell = None
        if valid is None or valid[row]:
            number_type = field.traits.wide_cell_type if field else "q"
            [cell] = struct.unpack_from(number_type, numbers, 8 * row)
            if offsets is not None:
                [place] = struct.unpack_from("Q", numbers, 8 * row)
                if place >= len(offsets) - 1:
                    raise ValueError("a cell is past the end of its column's strings")
                cell = bytes(memoryview(data)[offsets[place] : offsets[place + 1]])
        if field is not None:
            return write_cell(field, cell, self._is_key)
        if not isinstance(cell, bytes):
            raise ValueError("a cell that is kept as it was given is missing")
        return cell

    @overload
    def __getitem__(self, place: int) -> bytes: ...
    @overload
    def __getitem__(self, place: slice) -> list[bytes]: ...
    def __getitem__(self, place: int | slice) -> bytes | list[bytes]:
        rows = range(self._count)[place]
        if isinstance(rows, range):
            return [self[row] for row in rows]
        return b"".join(
            head + self._write(field, cells, rows) for (head, field), cells in self._columns
        )
