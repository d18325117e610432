"""Looks up several keys."""

from collections.abc import Callable, Iterable, Sequence

from lexkey.backends import contract

_CHUNK_BYTES = contract.CHUNK_BYTES
_LARGEST_KEPT = 1 << 16


def look_up(get: Callable[[bytes], bytes | None], keys: Iterable[bytes]) -> list[bytes | None]:
    """`get` of each key in turn, until the values hold `CHUNK_BYTES`."""
    values: list[bytes | None] = []
    size = 0
    for key in keys:
        values.append(value := get(key))
        size += len(value or b"")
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
