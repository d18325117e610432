"""`lexkey load`."""

import os
import sys
from contextlib import nullcontext
from typing import IO

import click

from lexkey import Database
from lexkey.cli.display.terminal import counted, tell, working
from lexkey.cli.formats import STANDARD, is_parquet
from lexkey.cli.formats.json_lines import read_lines
from lexkey.cli.formats.loading import Lines, Load
from lexkey.cli.formats.rows import Rows
from lexkey.cli.stores import open_existing


def _size(stream: IO[bytes]) -> int | None:
    return os.fstat(stream.fileno()).st_size or None if stream.seekable() else None


def _load(db: Database, name: str, file: str, job: Load, batch_size: int | None) -> None:
    title, rows = f"Loading {name}", Rows(db.describe(name))
    with nullcontext(sys.stdin.buffer) if file == STANDARD else open(file, "rb") as stream:
        if is_parquet(file):
            from lexkey.cli.formats.parquet import ParquetRows

            source = ParquetRows(stream, db, name)
            with working(title, "rows", lambda: source.count) as source.advance:
                job.run(source, batch_size)
        else:
            with working(title, "bytes", lambda: _size(stream), shown=not stream.isatty()) as step:
                job.run(Lines(db, name, read_lines(stream, rows, step)), batch_size)


@click.command()
@click.argument("store")
@click.argument("name")
@click.argument("file", default=STANDARD)
@click.option(
    "--batch-size",
    type=click.IntRange(min=1, max=2**31 - 1),
    metavar="N",
    help="Commit every N rows, in bounded memory. An error keeps the batches before it.",
)
def load(store: str, name: str, file: str, batch_size: int | None) -> None:
    """Put the rows of a JSON Lines or Parquet file.

    NAME must exist. FILE is Parquet if it ends in .parquet, and standard input if it is - or
    left out. A row replaces any with its key. Without --batch-size, all the rows are written or
    none is.
    """
    with open_existing(store, writes=True) as db:
        job = Load(db)
        try:
            _load(db, name, file, job, batch_size)
        except BaseException as error:
            error.add_note(job.outcome())
            raise
    tell(f"Loaded {counted(job.written, 'row')} into {name}.")
