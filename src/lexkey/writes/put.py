"""Puts and deletes a table's rows together with their index entries."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from lexkey.catalog.layouts import IndexLayout, TableLayout
from lexkey.errors import EncodeError, UniqueViolationError, brief
from lexkey.structures.sorted_rows import SortedRows, as_rows
from lexkey.transactions.transaction import Transaction
from lexkey.writes.encoded_rows import EncodedRows

# From this many keys, one seek to rule them all out is worth trying before a lookup of each.
_BULK = 64


def _existing(transaction: Transaction, keys: Collection[bytes]) -> dict[bytes, bytes]:
    """Those of the keys that are stored, with their values."""
    if len(keys) >= _BULK:
        ends = (keys.columns[0][0], keys.columns[0][-1]) if type(keys) is SortedRows else keys
        found, _, _ = transaction.read(min(ends), max(ends) + b"\0", False, 1, False)
        if not found:
            return {}
    pairs = zip(keys, transaction.get_many(list(keys)), strict=True)
    return {key: value for key, value in pairs if value is not None}


def _owned_entries(
    transaction: Transaction, index: IndexLayout, keys: Iterable[bytes], records: Sequence[Any]
) -> dict[bytes, bytes]:
    """The entries that these stored rows have."""
    if not index.definition.building:
        return dict(zip(*index.entries(keys, records), strict=True))
    # The build has yet to find out whether the rows fit the index, and whether they are unique.
    wanted: list[tuple[bytes, bytes]] = []
    for key, record in zip(keys, records, strict=True):
        try:
            wanted.append(index.entry_of(key, record))
        except EncodeError:
            continue
    stored = _existing(transaction, {key for key, _ in wanted})
    return {key: value for key, value in wanted if stored.get(key) == value}


def _refuse_duplicate(index: IndexLayout, entry_key: bytes) -> NoReturn:
    values = index.keys.unpacker.unpack(entry_key)
    pairs = zip(index.definition.fields, values, strict=True)
    text = ", ".join(f"{field.name}={brief(value)}" for field, value in pairs)
    raise UniqueViolationError(f"{index.owner} is unique, and another row has {text}")


def _refuse_clash(index: IndexLayout, keys: Iterable[bytes], records: list[Any]) -> None:
    """Raise if two of these rows have one unique value."""
    seen = set()
    for entry_key in index.entries(keys, records)[0]:
        if entry_key in seen:
            _refuse_duplicate(index, entry_key)
        seen.add(entry_key)


def _refuse_taken(
    transaction: Transaction,
    index: IndexLayout,
    entries: Mapping[bytes, bytes],
    replaced: dict[bytes, bytes],
) -> None:
    """Raise if a stored row has one of these unique values, and is not being `replaced`."""
    if index.definition.unique:
        for key, holder in _existing(transaction, entries).items():
            if holder != entries[key] and key not in replaced:
                _refuse_duplicate(index, key)


def index_rows(
    transaction: Transaction, index: IndexLayout, keys: list[bytes], records: list[Any]
) -> None:
    """Give stored rows their entries, which some of them may have already."""
    entries = as_rows(*index.entries(keys, records))
    if len(entries) < len(keys):
        _refuse_clash(index, keys, records)
    _refuse_taken(transaction, index, entries, {})
    transaction.put_many(entries, index.owner)


def put_rows(
    transaction: Transaction, table: TableLayout, encoded: EncodedRows, *, overwrite: bool
) -> None:
    rows = encoded.rows
    old = _existing(transaction, rows) if table.indexes or not overwrite else {}
    if old and not overwrite:
        key = table.keys.unpacker.unpack(next(iter(old)))
        raise UniqueViolationError(f"{table.owner} already has a row with the key {brief(key)}")
    old_records = table.indexed.decode_many(list(old.values()))
    # Every read comes first: one after a write would have to sort what has been written.
    writes = [(rows, table.owner)]
    stale: list[bytes] = []
    for index, entries in zip(table.indexes.values(), encoded.entries(table), strict=True):
        if len(entries) < len(rows):
            _refuse_clash(index, rows, table.indexed.decode_many(list(rows.values())))
        replaced = _owned_entries(transaction, index, old, old_records) if old else {}
        if replaced:
            stale += replaced.keys() - set(entries)
            entries = {key: value for key, value in entries.items() if replaced.get(key) != value}
        _refuse_taken(transaction, index, entries, replaced)
        writes.append((entries, index.owner))
    if stale:
        transaction.delete_many(stale)
    for pairs, owner in writes:
        transaction.put_many(pairs, owner)


def unindex_rows(
    transaction: Transaction,
    table: TableLayout,
    indexes: Collection[IndexLayout],
    keys: list[bytes],
    values: list[bytes],
) -> None:
    """Delete the entries that these stored rows have in `indexes`."""
    records = table.indexed.decode_many(values) if indexes else []
    for index in indexes:
        transaction.delete_many(_owned_entries(transaction, index, keys, records))
