"""Turns what a user puts into rows and index entries, before the writer's lock is taken."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from lexkey.backends.contract import CATALOG
from lexkey.catalog.indexes import Entries
from lexkey.catalog.layouts import TableLayout
from lexkey.catalog.resolver import Resolved
from lexkey.errors import EncodeError
from lexkey.rows.changes import OnConflict, PutRows
from lexkey.rows.kernel.putting import mapping_of
from lexkey.rows.refusals import key_refusal

# Few enough that a slice's decoded copies stay in the processor's cache while they are used.
_SLICE = 256


class RowEncoder:
    """What encoding needs under one definition. It never changes, so threads can share it."""

    def __init__(self, resolved: Any) -> None:
        self._layout = layout = resolved.layout
        self._codec = codec = resolved.codec
        self._is_table = isinstance(layout, TableLayout)
        if self._is_table:
            self._encode, self._pack = codec.round_trip_many, layout.keys.packer.pack_many
            self._key_values = layout.key_values
            self._indexers = [index.entries for index in layout.indexes.values()]
            # Records that lack a stored field cannot be indexed until the write has filled it in.
            self._can_index = codec.completion(layout) is None
        else:
            self._encode, self._pack = codec.encode, resolved.keys.packer.pack_rows
            self._is_raw = codec.unchecked is bytes

    def _distinct(
        self, keys: list[bytes], values: list[bytes], on_conflict: OnConflict
    ) -> Mapping[bytes, bytes]:
        if len(keys) == 1 or on_conflict == "replace":
            return mapping_of(keys, values)
        # A mapping keeps the last of equal keys, so the rows are reversed to keep the first.
        rows = mapping_of(keys[::-1], values[::-1])
        if on_conflict == "error" and len(rows) < len(keys):
            seen = set()
            for row, key in enumerate(keys):
                if key in seen:
                    refusal = key_refusal(self._layout, key, "was given two rows")
                    refusal.row = row
                    raise refusal
                seen.add(key)
        return rows

    def _pairs(self, items: Iterable[Any], on_conflict: OnConflict) -> PutRows:
        keys, values = self._pack(items, self._encode, self._is_raw)
        rows = self._distinct(keys, values, on_conflict)
        if not self._layout.name and keys and min(keys) < b"\1":
            for row, key in enumerate(keys):
                if key.startswith(CATALOG):
                    problem = f"the key {key[:100].hex()} is reserved: it marks a named store"
                    raise EncodeError(problem, row=row)
        return PutRows(rows, on_conflict, self._codec, keys)

    def _slice(self, records: Iterable[Any], first_row: int) -> tuple[Any, Any, Any]:
        """The keys and values of some records, and their entries unless an index refuses one."""
        values = None
        try:
            values, copies = self._encode(records)
            keys = self._pack([self._key_values(copy) for copy in copies])
        except EncodeError as error:
            if values is not None:
                error.args = (f"{self._layout.owner}: {error}",)
            error.row = None if error.row is None else error.row + first_row
            raise
        if not self._can_index:
            return keys, values, None
        try:
            return keys, values, [indexer(keys, values, copies) for indexer in self._indexers]
        except EncodeError:
            # The write decides: a later record may replace this one, or the index may be dropped.
            return keys, values, None

    def _records(self, items: Iterable[Any], on_conflict: OnConflict) -> PutRows:
        is_short = type(items) is tuple and len(items) < _SLICE  # Such as a single put.
        rest = iter(items)
        keys, values, entries = self._slice(items if is_short else islice(rest, _SLICE), 0)
        count = len(keys)
        while count == _SLICE:
            more_keys, more_values, more_entries = self._slice(islice(rest, _SLICE), len(keys))
            count = len(more_keys)
            keys += more_keys
            values += more_values
            entries = _extended(entries, more_entries)
        rows = self._distinct(keys, values, on_conflict)
        if entries is None or len(rows) < len(keys):
            return PutRows(rows, on_conflict, self._codec, keys)
        return PutRows(rows, on_conflict, self._codec, keys, self._layout, entries)


def _extended(entries: list[Entries] | None, more: list[Entries] | None) -> list[Entries] | None:
    if entries is None or more is None:
        return None
    for (keys, values), (more_keys, more_values) in zip(entries, more, strict=True):
        keys.extend(more_keys)
        values.extend(more_values)
    return entries


def encode(resolved: Resolved, items: Iterable[Any], on_conflict: OnConflict) -> PutRows:
    """The records of a table, or the `(key, value)` pairs of a keyspace, as rows."""
    encoder: RowEncoder = resolved.encoder
    if encoder is None:
        encoder = resolved.encoder = RowEncoder(resolved)
    if encoder._is_table:
        return encoder._records(items, on_conflict)
    return encoder._pairs(items, on_conflict)
