"""`aggregate`, and `rollup`, which keeps an aggregate by time in the store."""

from collections.abc import Iterator
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import Any

import click

from lexkey import Definition, EncodeError, UnixNanos, col
from lexkey.cli import output
from lexkey.cli.arguments import (
    TakesNegatives,
    fields_option,
    flag,
    length_of,
    option,
    pairs,
    repeatable,
    together,
    zone_option,
)
from lexkey.cli.failure import Failure
from lexkey.cli.selection import Selection, filter_options, range_options, types_of
from lexkey.cli.stores import is_inside, open_existing
from lexkey.cli.terminal import counted, tell, working
from lexkey.cli.unnamed import handle_of, unnamed_options
from lexkey.cli.values.building import form_of, nature_of

_FUNCTIONS = {
    "sum": "The sum",
    "mean": "The mean",
    "std": "The standard deviation of a sample",
    "min": "The least value",
    "max": "The greatest value",
    "first": "The first value, by a bucket's time or in scan order",
    "last": "The last value, likewise",
    "count-of": "The number of values",
}


def _buckets(context: click.Context, parameter: click.Parameter, texts: Any) -> dict[str, Any]:
    try:
        words = pairs(context, parameter, texts).items()
        return {field: col(field).bucket(word).every for field, word in words}
    except EncodeError as error:
        raise click.BadParameter(f"{error}.") from None


def _quantiles(context: click.Context, parameter: click.Parameter, texts: Any) -> dict[str, Any]:
    """The measures by the names of their columns, such as p95_value."""
    try:
        return {
            f"p{float(q) * 100:.12g}_{field}": col(field).quantile(float(q))
            for text in texts
            for field, shares in pairs(context, parameter, [text]).items()
            for q in shares.split(",")
        }
    except ValueError:
        raise click.BadParameter("a quantile is from 0 to 1, as in value=0.5,0.95.") from None


_measure_options = together(
    flag("--count", "The number of rows. It is the default measure."),
    *(
        fields_option(f"--{name}", f"{meaning}, without None.")
        for name, meaning in _FUNCTIONS.items()
    ),
    repeatable(
        "--quantile quantiles",
        "FIELD=Q,...",
        "Quantiles from 0 to 1, such as value=0.5,0.95, without None.",
        callback=_quantiles,
    ),
)


def _take_measures(options: dict[str, Any]) -> dict[str, Any]:
    """Pop the measures other than `--count` from `options`. Returns them by column name."""
    asked = {
        f"{function}_{field}": getattr(col(field), function)()
        for name in _FUNCTIONS
        for function in [name.removesuffix("-of")]
        for field in options.pop(name.replace("-", "_"))
    }
    return {**asked, **options.pop("quantiles")}


def _row_count(definition: Definition) -> Any:
    for field in (*definition.key, *definition.fields):
        if not nature_of(field.type).nullable:
            return col(field.name).count()
    raise Failure("--count needs a field that is never None; use --count-of FIELD")


def _plain_column(batch: Any, name: str, declared: Any) -> list[Any]:
    """A column as JSON. `declared` is the type of the field that it was computed from."""
    column = batch[name]
    if column.type.num_fields:  # The first or last of some containers or unions.
        from lexkey.cli.parquet import flat_rows

        values = [row[name] for row in flat_rows(batch.select([name]), {name: declared})]
    elif getattr(column.type, "unit", None) == "ns":
        values, declared = column.cast("int64").to_pylist(), UnixNanos
    else:
        values = column.to_pylist()
        declared = next((type(value) for value in values if value is not None), int)
    write = form_of(declared).write
    return [None if value is None else write(value) for value in values]


def _plain(table: Any, types: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(4096):
        for row in zip(*(_plain_column(batch, *each) for each in types.items()), strict=True):
            yield dict(zip(types, row, strict=True))


@click.command(cls=TakesNegatives)
@click.argument("store")
@click.argument("name")
@fields_option("--by", "Group by these fields.")
@repeatable(
    "--bucket buckets",
    "FIELD=EVERY",
    "Then by a time, rounded down to hour, day, week, month, year, 15min, 6h or the like, "
    "on the clocks of --timezone.",
    callback=_buckets,
)
@_measure_options
@option("--plot", "FILE", "Also draw a chart, as .png, .svg or .pdf.")
@range_options
@filter_options
@output.json_option
@output.csv_option
@output.raw_option
@unnamed_options
def aggregate(
    store: str,
    name: str,
    by: list[str],
    buckets: dict[str, Any],
    count: bool,
    plot: str | None,
    as_json: bool,
    as_csv: bool,
    raw: bool,
    **rest: Any,
) -> None:
    """Count, sum or average the rows that scan prints, by group."""
    asked = _take_measures(rest)
    selection, form = Selection(**rest), output.printed_format(as_json, as_csv)
    if plot is not None:
        from lexkey.cli.chart import Chart

        chart = Chart(Path(plot), [*by, *buckets])
        if is_inside(Path(plot), store):
            raise Failure(f"{plot} is in the store's own directory; draw it in another place")
    with open_existing(store) as db:
        handle, definition = handle_of(db, name)
        types = types_of(definition, [*by, *buckets, *(each.field for each in asked.values())])
        groups: list[Any] = list(by)
        for field, every in buckets.items():
            is_zoned = nature_of(types[field]).kind in ("aware", "nanos")
            groups.append(col(field).bucket(every, tz=selection.zone if is_zoned else None))
        measures = {"count": _row_count(definition)} if count or not asked else {}
        rows = selection.scan(handle, definition)
        with working(f"Aggregating {name}"):
            table = rows.aggregate(*groups, **measures, **asked)
    # Writing a column of text or of containers needs its field's type. For others `int` will do.
    sources = {name: each.field for name, each in asked.items()} | {field: field for field in by}
    shown = {each: types.get(sources.get(each, ""), int) for each in table.column_names}
    if plot is not None:
        chart.draw(table, name)
    if form == "table" and not len(table):
        tell("No rows.")
    output.tell_of_formulas(output.write_rows(shown, _plain(table, shown), form, raw=raw))
    if plot is not None:
        tell(f"Drew {plot}.")


@click.command()
@click.argument("store")
@click.argument("source")
@click.argument("name")
@option(
    "--every",
    "EVERY",
    "The bucket: hour, day, week, month, year, 15min, 6h or the like.",
    required=True,
)
@zone_option("The zone on whose clocks the buckets start, in place of UTC.")
@option("--keep", "LENGTH", "Expire buckets after 730d or so.", callback=length_of)
@_measure_options
def rollup(
    store: str,
    source: str,
    name: str,
    every: str,
    zone: tzinfo | None,
    keep: timedelta | None,
    count: bool,
    **rest: Any,
) -> None:
    """Keep measures of SOURCE by series and time, as the table NAME.

    It is always up to date, whoever writes, and outlives rows that expire. It is safe to stop the
    build, and to run it again.
    """
    asked = _take_measures(rest)
    with open_existing(store, writes=True) as db, working(f"Building {name}"):
        measures = {"count": _row_count(db.describe(source))} if count or not asked else {}
        table = db[source].rollup(name, every, tz=zone, keep=keep, **measures, **asked)
        buckets = table.scan().count()
    tell(f"The rollup {name} has {counted(buckets, 'bucket')}.")
