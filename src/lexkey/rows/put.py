"""Stores rows together with their index entries."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import compress
from typing import NoReturn

from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.errors import UniqueViolationError, brief
from lexkey.rows.delete import delete_rows
from lexkey.rows.encoded_rows import EncodedRows, OnConflict, refuse_key
from lexkey.rows.stored import existing, note_changes, owned_entries
from lexkey.structures.sorted_rows import as_rows
from lexkey.transactions.transaction import WritableView

Clock = Callable[[], int]
"""Gives the time in nanoseconds since 1970. It is called only for a name with expiry."""


def _refuse_duplicate(index: IndexLayout, entry_key: bytes) -> NoReturn:
    values = index.keys.unpacker.unpack(entry_key)
    pairs = zip(index.definition.fields, values, strict=True)
    text = ", ".join(f"{field.name}={brief(value)}" for field, value in pairs)
    raise UniqueViolationError(
        f"{index.owner} is unique, and another row has {text}", index=index.name
    )


def _refuse_clash(index: IndexLayout, entry_keys: list[bytes]) -> NoReturn:
    """One of the keys comes twice, which means that two rows have one unique value."""
    _refuse_duplicate(index, Counter(entry_keys).most_common(1)[0][0])


def _unexpired(layout: Layout, rows: dict[bytes, bytes], now: int) -> dict[bytes, bytes]:
    if layout.expiry is None or not rows:
        return rows
    expired = layout.expiry.expired(list(rows), list(rows.values()), now)
    return dict(compress(rows.items(), (not is_gone for is_gone in expired)))


def _claim(
    view: WritableView,
    table: TableLayout,
    index: IndexLayout,
    entries: Mapping[bytes, bytes],
    replaced: Mapping[bytes, bytes],
    now: int,
) -> None:
    """Raise if a row holds one of these unique values, unless it is `replaced` or has expired."""
    if not (found := existing(view, entries)):
        return
    taken = {
        table.keys.prefix + holder: key
        for key, holder in found.items()
        if holder != entries[key] and key not in replaced
    }
    holders = existing(view, taken) if taken and table.expiry else {}
    live = _unexpired(table, holders, now)
    for holder, key in taken.items():
        if holder in live or holder not in holders:
            _refuse_duplicate(index, key)
    if holders:
        delete_rows(view, table, list(holders), list(holders.values()))


def index_rows(
    view: WritableView, table: TableLayout, index: IndexLayout, rows: dict[bytes, bytes], now: int
) -> None:
    """Give stored rows their entries, which some of them may have already."""

    def add(keys: list[bytes], values: list[bytes]) -> None:
        records = table.indexed.decode_many(values)
        entry_keys, entry_values = index.entries(keys, values, records)
        entries = as_rows(entry_keys, entry_values)
        if index.definition.unique:
            if len(entries) < len(entry_keys):
                _refuse_clash(index, entry_keys)
            _claim(view, table, index, entries, {}, now)
        view.put_many(entries, index.owner)

    live = _unexpired(table, rows, now) if index.definition.unique else rows
    add(list(live), list(live.values()))
    for key in rows.keys() - live.keys():
        try:
            if view.get(key) is not None:  # A row that took its value may have deleted it.
                add([key], [rows[key]])
        except UniqueViolationError:
            delete_rows(view, table, [key], [rows[key]])


def _reindex(
    view: WritableView, table: TableLayout, new: EncodedRows, old: dict[bytes, bytes], now: int
) -> None:
    """Replace the entries of the `old` rows with those of the `new`."""
    if new.indexed_for is table:
        wanted = new.entries
    else:
        keys, values = list(new.rows), list(new.rows.values())
        records = table.indexed.decode_many(values)
        wanted = [index.entries(keys, values, records) for index in table.indexes.values()]
    if old:
        keys, values = list(old), list(old.values())
        records = table.indexed.decode_many(values)
    # Every read comes first: one after a write would have to sort what has been written.
    writes = []
    stale: list[bytes] = []
    for number, index in enumerate(table.indexes.values()):
        entry_keys, entry_values = wanted[number]
        entries = as_rows(entry_keys, entry_values)
        if index.definition.unique and len(entries) < len(entry_keys):
            _refuse_clash(index, entry_keys)
        replaced = owned_entries(view, index, keys, values, records) if old else {}
        if replaced:
            stale += replaced.keys() - set(entries)
            entries = {key: value for key, value in entries.items() if replaced.get(key) != value}
        if index.definition.unique:
            _claim(view, table, index, entries, replaced, now)
        writes.append((entries, index.owner))
    if stale:
        view.delete_many(stale)
    for entries, owner in writes:
        view.put_many(entries, owner)


def put_rows(
    view: WritableView, layout: Layout, new: EncodedRows, on_conflict: OnConflict, clock: Clock
) -> None:
    """`view` is `rows_of` the layout. If this raises, the caller undoes what it has written."""
    complete = new.codec and new.codec.completion(layout)
    if complete or layout.indexes or on_conflict != "replace":
        old = existing(view, new.rows)
        now = clock() if layout.expiry else 0
        live = old and _unexpired(layout, old, now)
        if live and on_conflict == "error":
            refuse_key(layout, next(iter(live)), "already has a row with")
        if live and on_conflict == "ignore":
            new = EncodedRows({key: row for key, row in new.rows.items() if key not in live})
            old = {key: row for key, row in old.items() if key not in live}
        if complete:
            new = EncodedRows({key: complete(row, live.get(key)) for key, row in new.rows.items()})
        if layout.indexes:
            assert isinstance(layout, TableLayout)
            _reindex(view, layout, new, old, now)
    if layout.expiry and layout.expiry.admits_naive:
        layout.expiry.check(list(new.rows), list(new.rows.values()))
    view.put_many(new.rows, layout.owner)
    if layout.definition.migrating:
        note_changes(view, layout, new.rows)
