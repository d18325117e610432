"""Turns the scalars of NumPy and pandas into built-in ones, without importing either."""

import sys
from datetime import MAXYEAR, MINYEAR, date, timedelta
from typing import Any


def to_builtin(value: Any) -> Any:
    """The built-in value that equals `value` exactly, or `value` itself if there is none.

    A pandas time beyond the range of the built-in type that it extends becomes NumPy's.
    """
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.datetime64 | numpy.timedelta64):
        return _from_numpy_time(value)
    if numpy and isinstance(value, numpy.floating):
        return float(value) if float(value) == value or value != value else value
    if numpy and isinstance(value, numpy.generic):
        return value.item()
    if pandas and isinstance(value, pandas.Timestamp) and not value.nanosecond:
        return value.to_pydatetime() if MINYEAR <= value.year <= MAXYEAR else value.asm8
    if pandas and isinstance(value, pandas.Timedelta) and not value.nanoseconds:
        return _from_numpy_time(value.asm8)
    return value


def _from_numpy_time(value: Any) -> Any:
    # item() gives None for NaT, and a bare count for units that Python's types lack.
    item = value.item()
    if isinstance(item, int) and value.dtype.name.endswith(("[ns]", "[ps]", "[fs]", "[as]")):
        in_microseconds = value.astype(f"{value.dtype.kind}8[us]")
        item = in_microseconds.item() if in_microseconds == value else None
    return item if isinstance(item, date | timedelta) else value
