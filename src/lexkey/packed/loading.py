"""Puts Arrow batches into a packed name column by column, with no object for each row."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from lexkey.arrow.buffers import Numbers, numbers_of
from lexkey.arrow.sources import Batch
from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.catalog.resolver import Resolved
from lexkey.keys.field import Field
from lexkey.packed.admission import NotPlain, admit
from lexkey.packed.block import Rows, encode_block
from lexkey.packed.column import Column
from lexkey.packed.folding import LARGEST_VALUE, WritablePackedRows, cuts, short_run
from lexkey.packed.kernel import Assembled
from lexkey.packed.shape import Shape, Values, shape_of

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
            if on_conflict == "error":
                raise NotPlain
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
        if np.max(key_bytes) > longest_key or np.max(value_bytes) > LARGEST_VALUE:
            raise NotPlain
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
    resolved: Resolved, batches: list[Batch], on_conflict: str, longest_key: int
) -> Load | None:
    """None if the rows are few, or must be checked one by one."""
    shape = shape_of(resolved.layout)
    if sum(len(batch[shape.key_fields[0].name]) for batch in batches) < short_run():
        return None
    try:
        return Load(shape, *admit(shape, resolved, batches), on_conflict, longest_key)
    except NotPlain:
        return None
