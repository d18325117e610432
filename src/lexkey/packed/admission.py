"""Takes Arrow arrays as a block's columns, where `put` would plainly store each value unchanged.

It explains no refusal. What it does not take goes through `put_many`, which decides.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Flag
from typing import Any, get_args

import msgspec
import numpy as np
import pyarrow as pa

from lexkey.arrow.column_type import Array, DataType, is_binary, is_text, plain
from lexkey.arrow.mapping import column_type
from lexkey.arrow.sources import Batch
from lexkey.catalog.resolver import Resolved
from lexkey.keys.field import Field
from lexkey.packed.column import AS_GIVEN, Column, column_of
from lexkey.packed.kernel import Assembled
from lexkey.packed.shape import Shape, Values
from lexkey.values.classes import classes_in, field_types, has_hook
from lexkey.values.codec import RAW_BYTES
from lexkey.values.description import Description

_RANGES = frozenset({"tz", "ge", "gt", "le", "lt"})
"""The constraints that hold for all of a column's values if they hold for its extremes."""


class NotPlain(Exception):
    """The rows must be put one by one."""


def _require(condition: object) -> None:
    if not condition:
        raise NotPlain


def _casts_exactly(given: DataType, wanted: DataType) -> bool:
    """Whether Arrow's checked cast accepts no more than `put_arrow` does, with the same result."""
    types = pa.types
    if types.is_timestamp(given) and types.is_timestamp(wanted):
        return bool(given.tz) == bool(wanted.tz)
    return bool(
        given in (wanted, pa.null())
        or (types.is_integer(given) and (types.is_integer(wanted) or wanted == pa.float64()))
        or (given, wanted) == (pa.float32(), pa.float64())
        or (is_text(given) and is_text(wanted))
        or (is_binary(given) and is_binary(wanted))
    )


def _joined(arrays: Sequence[Any], wanted: DataType) -> Array:
    wanted = getattr(wanted, "storage_type", wanted)
    _require(all(isinstance(array, pa.Array) for array in arrays))
    arrays = list(map(plain, arrays))
    _require(all(_casts_exactly(array.type, wanted) for array in arrays))
    cast = [array.cast(wanted) for array in arrays]
    return cast[0] if len(cast) == 1 else pa.concat_arrays(cast)


def _has_flag(annotation: Any) -> bool:
    """The description of a Flag is that of any integer."""
    if isinstance(annotation, type) and issubclass(annotation, Flag):
        return True
    return any(map(_has_flag, get_args(annotation)))


def _require_plain_class(cls: type) -> None:
    """The class must run none of the user's code, which might refuse or change any row."""
    is_known = issubclass(cls, msgspec.Struct) or hasattr(cls, "__dataclass_fields__")
    _require(is_known and not has_hook(cls) and not any(map(_has_flag, field_types(cls).values())))


def _telling_rows(description: Description, column: Column) -> Iterable[int]:
    """Some rows, such that all of the column's values are of the type if theirs are."""
    only = description.sole or description
    rows = np.arange(len(column.numbers)) if column.valid is None else column.valid.nonzero()[0]
    numbers = column.numbers if column.valid is None else column.numbers[rows]
    if only.values or (only.kind != "fixed" and not _RANGES.issuperset(only.constraints)):
        return list(rows[np.unique(numbers, return_index=True)[1]])
    if column.offsets is not None or not len(rows):
        return ()
    least, greatest = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    found = numbers == least, numbers == greatest, numbers != numbers  # The last finds a NaN.
    return [rows[flags.argmax()] for flags in found]


class _Admission:
    """Makes columns, and notes the rows that the handle must accept for all to be acceptable."""

    def __init__(self, shape: Shape, resolved: Resolved) -> None:
        self._shape, self._resolved, self._types = shape, resolved, resolved.codec.types
        self._telling = {0}

    def _column(self, description: Description, arrays: Sequence[Any], kind: str) -> Column:
        """Cells for a column of `kind`, which is `AS_GIVEN` only for raw bytes."""
        declared = column_type(description)
        _require(declared.kind and (kind or description == RAW_BYTES))
        array = _joined(arrays, declared.arrow)
        _require(declared.nullable or not array.null_count)
        column = column_of(declared.kind or AS_GIVEN, array)
        if kind == "str":
            column.strings.cast(pa.large_string())  # It raises unless they are UTF-8.
        self._telling.update(_telling_rows(description, column))
        return column

    def _members(self, types: Mapping[str, Description], batches: list[Batch]) -> Values:
        kinds = tuple((self._shape.member_kinds or {}).get(name, AS_GIVEN) for name in types)
        _require(kinds and all(kinds))
        columns = [
            self._column(types[name], [batch[name] for batch in batches], kind)
            for name, kind in zip(types, kinds, strict=True)
        ]
        return Values(tuple(types), kinds, columns)

    def values(self, batches: list[Batch]) -> Values:
        flat, kind = self._shape.layout.flat, self._shape.value_kind
        if flat.value_name is None:
            return self._members(self._types, batches)
        description = self._types[flat.value_name]
        arrays = [batch[flat.value_name] for batch in batches]
        if description.type != "object":
            _require(kind or flat.types[flat.value_name] == RAW_BYTES)
            return Values(None, (kind,), [self._column(description, arrays, kind)])
        _require(not (description.tag or description.optional))
        members = []
        for array in arrays:
            _require(isinstance(array, pa.StructArray) and not array.null_count)
            labels = [field.name for field in array.type]
            _require(sorted(labels) == sorted(description.members))
            members.append(dict(zip(labels, array.flatten(), strict=True)))
        return self._members(description.members, members)

    def key(self, field: Field, values: Values, batches: list[Batch]) -> Column:
        description = self._types[field.name]
        _require(column_type(description).kind == field.kind)
        if self._shape.layout.flat.value_name is None:
            column = values.columns[(values.members or ()).index(field.name)]
        else:
            column = self._column(description, [batch[field.name] for batch in batches], field.kind)
        if field.kind == "str" and not field.escaped:
            _require(0 not in column.data)
        return column

    def try_rows(self, keys: list[Column], values: Values) -> None:
        """Put the telling rows together, and have the handle's own types judge them."""
        declared, decode = self._resolved.keys, self._resolved.codec.decode
        row_keys = Assembled(self._shape.key_template, keys, len(keys[0].numbers))
        row_values = values.assembled()
        for row in self._telling:
            declared.packer.pack(declared.unpacker.unpack(row_keys[row]))
            decode(row_values[row])


def admit(shape: Shape, resolved: Resolved, batches: list[Batch]) -> tuple[list[Column], Values]:
    """The key columns and the values of some batches, in their order. Else raises `NotPlain`."""
    codec, admission = resolved.codec, _Admission(shape, resolved)
    _require(codec.completion(shape.layout) is None)
    for annotation in codec.annotations.values():
        _require(not _has_flag(annotation))
        for cls in classes_in(annotation):
            _require_plain_class(cls)
    try:
        values = admission.values(batches)
        keys = [admission.key(field, values, batches) for field in shape.key_fields]
        if shape.layout.flat.value_name is None and codec.annotations:
            _require_plain_class(type(codec.decode(values.assembled()[0])))
        admission.try_rows(keys, values)
    except (pa.ArrowException, OverflowError, ValueError):
        raise NotPlain from None
    return keys, values
