"""`KeyLayout`: the keys stored under one name, and the exact byte range of each selection."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

from lexkey.encoding.bounds import encode_range_lower, prefix_scan_bounds
from lexkey.errors import DecodeError, EncodeError, brief, described
from lexkey.keys.annotations import Enumerations, value_of
from lexkey.keys.bodies import EPOCH, MICROSECOND
from lexkey.keys.field import Field, enumerations_of, fields_text
from lexkey.keys.kernel import Packer, Unpacker
from lexkey.keys.parts import write_part_prefix
from lexkey.structures.byte_range import ByteRange

_T = TypeVar("_T")

Inclusive = Literal["both", "left", "right", "neither"]
Inclusive.__doc__ = "Which bounds a scan selects: both, left (lower), right (upper) or neither."
_INCLUDED_ENDS = {
    "both": (True, True),
    "left": (True, False),
    "right": (False, True),
    "neither": (False, False),
}
# `_new(ByteRange, pair)` takes half the time of `ByteRange(*pair)`, which is a Python function.
_new = tuple.__new__


def as_tuple(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


_LONGEST = (2**63 - 1) // 1000 * MICROSECOND
_EXTREMES: dict[str, tuple[Any, Any]] = {
    "datetime": (EPOCH - _LONGEST, EPOCH + _LONGEST),
    "nanos": (-(2**63), 2**63 - 1),
    "timedelta": (-_LONGEST, _LONGEST),
}
"""The least and greatest value of each kind that cannot hold all of Python's times."""


def far_side(field: Field, value: Any) -> int:
    """1 for a time or span above all that the field holds, -1 for one below them, and else 0."""
    if field.kind == "nanos" and type(value) is int:
        return (value >= 2**63) - (value < -(2**63))
    if field.kind in ("datetime", "nanos") and isinstance(value, datetime) and value.tzinfo:
        value = value if value.utcoffset() is None else datetime.__sub__(value, EPOCH)
    elif field.kind != "timedelta":
        return 0
    too_long = _LONGEST + MICROSECOND
    return (value >= too_long) - (value <= -too_long) if isinstance(value, timedelta) else 0


class KeyLayout:
    """The keys `name 00 part 00 part ...` of `fields`; a name of bytes is the whole prefix.

    `tail` says when a primary key follows the fields, as it does in index entries. In a unique
    index it follows only if one of the values is None.
    """

    def __init__(
        self,
        name: str | bytes | None,
        fields: Sequence[Field],
        tail: Literal["never", "always", "after_none"] = "never",
        enumerations: Enumerations | None = None,
    ) -> None:
        self.fields = tuple(fields)
        self.prefix = encode_range_lower(name.encode()) if isinstance(name, str) else name or b""
        self.packer = Packer(self.fields, self.prefix, enumerations)
        self.unpacker = Unpacker(self.fields, self.prefix, enumerations)
        self.everything = ByteRange(*prefix_scan_bounds(self.prefix))
        self._name = name
        self._tail = tail
        self._count = len(self.fields)
        self._enumerations = enumerations or {}
        self._is_fixed = [field.width > 0 for field in self.fields]
        self.two_zeros = {n for n, f in enumerate(self.fields) if f.is_float and not f.one_zero}
        """The positions at which -0.0 and 0.0 make different keys."""
        self._listed = {
            position
            for position, field in enumerate(self.fields)
            if field.members or field.name in self._enumerations
        }
        # A bound may lie between the members of an enum.
        plain = [field.plain for field in self.fields]
        self._bound_packer = Packer(plain, self.prefix) if self._listed else self.packer
        self._leading_unpackers: dict[int, Unpacker] = {}

    def declared_as(self, annotations: Mapping[str, Any]) -> "KeyLayout":
        """The same keys, read and checked as a program declares these fields: with its enums.

        Packing refuses a value that the program's type lacks, and unpacking one is a `DecodeError`.
        """
        enumerations = enumerations_of(self.fields, annotations)
        if not enumerations and not self._enumerations:
            return self
        return KeyLayout(self._name, self.fields, self._tail, enumerations)

    def _is_whole_key(self, values: tuple[Any, ...]) -> bool:
        """Given a value for every field: whether no primary key follows them."""
        if self._tail == "after_none":
            return all(value is not None for value in values)
        return self._tail == "never"

    def range_of(self, values: tuple[Any, ...]) -> ByteRange:
        """The rows that begin with exactly these values."""
        if not values:
            return self.everything
        key = self.packer.pack_leading(values)
        if len(values) == self._count and self._is_whole_key(values):
            return _new(ByteRange, (key, key + b"\0"))
        return _new(ByteRange, (key + b"\0", key + b"\1"))

    def range_around(self, key: bytes, count: int) -> ByteRange:
        """The rows whose first `count` fields are those of a stored key. Nothing is decoded."""
        if not count:
            return self.everything
        head = key[: self.unpacker.end_of(key, count)]
        if len(head) == len(key):
            return _new(ByteRange, (key, key + b"\0"))
        return _new(ByteRange, (head + b"\0", head + b"\1"))

    def value_at(self, key: bytes, position: int) -> Any:
        """One field's value in a stored key, which may be cut short after that field."""
        # A later field may hold a member that this program lacks, which is no reason to fail.
        count = position + 1
        if count not in self._leading_unpackers:
            leading = Unpacker(self.fields[:count], self.prefix, self._enumerations)
            self._leading_unpackers[count] = leading
        return self._leading_unpackers[count].unpack(key[: self.unpacker.end_of(key, count)])[-1]

    def text(self, key: bytes) -> str:
        """A stored key, for a message."""
        try:
            return brief(self.unpacker.unpack(key))
        except DecodeError:
            return key[:100].hex()

    def naming_rows(
        self, read: Callable[[list[bytes], list[bytes]], _T]
    ) -> Callable[[list[bytes], list[bytes]], _T]:
        """`read`, of stored keys and values, with the row that it fails on in its `DecodeError`."""

        def read_rows(keys: list[bytes], values: list[bytes]) -> _T:
            try:
                return read(keys, values)
            except DecodeError as error:
                if len(keys) == 1:
                    raise DecodeError(f"{error} (row {self.text(keys[0])})") from error.__cause__
                if half := len(keys) // 2:  # The half that has the row fails in turn.
                    read_rows(keys[:half], values[:half])
                    read_rows(keys[half:], values[half:])
                raise

        return read_rows

    def without_tail(self, key: bytes) -> bytes:
        """A stored key, up to the end of these fields."""
        return key if self._tail == "never" else key[: self.unpacker.end_of(key, self._count)]

    def _edge(self, values: tuple[Any, ...], *, after: bool, is_stop: bool) -> bytes:
        """The boundary just before the rows that begin with these values, or just after them."""
        if self._listed:
            values = tuple(value_of(v) if i in self._listed else v for i, v in enumerate(values))
        try:
            key = self._bound_packer.pack_leading(values)
        except EncodeError:
            for position, (field, value) in enumerate(zip(self.fields, values, strict=False)):
                if side := far_side(field, value):
                    nearest = (*values[:position], _EXTREMES[field.kind][side > 0])
                    return self._edge(nearest, after=(side > 0) != field.descending, is_stop=False)
            raise
        if (last := len(values) - 1) in self.two_zeros and values[last] == 0:
            zero = 0.0 if after != self.fields[last].descending else -0.0
            key = self._bound_packer.pack_leading((*values[:last], zero))
        if len(values) == self._count and self._is_whole_key(values):
            return key + b"\0" if after else key
        if not after:
            return key + b"\0"
        # Only a separator can follow a fixed-width part, so there the wire format's own upper
        # bound is exact. It has none for a first part that has no partition before it.
        if is_stop and self._is_fixed[len(values) - 1] and (self.prefix or len(values) > 1):
            return key + b"\xff"
        return key + b"\1"

    def select(
        self,
        partition: Any = (),
        lower: Any = None,
        upper: Any = None,
        inclusive: str = "both",
        starts_with: Any = None,
    ) -> ByteRange:
        """The one range that holds the selected rows and no others. It may be crossed.

        A bound may be a time that no key can hold. Both float zeros are equal as the last value of
        a bound; for a zero before that, see `across_zeros`.
        """
        if not isinstance(inclusive, str) or inclusive not in _INCLUDED_ENDS:
            raise EncodeError(
                f"inclusive is 'both', 'left', 'right' or 'neither', got {described(inclusive)}"
            )
        if not isinstance(partition, tuple):
            partition = (partition,)
        if lower is None and upper is None and starts_with is None:
            return self.range_of(partition)
        head = self.packer.pack_leading(partition)
        if len(partition) == self._count:
            raise EncodeError(
                f"the partition {brief(partition)} gives every field, so none is left to bound"
            )
        whole = (head + b"\0", head + b"\1") if partition else self.everything
        if starts_with is None:
            low = () if lower is None else as_tuple(lower)
            high = () if upper is None else as_tuple(upper)
            return self._between(whole, partition, low, high, inclusive)
        if lower is not None or upper is not None:
            raise EncodeError("starts_with takes the place of lower and upper: give only one")
        prefix = whole[0] + write_part_prefix(self.fields[len(partition)], starts_with)
        return _new(ByteRange, prefix_scan_bounds(prefix))

    def across_zeros(
        self, partition: tuple[Any, ...], lower: Any, upper: Any, inclusive: str
    ) -> tuple[ByteRange, Callable[[tuple[Any, ...]], bool]] | None:
        """For bounds with a float zero before their last value, which no one range can select.

        Gives a range that holds the rows at both zeros, and the exact test of a decoded key.
        """
        fixed = len(partition)

        def zeros(values: tuple[Any, ...]) -> list[int]:
            return [
                n for n, value in enumerate(values) if fixed + n in self.two_zeros and value == 0
            ]

        def unsigned(values: tuple[Any, ...]) -> tuple[Any, ...]:
            places = zeros(values)
            return tuple(0.0 if n in places else value for n, value in enumerate(values))

        bounds = [() if bound is None else as_tuple(bound) for bound in (lower, upper)]
        if not any(zeros(bound[:-1]) for bound in bounds):
            return None
        start, stop = self.select(partition, unsigned(bounds[0]), unsigned(bounds[1]), inclusive)

        def is_between_bounds(key: tuple[Any, ...]) -> bool:
            packed = self.packer.pack(partition + unsigned(key[fixed:]))
            return start <= packed and (stop is None or packed < stop)

        low, high = (bound[: min(zeros(bound), default=len(bound)) + 1] for bound in bounds)
        return self.select(partition, low, high), is_between_bounds

    def _between(
        self,
        whole: tuple[bytes, bytes | None],
        partition: tuple[Any, ...],
        low: tuple[Any, ...],
        high: tuple[Any, ...],
        inclusive: str,
    ) -> ByteRange:
        """The rows within the bounds. `whole` is the range of the partition."""
        field = self.fields[len(partition)]
        if len(low) > 1 or len(high) > 1:
            bounded = self.fields[len(partition) :][: max(len(low), len(high))]
            if any(each.descending != field.descending for each in bounded):
                raise EncodeError(
                    f"bounds cannot span ascending and descending fields {fields_text(bounded)}: "
                    "put the leading values in the partition"
                )
        takes_low, takes_high = _INCLUDED_ENDS[inclusive]
        # None sorts lowest, but is not below a bound unless the bound names it.
        if field.nullable and not low and high and high[0] is not None:
            low, takes_low = (None,), False
        if field.descending:
            low, takes_low, high, takes_high = high, takes_high, low, takes_low
        start, stop = whole
        if low:
            start = self._edge(partition + low, after=not takes_low, is_stop=False)
        if high:
            stop = self._edge(partition + high, after=takes_high, is_stop=True)
        return _new(ByteRange, (start, stop))
