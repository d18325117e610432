"""Deletes everything that has some field values, across the whole catalog."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from lexkey.arguments import row_count
from lexkey.catalog.storing import find_layout
from lexkey.errors import SchemaError
from lexkey.jobs.matching import check_fields, matching_names
from lexkey.jobs.progress import rewind_past_deleted_rows
from lexkey.jobs.steps import run_steps
from lexkey.jobs.versions import abandon_copy, clear_some_leftovers, clear_unused_versions
from lexkey.structures.byte_range import EVERYTHING
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


class _Place(NamedTuple):
    """How far a purge in steps has come."""

    left: tuple[str, ...] | None = None
    """The names that it has yet to finish, from the current one. None before the first step."""
    route: bytes = b""
    """The `Matching.route` of the current name."""
    after: bytes | None = None
    """The last key that was read on that route."""


def _in_steps(router: Router, wanted: Mapping[str, Any], batch_size: int | None) -> list[str]:
    covered: list[str] = []

    def step(transaction: Transaction, place: _Place, budget: int) -> _Place | None:
        # Planned afresh each time, since an index may have been added or dropped meanwhile.
        plans = matching_names(transaction, wanted)
        if place.left is None:
            covered[:] = plans
        names, rows = place.left or tuple(plans), batch_size or budget
        for position, name in enumerate(names):
            if (matching := plans.get(name)) is None:
                if layout := find_layout(transaction, name):
                    raise SchemaError(
                        f"{layout.owner} lost one of the fields while they were being purged, so "
                        "some of the rows may remain; purge it by the fields that it now has"
                    )
                continue
            if budget < 1 or rows < 1:
                return _Place(names[position:])
            cost = 1 + len(matching.layout.indexes)
            after = place.after if place.route == matching.route else None
            last, read = matching.delete_some(transaction, after, max(min(rows, budget // cost), 1))
            rows, budget = rows - read, budget - max(cost * read, 1)
            rewind_past_deleted_rows(transaction, matching.layout)
            abandon_copy(transaction, matching.layout)
            if last is not None:
                return _Place(names[position:], matching.route, last)
        return None

    run_steps(router, step, _Place())
    for name in covered:
        clear_unused_versions(router, name)
    return covered


def _at_once(wanted: Mapping[str, Any], transaction: Transaction) -> list[str]:
    plans = matching_names(transaction, wanted)
    for matching in plans.values():
        matching.delete_all(transaction)
        rewind_past_deleted_rows(transaction, matching.layout)
        abandon_copy(transaction, matching.layout)
        clear_some_leftovers(matching.layout.name, transaction, EVERYTHING, None)
    return list(plans)


def purge(router: Router, fields: Any, *, dry_run: bool, batch_size: Any) -> list[str]:
    wanted = check_fields(fields, "purge")
    size = None if batch_size is None else row_count("batch_size", batch_size, 1)
    if dry_run:
        return list(router.read(partial(matching_names, wanted=wanted)))
    if size is None and router.backend.max_commit_rows is None:
        return router.write(partial(_at_once, wanted))
    return _in_steps(router, wanted, size)
