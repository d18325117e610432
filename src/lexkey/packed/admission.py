"""Takes Arrow arrays as a block's columns, where `put` would plainly store each value unchanged.

Nothing here explains a refusal. What it does not take goes through `put_many`, which decides.
"""

from collections.abc import Sequence
from enum import Flag
from typing import Any, get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.column_type import Array, DataType, is_binary, is_text, plain
from lexkey.arrow.mapping import column_type
from lexkey.arrow.sources import Batch
from lexkey.catalog.resolver import Resolved
from lexkey.errors import DecodeError
from lexkey.keys.field import Field
from lexkey.packed.column import AS_GIVEN, Column, column_of
from lexkey.packed.kernel import Assembled, Template
from lexkey.packed.shape import Shape, Values
from lexkey.values.classes import classes_in, field_types, has_hook
from lexkey.values.codec import RAW_BYTES
from lexkey.values.description import NONE, Description, describe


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


def _require_constraints(description: Description, array: Array) -> None:
    [only] = [each for each in description.alternatives if each != NONE]
    limits = {"tz", "ge", "le"} | ({"min_length", "max_length"} if only.kind == "fixed" else set())
    _require(limits.issuperset(only.constraints))
    if only.values:
        _require(set(only.values).issuperset(pc.unique(array).drop_null().to_pylist()))
    if (only.ge, only.le) != (None, None) and array.null_count < len(array):
        _require(not pa.types.is_floating(array.type))
        numbers = array.view(pa.int64()) if pa.types.is_temporal(array.type) else array
        least, most = (each.as_py() for each in pc.min_max(numbers).values())
        _require((only.ge is None or only.ge <= least) and (only.le is None or most <= only.le))


def _require_writable(field: Field, column: Column, is_key: bool) -> None:
    """Every string must be a cell of the field. So must the extreme numbers, and any NaN."""
    if column.offsets is None:
        samples = column.rows(np.array([column.numbers.argmin(), column.numbers.argmax()]))
        # A null's number is zero, which every kind holds.
        samples = Column(samples.numbers)
    elif field.kind == "str":
        column.strings.cast(pa.large_string())
        _require(not is_key or field.escaped or 0 not in column.data)
        return
    else:
        return
    try:
        Assembled(Template([b""], [field], is_key), [samples], 2)[:]
    except ValueError:
        raise NotPlain from None


def _column(description: Description, arrays: Sequence[Any], kind: str) -> Column:
    """Cells for a column of `kind`, which is `AS_GIVEN` only for raw bytes."""
    declared = column_type(description)
    _require(declared.kind and (kind or description == RAW_BYTES))
    array = _joined(arrays, declared.arrow)
    _require(declared.nullable or not array.null_count)
    _require(not any(each.type == "decimal" for each in description.alternatives))
    _require_constraints(description, array)
    return column_of(declared.kind or AS_GIVEN, array)


def _has_flag(annotation: Any) -> bool:
    """The description of a Flag is that of any integer."""
    if isinstance(annotation, type) and issubclass(annotation, Flag):
        return True
    return any(map(_has_flag, get_args(annotation)))


def _require_plain_class(cls: type) -> None:
    is_known = issubclass(cls, msgspec.Struct) or hasattr(cls, "__dataclass_fields__")
    _require(is_known and not has_hook(cls) and not any(map(_has_flag, field_types(cls).values())))


def _members(shape: Shape, types: dict[str, Description], batches: list[Batch]) -> Values:
    kinds = tuple((shape.member_kinds or {}).get(name, AS_GIVEN) for name in types)
    _require(kinds and all(kinds))
    columns = [
        _column(types[name], [batch[name] for batch in batches], kind)
        for name, kind in zip(types, kinds, strict=True)
    ]
    return Values(tuple(types), kinds, columns)


def _values(shape: Shape, resolved: Resolved, batches: list[Batch]) -> Values:
    name, types = shape.layout.flat.value_name, dict(resolved.codec.types)
    if name is None:
        return _members(shape, types, batches)
    description, arrays = types[name], [batch[name] for batch in batches]
    if description.type != "object":
        _require(shape.value_kind or shape.layout.flat.types[name] == RAW_BYTES)
        return Values(None, (shape.value_kind,), [_column(description, arrays, shape.value_kind)])
    _require(not (description.tag or description.optional))
    members = []
    for array in arrays:
        _require(isinstance(array, pa.StructArray) and not array.null_count)
        labels = [field.name for field in array.type]
        _require(sorted(labels) == sorted(description.members))
        members.append(dict(zip(labels, array.flatten(), strict=True)))
    return _members(shape, description.members, members)


def _admitted(
    shape: Shape, resolved: Resolved, batches: list[Batch]
) -> tuple[list[Column], Values]:
    codec, is_table = resolved.codec, shape.layout.flat.value_name is None
    _require(codec.completion(shape.layout) is None)
    for annotation in codec.annotations.values():
        _require(not _has_flag(annotation))
        for cls in classes_in(annotation):
            _require_plain_class(cls)
    values = _values(shape, resolved, batches)
    for kind, column, name in zip(
        values.kinds, values.columns, values.members or [""], strict=True
    ):
        if kind:
            _require_writable(Field(name, kind), column, False)
    if is_table and codec.annotations:
        _require_plain_class(type(codec.decode(values.assembled()[0])))
    keys = []
    for field in shape.key_fields:
        own = codec.annotations.get(field.name)
        description = codec.types[field.name] if own is None else describe(own)
        _require(column_type(description).kind == field.kind)
        if is_table:
            keys.append(values.columns[(values.members or ()).index(field.name)])
        else:
            keys.append(_column(description, [batch[field.name] for batch in batches], field.kind))
        _require_writable(field, keys[-1], True)
    return keys, values


def admit(shape: Shape, resolved: Resolved, batches: list[Batch]) -> tuple[list[Column], Values]:
    """The key columns and the values of some batches, in their order. Else raises `NotPlain`."""
    try:
        return _admitted(shape, resolved, batches)
    except (pa.ArrowException, OverflowError, DecodeError):
        raise NotPlain from None
