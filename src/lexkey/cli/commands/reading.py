"""The commands that show a store: `ls`, `scan`, `get`, `dump` and `explain`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from datetime import tzinfo
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from lexkey import FieldInfo, KeyInfo, KeySchema, SchemaError
from lexkey.cli.arguments import TakesNegatives, json_args_option, names_of, values_of, zone_option
from lexkey.cli.definitions import show_definitions
from lexkey.cli.failure import NO, Failure
from lexkey.cli.grid import cell, label, show_table
from lexkey.cli.output import (
    FORMATS,
    STANDARD,
    csv_option,
    format_of,
    goes_to_a_file,
    json_option,
    print_json,
    printed_format,
    raw_option,
    tell_of_formulas,
    wants_json,
    write_rows,
)
from lexkey.cli.selection import Selection, filter_options, range_options, select_option, types_of
from lexkey.cli.staging import replacing
from lexkey.cli.stores import directory_of, given, is_inside, open_existing
from lexkey.cli.terminal import Tally, counted, tell, working
from lexkey.cli.unnamed import (
    handle_of,
    hex_bytes,
    show_first_keys,
    unnamed_definition,
    unnamed_options,
)
from lexkey.cli.values.building import form_of
from lexkey.cli.values.rows import Rows


@click.command()
@click.argument("store")
@json_option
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
    elif definitions or wants_json(as_json):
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
@click.option("--count", is_flag=True, help="Print only the number of rows.")
@json_option
@csv_option
@raw_option
@unnamed_options
def scan(
    store: str, name: str, count: bool, as_json: bool, as_csv: bool, raw: bool, **selected: Any
) -> None:
    """Print a range of rows.

    PARTITION is the values of the key's leading fields, matched whole.
    """
    selection, form = Selection(**selected), printed_format(as_json, as_csv)
    with open_existing(store) as db:
        handle, definition = handle_of(db, name)
        rows = selection.scan(handle, definition)
        if count:
            with working(f"Counting {name}"):
                number = rows.count()
            print(number)
        elif form == "table" and rows.first() is None:
            tell("No rows.")
        else:
            # What reads a pipe may well write to the terminal, and a bar would garble that.
            shown = goes_to_a_file()
            with (
                working(f"Scanning {name}", "rows", rows.count, shown=shown) as advance,
                closing(iter(rows)) as items,
            ):
                plain = selection.plain(definition, Tally(items, advance))
                types = types_of(definition, selection.select)
                formulas = write_rows(types, plain, form, raw=raw)
            tell_of_formulas(formulas)


@click.command(cls=TakesNegatives)
@click.argument("store")
@click.argument("name")
@click.argument("key", nargs=-1, required=True)
@json_option
@json_args_option
@zone_option("The zone of dates and times that name none. A date is in UTC without it.")
@unnamed_options
def get(
    store: str, name: str, key: Sequence[str], as_json: bool, json_args: bool, zone: tzinfo | None
) -> None:
    """Print one row, or exit with 1 if it is absent.

    KEY is a value for each of the key's fields.
    """
    with open_existing(store) as db:
        handle, definition = handle_of(db, name)
        if missing := definition.key[len(key) :]:
            raise Failure(f"the key lacks {names_of(missing)}; scan takes a part of a key")
        values = values_of(definition.key, key, json_args, takes_dates=True, zone=zone)
        # A scan gives the key as it is stored, and tells a value of None from no row.
        item = handle.scan(values).first()
    if item is None:
        raise Failure(f"{definition.kind} {name!r} has no row with that key", NO)
    write_rows(types_of(definition), [Rows(definition).write(item)], printed_format(as_json))


def _plain(fields: Sequence[FieldInfo], pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    named = zip(fields, pairs, strict=False)
    return {name: form_of(field.type).write(value) for field, (name, value) in named}


def _lines(fields: Sequence[FieldInfo], pairs: Sequence[tuple[str, Any]]) -> Iterator[list[Text]]:
    for field, (name, value) in zip(fields, pairs, strict=False):
        part = KeySchema({name: field.type}).pack((value,))
        shown = cell(form_of(field.type).write(value))
        shown.justify = None
        yield [label(name), label(field.type_text), shown, label(part.hex())]


@click.command()
@click.argument("store")
@click.argument("digits", metavar="HEX")
@json_option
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
    lines = list(_lines(indexed, info.indexed))
    if info.indexed and info.key:
        lines.append([label("for the row", "dim"), Text(), Text(), Text()])
    lines += _lines(definition.key, info.key)
    show_table(["field", "type", "value", "bytes"], lines, console)


_OTHER_FORMATS = ".xlsx", ".arrow", ".feather", ".gz", ".bz2", ".xz", ".zip", ".zst"


@click.command()
@click.argument("store")
@click.argument("name")
@click.argument("file", default=STANDARD)
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="The format, whatever FILE is called.",
)
@filter_options
@select_option
@raw_option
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
    selection, form, is_standard = Selection(**selected), form or format_of(file), file == STANDARD
    is_shown = is_standard and sys.stdout.isatty()
    if is_shown and form == "parquet":
        raise Failure("Parquet is not for a terminal; give a FILE")
    formulas = 0
    with open_existing(store) as db, db.snapshot():
        handle, definition = handle_of(db, name)
        rows = selection.scan(handle, definition)
        if not is_standard and is_inside(Path(file), store):
            raise Failure(f"{file} is in the store's own directory; dump to another place")
        with (
            nullcontext(sys.stdout.buffer)
            if is_standard
            else replacing(Path(file), directory_of(store)) as output,
            working(f"Dumping {name}", "rows", rows.count, shown=not is_shown) as advance,
        ):
            if form == "parquet":
                from lexkey.cli.parquet import refuse_rounding, write_parquet

                if not raw:
                    refuse_rounding(rows)
                count = write_parquet(rows, output, advance)
            else:
                with closing(iter(rows)) as items:
                    tally, types = Tally(items, advance), types_of(definition, selection.select)
                    plain = selection.plain(definition, tally)
                    exact = not selection.select
                    formulas = write_rows(types, plain, form, raw=raw, exact=exact, file=output)
                count = tally.count
    if not is_standard:
        tell(f"Dumped {counted(count, 'row')} to {file}, as {FORMATS[form]}.")
    tell_of_formulas(formulas)
