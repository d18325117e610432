"""`lexkey purge`."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import click
from rich.console import Console

from lexkey import Database, Definition, FieldInfo
from lexkey.cli.arguments import json_args_option, value_of
from lexkey.cli.display.grid import cell, label, show_table
from lexkey.cli.display.terminal import can_ask, confirm, tell, working
from lexkey.cli.failure import NO, Failure
from lexkey.cli.output import print_json, wants_json
from lexkey.cli.stores import open_existing


def _split(pairs: Sequence[str]) -> dict[str, str]:
    words = {}
    for pair in pairs:
        field, equals, word = pair.partition("=")
        if not field or not equals:
            raise click.UsageError(f"Expected FIELD=VALUE, got {pair!r}.")
        if field in words:
            raise click.UsageError(f"The field {field!r} is given twice; purge each value in turn.")
        words[field] = word
    return words


def _matchable(definition: Definition) -> dict[str, FieldInfo]:
    record = definition.fields if definition.kind == "table" else ()
    return {field.name: field for field in (*record, *definition.key)}


def _values(db: Database, words: dict[str, str], json_args: bool) -> dict[str, Any]:
    """Each word as the value that all the names which have these fields take it for."""
    values: dict[str, Any] = {}
    first_reader = None
    for name in db.names():
        fields = _matchable(db.describe(name))
        if not words.keys() <= fields.keys():
            continue
        first_reader = first_reader or name
        for field, word in words.items():
            try:
                value = value_of(fields[field], word, json_args)
            except Failure as failure:
                raise Failure(f"in {name!r}, {failure}") from None
            known = values.setdefault(field, value)
            if known != value and repr(known) != repr(value):
                raise Failure(
                    f"field {field!r} is {known!r} in {first_reader!r} but {value!r} in {name!r}, "
                    "so no one value fits both"
                )
            if type(value) is int:  # A float field takes an int, but not the other way round.
                values[field] = value
    return values or words  # If nothing has the fields, the store says so.


def _coverage(db: Database, name: str, values: dict[str, Any]) -> dict[str, Any]:
    definition = db.describe(name)
    leading = [
        values[field.name] for field in takewhile(lambda f: f.name in values, definition.key)
    ]
    rows = db[name].scan(tuple(leading)).count()
    return {
        "name": name,
        "kind": definition.kind,
        "rows": rows,
        "exact": len(leading) == len(values),
    }


def _show(plan: list[dict[str, Any]], console: Console) -> None:
    lines = [
        [
            label(each["name"]),
            label(each["kind"]),
            label(f"{'' if each['exact'] else 'any that match, of '}{each['rows']:,}"),
        ]
        for each in plan
    ]
    show_table(["name", "kind", "rows to delete"], lines, console)


@click.command()
@click.argument("store")
@click.argument("pairs", nargs=-1, required=True, metavar="FIELD=VALUE...")
@click.option("--yes", is_flag=True, help="Delete without asking.")
@click.option("--dry-run", is_flag=True, help="Show what is covered, and delete nothing.")
@json_args_option
def purge(store: str, pairs: tuple[str, ...], yes: bool, dry_run: bool, json_args: bool) -> None:
    """Delete the rows with these field values, everywhere.

    It covers each keyspace and table that has all the fields, shows them, and asks first.
    """
    words = _split(pairs)
    asks = not (yes or dry_run)
    if asks and not can_ask():
        raise Failure("there is no terminal to ask on; give --yes to delete, or --dry-run to look")
    with open_existing(store, writes=not dry_run) as db:
        with working("Counting"), db.snapshot():
            values = _values(db, words, json_args)
            plan = [_coverage(db, name, values) for name in db.purge(values, dry_run=True)]
            passed_over = sorted({*db.names()} - {each["name"] for each in plan})
        if wants_json(False) and not asks:
            print_json(plan)
        else:
            _show(plan, Console(stderr=asks))
        if passed_over:
            tell(f"Not covered, for lack of the fields: {', '.join(passed_over)}.")
        if dry_run:
            tell("This was a dry run: nothing was deleted.")
            return
        wanted = " and ".join(f"{field}={cell(word).plain}" for field, word in words.items())
        if asks and not confirm(f"Delete every row with {wanted}, for good?"):
            raise Failure("nothing was deleted", NO)
        try:
            with working("Purging"):
                covered = db.purge(values)
        except KeyboardInterrupt as interruption:
            interruption.add_note("run the purge again to be sure that it is complete")
            raise
    if any(each["rows"] for each in plan):
        tell(f"Purged {wanted} from {', '.join(covered)}.")
    else:
        tell(f"Found no row with {wanted} in {', '.join(covered)}.")
