"""Lays rows out for a person at a terminal."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lexkey.cli.terminal import printable

_GAP = 2
_ROWS_AT_ONCE = 200
_LONGEST_CELL = 1000
_LONGEST_UNFOLDED = 36  # A UUID.
_NARROWEST_FOLD = 20


def label(text: str, style: str = "") -> Text:
    """A name or a type. Unlike a `str`, a `Text` is never read as markup."""
    return Text(printable(text), style)


def cell(plain: Any) -> Text:
    """A value as JSON, but text goes without its quotes wherever that cannot mislead."""
    is_bare = (
        isinstance(plain, str)
        and plain.isprintable()
        and plain == plain.strip()
        and plain not in ("", "null")
        and not plain.startswith('"')
    )
    whole = plain if is_bare else msgspec.json.format(msgspec.json.encode(plain), indent=0).decode()
    text = label(whole[:_LONGEST_CELL], "dim" if plain is None else "")
    if len(whole) > _LONGEST_CELL:
        text.append(f" ... {len(whole) - _LONGEST_CELL:,} more characters", "dim")
    if type(plain) in (int, float):
        text.justify = "right"
    return text


def _fit(wanted: list[int], width: int) -> list[int]:
    """Narrow the widest columns until the table fits."""
    room = width - _GAP * (len(wanted) - 1)
    widest = min(max(wanted), width)
    while widest > 1 and sum(min(each, widest) for each in wanted) > room:
        widest -= 1
    return [min(each, widest) for each in wanted]


def _fit_legibly(wanted: list[int], width: int) -> list[int] | None:
    """Widths that fold only long cells, and not into slivers; None if there are none."""
    long = [each for each in wanted if each > _LONGEST_UNFOLDED]
    left = width - sum(each + _GAP for each in wanted if each <= _LONGEST_UNFOLDED)
    if not long:
        return wanted if left + _GAP >= 0 else None
    folded = _fit(long, left)
    if min(folded) < _NARROWEST_FOLD:
        return None
    return [each if each <= _LONGEST_UNFOLDED else folded.pop(0) for each in wanted]


def _widths(rows: Iterable[Sequence[Text]]) -> list[int]:
    return [max(text.cell_len for text in column) for column in zip(*rows, strict=True)]


def _grid(
    header: Sequence[Text] | None, rows: Sequence[Sequence[Text]], widths: list[int]
) -> Table:
    table = Table(
        *(Column(width=width, overflow="fold") for width in widths),
        box=None,
        padding=(0, _GAP // 2),
        pad_edge=False,
        show_header=False,
    )
    if header is not None:
        table.add_row(*header, style="bold")
        table.add_row(*(Text("─" * width, "dim") for width in widths))
    for row in rows:
        table.add_row(*row)
    return table


def show_table(
    names: Sequence[str], rows: Iterable[Sequence[str | Text]], *, stderr: bool = False
) -> None:
    """A few rows, folded as much as it takes to fit."""
    console = Console(stderr=stderr)
    lines = [[label(c) if isinstance(c, str) else c for c in row] for row in (names, *rows)]
    console.print(_grid(lines[0], lines[1:], _fit(_widths(lines), console.width)))


def show_lines(*lines: str) -> None:
    Console().print(*map(label, lines), sep="\n")


def _show_stacked(header: list[Text], rows: list[list[Text]], console: Console) -> None:
    widths = _fit([max(text.cell_len for text in header), console.width], console.width)
    for row in rows:
        for text in row:
            text.justify = None
        lines = [(label(name.plain, "bold"), text) for name, text in zip(header, row, strict=True)]
        console.print(Text("─" * console.width, "dim"), _grid(None, lines, widths))


def show_rows(names: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    """Stream any number of plain rows: as a table or, if that is too wide, a field to a line."""
    console, header = Console(), list(map(label, names))
    wanted = _widths([header])
    shown: list[int] | None = None
    rest = iter(rows)
    while cells := [list(map(cell, row.values())) for row in islice(rest, _ROWS_AT_ONCE)]:
        wanted = list(map(max, wanted, _widths(cells)))
        widths = _fit_legibly(wanted, console.width)
        if widths is None:
            _show_stacked(header, cells, console)
        else:
            console.print(_grid(None if widths == shown else header, cells, widths))
        shown = widths
