"""Copies one moment of a store: all of it into an empty one, or one tenant into any."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from lexkey.backends.contract import View, walk
from lexkey.catalog.definitions import StoredDefinition, StoredTable, encode_definition
from lexkey.catalog.layouts import Layout, TableLayout, layout_of
from lexkey.catalog.names import MARKER_KEY, definition_key
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolved
from lexkey.catalog.storing import find_layout, marker_for, stored_definitions
from lexkey.errors import LexKeyError, SchemaError, StoreError
from lexkey.jobs.matching import Matching, matching_names
from lexkey.jobs.steps import clear_part, run_steps, step_rows
from lexkey.keys.field import fields_text
from lexkey.rows.changes import (
    PutRows,
    Reset,
)
from lexkey.rows.encoded_rows import encode_pairs, encode_records
from lexkey.rows.write import (
    apply,
    reset_keys,
    save_definition,
)
from lexkey.structures.byte_range import EVERYTHING
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.values.description import type_text
from lexkey.values.widening import widened

_Part = Callable[[Transaction], None]


def _is_empty(view: View) -> bool:
    return not view.read(*EVERYTHING, False, 1, False)[0]


def _put(rows: Mapping[bytes, bytes], transaction: Transaction) -> None:
    reset_keys(transaction, None, Reset("copy", rows))


def _fill_empty(target: Router, parts: Iterable[_Part], marker: bytes | None) -> None:
    """Commit each part. The marker goes last, so that a cut-off copy cannot pass for a store."""
    has_begun = False

    def commit(part: _Part, is_last: bool, transaction: Transaction) -> None:
        if not has_begun and not _is_empty(transaction):
            raise StoreError("copy_to needs an empty database, and the target holds keys")
        transaction.exclusive |= is_last or not has_begun
        part(transaction)

    def finish(transaction: Transaction) -> None:
        _put({MARKER_KEY: marker} if marker else {}, transaction)
        for name, stored in stored_definitions(transaction).items():
            with contextlib.suppress(StoreError):  # A damaged definition is copied as it is.
                apply(transaction, layout_of(name, stored), Reset("copy"))

    try:
        for part in parts:
            target.write(partial(commit, part, False))
            has_begun = True
        target.write(partial(commit, finish, True))
    except LexKeyError:
        if has_begun:
            with contextlib.suppress(LexKeyError):
                run_steps(target, clear_part, EVERYTHING)
        raise


def copy_all(source: View, target: Router) -> None:
    def parts() -> Iterator[_Part]:
        size = step_rows(target)
        for keys, values in walk(source, *EVERYTHING, chunk_rows=(size, size)):
            rows = dict(zip(keys, values, strict=True))
            rows.pop(MARKER_KEY, None)
            yield partial(_put, rows)

    _fill_empty(target, parts(), source.get(MARKER_KEY))


def _settled(layout: Layout) -> StoredDefinition:
    """The definition without its unfinished jobs."""
    definition = replace(layout.definition, unpacking=False, migrating=0, leftovers=())
    if not isinstance(definition, StoredTable):
        return definition
    ready = {name: index for name, index in definition.indexes.items() if not index.building}
    return replace(definition, indexes=ready, dropping=())


def _shape(layout: Layout) -> str:
    fields = ", ".join(f"{name}: {type_text(type_)}" for name, type_ in layout.flat.types.items())
    return f"the key {fields_text(layout.keys.fields)} and the fields ({fields})"


def _check_alike(source: Layout, target: Layout) -> None:
    ours, theirs = source.definition.migrations, target.definition.migrations
    if ours != theirs:
        raise SchemaError(
            f"{source.owner} has had {ours} migrations, and {theirs} in the target; open both "
            "with the same code first"
        )
    keys, types = (source.keys.fields, target.keys.fields), target.flat.types
    if not (
        type(source) is type(target)
        and not target.definition.loading
        and len(keys[0]) == len(keys[1])
        and all(one.widened(other) for one, other in zip(*keys, strict=True))
        and source.flat.types.keys() == types.keys()
        and all(widened(type_, types[name]) for name, type_ in source.flat.types.items())
    ):
        raise SchemaError(
            f"{source.owner} has {_shape(source)}, and the target's {target.owner} has "
            f"{_shape(target)}; open both with the same code first"
        )


def _encoded(source: Layout, target: Layout, keys: list[bytes], values: list[bytes]) -> PutRows:
    """The rows as the target stores them. Its defaults may differ, and its types be narrower."""
    is_dropping = isinstance(source, TableLayout) and source.definition.dropping
    ours, theirs = ((each.flat.types, each.flat.defaults) for each in (source, target))
    if ours == theirs and not is_dropping:
        return PutRows(dict(zip(keys, values, strict=True)), "error")
    resolved, decoded = Resolved(target, catalog_codec(target)), catalog_codec(source).decode_many
    if isinstance(source, TableLayout):
        return encode_records(resolved, decoded(values), "error")
    pairs = zip(source.keys.unpacker.unpack_many(keys), decoded(values), strict=True)
    return encode_pairs(resolved, pairs, "error")


def _row_parts(source: View, rows: Matching, target: Router, layout: Layout) -> Iterator[_Part]:
    def put(encoded: PutRows, transaction: Transaction) -> None:
        apply(transaction, layout, encoded, target.now)

    size = max(step_rows(target) // (1 + len(layout.indexes)), 1)
    for keys, values in rows.chunks(source):
        for start in range(0, len(keys), size):
            some = slice(start, start + size)
            yield partial(put, _encoded(rows.layout, layout, keys[some], values[some]))


def copy_matching(source: View, target: Router, wanted: Mapping[str, Any]) -> None:
    """Into an empty target it streams. Into any other it is one commit."""
    found = matching_names(source, wanted).items()
    covered = {name: rows for name, rows in found if not rows.layout.definition.loading}
    definitions = {name: _settled(rows.layout) for name, rows in covered.items()}

    def streamed() -> Iterator[_Part]:
        for name, rows in covered.items():
            stored = encode_definition(definitions[name])
            yield partial(_put, {definition_key(name): stored})
            yield from _row_parts(source, rows, target, layout_of(name, stored))

    def merge(transaction: Transaction) -> None:
        for name, rows in covered.items():
            layout = find_layout(transaction, name)
            layout = layout or save_definition(transaction, name, definitions[name])
            _check_alike(rows.layout, layout)
            for part in _row_parts(source, rows, target, layout):
                part(transaction)

    if target.read(_is_empty):
        _fill_empty(target, streamed(), marker_for(definitions.values()))
    else:
        target.write(merge)
