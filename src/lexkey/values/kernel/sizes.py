"""Refuses a value that is too large to store, before any of it is encoded."""

from collections.abc import Callable
from typing import Any

# A part of at most this size is quicker to measure again than to remember.
_SMALL = 256


class TooLarge(OverflowError):
    """The encoding of a value would pass the limit."""


class BoundedPacker:
    """`pack`, for values of at most `most` bytes whose containers nest at most `deepest` deep.

    An encoding repeats a shared part wherever it is used, so a value that is small in memory can
    have an endless one. This finds a lower bound of its size, and measures each large part once.
    """

    def __init__(
        self,
        pack: Callable[[Any], bytes],
        field_names: Callable[[type], tuple[str, ...] | None],
        most: int,
        deepest: int,
    ) -> None:
        self._pack, self._field_names = pack, field_names
        self._most, self._deepest = most, deepest
        self._names: dict[type, tuple[str, ...]] = {}

    def pack(self, value: Any) -> bytes:
        """Raises `TooLarge` or `RecursionError` for a value that is past a limit."""
        self._size(value, 0, {})
        return self._pack(value)

    def _size(self, value: Any, depth: int, known: dict[int, tuple[int, Any]]) -> int:
        cls = type(value)
        if cls is int or value is None:
            return 1
        if cls is float:
            return 9
        if isinstance(value, (str, bytes, bytearray)):
            return 1 + len(value)
        if known and id(value) in known:
            return known[id(value)][0]
        if depth > self._deepest:
            raise RecursionError
        size = 1
        if isinstance(value, (list, tuple, set, frozenset)):
            for item in value:
                size = self._within(size + self._size(item, depth + 1, known))
        elif isinstance(value, dict):
            for key, item in value.items():
                size += self._size(key, depth + 1, known)
                size = self._within(size + self._size(item, depth + 1, known))
        else:
            names = self._names.get(cls)
            if names is None:
                names = self._names[cls] = self._field_names(cls) or ()
            for name in names:
                size += self._size(getattr(value, name, None), depth + 1, known)
        if size > _SMALL:
            known[id(value)] = size, value  # Keeping the value stops its id from being reused.
        return self._within(size)

    def _within(self, size: int) -> int:
        if size > self._most:
            raise TooLarge(f"encoded, it has more than {self._most:,} bytes")
        return size
