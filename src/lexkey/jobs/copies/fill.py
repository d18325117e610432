"""Copies one moment of a store: all of it into an empty one, or one tenant into any."""

import contextlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice

from msgspec.structs import replace

from lexkey.backends.contract import Backend, View, walk
from lexkey.catalog.definitions import (
    StoredDefinition,
    StoredTable,
    encode_definition,
    stored_requirements,
)
from lexkey.catalog.layouts import Layout, TableLayout, layout_of, new_layout
from lexkey.catalog.names import (
    COPY_KEY,
    MARKER_KEY,
    PROGRESS_PREFIX,
    definition_key,
    owned_ranges,
    starting_with,
)
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolved
from lexkey.catalog.storing import (
    find_layout,
    marker_for,
    readable_layouts,
    stored_definitions,
    stored_layout,
)
from lexkey.errors import LexKeyError, SchemaError, StoreError
from lexkey.jobs.leftovers import unused_ranges
from lexkey.jobs.rollups import sweep_time
from lexkey.jobs.steps import clear_some, run_steps, step_rows
from lexkey.jobs.tenants import Tenant, TenantRows
from lexkey.jobs.whole_store import is_empty
from lexkey.keys.field import fields_text
from lexkey.rollups.copying import latest_seal, sealed_at, store_sealed, unseal
from lexkey.rollups.definition import is_same_rule
from lexkey.rows.access import rows_of
from lexkey.rows.changes import OnConflict, PutRows, Reset
from lexkey.rows.kernel import encode, unexpired
from lexkey.rows.write import apply, reset_keys, save_definition
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.sizes import check_sizes
from lexkey.transactions.transaction import Transaction
from lexkey.values.description import type_text
from lexkey.values.widening import covers, widened

_Part = Callable[[Transaction], None]


def _put(rows: Mapping[bytes, bytes], transaction: Transaction) -> None:
    reset_keys(transaction, None, Reset("copy", rows))


def announce_copy(transaction: Transaction) -> None:
    """Tell each maintainer that its keys have come from another store."""
    for name, stored in stored_definitions(transaction).items():
        with contextlib.suppress(StoreError):  # A damaged definition is copied as it is.
            apply(transaction, layout_of(name, stored), Reset("copy"))


def _fill_empty(target: Router, parts: Iterable[_Part], marker: bytes | None) -> None:
    """Commit each part. The marker goes last, so an unfinished copy never looks like a store."""
    has_begun = False

    def commit(part: _Part, is_last: bool, transaction: Transaction) -> None:
        if not has_begun and not is_empty(transaction):
            raise StoreError(
                "a copy needs an empty database, and the target holds keys. If it is an earlier "
                "copy, pass update=True, or --update to the command"
            )
        transaction.exclusive |= is_last or not has_begun
        part(transaction)

    def finish(transaction: Transaction) -> None:
        _put({MARKER_KEY: marker} if marker else {}, transaction)
        announce_copy(transaction)

    try:
        for part in parts:
            target.write(partial(commit, part, False))
            has_begun = True
        target.write(partial(commit, finish, True))
    except LexKeyError:
        if has_begun:
            with contextlib.suppress(LexKeyError):
                run_steps(target, partial(clear_some, ranges=[EVERYTHING]))
        raise


def check_packed_keys(router: Router, target: Backend, source: View) -> None:
    """The target's engine sees only a block's key, so it cannot refuse the keys inside."""
    if target.max_key_size >= router.backend.max_key_size:
        return
    for name, stored in stored_definitions(source).items():
        if "packed" in stored_requirements(stored):
            layout = layout_of(name, stored)
            rows = rows_of(source, layout)
            for keys, _ in walk(rows, *layout.keys.everything, with_values=False):
                check_sizes(target, dict.fromkeys(keys, b""), layout.owner)


def _without_unfinished_work(source: View) -> Iterator[ByteRange]:
    """All the keys but what jobs have half done, which may hold rows that have since been deleted.

    In the copy, those jobs start again. If the source is a copy, its state stays behind too.
    """
    skipped, start = [starting_with(COPY_KEY), starting_with(PROGRESS_PREFIX)], b""
    for layout in readable_layouts(source):
        if layout.definition.loading:
            skipped += owned_ranges(layout.name)[1:]  # The first is within `PROGRESS_PREFIX`.
        else:
            skipped += unused_ranges(layout, layout.unused_versions)
    for keys in sorted(skipped) if source.get(MARKER_KEY) else ():
        yield ByteRange(start, keys.start)
        start = keys.stop or b""
    yield ByteRange(start, None)


def copied_chunks(source: View, size: int = 2048) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """The keys and values of a whole copy, in order."""
    for keys in _without_unfinished_work(source):
        yield from walk(source, *keys, chunk_rows=(size, size))


def copy_all(router: Router, target: Router, source: View) -> None:
    check_packed_keys(router, target.backend, source)

    def parts() -> Iterator[_Part]:
        for keys, values in copied_chunks(source, step_rows(target)):
            rows = dict(zip(keys, values, strict=True))
            rows.pop(MARKER_KEY, None)
            yield partial(_put, rows)

    _fill_empty(target, parts(), source.get(MARKER_KEY))


def settled(layout: Layout, copied: Container[str]) -> StoredDefinition:
    """The definition without its unfinished jobs, and with no bucket sealed."""
    definition = replace(layout.definition, unpacking=False, migrating=0, leftovers=(), log=None)
    definition = replace(definition, rollups=tuple(filter(copied.__contains__, definition.rollups)))
    if not isinstance(definition, StoredTable):
        return definition
    ready = {name: index for name, index in definition.indexes.items() if not index.building}
    rollup = definition.rollup and replace(definition.rollup, sealed=None)
    return replace(definition, indexes=ready, dropping=(), rollup=rollup)


def _shape(layout: Layout) -> str:
    fields = ", ".join(f"{name}: {type_text(type_)}" for name, type_ in layout.flat.types.items())
    return f"the key {fields_text(layout.keys.fields)} and the fields ({fields})"


def _check_alike(source: Layout, target: Layout) -> None:
    ours, theirs = source.definition.migrations, target.definition.migrations
    if ours != theirs:
        raise SchemaError(
            f"{source.owner} has had {ours} migrations, and {theirs} in the target; open both "
            "with the newest code first"
        )
    keys, types = (source.keys.fields, target.keys.fields), target.flat.types
    if not (
        type(source) is type(target)
        and not target.definition.loading
        and len(keys[0]) == len(keys[1])
        and all(one.widened(other) for one, other in zip(*keys, strict=True))
        and types.keys() - target.flat.defaults.keys() <= source.flat.types.keys() <= types.keys()
        and all(widened(type_, types[name]) for name, type_ in source.flat.types.items())
    ):
        raise SchemaError(
            f"{source.owner} has {_shape(source)}, and the target's {target.owner} has "
            f"{_shape(target)}; open both with the newest code first"
        )


def _converted(
    source: Layout, target: Layout, rows: Mapping[bytes, bytes]
) -> Mapping[bytes, bytes]:
    """The rows for a target whose defaults may differ, and whose types may be narrower.

    They lack the fields that only the target has, as do the rows stored before it gained those.
    """
    is_dropping = isinstance(source, TableLayout) and source.definition.dropping
    ours, theirs = ((each.flat.types, each.flat.defaults) for each in (source, target))
    if ours == theirs and not is_dropping:
        return rows
    fits = all(covers(target.flat.types[name], type_) for name, type_ in source.flat.types.items())
    encoder = source if fits else target
    resolved = Resolved(encoder, catalog_codec(encoder, source))
    values = catalog_codec(source).decode_many(list(rows.values()))
    if isinstance(source, TableLayout):
        return encode(resolved, values, "error").rows
    pairs = zip(source.keys.unpacker.unpack_many(list(rows)), values, strict=True)
    return encode(resolved, pairs, "error").rows


def _check_rollups(source: Layout, target: Layout) -> None:
    """Expired rows that still count come along, so the target must hide and count them alike."""
    ours, theirs = source.definition, target.definition
    if (source.rollup or target.rollup or ours.rollups) and not (
        ours.expiry == theirs.expiry
        and set(ours.rollups) <= set(theirs.rollups)
        and is_same_rule(source.rollup, target.rollup)
    ):
        raise SchemaError(
            f"{source.owner} has another expiry or other rollups in the target; declare the same "
            "there first"
        )


def copy_tenant(
    router: Router, target: Router, tenant: Tenant, on_conflict: OnConflict, source: View
) -> None:
    """Copy a tenant's rows: in many commits to an empty target, and in one to any other.

    Only sealed buckets are copied, since the target computes the others from the rows. Its rollups
    are sealed last, because a sealed bucket refuses rows.
    """
    found, now = tenant.rows(source).items(), router.now()
    covered = {name: rows for name, rows in found if not rows.layout.definition.loading}
    layouts = {name: rows.layout for name, rows in covered.items()}
    for name in [name for layout in layouts.values() for name in layout.definition.rollups]:
        if not (rollup := stored_layout(source, name)).definition.loading:
            layouts[name] = rollup
    definitions = {name: settled(layout, layouts) for name, layout in layouts.items()}
    buckets = {n: rows for n, rows in tenant.buckets(source, covered).items() if n in layouts}

    def living(rows: TenantRows, layout: Layout) -> Iterator[Mapping[bytes, bytes]]:
        # Only the rollups that come along need expired rows.
        copied = new_layout(layout.name, definitions[layout.name])
        time = sweep_time(source, copied, now) if copied.expiry else None
        for keys, values in rows.chunks(source, router.backend):
            chunk: Mapping[bytes, bytes] = dict(zip(keys, values, strict=True))
            chunk = chunk if time is None else unexpired(rows.layout, chunk, time)
            yield _converted(rows.layout, layout, chunk)

    def put(old: Layout, new: Layout, rows: dict[bytes, bytes], transaction: Transaction) -> None:
        # A naive time that the source already holds under this expiry must not stop the copy.
        is_known = bool(old.expiry and new.expiry and old.expiry.field == new.expiry.field)
        apply(transaction, new, PutRows(rows, on_conflict, checks_expiry=not is_known), target.now)

    def sealed(name: str, layout: Layout, time: int | None) -> Iterator[Mapping[bytes, bytes]]:
        for keys, values in buckets[name].before(source, time).chunks(source, router.backend):
            yield _converted(layouts[name], layout, dict(zip(keys, values, strict=True)))

    def streamed() -> Iterator[_Part]:
        stored = {name: encode_definition(each) for name, each in definitions.items()}
        yield partial(_put, {definition_key(name): each for name, each in stored.items()})
        for name, rows in covered.items():
            layout = layout_of(name, stored[name])
            most = max(step_rows(target) // (1 + len(layout.indexes)), 1)
            for chunk in living(rows, layout):
                pairs = iter(chunk.items())
                while some := dict(islice(pairs, most)):
                    yield partial(put, rows.layout, layout, some)
        for name in buckets:
            layout, time = layout_of(name, stored[name]), latest_seal(layouts[name])
            yield from (partial(store_sealed, layout, each) for each in sealed(name, layout, time))
            yield partial(_put, {definition_key(name): encode_definition(sealed_at(layout, time))})

    def merge(transaction: Transaction) -> None:
        targets = {}
        for name, ours in layouts.items():
            layout = find_layout(transaction, name)
            targets[name] = layout = layout or save_definition(transaction, name, definitions[name])
            _check_alike(ours, layout)
            _check_rollups(new_layout(name, definitions[name]), layout)
        seals = []
        for name in buckets:
            layout, time = targets[name], latest_seal(layouts[name], targets[name])
            every = {key: row for each in sealed(name, layout, time) for key, row in each.items()}
            seals.append(unseal(transaction, layout, every, time, on_conflict))
        for name, rows in covered.items():
            layout = targets[name]
            # One change for them all, so that replaced rows can take each other's unique values.
            every = {key: row for chunk in living(rows, layout) for key, row in chunk.items()}
            put(rows.layout, layout, every, transaction)
        for seal_again in seals:
            seal_again()

    if target.read(is_empty):
        _fill_empty(target, streamed(), marker_for(definitions.values()))
    else:
        target.write(merge)
