"""Measures what each name stores, in all or for one tenant."""

from typing import Any, NamedTuple

from lexkey.backends.contract import Backend, View, walk
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.names import owned_ranges, starting_with
from lexkey.jobs.tenants import Tenant, TenantRows
from lexkey.log.entries import WHOLE_LOG, read_heads, read_places
from lexkey.log.writing import settings_of
from lexkey.rows.access import rows_of
from lexkey.rows.kernel import owned_entries
from lexkey.structures.byte_range import ByteRange


class Usage(NamedTuple):
    """The rows and stored bytes of a keyspace or table. An expired row counts until swept."""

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


def _of_packed(view: View, backend: Backend, rows: TenantRows) -> Usage:
    """Rows that share blocks with others are given their share of those."""
    layout, unpacked = rows.layout, rows_of(view, rows.layout)
    # A block holds one value of the first key field, unless that is the only field.
    around = layout.keys.range_of(rows.partition[:1] if len(layout.keys.fields) > 1 else ())
    if rows.is_partition:
        count = unpacked.count(*layout.keys.range_of(rows.partition))
    else:
        count = sum(len(keys) for keys, _ in rows.chunks(view, backend))
    blocks = layout.block_prefix + around.start[len(layout.keys.prefix) :]
    size = _stored_size(view, around) + _stored_size(view, starting_with(blocks))
    return Usage(count, count and size * count // unpacked.count(*around))


def _of_tenant(view: View, backend: Backend, rows: TenantRows) -> Usage:
    layout = rows.layout
    if layout.has_blocks:
        return _of_packed(view, backend, rows)
    count = size = 0
    for keys, values in rows.chunks(view, backend):
        count, size = count + len(keys), size + _size(keys, values)
        if isinstance(layout, TableLayout) and layout.indexes:
            records = layout.indexed.decode_many(values)
            for index in layout.indexes.values():
                entries = owned_entries(view, index, keys, values, records)
                size += _size(entries, entries.values())
    return Usage(count, size)


def usage(backend: Backend, tenant: Tenant, view: View) -> dict[str, Usage]:
    found = {
        name: _of_tenant(view, backend, rows) if tenant.fields else _of_name(view, rows.layout)
        for name, rows in tenant.rows_and_buckets(view).items()
    }
    if tenant.is_whole_store and settings_of(view):
        commits = sum(1 for track in read_heads(view) for _ in read_places(view, track, 0))
        found["/log"] = Usage(commits, _stored_size(view, WHOLE_LOG))  # No name holds a "/".
    return found
