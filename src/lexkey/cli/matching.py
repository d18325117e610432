"""`FIELD=VALUE` arguments, which pick rows in every keyspace and table that has the fields."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from lexkey import Database, Definition, FieldInfo
from lexkey.cli.arguments import value_of
from lexkey.cli.failure import Failure
from lexkey.cli.grid import cell

matching_option = click.option(
    "--matching",
    multiple=True,
    metavar="FIELD=VALUE",
    help="Only the rows that purge would delete for this. Repeat it for more fields.",
)
name_option = click.option(
    "--name",
    "names",
    multiple=True,
    metavar="NAME",
    callback=lambda _, __, names: names or None,
    help="Only this keyspace or table, where a value's fields match too. Repeat it for more.",
)


def split_pairs(pairs: Sequence[str]) -> dict[str, str]:
    words = {}
    for pair in pairs:
        field, equals, word = pair.partition("=")
        if not field or not equals:
            raise click.UsageError(f"Expected FIELD=VALUE, got {pair!r}.")
        if field in words:
            raise click.UsageError(f"The field {field!r} is given twice; give each value in turn.")
        words[field] = word
    return words


def pairs_text(words: dict[str, str]) -> str:
    return " and ".join(f"{field}={cell(word).plain}" for field, word in words.items())


def _matchable(definition: Definition, is_named: bool) -> dict[str, FieldInfo]:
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
    db: Database, words: dict[str, str], names: Sequence[str] | None, json_args: bool
) -> dict[str, Any]:
    """Each word as the value that all the names which have these fields take it for."""
    values: dict[str, Any] = {}
    first_reader = None
    for name in names or db.names():
        fields = _matchable(db.describe(name), bool(names))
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
