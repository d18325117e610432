"""Columns of Python objects, which pandas has and Arrow has not.

Arrow silently changes such objects to give them one type: it cuts nanoseconds, gives naive times a
zone, and pads decimals. So an object that `put` takes is passed on as it is. Any other is cast by
Arrow, as its column allows, but only if Arrow holds it unchanged.
"""

from typing import Any

import pyarrow as pa

from lexkey.arrow.column_type import COLUMN_ERRORS, ColumnError, ColumnType
from lexkey.errors import EncodeError, described
from lexkey.keys.field import Field
from lexkey.keys.foreign_scalars import to_builtin
from lexkey.keys.parts import write_part
from lexkey.values.codec import fits
from lexkey.values.equality import is_same
from lexkey.values.models import decoder_of

NO_ARROW_TYPE = (pa.ArrowException, OverflowError, TypeError, ValueError)
"""What `pyarrow.array` raises for objects that it cannot take."""


def _is_unchanged(given: Any, converted: Any) -> bool:
    if isinstance(converted, list):
        return len(given) == len(converted) and all(map(_is_unchanged, given, converted))
    if isinstance(converted, dict):
        return given.keys() == converted.keys() and all(
            _is_unchanged(given[name], converted[name]) for name in given
        )
    if converted is None:
        # pandas' gaps: NaN and NaT differ from themselves, and comparing NA gives no bool.
        return given is None or not isinstance(given != given, bool) or given != given
    given, converted = to_builtin(given), to_builtin(converted)
    return isinstance(given, bool) == isinstance(converted, bool) and is_same(given, converted)


def _holds_message(value: Any) -> bool:
    """Whether it has what `to_pandas` makes of a column of stored MessagePack."""
    if not isinstance(value, dict):
        return False
    is_message = value.keys() == {"msgpack"} and isinstance(value["msgpack"], bytes)
    return is_message or any(map(_holds_message, value.values()))


class ObjectColumn:
    """Reads lists of objects, as `ColumnType.read` does arrays.

    `key` is the column's field in a keyspace's key, which takes more than a value of its type does.
    """

    def __init__(self, column: ColumnType, annotation: Any, key: Field | None) -> None:
        self._column = column
        self._decode = decoder_of(annotation)
        self._key = key
        self._has_messages = "msgpack" in str(column.arrow)

    def read(self, objects: list[Any]) -> list[Any]:
        values = list(map(self._column.from_object, objects))
        others = [
            place
            for place, value in enumerate(values)
            if not fits(self._decode, value) or (self._has_messages and _holds_message(value))
        ]
        try:
            cast = self._cast([values[place] for place in others])
        except COLUMN_ERRORS:
            cast = [self._cast_alone(values[place]) for place in others]
        for place, value in zip(others, cast, strict=True):
            values[place] = value
        return values

    def _cast(self, objects: list[Any]) -> list[Any]:
        try:
            array = pa.array(objects, from_pandas=True)
            is_exact = all(map(_is_unchanged, objects, array.to_pylist()))
        except NO_ARROW_TYPE:
            is_exact = False
        if not is_exact:
            raise ColumnError(f"the declared type cannot hold {described(objects[0])} exactly")
        return self._column.read(array)

    def _cast_alone(self, value: Any) -> Any:
        try:
            return self._cast([value])[0]
        except COLUMN_ERRORS as error:
            if self._key is None or value is None:
                raise ColumnError(error) from None
        try:
            write_part(self._key, value)
        except EncodeError as error:
            raise ColumnError(error) from None
        return value
