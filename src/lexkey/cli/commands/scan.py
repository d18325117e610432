"""`lexkey scan`."""

from contextlib import closing

import click

from lexkey.cli.arguments import TakesNegatives, json_args_option, values_of
from lexkey.cli.display.terminal import tell, working
from lexkey.cli.failure import Failure
from lexkey.cli.output import goes_to_a_file, json_option, print_items, wants_json
from lexkey.cli.stores import open_existing


@click.command(cls=TakesNegatives)
@click.argument("store")
@click.argument("name")
@click.argument("partition", nargs=-1)
@click.option(
    "--lower",
    multiple=True,
    metavar="VALUE",
    help="The least value of the next field. Repeat it to bound more fields.",
)
@click.option("--upper", multiple=True, metavar="VALUE", help="The greatest, likewise.")
@click.option(
    "--inclusive",
    type=click.Choice(["both", "left", "right", "neither"]),
    default="both",
    show_default=True,
    help="Which bounds are themselves selected.",
)
@click.option("--starts-with", metavar="PREFIX", help="A prefix of the next text or bytes field.")
@click.option("--index", metavar="INDEX", help="Select by the fields of this index of a table.")
@click.option("--reverse", is_flag=True, help="Start from the last row.")
@click.option("--limit", type=click.IntRange(min=0), metavar="N", help="Stop after N rows.")
@click.option("--count", is_flag=True, help="Print only the number of rows.")
@json_option
@json_args_option
def scan(
    store: str,
    name: str,
    partition: tuple[str, ...],
    lower: tuple[str, ...],
    upper: tuple[str, ...],
    inclusive: str,
    starts_with: str | None,
    index: str | None,
    reverse: bool,
    limit: int | None,
    count: bool,
    as_json: bool,
    json_args: bool,
) -> None:
    """Print a range of rows.

    PARTITION is the values of the key's leading fields, matched whole.
    """
    if starts_with is not None and (lower or upper):
        raise click.UsageError("--starts-with takes the place of --lower and --upper.")
    with open_existing(store) as db:
        definition, source = db.describe(name), db[name]
        fields = definition.key
        if index is not None:
            indexes = {each.name: each.fields for each in definition.indexes}
            if index not in indexes:
                known = f"it has {', '.join(indexes)}" if indexes else "it has none"
                raise Failure(f"{definition.kind} {name!r} has no index called {index!r}; {known}")
            source, fields = source.index(index), indexes[index]
        low, high, prefix = (
            values_of(fields, words, json_args, after=len(partition))
            for words in (lower, upper, () if starts_with is None else [starts_with])
        )
        if prefix == (None,):
            raise Failure("--starts-with takes text or bytes, got null")
        rows = source.scan(
            values_of(fields, partition, json_args),
            low or None,
            high or None,
            inclusive=inclusive,
            starts_with=prefix[0] if prefix else None,
            reverse=reverse,
            limit=limit,
        )
        if count:
            with working(f"Counting {name}"):
                number = rows.count()
            print(number)
        elif not wants_json(as_json) and rows.first() is None:
            tell("No rows.")
        else:
            # What reads a pipe may well write to the terminal, and a bar would garble that.
            with (
                working(f"Scanning {name}", "rows", rows.count, shown=goes_to_a_file()) as advance,
                closing(iter(rows)) as items,
            ):
                print_items(definition, items, as_json, advance)
