"""`lexkey dump`."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path

import click

from lexkey.cli.display.terminal import counted, tell, working
from lexkey.cli.failure import Failure
from lexkey.cli.formats import STANDARD, is_parquet
from lexkey.cli.formats.json_lines import write_lines
from lexkey.cli.formats.rows import Rows
from lexkey.cli.formats.staging import replacing
from lexkey.cli.stores import is_inside, open_existing

_OTHER_FORMATS = (
    ".csv",
    ".tsv",
    ".xlsx",
    ".arrow",
    ".feather",
    ".gz",
    ".bz2",
    ".xz",
    ".zip",
    ".zst",
)


@click.command()
@click.argument("store")
@click.argument("name")
@click.argument("file", default=STANDARD)
def dump(store: str, name: str, file: str) -> None:
    """Write every row as JSON Lines or Parquet.

    FILE is Parquet if it ends in .parquet, and standard output if it is - or left out. A file
    that exists is replaced only once the dump is whole.
    """
    if file.lower().endswith(_OTHER_FORMATS):
        raise Failure(f"dump writes plain JSON Lines or Parquet; call {file} .jsonl or .parquet")
    is_standard = file == STANDARD
    with open_existing(store) as db:
        definition, rows = db.describe(name), db[name].scan()
        if not is_standard and is_inside(Path(file), store):
            raise Failure(f"{file} is in the store's own directory; dump to another place")
        shown = not (is_standard and sys.stdout.isatty())
        with (
            nullcontext(sys.stdout.buffer) if is_standard else replacing(Path(file)) as output,
            working(f"Dumping {name}", "rows", rows.count, shown=shown) as advance,
        ):
            if is_parquet(file):
                from lexkey.cli.formats.parquet import write_parquet

                count = write_parquet(rows, output, advance)
            else:
                with closing(iter(rows)) as items:
                    count = write_lines(map(Rows(definition).write, items), output, advance)
    if not is_standard:
        form = "Parquet" if is_parquet(file) else "JSON Lines"
        tell(f"Dumped {counted(count, 'row')} to {file}, as {form}.")
