"""Moves a name's rows into packed blocks, and out of them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lexkey.catalog.definitions import decode_definition
from lexkey.catalog.layouts import Layout
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import find_layout, stored_definitions
from lexkey.errors import SchemaError, StoreError, described
from lexkey.jobs.steps import Step, read_layout, run_steps
from lexkey.rows.access import packed_storage
from lexkey.rows.write import save_definition
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

if TYPE_CHECKING:
    from lexkey.packed import Compaction

Work = Callable[["Compaction", bytes, int], bytes | None]


def _go_through(router: Router, name: str, work: Work, while_it: Callable[[Layout], bool]) -> None:
    def work_some(step: Step) -> bytes | None:
        layout = find_layout(step.transaction, name)
        if layout is None or not while_it(layout):
            return None
        compaction = packed_storage().Compaction(step.transaction, layout)
        return work(compaction, step.rest(layout.keys.everything).start, step.room())

    run_steps(router, work_some)


def fold_name(router: Router, name: str) -> None:
    """If the name is packed, fold its loose rows and join its small blocks.

    Afterwards no block holds a value that was replaced before the call.
    """
    layout = read_layout(router, name)
    if layout is not None and layout.definition.unpacking:
        _finish_unpacking(router, name)
    elif layout is not None and layout.definition.packed:
        compaction = packed_storage().Compaction
        for work in (compaction.fold_some, compaction.join_some):
            _go_through(router, name, work, lambda now: now.definition.packed)


def fold_all(router: Router) -> None:
    """`fold_name` for every name whose definition this release can read."""
    for name, stored in router.read(stored_definitions).items():
        try:
            decode_definition(name, stored)
        except StoreError:
            continue
        fold_name(router, name)


def _finish_unpacking(router: Router, name: str) -> None:
    def finish(transaction: Transaction) -> bool:
        layout = find_layout(transaction, name)
        if layout is None or not layout.definition.unpacking:
            return True
        # Meanwhile another process may have called set_packed(True), and made more blocks.
        if any(packed_storage().PackedRows(transaction, layout).blocks(*layout.keys.everything)):
            return False
        transaction.delete_many([layout.block_prefix])
        save_definition(transaction, name, replace(layout.definition, unpacking=False))
        return True

    unfold = packed_storage().Compaction.unfold_some
    while not router.write(finish):
        _go_through(router, name, unfold, lambda now: now.definition.unpacking)


def set_packed(router: Router, resolver: Resolver, packed: object) -> None:
    """After a kill the rows are whole, and the same call finishes the job."""
    if not isinstance(packed, bool):
        raise SchemaError(f"set_packed takes True or False, got {described(packed)}")
    router.refuse_in_begin("set_packed")

    def start(transaction: Transaction) -> str:
        layout = resolver.resolve(transaction).layout
        if layout.definition.packed == packed:
            return layout.name
        if not layout.name:
            raise SchemaError("packing is kept in the catalog, which the unnamed keyspace lacks")
        if layout.indexes:
            raise SchemaError(
                f"{layout.owner} has indexes, which a packed table cannot; drop them first"
            )
        packed_storage()
        definition = replace(layout.definition, packed=packed, unpacking=not packed)
        save_definition(transaction, layout.name, definition)
        return layout.name

    if name := router.write(start):
        fold_name(router, name)
    router.read(resolver.resolve)
