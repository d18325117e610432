"""`lexkey expire`."""

import click

from lexkey.cli.display.terminal import counted, tell, working
from lexkey.cli.output import json_option, printed_format, write_rows
from lexkey.cli.stores import open_existing


@click.command()
@click.argument("store")
@json_option
def expire(store: str, as_json: bool) -> None:
    """Delete the rows that have expired, everywhere.

    No read shows them any more; this frees their space. It is safe to stop, and to run again.
    """
    with open_existing(store, writes=True) as db, working("Sweeping"):
        swept = db.expire()
    rows = [{"name": name, "rows": count} for name, count in swept.items()]
    write_rows({"name": str, "rows": int}, rows, printed_format(as_json))
    tell(f"Deleted {counted(sum(swept.values()), 'expired row')}.")
