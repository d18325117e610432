"""`ColumnType`: how the values of one declared type go into an Arrow array, and come out of one."""

import re
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.keys.field import Field

Array: TypeAlias = Any
DataType: TypeAlias = Any


class ColumnError(Exception):
    """A value would not cross unchanged. Whoever catches this knows the column's name."""


class WrongType(ColumnError):
    """No value of an array's type would."""


COLUMN_ERRORS = (
    ColumnError,
    pa.ArrowInvalid,
    pa.ArrowCapacityError,
    pa.ArrowNotImplementedError,
    UnicodeDecodeError,
)


def is_text(given: DataType) -> bool:
    return given in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(given: DataType) -> bool:
    varying = (pa.binary(), pa.large_binary(), pa.binary_view())
    return given in varying or pa.types.is_fixed_size_binary(given)


def _taken(values: Array, places: Array) -> Array:
    """`values.take(places)` for every type. Arrow cannot take from views, at any depth."""
    if not re.search("(string|binary)_view", str(values.type)):
        return values.take(places)
    if is_text(values.type) or is_binary(values.type):  # A polars categorical, so it must be quick.
        used = pc.unique(places).drop_null()
        large = pa.large_string() if is_text(values.type) else pa.large_binary()
        few = pa.array([values[place].as_py() for place in used.to_pylist()], large)
        return few.take(pc.index_in(places, used))
    null = pa.nulls(1, values.type)
    rows = (null if place is None else values.slice(place, 1) for place in places.to_pylist())
    return pa.concat_arrays([values[:0], *rows])


def plain(array: Array) -> Array:
    """The same values, without an encoding or a label that only says how they are laid out."""
    given = array.type
    if pa.types.is_dictionary(given):
        return plain(_taken(array.dictionary, array.indices))
    if pa.types.is_run_end_encoded(given):
        first, count = array.find_physical_offset(), array.find_physical_length()
        places = pa.arange(first, first + count)
        runs = pa.RunEndEncodedArray.from_arrays(array.run_ends.slice(first, count), places)
        return plain(_taken(array.values, pc.run_end_decode(runs.slice(array.offset, len(array)))))
    extension = getattr(given, "extension_name", None)
    if extension in ("arrow.uuid", "arrow.json"):
        return array.storage
    return array.storage.cast(pa.bool_()) if extension == "arrow.bool8" else array


class ColumnType(ABC):
    arrow: DataType
    decoded: Any
    """What msgspec must decode a stored value as for `build`, None aside."""
    expected: str
    """The arrays that `read` takes, in words."""
    nullable = False
    kind: str | None = None
    """The kind of `Field` as which the kernel reads stored values, if it does."""
    length = 0

    @property
    def annotation(self) -> Any:
        return self.decoded | None if self.nullable else self.decoded

    def arrow_field(self, name: str) -> Any:
        return pa.field(name, self.arrow, self.nullable)

    def kernel_field(self, name: str) -> Field | None:
        return None if self.kind is None else Field(name, self.kind, self.length, self.nullable)

    def build(self, values: list[Any]) -> Array:
        """An array of values that were decoded as `annotation`. Raises one of `COLUMN_ERRORS`."""
        return pa.array(values, self.arrow)

    def from_object(self, value: Any) -> Any:
        """An item of a pandas column of objects, after any cast that Arrow cannot make exactly."""
        return value

    @abstractmethod
    def _read(self, array: Array) -> list[Any] | None:
        """`read` of a plain array, with its nulls as None; None if its type is not taken."""

    def read(self, array: Array, needed: list[bool] | None = None) -> list[Any]:
        """An array's values, as objects that msgspec encodes the way that this type is stored.

        Raises one of `COLUMN_ERRORS`. A null is allowed wherever `needed` is false.
        """
        array = plain(array)
        # A column of nothing but nulls has whatever type its library guessed.
        values = [None] * len(array) if array.null_count == len(array) else self._read(array)
        if values is None:
            raise WrongType(f"expected {self.expected}, got the Arrow type {array.type}")
        if not self.nullable and (array.null_count or pa.types.is_floating(array.type)):
            rows = zip(values, needed or [True] * len(values), strict=True)
            if None in values and any(value is None and is_needed for value, is_needed in rows):
                raise ColumnError("it has a null, and the declared type does not allow None")
        return values
