"""The kinds of option value that several commands take."""

import csv
from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _listed(text: str) -> list[str]:
    """The items of `a,b,c`. One that holds a comma goes in double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def field_list(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> list[str]:
    """The callback of a repeatable option that takes `FIELD,FIELD`."""
    names = [name for text in texts for name in _listed(text) or [""]]
    if "" in names:
        raise click.BadParameter("a field's name is empty.")
    if len(set(names)) < len(names):
        raise click.BadParameter(f"{max(names, key=names.count)!r} is given twice.")
    return names


def pairs(_: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    """The callback of a repeatable option that takes `NAME=WORD`, where a name may hold a `=`."""
    found = {}
    for text in texts:
        name, _equals, word = text.rpartition("=")
        if not name or not word:
            raise click.BadParameter(f"expected {option.metavar}, got {text!r}.")
        if name in found:
            raise click.BadParameter(f"{name!r} is given twice.")
        found[name] = word
    return found


def _zone(_: click.Context, __: click.Parameter, name: str | None) -> tzinfo | None:
    if name is None:
        return None
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise click.BadParameter(
            f"no time zone is named {name!r}; names look like UTC or America/New_York."
        ) from None


def zone_option(purpose: str) -> Callable[[Command], Command]:
    return click.option("--timezone", "zone", metavar="ZONE", callback=_zone, help=purpose)
