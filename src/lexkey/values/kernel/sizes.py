"""Refuses a value that is too large to store, before any of it is encoded."""

from collections.abc import Callable
from datetime import datetime
from gc import is_tracked
from typing import Any

# A part of at most this size is quicker to measure again than to remember.
_SMALL = 256


class TooLarge(OverflowError):
    """The encoding of a value would pass the limit."""


class BoundedPacker:
    """`pack`, for values of at most `most` bytes whose containers nest at most `deepest` deep.

    An encoding repeats a shared part wherever it is used, so a value that is small in memory can
    have an endless one. This finds a lower bound of its size, and measures each large part once.
    `is_flat` says that the declared type is a scalar, or a record of scalars without `gc=False`.
    """

    def __init__(
        self,
        pack: Callable[[Any], bytes],
        field_names: Callable[[type], tuple[str, ...] | None],
        most: int,
        deepest: int,
        is_flat: bool,
    ) -> None:
        self._pack, self._field_names = pack, field_names
        self._most, self._deepest, self._is_flat = most, deepest, is_flat
        self._names: dict[type, tuple[str, ...]] = {}

    def pack(self, value: Any) -> bytes:
        """Raises `TooLarge` or `RecursionError` for a value that is past a limit."""
        # The garbage collector tracks no scalar, and no Struct that holds only scalars.
        if not self._is_flat or is_tracked(value):
            self._size(value, 0, None)
        return self._pack(value)

    def _size(self, value: Any, depth: int, known: Any) -> int:
        cls = type(value)
        if cls is str:
            return 1 + len(value)
        if cls is float:
            return 9
        if cls is int or cls is bool or value is None or cls is datetime:
            return 1
        return self._other_size(value, depth, known)

    def _other_size(self, value: Any, depth: int, known: dict[int, tuple[int, Any]] | None) -> int:
        if isinstance(value, (str, bytes, bytearray)):
            return 1 + len(value)
        # A record has few fields, so only the containers inside it need to remember their parts.
        if known is None and (depth or isinstance(value, (list, tuple, dict))):
            known = {}
        elif known and id(value) in known:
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
            names = self._names.get(type(value))
            if names is None:
                names = self._names[type(value)] = self._field_names(type(value)) or ()
            for name in names:
                size += self._size(getattr(value, name, None), depth + 1, known)
        if size > _SMALL and known is not None:
            known[id(value)] = size, value  # Keeping the value stops its id from being reused.
        return self._within(size)

    def _within(self, size: int) -> int:
        if size > self._most:
            raise TooLarge(f"encoded, it has more than {self._most:,} bytes")
        return size
