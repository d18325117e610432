"""`lexkey load`."""

import io
import os
import re
from contextlib import ExitStack
from datetime import datetime, tzinfo
from typing import Any

import click

from lexkey.cli.arguments import field_list, pairs, zone_option
from lexkey.cli.cells.column import Conventions
from lexkey.cli.definitions import show_definitions
from lexkey.cli.load.creating import TYPES, NewTable
from lexkey.cli.load.csv_input import CsvInput
from lexkey.cli.load.json_input import JsonInput
from lexkey.cli.load.loading import Load
from lexkey.cli.load.options import Options
from lexkey.cli.load.sources import Input
from lexkey.cli.load.text import TextFile
from lexkey.cli.output import FORMATS, STANDARD, format_of
from lexkey.cli.stores import open_existing
from lexkey.cli.terminal import counted, tell


def _types(context: click.Context, option: click.Parameter, texts: Any) -> dict[str, Any]:
    names = pairs(context, option, texts)
    if unknown := [name for name in names.values() if name not in TYPES]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(TYPES)}.")
    return {field: TYPES[name] for field, name in names.items()}


def _encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        return name and io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise click.BadParameter(f"no encoding of text is named {name!r}.") from None


def _date_format(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """One that lacks a part would put every date in January, or in 1900."""
    if text is None:
        return None
    sample = datetime.fromisoformat("2003-04-25T00:00Z")
    try:
        if datetime.strptime(sample.strftime(text), text).date() == sample.date():
            return text
    except (ValueError, re.error):
        pass
    raise click.BadParameter(f"expected a year, a month and a day, as in %d/%m/%Y, got {text!r}.")


def _refuse_given(options: dict[str, Any], reason: str) -> None:
    for option, value in options.items():
        if value:
            raise click.UsageError(f"{option} {reason}.")


def _input(file: str, form: str, options: Options, cleanup: ExitStack) -> Input:
    if form == "parquet":
        from lexkey.cli.load.parquet_input import ParquetInput

        return ParquetInput(file, options)
    text = TextFile(file, options.encoding, cleanup)
    return CsvInput(text, options) if form in ("csv", "tsv") else JsonInput(text, options)


def _summary(name: str, read: int, repeats: int, on_conflict: str) -> str:
    if not repeats:
        return f"Loaded {counted(read, 'row')} into {name}."
    if on_conflict == "ignore":
        ignored = f"{repeats:,} whose key was taken"
        return f"Loaded {counted(read - repeats, 'row')} into {name}, and ignored {ignored}."
    others = "another" if repeats == 1 else "others"
    return f"Loaded {counted(read, 'row')} into {name}; {repeats:,} of them replaced {others}."


@click.command()
@click.argument("store")
@click.argument("name")
@click.argument("file", default=STANDARD)
@click.option("--create", is_flag=True, help="Make the table, and the store if there is none.")
@click.option(
    "--key", multiple=True, metavar="FIELD,...", callback=field_list, help="The new table's key."
)
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="FIELD=TYPE",
    callback=_types,
    help="A field's type, such as str or float, in place of the one inferred.",
)
@click.option("--packed", is_flag=True, help="Store the new table as compressed columns.")
@click.option(
    "--format",
    "form",
    type=click.Choice([*FORMATS, "json"], case_sensitive=False),
    help="The format, whatever FILE is called.",
)
@click.option("--encoding", metavar="NAME", callback=_encoding, help="If the text is not UTF-8.")
@click.option(
    "--rename",
    "renames",
    multiple=True,
    metavar="COLUMN=FIELD",
    callback=pairs,
    help="Load a column into a field of another name.",
)
@click.option("--ignore-extra", is_flag=True, help="Pass over the columns that are no fields.")
@click.option("--null", "nulls", multiple=True, metavar="TEXT", help="Text that stands for None.")
@click.option(
    "--date-format",
    metavar="FORMAT",
    callback=_date_format,
    help="How dates are spelled, such as %d/%m/%Y.",
)
@zone_option("The zone of times that name none, such as UTC or Europe/Paris.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in CSV.")
@click.option("--pad-rows", is_flag=True, help="Take the cells that a CSV row lacks as empty.")
@click.option(
    "--on-conflict",
    type=click.Choice(["replace", "error", "ignore"]),
    help="For a key that is stored or comes twice.  [default: replace, or error with --create]",
)
@click.option(
    "--batch-size",
    type=click.IntRange(min=1, max=2**31 - 1),
    metavar="N",
    help="Commit every N rows, in bounded memory. An error keeps the batches before it.",
)
def load(
    store: str,
    name: str,
    file: str,
    create: bool,
    key: list[str],
    types: dict[str, Any],
    packed: bool,
    form: str | None,
    encoding: str | None,
    renames: dict[str, str],
    ignore_extra: bool,
    nulls: tuple[str, ...],
    date_format: str | None,
    zone: tzinfo | None,
    decimal: str | None,
    pad_rows: bool,
    on_conflict: str | None,
    batch_size: int | None,
) -> None:
    """Put the rows of a CSV, TSV, JSON or Parquet file.

    FILE is JSON Lines or a JSON array, unless it ends in .csv, .tsv or .parquet, or is a folder of
    Parquet files. Text may be in a .gz or a .zip. FILE is standard input if it is - or left out.
    Without --batch-size, all the rows are written or none is.
    """
    if form is None and file.lower().endswith((".xlsx", ".xls", ".ods")):
        raise click.UsageError(f"{file} is a workbook; save its sheet as CSV, and load that.")
    form = form or ("parquet" if os.path.isdir(file) else format_of(file))
    if not create:
        _refuse_given({"--key": key, "--type": types, "--packed": packed}, "goes with --create")
    elif not key:
        raise click.UsageError("--create needs --key, with the fields that tell the rows apart.")
    else:
        _refuse_given({"--ignore-extra": ignore_extra}, "does not go with --create")
    if form not in ("csv", "tsv"):
        _refuse_given({"--decimal": decimal, "--pad-rows": pad_rows}, "is for CSV and TSV")
    if form == "parquet":
        for_text = {"--encoding": encoding, "--null": nulls, "--date-format": date_format}
        _refuse_given(for_text | {"Standard input": file == STANDARD}, "is not for Parquet")
    options = Options(
        conventions=Conventions(nulls=nulls, decimal=decimal, date_format=date_format, zone=zone),
        encoding=encoding or "utf-8",
        renames=renames,
        ignore_extra=ignore_extra,
        pad_rows=pad_rows,
    )
    on_conflict = on_conflict or ("error" if create else "replace")
    job: Load | NewTable
    with ExitStack() as cleanup:
        if create:
            job = NewTable(store, name, on_conflict, key=key, types=types, packed=packed)
        else:
            db = cleanup.enter_context(open_existing(store, writes=True))
            job = Load(db, name, on_conflict, batch_size)
        try:
            job.run(_input(file, form, options, cleanup))
        except BaseException as error:
            error.add_note(job.outcome())
            raise
    if isinstance(job, NewTable):
        show_definitions([job.definition], as_json=False)
    tell(_summary(name, job.read, job.repeats, on_conflict))
