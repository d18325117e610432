"""Measures what each name stores, in all or for one tenant."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lexkey.backends.contract import View, walk
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.names import owned_ranges, starting_with
from lexkey.catalog.storing import all_layouts
from lexkey.jobs.matching import Matching, matching_names
from lexkey.rows.access import rows_of
from lexkey.rows.indexes import owned_entries
from lexkey.structures.byte_range import ByteRange


class Usage(NamedTuple):
    """What `Database.usage` gives for a name. An expired row counts until it is swept."""

    rows: int
    bytes: int
    """The size of the stored keys and values, index entries included, without the engine's own."""


def _size(*columns: Any) -> int:
    return sum(sum(map(len, column)) for column in columns)


def _stored_size(view: View, keys: ByteRange) -> int:
    return sum(_size(*chunk) for chunk in walk(view, *keys))


def _of_name(view: View, layout: Layout) -> Usage:
    _, *data = owned_ranges(layout.name)
    size = sum(_stored_size(view, keys) for keys in data)
    return Usage(rows_of(view, layout).count(*layout.keys.everything), size)


def _of_packed(view: View, matching: Matching) -> Usage:
    """Rows that share blocks with others are given their share of those."""
    layout, view_of_rows = matching.layout, rows_of(view, matching.layout)
    apart = matching.partition[:1] if len(layout.keys.fields) > 1 else ()
    around = layout.keys.block(apart)
    if matching.is_partition:
        rows = view_of_rows.count(*layout.keys.block(matching.partition))
    else:
        rows = sum(len(keys) for keys, _ in matching.chunks(view))
    blocks = layout.block_prefix + around.start[len(layout.keys.prefix) :]
    size = _stored_size(view, around) + _stored_size(view, starting_with(blocks))
    return Usage(rows, rows and size * rows // view_of_rows.count(*around))


def _of_matches(view: View, matching: Matching) -> Usage:
    layout = matching.layout
    if layout.has_blocks:
        return _of_packed(view, matching)
    rows = size = 0
    for keys, values in matching.chunks(view):
        rows, size = rows + len(keys), size + _size(keys, values)
        if isinstance(layout, TableLayout) and layout.indexes:
            records = layout.indexed.decode_many(values)
            for index in layout.indexes.values():
                entries = owned_entries(view, index, keys, values, records)
                size += _size(entries, entries.values())
    return Usage(rows, size)


def usage(view: View, wanted: Mapping[str, Any] | None) -> dict[str, Usage]:
    if wanted is None:
        return {name: _of_name(view, layout) for name, layout in all_layouts(view).items()}
    return {name: _of_matches(view, rows) for name, rows in matching_names(view, wanted).items()}
