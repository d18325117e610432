"""Messages, questions and progress on standard error, and text that is safe to show."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.table import Column

from lexkey.cli import interrupts
from lexkey.cli.failure import NO, Failure

_BEYOND_PLAIN_ASCII = re.compile(r"[^ -~]+")


def _escape(run: re.Match[str]) -> str:
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in run[0])


def printable(text: str) -> str:
    """One line, with controls, bidi marks and other invisible characters as JSON escapes.

    Compact JSON comes back as equal JSON, since it has such characters only inside its strings.
    """
    return text if text.isprintable() else _BEYOND_PLAIN_ASCII.sub(_escape, text)


_on_screen: list[progress.Progress] = []

Advance = Callable[[int], None]
"""Reports that so many more rows, or bytes, are done."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def must_ask(yes: bool, dry_run: bool) -> bool:
    """Whether to `confirm` a deletion. Raises `Failure` if that is needed but not possible."""
    if yes or dry_run:
        return False
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise Failure("there is no terminal to ask on; give --yes to delete, or --dry-run to look")
    return True


def confirm(question: str) -> None:
    """Ask before a deletion. Raises `Failure` unless the answer is "y" or "yes"."""
    try:
        print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        interrupts.wait_for_input(sys.stdin)
        answer = sys.stdin.readline()
    except KeyboardInterrupt:
        print(file=sys.stderr)
        raise
    if not answer.endswith("\n"):
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise Failure("nothing was deleted", NO)


def _columns(unit: str | None, total: int | None) -> list[progress.ProgressColumn]:
    title = Column(no_wrap=True, overflow="ellipsis", max_width=28)
    columns: list[progress.ProgressColumn] = [
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=title),
    ]
    if total is not None:
        columns += [progress.BarColumn(bar_width=None), progress.TaskProgressColumn()]
    if unit == "bytes" and total is not None:
        columns.append(progress.DownloadColumn())
    elif unit == "bytes":
        columns.append(progress.FileSizeColumn())
    elif unit is not None:
        columns.append(progress.TextColumn(f"{{task.completed:,.0f}} {unit}"))
    clock = progress.TimeElapsedColumn if total is None else progress.TimeRemainingColumn
    return [*columns, clock()]


@contextmanager
def working(
    title: str, unit: str | None = None, total: Callable[[], int | None] = lambda: None
) -> Iterator[Advance]:
    """Show a bar, or without a total a spinner, until the `with` block ends.

    Without a title or a terminal nothing is shown, and `total`, which may be slow, is not called.
    """
    if not (title and sys.stderr.isatty()):
        yield lambda _: None
        return
    size, console = total(), Console(stderr=True)
    # The terminal echoes Ctrl-C after the bar. If that wrapped, the wrong line would be erased.
    console.width = max(console.width - len("^C"), 1)
    display = progress.Progress(
        *_columns(unit, size),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = display.add_task(printable(title), total=size)
    try:
        # If a signal stopped rich halfway through drawing the bar, rich could not erase it.
        with interrupts.postponed():
            _on_screen.append(display)
            display.start()
        yield lambda amount: display.advance(task, amount)
    finally:
        _erase(display)


def _erase(display: progress.Progress) -> None:
    if display in _on_screen:
        with interrupts.postponed():
            _on_screen.remove(display)
            display.stop()


def erase_progress() -> None:
    """Erase any bar that a signal left, by coming just as `working` started or ended."""
    while _on_screen:
        _erase(_on_screen[-1])
