"""How far a job has come through a name's rows.

It is stored with each step, so any process can carry the job on: after a crash, or beside the
process that began it.
"""

from lexkey.backends.contract import walk
from lexkey.catalog.definitions import StoredTable
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import progress_prefix, starting_with
from lexkey.rows.access import rows_of
from lexkey.rows.write import touch
from lexkey.transactions.transaction import Transaction


def progress_key(layout: Layout, job: str) -> bytes:
    return progress_prefix(layout.name) + job.encode()


def heartbeat_key(layout: Layout) -> bytes:
    """Holds who is migrating the name, and changes with each of its steps."""
    return progress_key(layout, "migration")


def next_rows(
    transaction: Transaction, layout: Layout, job: str, count: int
) -> tuple[list[bytes], list[bytes], bool]:
    """Read on from where a job stopped, and record how far it has now come."""
    progress, view = progress_key(layout, job), rows_of(transaction, layout)
    rows, last = layout.keys.everything, transaction.get(progress)
    keys, values, more = view.read(*(rows.after(last) if last else rows), False, count, True)
    if more:
        transaction.put_many({progress: keys[-1]}, layout.owner)
    else:
        transaction.delete_many([progress])
    if not transaction.backend.single_writer:
        # Only writes conflict, and a row that changed meanwhile would leave the job's work stale.
        touch(transaction, layout, dict(zip(keys, values, strict=True)))
    return keys, values, more


def rewind_past_deleted_rows(transaction: Transaction, layout: Layout) -> None:
    """A job's progress is a row's key, which must not outlive a purge of that row."""
    definition = layout.definition
    if not isinstance(definition, StoredTable) or not (
        definition.dropping or any(index.building for index in definition.indexes.values())
    ):
        return
    for keys, lasts in walk(transaction, *starting_with(progress_prefix(layout.name))):
        for progress, last in zip(keys, lasts, strict=True):
            if progress == heartbeat_key(layout):  # Changing it would start the migration again.
                continue
            passed = layout.keys.everything.start, last + b"\0"
            survivor, _, _ = rows_of(transaction, layout).read(*passed, True, 1, False)
            if survivor:  # Even if it is unchanged, to conflict with a purge of that row.
                transaction.put_many({progress: survivor[0]}, layout.owner)
            else:
                transaction.delete_many([progress])
