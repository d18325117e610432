"""Collects a chunk from an engine's iterator or lookups, in plain Python.

Both pumps start on the first row of a range. `bound` is its far end: the exclusive stop, or in
`reverse` the inclusive start. They stop there, at `limit` rows or past `CHUNK_BYTES`, and
never step beyond the last row that they return.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lexkey.backends.contract import CHUNK_BYTES, Chunk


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


def look_up(get: Callable[[bytes], bytes | None], keys: Iterable[bytes]) -> list[bytes | None]:
    """`get` of each key in turn, until the values hold `CHUNK_BYTES`."""
    values: list[bytes | None] = []
    size = 0
    for key in keys:
        values.append(value := get(key))
        size += len(value or b"")
        if size >= CHUNK_BYTES:
            break
    return values
