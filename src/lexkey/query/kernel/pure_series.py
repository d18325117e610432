"""Reads one row of each series in a range, in plain Python."""

from collections.abc import Callable
from typing import NamedTuple

from lexkey.backends.contract import CHUNK_BYTES, Read
from lexkey.structures.byte_range import NOTHING, ByteRange, is_empty


class Ends(NamedTuple):
    """Ranges in scan order, and the row at one end of each."""

    ranges: list[tuple[bytes, bytes | None]]
    keys: list[bytes]
    values: list[bytes]
    """Empty if they were not asked for."""


def read_ends(
    end_of: Callable[[bytes, int], int],
    depth: int,
    whole: tuple[bytes, bytes],
    tail: tuple[bytes, bytes],
    reverse: bool,
    from_top: bool,
    with_values: bool,
    rest: ByteRange,
    count: int,
    read: Read,
) -> tuple[Ends, ByteRange]:
    """Goes through `count` series of `rest`, or until it holds `CHUNK_BYTES`; gives what is left.

    A head followed by each of `whole` is the range of its series, and by each of `tail` the part
    whose top or bottom row is wanted. A series with no row in that part is left out.
    """
    ends, size = Ends([], [], []), 0
    finds_the_row = tail == whole and reverse == from_top
    while count and size < CHUNK_BYTES and not is_empty(*rest):
        keys, values, _ = read(*rest, reverse, 1, with_values and finds_the_row)
        if not keys:
            return ends, NOTHING
        head = keys[0][: end_of(keys[0], depth)]
        part = rest.within(ByteRange(head + tail[0], head + tail[1]))
        if not is_empty(*part):
            if not finds_the_row:
                keys, values, _ = read(*part, from_top, 1, with_values)
            if keys:
                ends.ranges.append(part)
                ends.keys.extend(keys)
                ends.values.extend(values)
                size += sum(map(len, keys + values))
        beyond = ByteRange(b"", head) if reverse else ByteRange(head + whole[1], None)
        rest, count = rest.within(beyond), count - 1
    return ends, rest
