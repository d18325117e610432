"""Finds stored bytes that do not decode, and indexes that disagree with their rows."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from lexkey.backends.contract import View, fetch, walk
from lexkey.catalog import names
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout, TableLayout, layout_of
from lexkey.catalog.storing import stored_definitions
from lexkey.encoding.bounds import encode_range_lower
from lexkey.errors import CorruptionError, DecodeError, EncodeError, StoreError
from lexkey.jobs.log import log_problems
from lexkey.jobs.whole_store import is_empty
from lexkey.log.entries import WHOLE_LOG
from lexkey.rows.access import packed_storage, rollup_reading, stored_rows_of
from lexkey.structures.byte_range import EVERYTHING, ByteRange

MAX_PROBLEMS = 1000
_REMEMBERED_ENTRIES = 200_000


def _check_rows(view: View, layout: Layout) -> Iterator[str]:
    if layout.has_blocks:
        damage = packed_storage().PackedRows(view, layout).problems()
        if first := next(damage, None):  # Reading the rows would stop at that block.
            yield first
            yield from damage
            return
    if layout.rollup and not layout.definition.loading:
        yield from rollup_reading().problems(view, layout)
    for keys, values in walk(stored_rows_of(view, layout), *layout.keys.everything):
        sound = {}
        for key, value in zip(keys, values, strict=True):
            try:
                layout.keys.unpacker.unpack(key)
            except DecodeError as error:
                yield f"{layout.owner}: {error}"
                continue
            try:
                sound[key] = value, layout.flat.values.decode(value)
            except DecodeError as error:
                yield f"{error} (row {layout.keys.text(key)})"
        if isinstance(layout, TableLayout):
            yield from _check_records(view, layout, sound)


def _entries_of(
    index: IndexLayout, key: bytes, value: bytes, record: Any
) -> list[tuple[bytes, bytes]] | None:
    """A row's entries, or None if the index cannot hold the row."""
    try:
        return list(zip(*index.entries([key], [value], [record]), strict=True))
    except EncodeError:
        return None


def _check_records(
    view: View, table: TableLayout, rows: dict[bytes, tuple[bytes, Any]]
) -> Iterator[str]:
    for key, (_, record) in list(rows.items()):
        try:
            is_in_place = table.keys.packer.pack(table.key_values(record)) == key
        except EncodeError:
            is_in_place = False
        if not is_in_place:
            del rows[key]
            yield f"{table.owner}: row {table.keys.text(key)} holds a record with another key"
    for index in table.indexes.values():
        if index.definition.building:
            continue
        expected = {key: _entries_of(index, key, *row) for key, row in rows.items()}
        wanted = [entry_key for entries in expected.values() for entry_key, _ in entries or ()]
        stored = set(zip(wanted, view.get_many(wanted), strict=True))
        for key, entries in expected.items():
            if entries is None or not stored.issuperset(entries):
                yield f"{index.owner}: the entry of row {table.keys.text(key)} is missing"


def _check_entries(view: View, table: TableLayout, index: IndexLayout) -> Iterator[str]:
    # A row with many items has as many entries, and working them out for each would be quadratic.
    known: dict[bytes, set[tuple[bytes, bytes]]] = {}
    held = 0
    for keys, values in walk(view, *index.keys.everything):
        targets = {}
        for key, value in zip(keys, values, strict=True):
            try:
                [targets[key, value]] = index.row_keys([key], [value])
            except DecodeError as error:
                yield f"{index.owner}: {error}"
        unseen = {entry: key for entry, key in targets.items() if entry not in known.get(key, ())}
        rows = (row for _, some in fetch(view, list(unseen.values())) for row in some)
        for (entry, row_key), row in zip(unseen.items(), rows, strict=True):
            if row is not None and row_key not in known:
                try:
                    entries = _entries_of(index, row_key, row, table.indexed.decode(row)) or []
                except DecodeError:
                    continue  # The row's own check reports this.
                if held > _REMEMBERED_ENTRIES:
                    known, held = {}, 0
                known[row_key], held = set(entries), held + len(entries) + 1
            if row is None or entry not in known[row_key]:
                state = "does not exist" if row is None else "has other values"
                yield (
                    f"{index.owner}: entry {entry[0][:100].hex()} is dangling: "
                    f"row {table.keys.text(row_key)} {state}"
                )
            elif index.each is None:
                del known[row_key]


def _check_strays(view: View, known: list[ByteRange]) -> Iterator[str]:
    """Keys that belong to nothing in the catalog."""
    known = sorted(known)
    starts = [b"", *(owned.stop or b"" for owned in known)]
    for start, stop in zip(starts, [*(owned.start for owned in known), None], strict=True):
        for keys, _ in walk(view, start, stop, with_values=False):
            for key in keys:
                name = key[: names.MAX_NAME_SIZE].partition(b"\0")[0].decode(errors="replace")
                yield f"key {key[:100].hex()}, under {name!r}, belongs to no keyspace or index"


def _problems(view: View) -> Iterator[str]:
    definitions = names.starting_with(names.DEFINITION_PREFIX)
    if view.get(names.MARKER_KEY) is None:
        if not is_empty(view, definitions):
            yield "the store has definitions but no format marker: it is an unfinished copy"
        # Nothing says what the keys mean, but reading them still brings out damaged files.
        for _ in walk(view, *EVERYTHING):
            pass
        return
    known = [
        ByteRange(names.MARKER_KEY, encode_range_lower(names.MARKER_KEY)),
        definitions,
        WHOLE_LOG,
        names.starting_with(names.COPY_KEY),
    ]
    for name, stored in stored_definitions(view).items():
        try:
            layout = layout_of(name, stored)
        except StoreError as error:
            known += names.owned_ranges(name)
            yield str(error)
            continue
        known += [names.starting_with(names.progress_prefix(name)), *layout.ranges]
        for version in layout.unused_versions:
            known += names.version_ranges(name, version)
        if layout.definition.leftovers:
            known.append(names.notes_range(layout.storage_name))
        yield from _check_rows(view, layout)
        for index in layout.indexes.values():
            assert isinstance(layout, TableLayout)
            yield from _check_entries(view, layout, index)
    yield from log_problems(view)
    yield from _check_strays(view, known)


def check(view: View) -> list[str]:
    problems: list[str] = []
    try:
        for problem in islice(_problems(view), MAX_PROBLEMS):
            problems.append(problem)  # One by one, to keep those found before any damage.
    except CorruptionError as error:
        problems.append(f"{error}; the check stopped there")
    if len(problems) == MAX_PROBLEMS:
        problems.append(f"the check stopped after {MAX_PROBLEMS} problems")
    return problems
