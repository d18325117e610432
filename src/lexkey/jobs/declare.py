"""Brings the catalog into line with what a program declares, one change at a time."""

import contextlib
import os
from collections.abc import Callable
from functools import cache, partial

from msgspec.structs import replace

from lexkey.backends.contract import View, walk
from lexkey.catalog.definitions import StoredDefinition, StoredTable
from lexkey.catalog.layouts import Layout
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import find_layout
from lexkey.declare.declarations import Declaration, TableDeclaration
from lexkey.errors import LexKeyError, ReadOnlyError, SchemaError
from lexkey.jobs.drop import drop
from lexkey.jobs.fields import finish_dropping_fields
from lexkey.jobs.indexes import build_index
from lexkey.jobs.migrate import give_up_if_stopped, migrate
from lexkey.jobs.steps import read_layout
from lexkey.rows.access import packed_storage, rows_of
from lexkey.rows.changes import Reset
from lexkey.rows.write import apply, save_definition
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_Action = Callable[[], object]

_FIELDS_REMAIN = (
    "The class's new fields were added first, and remain. Older classes still read and write; "
    "drop_field removes a field, and deletes its values."
)


def _save(router: Router, name: str, before: Layout | None, after: StoredDefinition) -> None:
    """Store a definition, unless the one that it was planned from has changed meanwhile."""
    if after.packed:
        packed_storage()  # Without the extra, fail before the name exists.

    def save(transaction: Transaction) -> None:
        found = find_layout(transaction, name)
        if (found and found.stored) == (before and before.stored):
            save_definition(transaction, name, after)

    router.write(save)


def _check_hooks(declaration: Declaration, view: View) -> None:
    """Raise `SchemaError` if a hook of the class would change a stored row as it reads it."""
    stored = find_layout(view, declaration.name)
    if stored is not None:
        wider = declaration.widened(stored)
        chunks = walk(rows_of(view, stored), *stored.keys.everything)
        declaration.codec(wider).check_hooks(chunks, wider.keys)


def _next_action(
    router: Router, declaration: Declaration, layout: Layout | None, check_hooks: _Action
) -> _Action | None:
    """What to do to this definition next, or None if it fits. A refusal comes before any change."""
    save, can_write = partial(_save, router, declaration.name, layout), not router.backend.read_only
    if layout is None:
        return partial(save, declaration.first())
    stored = layout.definition
    if stored.loading:
        return partial(drop, router, layout.name, only_if=layout.stored)
    if len(declaration.migrations) > stored.migrations or (
        stored.leftovers and can_write and not router.scope()
    ):
        return partial(migrate, router, declaration)
    revised, adds = declaration.revised(layout), declaration.check_renames(layout)
    if isinstance(declaration, TableDeclaration) and isinstance(stored, StoredTable):
        for name, index in stored.indexes.items():
            if index.building and name in declaration.indexes and can_write:
                return partial(build_index, router, Resolver(layout, catalog_codec), name)
        if not declaration.types.keys().isdisjoint(stored.dropping):
            return partial(finish_dropping_fields, router, Resolver(layout, catalog_codec))
        # One index at a time, so that a build that fails leaves no other waiting behind it. Those
        # that need no new field go first, so that such a failure leaves the definition as it was.
        if can_write and (missing := declaration.missing_indexes(layout)):
            name, index = next(iter(missing.items()))
            indexes = {**stored.indexes, name: replace(index, building=True)}
            revised, adds = replace(stored, indexes=indexes), True
    if adds:
        check_hooks()
    return partial(save, revised) if can_write and revised != stored else None


def declare(router: Router, declaration: Declaration) -> Resolver:
    """Create or change a keyspace or table until it fits the declaration, and tie a handle to it.

    If it fits already, this only reads. Other processes may be doing the same, so the definition
    is read again after each change. A read-only handle gets its wider types without storing them.
    """
    check_hooks = cache(lambda: router.read(partial(_check_hooks, declaration)))
    first = layout = read_layout(router, declaration.name)
    if layout and layout.definition.migrating and not (router.backend.read_only or router.scope()):
        give_up_if_stopped(router, layout.name)
        layout = read_layout(router, declaration.name)
    while action := _next_action(router, declaration, layout, check_hooks):
        try:
            action()
        except LexKeyError as error:
            if first and layout and layout.flat.types.keys() > first.flat.types.keys():
                error.add_note(_FIELDS_REMAIN)
            if layout and isinstance(error, ReadOnlyError):
                error.add_note(
                    f"The declaration would change {layout.owner}; db[{layout.name!r}] reads it "
                    "as it is."
                )
            raise
        layout = read_layout(router, declaration.name)
    assert layout is not None
    if router.backend.read_only and declaration.revised(layout) != layout.definition:
        return Resolver(declaration.widened(layout), declaration.codec, declaration.widened)
    return Resolver(layout, declaration.codec)


def finish_loading(transaction: Transaction, layout: Layout) -> None:
    """Show readers a name that was hidden while it was filled."""
    loaded = save_definition(transaction, layout.name, replace(layout.definition, loading=""))
    apply(transaction, loaded, Reset("load"))


def create_loaded(
    router: Router, name: str, definition: StoredDefinition, load: Callable[[Layout], None]
) -> None:
    """Create a name that nothing else can open until `load` has filled it. A failure leaves none.

    Raises `SchemaError` if the name exists. What a killed load has left does not count.
    """

    def begin(transaction: Transaction) -> Layout:
        if found := find_layout(transaction, name):
            raise SchemaError(f"{found.owner} exists already; drop it first, or use another name")
        return save_definition(transaction, name, replace(definition, loading=os.urandom(8).hex()))

    def finish(transaction: Transaction) -> None:
        finish_loading(transaction, Resolver(layout, catalog_codec).resolve(transaction).layout)

    if (found := read_layout(router, name)) and found.definition.loading:
        drop(router, name, only_if=found.stored)
    layout = router.write(begin)
    try:
        load(layout)
        router.write(finish)
    except BaseException:
        with contextlib.suppress(LexKeyError):
            drop(router, name, only_if=layout.stored)
        raise
