"""`lexkey ls`."""

from collections.abc import Iterator, Sequence
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from lexkey import Definition, FieldInfo
from lexkey.cli.display.grid import label, show_table
from lexkey.cli.display.terminal import tell
from lexkey.cli.output import json_option, print_json, wants_json
from lexkey.cli.stores import open_existing


def _types(fields: Sequence[FieldInfo]) -> dict[str, str]:
    return {field.name: field.type_text for field in fields}


def _plain(definition: Definition) -> dict[str, Any]:
    return {
        "name": definition.name,
        "kind": definition.kind,
        "key": _types(definition.key),
        "fields": _types(definition.fields),
        "indexes": {
            index.name: {
                "fields": _types(index.fields),
                "unique": index.unique,
                "ready": index.ready,
            }
            for index in definition.indexes
        },
    }


def _section(
    name: Text, kind: str, key: Sequence[FieldInfo], others: Sequence[FieldInfo] = ()
) -> Iterator[list[Text]]:
    for position, field in enumerate([*key, *others]):
        heading = [Text(), Text()] if position else [name, label(kind)]
        mark = label(str(position + 1) if position < len(key) else "")
        yield [*heading, label(field.name), label(field.type_text), mark]


def _lines(definition: Definition) -> Iterator[list[Text]]:
    in_key = _types(definition.key)
    others = [field for field in definition.fields if field.name not in in_key]
    yield from _section(label(definition.name, "bold"), definition.kind, definition.key, others)
    for index in definition.indexes:
        kind = f"{'unfinished ' * (not index.ready)}{'unique ' * index.unique}index"
        yield from _section(label(f"  {index.name}"), kind, (), index.fields)


@click.command()
@click.argument("store")
@json_option
def ls(store: str, as_json: bool) -> None:
    """List keyspaces, tables and indexes, with their fields."""
    with open_existing(store) as db, db.snapshot():
        definitions = [db.describe(name) for name in db.names()]
    if wants_json(as_json):
        print_json(map(_plain, definitions))
    elif definitions:
        gap = [Text()] * 5
        lines = [line for definition in definitions for line in (gap, *_lines(definition))]
        show_table(["name", "kind", "field", "type", "key"], lines[1:], Console())
    else:
        tell("The store has no named keyspaces or tables.")
