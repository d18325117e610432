"""Finds the wanted columns in whatever `put_arrow` was given."""

import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from lexkey.errors import EncodeError, brief


def _places(owner: str, wanted: Collection[str], labels: Sequence[object]) -> list[int]:
    for name in wanted:
        if (count := labels.count(name)) > 1:
            raise EncodeError(f"{owner}: the data has {count} columns called {name!r}")
        if not count:
            raise EncodeError(
                f"{owner}: the data lacks the column {name!r}; it has {brief(tuple(labels))}"
            )
    return list(map(labels.index, wanted))


def _pandas_batches(owner: str, frame: Any, wanted: Collection[str]) -> Iterator[Any]:
    """pandas' own stream drops an index of consecutive numbers, and fails on unwanted columns."""
    labels = list(frame.columns)
    labels += [name for name in frame.index.names if name is not None and name not in labels]
    arrays = {}
    for name, place in zip(wanted, _places(owner, wanted, labels), strict=True):
        is_column = place < len(frame.columns)
        values = frame.iloc[:, place] if is_column else frame.index.get_level_values(name)
        try:
            arrays[name] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            raise EncodeError(f"{owner}: column {name!r} has no Arrow type: {error}") from error
    batches: list[Any] = pa.table(arrays).to_batches()
    return iter(batches)


def _stream(owner: str, data: Any) -> Any:
    if isinstance(data, pa.RecordBatchReader):
        return data  # Through the C interface, its errors would lose their types.
    if not hasattr(data, "__arrow_c_stream__"):
        raise EncodeError(
            f"{owner}: expected a dataframe, or anything else with __arrow_c_stream__, "
            f"got a {type(data).__name__}"
        )
    try:
        return pa.RecordBatchReader.from_stream(data)
    except pa.ArrowException as error:
        raise EncodeError(f"{owner}: cannot read the data as Arrow columns: {error}") from error


def wanted_batches(owner: str, data: Any, wanted: Collection[str]) -> Iterator[Any]:
    """Record batches of just these columns. Raises `EncodeError` at once if one is not there."""
    if isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        return _pandas_batches(owner, data, wanted)
    stream = _stream(owner, data)
    places = _places(owner, wanted, stream.schema.names)
    return (batch.select(places) for batch in stream)
