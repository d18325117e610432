"""Rewrites a store so that no file holds a deleted byte."""

from lexkey.backends.contract import Backend
from lexkey.catalog.layouts import TableLayout
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import all_layouts
from lexkey.errors import TransactionError
from lexkey.jobs.fields import finish_dropping_fields
from lexkey.jobs.packing import fold_name
from lexkey.jobs.versions import clear_unused_versions
from lexkey.transactions.router import Router


def vacuum(router: Router) -> None:
    """First it deletes the old values that lexkey itself still holds, which the engine cannot."""
    router.engine.check_writable()
    if router.joinable():
        raise TransactionError("cannot vacuum inside a transaction")
    if type(router.backend).vacuum is not Backend.vacuum:  # Else it raises, with nothing changed.
        for name, layout in router.read(all_layouts).items():
            clear_unused_versions(router, name)
            if isinstance(layout, TableLayout) and layout.definition.dropping:
                finish_dropping_fields(router, Resolver(layout, catalog_codec))
            fold_name(router, name)  # A block keeps a replaced value until it is folded again.
    router.vacuum()
