"""Brings the catalog into line with what a program declares, one step at a time."""

import contextlib
import os
import warnings
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from lexkey.backends.contract import View, walk
from lexkey.catalog.definitions import StoredDefinition
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import find_layout, lower_format
from lexkey.declare.declarations import Declaration, TableDeclaration
from lexkey.declare.evolution import hook_warning, rename_warning
from lexkey.errors import LexKeyError, ReadOnlyError, SchemaError
from lexkey.jobs.drop import drop
from lexkey.jobs.fields import finish_dropping_fields
from lexkey.jobs.indexes import build_index
from lexkey.jobs.migrate import migrate
from lexkey.rows.access import packed_storage, rows_of
from lexkey.rows.changes import (
    Reset,
)
from lexkey.rows.write import (
    apply,
    save_definition,
)
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

Step = Callable[[], object]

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


def _warn(router: Router, table: TableLayout, declaration: TableDeclaration) -> None:
    """Warn if a hook of the class changes a stored row as it reads it."""

    def hooks(view: View) -> str | None:
        now = find_layout(view, table.name)
        if not isinstance(now, TableLayout):
            return None
        chunks = walk(rows_of(view, now), *now.keys.everything)
        return hook_warning(now, declaration.record_class, chunks)

    if message := router.read(hooks):
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def _plan(router: Router, declaration: Declaration, layout: Layout | None) -> list[Step]:
    """The steps that can be foreseen from this definition. None are left once it fits."""
    save = partial(_save, router, declaration.name, layout)
    if layout is None:
        return [partial(save, declaration.first())]
    if layout.definition.loading:
        return [partial(drop, router, layout.name, only_if=layout.stored)]
    if len(declaration.migrations) > layout.definition.migrations or (
        layout.definition.leftovers and not router.backend.read_only and not router.scope()
    ):
        return [partial(migrate, router, declaration)]
    revised = declaration.revised(layout)
    if not isinstance(declaration, TableDeclaration):
        return [partial(save, revised)] * (revised != layout.definition)
    assert isinstance(layout, TableLayout)
    table = layout.definition
    for name in declaration.indexes:
        if name in table.indexes and table.indexes[name].building:
            return [partial(build_index, router, Resolver(layout, catalog_codec), name)]
    if any(name in table.dropping for name in declaration.record_class.types):
        return [partial(finish_dropping_fields, router, Resolver(layout, catalog_codec))]
    # One index at a time, so that a build that fails leaves no other waiting behind it. Those that
    # need no new field go first, so that such a failure leaves the definition as it was.
    for name, index in declaration.missing_indexes(layout).items():
        indexes = {**table.indexes, name: replace(index, building=True)}
        return [partial(save, replace(table, indexes=indexes))]
    return [partial(save, revised)] * (revised != table)


def declare(router: Router, declaration: Declaration) -> Layout:
    """Create or change a name until it fits the declaration. If it does already, this only reads.

    Other processes may be doing the same, so it plans again after the steps have run.
    """
    first = layout = router.read(partial(find_layout, name=declaration.name))
    while steps := _plan(router, declaration, layout):
        try:
            for step in steps:
                step()
        except LexKeyError as error:
            if first and layout and layout.flat.types.keys() > first.flat.types.keys():
                error.add_note(_FIELDS_REMAIN)
            if layout and isinstance(error, ReadOnlyError):
                error.add_note(
                    f"The declaration would change {layout.owner}; db[{layout.name!r}] reads it "
                    "as it is."
                )
            raise
        layout = router.read(partial(find_layout, name=declaration.name))
    assert layout is not None
    if (
        first is not None
        and first.storage_name == layout.storage_name
        and not first.definition.loading
        and first.flat.types != layout.flat.types
        and (message := rename_warning(first, declaration.codec(layout).types))
    ):
        warnings.warn(message, UserWarning, stacklevel=3)
    if (
        isinstance(declaration, TableDeclaration)
        and isinstance(first, TableLayout)
        and first.storage_name == layout.storage_name
        and (first.flat.types.keys(), first.indexes.keys())
        != (layout.flat.types.keys(), layout.indexes.keys())
    ):
        _warn(router, first, declaration)
    return layout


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
        loaded = Resolver(layout, catalog_codec).resolve(transaction).layout
        loaded = save_definition(transaction, name, replace(loaded.definition, loading=""))
        apply(transaction, loaded, Reset("load"))
        lower_format(transaction)

    if (found := router.read(partial(find_layout, name=name))) and found.definition.loading:
        drop(router, name, only_if=found.stored)
    layout = router.write(begin)
    try:
        load(layout)
        router.write(finish)
    except BaseException:
        with contextlib.suppress(LexKeyError):
            drop(router, name, only_if=layout.stored)
            router.write(lower_format)
        raise
