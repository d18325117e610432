"""The commands that look after a whole store: `check`, `expire`, `compact` and `vacuum`."""

from datetime import timedelta

import click

from lexkey.cli.arguments import flag, length_of, option
from lexkey.cli.definitions import span_text
from lexkey.cli.failure import NO, Failure
from lexkey.cli.output import json_option, printed_format, write_rows
from lexkey.cli.stores import open_existing
from lexkey.cli.terminal import counted, printable, tell, working


@click.command()
@click.argument("store")
def check(store: str) -> None:
    """Verify keys, values and indexes; exit with 1 on problems.

    Each problem is printed on a line of its own.
    """
    with open_existing(store) as db, working("Checking"):
        problems = db.check()
        is_typed = bool(problems or db.names())
    for problem in problems:
        print(printable(problem), flush=True)
    if problems:
        raise Failure("the check found problems", NO)
    tell(
        "No problems found." if is_typed else "No problems found, but no catalog to check keys by."
    )


@click.command()
@click.argument("store")
@click.argument("name", required=False)
@option("--field", "FIELD", "Have the rows of NAME expire by this time.")
@option("--after", "LENGTH", "30d or the like after it.", callback=length_of)
@flag("--never", "Have the rows of NAME never expire.")
@click.option(
    "--revive/--no-revive",
    default=None,
    help="Whether expired rows that the new rule would keep come back, or are deleted.",
)
@json_option
def expire(
    store: str,
    name: str | None,
    field: str | None,
    after: timedelta | None,
    never: bool,
    revive: bool | None,
    as_json: bool,
) -> None:
    """Delete the rows that have expired, or set when NAME's do.

    No read shows them any more; this frees their space. It is safe to stop, and to run again.
    Setting a rule hides rows at once, and leaves them for a later run without NAME to delete.
    """
    if (name, field, after, never, revive) != (None, None, None, False, None):
        if name is None or {field is None, after is None} != {never}:
            raise click.UsageError("To set a rule, give NAME, and --field with --after or --never.")
        with open_existing(store, writes=True) as db, working("Setting the rule"):
            db[name].set_expiry(field, after, revive=revive)
        rule = f"expire {span_text(after)} after the time in {field}" if after else "never expire"
        return tell(f"The rows of {name} now {rule}.")
    with open_existing(store, writes=True) as db, working("Sweeping"):
        swept = db.expire()
    rows = [{"name": name, "rows": count} for name, count in swept.items()]
    write_rows({"name": str, "rows": int}, rows, printed_format(as_json))
    tell(f"Deleted {counted(sum(swept.values()), 'expired row')}.")


_NOTHING_TO_DO = {
    "lmdb": "LMDB reuses free space and never shrinks; lexkey vacuum makes it smaller.",
    "mongodb": "MongoDB manages its own files, so there was nothing to do.",
}


@click.command()
@click.argument("store")
def compact(store: str) -> None:
    """Give the space of deleted rows back to the system.

    LMDB reuses that space and never shrinks; vacuum makes it smaller.
    """
    with open_existing(store, writes=True) as db, working("Compacting"):
        db.compact()
        engine = db.engine
    tell(_NOTHING_TO_DO.get(engine, "Compacted."))


@click.command()
@click.argument("store")
def vacuum(store: str) -> None:
    """Rewrite a store, so that no file holds a deleted byte.

    It is then as small as a fresh copy. Writers wait meanwhile. Stop any program first that has
    the store open through another library, or through an older lexkey.
    """
    with open_existing(store, writes=True) as db, working("Vacuuming"):
        db.vacuum()
    tell("Vacuumed.")
