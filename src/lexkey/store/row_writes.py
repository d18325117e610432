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


def index_rows(
    transaction: Transaction,
    index: IndexLayout,
    keys: Collection[bytes],
    records: Collection[Any],
    replaced: dict[bytes, bytes],
) -> None:
    """Give these rows their entries in place of the `replaced` ones."""
    entries = index.entries(keys, records)
    if len(entries) < len(keys):
        seen: dict[bytes, bytes] = {}
        for key, record in zip(keys, records, strict=True):
            entry = index.entries([key], [record])
            if entry.keys() <= seen.keys():
                _refuse_duplicate(index, *entry)
            seen |= entry
    if replaced:
        transaction.delete_many(replaced.keys() - entries.keys())
        entries = {key: value for key, value in entries.items() if replaced.get(key) != value}
    if index.entry.unique:
        for key, holder in _existing(transaction, entries).items():
            if holder != entries[key] and key not in replaced:
                _refuse_duplicate(index, key)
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
    transaction.put_many(rows, table.owner)
    old_records = table.indexed.decode_many(list(old.values()))
    for index in table.indexes.values():
        replaced = _owned_entries(transaction, index, old, old_records) if old else {}
        index_rows(transaction, index, rows, records, replaced)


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
