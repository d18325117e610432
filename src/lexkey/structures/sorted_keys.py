"""A set of keys in order, kept in blocks so that a change moves only a few of them."""

from bisect import bisect_left
from operator import itemgetter

_BLOCK = 512
_last = itemgetter(-1)


class SortedKeys:
    """It is valid after every step of a change, so an interrupted one can be repeated."""

    def __init__(self, ordered: list[bytes]) -> None:
        self._blocks = [ordered[at : at + _BLOCK] for at in range(0, len(ordered), _BLOCK)]

    def _place(self, key: bytes | None) -> tuple[int, list[bytes], int]:
        """The number of the block where `key` belongs, the block, and the position in it."""
        blocks = self._blocks
        number = len(blocks) if key is None else bisect_left(blocks, key, key=_last)
        if key is None or number == len(blocks):
            return number - 1, blocks[-1], len(blocks[-1])
        return number, blocks[number], bisect_left(blocks[number], key)

    def add(self, key: bytes) -> None:
        if not self._blocks:
            self._blocks.append([key])
        number, block, position = self._place(key)
        if position == len(block) or block[position] != key:
            block.insert(position, key)
        if len(block) > 2 * _BLOCK:
            self._blocks[number : number + 1] = block[:_BLOCK], block[_BLOCK:]

    def remove(self, key: bytes) -> None:
        """The key must be present."""
        number, block, position = self._place(key)
        if len(block) == 1:
            del self._blocks[number]
        else:
            del block[position]

    def some(self, start: bytes, stop: bytes | None, reverse: bool, most: int) -> list[bytes]:
        """The first few keys of a range, or its last few backwards. Empty only if the range is."""
        if not self._blocks:
            return []
        if not reverse:
            _, block, position = self._place(start)
            keys = block[position : position + most]
            return keys if stop is None else keys[: bisect_left(keys, stop)]
        number, block, position = self._place(stop)
        if number and not position:
            block = self._blocks[number - 1]
            position = len(block)
        keys = block[max(position - most, 0) : position]
        return keys[bisect_left(keys, start) :][::-1]
