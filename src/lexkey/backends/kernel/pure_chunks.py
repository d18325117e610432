"""Collects a chunk from an engine's iterator, in plain Python.

Both pumps start on the first row of a range. `bound` is its far end: the exclusive stop, or in
`reverse` the inclusive start. They stop there, at `limit` rows or past `CHUNK_BYTES`, and
never step beyond the last row that they return.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lexkey.backends.contract import CHUNK_BYTES, Chunk, Read


def pump_iterator(
    rows: Iterable[Any], bound: bytes | None, reverse: bool, limit: int, with_values: bool
) -> Chunk:
    """`rows` yields `(key, value)` pairs if `with_values`, else keys."""
    keys: list[bytes] = []
    values: list[bytes] = []
    size = 0
    for row in rows:
        key = row[0] if with_values else row
        if bound is not None and (key < bound) == reverse:
            break
        keys.append(key)
        size += len(key)
        if with_values:
            values.append(row[1])
            size += len(row[1])
        if len(keys) >= limit or size >= CHUNK_BYTES:
            return keys, values, True
    return keys, values, False


def pump_cursor(
    valid: Callable[[], bool] | None,
    key: Callable[[], bytes | None],
    value: Callable[[], bytes] | None,
    step: Callable[[], object],
    bound: bytes | None,
    reverse: bool,
    limit: int,
) -> Chunk:
    """Without `valid`, a key of None marks the end. Without `value`, only keys are read."""

    def rows() -> Iterator[Any]:
        while (valid is None or valid()) and (current := key()) is not None:
            yield current if value is None else (current, value())
            step()

    return pump_iterator(rows(), bound, reverse, limit, value is not None)


def read_lmdb(
    cursor: Any, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
) -> Chunk:
    """`View.read`, with an LMDB cursor."""
    # A seek lands at or above its target. After one that fails, iterating would start again from
    # the other end of the store.
    if not reverse:
        if cursor.set_range(start):
            return pump_iterator(
                cursor.iternext(True, with_values), stop, False, limit, with_values
            )
    elif cursor.prev() if stop is not None and cursor.set_range(stop) else cursor.last():
        return pump_iterator(cursor.iterprev(True, with_values), start, True, limit, with_values)
    return [], [], False


def read_ranges(
    read: Read,
    ranges: Iterable[tuple[bytes, bytes | None]],
    reverse: bool,
    limit: int,
    with_values: bool,
) -> list[Chunk]:
    """`read` of each range in turn, until the chunks hold `CHUNK_BYTES`."""
    chunks: list[Chunk] = []
    size = 0
    for start, stop in ranges:
        chunks.append(chunk := read(start, stop, reverse, limit, with_values))
        size += sum(map(len, chunk[0])) + sum(map(len, chunk[1]))
        if size >= CHUNK_BYTES:
            break
    return chunks
