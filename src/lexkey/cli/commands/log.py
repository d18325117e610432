"""`log`, which turns the log on and off, and `changes`, which prints it."""

import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime, timedelta
from typing import Any

import click
import msgspec

from lexkey import Change, Database, UnknownNameError
from lexkey.cli.arguments import flag, length_of, option
from lexkey.cli.commands.tenants import Names, matching_options, read_values
from lexkey.cli.output import print_json
from lexkey.cli.stores import following, open_existing
from lexkey.cli.terminal import tell
from lexkey.cli.values.building import form_of

_ANY, _TIME = form_of(Any), form_of(datetime)


@click.command()
@click.argument("store")
@option("--keep", "LENGTH", "Keep changes for 7d or the like.", callback=length_of)
@flag("--old-rows", "With --keep, give replaced and deleted rows too.")
@flag("--off", "Stop the log, and delete it.")
def log(store: str, keep: timedelta | None, old_rows: bool, off: bool) -> None:
    """Turn the log of changes on or off.

    With no option, print the token for this moment.
    """
    if (keep and off) or (old_rows and not keep):
        raise click.UsageError("Give --keep, with or without --old-rows, or give --off.")
    with open_existing(store, writes=bool(keep or off)) as db:
        if keep or off:
            db.set_log(keep, old_rows=old_rows)
            tell("The log is on." if keep else "The log is off, and deleted.")
        else:
            print(db.log_position())


class _Fields:
    """Writes values as `scan` does, or by their own types if their fields have since changed."""

    def __init__(self, db: Database, name: str) -> None:
        self._key, self._forms = [], {}
        with suppress(UnknownNameError):
            definition = db.describe(name)
            self._key = [field.name for field in definition.key]
            self._forms = {field.name: form_of(field.type) for field in definition.fields}

    def _write(self, field: str | None, value: Any) -> Any:
        if field in self._forms and isinstance(value, self._forms[field].holds):
            with suppress(AttributeError, LookupError, TypeError, ValueError):
                return self._forms[field].write(value)
        return _ANY.write(msgspec.to_builtins(value, builtin_types=[bytes]))

    def key(self, key: tuple[Any, ...]) -> list[Any]:
        fields = self._key if len(self._key) == len(key) else [None] * len(key)
        return list(map(self._write, fields, key))

    def row(self, row: dict[str, Any] | None) -> dict[str, Any] | None:
        return row and {field: self._write(field, value) for field, value in row.items()}


def _lines(db: Database, page: list[Change], token: str) -> Iterator[dict[str, Any]]:
    """A commit's token goes on its last line, so that a reader who stops inside it skips none."""
    names = {name: _Fields(db, name) for name in {change.name for change in page}}
    for change, later in zip(page, [*page[1:], None], strict=False):
        fields = names[change.name]
        token = token if later and later.commit == change.commit else change.commit
        yield change._asdict() | {
            "key": fields.key(change.key),
            "row": fields.row(change.row),
            "old": fields.row(change.old),
            "time": _TIME.write(change.time),
            "token": token,
        }


@click.command()
@click.argument("store")
@option("--after", "TOKEN", "Start here, not at the oldest.", default="oldest")
@flag("--follow", "Go on printing changes as they are committed.")
@matching_options
def changes(
    store: str, after: str, follow: bool, words: dict[str, str], names: Names, json_args: bool
) -> None:
    """Print the log's changes as JSON Lines, each with a token for --after."""
    values = None
    with closing(following(store, follow)) as moments:
        for db, wait in moments:
            if words and values is None:
                existing = names and [name for name in names if name in db]
                values = read_values(db, words, existing, json_args)
            while True:
                page = db.changes(after, names=names, matching=values, wait=wait)
                print_json(_lines(db, page.items, after))
                sys.stdout.flush()
                after = page.next or after
                if not page.items:
                    break
