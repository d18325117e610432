"""An ordered mapping of byte keys that never changes. A changed copy shares most of its memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

_V = TypeVar("_V")
_Block = tuple[list[bytes], list[Any]]

ABSENT: Any = object()
"""The value of a key that a mapping lacks."""

_BLOCK_ROWS = 256


def _changed_block(block: _Block, changed: list[bytes], changes: Mapping[bytes, Any]) -> _Block:
    if len(changed) > _BLOCK_ROWS:
        rows = dict(zip(*block, strict=True))
        rows.update(zip(changed, map(changes.__getitem__, changed), strict=True))
        keys = sorted(key for key, value in rows.items() if value is not ABSENT)
        return keys, list(map(rows.__getitem__, keys))
    keys, values = block[0].copy(), block[1].copy()
    for key in changed:
        at = bisect_left(keys, key)
        if at < len(keys) and keys[at] == key:
            del keys[at], values[at]
        if (value := changes[key]) is not ABSENT:
            keys.insert(at, key)
            values.insert(at, value)
    return keys, values


def _split(block: _Block) -> list[_Block]:
    keys, values = block
    if len(keys) <= 2 * _BLOCK_ROWS:
        return [block] if keys else []
    starts = range(0, len(keys), _BLOCK_ROWS)
    return [(keys[at : at + _BLOCK_ROWS], values[at : at + _BLOCK_ROWS]) for at in starts]


class FrozenMap(Generic[_V]):
    """Its rows are in blocks, and a change copies only the blocks that it touches."""

    __slots__ = ("_blocks", "_last_keys")

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._last_keys: list[bytes] = []

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def get(self, key: bytes) -> _V:
        """The value, or `ABSENT`."""
        value: _V = ABSENT
        if (number := bisect_left(self._last_keys, key)) < len(self._blocks):
            keys, values = self._blocks[number]
            if keys[at := bisect_left(keys, key)] == key:
                value = values[at]
        return value

    def first_from(self, start: bytes) -> tuple[bytes, _V] | None:
        """The row with the least key that is not below `start`."""
        if (number := bisect_left(self._last_keys, start)) == len(self._blocks):
            return None
        keys, values = self._blocks[number]
        at = bisect_left(keys, start)
        return keys[at], values[at]

    def items(self, start: bytes, stop: bytes | None, reverse: bool) -> Iterator[tuple[bytes, _V]]:
        """The rows of `[start, stop)`, lazily."""
        end = len(self._blocks)
        if stop is not None:
            end = min(bisect_left(self._last_keys, stop) + 1, end)
        numbers = range(bisect_left(self._last_keys, start), end)
        for number in reversed(numbers) if reverse else numbers:
            keys, values = self._blocks[number]
            low = bisect_left(keys, start)
            high = len(keys) if stop is None else bisect_left(keys, stop)
            for at in range(high - 1, low - 1, -1) if reverse else range(low, high):
                yield keys[at], values[at]

    def changed(self, changes: Mapping[bytes, _V]) -> "FrozenMap[_V]":
        """A copy with these values. `ABSENT` removes a key."""
        result: FrozenMap[_V] = FrozenMap()
        blocks = result._blocks = self._blocks.copy()
        last_keys = result._last_keys = self._last_keys.copy()
        keys = sorted(changes)
        end = len(keys)
        while end:  # From the top down, so that the blocks still to come keep their numbers.
            number = max(min(bisect_left(last_keys, keys[end - 1]), len(blocks) - 1), 0)
            begin = bisect_right(keys, last_keys[number - 1], 0, end) if number else 0
            block = blocks[number] if blocks else ([], [])
            pieces = _split(_changed_block(block, keys[begin:end], changes))
            blocks[number : number + 1] = pieces
            last_keys[number : number + 1] = [piece[0][-1] for piece in pieces]
            end = begin
        return result
