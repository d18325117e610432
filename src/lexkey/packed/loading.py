"""Puts Arrow batches into a packed name column by column, with no object for each row.

It takes only columns whose values `put` would plainly store unchanged, and explains no refusal.
What it does not take goes through `put_many`, which decides.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Flag
from typing import Any, get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.buffers import Numbers, numbers_of
from lexkey.arrow.column_type import Array, DataType, is_binary, is_text, plain
from lexkey.arrow.export import Rows
from lexkey.arrow.ingest import ColumnBatch
from lexkey.arrow.mapping import column_type
from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.catalog.resolver import Resolved
from lexkey.keys.field import Field
from lexkey.packed.block import encode_block
from lexkey.packed.column import AS_GIVEN, Column, column_of
from lexkey.packed.folding import LARGEST_VALUE, WritablePackedRows, cuts, short_run
from lexkey.packed.kernel import Assembled
from lexkey.packed.shape import Shape, Values, shape_of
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
    """A Flag is described as any integer, so a column's extremes say nothing of its others."""
    if isinstance(annotation, type) and issubclass(annotation, Flag):
        return True
    return any(map(_has_flag, get_args(annotation)))


def _require_plain_class(cls: type) -> None:
    """The class must run none of the user's code, which might refuse or change any row."""
    is_known = issubclass(cls, msgspec.Struct) or hasattr(cls, "__dataclass_fields__")
    _require(is_known and not has_hook(cls) and not any(map(_has_flag, field_types(cls).values())))


def _telling_rows(description: Description, column: Column) -> Iterable[int]:
    """The *telling* rows of a column: if their values fit the type, then all of its values do."""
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

    def _members(self, types: Mapping[str, Description], batches: list[ColumnBatch]) -> Values:
        kinds = tuple((self._shape.member_kinds or {}).get(name, AS_GIVEN) for name in types)
        _require(kinds and all(kinds))
        columns = [
            self._column(types[name], [batch[name] for batch in batches], kind)
            for name, kind in zip(types, kinds, strict=True)
        ]
        return Values(tuple(types), kinds, columns)

    def values(self, batches: list[ColumnBatch]) -> Values:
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

    def key(self, field: Field, values: Values, batches: list[ColumnBatch]) -> Column:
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


def admit(
    shape: Shape, resolved: Resolved, batches: list[ColumnBatch]
) -> tuple[list[Column], Values]:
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


_MOST_IN_A_NUMBER = 9
"""The bytes of a number as MessagePack, which is close enough for times and key parts too."""


def _ranks(field: Field, column: Column) -> list[Numbers]:
    """Integers that sort as the field's parts do, the most significant first."""
    ranks = column.numbers
    if column.offsets is not None:
        order = numbers_of(pc.sort_indices(column.strings), np.int64)
        by_string = np.empty(len(order), np.min_scalar_type(len(order)))  # Short ones sort fastest.
        by_string[order] = np.arange(len(order))
        ranks = by_string[ranks]
    elif field.is_float:
        bits = ranks.view(np.int64)
        ranks = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    both = [ranks] if column.valid is None else [column.valid, ranks]
    return [~each for each in both] if field.descending else both


def _changes(ranks: list[Numbers]) -> Numbers:
    """For each sorted row but the last, whether the next one differs in these ranks."""
    return np.logical_or.reduce([each[1:] != each[:-1] for each in ranks])


def _lengths(column: Column) -> Numbers | int:
    return _MOST_IN_A_NUMBER if column.offsets is None else np.diff(column.offsets)[column.numbers]


class Load:
    """The rows of one commit, as columns in key order. Making one may raise `NotPlain`."""

    def __init__(
        self, shape: Shape, keys: list[Column], values: Values, on_conflict: str, longest_key: int
    ) -> None:
        self._shape = shape
        ranks = [_ranks(*each) for each in zip(shape.key_fields, keys, strict=True)]
        order = np.lexsort([each for field in ranks for each in field][::-1])
        is_distinct = _changes([each[order] for field in ranks for each in field])
        if not is_distinct.all():
            _require(on_conflict != "error")
            is_kept = [is_distinct, [True]] if on_conflict == "replace" else [[True], is_distinct]
            order = order[np.concatenate(is_kept)]
        self.positions, count = order, len(order)
        self.has_naive_times = "naive" in values.kinds
        ends = np.flatnonzero(_changes([each[order] for each in ranks[0]])) + 1
        self._partitions = np.concatenate([[0], ends if len(ranks) > 1 else ends[:0], [count]])
        self._keys = [column.rows(order) for column in keys]
        self._values = values._replace(columns=[column.rows(order) for column in values.columns])
        # An escape doubles a byte, and a part has at most a separator, a marker and an end.
        key_bytes = len(shape.rows.start) + sum(
            _lengths(column) * (1 + field.escaped) + 3
            for field, column in zip(shape.key_fields, self._keys, strict=True)
        )
        value_bytes = sum(_lengths(column) + 2 for column in self._values.columns)
        value_bytes += sum(len(name) + 1 for name in values.members or ())
        _require(np.max(key_bytes) <= longest_key and np.max(value_bytes) <= LARGEST_VALUE)
        self._total_bytes: Numbers = np.zeros(count + 1, np.int64)
        np.cumsum(np.broadcast_to(key_bytes + value_bytes, count), out=self._total_bytes[1:])
        self.keys = Assembled(shape.key_template, self._keys, count)

    def _pieces(self) -> Iterator[tuple[int, int]]:
        """The runs of rows that are worth a block of their own."""
        fewest, bounds = short_run(), self._partitions
        for place in np.flatnonzero(np.diff(bounds) >= fewest).tolist():
            rows = bounds[place : place + 2].tolist()
            for start, stop in cuts(self._shape, self.keys, self._total_bytes, *rows):
                if stop - start >= fewest:
                    yield start, stop

    def _block(self, start: int, stop: int) -> tuple[bytes, bytes] | None:
        keys, values = (
            [c.rows(slice(start, stop)) for c in each]
            for each in (self._keys, self._values.columns)
        )
        return encode_block(self._shape, keys, self._values._replace(columns=values))

    def put_blocks(self, view: View, layout: Layout) -> list[tuple[int, int]]:
        """Store the runs that no stored row lies among, and return them.

        `view` is `rows_of` the layout, which is the definition in the transaction.
        """
        blocks, runs = {}, []
        if isinstance(view, WritablePackedRows) and layout is self._shape.layout:
            for start, stop in self._pieces():
                is_vacant = view.is_vacant(self.keys[start], self.keys[stop - 1] + b"\0")
                if is_vacant and (block := self._block(start, stop)):
                    blocks[block[0]] = block[1]
                    runs.append((start, stop))
            view.put_blocks(blocks)
        return runs

    def rows(self, runs: Sequence[tuple[int, int]]) -> Rows:
        """The stored keys and values of these runs."""
        rows: Rows = ([], [])
        values = self._values.assembled()
        for start, stop in runs:
            rows[0].extend(self.keys[start:stop])
            rows[1].extend(values[start:stop])
        return rows


def load_of(
    resolved: Resolved, batches: list[ColumnBatch], on_conflict: str, longest_key: int
) -> Load | None:
    """None if the rows are few, or must be checked one by one."""
    shape = shape_of(resolved.layout)
    if sum(len(batch[shape.key_fields[0].name]) for batch in batches) < short_run():
        return None
    try:
        return Load(shape, *admit(shape, resolved, batches), on_conflict, longest_key)
    except NotPlain:
        return None
