"""Draws an aggregate: a panel for each measure, with a line or a set of bars for each group."""

import math
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from lexkey.cli.failure import Failure
from lexkey.cli.staging import replacing
from lexkey.cli.terminal import printable
from lexkey.cli.values.form import shortened

try:
    import matplotlib
    import pyarrow
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise Failure(f"--plot needs the module {error.name}: install lexkey[plot]") from None

_SUFFIXES = ".png", ".svg", ".pdf"
_MOST_SERIES = 20
_MOST_LABELS = 200
_MOST_MARKED_POINTS = 60


def _label(*values: Any) -> str:
    return shortened(printable(", ".join("null" if v is None else str(v) for v in values)))


def _values(column: Any) -> list[Any]:
    """Python's times stop at microseconds, and no chart shows less."""
    if getattr(column.type, "unit", None) == "ns":
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    values: list[Any] = column.to_pylist()
    return values


def _heights(table: Any, measure: str) -> list[float]:
    try:
        return [math.nan if each is None else float(each) for each in table[measure].to_pylist()]
    except (TypeError, ValueError):
        raise Failure(f"--plot draws numbers, and {measure} is not one") from None


class Chart:
    """The last of the `groups` runs along the axis, and the others tell the series apart."""

    def __init__(self, path: Path, groups: Sequence[str]) -> None:
        if path.suffix.lower() not in _SUFFIXES:
            raise Failure(f"--plot writes {', '.join(_SUFFIXES)}, and {path} is none of them")
        if not groups:
            raise Failure("--plot needs --by or --bucket, to run along its axis")
        self._path, self._groups = path, groups

    def _series(self, table: Any) -> dict[tuple[Any, ...], list[int]]:
        series: dict[tuple[Any, ...], list[int]] = {}
        columns = [_values(table[name]) for name in self._groups[:-1]]
        for row in range(len(table)):
            series.setdefault(tuple(column[row] for column in columns), []).append(row)
        if len(series) > _MOST_SERIES:
            raise Failure(
                f"--plot draws at most {_MOST_SERIES} series, and there are {len(series):,}; "
                "narrow them with --where"
            )
        return series

    def _lines(self, axes: Any, places: list[Any], heights: list[float], series: Any) -> Any:
        for rows in series.values():
            marker = "." if len(rows) <= _MOST_MARKED_POINTS else None
            yield axes.plot([places[n] for n in rows], [heights[n] for n in rows], marker=marker)[0]

    def _bars(self, axes: Any, places: list[Any], heights: list[float], series: Any) -> Any:
        ordered = sorted(set(places), key=lambda value: (value is not None, value))
        slots = {value: slot for slot, value in enumerate(ordered)}
        if len(slots) > _MOST_LABELS:
            raise Failure(
                f"--plot labels at most {_MOST_LABELS} groups, and there are {len(slots):,}; "
                "narrow them with --where"
            )
        axes.set_xticks(range(len(slots)), map(_label, slots), rotation=90 * (len(slots) > 12))
        width = 0.8 / len(series)
        for position, rows in enumerate(series.values()):
            starts = [slots[places[n]] - 0.4 + width * position for n in rows]
            yield axes.bar(starts, [heights[n] for n in rows], width, align="edge")

    def _figure(self, table: Any, title: str) -> Figure:
        measures = table.column_names[len(self._groups) :]
        places, series = _values(table[self._groups[-1]]), self._series(table)
        is_scale = all(isinstance(each, date) or type(each) in (int, float) for each in places)
        figure = Figure(figsize=(9, 1.5 + 3 * len(measures)), layout="constrained")
        panels = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
        if len(series) > len(matplotlib.rcParams["axes.prop_cycle"]):
            for axes in panels:
                axes.set_prop_cycle(color=matplotlib.colormaps["tab20"](range(_MOST_SERIES)))
        for axes, measure in zip(panels, measures, strict=True):
            draw = self._lines if is_scale else self._bars
            drawn = list(draw(axes, places, _heights(table, measure), series))
            axes.set_ylabel(_label(measure))
            axes.grid(axis="y", alpha=0.3)
        panels[0].set_title(_label(title))
        panels[-1].set_xlabel(_label(self._groups[-1]))
        if series and len(self._groups) > 1:
            labels, heading = [_label(*each) for each in series], _label(*self._groups[:-1])
            figure.legend(drawn, labels, title=heading, loc="outside right upper")
        return figure

    def draw(self, table: Any, title: str) -> None:
        # A stored "$" would otherwise start a formula.
        style: Any = {"text.parse_math": False, "text.usetex": False, "date.converter": "concise"}
        with matplotlib.rc_context(style), replacing(self._path) as file:
            self._figure(table, title).savefig(file, format=self._path.suffix[1:].lower(), dpi=120)
