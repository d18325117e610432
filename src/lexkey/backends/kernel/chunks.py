"""Collects a chunk from an engine's iterator.

Both pumps start on the first row of a range. `bound` is its far end: the exclusive stop, or in
`reverse` the inclusive start. They stop there, at `limit` rows or past `CHUNK_BYTES`, and
never step beyond the last row that they return.
"""

from collections.abc import Callable, Iterable
from typing import Any

from lexkey import compiled
from lexkey.backends import contract
from lexkey.backends.contract import Chunk, Read

_CHUNK_BYTES = contract.CHUNK_BYTES


def _new_list() -> list[bytes]:
    strings: list[bytes] = []
    compiled.untrack(strings)
    return strings


def _is_past(key: bytes, bound: bytes | None, reverse: bool) -> bool:
    return bound is not None and compiled.is_below(key, bound) == reverse


def pump_iterator(
    rows: Iterable[Any], bound: bytes | None, reverse: bool, limit: int, with_values: bool
) -> Chunk:
    """`rows` yields `(key, value)` pairs if `with_values`, else keys."""
    keys, values, size = _new_list(), _new_list(), 0
    for row in rows:
        if with_values:
            key, value = row
        else:
            key = row
        if _is_past(key, bound, reverse):
            break
        keys.append(key)
        size += len(key)
        if with_values:
            values.append(value)
            size += len(value)
        if len(keys) >= limit or size >= _CHUNK_BYTES:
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
    keys, values, size = _new_list(), _new_list(), 0
    while valid is None or valid():
        current = key()
        if current is None or _is_past(current, bound, reverse):
            break
        keys.append(current)
        size += len(current)
        if value is not None:
            content = value()
            values.append(content)
            size += len(content)
        if len(keys) >= limit or size >= _CHUNK_BYTES:
            return keys, values, True
        step()
    return keys, values, False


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
        for each in chunk[0]:
            size += len(each)
        for each in chunk[1]:
            size += len(each)
        if size >= _CHUNK_BYTES:
            break
    return chunks
