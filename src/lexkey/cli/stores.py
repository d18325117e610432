"""Opens the store that an argument names."""

import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import click

import lexkey
from lexkey.cli.failure import Failure


def remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    """The callback of an option that says how to open a store, whatever the command does there."""
    context.meta[f"lexkey.{option.name}"] = value


def given(name: str) -> Any:
    """The value of such an option, or None."""
    return click.get_current_context().meta.get(f"lexkey.{name}")


FAMILY_OPTION = click.Option(
    ["--family"],
    metavar="NAME",
    callback=remember,
    expose_value=False,
    help="Use this LMDB sub-database or RocksDB column family as the store.",
)


def directory_of(location: str) -> Path | None:
    """None for a URL."""
    if location in ("", ":memory:"):
        raise Failure(f"expected a directory or a mongodb:// URL, got {location!r}")
    return None if "://" in location else Path(location)


def open_existing(
    location: str, *, writes: bool = False, family: str | None = None
) -> lexkey.Database:
    directory_of(location)
    family = given("family") if family is None else family
    return lexkey.open(location, read_only=not writes, create=False, family=family)


def following(location: str, follows: bool) -> Generator[tuple[lexkey.Database, float], None, None]:
    """The open store, and how long to wait on it for changes: once, or else for ever."""
    while True:
        with open_existing(location) as db:
            if follows and db.engine == "leveldb":
                raise Failure(
                    "no program could write a LevelDB store meanwhile; leave out --follow"
                )
            while follows and db.engine != "rocksdb":
                yield db, 60
            yield db, 0  # A read-only RocksDB handle shows one moment, so it is opened again.
        if not follows:
            return
        time.sleep(0.25)


def is_inside(path: Path, location: str) -> bool:
    """Whether writing `path` would write among a store's own files, however either is spelled."""
    directory = directory_of(location)
    return directory is not None and path.resolve().is_relative_to(directory.resolve())
