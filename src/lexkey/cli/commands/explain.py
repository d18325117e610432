"""`lexkey explain`."""

import re
from collections.abc import Sequence
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from lexkey import FieldInfo, KeySchema
from lexkey.cli.display.grid import cell, label, show_table
from lexkey.cli.failure import Failure
from lexkey.cli.output import json_option, print_json, wants_json
from lexkey.cli.stores import open_existing
from lexkey.cli.values.building import form_of
from lexkey.cli.values.form import sketch

_Pairs = Sequence[tuple[str, Any]]


def _key_of(text: str) -> bytes:
    try:
        return bytes.fromhex(re.sub(r"(?i)\b0x|:", " ", text))
    except ValueError:
        raise Failure(f"expected a key as pairs of hex digits, got {sketch(text)}") from None


def _plain(fields: Sequence[FieldInfo], pairs: _Pairs) -> dict[str, Any]:
    return {
        name: form_of(field.type).write(value)
        for field, (name, value) in zip(fields, pairs, strict=False)
    }


def _lines(fields: Sequence[FieldInfo], pairs: _Pairs) -> list[list[Text]]:
    lines = []
    plain = _plain(fields, pairs)
    for field, (name, value) in zip(fields, pairs, strict=False):
        part = KeySchema({name: field.type}).pack((value,))
        shown = cell(plain[name])
        shown.justify = None
        lines.append([label(name), label(field.type_text), shown, label(part.hex())])
    return lines


@click.command()
@click.argument("store")
@click.argument("digits", metavar="HEX")
@json_option
def explain(store: str, digits: str, as_json: bool) -> None:
    """Split a raw key into its named, decoded fields.

    HEX is a stored key, from a log or an engine's own tool. It may have 0x, spaces or colons.
    """
    key = _key_of(digits)
    with open_existing(store) as db, db.snapshot():
        info = db.explain(key)
        definition = db.describe(info.name)
    indexed = next((index.fields for index in definition.indexes if index.name == info.index), ())
    if wants_json(as_json):
        parts = {"indexed": _plain(indexed, info.indexed), "key": _plain(definition.key, info.key)}
        print_json([{"name": info.name, "index": info.index, **parts}])
        return
    console = Console()
    owner = f"{definition.kind} {info.name}"
    heading = (
        f"A row of {owner}" if info.index is None else f"An entry of index {info.index} of {owner}"
    )
    console.print(label(heading), "")
    lines = _lines(indexed, info.indexed)
    if info.indexed and info.key:
        lines.append([label("for the row", "dim"), Text(), Text(), Text()])
    lines += _lines(definition.key, info.key)
    show_table(["field", "type", "value", "bytes"], lines, console)
