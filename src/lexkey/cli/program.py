"""`main`: runs a command, and turns any way that it can end into one line and a status."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Sequence

import click

from lexkey import LexKeyError
from lexkey.cli import interrupts
from lexkey.cli.commands import COMMANDS
from lexkey.cli.failure import ERROR, Failure
from lexkey.cli.stores import FAMILY_OPTION
from lexkey.cli.terminal import erase_progress, tell

_CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.
_URL_WITH_SECRETS = re.compile(
    r"(\w[\w+.-]+://|mongodb(?:\+srv)?:/)(?=.*[@?])(\w{0,3})", re.S | re.I
)


for _command in COMMANDS:
    _command.params.append(FAMILY_OPTION)


@click.group(
    commands=COMMANDS,
    no_args_is_help=False,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="lexkey", message="lexkey %(version)s")
@click.pass_context
def lexkey(context: click.Context) -> None:
    """See and manage a lexkey store, without the program that wrote it.

    STORE is a directory of any engine, an LMDB file, or a mongodb://host/database URL.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def _without_passwords(message: str, arguments: Sequence[str]) -> str:
    """No command prints its URL, but one in the wrong place is quoted like any bad argument."""
    for url in filter(None, map(_URL_WITH_SECRETS.search, arguments)):
        # A quotation may be escaped or cut short, so all that follows its start has to go.
        start = re.escape(url[1].rstrip("/"))
        message = re.sub(f"({start}/+){url[2]}.*", r"\1...", message, flags=re.DOTALL)
    return message


def _cause(error: BaseException) -> str:
    if isinstance(error, click.UsageError) and error.ctx is not None:
        return f"{error.format_message()} (see '{error.ctx.command_path} --help')"
    if isinstance(error, Failure | LexKeyError | interrupts.Interrupted | click.ClickException):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"{type(error).__name__}: {error}"


def _run(arguments: list[str]) -> None:
    # Not `lexkey.main`, which prints its own errors and gives a closed pipe the status 1.
    with (
        contextlib.suppress(click.exceptions.Exit),
        lexkey.make_context("lexkey", arguments) as context,
    ):
        lexkey.invoke(context)
    sys.stdout.flush()


def _settle_output() -> None:
    """Python flushes at exit, and would complain there of output that cannot be written."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default this process's own, and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with interrupts.raising():
            _run(arguments)
        return 0
    except BrokenPipeError:
        return _CLOSED_PIPE
    except (Exception, interrupts.Interrupted) as error:
        cause = _without_passwords(_cause(error), arguments)
        with contextlib.suppress(OSError):
            erase_progress()
            tell("; ".join([f"lexkey: {cause.rstrip()}", *getattr(error, "__notes__", ())]))
        return error.status if isinstance(error, Failure | interrupts.Interrupted) else ERROR
    finally:
        _settle_output()
