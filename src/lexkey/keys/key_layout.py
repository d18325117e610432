"""`KeyLayout`: the keys stored under one name, and the exact byte range of each selection."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from lexkey.encoding import encode_range_lower, encode_range_upper, prefix_scan_bounds
from lexkey.errors import EncodeError, brief, described
from lexkey.keys.field import Field, fields_text
from lexkey.keys.kernel import Packer, Unpacker
from lexkey.keys.part_writer import write_part, write_part_prefix
from lexkey.structures.byte_range import NOTHING, ByteRange

Inclusive = Literal["both", "left", "right", "neither"]
_INCLUDED_ENDS = {
    "both": (True, True),
    "left": (True, False),
    "right": (False, True),
    "neither": (False, False),
}


def as_tuple(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


class KeyLayout:
    """The keys `name 00 part 00 part ...` of `fields`; without a name, the parts alone.

    `tail` says when a primary key follows the fields, as it does in index entries.
    """

    def __init__(
        self,
        name: str | None,
        fields: Sequence[Field],
        tail: Literal["never", "always", "after_none"] = "never",
    ) -> None:
        self.fields = tuple(fields)
        self.prefix = b"" if name is None else encode_range_lower(name.encode())
        self.packer = Packer(self.fields, self.prefix)
        self.unpacker = Unpacker(self.fields, self.prefix)
        self.everything = ByteRange(*prefix_scan_bounds(self.prefix))
        self._tail = tail
        self._leading_packers = {len(self.fields): self.packer}

    def declared_as(self, annotations: Mapping[str, Any]) -> "KeyLayout":
        """The same keys, read and checked as a program declares these fields: with its enums."""
        return self

    def _encode(self, values: tuple[Any, ...]) -> bytes:
        count = len(values)
        packer = self._leading_packers.get(count)
        if packer is None:
            if count > len(self.fields):
                raise EncodeError(
                    f"the selection gives {count} values, {brief(values)}, "
                    f"for the {len(self.fields)} fields {fields_text(self.fields)}"
                )
            packer = self._leading_packers[count] = Packer(self.fields[:count], self.prefix)
        return packer.pack(values)

    def _is_whole_key(self, values: tuple[Any, ...]) -> bool:
        if len(values) < len(self.fields) or self._tail == "always":
            return False
        return self._tail == "never" or all(value is not None for value in values)

    def block(self, values: tuple[Any, ...]) -> ByteRange:
        """The rows that begin with exactly these values."""
        if not values:
            return self.everything
        key = self._encode(values)
        start = encode_range_lower(key)
        if self._is_whole_key(values):
            return ByteRange(key, start)
        return ByteRange(start, key + b"\1")  # The prefix_successor of `start`.

    def beyond(self, values: tuple[Any, ...]) -> ByteRange:
        """The keys stored after the block of these values."""
        stop = self.block(values).stop
        return NOTHING if stop is None else ByteRange(stop, None)

    def value_at(self, key: bytes, position: int) -> Any:
        """One field's value in a stored key."""
        return self.unpacker.unpack(self.without_tail(key))[position]

    def without_tail(self, key: bytes) -> bytes:
        """A stored key, up to the end of these fields."""
        if self._tail == "never":
            return key
        # With no primary key in it, this gives the stand-in value, which is longer than any tail.
        [tail] = self.unpacker.follow([key], [key], b"")
        return key if len(tail) == len(key) else key[: -len(tail) - 1]

    def _through(self, values: tuple[Any, ...]) -> ByteRange:
        """The keys stored up to the end of the block of these values."""
        last = self.fields[len(values) - 1]
        if not last.width or self._is_whole_key(values) or (len(values) == 1 and not self.prefix):
            return ByteRange(b"", self.block(values).stop)
        # Only a separator can follow a fixed-width part, so the format's own bound is exact.
        partition = self._encode(values[:-1]) if len(values) > 1 else self.prefix[:-1]
        return ByteRange(b"", encode_range_upper(partition, write_part(last, values[-1])))

    def _side(self, values: tuple[Any, ...], *, first: bool, inclusive: bool) -> ByteRange:
        """The keys that one bound admits. `first` says that it is the earlier one in the store."""
        start = self.block(values).start
        if first:
            return ByteRange(start, None) if inclusive else self.beyond(values)
        return self._through(values) if inclusive else ByteRange(b"", start)

    def select(
        self,
        partition: Any = (),
        lower: Any = None,
        upper: Any = None,
        inclusive: str = "both",
        starts_with: Any = None,
    ) -> ByteRange:
        """The one range that holds the selected rows and no others. It may be crossed."""
        if not isinstance(inclusive, str) or inclusive not in _INCLUDED_ENDS:
            raise EncodeError(
                f"inclusive is 'both', 'left', 'right' or 'neither', got {described(inclusive)}"
            )
        partition = as_tuple(partition)
        selected = self.block(partition)
        if lower is None and upper is None and starts_with is None:
            return selected
        following = self.fields[len(partition) :]
        if not following:
            raise EncodeError(
                f"the partition {brief(partition)} gives every field, so none is left to bound"
            )
        if starts_with is not None:
            if lower is not None or upper is not None:
                raise EncodeError("starts_with takes the place of lower and upper: give only one")
            prefix = selected.start + write_part_prefix(following[0], starts_with)
            return ByteRange(*prefix_scan_bounds(prefix))

        low, high = (() if bound is None else as_tuple(bound) for bound in (lower, upper))
        bounded = following[: max(len(low), len(high))]
        if len({field.descending for field in bounded}) > 1:
            raise EncodeError(
                f"bounds cannot span ascending and descending fields {fields_text(bounded)}: "
                "put the leading values in the partition"
            )
        takes_low, takes_high = _INCLUDED_ENDS[inclusive]
        names_none = (low and low[0] is None) or (high and high[0] is None)
        if high and not low and following[0].nullable and not names_none:
            low, takes_low = (None,), False
        descending = following[0].descending
        if low:
            side = self._side(partition + low, first=not descending, inclusive=takes_low)
            selected = selected.within(side)
        if high:
            side = self._side(partition + high, first=descending, inclusive=takes_high)
            selected = selected.within(side)
        return selected
