"""Turns records into rows and index entries, before the writer's lock is taken."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from lexkey.catalog.layouts import TableLayout
from lexkey.catalog.records import Records
from lexkey.errors import EncodeError
from lexkey.structures.sorted_rows import as_rows

# Few enough that a slice's decoded copies stay in the processor's cache while they are used.
_SLICE = 256


class EncodedRows:
    """The last of equal keys wins."""

    def __init__(self, table: TableLayout, codec: Records, records: Iterable[Any]) -> None:
        row_keys: list[bytes] = []
        row_values: list[bytes] = []
        entries: list[tuple[list[bytes], list[bytes]]] = [([], []) for _ in table.indexes]
        is_indexed, rest = True, iter(records)
        while True:
            stored, copies = codec.round_trip_many(islice(rest, _SLICE))
            try:
                keys = table.keys.packer.pack_many(map(table.key_values, copies))
            except EncodeError as error:
                raise EncodeError(f"{table.owner}: {error}") from None
            row_keys += keys
            row_values += stored
            try:
                for index, columns in zip(table.indexes.values(), entries, strict=True):
                    entry_keys, entry_values = index.entries(keys, copies)
                    columns[0].extend(entry_keys)
                    columns[1].extend(entry_values)
            except EncodeError:
                is_indexed = False  # The record may yet be replaced, or the index dropped.
            if len(keys) < _SLICE:
                break
        self.rows = as_rows(row_keys, row_values)
        self._indexed_for = table if is_indexed and len(self.rows) == len(row_keys) else None
        self._entries = [as_rows(*columns) for columns in entries] if self._indexed_for else []

    def entries(self, table: TableLayout) -> list[Mapping[bytes, bytes]]:
        """Each index's entries. Rows that clash on a unique value give one between them."""
        if table is self._indexed_for:
            return self._entries
        records = table.indexed.decode_many(list(self.rows.values()))
        return [as_rows(*index.entries(self.rows, records)) for index in table.indexes.values()]
