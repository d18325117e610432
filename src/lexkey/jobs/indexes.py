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
from lexkey.jobs.progress import next_rows, progress_key
from lexkey.jobs.steps import clear_part, run_steps
from lexkey.rows.write import (
    index_rows,
    save_definition,
)
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def unknown_index(table: Layout, name: object) -> UnknownNameError:
    return UnknownNameError(f"{table.owner} has no index called {brief(name)}")


def _job(name: str) -> str:
    """What the progress of an index's build is stored under."""
    return f"index\0{name}"


def _set_index(
    transaction: Transaction, table: TableLayout, name: str, index: StoredIndex | None
) -> None:
    indexes = {**table.definition.indexes, name: index}
    kept = {name: index for name, index in indexes.items() if index is not None}
    save_definition(transaction, table.name, replace(table.definition, indexes=kept))


def build_index(router: Router, resolver: Resolver, name: str) -> None:
    """Finish an index that the catalog lists as building. If a row does not fit, remove it."""
    begun = resolver.latest.layout.indexes[name]

    def step(transaction: Transaction, _: bool, count: int) -> bool | None:
        table = resolver.table(transaction)
        index = table.indexes.get(name)
        if index is None or not index.is_like(begun):
            raise SchemaError(f"{begun.owner} was dropped while it was built")
        if not index.definition.building:
            return None
        keys, values, more = next_rows(transaction, table, _job(name), count)
        index_rows(transaction, table, index, dict(zip(keys, values, strict=True)), router.now())
        if more:
            return True
        _set_index(transaction, table, name, replace(index.definition, building=False))
        return None

    try:
        run_steps(router, step, True)
    except (UniqueViolationError, EncodeError, DecodeError):
        drop_index(router, resolver, name, missing_ok=True)
        raise


def drop_index(router: Router, resolver: Resolver, name: str, *, missing_ok: bool = False) -> None:
    def step(transaction: Transaction, rest: ByteRange, count: int) -> ByteRange | None:
        table = resolver.table(transaction)
        index = table.indexes.get(name) if isinstance(name, str) else None
        if index is None:
            if rest is EVERYTHING and not missing_ok:
                raise unknown_index(table, name)
            return None
        entries, progress = index.keys.everything, progress_key(table, _job(name))
        left = clear_part(transaction, entries.within(rest), count)
        if left is None and rest.start <= entries.start:
            transaction.delete_many([progress])
            _set_index(transaction, table, name, None)
            return None
        # An index with entries missing is one whose build has yet to start. Writing that down
        # also conflicts with a step of such a build.
        transaction.put_many({progress: b""}, table.owner)
        if not index.definition.building:
            _set_index(transaction, table, name, replace(index.definition, building=True))
        # Other writers still add entries to the part that has been cleared. So start again at the
        # end, until so few are left that one step can delete them and the index together.
        return left or entries

    run_steps(router, step, EVERYTHING)
