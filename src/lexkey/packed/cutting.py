"""Decides which rows go together in a block."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from lexkey.packed import sizes
from lexkey.packed.shape import Shape


def cuts(
    shape: Shape, keys: Sequence[bytes], total_bytes: Sequence[int], start: int, stop: int
) -> Iterator[tuple[int, int]]:
    """Divides sorted rows of one partition. `total_bytes[n]` is the size of the first n rows.

    Pieces are of about equal size. One ends with a long series where that leaves it large enough,
    so that appending to the series does not rewrite the start of the next.
    """
    while start < stop:
        size = total_bytes[stop] - total_bytes[start]
        pieces = max(-((start - stop) // sizes.BLOCK_ROWS), -(-size // sizes.BLOCK_BYTES))
        fitting = bisect_right(total_bytes, total_bytes[start] + sizes.BLOCK_BYTES, start, stop + 1)
        end = max(min(start - (start - stop) // pieces, fitting - 1), start + 1)
        if start + sizes.FOLD_ROWS <= end:
            series = shape.series(keys[start + sizes.FOLD_ROWS - 1])
            first, after = (bisect_left(keys, bound, start, stop) for bound in series)  # type: ignore[type-var]
            if after < end and min(after - first, stop - after) >= sizes.short_run():
                end = after
        yield start, end
        start = end
