"""Finds the wanted columns in whatever `put_arrow` was given."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any

import pyarrow as pa

from lexkey.arrow.objects import NO_ARROW_TYPE
from lexkey.errors import EncodeError, brief

Batch = dict[str, Any]
"""Columns of one length by name. Each is an Arrow array, or a list of a pandas column's objects."""


def _places(owner: str, wanted: Collection[str], labels: Sequence[object]) -> list[int]:
    for name in wanted:
        if (count := labels.count(name)) > 1:
            raise EncodeError(f"{owner}: the data has {count} columns called {name!r}", field=name)
        if not count:
            raise EncodeError(
                f"{owner}: the data lacks the column {name!r}; it has {brief(tuple(labels))}",
                field=name,
            )
    return list(map(labels.index, wanted))


def _pandas_column(values: Any) -> Any:
    if getattr(values.dtype, "categories", values).dtype != object:
        array = pa.array(values, from_pandas=True)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    objects = values.astype(object).tolist()
    for place in values.isna().__array__().nonzero()[0]:
        if not isinstance(objects[place], Decimal):  # Its NaN is a value, and no gap.
            objects[place] = None
    if set(map(type, objects)) <= {str, NoneType}:
        with suppress(UnicodeError):
            return pa.array(objects, pa.large_string())
    return objects


def _pandas_batches(owner: str, frame: Any, wanted: Collection[str]) -> Iterator[Batch]:
    """pandas' own stream drops an index of consecutive numbers, and fails on unwanted columns."""
    labels = list(frame.columns)
    labels += [name for name in frame.index.names if name is not None and name not in labels]
    arrays = {}
    for name, place in zip(wanted, _places(owner, wanted, labels), strict=True):
        is_column = place < len(frame.columns)
        values = frame.iloc[:, place] if is_column else frame.index.get_level_values(name)
        try:
            arrays[name] = _pandas_column(values)
        except NO_ARROW_TYPE as error:
            raise EncodeError(
                f"{owner}: column {name!r} has no Arrow type: {error}", field=name
            ) from error
    return iter([arrays])


def is_frame(data: Any, library: str) -> bool:
    """Whether it is a `DataFrame` of that library, which this does not import."""
    return isinstance(data, getattr(sys.modules.get(library), "DataFrame", ()))


def _without_int128(frame: Any) -> Any:
    """Arrow has no integers of 128 bits. DuckDB gives its own as decimals too."""
    pl = sys.modules["polars"]
    wide = [name for name, kind in frame.schema.items() if str(kind).endswith("Int128")]
    try:
        return frame.cast(dict.fromkeys(wide, pl.Decimal(38, 0))) if wide else frame
    except pl.exceptions.PolarsError as error:
        raise pa.ArrowInvalid(error) from error


def stream_of(owner: str, data: Any) -> Any:
    """The data as a `RecordBatchReader`."""
    if isinstance(data, pa.RecordBatchReader):
        return data  # Through the C interface, its errors would lose their types.
    if not hasattr(data, "__arrow_c_stream__"):
        raise EncodeError(
            f"{owner}: expected a dataframe, or anything else with __arrow_c_stream__, "
            f"got a {type(data).__name__}"
        )
    try:
        if isinstance(data, pa.ChunkedArray) and pa.types.is_struct(data.type):
            data = pa.Table.from_struct_array(data)  # The C interface refuses a sliced chunk.
        elif is_frame(data, "polars"):
            data = _without_int128(data)
        return pa.RecordBatchReader.from_stream(data)
    except pa.ArrowException as error:
        raise EncodeError(f"{owner}: cannot read the data as Arrow columns: {error}") from error


def wanted_batches(owner: str, data: Any, wanted: Collection[str]) -> Iterator[Batch]:
    """Batches of just these columns. Raises `EncodeError` at once if one is not there."""
    if is_frame(data, "pandas"):
        return _pandas_batches(owner, data, wanted)
    if is_frame(data, "polars"):  # Its other columns may have types that Arrow lacks.
        data = data[:, _places(owner, wanted, data.columns)]
    stream = stream_of(owner, data)
    places = _places(owner, wanted, stream.schema.names)
    return (dict(zip(wanted, batch.select(places).columns, strict=True)) for batch in stream)
