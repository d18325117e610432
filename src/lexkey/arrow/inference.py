"""The field types that hold the columns of a dataframe or an Arrow stream unchanged."""

import tempfile
import typing
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.column_type import Array, DataType, is_binary, is_text, plain
from lexkey.arrow.ingest import is_frame, stream_of
from lexkey.arrow.nested import LISTS
from lexkey.arrow.objects import NO_ARROW_TYPE
from lexkey.arrow.scalars import holds_decimals
from lexkey.errors import EncodeError, SchemaError
from lexkey.keys import annotations
from lexkey.keys.annotations import Fixed, NaiveDatetime, UnixNanos

# Looked up through Any, since these annotations are computed and mypy wants them written out.
_forms: Any = typing
_list: Any = list
_dict: Any = dict

_SCALARS: dict[DataType, Any] = {
    pa.null(): str,
    pa.bool_(): bool,
    pa.int8(): annotations.I8,
    pa.int16(): annotations.I16,
    pa.int32(): annotations.I32,
    pa.int64(): int,
    pa.uint8(): annotations.U8,
    pa.uint16(): annotations.U16,
    pa.uint32(): annotations.U32,
    pa.uint64(): annotations.U64,
    pa.float16(): annotations.F32,
    pa.float32(): annotations.F32,
    pa.float64(): float,
    pa.month_day_nano_interval(): timedelta,
}
_FAMILIES = (
    (pa.types.is_decimal, Decimal),
    (pa.types.is_date, date),
    (pa.types.is_time, time),
    (pa.types.is_duration, timedelta),
    (is_text, str),
    (is_binary, bytes),
)
_EXTENSIONS = {"arrow.uuid": UUID, "arrow.json": str, "arrow.bool8": bool}


def _is_encoded(given: DataType) -> bool:
    return bool(pa.types.is_dictionary(given) or pa.types.is_run_end_encoded(given))


def _counts_nanoseconds(given: DataType) -> bool:
    """Whether it is, or holds, a type of timestamp that a `datetime` may be too coarse for."""
    if _is_encoded(given):
        return _counts_nanoseconds(given.value_type)
    if pa.types.is_timestamp(given):
        return bool(given.unit == "ns")
    return any(_counts_nanoseconds(given.field(n).type) for n in range(given.num_fields))


def _has_nanoseconds(owner: str, name: str, array: Array) -> bool:
    """Raises `EncodeError` if a time has them and no zone, since no field holds such a time."""
    if not _counts_nanoseconds(array.type):
        return False
    array = plain(array)
    if not pa.types.is_timestamp(array.type):
        inner = array.flatten() if pa.types.is_struct(array.type) else [array.values]
        return any(_has_nanoseconds(owner, name, each) for each in inner)
    counts = array.view(pa.int64())
    is_fine = pc.any(pc.not_equal(pc.multiply(pc.divide(counts, 1000), 1000), counts)).as_py()
    if is_fine and not array.type.tz:
        raise EncodeError(
            f"{owner}: column {name!r} has nanoseconds but no time zone. Give it its zone, as with "
            ".dt.tz_localize('UTC') in pandas or .dt.replace_time_zone('UTC') in polars; or, to "
            "keep wall-clock times, round it to microseconds",
            field=name,
        )
    return bool(is_fine)


def _annotation(field: Any, is_fine: bool) -> Any:
    """The type for an Arrow field. `is_fine` says that its timestamps need nanoseconds.

    Raises `LookupError`, whose argument is the Arrow type that no annotation holds.
    """
    given = field.type.value_type if _is_encoded(field.type) else field.type
    if isinstance(given, pa.BaseExtensionType):
        if given.extension_name not in _EXTENSIONS:
            raise LookupError(given)
        return _EXTENSIONS[given.extension_name]
    if is_text(given) and holds_decimals(field):
        return Decimal
    if pa.types.is_fixed_size_binary(given):
        return Annotated[bytes, Fixed(given.byte_width)]
    if pa.types.is_timestamp(given):
        if is_fine and given.unit == "ns" and given.tz:
            return UnixNanos
        return datetime if given.tz else NaiveDatetime
    if pa.types.is_map(given):
        key, value = (_annotation(each, is_fine) for each in (given.key_field, given.item_field))
        return _dict[key, value | None]
    if isinstance(given, LISTS):
        return _list[_annotation(given.value_field, is_fine) | None]
    if pa.types.is_struct(given) and [each.name for each in given] == ["msgpack"]:
        return Any  # That is how a scan exports a field that has no one Arrow type.
    if pa.types.is_struct(given):
        members = {each.name: _annotation(each, is_fine) | None for each in given}
        return _forms.TypedDict("Value", members)
    for is_member, annotation in _FAMILIES:
        if is_member(given):
            return annotation
    return _SCALARS[given]


def _types(owner: str, schema: Any, fine: Collection[str], given: Mapping[str, Any]) -> Any:
    types = {}
    for field in schema:
        if field.name in types:
            raise EncodeError(f"{owner}: the data has two columns called {field.name!r}")
        try:
            types[field.name] = given.get(field.name) or _annotation(field, field.name in fine)
        except LookupError as error:
            raise SchemaError(
                f"{owner}: column {field.name!r}: no field holds the Arrow type {error.args[0]}; "
                "cast the column, or leave it out"
            ) from None
    return types


def _of_pandas(owner: str, frame: Any, given: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """`inferred` for pandas. The frame stays a frame, since Arrow would change some objects."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).rename(columns=str)
    fields, fine = [], set()
    for name, values in frame.items():
        try:
            array = pa.array([] if name in given else values, from_pandas=True)
        except NO_ARROW_TYPE as error:
            raise EncodeError(
                f"{owner}: column {name!r} has no Arrow type, so give it one in types=: {error}"
            ) from error
        fields.append(pa.field(name, array.type))
        if any(_has_nanoseconds(owner, name, each) for each in getattr(array, "chunks", [array])):
            fine.add(name)
    return _types(owner, fields, fine, given), frame


@contextmanager
def inferred(owner: str, data: Any, given: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """The annotation of each column, unless it is `given`, and the data to read in place of `data`.

    A stream can be read only once. If its types depend on its values, it is kept in a temporary
    file until the `with` block ends.
    """
    if is_frame(data, "pandas"):
        yield _of_pandas(owner, data, given)
        return
    stream = stream_of(owner, data)
    schema, fine = stream.schema, set[str]()
    types = _types(owner, schema, fine, given)
    doubtful = [f.name for f in schema if f.name not in given and _counts_nanoseconds(f.type)]
    if not doubtful:
        yield types, stream
        return
    with tempfile.TemporaryFile() as copy:
        with pa.ipc.new_stream(copy, schema) as writer:
            for batch in stream:
                fine.update(name for name in doubtful if _has_nanoseconds(owner, name, batch[name]))
                writer.write_batch(batch)
        copy.seek(0)
        yield _types(owner, schema, fine, given), pa.ipc.open_stream(copy)
