"""`lexkey copy`."""

from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

import click

import lexkey
from lexkey.cli.arguments import flag, option
from lexkey.cli.commands.tenants import Names, matching_options, pairs_text, read_values
from lexkey.cli.failure import Failure
from lexkey.cli.staging import staged
from lexkey.cli.stores import directory_of, following, is_inside
from lexkey.cli.terminal import tell, working


def _time(_: click.Context, __: click.Parameter, word: str | None) -> datetime | None:
    if word is None:
        return None
    with suppress(ValueError):
        if (time := datetime.fromisoformat(word)).tzinfo:
            return time
    raise click.BadParameter(f"expected a time with a zone, like 2025-03-01T12:00Z, got {word!r}.")


def _copy(db: lexkey.Database, location: str, engine: str | None, options: dict[str, Any]) -> str:
    with lexkey.open(location, engine) as target, working("Copying"):
        db.copy_to(target, **options)
        return target.engine


def _follow(
    moments: Iterable[tuple[lexkey.Database, float]], location: str, **options: Any
) -> None:
    with lexkey.open(location, create=False) as target:
        for db, wait in moments:
            position = db.log_position()
            db.copy_to(target, **options)
            with suppress(lexkey.ChangesLostError):  # The next update then starts afresh.
                db.changes(position, limit=1, wait=wait)


@click.command()
@click.argument("source")
@click.argument("target")
@option(
    "--engine",
    ["lmdb", "rocksdb", "leveldb"],
    "The engine of TARGET. A new directory is lmdb unless this says otherwise.",
)
@matching_options
@option(
    "--on-conflict",
    ["error", "replace", "ignore"],
    "For a row whose key TARGET already has.",
    default="error",
    show_default=True,
)
@flag("--update", "Bring an earlier copy up to date.")
@option("--until", "TIME", "Update only as far as this time.", callback=_time)
@flag("--follow", "Go on updating as changes are committed.")
def copy(
    source: str,
    target: str,
    engine: str | None,
    words: dict[str, str],
    names: Names,
    on_conflict: str,
    update: bool,
    until: datetime | None,
    follow: bool,
    json_args: bool,
) -> None:
    """Copy one moment of a store to a new one, on any engine.

    TARGET is a new or empty directory, an empty store, or a URL. With --matching or --name it
    may also be a store that holds other rows, and with --update an earlier copy.
    """
    if until and follow:
        raise click.UsageError("Give --until or --follow, not both.")
    update = update or follow or until is not None
    directory = directory_of(target)
    with closing(following(source, follow)) as moments:
        db, _ = next(moments)
        if follow:
            db.log_position()  # Without a log, this raises before anything is copied.
        if directory is not None and is_inside(directory, source):
            raise Failure(f"{target} is the source, or inside it; copy to another place")
        values = read_values(db, words, names, json_args) if words else None
        options: dict[str, Any] = {"matching": values, "names": names, "on_conflict": on_conflict}
        options |= {"update": update, "until": until}
        if directory is not None and not directory.exists():
            with staged(directory, parents=True) as draft:
                engine = _copy(db, str(draft), engine, options)
        else:
            try:
                engine = _copy(db, target, engine, options)
            except KeyboardInterrupt as interruption:
                advice = "so look before you copy again" if words or names else "so empty it first"
                note = f"the target may hold part of a copy, {advice}"
                interruption.add_note("run it again to finish the update" if update else note)
                raise
        rows = f"the rows with {pairs_text(words)}" if words else "the store"
        if names:
            rows = f"{rows} in " * bool(words) + ", ".join(names)
        tell(f"Copied {rows} from {db.engine} to {engine}.")
        if follow:
            _follow(moments, target, **options)
