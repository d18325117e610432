"""`apply`, through which every change to a row goes, and `save_definition` for definitions."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

from lexkey.backends.contract import walk
from lexkey.catalog.definitions import StoredDefinition
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout, layout_of
from lexkey.catalog.storing import store_definition
from lexkey.errors import EncodeError, UniqueViolationError
from lexkey.rows.access import stored_rows_of
from lexkey.rows.changes import Change, DeleteRange, DeleteRows, PutColumns, PutRows, Reset
from lexkey.rows.checked_deletes import CheckedDeletes
from lexkey.rows.kernel import Indexes, existing, put_rows
from lexkey.rows.maintainer import Maintainer, Write
from lexkey.rows.notes import MigrationNotes
from lexkey.structures.sorted_rows import as_rows
from lexkey.transactions.read_set import Draft
from lexkey.transactions.transaction import Transaction, WritableView

Clock = Callable[[], int]
"""Gives the time in nanoseconds since 1970. It is called only for a name with expiry."""

_kinds: list[type[Maintainer]] = [Indexes, MigrationNotes]
_WITHOUT_DEFINITION: list[type[Maintainer]] = [Indexes, CheckedDeletes]


def attach(kind: type[Maintainer]) -> None:
    """From now on, ask this kind for the maintainers of every name, in every store."""
    _kinds.append(kind)
    maintainers_of.cache_clear()


@lru_cache(maxsize=1024)
def maintainers_of(layout: Layout) -> tuple[Maintainer, ...]:
    """A layout that is not stored is the unnamed keyspace, or the copy that a migration builds.

    The first needs only `CheckedDeletes`, and the second only `Indexes`.
    """
    kinds = _WITHOUT_DEFINITION if layout.stored is None else _kinds
    return tuple(maintainer for kind in kinds for maintainer in kind.of(layout))


def apply(
    transaction: Transaction, layout: Layout, change: Change, clock: Clock | None = None
) -> None:
    """Change a name's rows, and all that is kept in step with them.

    `layout` is the name's definition in the transaction, and a put needs the `clock`. If this
    raises, the caller undoes what it has written. A refusal has the position of its row.
    """
    now = clock() if clock and layout.expiry else 0
    if type(transaction) is Draft:
        transaction.record(partial(_apply, layout, change, now), _depends_on(layout, change))
    else:
        _apply(layout, change, now, transaction)


def _depends_on(layout: Layout, change: Change) -> list[bytes]:
    """The keys whose stored rows decide what a change leaves there."""
    if not isinstance(change, PutRows | PutColumns):
        return []
    if change.on_conflict == "replace" and not (change.codec and change.codec.completion(layout)):
        return []
    return list(change.rows if isinstance(change, PutRows) else change.columns.keys[:])


def _apply(layout: Layout, change: Change, now: int, transaction: Transaction) -> None:
    rows: WritableView = transaction
    # A drop or a copy reads no packed row, so it must work even if lexkey[packed] is not installed.
    if layout.has_blocks and not (type(change) is Reset and not change.puts):
        rows = stored_rows_of(transaction, layout)
    write = Write(transaction, layout, rows, now, change, apply)
    _APPLIERS[type(change)](write, change, maintainers_of(layout))


def _put_columns(write: Write, change: PutColumns, maintainers: tuple[Maintainer, ...]) -> None:
    layout, columns, runs = write.layout, change.columns, []
    must_check = layout.expiry and layout.expiry.admits_naive and columns.has_naive_times
    if not must_check and all(each.takes_columns(write, columns) for each in maintainers):
        runs = columns.put_blocks(write.rows, layout)
        for maintainer in maintainers:
            maintainer.put_columns(write, columns, runs)
    # The rows in the gaps between the packed runs are put in the ordinary way.
    edges = [0, *(edge for run in runs for edge in run), len(columns.positions)]
    gaps = list(pairwise(edges))[::2]
    keys, values = columns.rows(gaps)
    try:
        rest = PutRows(as_rows(keys, values), change.on_conflict, change.codec)
        _apply(layout, rest, write.now, write.transaction)
    except (EncodeError, UniqueViolationError) as error:
        if error.row is not None:
            places = [place for gap in gaps for place in range(*gap)]
            error.row = int(columns.positions[places[error.row]])
        raise


def _delete_rows(write: Write, change: DeleteRows, maintainers: tuple[Maintainer, ...]) -> None:
    rows = change
    if not rows.values and any(each.needs_old_rows for each in maintainers):
        stored = existing(write.rows, rows.keys)
        rows = DeleteRows(list(stored), list(stored.values()), rows.cause)
    for maintainer in maintainers:
        maintainer.delete(write, rows)
    write.rows.delete_many(change.keys)


def _delete_range(write: Write, change: DeleteRange, maintainers: tuple[Maintainer, ...]) -> None:
    """The rows are read only if a maintainer cannot take the range whole."""
    if by_row := [rest for each in maintainers if (rest := each.delete_range(write, change))]:
        with_values = any(each.needs_old_rows for each in by_row)
        for keys, values in walk(write.rows, *change.rows, with_values=with_values):
            for maintainer in by_row:
                maintainer.delete(write, DeleteRows(keys, values, change.cause))
    write.rows.delete_range(*change.rows)


def _rewrite(view: WritableView, change: Reset, owner: str) -> None:
    for keys in change.ranges:
        view.delete_range(*keys)
    if change.deletes:
        view.delete_many(change.deletes)
    view.put_many(change.puts, owner)


def _reset(write: Write, change: Reset, maintainers: tuple[Maintainer, ...]) -> None:
    for maintainer in maintainers:
        maintainer.reset(write, change)
    _rewrite(write.rows, change, write.layout.owner)


_APPLIERS: dict[type, Callable[[Write, Any, tuple[Maintainer, ...]], None]] = {
    PutRows: put_rows,
    PutColumns: _put_columns,
    DeleteRows: _delete_rows,
    DeleteRange: _delete_range,
    Reset: _reset,
}


def reset_keys(transaction: Transaction, layout: Layout | None, change: Reset) -> None:
    """`apply` for a `Reset` of keys as the engine holds them, with the blocks among them.

    There is no `layout` if the definition is damaged, or the store is a copy that has none yet.
    """
    if layout is not None:
        apply(transaction, layout, Reset(change.cause))
    _rewrite(transaction, change, f"the {change.cause}")


def touch(transaction: Transaction, layout: Layout, rows: Mapping[bytes, bytes]) -> None:
    """Write rows again as they are, which is no change, to conflict with their other writers."""
    stored_rows_of(transaction, layout).put_many(rows, layout.owner)


def index_rows(
    transaction: Transaction,
    layout: Layout,
    index: IndexLayout,
    rows: Mapping[bytes, bytes],
    now: int,
) -> None:
    """Give stored rows their entries in an index that is being built."""
    write = Write(transaction, layout, transaction, now, Reset("load"), apply)
    Indexes(layout, [index]).build(write, rows)


def _redefine(name: str, definition: StoredDefinition | None, transaction: Transaction) -> bytes:
    for kind in _kinds:
        definition = kind.redefine(transaction, name, definition)
    return store_definition(transaction, name, definition)


def save_definition(transaction: Transaction, name: str, definition: StoredDefinition) -> Layout:
    """Store a definition, once each kind of maintainer has had its say."""
    return layout_of(name, transaction.record(partial(_redefine, name, definition)))


def delete_definition(transaction: Transaction, name: str) -> None:
    """The last step of a drop."""
    transaction.record(partial(_redefine, name, None))
