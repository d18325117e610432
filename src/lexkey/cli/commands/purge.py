"""`lexkey purge`."""

from itertools import takewhile
from typing import Any

import click
from rich.console import Console

from lexkey import Database
from lexkey.cli.arguments import json_args_option
from lexkey.cli.failure import NO, Failure
from lexkey.cli.grid import label, show_table
from lexkey.cli.matching import pairs_text, read_values, split_pairs
from lexkey.cli.output import print_json, wants_json
from lexkey.cli.stores import open_existing
from lexkey.cli.terminal import confirm, must_ask, tell, working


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
    words = split_pairs(pairs)
    asks = must_ask(yes, dry_run)
    with open_existing(store, writes=not dry_run) as db:
        with working("Counting"), db.snapshot():
            values = read_values(db, words, json_args)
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
        wanted = pairs_text(words)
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
