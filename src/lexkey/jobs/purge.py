"""Deletes everything that has some field values, across the whole catalog."""

from functools import partial
from typing import Any

from lexkey.arguments import row_count
from lexkey.catalog.layouts import layout_of
from lexkey.catalog.names import definition_key
from lexkey.errors import SchemaError
from lexkey.jobs.leftovers import abandon_copy, clear_some_leftovers
from lexkey.jobs.steps import Step, rewind_past_deleted_rows, run_at_once, run_steps
from lexkey.jobs.tenant_log import erasing, log_purge, quiet_until
from lexkey.jobs.tenants import Tenant, TenantRows
from lexkey.log.reading import Position, position_of
from lexkey.log.writing import settings_of
from lexkey.rows.changes import DeleteRows, Purge, whole_partition
from lexkey.rows.write import apply
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def _delete_some(rows: TenantRows, cause: Purge, step: Step) -> bytes | None:
    # Maintainers hear of the purge even if it finds no row, since they may outlive the rows.
    apply(step.transaction, rows.layout, DeleteRows([], cause=cause))
    if rule := rows.layout.rollup:  # Unsealed buckets went with the source's rows.
        return rows.before(step.transaction, rule.sealed).delete_some(step, cause)
    return rows.delete_some(step, cause)


def _purge_some(tenant: Tenant, rows: TenantRows, step: Step) -> bytes | None:
    name = rows.layout.name
    if (stored := step.transaction.get(definition_key(name))) is None:
        return None
    if stored != rows.layout.stored:
        layout = layout_of(name, stored)
        if not (tenant.is_in(layout) or (layout.rollup and rows.layout.rollup)):
            raise SchemaError(
                f"{layout.owner} lost one of the fields while they were being purged, so "
                "some of the rows may remain; purge it by the fields that it now has"
            )
        rows = TenantRows(layout, tenant.fields)
    resume = _delete_some(rows, Purge(tenant.fields, is_atomic=False), step)
    abandon_copy(step.transaction, rows.layout)
    return resume


def _delete_all(tenant: Tenant, transaction: Transaction) -> list[str]:
    covered, cause = tenant.rows_and_buckets(transaction), Purge(tenant.fields)
    for name, rows in covered.items():
        if rows.is_partition and not rows.layout.rollup:
            apply(transaction, rows.layout, whole_partition(rows.layout, rows.partition, cause))
            rewind_past_deleted_rows(transaction, rows.layout)
        else:
            run_at_once(transaction, partial(_delete_some, rows, cause))
        abandon_copy(transaction, rows.layout)
        run_at_once(transaction, partial(clear_some_leftovers, name))
    return sorted(covered)


def _at_once(tenant: Tenant, transaction: Transaction) -> list[str]:
    names = _delete_all(tenant, transaction)
    for task in erasing(tenant, log_purge(transaction, tenant)):
        run_at_once(transaction, task)
    return names


def _log_the_end(router: Router, tenant: Tenant, began: Position | None) -> Position | None:
    """Log a purge that took several commits, and return how far to erase the log.

    The entry says that the tenant has no rows, so any that were put meanwhile go in its commit.
    """
    quiet = router.read(partial(quiet_until, tenant, began))

    def finish(transaction: Transaction) -> Position | None:
        if settings_of(transaction) and not quiet_until(tenant, quiet, transaction):
            _delete_all(tenant, transaction)
        return log_purge(transaction, tenant)

    return router.write(finish) if router.read(settings_of) else None


def purge(router: Router, tenant: Tenant, *, dry_run: bool, batch_size: Any) -> list[str]:
    size = None if batch_size is None else row_count("batch_size", batch_size, 1)
    if not dry_run and size is None and router.backend.max_commit_rows is None:
        return router.write(partial(_at_once, tenant))
    covered = router.read(tenant.rows_and_buckets)
    if not dry_run:
        began = router.read(lambda view: position_of(view) if settings_of(view) else None)
        tasks = [partial(_purge_some, tenant, rows) for rows in covered.values()]
        run_steps(router, *tasks, most_rows=size)
        run_steps(router, *(partial(clear_some_leftovers, name) for name in covered))
        run_steps(router, *erasing(tenant, _log_the_end(router, tenant, began)))
    return sorted(covered)
