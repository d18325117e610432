"""Puts and deletes a table's rows together with their index entries."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NoReturn

from lexkey.backends.transaction import Transaction
from lexkey.errors import EncodeError, UniqueViolationError, brief
from lexkey.store.layouts import IndexLayout, TableLayout

# From this many keys, one seek to rule them all out is worth trying before a lookup of each.
_BULK = 64


def _existing(transaction: Transaction, keys: Collection[bytes]) -> dict[bytes, bytes]:
    """Those of the keys that are stored, with their values."""
    if len(keys) >= _BULK:
        found, _, _ = transaction.read(min(keys), max(keys) + b"\0", False, 1, False)
        if not found:
            return {}
    pairs = zip(keys, transaction.get_many(list(keys)), strict=True)
    return {key: value for key, value in pairs if value is not None}


def _owned_entries(
    transaction: Transaction, index: IndexLayout, keys: Iterable[bytes], records: Sequence[Any]
) -> dict[bytes, bytes]:
    """The entries that these stored rows have."""
    if not index.entry.building:
        return index.entries(keys, records)
    # The build has yet to find out whether the rows fit the index, and whether they are unique.
    wanted: list[tuple[bytes, bytes]] = []
    for key, record in zip(keys, records, strict=True):
        try:
            wanted += index.entries([key], [record]).items()
        except EncodeError:
            continue
    stored = _existing(transaction, {key for key, _ in wanted})
    return {key: value for key, value in wanted if stored.get(key) == value}


def _refuse_duplicate(index: IndexLayout, entry_key: bytes) -> NoReturn:
    values = index.keys.unpacker.unpack(entry_key)
    pairs = zip(index.entry.fields, values, strict=True)
    text = ", ".join(f"{field.name}={brief(value)}" for field, value in pairs)
    raise UniqueViolationError(f"{index.owner} is unique, and another row has {text}")


def _changes(
    transaction: Transaction,
    index: IndexLayout,
    keys: Collection[bytes],
    records: Collection[Any],
    replaced: dict[bytes, bytes],
) -> tuple[set[bytes], dict[bytes, bytes]]:
    """What to delete and to put, so that these rows have their entries and not the `replaced`."""
    entries = index.entries(keys, records)
    if len(entries) < len(keys):
        seen: dict[bytes, bytes] = {}
        for key, record in zip(keys, records, strict=True):
            entry = index.entries([key], [record])
            if entry.keys() <= seen.keys():
                _refuse_duplicate(index, *entry)
            seen |= entry
    stale = {key for key in replaced if key not in entries}
    if replaced:
        entries = {key: value for key, value in entries.items() if replaced.get(key) != value}
    if index.entry.unique:
        for key, holder in _existing(transaction, entries).items():
            if holder != entries[key] and key not in replaced:
                _refuse_duplicate(index, key)
    return stale, entries


def index_rows(
    transaction: Transaction, index: IndexLayout, keys: list[bytes], records: list[Any]
) -> None:
    """Give stored rows their entries, which some of them may have already."""
    _, entries = _changes(transaction, index, keys, records, {})
    transaction.put_many(entries, index.owner)


def put_rows(
    transaction: Transaction,
    table: TableLayout,
    rows: dict[bytes, bytes],
    records: Collection[Any],
    *,
    overwrite: bool,
) -> None:
    """Write encoded `rows`, whose `records` come in the same order."""
    old = _existing(transaction, rows) if table.indexes or not overwrite else {}
    if old and not overwrite:
        key = table.keys.unpacker.unpack(next(iter(old)))
        raise UniqueViolationError(f"{table.owner} already has a row with the key {brief(key)}")
    old_records = table.indexed.decode_many(list(old.values()))
    # Every read comes first: one after a write would have to sort what has been written.
    changes = []
    for index in table.indexes.values():
        replaced = _owned_entries(transaction, index, old, old_records) if old else {}
        changes.append((index, *_changes(transaction, index, rows, records, replaced)))
    transaction.put_many(rows, table.owner)
    for index, stale, entries in changes:
        if stale:
            transaction.delete_many(stale)
        transaction.put_many(entries, index.owner)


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
