"""`lexkey purge`."""

from contextlib import nullcontext
from itertools import takewhile
from typing import Any

import click
from rich.console import Console

from lexkey import Database
from lexkey.cli.arguments import json_args_option
from lexkey.cli.failure import NO, Failure
from lexkey.cli.grid import label, show_table
from lexkey.cli.matching import name_option, pairs_text, read_values, split_pairs
from lexkey.cli.output import print_json, wants_json
from lexkey.cli.stores import open_existing
from lexkey.cli.terminal import confirm, counted, must_ask, tell, working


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


def _purge(db: Database, values: dict[str, Any], names: tuple[str, ...] | None) -> dict[str, int]:
    """How many rows it has deleted from each keyspace or table that it covers."""
    # One transaction makes the count exact. MongoDB limits those, so there a purge takes several.
    with nullcontext() if db.engine == "mongodb" else db.transaction():
        covered = db.purge(values, names=names, dry_run=True)
        counts = {name: _count(db, name, values) for name in covered}
        db.purge(values, names=covered)
    return counts


def _count(db: Database, name: str, values: dict[str, Any]) -> int:
    """Where the key can tell, no row is decoded, so that a damaged one can still be purged."""
    if (plan := _coverage(db, name, values))["exact"] and not db.describe(name).expiry:
        return int(plan["rows"])
    return db.usage(matching=values, names=[name])[name].rows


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
@name_option
@json_args_option
def purge(
    store: str,
    pairs: tuple[str, ...],
    yes: bool,
    dry_run: bool,
    names: tuple[str, ...] | None,
    json_args: bool,
) -> None:
    """Delete the rows with these field values, everywhere.

    It covers each keyspace and table that has all the fields, shows them, and asks first.
    """
    words = split_pairs(pairs)
    asks = must_ask(yes, dry_run)
    with open_existing(store, writes=not dry_run) as db:
        with working("Counting"), db.snapshot():
            values = read_values(db, words, names, json_args)
            covered = db.purge(values, names=names, dry_run=True)
            plan = [_coverage(db, name, values) for name in covered]
            passed_over = sorted({*db.names()} - {*covered})
        if wants_json(False) and not asks:
            print_json(plan)
        else:
            _show(plan, Console(stderr=asks))
        if passed_over:
            reason = "as --name leaves them out" if names else "for lack of the fields"
            tell(f"Not covered, {reason}: {', '.join(passed_over)}.")
        if dry_run:
            tell("This was a dry run: nothing was deleted.")
            return
        wanted = pairs_text(words)
        if asks and not confirm(f"Delete every row with {wanted}, for good?"):
            raise Failure("nothing was deleted", NO)
        try:
            with working("Purging"):
                counts = _purge(db, values, names)
        except KeyboardInterrupt as interruption:
            interruption.add_note("run the purge again to be sure that it is complete")
            raise
    if deleted := [f"{counted(rows, 'row')} from {name}" for name, rows in counts.items() if rows]:
        tell(f"Purged {wanted}: {', '.join(deleted)}.")
    else:
        tell(f"Found no row with {wanted} in {', '.join(counts)}.")
