"""Collects a chunk of bounded size from an engine's iterator, or from several reads.

Both pumps start on the first row of a range. `bound` is its far end: the exclusive stop, or in
`reverse` the inclusive start. They stop there, at `limit` rows or past `CHUNK_BYTES`, and
never step beyond the last row that they return.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from lexkey import compiled

CHUNK_BYTES = 2 << 20
"""A read should return early once it holds this much."""
_CHUNK_BYTES = CHUNK_BYTES  # Compiled, this is a C integer.
_LARGEST_KEPT = 1 << 16

Chunk: TypeAlias = tuple[list[bytes], list[bytes], bool]
"""Keys, their values, and whether more rows may follow. If they may, there is at least one key."""

Read: TypeAlias = Callable[[bytes, bytes | None, bool, int, bool], Chunk]
"""The `read` of some view."""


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


def look_up(get: Callable[[bytes], bytes | None], keys: Iterable[bytes]) -> list[bytes | None]:
    """`get` of each key in turn, until the values hold `CHUNK_BYTES`."""
    values: list[bytes | None] = []
    size = 0
    for key in keys:
        values.append(value := get(key))
        size += 0 if value is None else len(value)
        if size >= _CHUNK_BYTES:
            break
    return values


class FirstKey:
    """Remembers one lookup, since every read starts by looking up a definition."""

    def __init__(self) -> None:
        self._kept: tuple[bytes | None, int, bytes | None] = (None, 0, None)

    def get(self, get: Callable[[bytes], bytes | None], key: bytes, moment: int) -> bytes | None:
        """`get(key)`, or the remembered value if the key and the store's `moment` are the same."""
        kept_key, kept_moment, value = self._kept
        if kept_key is not key or kept_moment != moment:
            value = get(key)
            if len(value or b"") <= _LARGEST_KEPT:
                self._kept = key, moment, value
        return value

    def get_many(
        self, get: Callable[[bytes], bytes | None], keys: Sequence[bytes], moment: int
    ) -> list[bytes | None]:
        values: list[bytes | None] = []
        for key in keys:
            values.append(get(key) if values else self.get(get, key, moment))
        return values
