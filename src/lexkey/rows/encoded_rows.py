"""Turns what a user puts into rows and index entries, before the writer's lock is taken."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from lexkey.catalog.indexes import Entries
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.names import MARKER_KEY
from lexkey.catalog.records import Records, Values
from lexkey.catalog.resolver import Resolved
from lexkey.errors import EncodeError, UniqueViolationError, brief, described
from lexkey.rows.changes import OnConflict, PutRows
from lexkey.structures.sorted_rows import as_rows

# Few enough that a slice's decoded copies stay in the processor's cache while they are used.
_SLICE = 256


def check_on_conflict(choice: Any) -> None:
    if choice not in ("replace", "error", "ignore"):
        raise EncodeError(f"on_conflict is 'replace', 'error' or 'ignore', got {described(choice)}")


@contextmanager
def counted_from(first_row: int) -> Iterator[None]:
    """Makes the `row` of a refusal count the rows that came before these."""
    try:
        yield
    except (EncodeError, UniqueViolationError) as refusal:
        if refusal.row is not None:
            refusal.row += first_row
        raise


def key_refusal(layout: Layout, key: bytes, problem: str) -> UniqueViolationError:
    text, field = brief(layout.keys.unpacker.unpack(key)), layout.keys.fields[-1].name
    return UniqueViolationError(f"{layout.owner} {problem} with the key {text}", field=field)


def longest_field(layout: Layout, names: list[str], key: bytes, value: bytes) -> str:
    """Of these fields of a row, the one to blame for a key or value that is too long."""
    sizes = [len(str(part)) for [part] in layout.flat.columns(names)([key], [value])]
    return names[sizes.index(max(sizes))]


def _distinct(
    layout: Layout, keys: list[bytes], values: list[bytes], on_conflict: OnConflict
) -> Mapping[bytes, bytes]:
    if on_conflict == "replace" or len(keys) == 1:
        return as_rows(keys, values)
    rows = as_rows(keys[::-1], values[::-1])  # Of equal keys it keeps the last.
    if on_conflict == "error" and len(rows) < len(keys):
        seen = set()
        for row, key in enumerate(keys):
            if key in seen:
                refusal = key_refusal(layout, key, "was given two rows")
                refusal.row = row
                raise refusal
            seen.add(key)
    return rows


def encode_pairs(resolved: Resolved, items: Iterable[Any], on_conflict: OnConflict) -> PutRows:
    """The `(key, value)` pairs of a keyspace."""
    layout, codec = resolved.layout, resolved.codec
    assert isinstance(codec, Values)
    keys, values = resolved.keys.packer.pack_rows(items, codec.encode, codec.unchecked is bytes)
    rows = _distinct(layout, keys, values, on_conflict)
    if not layout.name and MARKER_KEY in rows:
        problem = f"the key {MARKER_KEY.hex()} is reserved: it marks a named store"
        raise EncodeError(problem, row=keys.index(MARKER_KEY))
    return PutRows(rows, on_conflict, codec, keys)


def encode_records(resolved: Resolved, items: Iterable[Any], on_conflict: OnConflict) -> PutRows:
    """The records of a table."""
    table, codec = resolved.layout, resolved.codec
    assert isinstance(table, TableLayout) and isinstance(codec, Records)
    row_keys: list[bytes] = []
    row_values: list[bytes] = []
    entries: list[Entries] = []
    # Records that lack a stored field cannot be indexed until the write has filled it in.
    is_indexed, rest = codec.completion(table) is None, iter(items)
    while True:
        try:
            stored, copies = codec.round_trip_many(islice(rest, _SLICE))
            try:
                keys = table.keys.packer.pack_many(map(table.key_values, copies))
            except EncodeError as error:
                error.args = (f"{table.owner}: {error}",)
                raise
        except EncodeError as error:
            error.row = None if error.row is None else error.row + len(row_keys)
            raise
        if is_indexed:
            try:
                for index in table.indexes.values():
                    entries.append(index.entries(keys, stored, copies))
            except EncodeError:
                is_indexed = False  # The record may yet be replaced, or the index dropped.
        row_keys += keys
        row_values += stored
        if len(keys) < _SLICE:
            break
    encoded = PutRows(
        _distinct(table, row_keys, row_values, on_conflict), on_conflict, codec, row_keys
    )
    if is_indexed and len(encoded.rows) == len(row_keys):
        if len(entries) > (count := len(table.indexes)):
            entries = [_joined(entries[number::count]) for number in range(count)]
        encoded.indexed_for, encoded.entries = table, entries
    return encoded


def _joined(slices: list[Entries]) -> Entries:
    keys: list[bytes] = []
    values: list[bytes] = []
    for some_keys, some_values in slices:
        keys += some_keys
        values += some_values
    return keys, values
