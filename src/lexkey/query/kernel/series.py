"""Finds the heads of keys, and reads one row of each series in a range."""

from collections.abc import Callable
from typing import NamedTuple

from lexkey import compiled
from lexkey.backends.contract import CHUNK_BYTES, Read
from lexkey.keys.key_layout import KeyLayout
from lexkey.structures.byte_range import NOTHING, ByteRange


class Ends(NamedTuple):
    """Ranges in scan order, and the row at one end of each."""

    ranges: list[tuple[bytes, bytes | None]]
    keys: list[bytes]
    values: list[bytes]
    """Empty if they were not asked for."""


def heads_of(layout: KeyLayout, keys: list[bytes], depth: int) -> list[bytes]:
    ends = layout.unpacker.ends_of(keys, depth)
    return [keys[n][: ends[n]] for n in range(len(keys))]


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
    ranges: list[tuple[bytes, bytes | None]] = []
    keys: list[bytes] = []
    values: list[bytes] = []
    finds_the_row = tail == whole and reverse == from_top
    room = CHUNK_BYTES
    start, stop = rest
    while count and room > 0 and compiled.is_below(start, stop):
        chunk = read(start, stop, reverse, 1, with_values and finds_the_row)
        if not chunk[0]:
            return Ends(ranges, keys, values), NOTHING
        key = chunk[0][0]
        head = key[: end_of(key, depth)]
        low, top = head + tail[0], head + tail[1]
        low = start if compiled.is_below(low, start) else low
        high = top if compiled.is_below(top, stop) else stop
        if compiled.is_below(low, high):
            if not finds_the_row:
                chunk = read(low, high, from_top, 1, with_values)
            if chunk[0]:
                ranges.append((low, high))
                keys.append(chunk[0][0])
                room -= len(chunk[0][0])
                if with_values:
                    values.append(chunk[1][0])
                    room -= len(chunk[1][0])
        if reverse:
            stop = head
        else:
            start = head + whole[1]
        count -= 1
    return Ends(ranges, keys, values), ByteRange(start, stop)
