"""`lexkey load`."""

import gc
import io
import os
import re
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import Any

import click

from lexkey import Definition
from lexkey.cli.arguments import (
    fields_option,
    flag,
    option,
    pairs,
    repeatable,
    zone_option,
)
from lexkey.cli.definitions import show_definitions
from lexkey.cli.load.csv_file import CsvInput
from lexkey.cli.load.inputs import Input, Options, Target, TextFile
from lexkey.cli.load.json_file import JsonInput
from lexkey.cli.load.writing import Load, NewTable
from lexkey.cli.output import FORMATS, STANDARD, format_of
from lexkey.cli.stores import given, open_existing
from lexkey.cli.terminal import counted, tell
from lexkey.cli.unnamed import TYPES, UNNAMED, codec_options, handle_of
from lexkey.cli.values.times import EPOCHS

_FOR_CSV = "header", "no_header", "no_quotes", "pad_rows", "raw", "decimal"
_FOR_TEXT = "encoding", "comments", "nulls", "date_format", "first_year"
_POSITIVE = click.IntRange(1, 2**31 - 1)


def _types(context: click.Context, parameter: click.Parameter, texts: Any) -> dict[str, Any]:
    names = pairs(context, parameter, texts)
    if unknown := [name for name in names.values() if name not in TYPES]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(TYPES)}.")
    return {field: TYPES[name] for field, name in names.items()}


def _encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        return name and io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise click.BadParameter(f"no encoding of text is named {name!r}.") from None


def _date_format(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """`strptime` fills in or ignores what a format leaves open, so such a format is refused."""
    if text is None:
        return None
    if ("%I" in text) != ("%p" in text):
        raise click.BadParameter(f"AM and PM need both %I for the hour and %p, got {text!r}.")
    sample = datetime.fromisoformat("2003-04-25T00:00Z")
    with suppress(ValueError, re.error):
        is_whole = datetime.strptime(sample.strftime(text), text).date() == sample.date()
        if is_whole and (re.search("%[HI]", text) or not re.search("%[MSf]", text)):
            return text
    raise click.BadParameter(
        "expected a year, a month and a day, as in %d/%m/%Y, "
        f"and an hour with any minutes, got {text!r}."
    )


def _refuse_given(reason: str, *names: str) -> None:
    context = click.get_current_context()
    for each in context.command.params:
        if each.name in names and context.params[each.name]:
            raise click.UsageError(f"{each.opts[0]} {reason}.")


def _input(file: str, options: Options, cleanup: ExitStack) -> Input:
    if options.form in ("csv", "tsv"):
        return CsvInput(TextFile(file, options.encoding or "utf-8", cleanup), options)
    _refuse_given("is for CSV and TSV", *_FOR_CSV)
    if options.form == "jsonl":
        return JsonInput(TextFile(file, options.encoding or "utf-8", cleanup), options)
    _refuse_given("is not for Parquet", *_FOR_TEXT)
    if file == STANDARD or options.epoch == "excel" or options.repeated_hour == "in-order":
        raise click.UsageError("Standard input, excel and in-order are not for Parquet.")
    from lexkey.cli.load.parquet_file import ParquetInput

    return ParquetInput(file, options)


def _summary(definition: Definition, read: int, repeats: int, on_conflict: str | None) -> str:
    name = definition.name
    if not repeats:
        return f"Loaded {counted(read, 'row')} into {name}."
    if on_conflict == "ignore":
        ignored = f"{repeats:,} whose key was taken{' or bucket sealed' * bool(definition.rollups)}"
        return f"Loaded {counted(read - repeats, 'row')} into {name}, and ignored {ignored}."
    others = "another" if repeats == 1 else "others"
    return f"Loaded {counted(read, 'row')} into {name}; {repeats:,} of them replaced {others}."


@click.command()
@click.argument("store")
@click.argument("name")
@click.argument("file", default=STANDARD)
@flag("--create", "Make the table, and the store if there is none.")
@fields_option("--key", "Its key, else rows are numbered. With -, FIELD:TYPE,...")
@repeatable("--type types", "FIELD=TYPE", "A type in place of the inferred.", callback=_types)
@flag("--packed", "Store the new table as compressed columns.")
@option("--format form", [*FORMATS, "json"], "The format, whatever FILE is called.")
@option("--encoding", "NAME", "That of the text, if it is not UTF-8.", callback=_encoding)
@option("--header", "LINE", "The line that names the columns.", type=_POSITIVE)
@flag("--no-header", "The first line is a row.")
@repeatable("--comment comments", "TEXT", "Skip the lines that start with this.")
@flag("--no-quotes", "A quote is a character like any other.")
@flag("--pad-rows", "Take the cells that a CSV row lacks as empty.")
@flag("--raw", "Keep the apostrophes that guard against formulas.")
@repeatable("--rename renames", "COLUMN=FIELD", "Give a column another name.", callback=pairs)
@flag("--ignore-extra", "Skip the columns that are no fields.")
@repeatable("--null nulls", "TEXT", "Text that stands for None.")
@option("--decimal", [".", ","], "The decimal mark in CSV.")
@option("--date-format", "FORMAT", "How dates are spelled, as %d/%m/%Y.", callback=_date_format)
@option("--first-year", "YEAR", "The earliest that %y can mean.", type=click.IntRange(1, 9900))
@option("--epoch", list(EPOCHS), "The unit of times that are numbers.")
@zone_option("The zone of times that name none, such as UTC or Europe/Paris.")
@option("--repeated-hour", ["in-order", "first", "second"], "For the hour that clocks repeat.")
@option("--on-conflict", ["replace", "error", "ignore"], "For a key that is stored or repeated.")
@option("--batch-size", "N", "Commit every N rows. An error keeps those before.", type=_POSITIVE)
@codec_options
def load(
    store: str,
    name: str,
    file: str,
    create: bool,
    key: list[str],
    types: dict[str, Any],
    packed: bool,
    form: str | None,
    on_conflict: str | None,
    batch_size: int | None,
    **options: Any,
) -> None:
    """Put the rows of a CSV, TSV, JSON or Parquet file.

    FILE is JSON Lines or a JSON array, unless it ends in .csv, .tsv or .parquet, or is a folder of
    Parquet files. Text may be in a .gz or a .zip. FILE is standard input if it is - or left out.
    Without --batch-size, all the rows are written or none is.
    """
    if form is None and file.lower().endswith((".xlsx", ".xls", ".ods")):
        raise click.UsageError(f"{file} is a workbook; save its sheet as CSV, and load that.")
    form = "jsonl" if form == "json" else form
    form = form or ("parquet" if os.path.isdir(file) else format_of(file))
    if "" in options["comments"]:
        raise click.UsageError("--comment needs text, since every line starts with none.")
    if create:
        _refuse_given("does not go with --create", "ignore_extra")
        if name == UNNAMED or given("codec") or given("prefix"):
            raise click.UsageError(f"{UNNAMED}, --codec and --prefix do not go with --create.")
    else:
        _refuse_given("goes with --create", "types", "packed", *["key"] * (name != UNNAMED))
    with ExitStack() as cleanup:
        # Rows hold no cycles, and by default the collector would walk each batch many times.
        cleanup.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(100_000)
        job: Load | NewTable
        if create:
            target, choice = Target(key, types, is_new=True), on_conflict or "error"
            job = NewTable(store, name, target, on_conflict=choice, packed=packed or None)
        else:
            db = cleanup.enter_context(open_existing(store, writes=True))
            job = Load(db, *handle_of(db, name, key), on_conflict, batch_size)
        try:
            job.run(_input(file, Options(form=form, **options), cleanup))
        except BaseException as error:
            error.add_note(job.outcome())
            raise
    if create:
        show_definitions([job.definition], as_json=False)
    tell(_summary(job.definition, job.read, job.repeats, on_conflict))
