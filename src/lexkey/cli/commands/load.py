"""`lexkey load`."""

import io
import os
import re
from contextlib import ExitStack, suppress
from datetime import datetime, time
from typing import Any

import click

from lexkey import I64
from lexkey.cli.arguments import field_list, pairs, zone_option
from lexkey.cli.definitions import show_definitions
from lexkey.cli.load.csv_input import CsvInput
from lexkey.cli.load.inputs import Input, Options, Target
from lexkey.cli.load.json_input import JsonInput
from lexkey.cli.load.text import TextFile
from lexkey.cli.load.writing import Load, NewTable
from lexkey.cli.output import FORMATS, STANDARD, format_of
from lexkey.cli.terminal import counted, tell
from lexkey.cli.values.times import EPOCHS
from lexkey.keys.kinds import KINDS

_TYPES = {kind.label: kind.annotation for kind in KINDS.values()}
_TYPES |= {"I64": I64, "time": time, "Any": Any}
_FOR_CSV = "header", "no_header", "no_quotes", "pad_rows", "raw", "decimal"
_FOR_TEXT = "encoding", "comments", "nulls", "date_format", "first_year"


def _types(context: click.Context, option: click.Parameter, texts: Any) -> dict[str, Any]:
    names = pairs(context, option, texts)
    if unknown := [name for name in names.values() if name not in _TYPES]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(_TYPES)}.")
    return {field: _TYPES[name] for field, name in names.items()}


def _encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        return name and io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise click.BadParameter(f"no encoding of text is named {name!r}.") from None


def _comments(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    if "" in texts:
        raise click.BadParameter("every line starts with empty text.")
    return texts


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
    for option in context.command.params:
        if option.name in names and context.params[option.name]:
            raise click.UsageError(f"{option.opts[0]} {reason}.")


def _input(file: str, options: Options, cleanup: ExitStack) -> Input:
    if options.form in ("csv", "tsv"):
        return CsvInput(TextFile(file, options.encoding or "utf-8", cleanup), options)
    _refuse_given("is for CSV and TSV", *_FOR_CSV)
    if options.form == "jsonl":
        return JsonInput(TextFile(file, options.encoding or "utf-8", cleanup), options)
    _refuse_given("is not for Parquet", *_FOR_TEXT)
    if file == STANDARD or options.epoch == "excel" or options.repeated_hour == "in-order":
        raise click.UsageError("Standard input, excel and in-order are not for Parquet.")
    from lexkey.cli.load.parquet_input import ParquetInput

    return ParquetInput(file, options)


def _summary(name: str, read: int, repeats: int, on_conflict: str | None) -> str:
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
    "--key",
    multiple=True,
    metavar="FIELD,...",
    callback=field_list,
    help="The new table's key. Without one, its rows are numbered.",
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
@click.option("--header", type=click.IntRange(1, 2**31), metavar="LINE", help="The header's line.")
@click.option("--no-header", is_flag=True, help="The first line is a row.")
@click.option(
    "--comment",
    "comments",
    multiple=True,
    metavar="TEXT",
    callback=_comments,
    help="Skip lines that start with this.",
)
@click.option("--no-quotes", is_flag=True, help="A quote is a character like any other.")
@click.option("--raw", is_flag=True, help="Keep the apostrophes that guard against formulas.")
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
@click.option(
    "--first-year",
    type=click.IntRange(1, 9900),
    metavar="YEAR",
    help="The earliest year that %y can mean.",
)
@click.option(
    "--epoch", type=click.Choice(list(EPOCHS)), help="The unit of times that are numbers."
)
@click.option(
    "--repeated-hour",
    type=click.Choice(["in-order", "first", "second"]),
    help="Which time is meant in the hour that the clocks repeat.",
)
@zone_option("The zone of times that name none, such as UTC or Europe/Paris.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in CSV.")
@click.option("--pad-rows", is_flag=True, help="Take the cells that a CSV row lacks as empty.")
@click.option(
    "--on-conflict",
    type=click.Choice(["replace", "error", "ignore"]),
    help="For a taken key. By default a stored row is replaced, and a repeat in FILE refused.",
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
    form = form or ("parquet" if os.path.isdir(file) else format_of(file))
    if create:
        _refuse_given("does not go with --create", "ignore_extra")
    else:
        _refuse_given("goes with --create", "key", "types", "packed")
    with ExitStack() as cleanup:
        job = (
            NewTable(store, name, on_conflict, Target(key, types, True), packed)
            if create
            else Load(store, name, on_conflict, batch_size, cleanup)
        )
        try:
            job.run(
                _input(file, Options(form="jsonl" if form == "json" else form, **options), cleanup)
            )
        except BaseException as error:
            error.add_note(job.outcome())
            raise
    if create:
        show_definitions([job.definition], as_json=False)
    tell(_summary(name, job.read, job.repeats, on_conflict))
