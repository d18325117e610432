"""The commands that show a store: `ls`, `scan`, `get`, `dump` and `explain`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from datetime import tzinfo
from pathlib import Path
from typing import Any

import click

from lexkey import FieldInfo, KeyInfo, KeySchema, SchemaError
from lexkey.cli import output
from lexkey.cli.arguments import TakesNegatives, flag, names_of, option, value_options, values_of
from lexkey.cli.definitions import show_definitions
from lexkey.cli.failure import NO, Failure
from lexkey.cli.grid import cell, label, show_lines, show_table
from lexkey.cli.selection import Selection, filter_options, range_options, select_option, types_of
from lexkey.cli.staging import replacing
from lexkey.cli.stores import directory_of, given, is_inside, open_existing
from lexkey.cli.terminal import counted, tell, working
from lexkey.cli.unnamed import (
    handle_of,
    hex_bytes,
    show_first_keys,
    unnamed_definition,
    unnamed_options,
)
from lexkey.cli.values.building import form_of


@click.command()
@click.argument("store")
@output.json_option
def ls(store: str, as_json: bool) -> None:
    """List keyspaces, tables and indexes, with their fields.

    Of another program's store, list the families and the first keys of each.
    """
    family = given("family")
    with open_existing(store, family=family or "") as db, db.snapshot():
        definitions = [db.describe(name) for name in db.names()]
        others = db.families() if family is None else []
        try:
            has_keys = db.keyspace(None, key={"key": bytes}).scan(limit=1).count()
        except SchemaError:  # The store has a catalog.
            has_keys = 0
    if not definitions and (has_keys or others):
        show_first_keys(store, [family or ""] * has_keys + others, as_json=as_json)
    elif definitions or output.wants_json(as_json):
        show_definitions(definitions, as_json=as_json)
        if others:
            tell(f"The store also has the families {', '.join(others)}, which --family opens.")
    else:
        tell("The store has no named keyspaces or tables.")


@click.command(cls=TakesNegatives)
@click.argument("store")
@click.argument("name")
@range_options
@filter_options
@select_option
@flag("--count", "Print only the number of rows.")
@output.json_option
@output.csv_option
@output.raw_option
@unnamed_options
def scan(
    store: str, name: str, count: bool, as_json: bool, as_csv: bool, raw: bool, **selected: Any
) -> None:
    """Print a range of rows.

    PARTITION is the values of the key's leading fields, matched whole.
    """
    selection, form = Selection(**selected), output.printed_format(as_json, as_csv)
    with open_existing(store) as db:
        handle, definition = handle_of(db, name)
        rows, types = selection.scan(handle, definition), types_of(definition, selection.select)
        if count:
            with working(f"Counting {name}"):
                number = rows.count()
            print(number)
        elif form == "table" and rows.first() is None:
            tell("No rows.")
        else:
            # What reads a pipe may well write to the terminal, and a bar would garble that.
            title = f"Scanning {name}" if output.goes_to_a_file() else ""
            _, formulas = output.write_scan(rows, types, form, title, raw=raw)
            output.tell_of_formulas(formulas)


@click.command(cls=TakesNegatives)
@click.argument("store")
@click.argument("name")
@click.argument("key", nargs=-1, required=True)
@output.json_option
@value_options
@unnamed_options
def get(
    store: str, name: str, key: Sequence[str], as_json: bool, json_args: bool, zone: tzinfo | None
) -> None:
    """Print one row, or exit with 1 if it is absent.

    KEY is a value for each of the key's fields.
    """
    with open_existing(store) as db, db.snapshot():
        handle, definition = handle_of(db, name)
        if missing := definition.key[len(key) :]:
            raise Failure(f"the key lacks {names_of(missing)}; scan takes a part of a key")
        values = values_of(definition.key, key, json_args, role="key", zone=zone)
        # A scan gives the key as it is stored, and tells a value of None from no row.
        rows = handle.scan(values, limit=1)
        if rows.first() is None:
            raise Failure(f"{definition.kind} {name!r} has no row with that key", NO)
        output.write_scan(rows, types_of(definition), output.printed_format(as_json))


def _plain(fields: Sequence[FieldInfo], pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    named = zip(fields, pairs, strict=False)
    return {name: form_of(field.type).write(value) for field, (name, value) in named}


def _lines(fields: Sequence[FieldInfo], pairs: Sequence[tuple[str, Any]]) -> Iterator[Any]:
    for field, (name, value) in zip(fields, pairs, strict=False):
        shown = cell(form_of(field.type).write(value))
        shown.justify = None
        yield name, field.type_text, shown, KeySchema({name: field.type}).pack((value,)).hex()


@click.command()
@click.argument("store")
@click.argument("digits", metavar="HEX")
@output.json_option
@unnamed_options
def explain(store: str, digits: str, as_json: bool) -> None:
    """Split a raw key into its named, decoded fields.

    HEX is a stored key, from a log or an engine's own tool. It may have 0x, spaces or colons.
    """
    key = hex_bytes(digits, "a key")
    if fields := given("unnamed_key"):
        definition = unnamed_definition(fields)
        if not key.startswith(definition.prefix):
            raise Failure(f"the key does not start with the prefix {definition.prefix.hex()}")
        types = {field.name: field.type for field in definition.key}
        values = KeySchema(types).unpack(key.removeprefix(definition.prefix))
        pairs = tuple(zip(types, values, strict=True))
        info = KeyInfo(name=definition.name, index=None, indexed=(), key=pairs)
    else:
        with open_existing(store) as db, db.snapshot():
            info = db.explain(key)
            definition = db.describe(info.name)
    indexed = next((index.fields for index in definition.indexes if index.name == info.index), ())
    if output.wants_json(as_json):
        parts = {"indexed": _plain(indexed, info.indexed), "key": _plain(definition.key, info.key)}
        output.print_json([{"name": info.name, "index": info.index, **parts}])
        return
    what = "A row" if info.index is None else f"An entry of index {info.index}"
    show_lines(f"{what} of {definition.kind} {info.name}")
    lines = list(_lines(indexed, info.indexed))
    if info.indexed and info.key:
        lines.append([label("for the row", "dim"), "", "", ""])
    lines += _lines(definition.key, info.key)
    show_table(["field", "type", "value", "bytes"], lines)


_OTHER_FORMATS = ".xlsx", ".arrow", ".feather", ".gz", ".bz2", ".xz", ".zip", ".zst"


@click.command()
@click.argument("store")
@click.argument("name")
@click.argument("file", default=output.STANDARD)
@option("--format form", list(output.FORMATS), "The format, whatever FILE is called.")
@filter_options
@select_option
@output.raw_option
@unnamed_options
def dump(store: str, name: str, file: str, form: str | None, raw: bool, **selected: Any) -> None:
    """Write rows as CSV, TSV, JSON Lines or Parquet.

    FILE is JSON Lines unless it ends in .csv, .tsv or .parquet, and standard output if it is - or
    left out. A file that exists is replaced only once the dump is whole.
    """
    if form is None and file.lower().endswith(_OTHER_FORMATS):
        raise Failure(
            "dump writes plain CSV, TSV, JSON Lines or Parquet; "
            f"call {file} .csv, .tsv, .jsonl or .parquet"
        )
    selection, form = Selection(**selected), form or output.format_of(file)
    is_standard = file == output.STANDARD
    is_shown = is_standard and sys.stdout.isatty()
    if is_shown and form == "parquet":
        raise Failure("Parquet is not for a terminal; give a FILE")
    formulas, title = 0, "" if is_shown else f"Dumping {name}"
    with open_existing(store) as db, db.snapshot():
        handle, definition = handle_of(db, name)
        rows, types = selection.scan(handle, definition), types_of(definition, selection.select)
        if not is_standard and is_inside(Path(file), store):
            raise Failure(f"{file} is in the store's own directory; dump to another place")
        draft = None if is_standard else replacing(Path(file), directory_of(store))
        with draft or nullcontext(sys.stdout.buffer) as out:
            if form == "parquet":
                from lexkey.cli.parquet import refuse_rounding, write_parquet

                if not raw:
                    refuse_rounding(rows)
                count = write_parquet(rows, out, title)
            else:
                count, formulas = output.write_scan(
                    rows, types, form, title, raw=raw, exact=not selection.select, file=out
                )
    if not is_standard:
        tell(f"Dumped {counted(count, 'row')} to {file}, as {output.FORMATS[form]}.")
    output.tell_of_formulas(formulas)
