"""Moves the buckets of a rollup: to another store with a tenant, or to its fields' new names."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from lexkey.backends.contract import walk
from lexkey.catalog.definitions import StoredTable
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import marks_prefix, progress_prefix, starting_with
from lexkey.catalog.storing import stored_layout
from lexkey.rollups.definition import follow_source
from lexkey.rows.access import rows_of, stored_rows_of
from lexkey.rows.changes import OnConflict, Reset
from lexkey.rows.kernel import existing
from lexkey.rows.refusals import key_refusal
from lexkey.rows.write import apply, save_definition
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import pack_message, split_fields


def sealed_at(layout: Layout, sealed: int | None) -> StoredTable:
    """A rollup's definition, with the buckets before this time sealed."""
    assert isinstance(layout.definition, StoredTable) and layout.rollup
    return replace(layout.definition, rollup=replace(layout.rollup, sealed=sealed))


def latest_seal(*layouts: Layout) -> int | None:
    times = (layout.rollup.sealed for layout in layouts if layout.rollup)
    return max((time for time in times if time is not None), default=None)


def store_sealed(layout: Layout, rows: Mapping[bytes, bytes], transaction: Transaction) -> None:
    """Store buckets that another store has sealed, whatever source rows came with them."""
    stored_rows_of(transaction, layout).put_many(rows, layout.owner)
    marks, skipped = marks_prefix(layout.name), len(layout.keys.prefix)
    transaction.delete_many([marks + key[skipped:] for key in rows])


def unseal(
    transaction: Transaction,
    layout: Layout,
    rows: Mapping[bytes, bytes],
    sealed: int | None,
    on_conflict: OnConflict,
) -> Callable[[], None]:
    """Let a copy put source rows into any bucket, until it calls the result.

    That stores `rows`, which are the copy's buckets from before `sealed`, and seals up to there.
    """
    taken = existing(rows_of(transaction, layout), rows) if on_conflict != "replace" else {}
    if taken and on_conflict == "error":
        raise key_refusal(layout, min(taken), "already has a bucket")
    save_definition(transaction, layout.name, sealed_at(layout, None))

    def seal_again() -> None:
        store_sealed(layout, {**rows, **taken}, transaction)
        save_definition(transaction, layout.name, sealed_at(layout, sealed))
        if rows and layout.rollup:  # Whoever follows the source cannot work these buckets out.
            apply(transaction, stored_layout(transaction, layout.rollup.source), Reset("load"))

    return seal_again


def carry_over(transaction: Transaction, source: Layout, names: Mapping[str, str]) -> None:
    """Follow a migration that only renames. `source` is the layout that it has just stored."""
    before = [stored_layout(transaction, name) for name in source.definition.rollups]
    follow_source(transaction, source, names)
    for old in before:
        # An unfinished build starts again, since its place is a key of the old version.
        transaction.delete_range(*starting_with(progress_prefix(old.name)))
        new = stored_layout(transaction, old.name)
        renamed = dict(zip(old.flat.types, new.flat.types, strict=True))
        if list(old.flat.types) == list(new.flat.types):
            continue
        # Each row holds the names of its key fields. Blocks are read whole before any is replaced.
        rows = {
            key: pack_message({renamed[name]: raw for name, raw in split_fields(value).items()})
            for chunk in walk(stored_rows_of(transaction, old), *old.keys.everything)
            for key, value in zip(*chunk, strict=True)
        }
        for keys in old.ranges[: 1 + old.has_blocks]:
            transaction.delete_range(*keys)
        stored_rows_of(transaction, new).put_many(rows, new.owner)
