"""Arithmetic on the buffers of Arrow columns, for aggregates.

A run is consecutive values. `ends` holds where each run ends, and the next starts there; a run may
be empty. Each function returns the bytes of a buffer, in the machine's byte order.
"""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from operator import add


def _runs(ends: Sequence[int], length: int) -> Iterator[range]:
    for start, end in pairwise([0, *ends]):
        if not start <= end <= length:
            raise ValueError("a run lies outside its values")
        yield range(start, end)


def floor_to(values: Sequence[int], width: int, phase: int) -> bytes:
    """Each int64, rounded down to `phase` plus a multiple of `width`. May raise OverflowError."""
    if not 0 <= phase < width:
        raise ValueError("the phase must be from 0 to less than the width")
    return array("q", [value - (value - phase) % width for value in values]).tobytes()


def sum_floats(values: Sequence[float], ends: Sequence[int]) -> bytes:
    """Each run's sum, added from left to right, as a float64."""
    runs = _runs(ends, len(values))
    # The built-in `sum` compensates for rounding from Python 3.12, so its result would vary.
    return array("d", [reduce(add, values[run.start : run.stop], 0.0) for run in runs]).tobytes()


def sum_integers(words: Sequence[int], kind: str, ends: Sequence[int]) -> bytes:
    """Each run's sum, in 128 bits. `words` are the uint64s of a `kind`: i64, u64 or i128."""
    data, size = array("Q", words).tobytes(), 16 if kind == "i128" else 8
    values = [
        int.from_bytes(data[start : start + size], sys.byteorder, signed=kind != "u64")
        for start in range(0, len(data) - size + 1, size)
    ]
    sums = [sum(values[run.start : run.stop]) for run in _runs(ends, len(values))]
    return b"".join((total % 2**128).to_bytes(16, sys.byteorder) for total in sums)


def find_extremes(values: Sequence[float], ends: Sequence[int], greatest: bool) -> bytes:
    """Where each run's first least, or greatest, value is, as an int64; -1 if the run is empty.

    The values are int64, uint64 or float64. NaN is greater than every number.
    """

    def rank(place: int) -> tuple[bool, float]:
        value = values[place]
        return (False, value) if value == value else (True, 0)

    extreme = max if greatest else min
    places = [extreme(run, key=rank, default=-1) for run in _runs(ends, len(values))]
    return array("q", places).tobytes()


def find_runs(
    length: int,
    columns: Sequence[tuple[memoryview, int | Sequence[int]]],
    encoded: Sequence[tuple[Sequence[int], int]],
) -> bytes:
    """The ends, as int64, of the runs of rows that have the same bytes in every column.

    A column is its bytes, with either the size of a value or the `length + 1` offsets of them.
    `encoded` has the int32 run ends, and the offset, of each column that is run-end encoded.
    """
    known = [end - offset for run_ends, offset in encoded for end in run_ends]
    ends = {end for end in [*known, length] if 0 < end <= length}
    for data, sizes in columns:
        offsets = [sizes * row for row in range(length + 1)] if isinstance(sizes, int) else sizes
        if len(offsets) != length + 1 or offsets[0] < 0:
            raise ValueError("a run lies outside its values")
        values = [bytes(data[run.start : run.stop]) for run in _runs(offsets, len(data))][1:]
        ends.update(row for row in range(1, length) if values[row - 1] != values[row])
    return array("q", sorted(ends)).tobytes()


def locate(run_ends: Sequence[int], offset: int, rows: Sequence[int]) -> bytes:
    """Which run of a run-end encoded column each of the rising `rows` is in, as an int64."""
    return array("q", [bisect_right(run_ends, row + offset) for row in rows]).tobytes()


def gather(groups: Sequence[int], count: int) -> tuple[bytes, bytes]:
    """A stable order of the rows by their group, a number below `count`; and where each ends."""
    sizes = [0] * count
    for group in groups:
        if not 0 <= group < count:
            raise ValueError("a group's number is out of range")
        sizes[group] += 1
    order = sorted(range(len(groups)), key=groups.__getitem__)
    return array("q", order).tobytes(), array("q", accumulate(sizes)).tobytes()
