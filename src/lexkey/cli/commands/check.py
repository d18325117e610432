"""`lexkey check`."""

import click

from lexkey.cli.display.escaping import printable
from lexkey.cli.display.terminal import tell, working
from lexkey.cli.failure import NO, Failure
from lexkey.cli.stores import open_existing


@click.command()
@click.argument("store")
def check(store: str) -> None:
    """Verify keys, values and indexes; exit with 1 on problems.

    Each problem is printed on a line of its own.
    """
    with open_existing(store) as db, working("Checking"):
        problems = db.check()
        is_typed = bool(problems or db.names())
    for problem in problems:
        print(printable(problem), flush=True)
    if problems:
        raise Failure("the check found problems", NO)
    tell(
        "No problems found." if is_typed else "No problems found, but no catalog to check keys by."
    )
