"""The kinds of argument and option that several commands take."""

import csv
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, timedelta, tzinfo
from functools import partial, reduce
from typing import Any, Literal, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from lexkey import EncodeError, FieldInfo, col
from lexkey.cli.failure import Failure
from lexkey.cli.terminal import counted
from lexkey.cli.values.building import nature_of
from lexkey.cli.values.form import Ambiguous, Misfit, parse_json, read_word
from lexkey.cli.values.scalars import storable_nanos
from lexkey.cli.values.times import moment_of

Command = TypeVar("Command", bound=Callable[..., Any])


def flag(names: str, meaning: str) -> Callable[[Command], Command]:
    """`names` is the option's, and then its parameter's if that differs, as in "--json as_json"."""
    return click.option(*names.split(), is_flag=True, help=meaning)


def option(
    names: str, takes: str | list[str], meaning: str, **rest: Any
) -> Callable[[Command], Command]:
    """Like `flag`. `takes` is the word for the value in the help, or a list of its choices."""
    if isinstance(takes, str):
        return click.option(*names.split(), metavar=takes, help=meaning, **rest)
    choices = click.Choice(takes, case_sensitive=False)
    return click.option(*names.split(), type=choices, help=meaning, **rest)


repeatable = partial(option, multiple=True)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda made, add: add(made), reversed(decorators), command)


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


def fields_option(names: str, meaning: str) -> Callable[[Command], Command]:
    return repeatable(names, "FIELD,...", meaning, callback=field_list)


def pairs(_: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    """The callback of a repeatable option that takes `NAME=WORD`, where a name may hold a `=`."""
    found = {}
    for text in texts:
        name, _equals, word = text.rpartition("=")
        if not name or not word:
            raise click.BadParameter(f"expected {parameter.metavar}, got {text!r}.")
        if name in found:
            raise click.BadParameter(f"{name!r} is given twice.")
        found[name] = word
    return found


def length_of(_: click.Context, __: click.Parameter, word: str | None) -> timedelta | None:
    """The callback of an option that takes a length of time."""
    if word is None:
        return None
    with suppress(EncodeError):
        if isinstance(length := col("time").bucket(word).every, timedelta):
            return length
    raise click.BadParameter(f"expected a length such as 30s, 15min, 6h or 7d, got {word!r}.")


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
    return option("--timezone zone", "ZONE", purpose, callback=_zone)


_NEGATIVE = re.compile(r"-(\.?\d|inf(inity)?$|PT?\d)", re.IGNORECASE)
_MASK = "\0"  # No real argument holds it.

json_args_option = flag(
    "--json-args", 'Read every value as JSON, so that null is None and "null" is text.'
)
value_options = together(
    zone_option("The zone of dates and times that name none. A date is in UTC without it."),
    json_args_option,
)


class TakesNegatives(click.Command):
    """A command for which `-5` is an argument, while a mistyped option is still an error."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, click.Option)]
        with_value = {name for each in options if not each.is_flag for name in each.opts}
        masked = [
            _MASK + word if _NEGATIVE.match(word) and before not in with_value else word
            for before, word in zip(["", *args], args, strict=False)
        ]
        rest = super().parse_args(ctx, masked)
        for name, given in ctx.params.items():
            if isinstance(given, tuple):
                ctx.params[name] = tuple(word.removeprefix(_MASK) for word in given)
            elif isinstance(given, str):
                ctx.params[name] = given.removeprefix(_MASK)
        return rest


def names_of(fields: Sequence[FieldInfo]) -> str:
    return ", ".join(field.name for field in fields)


def values_of(
    fields: Sequence[FieldInfo],
    words: Sequence[str],
    json_args: bool,
    start: int = 0,
    *,
    role: Literal["partition", "bound", "key"] = "partition",
    zone: tzinfo | None = None,
) -> tuple[Any, ...]:
    """The words as the values of the fields from `start` on.

    In a bound or a key, a field of times takes a date for its midnight, and a time in `zone`.
    A bound may also be a time that the field cannot hold.
    """
    if start + len(words) > len(fields):
        raise Failure(
            f"got {counted(start + len(words), 'value')} "
            f"for {counted(len(fields), 'field')}: {names_of(fields)}"
        )

    def read(field: FieldInfo, word: str) -> Any:
        kind, _, form = nature_of(field.type)
        try:
            if json_args:
                return form.read(parse_json(word))
            moment = moment_of(kind, word, zone) if role != "partition" else None
            if moment and (role, kind) == ("key", "nanos"):
                return storable_nanos(moment, word)
            return read_word(form, word) if moment is None else moment
        except Misfit as misfit:
            advice = f"; say which with --json-args, as {word} or '\"{word}\"'"
            problem = misfit.inside(field.name).explained()
            raise Failure(problem + advice if isinstance(misfit, Ambiguous) else problem) from None

    return tuple(map(read, fields[start:], words))
