"""Rewrites a store so that no file holds a deleted byte."""

from functools import partial

from lexkey.backends.contract import Backend
from lexkey.catalog.layouts import TableLayout
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import all_layouts, find_layout
from lexkey.errors import TransactionError
from lexkey.jobs.copies.afresh import clear_some_staged
from lexkey.jobs.fields import finish_dropping_fields
from lexkey.jobs.leftovers import abandon_copy, clear_some_leftovers
from lexkey.jobs.log import trim_some
from lexkey.jobs.packing import fold_name
from lexkey.jobs.rollups import settle_all
from lexkey.jobs.steps import Step, rewind_past_deleted_rows, run_steps
from lexkey.transactions.router import Router


def _forget_deleted_rows(name: str, step: Step) -> None:
    """An unfinished job may hold a deleted row: as its place, or in a migration's copy."""
    if layout := find_layout(step.transaction, name):
        rewind_past_deleted_rows(step.transaction, layout)
        abandon_copy(step.transaction, layout)


def vacuum(router: Router) -> None:
    """Delete the old values that lexkey's own keys still hold, and then vacuum the engine."""
    router.engine.check_writable()
    if router.joinable():
        raise TransactionError("cannot vacuum inside a transaction")
    # An engine without a vacuum of its own raises below, and its store must be left unchanged.
    if type(router.backend).vacuum is not Backend.vacuum:
        layouts, tasks = router.read(all_layouts), (_forget_deleted_rows, clear_some_leftovers)
        run_steps(router, *(partial(task, name) for name in layouts for task in tasks))
        run_steps(router, trim_some, clear_some_staged)
        settle_all(router)  # A marked bucket's stored row may hold a value that was replaced.
        for name, layout in layouts.items():
            if isinstance(layout, TableLayout) and layout.definition.dropping:
                finish_dropping_fields(router, Resolver(layout, catalog_codec))
            fold_name(router, name)  # A block keeps a replaced value until it is folded again.
    router.vacuum()
