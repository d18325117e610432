"""Finds stored bytes that do not decode, and indexes that disagree with their rows."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from lexkey.backends.contract import View, walk
from lexkey.catalog import definitions
from lexkey.catalog.layouts import IndexLayout, Layout, TableLayout, layout_of
from lexkey.encoding import encode_range_lower, prefix_scan_bounds
from lexkey.errors import CorruptionError, DecodeError, EncodeError, brief
from lexkey.structures.byte_range import EVERYTHING, ByteRange

MAX_PROBLEMS = 1000


def _row_text(layout: Layout, key: bytes) -> str:
    try:
        return brief(layout.keys.unpacker.unpack(key))
    except DecodeError:
        return key[:100].hex()


def _check_rows(view: View, layout: Layout) -> Iterator[str]:
    for keys, values in walk(view, *layout.keys.everything):
        sound = {}
        for key, value in zip(keys, values, strict=True):
            try:
                layout.keys.unpacker.unpack(key)
            except DecodeError as error:
                yield f"{layout.owner}: {error}"
                continue
            try:
                sound[key] = layout.values.decode(value)
            except DecodeError as error:
                yield f"{error} (row {_row_text(layout, key)})"
        if isinstance(layout, TableLayout):
            yield from _check_records(view, layout, sound)


def _check_records(view: View, table: TableLayout, records: dict[bytes, Any]) -> Iterator[str]:
    for key, record in list(records.items()):
        try:
            is_in_place = table.keys.packer.pack(table.key_values(record)) == key
        except EncodeError:
            is_in_place = False
        if not is_in_place:
            del records[key]
            yield f"{table.owner}: row {_row_text(table, key)} holds a record with another key"
    for index in table.indexes.values():
        if index.definition.building:
            continue
        expected = {key: _entry_of(index, key, record) for key, record in records.items()}
        stored = view.get_many([entry_key for entry_key, _ in expected.values()])
        for (key, (_, value)), found in zip(expected.items(), stored, strict=True):
            if value is None or found != value:
                yield f"{index.owner}: the entry of row {_row_text(table, key)} is missing"


def _entry_of(index: IndexLayout, key: bytes, record: Any) -> tuple[bytes, bytes | None]:
    """A row's entry. Its value is None if the row can have none."""
    try:
        return index.entry_of(key, record)
    except EncodeError:
        return index.keys.prefix, None


def _check_entries(view: View, table: TableLayout, index: IndexLayout) -> Iterator[str]:
    for keys, values in walk(view, *index.keys.everything):
        targets = {}
        for key, value in zip(keys, values, strict=True):
            try:
                [targets[key, value]] = index.keys.unpacker.follow(
                    [key], [value], table.keys.prefix
                )
            except DecodeError as error:
                yield f"{index.owner}: {error}"
        rows = view.get_many(list(targets.values()))
        for (entry, row_key), row in zip(targets.items(), rows, strict=True):
            try:
                if (
                    row is not None
                    and _entry_of(index, row_key, table.indexed.decode(row)) == entry
                ):
                    continue
            except DecodeError:
                continue  # The row's own check reports this.
            state = "does not exist" if row is None else "has other values"
            yield (
                f"{index.owner}: entry {entry[0][:100].hex()} is dangling: "
                f"row {_row_text(table, row_key)} {state}"
            )


def _check_strays(view: View, known: list[ByteRange]) -> Iterator[str]:
    """Keys that belong to nothing in the catalog."""
    known = sorted(known)
    starts = [b"", *(owned.stop or b"" for owned in known)]
    for start, stop in zip(starts, [*(owned.start for owned in known), None], strict=True):
        for keys, _ in walk(view, start, stop, with_values=False):
            for key in keys:
                name = key[: definitions.MAX_NAME_SIZE].partition(b"\0")[0].decode(errors="replace")
                yield f"key {key[:100].hex()}, under {name!r}, belongs to no keyspace or index"


def _problems(view: View) -> Iterator[str]:
    if view.get(definitions.MARKER_KEY) is None:
        if view.read(*prefix_scan_bounds(definitions.DEFINITION_PREFIX), False, 1, False)[0]:
            yield "the store has definitions but no format marker: it is an unfinished copy"
        # Nothing says what the keys mean, but reading them still brings out damaged files.
        for _ in walk(view, *EVERYTHING):
            pass
        return
    known = [ByteRange(definitions.MARKER_KEY, encode_range_lower(definitions.MARKER_KEY))]
    prefixes = [definitions.DEFINITION_PREFIX]
    for name, stored in definitions.stored_definitions(view).items():
        prefixes += [encode_range_lower(name.encode()), definitions.progress_prefix(name)]
        try:
            layout = layout_of(name, stored)
        except CorruptionError as error:
            prefixes.append(name.encode() + b"/")
            yield str(error)
            continue
        yield from _check_rows(view, layout)
        if isinstance(layout, TableLayout):
            for index in layout.indexes.values():
                prefixes.append(index.keys.prefix)
                yield from _check_entries(view, layout, index)
    yield from _check_strays(view, known + [ByteRange(*prefix_scan_bounds(p)) for p in prefixes])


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
