"""`purge` and `usage`, and the FIELD=VALUE arguments that pick a tenant's rows everywhere."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import takewhile
from typing import Any, get_args

import click

from lexkey import Database, Definition, FieldInfo
from lexkey.cli.arguments import flag, json_args_option, repeatable, together, values_of
from lexkey.cli.failure import Failure
from lexkey.cli.grid import cell, show_table
from lexkey.cli.output import json_option, print_json, printed_format, wants_json, write_rows
from lexkey.cli.stores import open_existing
from lexkey.cli.terminal import confirm, counted, must_ask, tell, working

Names = Sequence[str] | None
"""The values of `--name`, or None for every keyspace and table."""


def _words(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    """Unlike in `arguments.pairs`, it is the value that may be empty or hold a `=`."""
    words = {}
    for pair in pairs:
        field, equals, word = pair.partition("=")
        if not field or not equals:
            raise click.UsageError(f"Expected FIELD=VALUE, got {pair!r}.")
        if field in words:
            raise click.UsageError(f"The field {field!r} is given twice; give each value in turn.")
        words[field] = word
    return words


_name_option = repeatable(
    "--name names",
    "NAME",
    "Only this keyspace or table, where a value's fields match too. Repeat it for more.",
    callback=lambda _, __, names: names or None,
)
matching_options = together(
    repeatable(
        "--matching words",
        "FIELD=VALUE",
        "Only the rows that purge would delete for this. Repeat it for more fields.",
        callback=_words,
    ),
    _name_option,
    json_args_option,
)


def pairs_text(words: dict[str, str]) -> str:
    return " and ".join(f"{field}={cell(word).plain}" for field, word in words.items())


def _matchable(definition: Definition, is_named: bool) -> dict[str, FieldInfo]:
    """The fields that FIELD=VALUE can match. Those inside a keyspace's value need `--name`."""
    fields = definition.fields if definition.kind == "table" else ()
    if definition.kind == "keyspace" and is_named:
        value = definition.fields[-1].type
        fields = tuple(
            FieldInfo(name=name, type=type_, type_text="")
            for record in (value, *get_args(value))
            for name, type_ in getattr(record, "__annotations__", {}).items()
        )
    return {field.name: field for field in (*fields, *definition.key)}


def read_values(
    db: Database, words: dict[str, str], names: Names, json_args: bool
) -> dict[str, Any]:
    """Each word as a value, on which every keyspace and table with these fields must agree."""
    values: dict[str, Any] = {}
    first_reader = None
    for name in names or db.names():
        fields = _matchable(db.describe(name), bool(names))
        if not words.keys() <= fields.keys():
            continue
        first_reader = first_reader or name
        for field, word in words.items():
            try:
                [value] = values_of([fields[field]], [word], json_args)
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
    """The rows that a purge looks at. They are `exact` if the fields lead the key, so all match."""
    definition = db.describe(name)
    leading = tuple(values[f.name] for f in takewhile(lambda f: f.name in values, definition.key))
    rows, is_exact = db[name].scan(leading).count(), len(leading) == len(values)
    return {"name": name, "kind": definition.kind, "rows": rows, "exact": is_exact}


def _purge(db: Database, values: dict[str, Any], names: Names) -> dict[str, int]:
    """How many rows it has deleted from each keyspace or table that it covers."""
    # One transaction makes the count exact. MongoDB limits those, so there a purge takes several.
    with nullcontext() if db.engine == "mongodb" else db.transaction():
        covered = db.purge(values, names=names, dry_run=True)
        counts = {name: _count(db, name, values) for name in covered}
        db.purge(values, names=covered)
    return counts


def _count(db: Database, name: str, values: dict[str, Any]) -> int:
    """Counts by keys alone where it can, so that a row with a damaged value can be purged."""
    if (plan := _coverage(db, name, values))["exact"] and not db.describe(name).expiry:
        return int(plan["rows"])
    return db.usage(matching=values, names=[name])[name].rows


def _show(plan: list[dict[str, Any]], stderr: bool) -> None:
    lines = [
        (p["name"], p["kind"], f"{'' if p['exact'] else 'any that match, of '}{p['rows']:,}")
        for p in plan
    ]
    show_table(["name", "kind", "rows to delete"], lines, stderr=stderr)


@click.command()
@click.argument("store")
@click.argument("words", nargs=-1, required=True, metavar="FIELD=VALUE...", callback=_words)
@flag("--yes", "Delete without asking.")
@flag("--dry-run", "Show what is covered, and delete nothing.")
@_name_option
@json_args_option
def purge(
    store: str, words: dict[str, str], yes: bool, dry_run: bool, names: Names, json_args: bool
) -> None:
    """Delete the rows with these field values, everywhere.

    It covers each keyspace and table that has all the fields, shows them, and asks first.
    """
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
            _show(plan, stderr=asks)
        if passed_over:
            reason = "as --name leaves them out" if names else "for lack of the fields"
            tell(f"Not covered, {reason}: {', '.join(passed_over)}.")
        if dry_run:
            tell("This was a dry run: nothing was deleted.")
            return
        wanted = pairs_text(words)
        if asks:
            confirm(f"Delete every row with {wanted}, for good?")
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


@click.command()
@click.argument("store")
@matching_options
@json_option
def usage(store: str, words: dict[str, str], names: Names, as_json: bool, json_args: bool) -> None:
    """Count the rows and stored bytes of each keyspace and table.

    The bytes are those of keys, values and index entries, without the engine's own.
    """
    with open_existing(store) as db, working("Counting"):
        values = read_values(db, words, names, json_args) if words else None
        used = db.usage(matching=values, names=names)
    rows = [{"name": name, "rows": each.rows, "bytes": each.bytes} for name, each in used.items()]
    write_rows({"name": str, "rows": int, "bytes": int}, rows, printed_format(as_json))
    if not rows:
        tell("The store has no named keyspaces or tables.")
