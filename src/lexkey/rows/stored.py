"""What a write finds in the store, and the notes that it leaves for a running migration."""

from collections.abc import Collection, Iterable
from typing import Any

from lexkey.backends.contract import View
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import storage_name
from lexkey.errors import EncodeError
from lexkey.structures.kernel import present_rows
from lexkey.structures.sorted_rows import SortedRows
from lexkey.transactions.transaction import WritableView

CHANGED = b"c"

# From this many keys, one seek to rule them all out is worth trying before a lookup of each.
_BULK = 64


def existing(view: View, keys: Collection[bytes]) -> dict[bytes, bytes]:
    """Those of the keys that are stored, with their values."""
    if len(keys) >= _BULK:
        ends = (keys.columns[0][0], keys.columns[0][-1]) if type(keys) is SortedRows else keys
        found, _, _ = view.read(min(ends), max(ends) + b"\0", False, 1, False)
        if not found:
            return {}
    return present_rows(keys, view.get_many([*keys]))


def owned_entries(
    view: View, index: IndexLayout, keys: list[bytes], values: list[bytes], records: list[Any]
) -> dict[bytes, bytes]:
    """The entries that these stored rows have."""
    if not index.definition.building:
        return present_rows(*index.entries(keys, values, records))
    # The build has yet to find out whether the rows fit the index, and whether they are unique.
    wanted: list[tuple[bytes, bytes]] = []
    for key, value, record in zip(keys, values, records, strict=True):
        try:
            wanted += zip(*index.entries([key], [value], [record]), strict=True)
        except EncodeError:
            continue
    stored = existing(view, {key for key, _ in wanted})
    return {key: value for key, value in wanted if stored.get(key) == value}


def changes_prefix(layout: Layout) -> bytes:
    """Starts the notes of the rows that were written or deleted since a migration began."""
    return storage_name(layout.name, layout.definition.migrating).encode() + b"\2"


def note_changes(view: WritableView, layout: Layout, keys: Iterable[bytes]) -> None:
    """Have the running migration look at these rows again."""
    prefix, skipped = changes_prefix(layout), len(layout.keys.prefix)
    view.put_many({prefix + key[skipped:]: CHANGED for key in keys}, layout.owner)
