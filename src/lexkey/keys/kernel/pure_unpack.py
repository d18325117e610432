"""Keys to tuples, in plain Python."""

from collections.abc import Iterable, Sequence
from typing import Any

from lexkey.errors import DecodeError, described
from lexkey.keys.annotations import Enumerations
from lexkey.keys.field import Field
from lexkey.keys.parts import find_part, read_body


def _malformed(key: bytes, reason: str) -> DecodeError:
    return DecodeError(f"cannot decode key {key[:100].hex()}{'...' * (len(key) > 100)}: {reason}")


class Unpacker:
    """Reads the keys of `fields`, each after `prefix`. Anything else is a `DecodeError`."""

    def __init__(
        self, fields: Sequence[Field], prefix: bytes = b"", enumerations: Enumerations | None = None
    ) -> None:
        self._fields = tuple(fields)
        self._prefix = prefix
        self._declared = [(enumerations or {}).get(field.name) for field in self._fields]

    def _split(self, key: bytes, count: int, *, decode: bool) -> tuple[list[Any], int]:
        """The first `count` values of `key` (if `decode`), and where the last of them ends."""
        if not key.startswith(self._prefix):
            raise _malformed(key, f"it does not start with {self._prefix.hex()}")
        values = []
        position = len(self._prefix)
        for number, field in enumerate(self._fields[:count]):
            try:
                if number:
                    if key[position : position + 1] != b"\0":
                        raise ValueError("it is missing, or has no separator before it")
                    position += 1
                body, position = find_part(field, key, position)
                if decode:
                    declared = self._declared[number]
                    values.append(None if body is None else read_body(field, key[body], declared))
            except ValueError as error:
                raise _malformed(
                    key, f"expected {field.type_text} in field {field.name!r}, but {error}"
                ) from None
        return values, position

    def unpack(self, key: bytes) -> tuple[Any, ...]:
        if not isinstance(key, bytes | bytearray | memoryview):
            raise DecodeError(f"expected the bytes of a key, got {described(key)}")
        key = bytes(key)
        values, end = self._split(key, len(self._fields), decode=True)
        if end < len(key):
            last = self._fields[-1].name
            raise _malformed(key, f"{len(key) - end} bytes follow the last field, {last!r}")
        return tuple(values)

    def unpack_many(self, keys: Iterable[bytes]) -> list[tuple[Any, ...]]:
        return [self.unpack(key) for key in keys]

    def end_of(self, key: bytes, count: int) -> int:
        """Where the first `count` fields of a stored key end. No value is decoded.

        The key ends there too, or has a separator. With a count of 0, it is the prefix's end.
        """
        if not 0 <= count <= len(self._fields):
            raise IndexError(f"a key of {len(self._fields)} fields has no first {count}")
        _, end = self._split(key, count, decode=False)
        if count and end < len(key) and key[end]:
            raise _malformed(key, f"no separator follows field {self._fields[count - 1].name!r}")
        return end

    def ends_of(self, keys: Iterable[bytes], count: int) -> list[int]:
        return [self.end_of(key, count) for key in keys]

    def follow(self, keys: list[bytes], values: list[bytes], prefix: bytes) -> list[bytes]:
        """For index entries on these fields, `prefix` plus the primary key that each points to.

        The primary key follows the fields in an entry's key or, where nothing does, is its value.
        """
        targets = []
        for key, value in zip(keys, values, strict=True):
            end = self.end_of(key, len(self._fields))
            targets.append(prefix + (key[end + 1 :] if end < len(key) else value))
        return targets
