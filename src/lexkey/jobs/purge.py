"""Deletes everything that has some field values, across the whole catalog."""

from collections.abc import Mapping
from enum import Enum
from itertools import takewhile
from typing import Any

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.storing import all_layouts
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.jobs.progress import rewind_past_deleted_rows
from lexkey.jobs.steps import run_steps
from lexkey.keys.part_writer import write_part
from lexkey.query.rows import rows_of
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import MessageCodec
from lexkey.values.equality import is_same
from lexkey.writes.delete import Deletion, whole_partition


def _plain(value: Any) -> Any:
    """The catalog knows an enum only by its values."""
    return value.value if isinstance(value, Enum) else value


def _plan_one(layout: Layout, wanted: Mapping[str, Any]) -> Deletion | None:
    """How to delete the matching rows of one name, or None if it lacks one of the fields."""
    key = layout.keys.fields
    in_key = {field.name for field in key}
    in_record = layout.fields.keys() if isinstance(layout, TableLayout) else in_key
    if not wanted.keys() <= in_record:
        return None
    try:
        parts = {
            position: write_part(field, wanted[field.name])
            for position, field in enumerate(key)
            if field.name in wanted
        }
    except EncodeError as error:
        raise EncodeError(f"{layout.owner}: {error}") from None
    leading = tuple(wanted[field.name] for field in takewhile(lambda f: f.name in wanted, key))
    if len(leading) == len(wanted):
        return whole_partition(layout, leading)

    later_parts = {position: part for position, part in parts.items() if position >= len(leading)}
    attributes = {}
    if isinstance(layout, TableLayout):
        for name in wanted.keys() - in_key:
            owner = f"field {name!r} of {layout.owner}"
            codec = MessageCodec(owner, layout.flat.annotations[name], layout.fields[name].type)
            _, attributes[name] = codec.round_trip(_plain(wanted[name]))
        reader = layout.flat.reader_of(attributes)

    def matches(keys: list[bytes], values: list[bytes]) -> list[bool]:
        tests = []
        unpacked = layout.keys.unpacker.unpack_many(keys) if later_parts else []
        for position, part in later_parts.items():
            tests.append([write_part(key[position], row[position]) == part for row in unpacked])
        records = reader.decode_many(values) if attributes else []
        for name, value in attributes.items():
            found = (getattr(record, name) for record in records)
            is_nan = value != value
            tests.append([is_same(value, each) if is_nan else each == value for each in found])
        return list(map(all, zip(*tests, strict=True)))

    return Deletion(layout, layout.keys.block(leading), matches)


def _plan(view: View, wanted: Mapping[str, Any]) -> dict[str, Deletion]:
    plans = {name: _plan_one(layout, wanted) for name, layout in all_layouts(view).items()}
    covered = {name: plan for name, plan in plans.items() if plan is not None}
    if not covered:
        raise SchemaError(f"no keyspace or table has the fields {brief(list(wanted))}")
    return covered


def _tidy(transaction: Transaction, deletion: Deletion) -> None:
    if isinstance(deletion.layout, TableLayout):
        rewind_past_deleted_rows(transaction, deletion.layout)


def purge(router: Router, fields: Mapping[str, Any], *, dry_run: bool) -> list[str]:
    if not isinstance(fields, Mapping) or not fields:
        raise SchemaError(f"purge takes a mapping of at least one field, got {described(fields)}")
    wanted = dict(fields)
    if dry_run:
        return list(router.read(lambda view: _plan(view, wanted)))
    covered: list[str] = []

    def at_once(transaction: Transaction) -> None:
        plans = _plan(transaction, wanted)
        covered[:] = plans
        for deletion in plans.values():
            deletion.run(rows_of(transaction, deletion.layout))
            _tidy(transaction, deletion)

    def one_chunk(
        transaction: Transaction, place: tuple[str, bytes | None], budget: int
    ) -> tuple[str, bytes | None] | None:
        # Planned afresh each time, since an index may have been added meanwhile.
        plans = _plan(transaction, wanted)
        covered[:] = plans
        for name, deletion in plans.items():
            if name < place[0]:
                continue
            after = place[1] if name == place[0] else None
            if budget < 1:
                return name, after
            last, budget = deletion.run_part(rows_of(transaction, deletion.layout), after, budget)
            _tidy(transaction, deletion)
            if last is not None:
                return name, last
        return None

    if router.backend.max_commit_rows is None:
        router.write(at_once)
    else:
        start: tuple[str, bytes | None] = "", None
        run_steps(router, one_chunk, start)
    return covered
