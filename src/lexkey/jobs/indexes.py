"""Builds and drops an index. The catalog changes first, so that other writers keep up."""

from msgspec.structs import replace

from lexkey.catalog.definitions import StoredIndex
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.resolver import Resolver
from lexkey.errors import (
    DecodeError,
    EncodeError,
    SchemaError,
    UniqueViolationError,
    UnknownNameError,
    brief,
)
from lexkey.jobs.steps import Step, clear_some, next_rows, progress_key, resumable, run_steps
from lexkey.rows.write import index_rows, save_definition
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def unknown_index(table: Layout, name: object) -> UnknownNameError:
    return UnknownNameError(f"{table.owner} has no index called {brief(name)}")


def _progress_key(table: Layout, index: str) -> bytes:
    return progress_key(table, f"index\0{index}")


def _set_index(
    transaction: Transaction, table: TableLayout, name: str, index: StoredIndex | None
) -> None:
    indexes = {**table.definition.indexes, name: index}
    kept = {name: index for name, index in indexes.items() if index is not None}
    save_definition(transaction, table.name, replace(table.definition, indexes=kept))


def build_index(router: Router, resolver: Resolver, name: str) -> None:
    """Finish an index that the catalog lists as building. If a row does not fit, remove it."""
    begun = resolver.latest.layout.indexes[name]

    def build_some(step: Step) -> bytes | None:
        transaction, table = step.transaction, resolver.table(step.transaction)
        index = table.indexes.get(name)
        if index is None or not index.is_like(begun):
            raise SchemaError(f"{begun.owner} was dropped while it was built")
        if not index.definition.building:
            return None
        rows, resume = next_rows(step, table)
        index_rows(transaction, table, index, rows, router.now())
        if resume is None:
            _set_index(transaction, table, name, replace(index.definition, building=False))
        return resume

    try:
        run_steps(router, resumable(_progress_key(resolver.latest.layout, name), build_some))
    except (UniqueViolationError, EncodeError, DecodeError):
        drop_index(router, resolver, name)
        raise


def drop_index(router: Router, resolver: Resolver, name: str) -> None:
    """Drop an index, if it exists. It takes one commit, unless the engine limits their size."""

    def drop_some(step: Step) -> bytes | None:
        transaction, table = step.transaction, resolver.table(step.transaction)
        if (index := table.indexes.get(name)) is None:
            return None
        progress = _progress_key(table, name)
        if transaction.backend.max_commit_rows is None:
            transaction.delete_range(*index.keys.everything)
        elif (resume := clear_some(step, [index.keys.everything])) is not None:
            # With entries missing, the index is like one whose build has yet to start. Writing
            # that place also makes this step conflict with any step of such a build.
            transaction.put_many({progress: b""}, table.owner)
            if not index.definition.building:
                _set_index(transaction, table, name, replace(index.definition, building=True))
            return resume
        transaction.delete_many([progress])
        _set_index(transaction, table, name, None)
        return None

    run_steps(router, drop_some)
